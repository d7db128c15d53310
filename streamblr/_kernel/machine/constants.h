/* The constants of a machine's regressions. Spans count rows. */
#pragma once

/* So many rows are learned before any is forecast. */
#define FIRST_ROWS 20
/* The prior, in rows' worth of each column's variance. */
#define MACHINE_PRIOR 2.0
/* No error's deviation is taken to be under this share of its sensor's least step. */
#define LEAST_STEPS 0.2
/* A reading is held for this many of its sensor's usual gaps. After that the others stand in. */
#define HELD_GAPS 1.5
#define IMPUTING_SWEEPS 8
/* A sensor is silent once it has missed this many readings. */
#define SILENT_READINGS 600.0
/* A state is the new normal after this many days, but no more rows than were learned before. */
#define NORMAL_DAYS 2.0
/* A row with an error of more deviations than this is not learned. */
#define WILDEST 40.0
