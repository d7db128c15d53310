/* Of all the least-squares fits, the one whose slopes are least in units of their columns' spread,
 * so that it depends on neither their units nor their order.
 *
 * With t the free pivots' coefficients, the others are b - W t, where U [W, b] = [U's free
 * columns, z] over the fixed pivots. With S the columns' centred sums of squares, t solves
 *
 *     (S_free + W' S_fixed W) t = W' S_fixed b.
 *
 * Any t is an exact fit, so these normal equations cost no forecast within the rows' span a digit.
 */
#pragma once
#include "linalg/factor.h"

enum { LEAST_NORM_COLUMNS = LEAST_NORM_DOUBLES / TILE, LEAST_NORM_CHAINS = WIDTH < 4 ? 2 : 4 };

/* out += factors' rows, from the tile of column `first` on. */
INLINE void add_combination(double *out, const double *factors, const double *rows, ptrdiff_t count,
                            ptrdiff_t first, ptrdiff_t width)
{
    for (ptrdiff_t j = first & -TILE; j < width; j += TILE) {
        Vector sums[LEAST_NORM_CHAINS][TILE / WIDTH] = {0};
        ptrdiff_t r = 0;
        for (; r + LEAST_NORM_CHAINS <= count; r += LEAST_NORM_CHAINS)
            UNROLL for (int k = 0; k < LEAST_NORM_CHAINS; k++)
                UNROLL for (int l = 0; l < TILE / WIDTH; l++)
                    sums[k][l] += factors[r + k] * AT(rows + (r + k) * width + j + l * WIDTH);
        for (; r < count; r++)
            UNROLL for (int l = 0; l < TILE / WIDTH; l++)
                sums[0][l] += factors[r] * AT(rows + r * width + j + l * WIDTH);
        UNROLL for (int l = 0; l < TILE / WIDTH; l++) {
            UNROLL for (int k = 1; k < LEAST_NORM_CHAINS; k++) sums[0][l] += sums[k][l];
            AT(out + j + l * WIDTH) += sums[0][l];
        }
    }
}

/* The fixed pivots from the last to the first, and then the free ones whose columns have varied. */
typedef struct {
    ptrdiff_t fixed, free;
    int columns[LEAST_NORM_COLUMNS];
    double spreads[LEAST_NORM_COLUMNS];
} Unknowns;

typedef struct {
    double rows[LEAST_NORM_DOUBLES], factors[LEAST_NORM_COLUMNS];
    int offsets[LEAST_NORM_COLUMNS];
    Unknowns unknowns;
} LeastNormSpace;
enum { LEAST_NORM_SPARE = sizeof(LeastNormSpace) / sizeof(double) };

/* Returns 0 as soon as too many are free. The first `flat` columns have no spread. */
INLINE int list_unknowns(const Factor *f, ptrdiff_t flat, Unknowns *u)
{
    u->fixed = u->free = 0;
    for (ptrdiff_t i = f->n - 1; i >= 0; i--)
        if (!f->free[i]) u->columns[u->fixed++] = (int)i;
    const ptrdiff_t rows = u->fixed ? u->columns[0] + 1 : 0;
    for (ptrdiff_t j = padded(f->n) - TILE, place = 0; j >= 0; j -= TILE) {
        double sums[TILE] = {0};
        for (ptrdiff_t i = flat; i < rows && i < j + TILE; i++) {
            const double *values = tile(f->upper, i, j);
            UNROLL for (int l = 0; l < TILE; l += WIDTH)
                AT(sums + l) += f->diagonal[i] * AT(values + l) * AT(values + l);
        }
        for (ptrdiff_t i = (j + TILE < f->n ? j + TILE : f->n) - 1; i >= j; i--) {
            const double spread = sums[i - j] + (f->free[i] || i < flat ? 0 : f->diagonal[i]);
            /* A column that has never varied leans on no other, and keeps a slope of 0. */
            const int varied = spread > RANK_TOLERANCE * RANK_TOLERANCE * f->squares[i];
            if (!f->free[i]) u->spreads[place++] = varied ? spread : 0;
            if (!f->free[i] || !varied) continue;
            u->columns[u->fixed + u->free] = (int)i;
            u->spreads[u->fixed + u->free++] = spread;
        }
        if (padded(u->free + 1) * (u->fixed + u->free) > LEAST_NORM_DOUBLES) return 0;
    }
    return 1;
}

/* Returns 0, and leaves `coefficients` alone, if there are too many free directions. */
RARE int least_norm_fit(const Factor *f, ptrdiff_t flat, double *coefficients, void *spare)
{
    LeastNormSpace *space = spare;
    Unknowns *u = &space->unknowns;
    if (f->n > LEAST_NORM_COLUMNS || !list_unknowns(f, flat, u)) return 0;
    const ptrdiff_t fixed = u->fixed, count = u->free, width = padded(count + 1);
    double *rows = space->rows, *factors = space->factors, *weights = u->spreads;
    int *offsets = space->offsets;
    for (ptrdiff_t r = 0; r < fixed + count; r++)
        offsets[r] = (int)(entry(f->upper, 0, u->columns[r]) - f->upper);
    memset(rows, 0, (fixed + count) * width * sizeof(double));

    /* [W, b], by back substitution. */
    for (ptrdiff_t r = 0; r < fixed; r++) {
        const double *upper = f->upper + TILE * u->columns[r];
        double *row = rows + r * width;
        for (ptrdiff_t k = 0; k < count && u->columns[fixed + k] > u->columns[r]; k++)
            row[k] = upper[offsets[fixed + k]];
        row[count] = f->target[u->columns[r]];
        for (ptrdiff_t k = 0; k < r; k++) factors[k] = -upper[offsets[k]];
        add_combination(row, factors, rows, r, 0, width);
    }
    /* Gaussian elimination. Each reduced equation joins the rows, with the weight -1 / pivot. */
    for (ptrdiff_t k = 0, r = fixed; k < count; k++, r++) {
        double *row = rows + r * width;
        for (ptrdiff_t i = 0; i < r; i++) factors[i] = weights[i] * rows[i * width + k];
        row[k] = weights[r];
        add_combination(row, factors, rows, r, k, width);
        /* Only rounding takes a pivot below its column's spread. */
        const int is_sound = row[k] > weights[r] / 2 && is_finite(row[k] + row[count]);
        weights[r] = is_sound ? -1 / row[k] : 0;
        if (!is_sound) memset(row, 0, width * sizeof(double));
    }
    double *t = memset(factors, 0, width * sizeof(double));
    memset(coefficients, 0, padded(f->n) * sizeof(double));
    t[count] = -1;
    for (ptrdiff_t k = count - 1, r = fixed + k; k >= 0; k--, r--) {
        double sum = 0;
        for (ptrdiff_t j = count; j > k; j--) sum += rows[r * width + j] * t[j];
        coefficients[u->columns[r]] = t[k] = weights[r] * sum;
    }
    for (ptrdiff_t r = 0; r < fixed; r++)
        coefficients[u->columns[r]] = -dot(rows + r * width, t, width);
    return 1;
}
