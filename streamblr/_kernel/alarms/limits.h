/* A signal's fixed limits. */
#pragma once
#include "watch.h"

/* A user has said that a limit matters, so passing it counts as this many ordinary errors. */
#define LIMIT_SIZE 10.0

static void watch_limits(const Detector *d, Watch *w, const Observation *row, Judgement *judgement)
{
    Event *e = w->events + LIMIT_EVENT;
    const double y = row->read, bound = y > d->above ? d->above : d->below;
    if (isnan(y)) return;
    if (y <= d->above && y >= d->below) {
        if (!e->cause) return;
        if (!e->quiet) e->last_wait = greater(row->stamp - e->end, 0);
        if (++e->quiet >= LIMIT_QUIET_ROWS) close_event(w, LIMIT_EVENT, judgement);
        return;
    }
    /* A sensor that reports only on change may have been quiet for long in a single row. */
    const double rest = greater(LIMIT_QUIET_ROWS * e->last_wait, LIMIT_QUIET_SECONDS);
    const int has_rested = e->quiet && row->time - e->end > rest + e->last_wait;
    if (e->expected != bound || has_rested) close_event(w, LIMIT_EVENT, judgement);
    if (!e->cause) {
        *e = (Event){.start = row->stamp, .expected = bound, .observed = bound};
        set_cause(w, LIMIT_EVENT, LIMIT_CAUSE, judgement);
    }
    if (fabs(y - bound) > fabs(e->observed - bound)) {
        e->observed = y;
        e->observed_at = row->stamp;
        e->size = y - bound;
    }
    const double ordinary = w->tails->high[OWN_1] + w->tails->width[OWN_1];
    const double unit = is_judging(w->tails) ? ordinary : fabs(bound) / LIMIT_SIZE + 1;
    e->severity = severity_of(LIMIT_SIZE + fabs(e->size) / unit, ++e->rows);
    e->end = row->stamp;
    e->quiet = 0;
    e->peak = greater(e->peak, judgement->score);
}
