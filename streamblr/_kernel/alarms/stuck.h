/* Sensors that repeat one value for too long. All that freeze together are one event. */
#pragma once
#include "faults.h"

/* A run or a wait that is too long scores the threshold, and then more. */
INLINE double score_beyond(const Watch *w, double amount, double allowed)
{
    return amount > allowed ? w->threshold + 8 * log(amount / allowed) : 0;
}

/* The fault that began with this sensor's run, and so was its first sign; or -1. */
static int fault_of_run(const Watch *w, ptrdiff_t i)
{
    for (int fault = 0; fault < FAULTS; fault++) {
        const Event *e = event_of(w, fault);
        const int is_recent = is_followed(w, fault) && e->rows <= w->paces[i].run + TELLING_ROWS;
        if (is_recent && culprit_of(w, fault) == i) return fault;
    }
    return -1;
}

/* For a row that repeats the sensor's value. */
static double repeats_allowed(const Watch *w, ptrdiff_t i, const Observation *row)
{
    const Pace *p = w->paces + i;
    if (row->use == DOUBTED_ROW && (w->count == 1 || fault_of_run(w, i) >= 0))
        return SPIKE_ROWS - 1;
    if (p->run + 1 <= STUCK_MARGIN) return DBL_MAX;
    const double seasons =
        isnan(row->time) ? p->run / LASTING_ROWS : (row->time - p->run_time) / w->period;
    /* A fall to 0 that was an event is no rest. */
    const int has_fallen = !p->value && w->count == 1 && fault_of_run(w, i) >= 0;
    return run_allowed(p, p->value, has_fallen ? 1 : seasons);
}

INLINE double stuck_score(const Watch *w, ptrdiff_t i, const Observation *row)
{
    const Pace *p = w->paces + i;
    if (w->sights[i].y != p->value || !p->rows) return 0;
    return score_beyond(w, p->run + 1, repeats_allowed(w, i, row));
}

INLINE int is_sensor_stuck(const Watch *w, ptrdiff_t i)
{
    for (int fault = 0; fault < FAULTS; fault++)
        if (is_stuck_fault(w, fault) && share_of_sensor(w, fault, i)->blame)
            return w->paces[i].run > 0;
    return 0;
}

static void count_repeats(Pace *p, double y, const Observation *row)
{
    if (y == p->value && p->rows) {
        if (!p->run++) p->run_start = row->stamp;
    } else {
        learn_run(p);
        p->value = y;
        p->run_time = isnan(row->time) ? 0 : row->time;
    }
    p->rows++;
}

static void raise_stuck(Watch *w, ptrdiff_t i, double score, Judgement *judgement)
{
    int fault = fault_of_run(w, i);
    for (int other = 0; other < FAULTS && fault < 0; other++) /* it was blamed on a neighbour */
        if (is_departure(w, other) && event_of(w, other)->rows <= lesser(w->paces[i].run, SETTLED_ROWS))
            fault = event_of(w, other)->severity < 1 ? other : -1;
    for (int frozen = 0; frozen < FAULTS; frozen++) {
        if (!is_stuck_fault(w, frozen)) continue;
        if (fault >= 0 && fault != frozen) close_event(w, FAULT_SLOT[fault], judgement);
        fault = frozen;
    }
    if (fault < 0 || (event_of(w, fault)->is_covered && !is_stuck_fault(w, fault)))
        fault = make_room(w, judgement);
    Event *e = event_of(w, fault);
    const Pace *p = w->paces + i;
    if (!is_stuck_fault(w, fault)) {
        const double expected = w->sights[i].y - w->sights[i].inputs[RESIDUAL];
        const Past *past = w->pasts + i;
        *e = (Event){e->cause, e->cause ? e->start : p->run_start, .observed = p->value,
                     .observed_at = p->run_start, .quantum = past->quantum, .rows = p->run};
        e->expected = clamp(expected, past->low, past->high);
        e->size = e->observed - e->expected;
        e->severity = severity_of(departure_ratio(w, i, fabs(e->size)), 1);
        w->faults[fault] = (Fault){i};
        for (ptrdiff_t k = 0; k < w->count; k++) *share_of_sensor(w, fault, k) = (Share){0};
        set_cause(w, FAULT_SLOT[fault], STUCK_CAUSE, judgement);
    }
    e->peak = greater(e->peak, score);
    /* Any other sensor is named whose own run is as long, and longer than it has had before. */
    for (ptrdiff_t k = 0; k < w->count; k++) {
        const Pace *other = w->paces + k;
        const int is_alike = other->run >= p->run && other->moves >= YOUNG_ROWS
                             && other->run > longest_run_at(other, other->value);
        Share *share = share_of_sensor(w, fault, k);
        if (share->blame || !(k == i || is_alike)) continue;
        *share = (Share){k == culprit_of(w, fault) ? 2 : 1, .is_off = 1, .observed = other->value};
        judgement->changed |= 1 << FAULT_SLOT[fault];
    }
}

/* It ends with the last repeat of the last of its sensors to move. */
static void follow_stuck(Watch *w, int fault, const Observation *row, Judgement *judgement)
{
    Event *e = event_of(w, fault);
    const Pace *first = w->paces + culprit_of(w, fault);
    int is_stuck = 0;
    for (ptrdiff_t i = 0; i < w->count; i++) {
        const Share *share = share_of_sensor(w, fault, i);
        is_stuck |= share->blame && w->paces[i].run && w->paces[i].value == share->observed;
    }
    if (is_stuck) {
        e->end = row->stamp;
        e->rows++;
        const double ratio = sqrt(e->rows / (longest_run_at(first, e->observed) + 2));
        e->severity = greater(e->severity, severity_of(ratio, 1));
        return;
    }
    close_event(w, FAULT_SLOT[fault], judgement);
    w->counts->excused = SPIKE_ROWS;
    if (!has_standing(w)) calm_views(w);
}

static void track_repeats(Watch *w, const Observation *row, Judgement *judgement)
{
    for (ptrdiff_t i = 0; i < w->count; i++) {
        if (isnan(w->sights[i].y)) continue;
        const double score = stuck_score(w, i, row);
        count_repeats(w->paces + i, w->sights[i].y, row);
        if (score && !is_sensor_stuck(w, i)) raise_stuck(w, i, score, judgement);
    }
    for (int fault = 0; fault < FAULTS; fault++)
        if (is_stuck_fault(w, fault)) follow_stuck(w, fault, row, judgement);
}
