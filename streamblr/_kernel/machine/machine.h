/* A machine's rows into forecasts, scores and events. */
#pragma once
#include "clock.h"
#include "relations.h"
#include "sensors.h"

typedef struct {
    double rows, learned;
    double unsettled;  /* the rows since the relations were settled */
    double relearning; /* the rows that are left before a late sensor is judged */
    double had_wild;   /* the last row had a wild error */
    double lacking, steady_rows; /* the sensors that the others stand in for, and since when */
} MachineCounts;
MEMBERS(MachineCounts, rows, learned, unsettled, relearning, had_wild, lacking, steady_rows);

typedef struct {
    Watch watch;
    MachineCounts *counts;
    Relations relations;
    Sensor *sensors;
    double *first; /* the first rows */
    double *values, *floors, *errors;
} MachineParts;

static void machine_lay_out(Machine *m, Layout *layout)
{
    const ptrdiff_t n = m->sensors;
    begin_layout(layout);
    MachineParts p = {watch_lay_out(layout, m->watched, SECONDS_A_DAY)};
    p.counts = STRUCTS(layout, "machine", MachineCounts, 1);
    p.relations = relations_lay_out(layout, n);
    p.sensors = STRUCTS(layout, "sensor", Sensor, n);
    p.first = field(layout, "first", FIRST_ROWS * n);
    p.values = scratch(layout, n);
    p.floors = scratch(layout, n);
    p.errors = scratch(layout, n);
    m->events = p.watch.events;
    m->means = scratch(layout, n);
    m->deviations = scratch(layout, n);
    m->parts = keep(layout, &p, sizeof p);
}

static void machine_start(Machine *m) { relations_start(&((MachineParts *)m->parts)->relations); }

static int machine_sound(const Machine *m)
{
    const MachineParts *p = m->parts;
    return watch_sound(&p->watch) && p->counts->rows >= 0 && p->counts->learned >= 0;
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

static void welcome_sensor(MachineParts *p, Sensor *s, double y)
{
    s->origin = y;
    s->usual_gap = p->counts->rows < FIRST_ROWS ? 1 : 0;
    s->began = p->counts->learned;
    if (s->began <= LEAST_PATIENCE) return;
    relations_discount(&p->relations);
    p->counts->relearning = LEAST_PATIENCE;
}

/* Fills `values`, with NaN where the others must stand in. Returns how many are such.
 * A doubted row leaves the sensors as they were. */
static int take_readings(Machine *m, const double *y, int is_doubted)
{
    MachineParts *p = m->parts;
    Relations *r = &p->relations;
    int lacking = 0;
    for (ptrdiff_t i = 0; i < m->sensors; i++) {
        Sensor *s = p->sensors + i;
        const int is_read = !isnan(y[i]);
        const int is_held = s->readings && (s->missed += !is_doubted) <= HELD_GAPS * s->usual_gap;
        const int repeats = i < m->watched && (!is_read || y[i] == p->watch.paces[i].value);
        const int is_stuck = repeats && is_sensor_stuck(&p->watch, i);
        if (is_read && !is_doubted) {
            if (!s->readings) welcome_sensor(p, s, y[i]);
            sensor_read(s, y[i]);
            /* Back from a dropout, it has no past to be judged by. */
            if (!is_held) r->row[1 + i] = r->row[1 + r->n + i] = y[i] - s->origin;
        }
        const int is_known = s->readings && (is_held || is_read) && !is_stuck;
        p->values[i] = is_known ? (is_read ? y[i] : s->value) - s->origin : NAN;
        lacking += !is_known;
    }
    return lacking;
}

/* Another sensor's wild value may imply anything, so what is expected stays near its range. */
INLINE double plausible_error(const Watch *w, ptrdiff_t i, double error)
{
    const Past *past = w->pasts + i;
    const double y = w->sights[i].y, range = past->high - past->low;
    return w->tails[i].rows > 2 ? clamp(error, y - past->high - range, y - past->low + range)
                                : error;
}

/* Sets the record's values, and the watch's sights. */
static void sight_sensors(Machine *m, const double *y)
{
    MachineParts *p = m->parts;
    const Relations *r = &p->relations;
    for (ptrdiff_t i = 0; i < m->sensors; i++) {
        const Sensor *s = p->sensors + i;
        p->errors[i] = departure_of(r, &r->moving, i);
        m->means[i] = s->origin + r->moving.centres[i] + r->moving.values[i] - p->errors[i];
        m->deviations[i] = s->judged < 5 ? NAN : sqrt(s->variance * (1 + 4 / s->judged));
        if (!s->readings || !is_finite(m->means[i])) m->means[i] = NAN;
        if (i >= m->watched) continue;
        Sight *sight = p->watch.sights + i;
        const double imputed = isnan(p->values[i]) ? y[i] - m->means[i] : 0;
        sight->y = y[i];
        const double residual = departure_of(r, &r->still, i) + (is_finite(imputed) ? imputed : 0);
        sight->inputs[OWN_ERROR] =
            plausible_error(&p->watch, i, limit(r->moving.values[i], LARGEST));
        sight->inputs[JOINT_ERROR] = plausible_error(&p->watch, i, p->errors[i]);
        sight->inputs[RESIDUAL] = plausible_error(&p->watch, i, residual);
        sight->inputs[VALUE] = y[i] - s->origin;
    }
}

/* The robust loss. A row with an error beyond WILDEST deviations has no weight, and the sensor's
 * previous value stands in as its lag. A second such row is more likely a step, so the lag moves
 * that far towards it. Returns whether any error is so large. */
static int set_lags(Machine *m, int is_doubted, int is_relearning)
{
    MachineParts *p = m->parts;
    Relations *r = &p->relations;
    const int is_step = p->counts->had_wild && !is_doubted;
    int has_wild = 0;
    for (ptrdiff_t i = 0; i < m->sensors; i++) {
        const double reach = WILDEST * (m->deviations[i] + p->sensors[i].quantum);
        const double error = p->errors[i];
        double value = r->moving.centres[i] + r->moving.values[i];
        if (fabs(error) > reach && !is_relearning) {
            const double nearer = r->moving.centres[i] + limit(r->moving.values[i], reach);
            value = is_step ? nearer : r->row[1 + i];
            has_wild = 1;
        }
        r->row[r->lags + i] = acceptable(value) ? value : 0;
    }
    p->counts->had_wild = has_wild;
    return has_wild;
}

static void learn_row_of(Machine *m, const double *y, int is_relearning)
{
    MachineParts *p = m->parts;
    MachineCounts *c = p->counts;
    double read = 0, youngest = c->learned++;
    for (ptrdiff_t i = 0; i < m->sensors; i++) {
        Sensor *s = p->sensors + i;
        if (!s->readings) continue;
        read++;
        youngest = lesser(youngest, c->learned - s->began);
        if (isnan(y[i]) || isnan(p->values[i])) continue;
        const double span = clamp(s->judged / 2, 8, is_relearning ? 30 : LASTING_ROWS);
        follow(&s->variance, square(p->errors[i]), span, ++s->judged);
    }
    relations_learn(&p->relations, c->learned > LASTING_ROWS ? 1 - 1 / LASTING_ROWS : 1);
    if (++c->unsettled >= lesser(greater(2 * read, 16), youngest / 8)) settle_relations(m);
}

static void keep_first_row(Machine *m)
{
    MachineParts *p = m->parts;
    for (ptrdiff_t i = 0; i < m->sensors; i++) {
        const Sensor *s = p->sensors + i;
        p->first[FIRST_ROWS * i + (int)p->counts->rows] = s->readings ? s->value : NO_TIME;
    }
    if (++p->counts->rows == FIRST_ROWS) learn_first_rows(m);
}

static void prepare_watch(Machine *m)
{
    MachineParts *p = m->parts;
    Watch *w = &p->watch;
    const double wait = waits_of(w)->usual_wait, day = wait > 0 ? SECONDS_A_DAY / wait : 0;
    if (m->rarity) m->threshold = threshold_for(waits_of(w), m->rarity);
    w->threshold = m->threshold;
    w->patience = day ? lesser(NORMAL_DAYS * day, p->counts->learned) : p->counts->learned;
    w->season_rows = day;
}

static void machine_learn(Machine *m, const double *y, const Observation *row, Judgement *judgement)
{
    MachineParts *p = m->parts;
    MachineCounts *c = p->counts;
    Watch *w = &p->watch;
    start_judgement(judgement);
    prepare_watch(m);
    const int is_young = c->rows < FIRST_ROWS;
    for (ptrdiff_t i = 0; is_young && i < m->sensors; i++) m->means[i] = m->deviations[i] = NAN;
    if (is_young && row->use == DOUBTED_ROW) return;
    const int lacking = take_readings(m, y, row->use == DOUBTED_ROW);
    if (is_young) {
        keep_first_row(m);
        return;
    }
    /* What the others imply of a sensor changes when one of them goes for long, or comes back. */
    if (lacking != c->lacking && c->steady_rows > SETTLED_ROWS) w->counts->excused = SPIKE_ROWS;
    c->steady_rows = lacking == c->lacking ? c->steady_rows + 1 : 0;
    c->lacking = lacking;
    relations_weigh(&p->relations, p->values, lacking > 0);
    sight_sensors(m, y);
    if (!c->relearning) {
        watch_look(w, row);
        judgement->score = greater(w->score, w->stuck_score);
    }
    const int is_watched = (row->use == PLAIN_ROW || row->use == DOUBTED_ROW) && !c->relearning;
    if (is_watched) watch_take(w, row, m->raises_events ? judgement : NULL);
    if (is_watched && m->raises_events) watch_dropouts(w, p->sensors, row, judgement);
    const int elder = elder_fault(w);
    const int is_relearning = c->relearning || (elder >= 0 && event_of(w, elder)->lasting);
    const int is_excused = w->counts->excused > 0 && row->use == PLAIN_ROW;
    const int has_wild = set_lags(m, row->use == DOUBTED_ROW, is_relearning || is_excused);
    const int is_plain = row->use == PLAIN_ROW && !has_wild && !is_excused;
    if (is_plain && watch_is_clear(w)) learn_row_of(m, y, is_relearning);
    if (!is_watched) w->counts->excused = greater(w->counts->excused - 1, 0);
    c->relearning = greater(c->relearning - 1, 0);
    relations_advance(&p->relations);
    c->rows++;
}

static void machine_wait(Machine *m, double waited, const Observation *row, Judgement *judgement)
{
    Watch *w = &((MachineParts *)m->parts)->watch;
    start_judgement(judgement);
    prepare_watch(m);
    watch_wait(w, waited, judgement);
    if (row) watch_arrival(w, row, judgement);
}

static void machine_take_over(Machine *m, const Machine *former)
{
    MachineParts *p = m->parts;
    const MachineParts *old = former->parts;
    const ptrdiff_t n = former->sensors;
    *p->counts = *old->counts;
    memcpy(p->sensors, old->sensors, n * sizeof(Sensor));
    watch_take_over(&p->watch, &old->watch);
    for (ptrdiff_t k = 0; k < FIRST_ROWS * m->sensors; k++)
        p->first[k] = k < FIRST_ROWS * n ? old->first[k] : NO_TIME;
    relations_take_over(&p->relations, &old->relations);
    if (p->counts->rows >= FIRST_ROWS) settle_relations(m);
}

/* Of two sensors, given all the others. */
static double partial_correlation(const Relations *r, ptrdiff_t i, ptrdiff_t j)
{
    const double precisions = own_precision(r, &r->still, i) * own_precision(r, &r->still, j);
    return -r->still.precision[i * r->width + j] / sqrt(precisions);
}

static void machine_blame(const Machine *m, EventSlot slot, int has_ended, Blame *out)
{
    const MachineParts *p = m->parts;
    const Watch *w = &p->watch;
    const Share *shares = has_ended ? w->ended_shares : w->shares;
    if (slot == SECOND_FAULT_EVENT) shares += w->count;
    ptrdiff_t worst = 0;
    for (ptrdiff_t i = 0; i < w->count; i++) {
        const Share *share = shares + i;
        const Sight *sight = w->sights + i;
        const Past *past = w->pasts + i;
        if (slot == LIMIT_EVENT) {
            out[i] = (Blame){.is_off = is_sensor_silent(p->sensors + i)};
        } else if (slot == EVENT_SLOTS) {
            const double expected =
                clamp(sight->y - sight->inputs[RESIDUAL], past->low, past->high);
            out[i] = (Blame){evidence_against(w, i, &sight->views), expected, sight->y};
        } else {
            out[i] =
                (Blame){share->blame, share->expected, share->observed, .is_off = share->is_off};
        }
        out[i].quantum = past->quantum;
        if (out[i].blame > out[worst].blame) worst = i;
    }
    for (ptrdiff_t i = 0; i < w->count; i++)
        out[i].likeness = fabs(partial_correlation(&p->relations, i, worst));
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
