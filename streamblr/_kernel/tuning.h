/* The constants that all models share, and then the regressions' own, each with its reason. Those
 * that only choose a big batch's way are in big_batches.py.
 *
 * All but one have no units: they count rows, or are relative to the stream's own running scales.
 * A rate is the share of a running mean that one row replaces. The adaptive model's values were
 * chosen by one-step CRPS on real streams; docs/benchmarks.md has the method.
 */
#pragma once

/* ---- What all models share. Use one of these before you add a constant ---- */

/* Running means have one of four memories: about 5, 20, 170 or 1,000 rows. Scores change by well
 * under a percent if a mean gets a memory of its own. */
#define QUICK_RATE 0.18
#define RECENT_RATE 0.05
#define USUAL_RATE 0.006
#define LASTING_ROWS 1000.0
/* In scales of the usual error: where a row's weight begins to fall, and the most that one row
 * counts for in a running mean or as a term of a regression. */
#define ERROR_KNEE 3.0
#define ERROR_CAP 10.0
/* A profile of the season remembers this many cycles. */
#define PROFILE_CYCLES 6.0
/* The prior precision of a feature's slope in a model of a series, for each squared range. */
#define SLOPE_PRIOR 1e-3

/* ---- Floors and caps that only keep the arithmetic finite ---- */

/* Far below any real pivot or variance, yet its products do not underflow. */
#define TINY 1e-100
/* The same for a scale, which is squared. */
#define TINY_SCALE 1e-150
/* The cap of a standardised feature or error: its square, times a weight, stays finite. */
#define HUGE_INPUT 1e50
/* The cap of a weight or a standardised error that is multiplied by others like it. */
#define HUGE_FACTOR 1e20

/* ---- Rotations and blocks ---- */

/* A rotation that grows its pivot by more than this needs the slower, stable formula. */
#define GENTLE_GROWTH 16.0
/* A column of the block fills eight AVX-512 registers; 80 columns fit in level-1 cache. */
#define BLOCK_ROWS 64
/* Below this many rows, rotations beat a mostly empty block. */
#define LEAST_BLOCK_ROWS 16
/* The Gram matrix takes this many rows at a time: 24 columns of them fit in level-1 cache. */
#define GRAM_ROWS 128
/* A weight counts rows, so where order matters it is learned in up to this many steps. */
#define MOST_STEPS 64

/* ---- The rank rule of the flat prior ---- */

/* A pivot counts if its root passes this share of its column's size: well above the rounding of
 * doubles, or of 15 printed digits, and low enough to cost NIST's Filip set no digit. */
#define RANK_TOLERANCE 1e-14
/* Forgetting may wear a pivot down to rounding noise. Below this share of its column's squares,
 * rows are tested against it as if it were free. */
#define WORN_PIVOT 1e-8
/* And it stops here, short of underflow. Nor does a row fix a pivot at less. */
#define LEAST_PIVOT 1e-280
/* Doubles of spare memory for choosing among equally good fits: all cases up to 85 features, and
 * seven collinear columns among a thousand. It also bounds the work, which is cubic. */
#define LEAST_NORM_DOUBLES 8192
/* With more columns than this, a forecast makes that choice only for up to seven free pivots. */
#define LEAST_NORM_NARROW 86
/* Otherwise a forecast uses columns until it has this leverage: enough for a row like one that
 * was learned, which has up to 1, and for a few categories that were each seen once. */
#define LEADING_LEVERAGE 4.0

/* ---- A given prior that is far too weak ---- */

/* The rows outweigh it by this much or more, and slopes have used this share of them or more. */
#define WEAK_PRIOR 100.0
#define FEW_SPENT 0.2

/* ---- The default's ridge, for rows that the data do not support ---- */

/* Least squares gives way between these leverages. A row like one that was learned has under 1. */
#define SUPPORTED_LEVERAGE 1.001
#define UNSUPPORTED_LEVERAGE 1.5
/* And from this squared deviation to the gate's, along a direction whose pivot is under this share
 * of its column's spread. A row of slight leverage is not looked at. */
#define USUAL_DISTANCE 12.0
#define COLLINEAR_PIVOT 1e-7
#define SLIGHT_LEVERAGE 0.05
/* It does so only between these shares of the targets' variance that its own variance comes to. */
#define HARMLESS_VARIANCE 0.02
#define HARMFUL_VARIANCE 0.06
/* Two rows are taken for a line up to this leverage, which is three steps beyond them. */
#define LINE_LEVERAGE 25.0
/* The strengths fall from the first by a ratio. They are for columns of unit length. */
#define STRONGEST_RIDGE 100.0
#define RIDGES 16
#define RIDGE_RATIO 6.3
/* A strength that costs this much more than the best has no weight. */
#define RIDGE_HOPELESS 30.0
/* Lanczos's method takes at most so many steps. It stops once what least squares could still fit
 * is under this share of what the new row leaves open anyway. */
#define RIDGE_STEPS 24
#define RIDGE_UNFITTED 0.01

/* ---- Windows and samples ---- */

/* Room for rows starts at the first of these and doubles up to the second. */
#define LEAST_ROOM 16
#define MOST_ROOM (1 << 26)

/* ---- The Sherman-Morrison solver ---- */

/* How far the inverse may disagree with the precision before its digits count as lost. */
#define DENSE_TOLERANCE 1e-3

/* ---- The diagonal solver ---- */

/* With no `alpha`, its priors let a typical row's features explain this many times the noise
 * variance. One that is off by a few times costs little, and past the last it hardly matters. */
#define DIAGONAL_FITS 4
#define DIAGONAL_SIGNALS {0.1, 1.2, 15.0, 500.0}
/* The intercept and the measurements that are fitted together. They go on so only if, throughout
 * the warm-up, some feature's mean is further from 0 than its deviation. */
#define HEAD_WIDTH 16
/* Absences are noted for only so many of its first columns, which the first row has filled. */
#define SPARSE_NOTED_COLUMNS 32
/* Their prior, in rows' worth of each one's variance. */
#define HEAD_PRIOR 1.0

/* ---- The noise estimate and forgetting ---- */

/* With fewer degrees of freedom, Student's quantiles overflow: the forecast is unbounded. */
#define USABLE_DOF 0.25
/* Forgetting leaves the noise estimate this many degrees of freedom: a finite variance. */
#define LEAST_DOF 4.0
/* Steadily fading rows are worth twice their weight in degrees of freedom, and never more. */
#define LEAST_EVENNESS 0.5
/* A row with more leverage than this says little about the noise. */
#define NOISE_LEVERAGE 100.0
/* No pivot falls by more than this in one step, so means and intervals survive any gap. */
#define LEAST_DECAY 1e-12
/* Restoring the prior costs O(n^3). It waits for n rows and for this share to be left... */
#define PRIOR_WORN 0.9
/* ...unless only this much is, when a stuck feature's variance would soon overflow. */
#define PRIOR_GONE 1e-6

/* ---- The gate of `robust` ---- */

/* The noise estimate has a mean from here on, so errors can be judged by it. */
#define GATE_DOF 3.0
/* Gaussian noise passes this many deviations once in 16,000 rows. */
#define GATE_DEVIATIONS 4.0
/* Student's t reaches the same tail further out. This is the second term of that series in 1 / df,
 * raised to stand for the later ones too. */
#define GATE_PER_SQUARED_DOF 50.0
/* Each outlier widens the gate by this, so a lasting shift gets in within a few rows. */
#define GATE_OPENING 2.0
/* Other rows narrow it by this, which halves it in 32 rows. */
#define GATE_CLOSING 0.97857206208770

/* ---- Yes or no, and counts ---- */

/* A slope's prior is topped up once its feature's variance has changed by this factor. */
#define PRIOR_SLACK 1.5
/* A rare or skewed feature counts as spread enough that, by the prior, its furthest value moves the
 * predictor by a deviation of at most this. */
#define WIDEST_EFFECT 6.0
/* The variance that a feature's first move adds to the predictor. */
#define NEW_GROUND_VARIANCE 1.0
/* The search for a peak: its first step at most, and how near it gets, in variances. */
#define PEAK_STRIDE 2.0
#define PEAK_TOLERANCE 0.25
/* A predictor with less variance than this is taken at its peak, and needs no quadrature. */
#define SHARP_VARIANCE 0.2
/* The trapezoid rule's gap, in deviations and at most, gives five digits. It ends at a node this
 * small. Only a predictor wider than any prior's would need more nodes, and no search takes
 * more steps than that. */
#define NODE_DEVIATIONS 1.2
#define NODE_GAP 0.9
#define LEAST_NODE 1e-4
#define MOST_NODES 2000
#define WIDEST_PREDICTOR 1e3
/* A row that was sure to go the other way has almost no curvature. It gets this share of its slope,
 * so that its Gaussian target stays within reach. */
#define LEAST_CURVATURE 1e-8
/* Whole numbers are exact to here, and the squares of means up to e to this are finite. */
#define LARGEST_COUNT 1e15
#define LARGEST_LOG 100.0
/* An error at a mean below this weighs no more in the dispersion than one at this mean. */
#define SMALL_COUNT 0.5
/* The dispersion is at most this multiple of that about the mean count. A poor fit would otherwise
 * raise it, which weakens the rows, and so makes the fit poorer still. */
#define WORST_FIT 2.0
/* Past this variance of the predictor, a forecast above the usual level falls back to that. */
#define COUNT_UNCERTAINTY 2.0

/* ---- Their sample and its reviews ---- */

/* A sample holds this many rows for each column, within these counts. Half of them give
 * probabilities to about 0.015. A wide one is held to about this many cells. */
#define SAMPLE_ROWS_A_COLUMN 1024.0
#define SAMPLE_LEAST_ROWS 8192.0
#define SAMPLE_MOST_ROWS 32768.0
#define SAMPLE_CELLS 2.2e6
/* With forgetting it needs only so many memories, by when a row has next to no weight. */
#define SAMPLE_MEMORIES 16.0
/* In squared deviations: the move that calls for a review, the bias that calls for a refit, and the
 * move of a refit's and of a batch's last sweep. A sweep leaves a small share of its own move. */
#define REVIEW_MOVE 3.0
#define REVIEW_BIAS 0.04
#define REFIT_MOVE 1.0
#define SETTLED_MOVE 1e-3
/* A refit is also called for if the sites' precision is off by this share. */
#define CURVATURE_SLACK 0.15
#define MOST_SWEEPS 50
/* Each row pays for this many passes over a row, of which a survey takes a fraction. Reviews may run
 * ahead by this much work, which is about a second's: a pass costs the squared columns and more. */
#define REVIEW_PASSES 2.0
#define SURVEY_PASSES 0.125
#define REVIEW_WORK 1e9
#define ROW_OVERHEAD 256.0
/* A fit to a thinned sample is widened by this multiple of its sampling variance, so that all the
 * coefficients' intervals cover the fit to all the rows. */
#define SAMPLING_MARGIN 3.0
/* The evidence for the prior's strength starts from so many slopes of unit size. The strength stays
 * above the second, and leaves a typical row's predictor at least the third as its variance. */
#define UNIT_SLOPES 0.3
#define WEAKEST_PRIOR 1e-3
#define LEAST_PRIOR_VARIANCE 8.0
/* Past this information for each coefficient, which 16 balanced rows give, the prior fades. */
#define AMPLE_INFORMATION 4.0

/* ---- The warm-up, in which first rows are judged in hindsight ---- */

/* ...and at each doubling up to this one, when a running scale can take over. */
#define WARMUP_ROWS 32

/* ---- The adaptive model: rows further ahead ---- */

/* How far the level strays is averaged at this rate, from errors of at most this many scales. */
#define WANDER_RATE 1e-4
#define WANDER_CAP 1e3

/* ---- The adaptive model: its members ---- */

/* Five plain memories, seven with a drifting level, and four whose slopes fade to zero.
 * Member 14 has no slopes at all: it is the last value. */
#define MEMBER_FORGETTING \
    {0.9999, 0.998, 0.99, 0.96, 0.88, 0.999, 0.999, 0.999, \
     0.999,  0.99,  0.97, 0.95, 0.91, 0.97,  0.9,   0.995}
/* The level's variance per row, relative to the noise. */
#define MEMBER_DRIFT {0, 0, 0, 0, 0, 0.003, 0.05, 0.5, 30, 0.1, 3, 0.3, 3, 0.02, 1e3, 10}
/* A slope's prior precision, in rows' worth of its feature's variance. */
#define MEMBER_PRIOR \
    {0.1, 0.3, 0.3, 0.3, 0.3, 0.3, 0.3, 0.1, 0.003, 0.3, 0.006, 0.3, 0.3, 1, 1e9, 0.06}
/* A top-up of the prior aims at the current slope times this. */
#define MEMBER_AIM {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0}
/* The two plain memories whose forecasts the correction also sees. */
#define LONGEST_MEMBER 0
#define MIDDLE_MEMBER 2
/* Top-ups come every n rows, to cost O(n^2) a row, but within these counts: small models need
 * no more of them, and the shortest memory has next to no prior left after the larger. */
#define MEMBER_TOP_UP_LEAST 8
#define MEMBER_TOP_UP_MOST 128
/* A top-up of this many features takes as long as any row should. Wider ones are spread out. */
#define MEMBER_TOP_UP_AT_ONCE 40
/* One of a feature's first few moves that is this much smaller than the very first shows that to
 * have been a glitch, so the feature starts afresh. */
#define FALSE_UNIT 300.0
/* A row of this leverage has half its weight, so a spike in a feature bends no slope. */
#define MEMBER_LEVERAGE_KNEE 30.0
/* The level's variance after a jump, relative to the noise: in effect it starts afresh. */
#define JUMP_DRIFT 1e6

/* A feature is rare, and may explain a wild error, while it has moved at most this often... */
#define RARE_MOVES 40.0
/* ...and in under about one row of this many. */
#define RARE_ROWS 4.0

/* ---- The adaptive model: blending ---- */

/* Three blends weight a member by loss^-power. A longer average of the loss is surer, so it
 * gets a higher power: 2, 16 and 64, as counts of squarings. */
#define BLEND_LOSS_RATES {0.3, 0.03, 0.004}
#define BLEND_SQUARINGS {1, 4, 6}
/* Keeps the ratios of losses finite on a stream that is forecast exactly. */
#define LOSS_FLOOR 0.05

/* ---- The adaptive model: the target's history ---- */

/* A quantised sensor repeats itself, so the scale is at least its step over this... */
#define QUANTUM_SHARES 20.0
/* ...and never below the rounding of the target itself. */
#define RELATIVE_RESOLUTION 1e-12
/* Moves of the target before its errors have a scale. */
#define MOVES_TO_SCALE 3
/* Rows before any error counts as wild, and before a constant target gets an interval. */
#define ROWS_TO_JUDGE 8
/* A target that repeats itself for longer is stuck, and says nothing about its errors. */
#define STUCK_ROWS 100
/* An error of this many deviations of the target is a spike, unless it lasts. */
#define SPIKE 30.0
/* Each spike widens that limit by the first of these, and each ordinary row narrows it by the
 * second. At the third, after ten spikes in a row, any error is a jump. */
#define SPIKE_OPENING 4.0
#define SPIKE_CLOSING 0.7
#define SPIKE_WIDE_OPEN 1e6
/* This many times past the limit of a spike, a value would erase all digits of what was learned.
 * One that also repeats, and is this many times the usual size, is an instrument's code. */
#define OVERRANGE 1e9
#define OVERRANGE_SIZE 1e6
/* Before there is a scale, a code must also be this large. It is the one constant with units. */
#define OVERRANGE_LEAST 1e18
/* A quiet row weighs more than a noisy one, by at most this factor either way. */
#define QUIET_RANGE 10.0
/* A feature's first move is forecast as if it had not moved, but twice as wide. */
#define FIRST_MOVE_LEVERAGE 3.0

/* ---- The adaptive model: the correction ---- */

/* Its terms start at 0 with this many rows' worth of belief. */
#define CORRECTION_PRIOR 15.0
/* Before any learning it leans this far towards the quick and the patient blend. */
#define CORRECTION_LEAN 0.2
/* Rows between top-ups of the two small fits: a few percent of their memories. */
#define TOP_UP_ROWS 64

/* Two weeks of hourly rows, rounded up to whole vectors. */
#define AUTOCORRELATION_LAGS 344
/* A lag counts for what it has beyond this many standard errors: about 1% do by chance. */
#define AUTOCORRELATION_THRESHOLD 2.5
/* In scales, so that two spikes do not make a cycle. */
#define AUTOCORRELATION_ERROR_CAP 2.5
/* The thresholded average understates a cycle, so the correction sees it this much larger. */
#define AUTOCORRELATION_GAIN 2.0

/* ---- The adaptive model: the scale and tails of its errors ---- */

/* Running means of the absolute error over about 4, 20 and 400 rows. */
#define SIZE_RATES {0.25, 0.05, 0.0025}
/* The log scale's regression: rows' worth of belief in its start. */
#define SCALE_PRIOR 120.0
/* That start: the weights of recent errors, lasting errors and disagreement. */
#define SCALE_BY_RECENT 0.2
#define SCALE_BY_LASTING 0.5
#define SCALE_BY_DISAGREEMENT 0.1
/* The constant term. Above 1, it is learned faster than the others. */
#define SCALE_CONSTANT 2.0
/* The scale stays within a factor of 55 of the usual error. */
#define SCALE_LOG_CAP 4.0

/* 1 / df starts at 13 degrees of freedom. It stays between 100, which is all but Gaussian,
 * and 2.4, which still has a variance. */
#define TAIL_START 0.075
#define TAIL_LEAST 0.01
#define TAIL_MOST 0.42
/* It is rounded to this many parts of 1, so that quantiles can be remembered. */
#define TAIL_GRID 200.0
/* Its gradient steps shrink as GAIN / (rows + DELAY) to a last rate that follows change. */
#define TAIL_GAIN 0.15
#define TAIL_DELAY 30.0
/* So that a run of wild rows does not leave the tails heavy. */
#define TAIL_SLOPE_CAP 20.0

/* A last multiplier on the width holds this share of misses, by steps that shrink likewise. */
#define WIDTH_MISSES 0.05
#define WIDTH_GAIN 4.0
#define WIDTH_DELAY 150.0
/* Its log stays in this range, so a run of exact forecasts cannot close the interval. */
#define WIDTH_LEAST (-0.5)
#define WIDTH_MOST 1.0

/* A long wait widens by (wait / usual wait)^power. White noise has a power of 0 and a random
 * walk 0.5; it starts between them, and may go a little past the walk's for trends. */
#define GAP_POWER_START 0.2
#define GAP_POWER_MOST 0.75
/* The log of that ratio stays in this range: a burst of rows is not much easier to forecast,
 * and a wait of 3,000 steps is as good as for ever. */
#define LOG_GAP_LEAST (-2.0)
#define LOG_GAP_MOST 8.0

/* ---- The adaptive model: late targets ---- */

/* Late errors overlap, so their size is averaged over this many delays, if that is longer. */
#define LATE_SIZE_DELAYS 10.0
