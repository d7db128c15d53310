/* Rows into scores and events: silences, limits and stuck values here, and then behaviour. */
#pragma once
#include "behaviour.h"

static void detector_lay_out(Detector *d, Layout *layout)
{
    begin_layout(layout);
    DetectorParts m = {views_lay_out(layout, d->features, d->period)};
    m.pace = STRUCTS(layout, "pace", Pace, 1);
    m.watching = STRUCTS(layout, "watching", Watching, 1);
    m.suspicion = STRUCTS(layout, "suspicion", Event, 1);
    d->events = STRUCTS(layout, "event", Event, EVENT_SLOTS);
    m.daily = STRUCTS(layout, "daily", Habit, DAY_SLOTS);
    m.weekly = STRUCTS(layout, "weekly", Habit, WEEK_SLOTS);
    m.floor = STRUCTS(layout, "floor", Floor, 1);
    d->x = scratch(layout, d->features);
    m.scored_x = scratch(layout, d->features);
    d->parts = keep(layout, &m, sizeof m);
}

static void detector_start(Detector *d)
{
    DetectorParts *m = d->parts;
    normal_start(&m->views.normal);
    ridge_start(&m->views.step, 0, STEP_PRIOR);
    m->views.running->gain = 1;
}

static int detector_sound(const Detector *d)
{
    const DetectorParts *m = d->parts;
    for (int k = 0; k < EVENT_SLOTS; k++)
        if (d->events[k].cause < 0 || d->events[k].cause > LIMIT_CAUSE) return 0;
    return m->views.running->gain >= 1 && ridges_sound(&m->views.normal.fit, 1) &&
           ridges_sound(&m->views.step, 1);
}

static double detector_rows(const Detector *d) { return ((DetectorParts *)d->parts)->pace->rows; }

/* A run or a wait that is too long scores the threshold, and then more. */
INLINE double score_beyond(const Detector *d, double amount, double allowed)
{
    return amount > allowed ? d->threshold + TAIL_COUNT * log(amount / allowed) : 0;
}

INLINE double repeats_allowed(const Detector *d, const Pace *p, const Observation *row)
{
    const double lasted =
        isnan(row->time) ? p->run / NORMAL_FEWEST : (row->time - p->run_time) / d->period;
    /* A fall to 0 that was an event is no rest. */
    return run_allowed(p, p->value, d->events[BEHAVIOUR_EVENT].cause ? 1 : lasted);
}

INLINE double stuck_score(const Detector *d, const Pace *p, const Observation *row)
{
    return row->y == p->value ? score_beyond(d, p->run + 1, repeats_allowed(d, p, row)) : 0;
}

static const Look *look_once(Detector *d, const Observation *row)
{
    DetectorParts *m = d->parts;
    const size_t bytes = d->features * sizeof(double);
    if (m->has_looked && row->y == m->scored.y &&
        !memcmp(&row->clock, &m->scored.clock, sizeof(double)) && !memcmp(d->x, m->scored_x, bytes))
        return &m->look;
    look_at(&m->views, d->x, row, row->wait, m->pace->usual_wait, &m->look);
    m->scored = *row, m->has_looked = 1;
    memcpy(m->scored_x, d->x, bytes);
    return &m->look;
}

static double detector_score(Detector *d, const Observation *row)
{
    const Pace *p = ((DetectorParts *)d->parts)->pace;
    if (d->rarity) d->threshold = threshold_for(p, d->rarity);
    const double timing =
        greater(stuck_score(d, p, row), score_beyond(d, row->wait, wait_allowed(p)));
    return row->is_whole ? greater(timing, look_once(d, row)->score) : timing;
}

static int detector_wait(Detector *d, double waited)
{
    const Pace *p = ((DetectorParts *)d->parts)->pace;
    const double score = score_beyond(d, waited, wait_allowed(p));
    Event *e = d->events + SILENT_EVENT;
    const int opens = score && !e->cause;
    Judgement unread = {0};
    if (opens) open_event(d, SILENT_EVENT, SILENT_CAUSE, (Event){.start = p->stamp}, &unread);
    if (score) extend_event(e, p->stamp, score, p->usual_wait, waited);
    return opens;
}

static void watch_silence(Detector *d, Pace *p, const Observation *row, Judgement *judgement)
{
    Event *e = d->events + SILENT_EVENT;
    if (row->wait > wait_allowed(p))
        judgement->opened |= detector_wait(d, row->wait) << SILENT_EVENT;
    if (row->use == WAITING_ROW || (row->use == DOUBTED_ROW && !row->wait)) return;
    if (e->cause) e->end = row->stamp, close_event(d, SILENT_EVENT, judgement);
    learn_wait(p, row);
    p->stamp = row->stamp;
}

static void watch_limits(Detector *d, const Observation *row, Judgement *judgement)
{
    Event *e = d->events + LIMIT_EVENT;
    const double y = row->read, bound = y > d->above ? d->above : d->below;
    if (isnan(y)) return;
    if (y > d->above || y < d->below) {
        /* A sensor that reports only on change may have been quiet for long in a single row. */
        const double rest = greater(LIMIT_QUIET_ROWS * e->last_wait, LIMIT_QUIET_SECONDS);
        const int has_rested = e->quiet && row->time - e->end > rest + e->last_wait;
        if (e->expected != bound || has_rested) close_event(d, LIMIT_EVENT, judgement);
        if (!e->cause)
            open_event(d, LIMIT_EVENT, LIMIT_CAUSE,
                       (Event){.start = row->stamp, .expected = bound, .observed = bound},
                       judgement);
        if (fabs(y - bound) > fabs(e->observed - bound)) e->observed = y;
        e->end = row->stamp, e->quiet = 0, e->peak = greater(e->peak, judgement->score);
    } else if (e->cause) {
        if (!e->quiet) e->last_wait = greater(row->stamp - e->end, 0);
        if (++e->quiet >= LIMIT_QUIET_ROWS) close_event(d, LIMIT_EVENT, judgement);
    }
}

/* Returns whether the row only repeats a stuck value, which teaches nothing. */
static int watch_repeats(Detector *d, Pace *p, const Observation *row, const Look *look,
                         Judgement *judgement)
{
    DetectorParts *m = d->parts;
    Event *e = d->events + BEHAVIOUR_EVENT;
    const double score = stuck_score(d, p, row);
    if (row->y == p->value && p->rows) {
        if (!p->run++) p->run_start = row->stamp, p->is_on = 0;
    } else {
        const double step = fabs(row->y - p->value), quantum = m->views.running->quantum;
        if (p->rows && (!quantum || step < quantum)) m->views.running->quantum = step;
        p->is_on = !p->run && row->y > p->value && row->y == p->former_value;
        p->former_value = p->value;
        learn_run(p);
        p->value = row->y, p->run_time = isnan(row->time) ? 0 : row->time;
    }
    p->rows++;
    if (!score) return 0;
    /* An event that began with the run was its first sign. An older one is another fault. */
    if (e->is_covered || (e->cause != STUCK_CAUSE && e->rows > p->run + TELLING_MOST))
        close_event(d, BEHAVIOUR_EVENT, judgement);
    if (!e->cause)
        open_event(d, BEHAVIOUR_EVENT, STUCK_CAUSE, (Event){.start = p->run_start}, judgement);
    if (e->cause != STUCK_CAUSE)
        e->cause = STUCK_CAUSE, e->peak = 0, judgement->changed |= 1 << BEHAVIOUR_EVENT;
    const Running *r = m->views.running;
    extend_event(e, row->stamp, score, look ? look->expected + r->origin + r->level : row->y,
                 row->y);
    m->suspicion->rows = 0;
    return 1;
}

/* A row that is not learned leaves no trace but its events. */
static void watch_unlearned(Detector *d, const Observation *row, Judgement *judgement)
{
    DetectorParts *m = d->parts;
    Event *e = d->events + BEHAVIOUR_EVENT;
    const Look *look = row->is_whole && row->use < MISSING_ROW ? look_once(d, row) : NULL;
    judgement->score = look ? look->score : 0;
    watch_silence(d, m->pace, row, judgement);
    watch_limits(d, row, judgement);
    m->has_looked = 0;
    if (row->use != DOUBTED_ROW || !(judgement->score > d->threshold)) return;
    if (is_expected_burst(m, row, look)) return;
    if (!m->watching->doubts) {
        /* A fault that still goes on has told of it. */
        if (e->cause > SPIKE_CAUSE && e->quiet < SPIKE_QUIET_ROWS) return;
        close_event(d, BEHAVIOUR_EVENT, judgement);
        const Event event = {.start = row->stamp, .is_covered = d->events[LIMIT_EVENT].cause != 0};
        open_event(d, BEHAVIOUR_EVENT, SPIKE_CAUSE, event, judgement);
    }
    if (++e->rows >= FROZEN_ROWS && row->y == e->observed && e->cause == SPIKE_CAUSE)
        e->cause = STUCK_CAUSE, judgement->changed |= !e->is_covered << BEHAVIOUR_EVENT;
    const Running *r = m->views.running;
    const double expected = plausible(r, look->expected + r->origin + r->level);
    extend_event(e, row->stamp, look->score, expected, row->y);
    m->watching->doubts = 1;
}

static void detector_learn(Detector *d, const Observation *row, Judgement *judgement)
{
    DetectorParts *m = d->parts;
    Watching *w = m->watching;
    judgement->opened = judgement->changed = judgement->closed = 0;
    if (d->rarity) d->threshold = threshold_for(m->pace, d->rarity);
    if (w->doubts && row->use <= BELIEVED_ROW) {
        if (d->events[BEHAVIOUR_EVENT].cause == STUCK_CAUSE) w->echo = ECHO_MOST;
        if (row->use == PLAIN_ROW) close_event(d, BEHAVIOUR_EVENT, judgement);
        w->doubts = 0;
    }
    if (row->use > BELIEVED_ROW) {
        watch_unlearned(d, row, judgement);
        return;
    }
    const Look *look = row->is_whole ? look_once(d, row) : NULL;
    if (look && look->score > d->threshold && has_returned(m, look)) {
        set_level(&m->views, w->former_level);
        w->returnable = m->has_looked = 0;
        d->events[BEHAVIOUR_EVENT].lasting = m->suspicion->rows = m->floor->run = 0;
    }
    w->returnable = greater(w->returnable - 1, 0);
    judgement->score = detector_score(d, row);
    watch_silence(d, m->pace, row, judgement);
    watch_limits(d, row, judgement);
    if (!watch_repeats(d, m->pace, row, look, judgement) && look) {
        /* Within an event it is noted, but goes on as the event's. */
        if (is_expected_burst(m, row, look) && !d->events[BEHAVIOUR_EVENT].cause) {
            judgement->score = 0;
        } else {
            watch_behaviour(d, row, look, judgement);
            watch_floor(d, row, judgement);
        }
    }
    m->has_looked = 0;
}

static const struct DetectorEngine DETECTOR = {
    .lay_out = detector_lay_out,
    .start = detector_start,
    .sound = detector_sound,
    .rows = detector_rows,
    .score = detector_score,
    .learn = detector_learn,
    .wait = detector_wait,
};
