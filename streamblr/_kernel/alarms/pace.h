/* How long a stream waits between rows, and how long it repeats a value. */
#pragma once
#include "constants.h"
#include "linalg/running.h"
#include "series.h"

typedef struct {
    double stamp, waits, usual_wait, longest_wait;
    double rows, moves, value, run, run_start, run_time;
    /* A solar array rests at one value all night, and at no other. */
    double rest_value, longest_rest, longest_run;
    /* A switch that reports only its changes may stay off for far longer than on. */
    double is_on, former_value, on_waits, longest_on;
    double stuck_rows; /* less a share of the others */
} Pace;
MEMBERS(Pace, stamp, waits, usual_wait, longest_wait, rows, moves, value, run, run_start,
        run_time, rest_value, longest_rest, longest_run, stuck_rows, is_on, former_value, on_waits,
        longest_on);

/* The longest of few says less of what is to come. */
INLINE double youth_margin(double count) { return 1 + YOUNG_ROWS / (count + 1); }

INLINE double wait_allowed(const Pace *p)
{
    if (p->waits < ROWS_TO_JUDGE) return DBL_MAX;
    if (p->is_on && p->on_waits >= 3 * ROWS_TO_JUDGE)
        return SILENT_USUAL * youth_margin(p->on_waits) * p->longest_on;
    return greater(SILENT_MULTIPLE * youth_margin(p->waits) * p->longest_wait,
                   SILENT_USUAL * p->usual_wait);
}

/* A silence is learned as just allowed, so that one that keeps coming is soon no event. */
INLINE void learn_wait(Pace *p, const Observation *row)
{
    double wait = row->wait;
    if (!(wait > 0)) return;
    wait = lesser(wait, wait_allowed(p));
    if (p->is_on)
        p->longest_on = greater(p->longest_on * (1 - 1 / LONGEST_SPAN), wait), p->on_waits++;
    p->longest_wait = greater(p->longest_wait * (1 - 1 / LONGEST_SPAN), wait);
    p->usual_wait = row->mean_wait;
    p->waits++;
}

/* Before the sensor's `repeats` have had this value. */
INLINE void note_switch(Pace *p, const Pace *repeats, double y)
{
    p->is_on = !repeats->run && y > repeats->value && y == p->former_value;
    if (y != repeats->value) p->former_value = repeats->value;
}

/* For a rate of false events that is given in time. */
INLINE double threshold_for(const Pace *p, double rarity)
{
    return p->usual_wait > 0 ? log(clamp(rarity / p->usual_wait, 100, 1e300)) : ALARMING_SCORE;
}

INLINE double longest_run_at(const Pace *p, double value)
{
    return greater(p->longest_run, value == p->rest_value ? p->longest_rest : 0);
}

/* Repeats of this value, for a run that has lasted this share of a season. */
INLINE double run_allowed(const Pace *p, double value, double seasons)
{
    /* What has never moved is not stuck, and nor is what has been off for less than a day. */
    if (p->moves < YOUNG_ROWS || (value == 0 && seasons < 1)) return DBL_MAX;
    return (STUCK_MULTIPLE * longest_run_at(p, value) + STUCK_MARGIN) *
           youth_margin(p->rows - p->run);
}

/* At the end of a run. One that was a fault is learned only once such faults are the rule. */
INLINE void learn_run(Pace *p)
{
    const double keep = 1 - lesser((p->run + 1) * (1 / LONGEST_SPAN), 0.1);
    const double allowed = p->run ? run_allowed(p, p->value, 1) : 0;
    const double added = p->run > allowed ? p->run : -STUCK_SHARE * (p->run + 1);
    p->stuck_rows = greater(p->stuck_rows + added, 0);
    const int is_rule = p->run <= allowed || p->stuck_rows > p->run;
    const double run = is_rule ? lesser(p->run, allowed) : 0;
    p->longest_run = flushed(p->longest_run * keep);
    p->longest_rest = flushed(p->longest_rest * keep);
    if (p->value != p->rest_value && run > p->longest_rest) {
        p->longest_run = greater(p->longest_run, p->longest_rest);
        p->rest_value = p->value;
    }
    double *longest = p->value == p->rest_value ? &p->longest_rest : &p->longest_run;
    *longest = greater(*longest, run);
    p->run = 0;
    p->moves++;
}
