/* How a target depends on the linear predictor eta. A new one is a file like logistic.h, and its
 * name in kinds.h. */
#pragma once
#include "linalg/running.h"

/* The log likelihood at some eta, its slope, and minus its second derivative, which is >= 0. */
typedef struct {
    double value, slope, curvature;
} LogLikelihood;

/* The posterior of a row's eta, and the mean eta of the rows so far. */
typedef struct {
    double mean, variance, usual;
} Predictor;

/* Sums over the forecasts' errors, from which a likelihood learns how far the targets' spread
 * departs from its own. `factor` divides each row's weight. */
typedef struct {
    double factor, dof, sums[2][3];
} Dispersion;
MEMBERS(Dispersion, factor, dof, sums);

typedef struct Likelihood {
    Family family;
    double level_variance; /* of the prior on eta at the features' means */
    /* What is wrong with this target, or NULL. */
    const char *(*objection)(double y);
    LogLikelihood (*at)(double y, double eta);
    Prediction (*forecast)(Predictor, const Dispersion *);
    /* Before the row is learned; the sums have decayed already. `chance` is the row's `Match`'s. */
    void (*learn_dispersion)(Dispersion *, Predictor, double y, double weight, double chance);
} Likelihood;

/* A Gaussian observation of eta that has the same effect as the row; and the row's own chance. */
typedef struct {
    double target, precision, chance;
} Match;

/* The peak of the Gaussian times the likelihood, by Newton's method within a bracket. */
INLINE double find_peak(const Likelihood *l, Predictor p, double y, double weight)
{
    double eta = p.mean, low = -INFINITY, high = INFINITY, stride = PEAK_STRIDE, last = INFINITY;
    for (int k = 0; k < PEAK_STEPS; k++) {
        const LogLikelihood own = l->at(y, eta);
        const double slope = weight * own.slope - (eta - p.mean) / p.variance;
        double step = slope / (weight * own.curvature + 1 / p.variance);
        if (step * slope < PEAK_TOLERANCE && fabs(step) < PEAK_STRIDE) return eta + step;
        *(slope > 0 ? &low : &high) = eta;
        if (!is_finite(high - low)) step = k < 2 ? limit(step, stride) : sign_of(step) * stride;
        else if (!(eta + step > low && eta + step < high && fabs(step) < last / 2))
            step = (low + high) / 2 - eta;
        eta += step, last = fabs(step), stride *= 2;
    }
    return eta;
}

/* Match the mean and variance of that product, by the trapezoid rule outwards from its peak. */
INLINE Match match_moments(const Likelihood *l, Predictor p, double y, double weight)
{
    const double peak = find_peak(l, p, y, weight), per_variance = 1 / p.variance;
    const LogLikelihood top = l->at(y, peak);
    const double sharpness = weight * top.curvature + per_variance, offset = peak - p.mean;
    const double height = weight * top.value - offset * offset * per_variance / 2;
    if (sharpness > GAUSSIAN_SHARPNESS) {
        const double curvature = greater(top.curvature, LEAST_CURVATURE * fabs(top.slope));
        return (Match){peak + (curvature ? top.slope / curvature : 0), weight * curvature,
                       exp(height) / sqrt(p.variance * sharpness)};
    }
    const double gap = lesser(NODE_DEVIATIONS / sqrt(sharpness), NODE_GAP);
    double mass = 1, first = 0, second = 0;
    double slope = top.slope, bend = top.curvature - weight * square(top.slope);
    for (int side = -1; side <= 1; side += 2)
        for (int k = 1; k <= MOST_NODES; k++) {
            const double away = side * k * gap;
            const LogLikelihood own = l->at(y, peak + away);
            const double fall = square(offset + away) * per_variance / 2 + height;
            const double share = exp(weight * own.value - fall);
            if (share > 0) {
                mass += share, first += share * away, second += share * away * away;
                slope += share * own.slope;
                bend += share * (own.curvature - weight * square(own.slope));
            }
            if (!(share > LEAST_NODE)) break;
        }
    first /= mass, slope *= weight / mass, bend = weight * bend / mass + slope * slope;
    /* Two forms of one result. Each would lose its digits where the other is used. */
    double precision = bend / (1 - p.variance * bend);
    if (p.variance * sharpness > 2) {
        precision = 1 / (second / mass - first * first) - per_variance;
        slope = (offset + first) * per_variance;
    }
    precision = greater(precision, LEAST_CURVATURE * fabs(slope));
    const double target = p.mean + (precision ? slope * (p.variance + 1 / precision) : 0);
    return (Match){target, precision, exp(height) * mass * gap / sqrt(TWO_PI * p.variance)};
}
