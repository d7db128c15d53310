/* The detector's constants. None has units: spans count rows. Values without a reason of their own
 * were chosen on synthetic faults and on the tuning streams that docs/benchmarks.md lists. */
#pragma once

/* ---- What is expected ---- */

/* The slow regression remembers this many seasons, within these numbers of rows. */
#define NORMAL_SEASONS 5.0
#define NORMAL_FEWEST 1000.0
#define NORMAL_MOST 20000.0
/* Prior precision of a harmonic; and of a feature's slope and bend, for each squared range. */
#define WAVE_PRIOR 0.1
#define NORMAL_SLOPE_PRIOR 1e-6
#define NORMAL_BEND_PRIOR 0.03
/* What the harmonics miss is kept by slot of the season, and of seven seasons, over so many
 * visits. Each starts from this many visits that missed nothing. */
#define DAY_SLOTS 96
#define DAY_VISITS 6.0
#define WEEK_SLOTS 168
#define WEEK_VISITS 3.0
#define SLOT_PRIOR 0.5
/* The longer profile takes this share of each residual. */
#define WEEK_SHARE 0.5
/* The regression of a residual on those before it. */
#define STEP_MEMORY 500.0
#define STEP_PRIOR 10.0
/* What is learned of a row is held within this multiple of the usual extremes. */
#define LEARNED_EXTREME 3.0
/* Before there are any, within this many usual residuals. */
#define LEARNED_FIRST 50.0

/* ---- The views of a stream, and their extremes ---- */

#define QUICK_SPAN 10.0
#define SLOW_SPAN 48.0
#define USUAL_SPAN 600.0
/* Each view keeps its largest maxima of blocks of rows, for this many blocks. The first block
 * only teaches the regressions. */
#define EXTREME_ROWS 32
#define EXTREME_BLOCKS 256
#define EXTREMES_KEPT 16
/* The tail is fitted to this many of them, and judges nothing until it has the fewest. */
#define TAIL_COUNT 8
#define TAIL_FEWEST 5
/* Nor before it has seen this many seasons, if they take no more than these rows. */
#define FIRST_SEASONS 1.15
#define FIRST_SEASON_ROWS 400.0
/* The views are as likely to raise an event as this many apart would be. */
#define TAIL_VIEWS 2.0
/* The Gaussian that scores a view short of its alarming level is centred this many times as far
 * below u as that level is above it. Then u scores about as often as it is passed. */
#define BODY_REACH 4.0
/* A young stream's extremes say less. In full (1) that would hide most faults of its first days. */
#define YOUTH_POWER 0.15
/* A tail's scale is at least this share of its distance from the view's mean, this share of the
 * sensor's step, and this share of the reading itself. */
#define TAIL_FLOOR 0.02
#define QUANTUM_FLOOR 0.3
#define ROUNDING 1e-9
/* A tail is at most this many times as long as it is without so many of its largest, so that a
 * few faults leave a calm stream's detector keen. */
#define OUTLYING_TAIL 3.0
#define OUTLYING_COUNT 4
/* A maximum is learned as no more surprising than this, so that one fault hides no later one. */
#define LEARNED_SURPRISE 12.0
/* To pass the record by this share of the range, and these steps of the sensor, is alarming. */
#define RECORD_MARGIN 0.03
#define RECORD_QUANTA 1.5
/* The score of a view at its alarming level: -log(1e-4), the default threshold. */
#define ALARMING_SCORE 9.2103
/* One that raised no event counts only after this many blocks, or up to twice as many. */
#define RECORD_DELAY 8
/* A Gaussian's score is lower by the log of about this many views and rows that could have given
 * it. Its deviation is over this many blocks, and unsure by this many spans over the rows. */
#define GAUSSIAN_VIEWS 1.0
#define MOMENT_BLOCKS 100.0
#define GAUSSIAN_DOUBT 8.0
/* After this many blocks, a record is clear by the noise's deviation. */
#define CLEAR_BLOCKS 32
/* In a row's deviation, a quiet block counts for as little as this. */
#define QUIETEST_BLOCK 0.1

/* ---- Causes ---- */

/* An error of this many deviations is a spike at once, unless one of the last few (which fade by
 * CALM_KEEP a row) was over CALM_ERROR deviations plus CALM_SHARE of it. */
#define SURE_SPIKE 7.2
#define CALM_KEEP 0.9
#define CALM_ERROR 1.4
#define CALM_SHARE 0.16
/* A suspicion starts with a jump if its first error is this many usual ones. */
#define JUMP_ERRORS 5.0
/* Any other suspicion waits for so many rows, which tell its cause. */
#define TELLING_FEWEST 5
#define TELLING_MOST 10
/* The residuals that are kept for that. */
#define TELLING_SPAN 64
/* A step between rows is rough beyond this many usual ones. So many among the latest are noise,
 * unless their level is off by this many of their steps. */
#define ROUGH_STEP 2.6
#define ROUGH_ROWS 12
#define ROUGH_COUNT 4
#define ROUGH_LEVEL 2.0
/* The level has moved if it is off by this many usual residuals. */
#define MOVED 2.0
/* A change is sudden if a step explains this share of it, and beats a ramp by a t of this. */
#define SUDDEN_SHARE 0.6
#define SUDDEN_T 3.0

/* ---- Events ---- */

/* An event goes on while the score is within this of the threshold, and not ordinary. It closes
 * after so many quiet rows. A drift takes long to show again, and a second spike is soon one of its
 * own. */
#define HYSTERESIS 2.5
#define LEAST_STRANGE 7.0
#define QUIET_ROWS 30
#define DRIFT_QUIET_ROWS 300
#define SPIKE_QUIET_ROWS 12
#define LIMIT_QUIET_ROWS 10
/* With fewer rows, a limit is passed anew after the time that those would take, or this. */
#define LIMIT_QUIET_SECONDS 3600.0
/* An event's peak raises the threshold after it, by at most this, and fades over these rows. */
#define ECHO_MOST 2.0
#define ECHO_ROWS 150.0
/* After each so many rows of an event, its level is expected, so that other faults show. So is its
 * noise, if that is this many times the usual, until it is quieter again. The event stays open for
 * a season, unless the stream comes back. */
#define NEW_NORMAL_ROWS 96
#define NOISIER 1.7
#define QUIETER 0.55
/* Until then, rows teach nothing if they are this many usual residuals off, and move by less than
 * this share of that. */
#define FAR_OFF 12.0
#define FAR_OFF_STEP 0.15
/* For so many rows more, a return to within this share of the former level is no event. */
#define RETURN_ROWS 2000
#define RETURN_SHARE 0.4

/* A doubted value that has come this many times in a row is stuck. */
#define FROZEN_ROWS 5
/* A run of one value is too long beyond this multiple of the longest, plus these rows. It is not
 * judged before the fewest rows that moved. */
#define STUCK_MULTIPLE 3.0
#define STUCK_MARGIN 6.0
#define STUCK_FEWEST 96
/* Such runs are a habit if they take up more than this share of the rows. */
#define STUCK_SHARE 0.1
/* A wait is too long beyond these multiples of the longest and of the usual. */
#define SILENT_MULTIPLE 4.0
#define SILENT_USUAL 10.0
#define SILENT_FEWEST 10
/* Both margins are twice as wide after this many rows as in the end. */
#define YOUNG_ROWS 100.0
/* The longest run and wait fade over this many rows. */
#define LONGEST_SPAN 10000.0
