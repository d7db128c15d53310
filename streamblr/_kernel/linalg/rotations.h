/* Learning a row: Gentleman's square-root-free rotations of the factor.
 *
 * Given the p of `factor_solve`, they no longer wait on each other, and `factor_update` applies
 * eight of them to a tile at once.
 */
#pragma once
#include "factor.h"

/* Miller's test (AS 274): whether a pivot of this size would be more than rounding noise, which
 * comes from column i itself, with `square` added, and from the columns that it leans on. */
static int exceeds_rounding(const Factor *f, ptrdiff_t i, double pivot, double square)
{
    double size = f->squares[i] + square;
    for (ptrdiff_t k = 0; k < i; k++) {
        const double u = *entry(f->upper, k, i);
        size += u * u * f->squares[k];
    }
    return pivot > greater(RANK_TOLERANCE * RANK_TOLERANCE * size, LEAST_PIVOT);
}

static const double ABOVE_DIAGONAL[2 * TILE] = {0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1};

/* Eight gentle rotations, of the tiles in row i of `count` tile columns from column j on. */
INLINE void rotate_abreast(double *upper, ptrdiff_t i, ptrdiff_t j, int count, const double *p,
                           const double *gain, TileRow *rest)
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
INLINE void rotate_corner(const Factor *f, ptrdiff_t i, ptrdiff_t size, Vector *rest)
{
    double *u = tile(f->upper, i, i);
    UNROLL for (int v = 0, l = 0; v < TILE_VECTORS; v++, l += WIDTH)
        UNROLL for (int k = 0; k < TILE - 1; k++) {
            if (k + 1 >= size || k + 1 >= l + WIDTH) break;
            const Vector old = AT(u + TILE * k + l);
            rest[v] -= f->p[i + k] * old;
            const Vector above = rest[v] * AT(ABOVE_DIAGONAL + 7 - k + l);
            AT(u + TILE * k + l) = old + f->gain[i + k] * above;
        }
}

/* All the rotations, down `count` tile columns, which is the order of their memory. */
INLINE void rotate_columns(const Factor *f, const double *row, ptrdiff_t j, int count)
{
    TileRow rest[ABREAST];
    load_abreast(row + j, count, rest);
    for (ptrdiff_t i = f->first; i < j; i += TILE)
        rotate_abreast(f->upper, i, j, count, f->p + i, f->gain + i, rest);
    UNROLL for (int c = 0; c < count; c++, j += TILE) {
        rotate_corner(f, j, corner_size(f, j, count - c - 1), rest[c]);
        rotate_abreast(f->upper, j, j + TILE, count - c - 1, f->p + j, f->gain + j, rest + c + 1);
    }
}

/* From the last column, so that it starts with what a solve left in the nearest cache, and leaves
 * there what the next solve starts with. */
INLINE void rotate_tiles(const Factor *factor, const double *row)
{
    const Factor f = *factor; /* a copy, which no store can be taken to change */
    ptrdiff_t j = padded(f.n);
    while (j - f.first >= ABREAST * TILE) rotate_columns(&f, row, j -= ABREAST * TILE, ABREAST);
    while (j > f.first) rotate_columns(&f, row, j -= TILE, 1);
}

/* Gentle rotations by one tile's pivots, which have yet to go past it. Zeros do nothing. */
typedef struct {
    double p[TILE], gain[TILE];
} Rotations;

INLINE void rotate_beyond(const Factor *f, ptrdiff_t i, const Rotations *r)
{
    for (ptrdiff_t j = i + TILE; j < f->n; j += TILE) {
        TileRow rest[1];
        load_abreast(f->rest + j, 1, rest);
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
    for (ptrdiff_t i = 0; i < n; i++) f->p[i] = f->gain[i] = 0, f->before[i] = 1;
    for (ptrdiff_t start = 0; start < n && weight != 0; start += TILE) {
        Rotations waiting = {0};
        int waits = 0;
        for (ptrdiff_t i = start; i < start + TILE && i < n && weight != 0; i++) {
            const double p = rest[i];
            if (p == 0) continue;
            rest[i] = 0;
            if (f->free && f->free[i]) {
                if (!exceeds_rounding(f, i, weight * p * p, 0)) continue;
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
            f->p[i] = p, f->gain[i] = gain, f->before[i] = kept;
            f->diagonal[i] = grown;
            weight *= kept;
        }
        if (waits) rotate_beyond(f, start, &waiting);
    }
    f->weight_left = weight, f->was_swept = 1;
    return weight == 0 ? 0 : weight * y * y;
}

/* Whether the row just solved, with this variance, grows no pivot by much. */
INLINE int is_gentle(const Factor *f, double variance)
{
    Vector ratios = ZERO;
    for (ptrdiff_t i = f->first; i < f->n; i += WIDTH) ratios += AT(f->ratio + i);
    if (total(ratios) <= (GENTLE_GROWTH - 1) * variance) return is_finite(GENTLE_GROWTH * variance);
    for (ptrdiff_t i = f->first; i < f->n; variance += f->ratio[i++])
        if (f->ratio[i] > (GENTLE_GROWTH - 1) * variance) return 0;
    return is_finite(variance);
}

/* All of a gentle update but its rotations of U, whose gains it leaves. Returns the gain in the
 * residual sum of squares. */
INLINE double rotate_pivots(Factor *factor, double y, double variance)
{
    const Factor f = *factor;
    double error = f.n > 0 ? 0 : y;
    /* The target comes in first, so that it cancels a large intercept without rounding. */
    Vector incoming = SHIFTED(ZERO, 1, ZERO + y);
    for (ptrdiff_t i = f.first; i < f.n; i += WIDTH, incoming = ZERO) {
        const Vector p = AT(f.p + i), pivots = AT(f.diagonal + i), z = AT(f.target + i);
        const Vector after = variance + running_sums(AT(f.ratio + i));
        const Vector before = SHIFTED(after, 1, ZERO + variance);
        const Vector errors = error + running_sums(incoming - p * z);
        const Vector gain = AT(f.gain + i) = p / pivots / after;
        AT(f.diagonal + i) = pivots + p / before * p;
        AT(f.target + i) = z + gain * errors;
        variance = last_of(after), error = last_of(errors);
    }
    factor->weight_left = 1 / variance, factor->was_swept = 0;
    return error * factor->weight_left * error;
}

/* Learn the row just solved, weight > 0. Returns the gain in the residual sum of squares. */
INLINE double factor_update(Factor *f, const double *row, double y, double weight)
{
    if (!is_gentle(f, 1 / weight)) return factor_sweep(f, row, y, weight);
    const double gain = rotate_pivots(f, y, 1 / weight);
    rotate_tiles(f, row);
    return gain;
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
