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

/* Note an error of `z` times `scale`, and forecast the next one. */
INLINE void autocorrelation_learn(Autocorrelation *e, double z, double scale, double count)
{
    const double rate = greater(AUTOCORRELATION_RATE, 1 / count);
    e->variance += rate * (z * z - e->variance);
    const double noise = AUTOCORRELATION_THRESHOLD * e->variance * sqrt((rate + 1 / count) / 2);
    double clear[LAGS], size[LAGS];
    for (int k = 0; k < LAGS; k++) {
        const double c = e->covariance[k] += rate * (z * e->scaled[k] - e->covariance[k]);
        clear[k] = c - limit(c, noise);
        size[k] = fabs(clear[k]);
    }
    memmove(e->scaled + 1, e->scaled, (LAGS - 1) * sizeof(double));
    memmove(e->raw + 1, e->raw, (LAGS - 1) * sizeof(double));
    e->scaled[0] = z;
    e->raw[0] = z * scale;
    /* The first two lags have terms of their own in the correction. Dividing by the sum
     * makes this an average of past errors, however many lags agree. */
    clear[0] = clear[1] = size[0] = size[1] = 0;
    Vector sum = ZERO;
    for (int k = 0; k < LAGS; k += WIDTH) sum += AT(size + k);
    e->forecast = dot(clear, e->raw, LAGS) / (e->variance + total(sum) + AUTOCORRELATION_FLOOR);
}
