/* The constants of detection that are not fitted. None has units: spans count rows. */
#pragma once

/* ---- What is expected of a single signal ---- */

/* Prior precision of a harmonic; and of a feature's bend, for each squared range. */
#define WAVE_PRIOR 0.1
#define NORMAL_BEND_PRIOR 0.03
/* What the harmonics miss is kept by slot of the season, and of seven seasons, the second over so
 * many visits. Each starts from this many visits that missed nothing. */
#define DAY_SLOTS 96
#define WEEK_SLOTS 168
#define WEEK_VISITS 3.0
#define SLOT_PRIOR 0.5
/* The longer profile takes this share of each residual. */
#define WEEK_SHARE 0.5
/* The prior precision of the regression of a residual on those before it. */
#define STEP_PRIOR 10.0
/* For so many rows after a change has become normal, a return from it is no event. */
#define RETURN_ROWS 2000

/* ---- Views, and their tails ---- */

/* A view's tail is that of its maxima over blocks of rows. It keeps the largest of recent ones. */
#define TAIL_BLOCK_ROWS 32
#define SPAN_BLOCKS 160
#define KEPT_MAXIMA 15
#define USUAL_BLOCKS 64
/* The first blocks are learned at once. Until a few more have come, only a leap counts. */
#define FIRST_BLOCKS 8
#define YOUNG_BLOCKS 12
/* The high maximum is the one that this share of the blocks pass. */
#define HIGH_SHARE 0.045
/* What is smoothed or learned of a row stays within this multiple of what is high for it. */
#define LEARNED_MULTIPLE 3.0
/* A new record is learned as at most so many tail widths high, so that it hides no later fault. */
#define LEARNED_WIDTHS 8.0
/* No tail is narrower than this share of the usual maximum, or this share of the reading. */
#define LEAST_WIDTH 0.1
#define ROUNDING 1e-9
/* The spans of the slow means, and of the usual errors. */
#define SLOW_ROWS 100.0
/* A row is ordinary, and the trees are not asked, unless some view has this excess. */
#define MEASURED_EXCESS 0.1
/* A block counts as at most this unruly. */
#define MOST_UNRULY 3.0
#define USUAL_SPAN 600.0

/* ---- Events ---- */

/* The score that the default rate, of one event in 10,000 rows, asks for. */
#define ALARMING_SCORE 9.2103
/* An error that passes the record by this many times its reach beyond the tail is gross. */
#define GROSS_EXCESS 10.0
/* An error of this many times the excess of a standing fault is always another. */
#define DWARFING 4.0
/* A fault goes on while the score is within this of the threshold, and not ordinary. */
#define HYSTERESIS 1.5
#define LEAST_STRANGE 7.0
/* An error of this many deviations is a jump, and one of this many is told of at once. */
#define JUMP_DEVIATIONS 3.5
#define GROSS_DEVIATIONS 7.0
/* Any other fault waits so many rows for its cause to show. */
#define TELLING_ROWS 7
/* The readings that are kept to tell it by. */
#define RECENT_ROWS 64
/* A departure of up to so many rows is a spike. */
#define SPIKE_ROWS 4
/* Among so many rows, at least one lies between bursts. */
#define FLOOR_ROWS 12
/* Steps between rows are noise once they are this many times the usual ones. */
#define NOISIER 1.9
/* A sensor is itself at fault beyond this many widths of its tail. */
#define OFF_EXCESS 1.5
/* After so many rows a fault's cause and blame are settled, and another can show beside it. */
#define SETTLED_ROWS 32
/* Bursts are alike if they are within this factor. */
#define HABIT_MULTIPLE 1.7
/* For its severity, a flat sensor's first move counts as this many ordinary errors. */
#define FIRST_MOVE_SIZE 3.0
/* An event closes after so many quiet rows. */
#define QUIET_ROWS 30
#define LIMIT_QUIET_ROWS 10
/* With fewer rows, a limit is passed anew after the time that those would take, or this. */
#define LIMIT_QUIET_SECONDS 3600.0
/* No change becomes normal in fewer rows. */
#define LEAST_PATIENCE 128

/* ---- Repeats and waits ---- */

/* A run of one value is too long beyond this multiple of the longest, plus these rows. It is not
 * judged while the sensor is young. */
#define STUCK_MULTIPLE 3.0
#define STUCK_MARGIN 6.0
/* Such runs are a habit if they take up more than this share of the rows. */
#define STUCK_SHARE 0.1
/* A wait is too long beyond these multiples of the longest and of the usual. */
#define SILENT_MULTIPLE 4.0
#define SILENT_USUAL 10.0
/* Both margins are twice as wide after this many rows as in the end. */
#define YOUNG_ROWS 100.0
/* The longest run and wait fade over this many rows. */
#define LONGEST_SPAN 10000.0
