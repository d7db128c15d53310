/* The factored posterior: precision = U' D U and z = U mean, U unit upper triangular.
 *
 * U's strict triangle is kept in 8 x 8 row-major tiles, packed by tile columns, so a new
 * feature appends to it. Entries on or below the diagonal, and padding, are 0.
 *
 * A row is learned in two passes. `factor_solve` finds p = U^-T phi, which is also the
 * whole of a prediction. Given p, Gentleman's square-root-free rotations no longer wait
 * on each other, and `factor_update` applies eight of them to a tile at once.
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

/* p = U^-T row; mean = p'z; leverage = p' D^-1 p, which is inf while a pivot is 0. */
INLINE void factor_solve(Factor *f, const double *row)
{
    const ptrdiff_t n = f->n;
    double *p = f->p;
    ptrdiff_t first = 0;
    while (first < n && row[first] == 0) first++;
    f->first = first &= -TILE;
    const double *source = row;
    ptrdiff_t end = n; /* the rows of U from here on are free, and so 0 */
    if (f->free && *f->free_count >= TILE)
        while (end > first + 1 && f->free[end - 1]) end--;
    for (ptrdiff_t i = first; i < end; i += TILE, source = p) {
        const double *u = tile(f->upper, i, i);
        double pivots[TILE] = {0};
        UNROLL for (int j = 0; j < TILE; j++) {
            if (i + j >= n) break;
            double value = source[i + j];
            UNROLL for (int k = 0; k < j; k++) value -= pivots[k] * u[TILE * k + j];
            p[i + j] = pivots[j] = value;
        }
        for (ptrdiff_t j = i + TILE; j < n; j += TILE) {
            u = tile(f->upper, i, j);
            UNROLL for (int l = 0; l < TILE; l += WIDTH) {
                Vector rest = AT(source + j + l);
                UNROLL for (int k = 0; k < TILE; k++) rest -= pivots[k] * AT(u + TILE * k + l);
                AT(p + j + l) = rest;
            }
        }
    }
    Vector mean = ZERO, leverage = ZERO;
    for (ptrdiff_t i = first; i < n; i += WIDTH) {
        Vector pivots = AT(p + i), ratio = pivots * pivots / AT(f->diagonal + i);
        AT(f->ratio + i) = ratio;
        leverage += ratio;
        mean += pivots * AT(f->target + i);
    }
    f->mean = total(mean);
    f->leverage = total(leverage);
}

/* Miller's test (AS 274): whether a pivot of this size would be more than rounding noise, which
 * comes from column i itself, with `square` added, and from the columns that it leans on. */
static int is_real(const Factor *f, ptrdiff_t i, double pivot, double square)
{
    double size = f->squares[i] + square;
    for (ptrdiff_t k = 0; k < i; k++) {
        const double u = *entry(f->upper, k, i);
        size += u * u * f->squares[k];
    }
    return pivot > RANK_TOLERANCE * RANK_TOLERANCE * size;
}

static const double ABOVE_DIAGONAL[2 * TILE] = {0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1};

/* Tile columns that are rotated together: enough to keep the multipliers busy. */
enum { ABREAST = WIDTH < 4 ? 1 : 3, TILE_VECTORS = TILE / WIDTH };

/* Eight gentle rotations, of the tiles in row i of `count` tile columns from column j on. */
INLINE void rotate_abreast(double *upper, ptrdiff_t i, ptrdiff_t j, int count, const double *p,
                           const double *gain, Vector rest[][TILE_VECTORS])
{
    UNROLL for (int k = 0; k < TILE; k++) {
        const double pivot = p[k], step = gain[k];
        UNROLL for (int c = 0; c < count; c++)
            UNROLL for (int v = 0; v < TILE_VECTORS; v++) {
                double *u = tile(upper, i + k, j + TILE * c) + WIDTH * v;
                const Vector old = AT(u);
                rest[c][v] -= pivot * old;
                AT(u) = old + step * rest[c][v];
            }
    }
}

/* The same, of the tile on the diagonal. */
INLINE void rotate_corner(const Factor *f, ptrdiff_t i, Vector *rest)
{
    double *u = tile(f->upper, i, i);
    UNROLL for (int v = 0, l = 0; v < TILE_VECTORS; v++, l += WIDTH)
        UNROLL for (int k = 0; k < TILE - 1; k++) {
            if (i + k + 1 >= f->n || k + 1 >= l + WIDTH) break;
            const Vector old = AT(u + TILE * k + l);
            rest[v] -= f->p[i + k] * old;
            AT(u + TILE * k + l) = old + f->gain[i + k] * (rest[v] * AT(ABOVE_DIAGONAL + 7 - k + l));
        }
}

/* All the rotations, down `count` tile columns, which is the order of their memory. */
INLINE void rotate_columns(const Factor *f, const double *row, ptrdiff_t j, int count)
{
    Vector rest[ABREAST][TILE_VECTORS];
    UNROLL for (int c = 0; c < count; c++)
        UNROLL for (int v = 0; v < TILE_VECTORS; v++) rest[c][v] = AT(row + j + TILE * c + WIDTH * v);
    for (ptrdiff_t i = f->first; i < j; i += TILE)
        rotate_abreast(f->upper, i, j, count, f->p + i, f->gain + i, rest);
    UNROLL for (int c = 0; c < count; c++, j += TILE) {
        rotate_corner(f, j, rest[c]);
        rotate_abreast(f->upper, j, j + TILE, count - c - 1, f->p + j, f->gain + j, rest + c + 1);
    }
}

INLINE void rotate_tiles(const Factor *factor, const double *row)
{
    const Factor f = *factor; /* a copy, which no store can be taken to change */
    ptrdiff_t j = f.first;
    for (; (padded(f.n) - j) % (ABREAST * TILE); j += TILE) rotate_columns(&f, row, j, 1);
    for (; j < f.n; j += ABREAST * TILE) rotate_columns(&f, row, j, ABREAST);
}

/* Gentle rotations by one tile's pivots, which have yet to go past it. Zeros do nothing. */
typedef struct {
    double p[TILE], gain[TILE];
} Rotations;

INLINE void rotate_beyond(const Factor *f, ptrdiff_t i, const Rotations *r)
{
    for (ptrdiff_t j = i + TILE; j < f->n; j += TILE) {
        Vector rest[1][TILE_VECTORS];
        UNROLL for (int v = 0; v < TILE_VECTORS; v++) rest[0][v] = AT(f->rest + j + WIDTH * v);
        rotate_abreast(f->upper, i, j, 1, r->p, r->gain, rest);
        UNROLL for (int v = 0; v < TILE_VECTORS; v++) AT(f->rest + j + WIDTH * v) = rest[0][v];
    }
}

/* Rotate `f->rest`, which is 0 up to column i, into row i of U, as far as column `end`. */
INLINE void rotate_row(Factor *f, ptrdiff_t i, ptrdiff_t end, double p, double gain, double kept,
                       int abrupt)
{
    double *rest = f->rest + (i & -TILE), *u = tile(f->upper, i, i);
    for (ptrdiff_t j = i & -TILE; j < end; rest += TILE, j += TILE, u += TILE * j)
        UNROLL for (int l = 0; l < TILE; l += WIDTH) {
            const Vector value = AT(rest + l), old = AT(u + l), left = value - p * old;
            AT(u + l) = abrupt ? kept * old + gain * value : old + gain * left;
            AT(rest + l) = left;
        }
}

/* One rotation after another: safe for zero pivots, huge rows and negative weights. Gentle ones
 * go no further than their own tile until it is done, or an abrupt one comes.
 * Returns the gain in the residual sum of squares. */
RARE double factor_sweep(Factor *f, const double *row, double y, double weight)
{
    const ptrdiff_t n = f->n;
    double *rest = memcpy(f->rest, row, n * sizeof(double));
    memset(rest + n, 0, (padded(n) - n) * sizeof(double));
    for (ptrdiff_t start = 0; start < n && weight != 0; start += TILE) {
        Rotations waiting = {0};
        int waits = 0;
        for (ptrdiff_t i = start; i < start + TILE && i < n && weight != 0; i++) {
            const double p = rest[i];
            if (p == 0) continue;
            rest[i] = 0;
            if (f->free && f->free[i]) {
                if (!is_real(f, i, weight * p * p, 0)) continue;
                f->diagonal[i] = f->free[i] = 0;
                --*f->free_count;
            }
            const double old = f->diagonal[i];
            /* Only rounding lets the removal of a row take a whole pivot. */
            const double grown = greater(old + weight * p * p, old * DBL_EPSILON);
            if (grown == 0) continue;
            const double gain = weight * p / grown, kept = old / grown;
            const double z = f->target[i], left = y - p * z;
            if (kept * GENTLE_GROWTH < 1) {
                if (waits) rotate_beyond(f, start, &waiting);
                waiting = (Rotations){0}, waits = 0;
                rotate_row(f, i, n, p, gain, kept, 1);
                f->target[i] = kept * z + gain * y;
            } else {
                waiting.p[i - start] = p, waiting.gain[i - start] = gain, waits = 1;
                rotate_row(f, i, start + 1, p, gain, kept, 0);
                f->target[i] = z + gain * left;
            }
            y = left;
            f->diagonal[i] = grown;
            weight *= kept;
        }
        if (waits) rotate_beyond(f, start, &waiting);
    }
    return weight == 0 ? 0 : weight * y * y;
}

/* Learn the row just solved, weight > 0. Returns the gain in the residual sum of squares. */
INLINE double factor_update(Factor *f, const double *row, double y, double weight)
{
    const ptrdiff_t n = f->n;
    double variance = 1 / weight, error = y;
    int gentle = 1;
    for (ptrdiff_t i = f->first; i < n; i++) {
        f->before[i] = variance;
        gentle &= f->ratio[i] < (GENTLE_GROWTH - 1) * variance;
        variance += f->ratio[i];
        f->errors[i] = error -= f->p[i] * f->target[i];
    }
    if (!gentle || !is_finite(variance)) return factor_sweep(f, row, y, weight);
    for (ptrdiff_t i = f->first; i < n; i += WIDTH) {
        const Vector p = AT(f->p + i), weighted = p / AT(f->before + i);
        const Vector grown = AT(f->diagonal + i) + weighted * p, gain = weighted / grown;
        AT(f->diagonal + i) = grown;
        AT(f->gain + i) = gain;
        AT(f->target + i) += gain * AT(f->errors + i);
    }
    rotate_tiles(f, row);
    return error / variance * error;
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
    for (ptrdiff_t i = f->n - 1; i >= 0; i--) mean[i] = f->target[i] - upper_dot(f, i, mean);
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

/* Add `precision` to each coefficient from `first` on, by pseudo-rows aimed at `aims`.
 * `unit` is a row of zeros, and is left as one. */
RARE void factor_top_up(Factor *f, ptrdiff_t first, double precision, const double *aims,
                        double *unit)
{
    for (ptrdiff_t j = first; j < f->n; j++) {
        unit[j] = 1;
        factor_solve(f, unit);
        factor_update(f, unit, aims[j], precision);
        unit[j] = 0;
    }
}
