/* How long a stream waits between rows, and how long it repeats a value. */
#pragma once
#include "constants.h"
#include "linalg/running.h"

typedef struct {
    double stamp, waits, usual_wait, longest_wait;
    double rows, value, run, run_start, run_time;
    /* A solar array rests at one value all night, and at no other. */
    double rest_value, longest_rest, longest_run;
} Pace;
MEMBERS(Pace, stamp, waits, usual_wait, longest_wait, rows, value, run, run_start, run_time,
        rest_value, longest_rest, longest_run);

/* The longest of few says less of what is to come. */
INLINE double youth_margin(double count) { return 1 + YOUNG_ROWS / (count + 1); }

INLINE double wait_allowed(const Pace *p)
{
    if (p->waits < SILENT_FEWEST) return DBL_MAX;
    return greater(SILENT_MULTIPLE * youth_margin(p->waits) * p->longest_wait,
                   SILENT_USUAL * p->usual_wait);
}

/* A silence is learned as just allowed, so that one that keeps coming is soon no event. */
INLINE void learn_wait(Pace *p, double wait)
{
    if (!(wait > 0)) return;
    wait = lesser(wait, wait_allowed(p));
    p->longest_wait = greater(p->longest_wait * (1 - 1 / LONGEST_SPAN), wait);
    follow(&p->usual_wait, wait, USUAL_SPAN, ++p->waits);
}

INLINE double longest_run_at(const Pace *p, double value)
{
    return greater(p->longest_run, value == p->rest_value ? p->longest_rest : 0);
}

/* Repeats of this value, for a run that has lasted this share of a season. */
INLINE double run_allowed(const Pace *p, double value, double seasons)
{
    /* What has never moved is not stuck, and nor is what has been off for less than a day. */
    if (p->rows - p->run < STUCK_FEWEST || (value == 0 && seasons < 1)) return DBL_MAX;
    return (STUCK_MULTIPLE * longest_run_at(p, value) + STUCK_MARGIN) *
           youth_margin(p->rows - p->run);
}

INLINE void learn_run(Pace *p, double run)
{
    const double keep = 1 - lesser((run + 1) / LONGEST_SPAN, 0.1);
    p->longest_run = flushed(p->longest_run * keep),
    p->longest_rest = flushed(p->longest_rest * keep);
    if (p->value != p->rest_value && run > p->longest_rest) {
        p->longest_run = greater(p->longest_run, p->longest_rest);
        p->rest_value = p->value;
    }
    double *longest = p->value == p->rest_value ? &p->longest_rest : &p->longest_run;
    *longest = greater(*longest, run);
}
