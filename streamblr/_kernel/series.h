/* What the binding sees of the models of one series through time: the forecaster and the
 * detector. As in engine.h, each lives in one block of the caller's memory. */
#ifndef STREAMBLR_SERIES_H
#define STREAMBLR_SERIES_H

#include "engine.h"

/* A forecast is its quantiles at normal scores from -KNOT_REACH to KNOT_REACH, evenly spaced. */
#define KNOTS 33
#define KNOT_REACH 4.0
/* Paths of past errors that are kept, for their correlation. */
#define PATHS 20

typedef struct {
    ptrdiff_t horizon, features;
    double periods[2]; /* of the seasons in steps, the shorter first; 0 for none */
    int has_holidays;
    void *parts; /* set by `lay_out` */
} Forecaster;

/* `step` counts steps in unbroken time. `clock` is the same moment in steps of the local clock.
 * A step before the latest means that the clock has been set back. */
typedef struct {
    double step, clock, y; /* a NaN for y only says that the step has come */
    const double *x;
    int is_holiday;
} StepValue;

/* The steps to forecast. With features the leads follow each other, and each has a row of x. */
typedef struct {
    ptrdiff_t count;
    const double *leads, *clocks, *are_holidays, *x;
    int is_early; /* the latest step is not over, and so is not forecast from */
} Leads;

/* What a forecast's median is made of, but for what the latest steps add. */
enum { LEVEL_PART, SHORT_PART, LONG_PART, HOLIDAY_PART, FEATURE_PART, PARTS };

/* See forecast/kalman.h. The scales are the target and its log. */
enum { BANK_MEMBERS = 16, BANK_SCALES = 2, BANK_COPIES = 4, MOVING_TERMS = 3 };

typedef struct {
    double steps, seen, copies, scored;
    double cost[BANK_SCALES][BANK_MEMBERS]; /* minus twice the log evidence */
    double loss[BANK_SCALES][BANK_MEMBERS]; /* the mean absolute error over the horizon */
    double noise[BANK_SCALES][BANK_MEMBERS], recent_noise[BANK_SCALES][BANK_MEMBERS];
} BankScores;

/* Each array has a last axis for the members. `drift` and `work` have a row for each term. */
typedef struct {
    ptrdiff_t terms, horizon;
    ptrdiff_t marks[2]; /* a step with a term in this range of x is an occasion, and no outlier */
    int has_logs, is_robust;
    const double *noise, *damping, *fading, *drift;
    double *covariance, *means, *work;
    BankScores *scores;
} KalmanBank;

/* How a bank's members are weighed, and the scale of its target. */
typedef struct {
    const double *log_priors;
    int is_sparse;
    double centre, unit;
} BankChoice;

struct ForecasterEngine {
    void (*lay_out)(Forecaster *, Layout *);
    void (*start)(Forecaster *);
    int (*sound)(const Forecaster *);
    void (*read)(Forecaster *, const StepValue *);
    /* KNOTS quantiles and PARTS parts for each lead. It learns nothing. */
    void (*forecast)(Forecaster *, const Leads *, double *quantiles, double *parts);
    /* Fills up to PATHS rows of `horizon` standardised errors, oldest first, and each lead's
     * usual error. Returns the number of rows. */
    ptrdiff_t (*errors)(Forecaster *, double *paths, double *sizes);
    /* So many of the latest steps as the shorter season has them, oldest first, or NaN. */
    void (*past)(const Forecaster *, ptrdiff_t count, double *means);
    /* Each step has a row of x for the terms that do not move, and a y on each scale, or NaN. */
    void (*learn_bank)(KalmanBank *, ptrdiff_t count, const double *x, const double *y);
    /* For each scale that is in use, the log of each member's weight before its prior. */
    void (*judge_bank)(const KalmanBank *, int is_sparse, double *merits);
    /* For each lead from `first`: KNOTS quantiles and, unless `parts` is NULL, each term's part. */
    void (*forecast_bank)(const KalmanBank *, const BankChoice *, ptrdiff_t first, ptrdiff_t count,
                          const double *x, double *quantiles, double *parts);
};

typedef enum {
    NO_CAUSE, SPIKE_CAUSE, SHIFT_CAUSE, DRIFT_CAUSE, NOISE_CAUSE, STUCK_CAUSE, SILENT_CAUSE,
    LIMIT_CAUSE
} Cause;
/* A series has at most one open event in each of these. The monitor keeps two of them itself. */
typedef enum {
    FAULT_EVENT, SILENT_EVENT, LIMIT_EVENT, FORECAST_EVENT, STALL_EVENT, SECOND_FAULT_EVENT,
    EVENT_SLOTS
} EventSlot;

/* Times are a row's `stamp`. `expected` and `observed` are of the furthest reading: values for most
 * causes, deviations for noise, and waits for silence. */
typedef struct {
    double cause;
    double start, end, peak, expected, observed, observed_at;
    double moved;       /* from the reading before its start to the observed one */
    double size;        /* of the furthest departure, with its sign, whatever the cause */
    double severity;
    double quantum;     /* the sensor's least step */
    double rows, quiet; /* since its start, and since there was any sign of it */
    double lasting;     /* it has become the new normal */
    double is_covered;  /* another event has told of it, so it is followed in silence */
    double last_wait;   /* of a limit: until the first row that was back within it */
} Event;

typedef struct {
    ptrdiff_t features; /* a multiple of FEATURES_AT_ONCE */
    double period;      /* of the season, in units of time */
    double threshold;   /* minus the log of the rate of false events */
    double rarity;      /* for a rate in time, the seconds for one. It sets the threshold */
    double above, below;
    /* Set by `lay_out`. */
    double *x; /* the row's features, written by the caller */
    Event *events;
    void *parts;
} Detector;

#define FEATURES_AT_ONCE 4
#define MOST_DETECTOR_FEATURES 64 /* any further ones explain nothing */

typedef enum {
    PLAIN_ROW,
    BELIEVED_ROW, /* it came before as a doubted one */
    DOUBTED_ROW,  /* its value may be a glitch: it is reported, but not learned */
    WAITING_ROW,  /* it is only scored, and may come again */
    MISSING_ROW,  /* it has no value, and only shows that time has passed */
    HOLIDAY_ROW   /* its value may be anything within the limits */
} RowUse;

typedef struct {
    RowUse use;
    double y, time, clock; /* the last two are NaN for a row with no time */
    double read;           /* the value for the limits, or NaN */
    double wait;           /* since the row before, as far as that is sure */
    double mean_wait;      /* as the stream's clock has it, or 0 */
    double stamp;          /* its time, or else its number */
    int is_whole;          /* it has its features */
} Observation;

/* What a row did. Masks have a bit for each EventSlot; one that closed is in `ended`. */
typedef struct {
    double score;
    int opened, changed, closed;
    Event ended[EVENT_SLOTS];
} Judgement;

struct DetectorEngine {
    void (*lay_out)(Detector *, Layout *);
    void (*start)(Detector *);
    int (*sound)(const Detector *);
    /* Minus the log of the chance of a row as strange. It learns nothing. */
    double (*score)(Detector *, const Observation *);
    void (*learn)(Detector *, const Observation *, Judgement *);
    /* No row has come for this long. Returns whether that opens an event. */
    int (*wait)(Detector *, double waited);
};

enum { MOST_SENSORS = 256 };

/* A sensor's part in a machine's event. */
typedef struct {
    double blame, expected, observed, quantum;
    double is_off;   /* its own past shows the fault */
    double likeness; /* its correlation with the one most to blame, given the others */
} Blame;

typedef struct {
    ptrdiff_t sensors, watched; /* the rest only explain those */
    int raises_events;
    double threshold, rarity; /* as for a detector */
    /* Set by `lay_out`. The last two are what each sensor should have read in the latest row. */
    Event *events;
    double *means, *deviations;
    void *parts;
} Machine;

struct MachineEngine {
    void (*lay_out)(Machine *, Layout *);
    void (*start)(Machine *);
    int (*sound)(const Machine *);
    /* y has each sensor's value, or NaN. A row that is not plain is only forecast and scored. */
    void (*learn)(Machine *, const double *y, const Observation *, Judgement *);
    /* With no row, the wall clock says that none has come for so long. */
    void (*wait)(Machine *, double waited, const Observation *row, Judgement *);
    /* A new machine takes over from one that has only its first sensors. */
    void (*take_over)(Machine *, const Machine *former);
    /* For each watched sensor: of the event in a slot, or of the one that the last row closed there.
     * With EVENT_SLOTS, it is of the latest row. */
    void (*blame)(const Machine *, EventSlot, int has_ended, Blame *out);
};

#endif
