/* The detector's parts, and the opening and closing of its events. */
#pragma once
#include "habits.h"
#include "pace.h"
MEMBERS(Event, cause, start, end, peak, expected, observed, rows, quiet, lasting, is_covered,
        last_wait, moved);

typedef struct {
    double echo;                     /* how far the last event still raises the threshold */
    double signal;                   /* the one that raised the suspicion */
    double level_sum, level_rows;    /* of an event's residuals, since its level last moved */
    double former_level, returnable; /* and the rows for which a return to it is no event */
    double doubts;                   /* the open event is of rows that may be glitches */
} Watching;
MEMBERS(Watching, signal, level_sum, level_rows, former_level, returnable, echo, doubts);

typedef struct {
    Views views;
    Pace *pace;
    Watching *watching;
    Habit *daily, *weekly;
    Floor *floor;
    Event *suspicion; /* an event that waits for its cause to show, if it has rows */
    /* The row last scored, which is often learned next. */
    Observation scored;
    double *scored_x;
    Look look;
    int has_looked;
} DetectorParts;

static void open_event(Detector *d, EventSlot slot, Cause cause, Event event, Judgement *judgement)
{
    event.cause = cause;
    d->events[slot] = event, judgement->opened |= !event.is_covered << slot;
}

static void close_event(Detector *d, EventSlot slot, Judgement *judgement)
{
    if (!d->events[slot].cause) return;
    judgement->ended[slot] = d->events[slot];
    judgement->closed |= !d->events[slot].is_covered << slot;
    d->events[slot] = (Event){0};
}

INLINE void extend_event(Event *e, double stamp, double score, double expected, double observed)
{
    e->end = stamp, e->quiet = 0;
    if (score > e->peak) e->peak = score, e->expected = expected, e->observed = observed;
}
