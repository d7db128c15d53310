/* Yes or no: P(y = 1) = 1 / (1 + exp(-eta)). */
#pragma once
#include "linked.h"

static const Likelihood LOGISTIC_LIKELIHOOD;

static const char *logistic_objection(double y)
{
    return y == 0 || y == 1 ? NULL : "a yes or no is True or False, or 1 or 0";
}

INLINE LogLikelihood logistic_at(double y, double eta)
{
    const double margin = y ? eta : -eta, odds = exp(-fabs(eta)), likelier = 1 / (1 + odds);
    const double miss = margin > 0 ? odds * likelier : likelier;
    return (LogLikelihood){lesser(margin, 0) + log(likelier), y ? miss : -miss,
                           odds * likelier * likelier};
}

/* The forecasts' log odds are scaled by a gain, which is itself a logistic regression on them. It
 * is near 1 unless the classes are separable or the model is wrong. */
INLINE double logistic_gain(const Dispersion *d)
{
    return clamp(1 + d->sums[0][1] / (d->sums[0][0] + GAIN_PRECISION), 1 / MOST_GAIN, MOST_GAIN);
}

static void logistic_learn_gain(Dispersion *d, Predictor p, double y, double weight, double chance)
{
    if ((d->dof += weight) <= GAIN_WARMUP) return;
    if (weight != 1) chance = match_moments(&LOGISTIC_LIKELIHOOD, p, y, 1).chance;
    chance = clamp(chance, LEAST_NODE, 1 - LEAST_NODE);
    const double gain = logistic_gain(d), log_odds = log(chance / (1 - chance));
    const double miss = 1 / (1 + exp(gain * log_odds));
    const double information = weight * miss * (1 - miss) * log_odds * log_odds;
    d->sums[0][0] += information;
    d->sums[0][1] += information * (gain - 1) + weight * miss * log_odds;
}

/* It is the less likely answer whose chance needs its digits. */
static Prediction logistic_forecast(Predictor p, const Dispersion *d)
{
    if (p.variance > WIDEST_PREDICTOR) /* only their ratio matters by then */
        p.mean *= sqrt(WIDEST_PREDICTOR / p.variance), p.variance = WIDEST_PREDICTOR;
    const Match rarer = match_moments(&LOGISTIC_LIKELIHOOD, p, p.mean < 0, 1);
    const double averaged = p.mean == 0 ? 0.5 : lesser(rarer.chance, 0.5);
    const double odds = greater(pow(averaged / (1 - averaged), logistic_gain(d)), DBL_EPSILON);
    const double chance = odds / (1 + odds);
    return (Prediction){p.mean < 0 ? chance : 1 - chance, chance * (1 - chance), 0, INFINITY};
}

static const Likelihood LOGISTIC_LIKELIHOOD = {
    .family = YES_OR_NO,
    .level_variance = 16,
    .objection = logistic_objection,
    .at = logistic_at,
    .forecast = logistic_forecast,
    .learn_dispersion = logistic_learn_gain,
};

LINKED_KIND(LOGISTIC, "logistic", LOGISTIC_LIKELIHOOD);
