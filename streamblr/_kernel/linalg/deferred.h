/* An update that leaves its rotations of U to the next solve, which then makes one pass over the
 * factor where there would be two. Until then U is out of date: `settle` it before any other use. */
#pragma once
#include "rotations.h"

typedef struct {
    double *row, *p; /* of the update, whose gains stay in the factor. NULL if none may wait */
    int is_waiting;
} Deferred;

/* One tile gains nothing, and nor do vectors too short for the pass to fit in their registers. */
INLINE int is_worth_deferring(const Factor *f) { return f->n > TILE && WIDTH >= 4; }

static Deferred deferred_lay_out(Layout *layout, ptrdiff_t n)
{
    Deferred d = {.row = scratch(layout, n)};
    d.p = scratch(layout, n);
    return d;
}

/* As `factor_update`. */
INLINE double defer_update(Factor *f, Deferred *d, const double *row, double y, double weight)
{
    const int waits = d->row && is_worth_deferring(f) && f->first == 0 && is_gentle(f, 1 / weight);
    if (!waits) return factor_update(f, row, y, weight);
    for (ptrdiff_t i = 0; i < padded(f->n); i += WIDTH)
        AT(d->row + i) = AT(row + i), AT(d->p + i) = AT(f->p + i);
    d->is_waiting = 1;
    return rotate_pivots(f, y, 1 / weight);
}

/* The factor as the update left it. */
INLINE Factor as_updated(const Factor *f, const Deferred *d)
{
    Factor then = *f;
    then.p = d->p, then.first = 0;
    return then;
}

RARE void settle(const Factor *f, Deferred *d)
{
    const Factor then = as_updated(f, d);
    if (d->is_waiting) rotate_tiles(&then, d->row);
    d->is_waiting = 0;
}

/* As `rotate_abreast`. Each new value of U is also taken from what is `left` of the next row. If
 * it `is_short`, the last vector is only padding. */
INLINE void rotate_and_reduce(const Factor *then, ptrdiff_t i, ptrdiff_t j, int count, int is_short,
                              const double *next_p, TileRow *rest, TileRow *left)
{
    UNROLL for (int k = 0; k < TILE; k++) {
        const double pivot = then->p[i + k], step = then->gain[i + k], next = next_p[k];
        UNROLL for (int c = 0; c < count; c++)
            UNROLL for (int v = 0; v < TILE_VECTORS - (is_short && c == count - 1); v++) {
                double *u = tile(then->upper, i + k, j + TILE * c) + WIDTH * v;
                const Vector old = AT(u);
                rest[c][v] -= pivot * old;
                const Vector rotated = AT(u) = old + step * rest[c][v];
                left[c][v] -= next * rotated;
            }
    }
}

/* Down `count` tile columns from j on. */
INLINE void settle_and_solve_columns(const Factor *f, const Factor *then, const double *learned,
                                     const double *row, ptrdiff_t j, int count, int is_short,
                                     Solving *s)
{
    TileRow rest[ABREAST], left[ABREAST];
    load_abreast(learned + j, count, rest);
    load_abreast(row + j, count, left);
    for (ptrdiff_t i = 0; i < j; i += TILE)
        rotate_and_reduce(then, i, j, count, is_short, f->p + i, rest, left);
    UNROLL for (int c = 0; c < count; c++, j += TILE) {
        const ptrdiff_t size = corner_size(f, j, count - c - 1);
        rotate_corner(then, j, size, rest[c]);
        if (c == 0 && j == 0) solve_corner(f, j, size, row, s);
        else solve_left(f, j, size, left[c], s);
        rotate_and_reduce(then, j, j + TILE, count - c - 1, is_short, s->latest, rest + c + 1,
                          left + c + 1);
    }
}

/* As `settle` and then `factor_solve`, to the last bit. */
INLINE void settle_and_solve(Factor *factor, Deferred *d, const double *row)
{
    if (d->is_waiting && first_tile_used(row, factor->n) > 0) settle(factor, d);
    if (!d->is_waiting) {
        factor_solve(factor, row);
        return;
    }
    const Factor f = *factor, then = as_updated(factor, d);
    const double *learned = d->row;
    Solving s = {0};
    const int odd = odd_columns(&then), is_short = padded(f.n) - f.n >= WIDTH;
    if (odd == 1) settle_and_solve_columns(&f, &then, learned, row, 0, 1, 0, &s);
    if (odd == 2) settle_and_solve_columns(&f, &then, learned, row, 0, 2, 0, &s);
    for (ptrdiff_t j = odd * TILE; j < f.n; j += ABREAST * TILE) {
        if (WIDTH < TILE && is_short && j + ABREAST * TILE > f.n)
            settle_and_solve_columns(&f, &then, learned, row, j, ABREAST, 1, &s);
        else settle_and_solve_columns(&f, &then, learned, row, j, ABREAST, 0, &s);
    }
    factor->mean = total(s.mean);
    factor->leverage = total(s.leverage);
    d->is_waiting = 0;
}
