/* Many rows at once: Householder reflections of [sqrt(D) U; B] that zero the block B.
 *
 * For pivot i with b = B[:, i]:  D' = D + b'b,  U'[i, j] = (D U[i, j] + b'B[:, j]) / D',
 * and B[:, j] -= b (sqrt(D) U[i, j] + sqrt(D') U'[i, j]) / (sqrt(D) + sqrt(D')).
 * Unlike a Gram matrix this does not square the condition number.
 */
#pragma once
#include "factor.h"

/* A column of the block fills eight AVX-512 registers; 80 columns fit in level-1 cache. */
#define BLOCK_ROWS 64

/* B is column-major with the targets as column n. Two more vectors follow it. */
INLINE size_t block_size(ptrdiff_t n) { return (n + 1) * BLOCK_ROWS + 2 * padded(n + 1); }

/* Reflect each column from `first` on, and take its product with the next pivot, which is
 * column `first`, in the same pass. */
INLINE void reflect(double *block, ptrdiff_t first, ptrdiff_t n, const double *shifts,
                    double *products)
{
    enum { COUNT = BLOCK_ROWS / WIDTH };
    Vector pivot[COUNT], next[COUNT];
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
        products[j] = total(sums[0] + sums[1]);
    }
}

/* Fold the block into the factor. Returns the gain in the residual sum of squares. */
static double factor_fold_block(Factor *f, double *block)
{
    const ptrdiff_t n = f->n;
    double *products = block + (n + 1) * BLOCK_ROWS, *shifts = products + padded(n + 1);
    for (ptrdiff_t j = 0; j <= n; j++) products[j] = dot(block, block + j * BLOCK_ROWS, BLOCK_ROWS);
    for (ptrdiff_t i = 0; i < n; i++) {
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
