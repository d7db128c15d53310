/* Running means and rings, for the models of a series. */
#pragma once
#include <stdint.h>

#include "layout.h"

#define TWO_PI 6.283185307179586

/* A normal deviation over the mean absolute value: the root of pi / 2. */
#define DEVIATIONS_PER_MEAN 1.2533

/* A mean of zeros would otherwise sink into subnormal numbers, which are slow. */
INLINE double flushed(double a) { return fabs(a) < TINY_SCALE ? 0 : a; }

INLINE double rate_of(double span, double count) { return 1 / greater(lesser(span, count), 1); }

/* As `follow`, for many means that share the division. */
INLINE void follow_at(double *mean, double value, double rate)
{
    *mean = flushed(*mean + rate * (value - *mean));
}

/* The plain mean of the first `span` values, and from then on one that fades over as many. */
INLINE void follow(double *mean, double value, double span, double count)
{
    *mean = flushed(*mean + (value - *mean) / greater(lesser(span, count), 1));
}

/* Safe for any stored value. */
INLINE int64_t as_index(double a) { return (int64_t)limit(a, 1e18); }

INLINE int64_t wrapped(int64_t index, int64_t size)
{
    const int64_t rest = index % size;
    return rest < 0 ? rest + size : rest;
}

INLINE double sign_of(double a) { return a > 0 ? 1 : -1; }
