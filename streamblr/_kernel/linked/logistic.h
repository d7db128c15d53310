/* Classes. With two, P(y = 1) = 1 / (1 + exp(-eta)), and y may be a share of successes. With more,
 * y is a class's number, and each class has a predictor: see `rivals_of`. */
#pragma once
#include "linked.h"

static const Likelihood LOGISTIC_LIKELIHOOD;

static const char *logistic_objection(double y)
{
    return y >= 0 && y <= 1 ? NULL : "a yes or no is True or False, or a share from 0 to 1";
}

INLINE LogLikelihood logistic_at(double y, double eta)
{
    const double odds = exp(-fabs(eta)), likelier = 1 / (1 + odds), rarer = odds * likelier;
    const double against = eta > 0 ? 1 - y : y; /* the share that had the rarer answer */
    const double slope = eta > 0 ? rarer - against : against - rarer;
    return (LogLikelihood){log(likelier) - against * fabs(eta), slope, rarer * likelier};
}

/* The probability of a yes, averaged over eta; and its first two derivatives by eta's mean. */
typedef struct {
    double probability, slope, bend;
} Averaged;

/* For a mean of 0 or less. The trapezoid rule's nodes follow from each other by products, so each
 * costs one division. They start where the Gaussian times the probability is near its peak. */
INLINE Averaged averaged_rarer(Predictor p)
{
    const double centre = lesser(p.mean + p.variance, 0), offset = centre - p.mean;
    const double gap = lesser(NODE_DEVIATIONS * sqrt(p.variance), NODE_GAP);
    const double per_variance = 1 / p.variance, narrowing = exp(-gap * gap * per_variance);
    const double odds_there = exp(greater(centre, -LARGEST_LOG)), rise = exp(gap);
    const double first_fall = exp(-(offset + gap / 2) * gap * per_variance);
    Averaged sum = {0};
    for (int side = 0; side < 2; side++) {
        const double step = side ? 1 / rise : rise;
        double fall = side ? narrowing / first_fall : first_fall, density = 1, odds = odds_there;
        for (int k = side; k <= MOST_NODES; k++) {
            if (k) {
                density *= fall;
                fall *= narrowing;
                odds *= step;
            }
            const double no = 1 / (1 + odds), share = density * (odds < 1 ? odds * no : 1 - no);
            sum.probability += share;
            sum.slope += share * no;
            sum.bend += share * no * (2 * no - 1);
            if (!(share > LEAST_NODE * sum.probability * gap * sqrt(per_variance))) break;
        }
    }
    const double scale = gap * exp(-offset * offset * per_variance / 2) / sqrt(TWO_PI * p.variance);
    const double per_mass = 1 / sum.probability;
    return (Averaged){scale * sum.probability, sum.slope * per_mass, sum.bend * per_mass};
}

/* A single yes or no has a quicker way to the same site. */
INLINE Site logistic_site(Predictor p, double y, double weight)
{
    const int is_single = weight == 1 && (y == 0 || y == 1);
    if (!is_single || p.variance < SHARP_VARIANCE || p.variance > WIDEST_PREDICTOR)
        return matching_site(&LOGISTIC_LIKELIHOOD, p, y, weight);
    const double side = p.mean > 0 ? -1 : 1; /* towards the rarer answer */
    const Averaged rarer = averaged_rarer((Predictor){side * p.mean, p.variance});
    /* Its slope and bend are relative to its probability, and the other answer's are opposite. */
    const double ratio = (side > 0) == (y == 1) ? 1 : rarer.probability / (rarer.probability - 1);
    const double slope = side * ratio * rarer.slope, bend = slope * slope - ratio * rarer.bend;
    return site_at(p.mean + p.variance * slope, slope, bend / (1 - p.variance * bend));
}

static Prediction logistic_forecast(Predictor p, double usual, const Dispersion *d)
{
    if (p.variance > WIDEST_PREDICTOR) { /* only their ratio matters by then */
        p.mean *= sqrt(WIDEST_PREDICTOR / p.variance);
        p.variance = WIDEST_PREDICTOR;
    }
    const Predictor towards = {-fabs(p.mean), greater(p.variance, DBL_EPSILON)};
    const double averaged = p.mean == 0 ? 0.5 : averaged_rarer(towards).probability;
    const double rarer = clamp(averaged, DBL_EPSILON, 0.5);
    return (Prediction){p.mean < 0 ? rarer : 1 - rarer, rarer * (1 - rarer), 0, INFINITY};
}

static const Likelihood LOGISTIC_LIKELIHOOD = {
    .family = YES_OR_NO,
    .level_variance = 16,
    .objection = logistic_objection,
    .at = logistic_at,
    .site = logistic_site,
    .forecast = logistic_forecast,
};

LINKED_KIND(LOGISTIC, "logistic", LOGISTIC_LIKELIHOOD);
