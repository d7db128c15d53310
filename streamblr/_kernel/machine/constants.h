/* The machine's constants. Spans count rows. Values without a reason of their own were chosen on
 * the tuning runs that docs/benchmarks.md lists. */
#pragma once

/* ---- The model ---- */

/* So many rows are learned before any is forecast. */
#define FIRST_ROWS 20
#define MACHINE_MEMORY 1000.0
/* The prior, in rows' worth of each column's variance. */
#define MACHINE_PRIOR 2.0
/* No error's deviation is taken to be under this share of its sensor's least step. */
#define LEAST_STEPS 0.2
/* A reading is held for this many of its sensor's usual gaps. After that the others stand in. */
#define HELD_GAPS 1.5
#define IMPUTING_SWEEPS 8
/* A sensor is silent once it has missed this many readings. */
#define SILENT_READINGS 600.0

/* ---- The views ---- */

/* An error counts for at most this many deviations, so that a glitch is soon forgotten. */
#define WILDEST 40.0
/* A view is alarming beyond a multiple of its record, and a number of its deviations. Both are by
 * the kind of error, in the order of sensors.h, and are then scaled for the view's span. */
static const double RECORD_MULTIPLE[] = {1.75, 2.8, 1.4375, 1.75};
static const double VIEW_DEVIATIONS[] = {4.5, 7.2, 6.325, 4.5};
static const double SPAN_MULTIPLE[] = {1.15, 1.3, 1, 1.15};
/* Both are doubled at this many rows, since few say little of what is to come. */
#define YOUNG_MACHINE 80.0
/* Rows count towards those levels only after one or two such spans, or a drift would raise them. */
#define SETTLING_SPAN 64
#define RECORD_MEMORY 20000.0

/* ---- Events ---- */

/* An event goes on while a view is past this share of its level, and closes after so many rows. */
#define LASTING_SHARE 0.8
#define MACHINE_QUIET_ROWS 40
/* Until a view is past this share, the relations go on learning. */
#define MILD_SHARE 2.0
/* A fault past this share shows in every single row, so the first ordinary one is its end. */
#define GROSS_SHARE 4.0
/* Once an event has lasted so many rows, a sudden rise to this multiple of its peak is another. */
#define SETTLED_FAULT 100
#define WORSE_MULTIPLE 2.0
/* A state is the new normal after this many days, but no more rows than were learned before. It is
 * then learned until so many rows have been quiet. */
#define NORMAL_DAYS 2.0
#define RELEARNED_ROWS 150
/* Blame and the cause are settled over an event's first rows. */
#define BLAMING_ROWS 40
