/* The default's forecast of a row that the data do not support: that of a ridge on standardised
 * features, averaged over its strengths by their evidence. A strength s costs one pass over the
 * tridiagonal T + s I of lanczos.h. The eigenvalues that T leaves out are taken to be equal.
 */
#pragma once
#include "filter.h"
#include "lanczos.h"
#include "linalg/running.h"

INLINE double usual_weight(const Model *m, const Factor *f, const NoiseStats *noise)
{
    if (!m->options.precise || !(noise->rows > 0)) return 1;
    if (!m->options.flat) return exp(noise->log_weights / noise->rows);
    return f->diagonal[0] / greater(noise->dof + f->n - *f->free_count, 1);
}

/* The mean is a departure from the targets' own, and the leverage lacks the intercept's. `df` is
 * the rows' beside the intercept, and `noise` is 0 unless it is given. */
static Prediction averaged_ridges(const Krylov *k, double df, double noise)
{
    /* Minus twice the log of a strength's prior is its count of ratios from 1. */
    const double place_of_one = log(STRONGEST_RIDGE) / log(RIDGE_RATIO);
    double strengths[RIDGES];
    UNROLL for (int s = 0; s < RIDGES; s++)
        strengths[s] = s ? strengths[s - 1] / RIDGE_RATIO : STRONGEST_RIDGE;
    double pivot[RIDGES], pull[RIDGES], along[RIDGES], volume[RIDGES];
    double fit[RIDGES] = {0}, mean[RIDGES] = {0}, leverage[RIDGES] = {0};
    double cost[RIDGES], places[RIDGES];
    for (int s = 0; s < RIDGES; s++) pivot[s] = volume[s] = 1, pull[s] = along[s] = 0;
    for (ptrdiff_t j = 0; j < k->steps; j++)
        for (int s = 0; s < RIDGES; s++) {
            const double ratio = k->beside[j] * pivot[s];
            const double grown = greater(k->diagonal[j] - k->beside[j] * ratio, 0) + strengths[s];
            pivot[s] = 1 / grown;
            volume[s] *= grown / strengths[s];
            pull[s] = (j ? 0 : k->pull) - ratio * pull[s];
            along[s] = k->along[j] - ratio * along[s];
            fit[s] += pull[s] * pull[s] * pivot[s], mean[s] += pull[s] * along[s] * pivot[s];
            leverage[s] += along[s] * along[s] * pivot[s];
        }
    const double unseen = k->rank - k->steps, typical = unseen > 0 ? k->trace / unseen : 0;
    const double spanned = unseen > 0 ? unseen / (k->columns - k->steps) : 0;
    NO_UNROLL for (int s = 0; s < RIDGES; s++) {
        const double left = greater(k->spread - fit[s], k->residual + 1e-14 * k->spread);
        leverage[s] +=
            k->outside * (spanned / (strengths[s] + typical) + (1 - spanned) / strengths[s]);
        cost[s] = plain_log(volume[s]) + unseen * plain_log(1 + typical / strengths[s]);
        cost[s] += fabs(s - place_of_one);
        fit[s] = left;
        /* The further out a row is, the less the others say of it: its ridge is the stronger. */
        places[s] = greater(s - plain_log(1 + leverage[s]) / log(RIDGE_RATIO), 0);
    }
    NO_UNROLL for (int s = 0; s < RIDGES; s++) {
        cost[s] += noise ? fit[s] / noise : df * plain_log(fit[s]);
        fit[s] = noise ? noise : fit[s] / df;
    }
    double least = DBL_MAX;
    for (int s = 0; s < RIDGES; s++) least = lesser(least, cost[s]);
    double weights = 0, centre = 0, noises = 0, whole = 0;
    for (int s = 0; s < RIDGES; s++) {
        cost[s] = cost[s] < least + RIDGE_HOPELESS ? exp((least - cost[s]) / 2) : 0;
        weights += cost[s];
        if (!cost[s]) continue;
        const int below = (int)places[s], above = below + (below < s);
        centre += cost[s] * (mean[below] + (places[s] - below) * (mean[above] - mean[below]));
    }
    centre /= weights;
    for (int s = 0; s < RIDGES; s++) {
        noises += cost[s] * fit[s];
        whole += cost[s] * (fit[s] * leverage[s] + square(mean[s] - centre));
    }
    return (Prediction){centre, noises / weights, whole / noises, noise ? INFINITY : df};
}

/* 1 for each of the columns from i on that all but repeats those before it. */
INLINE Vector each_collinear(const Factor *f, int flat, ptrdiff_t i)
{
    const Vector centres = flat ? AT(entry(f->upper, 0, i)) : ZERO;
    const Vector spreads = AT(f->squares + i) - f->diagonal[0] * centres * centres;
    return each_over(COLLINEAR_PIVOT * spreads - AT(f->diagonal + i), 0);
}

INLINE int has_collinear(const Factor *f, int flat)
{
    Vector count = ZERO;
    for (ptrdiff_t i = 0; i < f->n; i += WIDTH) count += each_collinear(f, flat, i);
    return total(count) > 0;
}

/* How far the row just solved is from being supported by the others, from 0 to 1. Its leverage may
 * be high, or it may lie far out in a direction along which the columns all but repeat each other.
 * A coefficient is huge there, and so is the error if the model is a bit off. */
INLINE double lack_of_support(const Fit *fit, int flat)
{
    const Factor *f = fit->factor;
    const double leverage = fit->leverage * fit->usual_weight;
    if (leverage >= UNSUPPORTED_LEVERAGE || leverage <= SLIGHT_LEVERAGE) return leverage > 1;
    const double weight = rows_in(fit, flat) * fit->usual_weight;
    double furthest = 0;
    if (has_collinear(f, flat))
        for (ptrdiff_t i = f->first; i < f->n; i += WIDTH)
            furthest = greater(furthest, largest_of(each_collinear(f, flat, i) * AT(f->ratio + i)));
    return greater(ramp(leverage, SUPPORTED_LEVERAGE, UNSUPPORTED_LEVERAGE),
                   ramp(furthest * weight, USUAL_DISTANCE, square(GATE_DEVIATIONS)));
}

INLINE void blend_forecasts(Prediction *ridge, double share, const Prediction *plain)
{
    const double gap = plain->mean - ridge->mean, rest = 1 - share;
    const double variance =
        share * ridge->noise * ridge->leverage + rest * plain->noise * plain->leverage;
    ridge->mean += rest * gap, ridge->noise += rest * (plain->noise - ridge->noise);
    ridge->leverage = (variance + share * rest * gap * gap) / ridge->noise;
    if (is_finite(ridge->df)) ridge->df += rest * (plain->df - ridge->df);
}

/* `out` comes as least squares' forecast, and gives way by the `share` of support that its row
 * lacks. Returns whether it gave way at all. */
RARE int shrink_forecast(const Model *m, const Fit *fit, double share, Prediction *out)
{
    const Factor *f = fit->factor;
    const int flat = m->options.flat;
    const double rows = rows_in(fit, flat), usual = fit->usual_weight;
    const double leverage = fit->leverage * usual, given = m->options.noise / usual;
    if (flat && !(f->diagonal[0] > 0)) return 0;
    if (rows <= 1 && !fit->opens && leverage < LINE_LEVERAGE) return 0;
    const double spread = fit->residual + explained_squares(fit, flat);
    if (fit->dof >= GATE_DOF && !fit->opens) {
        /* Its variance may yet be small beside the targets' own spread. */
        const double learned = fit->residual / fit->dof;
        const double unexplained = (given ? m->options.noise : learned) * rows / spread;
        const double variance = leverage * (unexplained + square(RELATIVE_RESOLUTION));
        share *= ramp(variance, HARMLESS_VARIANCE, HARMFUL_VARIANCE);
    }
    if (!(share > 0 && spread > TINY_SCALE && rows >= USABLE_DOF)) return 0;
    Krylov k;
    find_krylov(fit, flat, m->row, *m->spare, &k);
    Prediction ridge = averaged_ridges(&k, rows, given);
    ridge.mean += flat ? fit->z[0] : 0, ridge.noise *= usual;
    ridge.leverage = ridge.leverage / usual + (flat ? 1 / f->diagonal[0] : 0);
    ridge.df = given ? INFINITY : lesser(ridge.df, greater(fit->dof, LEAST_DOF));
    if (!is_finite(ridge.mean + ridge.noise * ridge.leverage) || !(ridge.noise > 0)) return 0;
    if (share < 1 && is_finite(out->noise * out->leverage)) blend_forecasts(&ridge, share, out);
    /* What least squares added for names that it has not met, or for time gone by, stays. */
    if (is_finite(fit->leverage))
        ridge.leverage += share * greater(out->leverage - fit->leverage, 0);
    *out = ridge;
    return 1;
}
