/* Cycles that the features miss: the errors' autocorrelation at every lag up to two weeks
 * of hourly rows, used where it stands clear of its own noise. */
#pragma once
#include "linalg/layout.h"

enum { LAGS = AUTOCORRELATION_LAGS };

typedef struct {
    /* Newest first. Correlations come from scaled errors, forecasts from the raw ones. */
    double scaled[LAGS], raw[LAGS], covariance[LAGS];
    double variance, forecast;
} Autocorrelation;
MEMBERS(Autocorrelation, scaled, raw, covariance, variance, forecast);

/* The first two lags have terms of their own in the correction. */
static const double USED_LAGS[TILE] = {0, 0, 1, 1, 1, 1, 1, 1};

/* Note an error of `z` times `scale`, and forecast the next one. */
INLINE void autocorrelation_learn(Autocorrelation *e, double z, double scale, double count)
{
    const double rate = greater(1 / LASTING_ROWS, 1 / count);
    e->variance += rate * (z * z - e->variance);
    const double noise = AUTOCORRELATION_THRESHOLD * e->variance * sqrt((rate + 1 / count) / 2);
    const double kept = 1 - rate, pull = rate * z;
    memmove(e->raw + 1, e->raw, (LAGS - 1) * sizeof(double));
    e->raw[0] = z * scale;
    Vector sums[TILE / WIDTH] = {0}, sizes[TILE / WIDTH] = {0};
    for (int k = 0; k < LAGS; k += TILE)
        UNROLL for (int l = 0; l < TILE; l += WIDTH) {
            double *covariance = e->covariance + k + l;
            const Vector c = AT(covariance) = kept * AT(covariance) + pull * AT(e->scaled + k + l);
            Vector clear = c - each_limit(c, noise);
            if (k == 0) clear *= AT(USED_LAGS + l);
            sums[l / WIDTH] += clear * AT(e->raw + k + l), sizes[l / WIDTH] += each_size(clear);
        }
    memmove(e->scaled + 1, e->scaled, (LAGS - 1) * sizeof(double));
    e->scaled[0] = z;
    for (int v = 1; v < TILE / WIDTH; v++) sums[0] += sums[v], sizes[0] += sizes[v];
    /* Dividing by the sum makes this an average of past errors, however many lags agree. */
    e->forecast = total(sums[0]) / (e->variance + total(sizes[0]) + TINY);
}
