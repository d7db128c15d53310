/* What a ridge of any strength needs to know of the factor, in a few passes over it.
 *
 * Let B be the factor's centred rows, with each column scaled to unit length once the new row has
 * joined it. Lanczos's method turns B'B into a tridiagonal matrix T, starting from the direction
 * that explains most. It stops once further directions could add little.
 */
#pragma once
#include "scatter.h"

/* Least squares for one target, and what it makes of the row just solved. */
typedef struct {
    const Factor *factor;
    const double *z; /* the target's column of the factor, padded */
    double residual, dof;
    double usual_weight; /* 1, unless weights are precisions */
    double leverage;
    int opens;
} Fit;

/* Those beside the one that a flat intercept takes. */
INLINE double rows_in(const Fit *fit, int flat)
{
    return fit->dof + fit->factor->n - flat - *fit->factor->free_count;
}

/* The targets' sum of squares that the slopes account for. A free pivot's z is 0. */
INLINE double explained_squares(const Fit *fit, int flat)
{
    const Factor *f = fit->factor;
    Vector sum = ZERO;
    for (ptrdiff_t i = 0; i < f->n; i += WIDTH) {
        const Vector z = AT(fit->z + i) * each_between(i, flat, f->n);
        sum += AT(f->diagonal + i) * z * z;
    }
    return total(sum);
}

typedef struct {
    ptrdiff_t steps;
    double diagonal[RIDGE_STEPS], beside[RIDGE_STEPS]; /* T */
    double along[RIDGE_STEPS];                         /* the new row in its basis */
    double pull;                                       /* the length of B'y */
    double columns, rank, trace; /* that have varied, their rank, and the trace outside T */
    double outside;              /* the new row's squared length outside the basis */
    double spread, residual;     /* the targets' sum of squares, and what least squares leaves */
} Krylov;

/* Its padded vectors. The basis has room for a vector beyond the last step's. */
typedef struct {
    ptrdiff_t width;
    Scatter scatter;
    double *scales, *x; /* of the columns, and the new row in them */
    double *scaled, *weighted, *basis;
} Lanczos;

INLINE size_t lanczos_spare(ptrdiff_t n) { return (RIDGE_STEPS + 6) * padded(n); }

INLINE Lanczos lanczos_in(const Factor *f, double *spare)
{
    const ptrdiff_t width = padded(f->n);
    return (Lanczos){width, {f->upper, spare, f->n}, spare + width, spare + 2 * width,
                     spare + 3 * width, spare + 4 * width, spare + 5 * width};
}

/* The pivots that hold the centred rows, relative to the usual weight. */
INLINE void weigh_pivots(const Fit *fit, int flat, Scatter *s, Krylov *k)
{
    const Factor *f = fit->factor;
    const double per_weight = 1 / fit->usual_weight;
    Vector rank = ZERO;
    for (ptrdiff_t i = 0; i < padded(f->n); i += WIDTH) {
        const Vector counts = (1 - AT(f->free + i)) * each_between(i, flat, f->n);
        AT(s->weights + i) = counts * AT(f->diagonal + i) * per_weight;
        rank += each_over(AT(s->weights + i), 0);
    }
    k->rank = total(rank);
    for (s->rows = f->n; s->rows > 0 && !s->weights[s->rows - 1];) s->rows--;
    s->rows = padded(s->rows);
}

/* Leaves B'y as the first vector of the basis. A column that has never varied gets a scale of 0. */
INLINE void scale_columns(const Fit *fit, int flat, const double *row, const Lanczos *l, Krylov *k)
{
    const Factor *f = fit->factor;
    const double rounding = RANK_TOLERANCE * RANK_TOLERANCE / fit->usual_weight;
    double *spreads = l->weighted;
    sum_columns(l->scatter, fit->z, spreads, l->basis);
    Vector columns = ZERO, trace = ZERO;
    for (ptrdiff_t j = 0; j < l->width; j += WIDTH) {
        const Vector centres = flat ? AT(entry(f->upper, 0, j)) : ZERO;
        const Vector x = (AT(row + j) - centres) * each_between(j, flat, f->n);
        const Vector joined = AT(spreads + j) + x * x;
        const Vector varies = each_over(joined - rounding * AT(f->squares + j), DBL_MIN);
        const Vector scales = AT(l->scales + j) = varies / each_root(joined + (1 - varies));
        AT(l->x + j) = x * scales, AT(l->basis + j) *= scales;
        columns += varies, trace += AT(spreads + j) * scales * scales;
    }
    k->columns = total(columns), k->trace = total(trace), k->rank = lesser(k->rank, k->columns);
}

/* Turn the product that follows the basis into its next vector, and return that one's length. Only
 * rounding leaves it any part along all but the last two, so those parts are found side by side. */
INLINE double orthogonalise(const Lanczos *l, const Krylov *k)
{
    const ptrdiff_t width = l->width, step = k->steps - 1;
    double *last = l->basis + step * width, *former = step ? last - width : last, *next = last + width;
    double parts[RIDGE_STEPS];
    for (ptrdiff_t j = 0; j < width; j += WIDTH)
        AT(next + j) = AT(next + j) * AT(l->scales + j) - k->diagonal[step] * AT(last + j) -
                       k->beside[step] * AT(former + j);
    for (ptrdiff_t s = 0; s <= step; s++) parts[s] = dot(next, l->basis + s * width, width);
    Vector squares = ZERO;
    for (ptrdiff_t j = 0; j < width; j += WIDTH) {
        Vector left = AT(next + j);
        for (ptrdiff_t s = 0; s <= step; s++) left -= parts[s] * AT(l->basis + s * width + j);
        AT(next + j) = left, squares += left * left;
    }
    return sqrt(total(squares));
}

static void find_krylov(const Fit *fit, int flat, const double *row, double *spare, Krylov *k)
{
    Lanczos l = lanczos_in(fit->factor, spare);
    const ptrdiff_t width = l.width;
    k->steps = 0, k->residual = fit->residual / fit->usual_weight;
    k->spread = k->residual + explained_squares(fit, flat) / fit->usual_weight;
    weigh_pivots(fit, flat, &l.scatter, k);
    scale_columns(fit, flat, row, &l, k);
    const double whole = k->outside = dot(l.x, l.x, width), least = RANK_TOLERANCE * k->trace;
    double length = k->pull = sqrt(dot(l.basis, l.basis, width)), pull = length, pivot = 1;
    double unfitted = k->spread - k->residual;
    for (double *q = l.basis; length > 0 && k->steps < k->rank; q += width) {
        const ptrdiff_t step = k->steps++;
        for (ptrdiff_t j = 0; j < width; j += WIDTH) {
            AT(q + j) *= 1 / length;
            AT(l.scaled + j) = AT(q + j) * AT(l.scales + j);
        }
        const double diagonal = times_scatter(l.scatter, l.scaled, l.weighted, q + width);
        k->diagonal[step] = diagonal, k->beside[step] = step ? length : 0;
        k->along[step] = dot(q, l.x, width);
        k->trace -= diagonal, k->outside -= square(k->along[step]);
        pull *= step ? length / pivot : 1, pivot = diagonal - square(k->beside[step]) / pivot;
        unfitted -= pull * pull / pivot;
        const int is_enough = unfitted < RIDGE_UNFITTED * k->spread * k->outside / whole;
        if (is_enough || k->steps == RIDGE_STEPS || k->steps == k->rank) break;
        length = orthogonalise(&l, k);
        if (length <= least) break;
    }
    k->outside = greater(k->outside, 0), k->trace = greater(k->trace, 0);
}
