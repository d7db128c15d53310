/* The factored posterior: precision = U' D U and z = U mean, U unit upper triangular.
 *
 * U's strict triangle is kept in 8 x 8 row-major tiles, packed by tile columns, so a new
 * feature appends to it. Entries on or below the diagonal, and padding, are 0.
 *
 * A row is learned in two passes. `factor_solve` finds p = U^-T phi, which is also the
 * whole of a prediction; rotations.h has the second.
 */
#pragma once
#include "layout.h"

typedef struct {
    ptrdiff_t n;
    double *diagonal, *target, *upper; /* D, z, U */
    double *p, *ratio;                 /* of the last solve: p and p^2 / D */
    double *gain, *before, *errors, *rest;
    ptrdiff_t first; /* p is 0 before this column, a multiple of TILE */
    double mean, leverage;
    /* An update leaves its rotations in p and gain, and the weight that the row had left. If it was
     * a sweep, `before` has the share of each pivot that was there already. */
    double weight_left;
    int was_swept;
    /* Under a flat prior: each column's sum of squares, 1 for each pivot that no row has fixed
     * yet, and their count. Such a pivot holds a placeholder, and its row of U and z is 0. */
    double *squares, *free, *free_count;
} Factor;

INLINE double *tile(double *upper, ptrdiff_t i, ptrdiff_t j)
{
    return upper + TILE * (TILE * triangle((size_t)j / TILE) + i);
}

INLINE double *entry(double *upper, ptrdiff_t i, ptrdiff_t j)
{
    return tile(upper, i, j) + (size_t)j % TILE;
}

INLINE size_t tiled_size(ptrdiff_t n) { return TILE * TILE * triangle(padded(n) / TILE); }

static Factor factor_lay_out(Layout *layout, ptrdiff_t n, const char *const names[3])
{
    Factor f = {.n = n};
    f.diagonal = field(layout, names[0], n);
    f.target = field(layout, names[1], n);
    claim(layout, (Field){.name = names[2], .count = n, .tiled = 1});
    f.upper = scratch(layout, tiled_size(n));
    double **work[] = {&f.p, &f.ratio, &f.gain, &f.before, &f.errors, &f.rest};
    for (int k = 0; k < 6; k++) *work[k] = scratch(layout, n);
    /* Padding is divided by, like any pivot. */
    for (ptrdiff_t i = n; layout->memory && i < padded(n); i++) f.diagonal[i] = f.before[i] = 1;
    return f;
}

/* Stored, the triangle is packed by columns with no padding. */
static void transfer_triangle(double *upper, ptrdiff_t n, double *stored, int loading)
{
    for (ptrdiff_t j = 1; j < n; j++)
        for (ptrdiff_t i = 0; i < j; i++, stored++) {
            if (loading) *entry(upper, i, j) = *stored;
            else *stored = *entry(upper, i, j);
        }
}

/* rest = values - p' U, over the rows from `first` to `end` of the tile column from j on. That is
 * the order of their memory. Several sums keep the multipliers busy. */
INLINE void subtract_above(const Factor *f, ptrdiff_t first, ptrdiff_t end, ptrdiff_t j,
                           const double *values, double *rest)
{
    enum { SUMS = WIDTH < 4 ? 2 : 4 };
    Vector sums[SUMS][TILE / WIDTH] = {0};
    const double *u = tile(f->upper, first, j);
    for (const double *p = f->p + first; p < f->p + end; p += TILE, u += TILE * TILE)
        UNROLL for (int k = 0; k < TILE; k++)
            UNROLL for (int l = 0; l < TILE; l += WIDTH)
                sums[k % SUMS][l / WIDTH] += p[k] * AT(u + TILE * k + l);
    UNROLL for (int l = 0; l < TILE; l += WIDTH) {
        Vector left = AT(values + l);
        UNROLL for (int k = 0; k < SUMS; k++) left -= sums[k][l / WIDTH];
        AT(rest + l) = left;
    }
}

/* p = U^-T row; mean = p'z; leverage = p' D^-1 p, which is inf while a pivot is 0. */
INLINE void factor_solve(Factor *f, const double *row)
{
    const ptrdiff_t n = f->n;
    double *p = f->p;
    ptrdiff_t first = 0;
    while (first < n && row[first] == 0) first++;
    f->first = first &= -TILE;
    ptrdiff_t end = n; /* the rows of U from here on are free, and so 0 */
    if (f->free && *f->free_count >= TILE)
        while (end > first + 1 && f->free[end - 1]) end--;
    Vector mean = ZERO, leverage = ZERO;
    for (ptrdiff_t j = first; j < n; j += TILE) {
        double rest[TILE], pivots[TILE] = {0};
        const double *source = row + j, *u = tile(f->upper, j, j);
        if (j > first) subtract_above(f, first, j < end ? j : end, j, source, rest), source = rest;
        UNROLL for (int c = 0; c < TILE; c++) {
            if (j + c >= n) break;
            double value = source[c];
            UNROLL for (int k = 0; k < c; k++) value -= pivots[k] * u[TILE * k + c];
            pivots[c] = value;
        }
        UNROLL for (int l = 0; l < TILE; l += WIDTH) {
            if (j + l >= n) break;
            const Vector solved = AT(p + j + l) = gathered(pivots + l);
            leverage += AT(f->ratio + j + l) = solved * solved / AT(f->diagonal + j + l);
            mean += solved * AT(f->target + j + l);
        }
    }
    f->mean = total(mean);
    f->leverage = total(leverage);
}

INLINE void factor_decay(Factor *f, double decay)
{
    for (ptrdiff_t i = 0; i < f->n; i++) f->diagonal[i] *= decay;
}

/* Row i of U, above its diagonal, times `values`. */
INLINE double upper_dot(const Factor *f, ptrdiff_t i, const double *values)
{
    Vector sum = ZERO;
    for (ptrdiff_t j = i & -TILE; j < f->n; j += TILE)
        for (int l = 0; l < TILE; l += WIDTH)
            sum += AT(tile(f->upper, i, j) + l) * AT(values + j + l);
    return total(sum);
}

/* mean = U^-1 z */
static void factor_mean(const Factor *f, double *mean)
{
    memset(mean, 0, padded(f->n) * sizeof(double));
    /* A tile's rows take the later tiles side by side, and only then wait on each other. */
    for (ptrdiff_t first = padded(f->n) - TILE; first >= 0; first -= TILE) {
        const double *u = tile(f->upper, first, first);
        double rest[TILE] = {0};
        for (ptrdiff_t i = first; i < first + TILE && i < f->n; i++)
            rest[i - first] = f->target[i] - upper_dot(f, i, mean);
        UNROLL for (int c = TILE - 1; c > 0; c--)
            UNROLL for (int k = 0; k < c; k++) rest[k] -= u[TILE * k + c] * rest[c];
        memcpy(mean + first, rest, sizeof rest);
    }
}

/* Each coefficient's variance, by the rows of U^-1 and these reciprocals of the pivots. */
static void factor_variances(const Factor *f, const double *per_pivot, double *variances,
                             double *inverse)
{
    const ptrdiff_t n = f->n, width = padded(n);
    for (ptrdiff_t i = n - 1; i >= 0; i--) {
        Vector sum = ZERO;
        memset(inverse + i * width, 0, width * sizeof(double));
        inverse[i * width + i] = 1;
        for (ptrdiff_t j = i & -WIDTH; j < n; j += WIDTH) {
            Vector row = AT(inverse + i * width + j), other = ZERO;
            const ptrdiff_t end = j + WIDTH < n ? j + WIDTH : n;
            ptrdiff_t k = i + 1;
            for (; k + 1 < end; k += 2) {
                row -= *entry(f->upper, i, k) * AT(inverse + k * width + j);
                other -= *entry(f->upper, i, k + 1) * AT(inverse + (k + 1) * width + j);
            }
            if (k < end) row -= *entry(f->upper, i, k) * AT(inverse + k * width + j);
            AT(inverse + i * width + j) = row += other;
            sum += row * row * AT(per_pivot + j);
        }
        variances[i] = total(sum);
    }
}
