/* Telling a spike, a shift, a drift and noise apart, by the latest residuals. */
#pragma once
#include "views.h"

/* A normal deviation over the mean absolute value. */
#define DEVIATIONS_PER_MEAN 1.2533

static int rough_steps(Running *r)
{
    int count = 0;
    for (int k = 0; k < ROUGH_ROWS; k++)
        count += fabs(*residual_back(r, k) - *residual_back(r, k + 1)) >
                 ROUGH_STEP * r->usual_step + r->quantum / 2;
    return count;
}

/* The mean of the latest residuals, without the highest and the lowest. */
static double latest_level(Running *r, int rows)
{
    double sum = 0, low = DBL_MAX, high = -DBL_MAX;
    for (int k = 0; k < rows; k++) {
        const double residual = *residual_back(r, k);
        sum += residual, low = lesser(low, residual), high = greater(high, residual);
    }
    return (sum - low - high) / (rows - 2);
}

/* Whether the latest residuals lie further off than their steps could take them by chance. */
static int is_level_off(Running *r, int rows)
{
    double steps = 0;
    for (int k = 1; k < rows; k++) steps += fabs(*residual_back(r, k) - *residual_back(r, k - 1));
    return fabs(latest_level(r, rows)) > ROUGH_LEVEL * steps / (rows - 1);
}

static int is_calm(Running *r, int rows)
{
    for (int k = 0; k < rows; k++)
        if (fabs(*residual_back(r, k)) > ROUGH_STEP * r->usual_residual) return 0;
    return 1;
}

static int is_one_sided(Running *r, int rows)
{
    for (int k = 1; k <= rows; k++)
        if (*residual_back(r, k % rows) * *residual_back(r, k - 1) <= 0) return 0;
    return 1;
}

/* Whether one step, where it fits best, explains most of how far the residuals have gone. */
static int is_sudden(Running *r)
{
    const double middle = (TELLING_SPAN - 1) / 2.0;
    double all = 0, ramp = 0, after = 0, best = 0, share = 0;
    for (int k = 0; k < TELLING_SPAN; k++)
        all += *residual_back(r, k), ramp += (k - middle) * *residual_back(r, k);
    ramp /= sqrt(TELLING_SPAN * (square(TELLING_SPAN) - 1) / 12);
    for (int k = 1; k < TELLING_SPAN - TILE; k++) {
        after += *residual_back(r, k - 1);
        const double step = after / k - (all - after) / (TELLING_SPAN - k);
        const double size = fabs(step) * sqrt((double)k * (TELLING_SPAN - k) / TELLING_SPAN);
        if (k > 2 && size > best) best = size, share = fabs(step) / (fabs(after / k) + TINY_SCALE);
    }
    const double deviation = r->usual_step * DEVIATIONS_PER_MEAN / sqrt(2.0);
    return best > hypot(ramp, SUDDEN_T * deviation) && share > SUDDEN_SHARE;
}

/* Of what surprised this signal, so many rows ago. NO_CAUSE if more rows would tell better. */
static Cause tell_cause(Running *r, int signal, int rows)
{
    const int rough = rough_steps(r), is_last = rows >= TELLING_MOST;
    const double level = fabs(latest_level(r, rows - (signal <= VALUE)));
    const int has_moved = level > MOVED * r->usual_residual;
    const int is_rough =
        rough >= ROUGH_COUNT || (is_last && rough >= ROUGH_COUNT - 1 && !is_calm(r, rows / 2));
    if (is_rough && !is_level_off(r, rows - 1)) return NOISE_CAUSE;
    if (signal == ROUGHNESS && !has_moved) return is_last ? NOISE_CAUSE : NO_CAUSE;
    if (signal <= VALUE && !has_moved)
        return is_last || is_calm(r, rows - 1) ? SPIKE_CAUSE : NO_CAUSE;
    if (!is_last && (rough > 1 || !is_one_sided(r, rows))) return NO_CAUSE;
    return is_sudden(r) ? SHIFT_CAUSE : DRIFT_CAUSE;
}

static int holds_far_off(Running *r, const Look *look)
{
    const double residual = look->signal[RESIDUAL];
    return fabs(residual) > FAR_OFF * r->usual_residual &&
           fabs(residual - *residual_back(r, 0)) < FAR_OFF_STEP * fabs(residual);
}

/* It stands far out of rows that were calm. */
static int is_sure_spike(Running *r, const Look *look)
{
    const double deviation = DEVIATIONS_PER_MEAN * r->usual_error;
    return look->surprised <= VALUE && fabs(look->signal[STEP_ERROR]) > SURE_SPIKE * deviation &&
           r->largest_error < CALM_ERROR * deviation + CALM_SHARE * fabs(look->signal[STEP_ERROR]);
}
