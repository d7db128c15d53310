/* What the binding sees of the models of one series through time: the forecaster and the
 * detector. As in engine.h, each lives in one block of the caller's memory. */
#ifndef STREAMBLR_SERIES_H
#define STREAMBLR_SERIES_H

#include "engine.h"

/* A forecast is its quantiles at normal scores from -KNOT_REACH to KNOT_REACH, evenly spaced. */
#define KNOTS 33
#define KNOT_REACH 4.0
/* Paths of past errors that are kept, for their correlation. */
#define PATHS 96

typedef struct {
    ptrdiff_t horizon, features;
    double periods[2]; /* of the seasons in steps, the shorter first; 0 for none */
    /* Set by `lay_out`. The means of the latest steps are kept, for a chart. */
    ptrdiff_t recent;
    void *parts;
} Forecaster;

/* `step` counts steps in unbroken time. `clock` is the same moment in steps of the local clock. */
typedef struct {
    double step, clock, y; /* a NaN for y only says that the step has come */
    const double *x;
} Reading;

typedef struct {
    double step;     /* of the latest reading */
    double steps;    /* that had a reading */
    double adjacent; /* of those, the ones right after another */
    double readings, late;
} Progress;

struct ForecasterEngine {
    void (*lay_out)(Forecaster *, Layout *);
    void (*start)(Forecaster *);
    int (*sound)(const Forecaster *);
    void (*read)(Forecaster *, const Reading *);
    Progress (*progress)(const Forecaster *);
    /* KNOTS quantiles for each of `count` leads from `first`, which is at least 1. Each lead has
     * a clock and, if the model has features, a row of x. It learns nothing. */
    void (*forecast)(Forecaster *, ptrdiff_t first, ptrdiff_t count, const double *clocks,
                     const double *x, double *quantiles);
    /* Fills up to PATHS rows of `horizon` standardised errors, oldest first, and each lead's
     * usual error. Returns the number of rows. */
    ptrdiff_t (*errors)(Forecaster *, double *paths, double *sizes);
    /* The means of the `recent` latest steps, oldest first, and NaN for a gap. */
    void (*past)(const Forecaster *, double *means);
};

#endif
