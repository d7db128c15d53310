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
    double *gain, *before, *rest;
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
    double **work[] = {&f.p, &f.ratio, &f.gain, &f.before, &f.rest};
    for (int k = 0; k < 5; k++) *work[k] = scratch(layout, n);
    /* Padding is divided by, like any pivot. */
    for (ptrdiff_t i = n; layout->memory && i < padded(n); i++) f.diagonal[i] = 1;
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

/* Tile columns that a pass goes down together: enough to keep the multipliers busy. */
enum { ABREAST = WIDTH < 4 ? 1 : WIDTH < 8 ? 2 : 3 };
typedef Vector TileRow[TILE_VECTORS];

INLINE void load_abreast(const double *values, int count, TileRow *out)
{
    UNROLL for (int c = 0; c < count; c++)
        UNROLL for (int v = 0; v < TILE_VECTORS; v++) out[c][v] = AT(values + TILE * c + WIDTH * v);
}

/* left -= p' U, over the tiles in row i of `count` tile columns from column j on. */
INLINE void reduce_abreast(double *upper, ptrdiff_t i, ptrdiff_t j, int count, const double *p,
                           TileRow *left)
{
    UNROLL for (int k = 0; k < TILE; k++)
        UNROLL for (int c = 0; c < count; c++)
            UNROLL for (int v = 0; v < TILE_VECTORS; v++)
                left[c][v] -= p[k] * AT(tile(upper, i + k, j + TILE * c) + WIDTH * v);
}

/* A solve on its way along the diagonal. */
typedef struct {
    double latest[TILE]; /* the last corner's p */
    Vector mean, leverage;
} Solving;

/* The columns from j on, or a tile's if others follow in its group. The compiler then knows the
 * count, and its code for that corner has no tests. */
INLINE ptrdiff_t corner_size(const Factor *f, ptrdiff_t j, int following)
{
    return following ? TILE : f->n - j;
}

/* The tile of p from j on, from what the rows above have left. */
INLINE void solve_corner(const Factor *f, ptrdiff_t j, ptrdiff_t size, const double *rest,
                         Solving *s)
{
    const double *u = tile(f->upper, j, j);
    UNROLL for (int c = 0; c < TILE; c++) s->latest[c] = 0;
    UNROLL for (int c = 0; c < TILE; c++) {
        if (c > 0 && c >= size) break;
        double value = rest[c];
        UNROLL for (int k = 0; k < c; k++) value -= s->latest[k] * u[TILE * k + c];
        s->latest[c] = value;
    }
    UNROLL for (int l = 0; l < TILE; l += WIDTH) {
        if (l > 0 && l >= size) break;
        const Vector p = AT(f->p + j + l) = gathered(s->latest + l);
        s->leverage += AT(f->ratio + j + l) = p * p / AT(f->diagonal + j + l);
        s->mean += p * AT(f->target + j + l);
    }
}

/* The same, from registers. */
INLINE void solve_left(const Factor *f, ptrdiff_t j, ptrdiff_t size, const Vector *left,
                       Solving *s)
{
    double rest[TILE];
    UNROLL for (int v = 0; v < TILE_VECTORS; v++) AT(rest + WIDTH * v) = left[v];
    solve_corner(f, j, size, rest, s);
}

/* Down `count` tile columns from j on, which is the order of their memory. The rows of U from
 * `end` on are 0. */
INLINE void solve_columns(const Factor *f, const double *row, ptrdiff_t end, ptrdiff_t j, int count,
                          Solving *s)
{
    TileRow left[ABREAST];
    load_abreast(row + j, count, left);
    for (ptrdiff_t i = f->first; i < j && i < end; i += TILE)
        reduce_abreast(f->upper, i, j, count, f->p + i, left);
    UNROLL for (int c = 0; c < count; c++, j += TILE) {
        const ptrdiff_t size = corner_size(f, j, count - c - 1);
        if (c == 0 && j == f->first) solve_corner(f, j, size, row + j, s);
        else solve_left(f, j, size, left[c], s);
        reduce_abreast(f->upper, j, j + TILE, count - c - 1, s->latest, left + c + 1);
    }
}

/* The tile columns that whole groups leave over. They go first, where the columns are short. */
INLINE int odd_columns(const Factor *f)
{
    return (int)((size_t)(padded(f->n) - f->first) / TILE % ABREAST);
}

INLINE ptrdiff_t first_tile_used(const double *row, ptrdiff_t n)
{
    ptrdiff_t first = 0;
    while (n > TILE && first < n && row[first] == 0) first++;
    return first < n ? first & -TILE : 0;
}

/* p = U^-T row; mean = p'z; leverage = p' D^-1 p, which is inf while a pivot is 0. */
INLINE void factor_solve(Factor *factor, const double *row)
{
    factor->first = first_tile_used(row, factor->n);
    const Factor f = *factor; /* a copy, which no store can be taken to change */
    ptrdiff_t end = f.n;
    if (f.free && *f.free_count >= TILE)
        while (end > f.first + 1 && f.free[end - 1]) end--;
    Solving s = {0};
    const int odd = odd_columns(&f);
    if (odd == 1) solve_columns(&f, row, end, f.first, 1, &s);
    if (odd == 2) solve_columns(&f, row, end, f.first, 2, &s);
    for (ptrdiff_t j = f.first + odd * TILE; j < f.n; j += ABREAST * TILE)
        solve_columns(&f, row, end, j, ABREAST, &s);
    factor->mean = total(s.mean);
    factor->leverage = total(s.leverage);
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
