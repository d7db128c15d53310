/* Many rows at once: Householder reflections of [sqrt(D) U; B] that zero the block B.
 *
 * For pivot i with b = B[:, i]:  D' = D + b'b,  U'[i, j] = (D U[i, j] + b'B[:, j]) / D',
 * and B[:, j] -= b (sqrt(D) U[i, j] + sqrt(D') U'[i, j]) / (sqrt(D) + sqrt(D')).
 * Unlike a Gram matrix this does not square the condition number.
 */
#pragma once
#include "rotations.h"

/* B is column-major with the targets as column n. Shifts and products follow it, and
 * then the products' partial sums. */
INLINE size_t block_size(ptrdiff_t n) { return (n + 1) * BLOCK_ROWS + (2 + TILE) * padded(n + 1); }

/* Adding up vectors eight at a time takes a third of the shuffles of doing it one by one. */
INLINE void add_up(const double *__restrict partial, double *__restrict totals)
{
#if WIDTH == 8 && (defined(__clang__) || __GNUC__ >= 12)
    Vector v[TILE];
    UNROLL for (int k = 0; k < TILE; k++) v[k] = AT(partial + k * WIDTH);
    UNROLL for (int count = TILE / 2; count > 0; count /= 2)
        UNROLL for (int k = 0; k < count; k++)
            v[k] = __builtin_shufflevector(v[2 * k], v[2 * k + 1], 0, 2, 4, 6, 8, 10, 12, 14) +
                   __builtin_shufflevector(v[2 * k], v[2 * k + 1], 1, 3, 5, 7, 9, 11, 13, 15);
    AT(totals) = v[0];
#else
    for (int k = 0; k < TILE; k++) totals[k] = total(AT(partial + k * WIDTH));
#endif
}

/* Reflect each column from `first` on, and take its product with the next pivot, which is
 * column `first`, in the same pass. */
INLINE void reflect(double *block, ptrdiff_t first, ptrdiff_t n, const double *shifts,
                    double *products)
{
    enum { COUNT = BLOCK_ROWS / WIDTH };
    Vector pivot[COUNT], next[COUNT];
    double *partial = products + padded(n + 1);
    const double *column = block + first * BLOCK_ROWS;
    UNROLL for (int r = 0; r < COUNT; r++) {
        pivot[r] = AT(column - BLOCK_ROWS + r * WIDTH);
        next[r] = AT(column + r * WIDTH) - shifts[first] * pivot[r];
    }
    for (ptrdiff_t j = first; j <= n; j++) {
        double *values = block + j * BLOCK_ROWS;
        const double shift = shifts[j];
        Vector sums[2] = {ZERO, ZERO};
        UNROLL for (int r = 0; r < COUNT; r++) {
            const Vector value = AT(values + r * WIDTH) - shift * pivot[r];
            AT(values + r * WIDTH) = value;
            sums[r % 2] += value * next[r];
        }
        AT(partial + j * WIDTH) = sums[0] + sums[1];
    }
    for (ptrdiff_t j = first & -TILE; j <= n; j += TILE) add_up(partial + j * WIDTH, products + j);
}

/* Fold the block into the factor. Returns the gain in the residual sum of squares.
 * Each pivot also starts fetching a column's worth of the next rows: from the address `ahead`
 * on, `step` bytes apart. A data frame's columns are too many streams for the hardware. */
static double factor_fold_block(Factor *f, double *block, size_t ahead, size_t step)
{
    const ptrdiff_t n = f->n;
    double *shifts = block + (n + 1) * BLOCK_ROWS, *products = shifts + padded(n + 1);
    for (ptrdiff_t j = 0; j <= n; j++) products[j] = dot(block, block + j * BLOCK_ROWS, BLOCK_ROWS);
    for (ptrdiff_t i = 0; i < n; i++) {
        UNROLL for (int r = 0; r < BLOCK_ROWS; r += TILE) PREFETCH(ahead + i * step + 8 * r);
        /* A free pivot stays so unless this block fixes it. */
        if (f->free && f->free[i]) {
            if (!exceeds_rounding(f, i, products[i], 0)) {
                memset(shifts, 0, padded(n + 1) * sizeof(double));
                reflect(block, i + 1, n, shifts, products);
                continue;
            }
            f->diagonal[i] = f->free[i] = 0;
            --*f->free_count;
        }
        const double old = f->diagonal[i], grown = old + products[i];
        const double kept = old / grown, gain = 1 / grown, lean = 1 / (1 + sqrt(kept));
        const double z = f->target[i], product = products[n];
        products[n] = 0; /* it may share a tile with U's padding */
        for (ptrdiff_t j = i & -TILE; j < n; j += TILE) {
            double *u = tile(f->upper, i, j);
            const double *above = ABOVE_DIAGONAL + (j > i ? TILE : TILE - 1 - (i - j));
            UNROLL for (int l = 0; l < TILE; l += WIDTH) {
                const Vector was = AT(u + l);
                const Vector now = kept * was + gain * (AT(products + j + l) * AT(above + l));
                AT(u + l) = now;
                AT(shifts + j + l) = (1 - lean) * was + lean * now;
            }
        }
        f->diagonal[i] = grown;
        f->target[i] = kept * z + gain * product;
        shifts[n] = (1 - lean) * z + lean * f->target[i];
        reflect(block, i + 1, n, shifts, products);
    }
    return products[n];
}
