/* How a target depends on the linear predictor eta. A new one is a file like poisson.h, and its
 * name in kinds.h. */
#pragma once
#include "linalg/running.h"

/* The log likelihood at some eta, its slope, and minus its second derivative, which is >= 0. */
typedef struct {
    double value, slope, curvature;
} LogLikelihood;

/* The distribution of a row's eta. */
typedef struct {
    double mean, variance;
} Predictor;

/* The Gaussian that stands in for a row's likelihood: its log is pull eta - precision eta^2 / 2. */
typedef struct {
    double precision, pull;
} Site;

/* Sums over the rows' errors, from which a likelihood learns how far the targets' spread departs
 * from its own. `factor` divides each row's weight. `surplus` is the share by which recent
 * forecasts' squared errors have passed the fit's, as they do while a stream changes. */
typedef struct {
    double factor, dof, sums[2][3], surplus;
    double moments[3]; /* the weighted sums of 1, y and its square */
} Dispersion;
MEMBERS(Dispersion, factor, dof, sums, surplus, moments);

typedef struct Likelihood {
    Family family;
    double level_variance; /* of the prior on eta at the features' means */
    /* What is wrong with this target, or NULL. */
    const char *(*objection)(double y);
    LogLikelihood (*at)(double y, double eta);
    /* The site of a row of this weight, given all the other rows. */
    Site (*site)(Predictor, double y, double weight);
    /* `usual` is the mean eta of the rows so far. */
    Prediction (*forecast)(Predictor, double usual, const Dispersion *);
    /* Optional, both or neither. Count the error of a fit at this eta, whose variance is `spread`
     * times the noise's; and that of a forecast. */
    void (*learn_dispersion)(Dispersion *, double y, double eta, double spread, double weight);
    void (*score_forecast)(Dispersion *, Predictor, double y, double weight);
} Likelihood;

/* The peak of the Gaussian times the likelihood, by Newton's method within a bracket. */
INLINE double find_peak(const Likelihood *l, Predictor p, double y, double weight)
{
    double eta = p.mean, low = -INFINITY, high = INFINITY, stride = PEAK_STRIDE, last = INFINITY;
    for (int k = 0; k < MOST_NODES; k++) {
        const LogLikelihood here = l->at(y, eta);
        const double slope = weight * here.slope - (eta - p.mean) / p.variance;
        double step = slope / (weight * here.curvature + 1 / p.variance);
        if (step * slope < PEAK_TOLERANCE && fabs(step) < PEAK_STRIDE) return eta + step;
        *(slope > 0 ? &low : &high) = eta;
        if (!is_finite(high - low)) step = k < 2 ? limit(step, stride) : sign_of(step) * stride;
        else if (!(eta + step > low && eta + step < high && fabs(step) < last / 2))
            step = (low + high) / 2 - eta;
        eta += step;
        last = fabs(step);
        stride *= 2;
    }
    return eta;
}

/* The site whose log has this slope and curvature at eta. */
INLINE Site site_at(double eta, double slope, double curvature)
{
    const double precision = greater(curvature, LEAST_CURVATURE * fabs(slope));
    return (Site){precision, slope + precision * eta};
}

/* The site that takes the predictor to this distribution. */
INLINE Site site_between(Predictor before, Predictor after)
{
    const double slope = (after.mean - before.mean) / before.variance;
    return site_at(after.mean, slope, 1 / after.variance - 1 / before.variance);
}

/* The site for which the Gaussian times the likelihood keeps its mean and variance, which the
 * trapezoid rule finds outwards from the peak. A sharp peak is Gaussian, so the likelihood is only
 * expanded there, as in Laplace's method. With many rows all are so, and the mean is the mode. */
INLINE Site matching_site(const Likelihood *l, Predictor p, double y, double weight)
{
    const double peak = find_peak(l, p, y, weight), per_variance = 1 / p.variance;
    const LogLikelihood top = l->at(y, peak);
    const double sharpness = weight * top.curvature + per_variance;
    if (sharpness > 1 / SHARP_VARIANCE)
        return site_at(peak, weight * top.slope, weight * top.curvature);
    const double offset = peak - p.mean, gap = lesser(NODE_DEVIATIONS / sqrt(sharpness), NODE_GAP);
    const double height = weight * top.value - offset * offset * per_variance / 2;
    double mass = 1, first = 0, second = 0;
    double slope = top.slope, bend = top.curvature - weight * square(top.slope);
    for (int side = -1; side <= 1; side += 2)
        for (int k = 1; k <= MOST_NODES; k++) {
            const double away = side * k * gap;
            const LogLikelihood node = l->at(y, peak + away);
            const double fall = square(offset + away) * per_variance / 2 + height;
            const double share = exp(weight * node.value - fall);
            if (share > 0) {
                mass += share;
                first += share * away;
                second += share * away * away;
                slope += share * node.slope;
                bend += share * (node.curvature - weight * square(node.slope));
            }
            if (!(share > LEAST_NODE)) break;
        }
    /* Two forms of one result. Each would lose its digits where the other is used. */
    first /= mass;
    if (p.variance * sharpness > 2)
        return site_between(p, (Predictor){peak + first, second / mass - first * first});
    slope *= weight / mass;
    bend = weight * bend / mass + slope * slope;
    return site_at(p.mean + p.variance * slope, slope, bend / (1 - p.variance * bend));
}
