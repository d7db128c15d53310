/* The tabular models' loops over a covariance and over a sample's bins. */
#pragma once
#include "tabular/terms.h"

/* One pass does both jobs, since reading the covariance is most of a row's cost. */
static void sweep(double *__restrict covariance, ptrdiff_t size, const double *__restrict change,
                  const double *__restrict x, double *__restrict product)
{
    enum { SIDE = COVARIANCE_TILE };
    for (ptrdiff_t top = 0; top < size; top += SIDE) {
        Vector sums[SIDE];
        UNROLL for (int r = 0; r < SIDE; r++) sums[r] = ZERO;
        for (ptrdiff_t left = 0; left <= top; left += SIDE, covariance += SIDE * SIDE) {
            UNROLL for (int c = 0; c < SIDE; c += WIDTH) {
                const Vector x_here = AT(x + left + c), change_here = AT(change + left + c);
                Vector mirrored = ZERO;
                UNROLL for (int r = 0; r < SIDE; r++) {
                    double *place = covariance + r * SIDE + c;
                    const Vector entries = AT(place) - change[top + r] * change_here;
                    AT(place) = entries;
                    sums[r] += entries * x_here;
                    mirrored += entries * x[top + r];
                }
                if (left < top) AT(product + left + c) += mirrored;
            }
        }
        UNROLL for (int r = 0; r < SIDE; r++) product[top + r] = total(sums[r]);
    }
}

static void histogram(const unsigned char *bins, ptrdiff_t rows, const float *__restrict values,
                      ptrdiff_t width, float *__restrict sums)
{
    for (ptrdiff_t i = 0; i < rows; i++, values += width) {
        float *of_bin = sums + bins[i] * width;
        for (ptrdiff_t k = 0; k < width; k++) of_bin[k] += values[k];
    }
}

static const TabularEngine TABULAR = {terms_of_row, terms_of_rows, bumps, sweep, histogram};
