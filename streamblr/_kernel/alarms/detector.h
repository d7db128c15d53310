/* Rows into events: one for one fault, from its first strange row until all has been quiet. */
#pragma once
#include "causes.h"
#include "pace.h"

static const Member Event_members[] = {
    MEMBER(Event, cause),    MEMBER(Event, start),
    MEMBER(Event, end),      MEMBER(Event, peak),
    MEMBER(Event, expected), MEMBER(Event, observed),
    MEMBER(Event, rows),     MEMBER(Event, quiet),
    MEMBER(Event, lasting),  {0},
};

typedef struct {
    double echo;                     /* how far the last event still raises the threshold */
    double signal;                   /* the one that raised the suspicion */
    double level_sum, level_rows;    /* of an event's residuals, since its level last moved */
    double former_level, returnable; /* and the rows for which a return to it is no event */
} Watching;

static const Member Watching_members[] = {
    MEMBER(Watching, signal),
    MEMBER(Watching, level_sum),
    MEMBER(Watching, level_rows),
    MEMBER(Watching, former_level),
    MEMBER(Watching, returnable),
    MEMBER(Watching, echo),
    {0},
};

typedef struct {
    Views views;
    Pace *pace;
    Watching *watching;
    Event *suspicion; /* an event that waits for its cause to show, if it has rows */
    /* The row last scored, which is often learned next. */
    Observation scored;
    double *scored_x;
    Look look;
    int has_looked;
} DetectorParts;

static void detector_lay_out(Detector *d, Layout *layout)
{
    layout->count = 0, layout->size = 0, layout->prefix = "";
    DetectorParts m = {views_lay_out(layout, d->features, d->period)};
    m.pace = STRUCTS(layout, "pace", Pace, 1);
    m.watching = STRUCTS(layout, "watching", Watching, 1);
    m.suspicion = STRUCTS(layout, "suspicion", Event, 1);
    d->events = STRUCTS(layout, "event", Event, EVENT_SLOTS);
    d->x = scratch(layout, d->features);
    m.scored_x = scratch(layout, d->features);
    d->parts = keep(layout, &m, sizeof m);
}

static void detector_start(Detector *d)
{
    DetectorParts *m = d->parts;
    normal_start(&m->views.normal);
    ridge_start(&m->views.step, 0, STEP_PRIOR);
    m->pace->time = NO_TIME, m->views.running->gain = 1;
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

INLINE double wait_until(const Pace *p, const Observation *row)
{
    return p->time == NO_TIME || isnan(row->time) ? 0 : row->time - p->time;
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
    look_at(&m->views, d->x, row, wait_until(m->pace, row), m->pace->usual_wait, &m->look);
    m->scored = *row, m->has_looked = 1;
    memcpy(m->scored_x, d->x, bytes);
    return &m->look;
}

static double detector_score(Detector *d, const Observation *row)
{
    const Pace *p = ((DetectorParts *)d->parts)->pace;
    const double timing =
        greater(stuck_score(d, p, row), score_beyond(d, wait_until(p, row), wait_allowed(p)));
    return row->is_whole ? greater(timing, look_once(d, row)->score) : timing;
}

static void open_event(Detector *d, EventSlot slot, Cause cause, Event event, Judgement *judgement)
{
    event.cause = cause;
    d->events[slot] = event, judgement->opened |= 1 << slot;
}

static void close_event(Detector *d, EventSlot slot, Judgement *judgement)
{
    if (!d->events[slot].cause) return;
    judgement->ended[slot] = d->events[slot], judgement->closed |= 1 << slot;
    d->events[slot] = (Event){0};
}

INLINE void extend_event(Event *e, double stamp, double score, double expected, double observed)
{
    e->end = stamp, e->quiet = 0;
    if (score > e->peak) e->peak = score, e->expected = expected, e->observed = observed;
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
    const double wait = wait_until(p, row);
    Event *e = d->events + SILENT_EVENT;
    if (wait > SILENT_USUAL * p->usual_wait)
        judgement->opened |= detector_wait(d, wait) << SILENT_EVENT;
    if (e->cause) e->end = row->stamp, close_event(d, SILENT_EVENT, judgement);
    learn_wait(p, wait);
    p->time = isnan(row->time) ? NO_TIME : row->time, p->stamp = row->stamp;
}

static void watch_limits(Detector *d, const Observation *row, Judgement *judgement)
{
    Event *e = d->events + LIMIT_EVENT;
    const double bound = row->y > d->above ? d->above : d->below;
    if (row->y > d->above || row->y < d->below) {
        if (e->cause && e->expected != bound) close_event(d, LIMIT_EVENT, judgement);
        if (!e->cause)
            open_event(d, LIMIT_EVENT, LIMIT_CAUSE,
                       (Event){.start = row->stamp, .expected = bound, .observed = bound},
                       judgement);
        if (fabs(row->y - bound) > fabs(e->observed - bound)) e->observed = row->y;
        e->end = row->stamp, e->quiet = 0, e->peak = greater(e->peak, judgement->score);
    } else if (e->cause && ++e->quiet >= LIMIT_QUIET_ROWS) {
        close_event(d, LIMIT_EVENT, judgement);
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
        if (!p->run++) p->run_start = row->stamp;
    } else {
        const double step = fabs(row->y - p->value), quantum = m->views.running->quantum;
        if (p->rows && (!quantum || step < quantum)) m->views.running->quantum = step;
        learn_run(p, p->run ? lesser(p->run, repeats_allowed(d, p, row)) : 0);
        p->value = row->y, p->run = 0, p->run_time = isnan(row->time) ? 0 : row->time;
    }
    p->rows++;
    if (!score) return 0;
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

/* Set what an event shows of its cause: the level or the spread that has changed. */
static void describe_change(DetectorParts *m, Event *e, const Look *look)
{
    Running *r = m->views.running;
    if (e->cause == NOISE_CAUSE) {
        e->expected = DEVIATIONS_PER_MEAN * r->usual_error;
        e->observed = DEVIATIONS_PER_MEAN * r->signal[ROUGHNESS];
    } else if (e->cause == DRIFT_CAUSE) {
        e->expected = look->expected + r->origin + r->level;
        e->observed = e->expected + latest_level(r, TELLING_SPAN / 2);
    }
}

/* A suspicion whose cause has shown opens an event, or carries on the one that is open. */
static void raise_suspicion(Detector *d, Cause cause, const Look *look, Judgement *judgement)
{
    DetectorParts *m = d->parts;
    Event *e = d->events + BEHAVIOUR_EVENT, suspicion = *m->suspicion;
    m->suspicion->rows = m->watching->level_sum = m->watching->level_rows = 0;
    /* A drift goes on through whatever is no jump. */
    if (e->cause == DRIFT_CAUSE && cause != NOISE_CAUSE && m->watching->signal != STEP_ERROR) {
        e->end = suspicion.end, e->quiet = 0, e->peak = greater(e->peak, suspicion.peak);
        return;
    }
    close_event(d, BEHAVIOUR_EVENT, judgement);
    if (d->events[LIMIT_EVENT].cause) return;
    open_event(d, BEHAVIOUR_EVENT, cause, suspicion, judgement);
    describe_change(m, e, look);
}

/* A spike that goes on was something else. A level that lasts becomes the normal one. */
static void follow_event(Detector *d, const Look *look, Judgement *judgement)
{
    DetectorParts *m = d->parts;
    Event *e = d->events + BEHAVIOUR_EVENT;
    Running *r = m->views.running;
    Watching *w = m->watching;
    if (e->cause == SPIKE_CAUSE && e->rows >= ROUGH_ROWS && !e->quiet && e->end != e->start) {
        const Cause cause = tell_cause(r, STEP_ERROR, TELLING_MOST);
        if (cause != SPIKE_CAUSE) {
            e->cause = cause == NOISE_CAUSE ? NOISE_CAUSE : SHIFT_CAUSE,
            judgement->changed |= 1 << BEHAVIOUR_EVENT;
            describe_change(m, e, look);
        }
    }
    if (e->cause == NOISE_CAUSE && e->rows == NEW_NORMAL_ROWS / 3 &&
        is_level_off(r, NEW_NORMAL_ROWS / 4)) {
        e->cause = SHIFT_CAUSE, judgement->changed |= 1 << BEHAVIOUR_EVENT;
        e->expected = look->expected + r->origin + r->level,
        e->observed = e->expected + look->residual;
    }
    if (e->cause == SPIKE_CAUSE || e->cause == STUCK_CAUSE) return;
    if (++w->level_rows > NEW_NORMAL_ROWS / 2)
        w->level_sum += e->cause == NOISE_CAUSE ? fabs(look->signal[STEP_ERROR]) : look->residual;
    if (w->level_rows < NEW_NORMAL_ROWS) return;
    const double mean = limit(w->level_sum / (NEW_NORMAL_ROWS / 2), LARGEST);
    if (e->cause == NOISE_CAUSE && mean > NOISIER * r->usual_error) {
        const double more =
            lesser(mean / greater(r->usual_error, TINY_SCALE), HUGE_FACTOR / r->gain);
        r->gain *= greater(more, 1), r->signal[ROUGHNESS] = r->usual_error, e->lasting = 1;
    } else if (e->cause != NOISE_CAUSE && !e->quiet &&
               latest_level(r, ROUGH_ROWS) * sign_of(mean) > fabs(mean) / (2 * r->gain)) {
        if (!e->lasting) w->former_level = r->level;
        set_level(&m->views, limit(r->level + mean, 4 * LARGEST));
        e->lasting = 1, w->returnable = RETURN_ROWS;
    }
    w->level_sum = w->level_rows = 0;
}

/* Whether a strange row is only back at the level from before the last lasting change. */
static int has_returned(DetectorParts *m, const Look *look)
{
    const double moved = m->views.running->level - m->watching->former_level;
    return m->watching->returnable > 0 && fabs(look->residual + moved) < fabs(moved) * RETURN_SHARE;
}

static void watch_behaviour(Detector *d, const Observation *row, const Look *look,
                            Judgement *judgement)
{
    DetectorParts *m = d->parts;
    Running *r = m->views.running;
    Event *e = d->events + BEHAVIOUR_EVENT, *suspicion = m->suspicion;
    const int may_be_another = e->cause == SPIKE_CAUSE && look->surprised <= VALUE;
    const int is_fresh = e->cause && e->quiet < (may_be_another ? SPIKE_QUIET_ROWS : QUIET_ROWS);
    const double lasting = greater(d->threshold - HYSTERESIS, lesser(d->threshold, LEAST_STRANGE));
    const double opening = d->threshold + (e->cause ? 0 : m->watching->echo);
    const int is_strange = look->score > (is_fresh || suspicion->rows ? lasting : opening);
    m->watching->echo = e->cause ? clamp(e->peak - d->threshold, 0, ECHO_MOST)
                                 : flushed(m->watching->echo * (1 - 1 / ECHO_ROWS));
    const double expected =
        row->y - look->signal[look->surprised == STEP_ERROR ? STEP_ERROR : RESIDUAL];
    e->rows += e->cause > 0, e->quiet += e->cause > 0;
    if (is_strange && is_fresh) {
        const int keeps_its_figures = e->cause != SPIKE_CAUSE && e->cause != SHIFT_CAUSE;
        /* A spike is over while the running means still show it. */
        const int is_over = e->cause == SPIKE_CAUSE &&
                            fabs(look->signal[RESIDUAL]) < JUMP_ERRORS * r->usual_residual;
        extend_event(e, is_over ? e->end : row->stamp, is_over ? 0 : look->score,
                     keeps_its_figures ? e->expected : expected,
                     keeps_its_figures ? e->observed : row->y);
    } else if (is_strange || suspicion->rows) {
        if (!suspicion->rows) {
            /* One row far out also moves the running means. */
            const int has_jumped = fabs(look->signal[STEP_ERROR]) > JUMP_ERRORS * r->usual_error;
            *suspicion = (Event){.start = row->stamp};
            m->watching->signal = has_jumped ? STEP_ERROR : look->surprised;
        }
        const int is_off =
            look->surprised <= VALUE || m->watching->signal > VALUE || !suspicion->rows;
        if (is_strange && is_off)
            extend_event(suspicion, row->stamp, look->score, expected, row->y);
        if (!suspicion->rows++ && is_sure_spike(r, look))
            raise_suspicion(d, SPIKE_CAUSE, look, judgement);
    }
    /* A level that holds far off will be taken up whole. Learning it meanwhile would only blunt
     * the views, and so would learning noise. */
    const int is_shifted = is_strange && e->cause && e->rows > 2 && holds_far_off(r, look);
    views_follow(&m->views, row, look, m->pace->usual_wait);
    if (!is_shifted) views_fit(&m->views, d->x, look);
    if (!is_shifted && (e->cause != NOISE_CAUSE || e->lasting))
        views_accustom(&m->views, row, look);
    /* A run that is already longer than any before will tell by itself whether it is stuck. */
    const int may_stick = m->pace->run > longest_run_at(m->pace, row->y) + 1 && row->y != 0;
    if (suspicion->rows >= (may_stick ? TELLING_SPAN : TELLING_FEWEST)) {
        const Cause cause = tell_cause(r, (int)clamp(m->watching->signal, 0, SIGNALS),
                                       (int)lesser(suspicion->rows, TELLING_MOST));
        if (cause) raise_suspicion(d, cause, look, judgement);
    }
    if (!e->cause) return;
    follow_event(d, look, judgement);
    if (e->quiet >= (e->cause == DRIFT_CAUSE ? DRIFT_QUIET_ROWS : QUIET_ROWS))
        close_event(d, BEHAVIOUR_EVENT, judgement);
}

static void detector_learn(Detector *d, const Observation *row, Judgement *judgement)
{
    DetectorParts *m = d->parts;
    Watching *w = m->watching;
    const Look *look = row->is_whole ? look_once(d, row) : NULL;
    if (look && look->score > d->threshold && has_returned(m, look)) {
        set_level(&m->views, w->former_level);
        w->returnable = m->has_looked = 0;
        d->events[BEHAVIOUR_EVENT].lasting = m->suspicion->rows = 0;
    }
    w->returnable = greater(w->returnable - 1, 0);
    judgement->opened = judgement->changed = judgement->closed = 0;
    judgement->score = detector_score(d, row);
    watch_silence(d, m->pace, row, judgement);
    watch_limits(d, row, judgement);
    if (!watch_repeats(d, m->pace, row, look, judgement) && look)
        watch_behaviour(d, row, look, judgement);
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
