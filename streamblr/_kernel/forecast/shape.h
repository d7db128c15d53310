/* The distribution of a band's standardised errors: counts in bins, over a heavy-tailed prior. */
#pragma once
#include "constants.h"
#include "linalg/running.h"
#include "series.h"

typedef struct {
    double edge[SHAPE_BINS + 1], prior[SHAPE_BINS];
    double chance[KNOTS]; /* of lying below each knot */
} ShapeTables;

/* Student's t with 3 degrees of freedom, scaled to a mean absolute value of 1. */
static double prior_below(double z)
{
    const double angle = atan(z * 4 / TWO_PI);
    return 0.5 + (2 * angle + sin(2 * angle)) / TWO_PI;
}

static void fill_shape_tables(ShapeTables *t)
{
    for (int k = 0; k <= SHAPE_BINS; k++)
        t->edge[k] = SHAPE_UNIT * sinh(SHAPE_REACH * (2.0 * k / SHAPE_BINS - 1));
    for (int k = 0; k < SHAPE_BINS; k++)
        t->prior[k] = prior_below(t->edge[k + 1]) - prior_below(t->edge[k]);
    for (int k = 0; k < KNOTS; k++)
        t->chance[k] = erfc(KNOT_REACH * (1 - 2.0 * k / (KNOTS - 1)) / sqrt(2.0)) / 2;
}

INLINE int bin_of(double z)
{
    const double bin = (asinh(z / SHAPE_UNIT) / SHAPE_REACH + 1) * SHAPE_BINS / 2;
    return (int)clamp(bin, 0, SHAPE_BINS - 1);
}

static void find_knots(const ShapeTables *t, const double *counts, double prior, double *knots)
{
    double mass[SHAPE_BINS], all = 0, below = 0;
    for (int k = 0; k < SHAPE_BINS; k++) all += mass[k] = counts[k] + prior * t->prior[k];
    for (int j = 0, k = 0; j < KNOTS; j++) {
        const double wanted = t->chance[j] * all;
        while (k < SHAPE_BINS - 1 && below + mass[k] < wanted) below += mass[k++];
        const double share = clamp((wanted - below) / mass[k], 0, 1);
        knots[j] = t->edge[k] + share * (t->edge[k + 1] - t->edge[k]);
    }
}

/* The normal score of y among these quantiles. */
static double normal_score(const double *quantiles, double y)
{
    int below = 0, above = 0;
    for (int k = 0; k < KNOTS; k++) below += quantiles[k]<y, above += quantiles[k]> y;
    double place = (below + KNOTS - 1 - above) / 2.0;
    if (below && above && below + above == KNOTS)
        place = below - 1 + (y - quantiles[below - 1]) / (quantiles[below] - quantiles[below - 1]);
    return KNOT_REACH * (2 * place / (KNOTS - 1) - 1);
}
