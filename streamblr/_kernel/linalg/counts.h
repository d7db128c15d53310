/* The negative binomial distribution, by its mean and its variance. That is Poisson's where the
 * two are equal. */
#pragma once
#include "student.h"

/* Past this size it differs from Poisson's by less than the log-gammas' rounding. */
#define POISSON_SIZE 1e8
/* From this many effective events on, the cube root of a count is Gaussian to five digits. */
#define SMOOTH_SHAPE 3000.0

static inline double count_size(double mean, double variance)
{
    return mean * mean < POISSON_SIZE * (variance - mean) ? mean * mean / (variance - mean)
                                                          : POISSON_SIZE;
}

static inline double count_log_chance(double mean, double variance, double k)
{
    const double size = count_size(mean, variance);
    return lgamma(k + size) - lgamma(size) - lgamma(k + 1) - size * log1p(mean / size) -
           (k ? k * log1p(size / mean) : 0);
}

/* The chance of at most k or, if `above`, of more than k. The smaller has all its digits. */
static inline double count_tail(double mean, double variance, double k, int above)
{
    if (k < 0 || k == INFINITY) return (k < 0) == above;
    const double size = count_size(mean, variance), q = mean / (size + mean);
    if (mean * mean > SMOOTH_SHAPE * variance) { /* a shifted gamma with the same skewness */
        const double skew = (1 + q) * sqrt(variance) / mean / 2;
        const double z = (k + 0.5 - mean) / sqrt(variance);
        const double score = 3 / skew * (cbrt(1 + z * skew) - 1) + skew / 3;
        return erfc((above ? score : -score) * ROOT_HALF) / 2;
    }
    const double p = size / (size + mean);
    const double edge = exp(count_log_chance(mean, variance, k)) * (k + size) * q;
    const int is_low = p * (size + k + 3) < size + 1;
    const double tail = is_low ? edge / size * beta_fraction(size, k + 1, p)
                              : edge / (k + 1) * beta_fraction(k + 1, size, q);
    return is_low == above ? 1 - tail : tail;
}

static inline int count_reaches(double mean, double variance, double k, double p)
{
    return p < 0.5 ? count_tail(mean, variance, k, 0) >= p
                   : count_tail(mean, variance, k, 1) <= 1 - p;
}

/* The least count that is not passed with a chance of at least p. */
static inline double count_quantile(double mean, double variance, double p)
{
    if (p <= 0 || p >= 1) return p <= 0 ? 0 : INFINITY;
    const double skew = sqrt(variance) / mean / 3;
    const double score = p < 0.5 ? -gaussian_bound(2 * p) : gaussian_bound(2 * (1 - p));
    double high = floor(mean * pow(fmax(1 - skew * skew + score * skew, 0), 3)), low = high - 1;
    for (double stride = fmax(1, 1e-15 * high); !count_reaches(mean, variance, high, p);
         stride *= 2)
        low = high, high += ceil(stride);
    for (double stride = fmax(1, 1e-15 * high); count_reaches(mean, variance, low, p); stride *= 2)
        high = low, low = fmax(low - ceil(stride), -1);
    for (double middle; (middle = floor((low + high) / 2)) > low && middle < high;)
        *(count_reaches(mean, variance, middle, p) ? &high : &low) = middle;
    return high;
}
