/* A single signal's rows into the watch. A model that adapts fast learns a fault and hides it, so
 * a slow one leaves a residual, and a quick one predicts that from its last values. */
#pragma once
#include "limits.h"
#include "normal.h"

typedef struct {
    double count;
    double origin, level;            /* the first reading, and the shifts that have become normal */
    double former_level, returnable; /* and the rows for which a return to that is no event */
    double latest[3], expected;      /* the last rows' residuals, held; and the last expectation */
} Running;
MEMBERS(Running, count, origin, level, former_level, returnable, latest, expected);

typedef struct {
    Watch watch;
    Running *running;
    Normal normal;
    Ridges step;
    /* Of the row last looked at, which is often learned next. */
    double expected, scaling, step_row[TILE], unit;
    Observation looked;
    double *looked_x;
    int has_looked;
} DetectorParts;

static void detector_lay_out(Detector *d, Layout *layout)
{
    static const char *const names[] = {"step.diagonal", "step.target", "step.upper"};
    begin_layout(layout);
    DetectorParts m = {watch_lay_out(layout, 1, d->period)};
    m.running = STRUCTS(layout, "running", Running, 1);
    m.normal = normal_lay_out(layout, d->features, d->period);
    m.step = ridges_lay_out(layout, names, TILE, 1);
    d->events = m.watch.events;
    d->x = scratch(layout, d->features);
    m.looked_x = scratch(layout, d->features);
    d->parts = keep(layout, &m, sizeof m);
}

static void detector_start(Detector *d)
{
    DetectorParts *m = d->parts;
    normal_start(&m->normal);
    ridge_start(&m->step, 0, STEP_PRIOR);
}

static int detector_sound(const Detector *d)
{
    const DetectorParts *m = d->parts;
    return watch_sound(&m->watch) && ridges_sound(&m->normal.fit, 1) && ridges_sound(&m->step, 1);
}

/* 0 for rows with no times. */
INLINE double season_rows(const DetectorParts *m)
{
    const double wait = waits_of(&m->watch)->usual_wait;
    return wait > 0 ? lesser(m->normal.period / wait, HUGE_FACTOR) : 0;
}

/* What the quick regression expects of the residual. */
INLINE double expect_step(DetectorParts *m, int is_next)
{
    const Running *r = m->running;
    const Tails *t = m->watch.tails;
    const double *means = m->watch.views->means, gain = 1 + t->gain;
    const double seasonal = m->normal.features || !is_next ? 0 : 1;
    double *term = m->step_row;
    m->unit = greater(greater(t->usual_error * gain, 1e-5 * t->usual[RESIDUAL_1]), TINY_SCALE);
    memcpy(term, r->latest, sizeof r->latest);
    term[3] = gain * means[RESIDUAL_12];
    term[4] = gain * means[RESIDUAL_48];
    /* These can undo a season that is not there. */
    term[5] = seasonal * (m->expected - r->expected);
    term[6] = seasonal * (m->expected - means[UP_12]);
    term[7] = 0;
    for (int k = 0; k < TILE; k++) term[k] = limit(term[k] / m->unit, 1e6);
    Factor f = ridge_at(&m->step, 0);
    memset(f.p, 0, TILE * sizeof(double)); /* which a row of zeros would leave as it was */
    f.n = TILE;
    factor_solve(&f, term);
    return f.mean * m->unit;
}

/* A row that lacks its features can only be stuck. */
static void sight_row(Detector *d, const Observation *row)
{
    DetectorParts *m = d->parts;
    const Running *r = m->running;
    double *inputs = m->watch.sights->inputs;
    m->watch.sights->y = row->y;
    const double value = row->y - (r->count ? r->origin : row->y) - r->level;
    m->expected = normal_expect(&m->normal, d->x, row->clock);
    /* Features far from those that it knows make the regression unsure, not the row strange. */
    m->scaling = m->normal.features ? 1 / sqrt(1 + m->normal.leverage) : 1;
    inputs[RESIDUAL] = (value - m->expected) * m->scaling;
    inputs[OWN_ERROR] = inputs[RESIDUAL] - expect_step(m, !is_after_gap(&m->watch, row));
    inputs[JOINT_ERROR] = inputs[OWN_ERROR];
    /* With features, a value is nothing without them. */
    inputs[VALUE] = m->normal.features ? inputs[RESIDUAL] : value;
}

static void set_threshold(Detector *d)
{
    DetectorParts *m = d->parts;
    if (d->rarity) d->threshold = threshold_for(waits_of(&m->watch), d->rarity);
    m->watch.threshold = d->threshold;
}

static void look_once(Detector *d, const Observation *row)
{
    DetectorParts *m = d->parts;
    Watch *w = &m->watch;
    const Observation *last = &m->looked;
    const size_t bytes = d->features * sizeof(double);
    if (m->has_looked && row->y == last->y && row->wait == last->wait && row->use == last->use
        && !memcmp(&row->clock, &last->clock, sizeof(double)) && !memcmp(d->x, m->looked_x, bytes))
        return;
    const double season = season_rows(m);
    /* A change must last a season to be normal, but no longer than the stream did before it. */
    w->patience = lesser(season, w->tails->rows);
    w->season_rows = season;
    sight_row(d, row);
    watch_look(w, row);
    m->looked = *row;
    m->has_looked = 1;
    memcpy(m->looked_x, d->x, bytes);
}

static double detector_score(Detector *d, const Observation *row)
{
    Watch *w = &((DetectorParts *)d->parts)->watch;
    set_threshold(d);
    const double late = score_beyond(w, row->wait, wait_allowed(waits_of(w)));
    if (!row->is_whole || isnan(row->y)) return late;
    look_once(d, row);
    return greater(late, greater(w->score, w->stuck_score));
}

static int detector_wait(Detector *d, double waited)
{
    Judgement unread = {0};
    set_threshold(d);
    return watch_wait(&((DetectorParts *)d->parts)->watch, waited, &unread);
}

static void learn_regressions(Detector *d)
{
    DetectorParts *m = d->parts;
    const Running *r = m->running;
    const Tails *t = m->watch.tails;
    const double *inputs = m->watch.sights->inputs, gain = 1 + t->gain;
    const double residual = gain * held_error(t, RESIDUAL_1, inputs[RESIDUAL] / gain);
    normal_learn(&m->normal, d->x, limit(residual / m->scaling, LARGEST), season_rows(m), r->count);
    Factor f = ridge_at(&m->step, 0);
    const double error = gain * held_error(t, OWN_1, inputs[OWN_ERROR] / gain);
    const double target = dot(f.p, f.target, TILE) + limit(error / m->unit, 1e6);
    f.n = TILE;
    if (r->count > TILE) factor_update(&f, m->step_row, target, 1);
    const int64_t count = as_index(r->count);
    if (count % TAIL_BLOCK_ROWS == 0)
        ridge_forget(&m->step, 0, TAIL_BLOCK_ROWS / LASTING_ROWS, STEP_PRIOR,
                     count / TAIL_BLOCK_ROWS);
}

/* From now on, readings are expected at this level. */
static void set_level(DetectorParts *m, double level)
{
    Watch *w = &m->watch;
    const double change = level - m->running->level;
    m->running->level = level;
    memset(m->running->latest, 0, sizeof m->running->latest);
    for (int k = 0; k < RECENT_ROWS; k++) w->pasts->residuals[k] -= change;
    w->views->means[UP_1] -= change;
    w->views->least = w->views->former_least = w->views->means[UP_1];
    views_calm(w->views, w->tails);
    w->counts->standing_rows = 0;
    m->has_looked = 0;
}

static void accept_level(DetectorParts *m)
{
    Running *r = m->running;
    const double change = m->watch.pasts->standing[RESIDUAL] / m->scaling;
    if (fabs(change) < m->watch.tails->high[RESIDUAL_12] * (1 + m->watch.tails->gain)) return;
    if (r->returnable <= 0) r->former_level = r->level;
    set_level(m, limit(r->level + change, 4 * LARGEST));
    r->returnable = RETURN_ROWS + m->watch.patience;
}

/* Whether a strange row is only back at the level from before the last lasting change. */
INLINE int has_returned(const DetectorParts *m)
{
    const Running *r = m->running;
    const double moved = r->level - r->former_level;
    const double left = m->watch.sights->inputs[RESIDUAL] / m->scaling + moved;
    return r->returnable > 0 && m->watch.score > LEAST_STRANGE && fabs(left) < 0.4 * fabs(moved);
}

static void take_row(Detector *d, const Observation *row, Judgement *judgement)
{
    DetectorParts *m = d->parts;
    Watch *w = &m->watch;
    Running *r = m->running;
    if (row->use == BELIEVED_ROW) sight_row(d, row); /* the watch had it when it was doubted */
    else watch_take(w, row, judgement);
    if (row->use == DOUBTED_ROW || (w->paces->run && is_sensor_stuck(w, 0))) return;
    if (!r->count++) r->origin = row->y;
    if (watch_is_clear(w)) learn_regressions(d);
    const double gain = 1 + w->tails->gain;
    memmove(r->latest + 1, r->latest, 2 * sizeof(double));
    r->latest[0] = gain * held_error(w->tails, RESIDUAL_1, w->sights->inputs[RESIDUAL] / gain);
    r->expected = m->expected;
    r->returnable = greater(r->returnable - 1, 0);
    if (w->accepted && row->use != BELIEVED_ROW) accept_level(m);
}

static void detector_learn(Detector *d, const Observation *row, Judgement *judgement)
{
    DetectorParts *m = d->parts;
    Watch *w = &m->watch;
    const int is_taken = row->use <= DOUBTED_ROW;
    start_judgement(judgement);
    if (row->use < MISSING_ROW) judgement->score = detector_score(d, row);
    else set_threshold(d);
    if (is_taken && row->is_whole && has_returned(m)) {
        set_level(m, m->running->former_level);
        m->running->returnable = 0;
        judgement->score = detector_score(d, row);
    }
    watch_wait(w, row->wait, judgement);
    if (row->use != WAITING_ROW && (row->use != DOUBTED_ROW || row->wait)) {
        watch_arrival(w, row, judgement);
        if (is_taken) note_switch(waits_of(w), w->paces, row->y);
    }
    watch_limits(d, w, row, judgement);
    if (is_taken && row->is_whole) {
        take_row(d, row, judgement);
    } else if (row->use == PLAIN_ROW) { /* it lacks a feature, so it can only be stuck */
        *w->sights = (Sight){row->y};
        track_repeats(w, row, judgement);
    }
    m->has_looked = 0;
}

static const struct DetectorEngine DETECTOR = {
    .lay_out = detector_lay_out,
    .start = detector_start,
    .sound = detector_sound,
    .score = detector_score,
    .learn = detector_learn,
    .wait = detector_wait,
};
