/* Regressions of one size whose prior, at zero, outlasts their forgetting. They share their
 * scratch space. The size is a multiple of TILE. */
#pragma once
#include "rotations.h"
#include "running.h"

typedef struct {
    Factor shared;
    double *unit;
} Ridges;

static Ridges ridges_lay_out(Layout *layout, const char *const names[3], ptrdiff_t n, size_t count)
{
    Ridges r = {{.n = n}};
    Factor *f = &r.shared;
    f->diagonal = field(layout, names[0], n * count);
    f->target = field(layout, names[1], n * count);
    claim(layout, (Field){.name = names[2], .count = n, .tiled = (int)count});
    f->upper = scratch(layout, count * tiled_size(n));
    double **work[] = {&f->p, &f->ratio, &f->gain, &f->before, &f->rest, &r.unit};
    for (int k = 0; k < 6; k++) *work[k] = scratch(layout, n);
    return r;
}

INLINE Factor ridge_at(const Ridges *r, ptrdiff_t k)
{
    Factor f = r->shared;
    f.diagonal += k * f.n, f.target += k * f.n;
    f.upper += k * tiled_size(f.n);
    return f;
}

static void ridge_start(const Ridges *r, ptrdiff_t k, double precision)
{
    for (ptrdiff_t i = 0; i < r->shared.n; i++) ridge_at(r, k).diagonal[i] = precision;
}

static int ridges_sound(const Ridges *r, size_t count)
{
    for (size_t i = 0; i < count * r->shared.n; i++)
        if (!(r->shared.diagonal[i] > 0)) return 0;
    return 1;
}

/* `n` is their size again: where it is a constant, the loops unroll. */
INLINE void ridge_learn(const Ridges *r, ptrdiff_t n, ptrdiff_t k, const double *row, double y,
                        double weight)
{
    Factor f = ridge_at(r, k);
    f.n = n;
    factor_solve(&f, row);
    factor_update(&f, row, y, weight);
}

RARE void ridge_add_prior(const Ridges *r, ptrdiff_t k, ptrdiff_t column, double precision)
{
    r->unit[column] = 1;
    ridge_learn(r, r->shared.n, k, r->unit, 0, precision);
    r->unit[column] = 0;
}

/* Forget this share, and give one column, in its turn, what all have lost of their prior. */
static void ridge_forget(const Ridges *r, ptrdiff_t k, double share, double precision, int64_t turn)
{
    Factor f = ridge_at(r, k);
    factor_decay(&f, 1 - share);
    ridge_add_prior(r, k, wrapped(turn, f.n), precision * share * f.n);
}

RARE void ridge_mean(const Ridges *r, ptrdiff_t k, double *mean)
{
    const Factor f = ridge_at(r, k);
    factor_mean(&f, mean);
}
