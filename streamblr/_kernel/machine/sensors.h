/* Each of a machine's sensors: how often it reads, and how large its errors are. */
#pragma once
#include "alarms/watch.h"
#include "constants.h"

typedef struct {
    double origin, value, readings, judged;
    double began;                      /* the rows that had been learned before its first reading */
    double missed, usual_gap, quantum; /* rows since its reading; and its least step */
    double variance;                   /* of its error given all else */
} Sensor;
MEMBERS(Sensor, origin, value, readings, judged, began, missed, usual_gap, quantum, variance);

INLINE double least_variance(const Sensor *s)
{
    return square(LEAST_STEPS * s->quantum) + square(ROUNDING * s->origin) + TINY_SCALE;
}

INLINE void sensor_read(Sensor *s, double y)
{
    const double step = fabs(y - s->value);
    if (s->readings && step && (!s->quantum || step < s->quantum)) s->quantum = step;
    const double gap = lesser(s->missed, s->readings > 2 ? 3 * s->usual_gap + 1 : DBL_MAX);
    follow(&s->usual_gap, greater(gap, 1), 20, s->readings);
    s->value = y;
    s->readings++;
    s->missed = 0;
}

INLINE int is_sensor_silent(const Sensor *s)
{
    return s->readings > ROWS_TO_JUDGE && s->missed > SILENT_READINGS * s->usual_gap;
}

/* A machine has no limits, so that slot is for sensors that have gone while the rows go on. */
static void watch_dropouts(Watch *w, const Sensor *sensors, const Observation *row,
                           Judgement *judgement)
{
    Event *e = w->events + LIMIT_EVENT;
    double missed = 0;
    for (ptrdiff_t i = 0; i < w->count; i++)
        if (is_sensor_silent(sensors + i)) missed = greater(missed, sensors[i].missed);
    if (missed && !e->cause) {
        const double wait = greater(waits_of(w)->usual_wait, isnan(row->time));
        *e = (Event){.start = row->stamp - missed * wait, .peak = w->threshold};
        set_cause(w, LIMIT_EVENT, SILENT_CAUSE, judgement);
    }
    if (!e->cause) return;
    e->end = row->stamp;
    e->observed = e->size = row->stamp - e->start;
    e->severity =
        greater(e->severity, severity_of(sqrt(SILENT_MULTIPLE * missed / SILENT_READINGS), 1));
    if (!missed) close_event(w, LIMIT_EVENT, judgement);
}
