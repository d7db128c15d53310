/* The forecaster's constants. None has units.
 *
 * A cycle is the shorter season, held between LEAST_CYCLE and MOST_CYCLE steps; memories are in
 * cycles. Values without a reason of their own were chosen by CRPS on the tuning streams that
 * docs/benchmarks.md lists, and sit on a flat optimum there.
 */
#pragma once

/* ---- Seasons ---- */

#define LEAST_CYCLE 24.0
#define MOST_CYCLE 1440.0
/* A season keeps so many cells for each step of the horizon, within these bounds. Steps share a
 * slot where that leaves it too few cycles. */
#define CELLS_A_LEAD 80
#define FEWEST_CELLS 4896
#define MOST_CELLS 66000
/* Past cycles that a forecast draws on: of the shorter season, and of the longer. */
#define SHORT_DEPTH 48
#define LEAST_SHORT_DEPTH 8
#define LONG_DEPTH 6
/* The weight that each cycle further back keeps, in every profile. */
#define CYCLE_KEEP 0.92
/* In the alike cycles' profile, values beyond this many spreads from the mean count for less. */
#define ALIKE_KNEE 0.5
/* The longer season's median is over this many of its cycles. */
#define MEDIAN_DEPTH 4
/* Closed hours are known to a quarter of an hour, which is this share of a day. */
#define NEIGHBOURING_SHARE (1 / 96.0)
/* Kinds of cycle, such as the days of the week, and the parts of each that are compared. */
#define MOST_KINDS 12
#define KIND_PARTS 4
/* Their likeness starts from this many cycles of being all alike. */
#define KIND_PRIOR 0.4
/* Analogues are the cycles, up to this far back, that best matched the recent steps. A slot's
 * highest and lowest values are over as many. */
#define ANALOGUES 16

/* ---- The origin's running means ---- */

/* In steps, and then in cycles. */
#define LEVEL_STEPS {2, 5, 20}
#define LEVEL_CYCLES {1, 4, 33}
#define MOVE_STEPS {3.3, 20}
#define MOVE_CYCLES {1, 20}
#define RECENT_CYCLES 0.25
#define FEW_CYCLES 2.0
/* A steady slope has run half its course after this many steps. */
#define STEADY_STEPS 200.0
#define USUAL_CYCLES 10.0

/* ---- Spikes and shifts ---- */

/* A step has no weight if it lies further outside the stream's range than the range is wide.
 * This many in a row, on one side, are a new level. */
#define SHIFT_STEPS 3
/* A shift is over once a reading is this many ranges from the new level, and not from the old. */
#define RETURN_REACH 0.5
/* While such a run is remembered, a reading up to this many times as far out is believed, and
 * renews the memory. A feature is likewise held within so many ranges beyond its own. */
#define EXCURSION_REACH 4.0
/* A stream that has not moved is given a range of this share of its level. */
#define UNMOVED_RANGE 0.01

/* ---- Each band's regressions ---- */

/* The last band's longest lead over that of the band before, and what that ratio gains at each
 * nearer band. MOST_BANDS then covers any horizon. */
#define BAND_RATIO 1.5
#define BAND_RATIO_STEP 0.8
#define MOST_BANDS 9
/* A band learns from forecasts by the coefficients of their origin, which it keeps this many
 * snapshots of, at least this many steps apart. */
#define SNAPSHOTS 4
#define LEAST_SNAPSHOT_STEPS 12
/* Simple forecasts are blended by their mean errors to the power of minus this. So are that blend
 * and the regression that corrects it. */
#define LOSS_POWER 10
#define LOSS_CYCLES 45.0
/* The simple forecasts' errors in the latest cycles count too, which follows a change of weather. */
#define RECENT_LOSS_POWER 3
/* Mean errors and spreads start with the weight of this many errors that do not overlap. */
#define PRIOR_ERRORS 100.0
/* That regression's prior precision. Coefficients multiply terms in the target's own units. */
#define FIT_PRIOR 6.0
/* The memory of a band's regressions, and of its errors' shape. */
#define BAND_MEMORY 200.0

/* ---- Each band's spread ---- */

/* A row counts by its spread to the minus two. No spread is under this share of the usual. */
#define LEAST_SPREAD 0.05
/* The cap on a term and on an error. */
#define SPREAD_CAP 6.0
/* The memory of the usual error. */
#define ERROR_CYCLES 20.0
/* Until then, the usual error is the mean over the latest 1 / YOUTH of all errors. */
#define YOUTH 1.5
/* Before a band has errors, they are taken to grow from one step's as the lead to this power:
 * faster than a random walk's, since a season may not have shown yet. */
#define UNSEEN_GROWTH 0.8
#define UNSEEN_RANGE 0.5
/* With no move seen, that of one step, or of an occasion, is this share of the level. */
#define UNSEEN_MOVE 0.25
/* All that was learned from n errors that do not overlap is unsure: it widens a forecast by
 * this over n + UNSURE_FEWEST. */
#define UNSURE_WIDENING 2.0
#define UNSURE_FEWEST 5.0
/* Misses of the interval at this normal score, beyond this multiple of those that are due, widen
 * a band by the gain over its count of rows and a few cycles. */
#define WIDTH_SCORE 1.25
#define WIDTH_TOLERANCE 1.25
#define WIDENING_GAIN 25.0
/* No quantile lies further from the median than this many ranges of the stream, or spreads. */
#define TAIL_RANGES 2.0
#define TAIL_SPREADS 8.0
/* Standardised errors are counted in bins that are even in asinh(error / SHAPE_UNIT). */
#define SHAPE_BINS 96
#define SHAPE_UNIT 0.15
#define SHAPE_REACH 8.0
/* Errors that overlap count as one, in runs of at most this many. A longer run would keep a
 * skewed stream's tails even, and so raise its mean. */
#define LONGEST_RUN 14.0
/* The prior shape weighs as much as so many such runs. */
#define SHAPE_PRIOR 70.0

/* ---- Paths of errors ---- */

/* A path starts after each such share of the horizon. */
#define PATH_SHARE 0.55

/* ---- Features ---- */

/* Prior precision of a feature's bends and of its changes through the cycle, for each squared
 * range of the feature. */
#define BEND_PRIOR 2.0
/* Effects are fitted to departures from a profile of this many slots. */
#define EFFECT_SLOTS 48
/* And from their own mean over this many cycles. */
#define EFFECT_LEVEL_CYCLES 0.6

/* ---- Occasions ---- */

/* A 0/1 feature marks an occasion if it is 1 in at most this share of the steps. */
#define SELDOM 0.1
/* Prior precisions, in hours' worth of steps: of the whole day's terms, and of each hour's. */
#define OCCASION_PRIOR 0.1
#define OCCASION_HOUR_PRIOR 1.0
/* An occasion's first error has the weight of so many hours, and its errors are remembered for
 * so many. */
#define MISS_STEPS 6.0
#define MISS_MEMORY 72.0
/* The bands get an occasion's value within this many of the profile's spreads from the usual. */
#define OCCASION_REACH 2.0

/* ---- The bank ---- */

/* The memory of the quicker of two estimates of the noise, which are averaged. */
#define QUICK_NOISE_STEPS 10.0
/* The powers of the evidence, and of the error over the horizon, in a member's weight. The second
 * grows with the number of horizons that have been scored, to this power. */
#define EVIDENCE_POWER 0.35
#define BANK_LOSS_POWER 2.0
#define BANK_LOSS_GROWTH 0.7
/* A variance with heavy tails in it overstates the middle. Those tails are Student's. */
#define BANK_NARROWING 0.95
#define BANK_MOST_DF 15.0
/* A lead as long as the history adds this share to the variance. It counts up to so many times. */
#define UNSEEN_SHARE 0.7
#define MOST_UNSEEN 3.0
/* The log's scale is left out below this share. A quantile's rise stays within this. */
#define LEAST_LOG_SHARE 1e-3
#define WIDEST_GROWTH 3.0
