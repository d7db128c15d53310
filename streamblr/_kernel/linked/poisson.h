/* Counts with the mean m = exp(eta). The coefficients solve Poisson's equations, and the variance
 * is learned as m + a m + b m^2. */
#pragma once
#include "linked.h"

static const Likelihood POISSON_LIKELIHOOD;

static const char *poisson_objection(double y)
{
    return y < 0 ? "a count cannot be negative" : y > LARGEST_COUNT ? "no count passes 1e15" : NULL;
}

INLINE LogLikelihood poisson_at(double y, double eta)
{
    const double mean = exp(lesser(eta, LARGEST_LOG));
    return (LogLikelihood){y * eta - mean, y - mean, mean};
}

INLINE Site poisson_site(Predictor p, double y, double weight)
{
    return matching_site(&POISSON_LIKELIHOOD, p, y, weight);
}

/* a and b solve one equation for each row of the sums, unless one of them would be negative. */
INLINE double count_variance(const Dispersion *d, double mean)
{
    const double *large = d->sums[0], *small = d->sums[1];
    if (!(large[1] > 0 && large[2] > 0 && small[1] > 0)) return mean;
    const double determinant = large[2] * small[1] - small[2] * large[1];
    const double excess = greater(large[0], 0), most = excess / large[2];
    const double solved = (large[0] * small[1] - small[0] * large[1]) / determinant;
    const double b = determinant > 0 ? clamp(solved, 0, most) : most;
    return mean * (1 + (excess - b * large[2]) / large[1] + b * mean);
}

INLINE void count_error(Dispersion *d, double y, double mean, double spread, double weight)
{
    const double per_size = 1 / (mean + SMALL_COUNT);
    const double share = weight * lesser(1, NOISE_LEVERAGE / spread);
    const double terms[3] = {square(y - mean) / spread - mean, mean, mean * mean};
    for (int k = 0; k < 3; k++) {
        d->sums[0][k] += share * per_size * terms[k];
        d->sums[1][k] += share * per_size * per_size * terms[k];
    }
    d->dof += share;
    d->moments[0] += weight;
    d->moments[1] += weight * y;
    d->moments[2] += weight * y * y;
    const double about_mean = d->moments[2] / (d->moments[1] + TINY) - d->moments[1] / d->moments[0];
    const double most = d->moments[0] > d->dof / 2 ? WORST_FIT * about_mean : INFINITY;
    d->factor = 1 + clamp(d->sums[0][0] / (d->sums[0][1] + 1), 0, greater(most, 0));
}

INLINE void poisson_learn_dispersion(Dispersion *d, double y, double eta, double spread,
                                     double weight)
{
    count_error(d, y, exp(limit(eta, LARGEST_LOG)), spread, weight);
}

INLINE void poisson_score_forecast(Dispersion *d, Predictor p, double y, double weight)
{
    const double mean = exp(limit(p.mean, LARGEST_LOG)), spread = 1 + mean * p.variance / d->factor;
    const double ratio = square(y - mean) / (spread * (count_variance(d, mean) + SMALL_COUNT));
    const double rate = lesser(weight / LASTING_ROWS, 1);
    d->surplus += rate * (lesser(ratio, square(ERROR_CAP)) - 1 - d->surplus);
    count_error(d, y, mean, spread, weight);
}

static Prediction poisson_forecast(Predictor p, double usual, const Dispersion *d)
{
    /* The exponential would turn a wild guess into a huge count. */
    const double trust = 1 / (1 + square(square(p.variance / COUNT_UNCERTAINTY)));
    const double eta = p.mean - (1 - trust) * greater(p.mean - usual, 0);
    const double mean = exp(limit(eta + trust * p.variance / 2, LARGEST_LOG));
    if (d->dof < GATE_DOF) return (Prediction){mean, INFINITY, 0, 0};
    const double variance = count_variance(d, mean) * (1 + clamp(d->surplus, 0, 1));
    const double noise = mean + (variance - mean) * (1 + GATE_DOF / d->dof);
    const double doubt = mean * mean * expm1(lesser(p.variance, COUNT_UNCERTAINTY));
    return (Prediction){mean, noise, doubt / noise, INFINITY};
}

static const Likelihood POISSON_LIKELIHOOD = {
    .family = COUNTS,
    .level_variance = 100,
    .objection = poisson_objection,
    .at = poisson_at,
    .site = poisson_site,
    .forecast = poisson_forecast,
    .learn_dispersion = poisson_learn_dispersion,
    .score_forecast = poisson_score_forecast,
};

LINKED_KIND(POISSON, "poisson", POISSON_LIKELIHOOD);
