/* A machine's rows into forecasts, scores and events. */
#pragma once
#include "alarms/events.h"
#include "relations.h"
#include "sensors.h"

typedef struct {
    double rows, learned;
    double span_rows, unsettled; /* since the views, and the relations, were settled */
    double strange;    /* rows in events, less some of those between */
    double relearning, relearned; /* rows of a new normal that are left, and that have been */
    double peak, recent_peak; /* of the open event's shares: until lately, and since */
    double jumped;            /* it began within one row */
    double quick_peak, is_noisy; /* its quick views' highest share; and whether it is noise */
    double had_wild, wild_until; /* the last row had a wild error; the event's last such */
} MachineCounts;
MEMBERS(MachineCounts, rows, learned, span_rows, unsettled, strange, relearning, relearned, peak,
        recent_peak, jumped, quick_peak, is_noisy, had_wild, wild_until);

typedef struct {
    MachineCounts *counts;
    Relations relations;
    Sensor *sensors;
    SensorViews *views;
    Pace *paces;   /* each sensor's repeats, and then the waits between rows */
    double *first; /* the first rows */
    double *values, *floors, *errors, *scores; /* the last are the errors in deviations */
} MachineParts;

static void machine_lay_out(Machine *m, Layout *layout)
{
    const ptrdiff_t n = m->sensors;
    begin_layout(layout);
    MachineParts p = {STRUCTS(layout, "machine", MachineCounts, 1), relations_lay_out(layout, n)};
    p.sensors = STRUCTS(layout, "sensor", Sensor, n);
    p.views = STRUCTS(layout, "views", SensorViews, n);
    p.paces = STRUCTS(layout, "pace", Pace, n + 1);
    p.first = field(layout, "first", FIRST_ROWS * n);
    m->events = STRUCTS(layout, "event", Event, EVENT_SLOTS);
    p.values = scratch(layout, n), p.floors = scratch(layout, n);
    p.errors = scratch(layout, ERROR_KINDS * n), p.scores = scratch(layout, ERROR_KINDS * n);
    m->means = scratch(layout, n), m->deviations = scratch(layout, n);
    m->parts = keep(layout, &p, sizeof p);
}

static void machine_start(Machine *m) { relations_start(&((MachineParts *)m->parts)->relations); }

static int machine_sound(const Machine *m)
{
    const MachineCounts *c = ((MachineParts *)m->parts)->counts;
    for (int k = 0; k < EVENT_SLOTS; k++)
        if (m->events[k].cause < 0 || m->events[k].cause > LIMIT_CAUSE) return 0;
    return c->rows >= 0 && c->learned >= 0;
}

static void settle_relations(Machine *m)
{
    MachineParts *p = m->parts;
    for (ptrdiff_t i = 0; i < m->sensors; i++) p->floors[i] = least_variance(p->sensors + i);
    relations_settle(&p->relations, p->floors);
    p->counts->unsettled = 0;
}

static void learn_first_rows(Machine *m)
{
    MachineParts *p = m->parts;
    Relations *r = &p->relations;
    for (int k = 0; k < FIRST_ROWS; k++) {
        for (ptrdiff_t i = 0; i < m->sensors; i++) {
            const double value = p->first[FIRST_ROWS * i + k];
            r->row[r->lags + i] = value == NO_TIME ? 0 : value - p->sensors[i].origin;
        }
        if (k >= 2) relations_learn(r, 1);
        relations_advance(r);
    }
    settle_relations(m);
}

/* Fills `values`, with NaN where the others must stand in. Returns whether there is any such. */
static int take_readings(Machine *m, const double *y, double stamp)
{
    MachineParts *p = m->parts;
    Relations *r = &p->relations;
    int lacks_some = 0;
    for (ptrdiff_t i = 0; i < m->sensors; i++) {
        Sensor *s = p->sensors + i;
        Pace *repeats = p->paces + i;
        const int is_held = s->readings && ++s->missed <= HELD_GAPS * s->usual_gap;
        if (!isnan(y[i])) {
            const double step = fabs(y[i] - s->value);
            if (!s->readings) {
                s->origin = y[i];
                s->usual_gap = p->counts->rows < FIRST_ROWS ? 1 : 0;
                s->began = p->counts->learned;
                if (s->began > RELEARNED_ROWS) {
                    relations_discount(r);
                    p->counts->relearning = RELEARNED_ROWS;
                    p->counts->relearned = 0;
                }
            } else if (step && (!s->quantum || step < s->quantum)) {
                s->quantum = step;
            }
            if (s->readings && !step && !repeats->run++) repeats->run_start = stamp;
            if (step) learn_run(repeats), repeats->value = y[i];
            const double gap = lesser(s->missed, s->readings > 2 ? 3 * s->usual_gap + 1 : DBL_MAX);
            follow(&s->usual_gap, greater(gap, 1), 20, s->readings);
            s->value = y[i], s->readings++, s->missed = 0, repeats->rows++;
            /* Back from a dropout, it has no past to be judged by. */
            if (!is_held) r->row[1 + i] = r->row[1 + r->n + i] = y[i] - s->origin;
        }
        p->values[i] = is_held || !isnan(y[i]) ? s->value - s->origin : NAN;
        lacks_some |= isnan(p->values[i]);
    }
    return lacks_some;
}

/* Sets the record's values, and returns the highest share of its level that a view has reached. */
static double look_at_row(Machine *m, const double *y, int *has_jumped)
{
    MachineParts *p = m->parts;
    const Relations *r = &p->relations;
    double highest = 0, wildest[ERROR_KINDS] = {WILDEST, WILDEST, WILDEST};
    for (ptrdiff_t i = 0; i < m->sensors; i++) {
        const Sensor *s = p->sensors + i;
        double *error = p->errors + ERROR_KINDS * i, *z = p->scores + ERROR_KINDS * i;
        error[GIVEN_ALL] = departure_of(r, &r->moving, i);
        error[GIVEN_PAST] = limit(r->moving.values[i], LARGEST);
        error[GIVEN_OTHERS] = departure_of(r, &r->still, i);
        m->means[i] = s->origin + r->moving.centres[i] + r->moving.values[i] - error[GIVEN_ALL];
        m->deviations[i] = s->judged < 5 ? NAN : sqrt(s->variances[0] * (1 + 4 / s->judged));
        if (!s->readings || !is_finite(m->means[i])) m->means[i] = NAN;
        for (int k = 0; !isnan(y[i]) && s->judged >= 5 && k < ERROR_KINDS; k++) {
            z[k] = limit(error[k] / sqrt(s->variances[k] + least_variance(s)), LARGEST);
            wildest[k] = greater(wildest[k], fabs(z[k]));
        }
    }
    /* A wild row is scaled down as a whole, which keeps its culprit ahead of the others. */
    for (int k = 0; k < ERROR_KINDS; k++) wildest[k] = WILDEST / wildest[k];
    for (ptrdiff_t i = 0; i < m->sensors; i++) {
        const Sensor *s = p->sensors + i;
        double z[ERROR_KINDS + 1];
        if (isnan(y[i]) || s->judged < 5) continue;
        for (int k = 0; k < ERROR_KINDS; k++) z[k] = p->scores[ERROR_KINDS * i + k] * wildest[k];
        /* The size of a Gaussian error, standardised. */
        z[ERROR_SIZE] = (fabs(z[GIVEN_ALL]) - 0.8) / 0.6;
        const double share = views_look(p->views + i, z);
        if (i < m->watched && s->judged >= 8) highest = greater(highest, share);
        *has_jumped |= fabs(z[GIVEN_ALL]) > VIEW_DEVIATIONS[GIVEN_ALL];
    }
    return highest;
}

/* The robust loss. A row with an error beyond WILDEST deviations has no weight, and the sensor's
 * previous value stands in as its lag. A second such row is more likely a step, so the lag moves
 * that far towards it. Returns whether any error is so large. */
static int set_lags(Machine *m, int is_doubted)
{
    MachineParts *p = m->parts;
    Relations *r = &p->relations;
    const int is_step = p->counts->had_wild && !is_doubted;
    int has_wild = 0;
    for (ptrdiff_t i = 0; i < m->sensors; i++) {
        const double reach = WILDEST * (m->deviations[i] + p->sensors[i].quantum);
        const double error = p->errors[ERROR_KINDS * i + GIVEN_ALL];
        double value = r->moving.centres[i] + r->moving.values[i];
        if (fabs(error) > reach && !p->counts->relearning) {
            const double nearer = r->moving.centres[i] + limit(r->moving.values[i], reach);
            value = is_step ? nearer : r->row[1 + i];
            has_wild = 1;
        }
        r->row[r->lags + i] = acceptable(value) ? value : 0;
    }
    p->counts->had_wild = has_wild;
    return has_wild;
}

static void learn_row_of(Machine *m, const double *y, int is_ordinary)
{
    MachineParts *p = m->parts;
    MachineCounts *c = p->counts;
    double read = 0, youngest = c->learned;
    for (ptrdiff_t i = 0; i < m->sensors; i++) {
        Sensor *s = p->sensors + i;
        if (!s->readings) continue;
        read++;
        youngest = lesser(youngest, c->learned - s->began);
        const double span = clamp(s->judged / 2, 8, c->relearning ? 30 : MACHINE_MEMORY);
        s->judged += !isnan(y[i]);
        for (int k = 0; !isnan(y[i]) && k < ERROR_KINDS; k++)
            follow(s->variances + k, square(p->errors[ERROR_KINDS * i + k]), span, s->judged);
    }
    relations_learn(&p->relations, c->learned > MACHINE_MEMORY ? 1 - 1 / MACHINE_MEMORY : 1);
    if (++c->unsettled >= lesser(greater(2 * read, 16), youngest / 8))
        settle_relations(m);
    c->relearning = greater(c->relearning - 1, 0);
    if (c->relearning || !is_ordinary) return;
    const int is_due = ++c->span_rows >= clamp(c->learned++ / 4, 8, SETTLING_SPAN);
    for (ptrdiff_t i = 0; i < m->sensors; i++) {
        /* A variance from a few errors may be far too small, which would set false records. */
        if (p->sensors[i].judged >= FIRST_ROWS) views_note(p->views + i);
        const double age = p->sensors[i].readings ? c->learned - p->sensors[i].began : 0;
        if (is_due && age >= c->span_rows) views_settle(p->views + i, c->span_rows, age);
    }
    if (is_due) c->span_rows = 0;
}

#include "faults.h"

static void machine_learn(Machine *m, const double *y, const Observation *row, Judgement *judgement)
{
    MachineParts *p = m->parts;
    Relations *r = &p->relations;
    MachineCounts *c = p->counts;
    judgement->score = judgement->opened = judgement->changed = judgement->closed = 0;
    if (m->rarity) m->threshold = threshold_for(p->paces + m->sensors, m->rarity);
    const int is_young = c->rows < FIRST_ROWS;
    for (ptrdiff_t i = 0; is_young && i < m->sensors; i++) m->means[i] = m->deviations[i] = NAN;
    if (is_young && row->use == DOUBTED_ROW) return;
    const int lacks_some = take_readings(m, y, row->stamp);
    if (is_young) {
        for (ptrdiff_t i = 0; i < m->sensors; i++) {
            const Sensor *s = p->sensors + i;
            p->first[FIRST_ROWS * i + (int)c->rows] = s->readings ? s->value : NO_TIME;
        }
        if (++c->rows == FIRST_ROWS) learn_first_rows(m);
        return;
    }
    int has_jumped = 0;
    relations_weigh(r, p->values, lacks_some);
    double share = look_at_row(m, y, &has_jumped);
    if (c->relearning) { /* for as long as the old state shows through */
        if (++c->relearned < 3 * MACHINE_MEMORY && share > LASTING_SHARE)
            c->relearning = RELEARNED_ROWS;
        share = 0;
    }
    judgement->score = ALARMING_SCORE * square(share);
    const int has_wild = set_lags(m, row->use == DOUBTED_ROW);
    const int is_watched = row->use == PLAIN_ROW || row->use == DOUBTED_ROW;
    if (m->raises_events && is_watched) watch_machine(m, row, has_jumped, judgement);
    const int is_ordinary = m->raises_events ? !m->events[BEHAVIOUR_EVENT].cause : share < 3;
    /* A mild fault may be the model's own, which would only get worse if it stopped learning. */
    if (row->use == PLAIN_ROW && !has_wild && (is_ordinary || share < MILD_SHARE))
        learn_row_of(m, y, is_ordinary);
    relations_advance(r);
    c->rows++;
}

static void machine_take_over(Machine *m, const Machine *former)
{
    MachineParts *p = m->parts;
    const MachineParts *old = former->parts;
    const ptrdiff_t n = former->sensors;
    *p->counts = *old->counts;
    memcpy(p->sensors, old->sensors, n * sizeof(Sensor));
    memcpy(p->views, old->views, n * sizeof(SensorViews));
    memcpy(p->paces, old->paces, n * sizeof(Pace));
    p->paces[m->sensors] = old->paces[n];
    memcpy(m->events, former->events, EVENT_SLOTS * sizeof(Event));
    for (ptrdiff_t k = 0; k < FIRST_ROWS * m->sensors; k++)
        p->first[k] = k < FIRST_ROWS * n ? old->first[k] : NO_TIME;
    relations_take_over(&p->relations, &old->relations);
    if (p->counts->rows >= FIRST_ROWS) settle_relations(m);
}

static void machine_blame(const Machine *m, int is_fresh, double *out)
{
    const MachineParts *p = m->parts;
    for (ptrdiff_t i = 0; i < m->sensors; i++, out += BLAME_PARTS) {
        if (is_fresh) describe_sensor(m, i, 1);
        const Sensor *s = p->sensors + i;
        out[0] = is_fresh ? evidence_of(m, i, 1) : s->blame;
        const int is_noisy = p->counts->is_noisy && !is_fresh;
        out[1] = is_noisy ? s->usual_spread : s->expected;
        out[2] = is_noisy ? s->spread : s->observed, out[3] = is_sensor_silent(s);
    }
}

static const struct MachineEngine MACHINE = {
    .lay_out = machine_lay_out,
    .start = machine_start,
    .sound = machine_sound,
    .learn = machine_learn,
    .wait = machine_wait,
    .take_over = machine_take_over,
    .blame = machine_blame,
};
