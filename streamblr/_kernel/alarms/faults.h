/* The one tracker of faults. The score opens one. Whether it goes on is told by its culprit's
 * departure from a baseline, since the views are slow to forget. */
#pragma once
#include "causes.h"

/* Half a point is for a row that is wholly back, so this is three such rows. */
#define SURE_DEFICIT 1.5

INLINE int is_followed(const Watch *w, int fault) { return event_of(w, fault)->rows > 0; }

INLINE int is_stuck_fault(const Watch *w, int fault)
{
    return event_of(w, fault)->cause == STUCK_CAUSE;
}

INLINE int is_departure(const Watch *w, int fault)
{
    return is_followed(w, fault) && !is_stuck_fault(w, fault);
}

/* The views show it, so the score says nothing of any other. */
INLINE int is_standing(const Watch *w, int fault)
{
    return is_departure(w, fault) && !w->faults[fault].is_glitch;
}

INLINE int has_standing(const Watch *w) { return is_standing(w, 0) || is_standing(w, 1); }

INLINE int is_culprit(const Watch *w, ptrdiff_t i)
{
    return (is_standing(w, 0) && culprit_of(w, 0) == i)
           || (is_standing(w, 1) && culprit_of(w, 1) == i);
}

/* The one that stands and began first, or -1. */
INLINE int elder_fault(const Watch *w)
{
    if (!is_standing(w, 1)) return is_standing(w, 0) ? 0 : -1;
    return !is_standing(w, 0) || event_of(w, 1)->rows > event_of(w, 0)->rows;
}

static void calm_views(Watch *w)
{
    for (ptrdiff_t i = 0; i < w->count; i++) {
        if (is_standing(w, 0) + is_standing(w, 1) < 2) views_calm(w->views + i, w->tails + i);
        views_calm(w->apart + i, w->tails + i);
    }
}

/* From -1/2 if the row is ordinary to 1/2 if it is as the fault has been. */
static double support_of(const Watch *w, int fault, int back)
{
    const Fault *f = w->faults + fault;
    const ptrdiff_t i = culprit_of(w, fault);
    if (event_of(w, fault)->cause == NOISE_CAUSE) {
        const double step = departure_at(w, fault, i, back) - departure_at(w, fault, i, back + 1);
        const double usual = w->tails[i].usual_step * (1 + w->tails[i].gain);
        const double more = greater(sqrt(2.0) * f->size - usual, usual + TINY_SCALE);
        return clamp((fabs(step) - usual) / more - 0.25, -0.5, 0.5);
    }
    return f->size ? clamp(departure_at(w, fault, i, back) / f->size - 0.5, -0.5, 0.5) : -0.5;
}

/* The fault ends where the sum of the rows' support is greatest. */
static void weigh_row(Watch *w, int fault, int back, int is_odd)
{
    Fault *f = w->faults + fault;
    const double support = support_of(w, fault, back);
    f->deficit = is_odd ? 0 : greater(f->deficit - support, 0);
    f->back++;
    if (is_odd || (!f->deficit && support > 0)) {
        f->back = 0;
        event_of(w, fault)->end = w->counts->stamps[ring_place(w, back)];
    }
}

/* Sensors that the fault has taken beyond their own past are named too. */
static void name_sensors(Watch *w, int fault, int is_apart, Judgement *judgement)
{
    const Event *e = event_of(w, fault);
    for (ptrdiff_t i = 0; i < w->count; i++) {
        const Views *views = is_apart ? &w->sights[i].apart : &w->sights[i].views;
        Share *share = share_of_sensor(w, fault, i);
        const Share *other = share_of_sensor(w, 1 - fault, i);
        const int is_spoken_for = is_followed(w, 1 - fault) && other->is_off;
        const int is_suspect = i == culprit_of(w, fault) || !(w->is_doubted || is_spoken_for);
        if (share->is_off || !is_suspect || !has_left_its_past(w, i, views, e->rows == 1)) continue;
        share->is_off = 1;
        if (e->cause && !e->is_covered && w->count > 1) judgement->changed |= 1 << FAULT_SLOT[fault];
    }
}

static void lay_blame(Watch *w, int fault, Judgement *judgement)
{
    Fault *f = w->faults + fault;
    const Event *e = event_of(w, fault);
    const ptrdiff_t former = culprit_of(w, fault);
    const int is_apart = elder_fault(w) == 1 - fault && w->has_looked_apart;
    if (w->intruder && e->rows == 1)
        share_of_sensor(w, fault, w->intruder - 1)->blame = square(HUGE_INPUT);
    for (ptrdiff_t i = 0; i < w->count; i++) {
        const Views *views = is_apart ? &w->sights[i].apart : &w->sights[i].views;
        share_of_sensor(w, fault, i)->blame += evidence_against(w, i, views);
    }
    for (ptrdiff_t i = 0; i < w->count; i++)
        if (share_of_sensor(w, fault, i)->blame > share_of_sensor(w, fault, f->sensor)->blame)
            f->sensor = i;
    name_sensors(w, fault, is_apart, judgement);
    if (f->sensor == former) return;
    const Share *share = share_of_sensor(w, fault, culprit_of(w, fault));
    f->size = copysign(share->furthest, share->observed - share->expected) / 2;
    if (e->cause && !e->is_covered) judgement->changed |= 1 << FAULT_SLOT[fault];
}

INLINE double odd_error(const Watch *w, ptrdiff_t i)
{
    const Tails *t = w->tails + i;
    return (t->high[JOINT_1] + t->width[JOINT_1]) * (1 + t->gain);
}

/* Whether another of the sensors that it names is still far off. */
static int goes_on_elsewhere(const Watch *w, int fault)
{
    for (ptrdiff_t i = 0; i < w->count; i++) {
        const Share *share = share_of_sensor(w, fault, i);
        if (!share->is_off || is_culprit(w, i) || isnan(w->sights[i].y)) continue;
        const double away = fabs(departure_at(w, fault, i, 0));
        const int is_far = away > greater(DWARFING * odd_error(w, i), share->furthest / 2);
        if (is_far && has_left_its_past(w, i, w->views + i, 0)) return 1;
    }
    return 0;
}

/* It may have begun some rows ago, and those are gone through again. */
static void suspect(Watch *w, int fault, Judgement *judgement)
{
    Event *e = event_of(w, fault);
    Fault *f = w->faults + fault;
    const double seasons = (w->counts->rows - w->counts->long_since) / (w->season_rows + TINY);
    *f = (Fault){.recurs = w->counts->long_since && fabs(seasons - 1) < 0.1,
                 .burst = w->burst.excess};
    *e = (Event){.rows = 1};
    for (ptrdiff_t i = 0; i < w->count; i++) {
        const FaultBaseline baseline = baseline_of(w, i);
        *share_of_sensor(w, fault, i) = (Share){
            .offset = baseline.offset, .is_flat = baseline.is_flat, .is_floor = baseline.is_floor};
    }
    lay_blame(w, fault, judgement);
    const ptrdiff_t culprit = culprit_of(w, fault);
    const Share *share = share_of_sensor(w, fault, culprit);
    const int rows = share->is_floor ? rows_above_floor(w, culprit, share->offset)
                                     : rows_since_jump(w, culprit) ?: rows_since_step(w, culprit);
    /* A change from before the last fault ended was that one. */
    f->is_sudden = rows > 0 && (share->is_floor || rows <= w->counts->rows - w->counts->last_ended);
    e->rows = f->is_sudden ? rows : 1;
    e->start = e->end = w->counts->stamps[ring_place(w, (int)e->rows - 1)];
    const int before = ring_place(w, f->is_sudden ? (int)e->rows : RECENT_ROWS - 1);
    for (ptrdiff_t i = 0; i < w->count; i++)
        share_of_sensor(w, fault, i)->before = w->pasts[i].readings[before];
    /* A floor does not show in its first rows, which may all be bursts. */
    const int unseen = share->is_floor && e->rows > 2 * FLOOR_ROWS ? FLOOR_ROWS : 0;
    for (int back = (int)e->rows - 1 - unseen; back >= 0; back--)
        for (ptrdiff_t i = 0; i < w->count; i++) note_reading(w, fault, i, back, 1);
    f->size = mean_departure(w, fault, f->is_sudden ? (int)e->rows : SETTLED_ROWS / 2);
    if (share->is_flat && !f->is_sudden) f->size /= 2;
    for (int back = (int)e->rows - 1; back >= 0; back--) weigh_row(w, fault, back, 0);
}

static void name_cause(Watch *w, int fault, Cause cause, Judgement *judgement)
{
    Event *e = event_of(w, fault);
    Fault *f = w->faults + fault;
    const int rows = (int)clamp(e->rows, 4, SETTLED_ROWS);
    if (cause == NOISE_CAUSE) {
        const double least = NOISIER * deviation_of(w, culprit_of(w, fault)) / DEVIATIONS_PER_MEAN;
        f->size = greater(mean_step(w, fault, rows) * (1 + 2.5 / rows) / sqrt(2.0), least);
    } else if (e->cause == NOISE_CAUSE || (cause == SHIFT_CAUSE && !f->back)) {
        f->size = mean_departure(w, fault, rows);
    }
    if (!e->cause) e->is_covered = w->events[LIMIT_EVENT].cause == LIMIT_CAUSE;
    set_cause(w, FAULT_SLOT[fault], cause, judgement);
}

/* The event closes, and the fault is followed in silence until the regressions have learned it. */
static void accept_fault(Watch *w, int fault, Judgement *judgement)
{
    Event *e = event_of(w, fault);
    const Event silent = {e->cause, .rows = e->rows, .lasting = 1, .is_covered = 1};
    for (ptrdiff_t i = 0; e->cause == NOISE_CAUSE && i < w->count; i++) {
        Tails *t = w->tails + i;
        const double more = w->pasts[i].roughness / (t->usual_error + TINY_SCALE);
        if (more > NOISIER) t->gain = lesser(more - 1, HUGE_FACTOR);
    }
    e->lasting = 1;
    close_event(w, FAULT_SLOT[fault], judgement);
    *e = silent;
    w->accepted = 1 + (int)culprit_of(w, fault);
}

/* A drift takes long to show again, and so does what is being learned as normal. */
INLINE double quiet_rows_of(const Event *e)
{
    return QUIET_ROWS * (e->cause == DRIFT_CAUSE ? 3 : 1) * (e->lasting ? 3 : 1);
}

/* For a row after its first. `score` is its own: for the younger of two, the novelty. A row that
 * `is_taken` by a younger fault gives it no figures. */
static void follow_fault(Watch *w, int fault, double score, int is_taken, Judgement *judgement)
{
    Event *e = event_of(w, fault);
    Fault *f = w->faults + fault;
    const int is_strange = !is_taken && score > greater(w->threshold - HYSTERESIS, LEAST_STRANGE);
    const int was_over = f->deficit >= SURE_DEFICIT;
    if (++f->age == floor(w->season_rows / 4) && f->back < TELLING_ROWS)
        w->counts->long_since = w->counts->rows - f->age;
    if (++e->rows <= SETTLED_ROWS && is_strange && !f->back) lay_blame(w, fault, judgement);
    const ptrdiff_t culprit = culprit_of(w, fault);
    const double odd = odd_error(w, culprit), away = fabs(departure_at(w, fault, culprit, 0));
    const int is_odd = is_strange && away > greater(odd, fabs(f->size) / 4);
    /* A younger fault's sensor spoils what the others imply. */
    const int is_blind = is_taken && w->count > 1 && !share_of_sensor(w, fault, culprit)->is_flat;
    if (!isnan(w->sights[culprit].y) && !is_blind)
        weigh_row(w, fault, 0, is_odd || (f->back && goes_on_elsewhere(w, fault)));
    if (!was_over && f->deficit >= SURE_DEFICIT && fabs(f->size) > odd) {
        w->counts->last_ended = w->counts->rows - f->back;
        if (!f->is_glitch) calm_views(w);
    }
    if (!w->is_doubted && !f->back && is_strange) f->is_glitch = 0;
    if (!f->back && !is_taken) {
        const int is_settled = e->rows > SETTLED_ROWS;
        for (ptrdiff_t i = 0; i < w->count; i++)
            note_reading(w, fault, i, 0, is_settled ? 1.25 : 1);
        e->peak = greater(e->peak, score);
    }
    if (!is_taken) f->burst = greater(f->burst, w->burst.excess);
    f->ordinary = is_strange || w->score > w->threshold ? 0 : f->ordinary + 1;
    e->quiet = is_strange || (!f->back && !e->lasting) ? 0 : e->quiet + 1;

    const int is_due = !e->cause && e->rows >= (f->is_sudden ? TELLING_ROWS : SPIKE_ROWS);
    const int is_reviewed = e->rows == 2 * TELLING_ROWS || e->rows == SETTLED_ROWS;
    const int has_outgrown = e->cause == SPIKE_CAUSE && !f->back && e->rows >= TELLING_ROWS;
    if (is_due || has_outgrown || (e->cause && is_reviewed && f->back < TELLING_ROWS))
        name_cause(w, fault, tell_cause(w, fault), judgement);
    if (e->lasting || !f->back || e->rows <= SETTLED_ROWS) describe_fault(w, fault);

    if (e->quiet >= quiet_rows_of(e)) {
        close_event(w, FAULT_SLOT[fault], judgement);
    } else if (!e->lasting && e->rows > greater(w->patience, LEAST_PATIENCE)) {
        if (f->back < SPIKE_ROWS || is_strange) accept_fault(w, fault, judgement);
    } else if (!f->back && f->ordinary >= LEAST_PATIENCE / 2) { /* it stays, but is not strange */
        e->lasting = 1;
        close_event(w, FAULT_SLOT[fault], judgement);
    }
}

INLINE double worth_keeping(const Watch *w, int fault)
{
    const Event *e = event_of(w, fault);
    return w->faults[fault].back >= SPIKE_ROWS || e->is_covered ? 0 : e->severity;
}

/* One that no fault has, or that of the one which is over or matters least. */
static int make_room(Watch *w, Judgement *judgement)
{
    if (!is_followed(w, 0) || !is_followed(w, 1)) return is_followed(w, 0);
    const int fault = worth_keeping(w, 1) < worth_keeping(w, 0);
    close_event(w, FAULT_SLOT[fault], judgement);
    return fault;
}

/* Whether the row's error is far beyond all that the standing faults have shown. */
static int dwarfs_standing(const Watch *w)
{
    for (int fault = 0; fault < FAULTS; fault++) {
        const Event *e = event_of(w, fault);
        if (!is_standing(w, fault)) continue;
        if (w->burst.excess < DWARFING * w->faults[fault].burst + GROSS_EXCESS) return 0;
        if (e->cause && e->rows < SPIKE_ROWS) return 0; /* that one is still growing */
    }
    return 1;
}

/* Whether a sensor that no fault names has leapt, while the faults keep to their own sensors. */
static int has_leapt_alone(const Watch *w, ptrdiff_t i)
{
    for (int fault = 0; fault < FAULTS; fault++) {
        if (!is_departure(w, fault)) continue;
        const int is_named = culprit_of(w, fault) == i || share_of_sensor(w, fault, i)->is_off;
        if (is_named || event_of(w, fault)->rows < SPIKE_ROWS) return 0;
    }
    const Sight *s = w->sights + i;
    const double step = fabs(s->y - w->pasts[i].readings[ring_place(w, 1)]);
    const double excess = (step - w->tails[i].high[OWN_1]) * w->tails[i].per_width[OWN_1];
    const int is_own = excess_of(&s->views, w->tails + i, OWN_1) > GROSS_EXCESS;
    return s->excess > 0 && is_own && excess > GROSS_EXCESS * sqrt(greater(w->counts->spread_to, 1));
}

/* 1 + the sensor whose error cannot follow from the standing faults; or 0. */
static int find_intruder(const Watch *w)
{
    if (!has_standing(w) || !(w->score > w->threshold)) return 0;
    for (ptrdiff_t i = 0; w->count > 1 && i < w->count; i++)
        if (has_leapt_alone(w, i)) return 1 + (int)i;
    return dwarfs_standing(w) ? 1 + (int)w->burst.sensor : 0;
}

/* Whether the row is the start of a fault. Until one that goes on has settled, whatever else
 * happens is taken to follow from it. */
static int is_new_fault(const Watch *w)
{
    if (w->intruder) return 1;
    if (!(w->novelty > w->threshold) || (worth_keeping(w, 0) && worth_keeping(w, 1))) return 0;
    for (int fault = 0; fault < FAULTS; fault++)
        if (w->faults[fault].is_glitch && is_departure(w, fault)) {
            if (!w->faults[fault].back) return 0;
        } else if (is_standing(w, fault) && w->faults[fault].back < 2 * TELLING_ROWS) {
            return w->counts->settled_rows >= SETTLED_ROWS;
        }
    return 1;
}

static void track_faults(Watch *w, Judgement *judgement)
{
    w->intruder = find_intruder(w);
    const int elder = elder_fault(w), is_new = is_new_fault(w);
    double *settled_rows = &w->counts->settled_rows;
    *settled_rows = w->novelty > w->threshold ? lesser(*settled_rows, 0) : *settled_rows + 1;
    for (int fault = 0; fault < FAULTS; fault++) {
        if (!is_departure(w, fault)) continue;
        const int has_younger = fault == elder && is_departure(w, 1 - fault)
                                && w->faults[1 - fault].back < SPIKE_ROWS;
        const double score = fault == elder || elder < 0 ? w->score : w->novelty;
        /* One that has not been told of yet was only the first sign of this. */
        const int is_done = w->faults[fault].back >= SPIKE_ROWS || !event_of(w, fault)->cause;
        if (is_new && is_done) close_event(w, FAULT_SLOT[fault], judgement);
        else follow_fault(w, fault, score, is_new || has_younger, judgement);
    }
    /* What is new while a fault is unsettled is part of that. */
    const int is_alone = elder >= 0 && is_standing(w, elder) && !is_followed(w, 1 - elder);
    if (!is_new && is_alone && w->novelty > w->threshold)
        name_sensors(w, elder, 0, judgement);
    if (!is_new) return;
    const int fault = make_room(w, judgement);
    *settled_rows = -SETTLED_ROWS;
    if (!has_standing(w)) w->counts->standing_rows = 0;
    suspect(w, fault, judgement);
    Event *e = event_of(w, fault);
    const ptrdiff_t culprit = culprit_of(w, fault);
    const double away = fabs(departure_at(w, fault, culprit, 0));
    /* After rough rows, it may be the start of noise. */
    const double before =
        fabs(departure_at(w, fault, culprit, 1)) + fabs(departure_at(w, fault, culprit, 2));
    const double deviation = greater(deviation_of(w, culprit), before / 3.5);
    const int is_gross = e->rows == 1 && away > GROSS_DEVIATIONS * deviation;
    e->peak = w->score;
    w->faults[fault].is_glitch = w->is_doubted;
    if (is_gross || w->is_doubted) name_cause(w, fault, SPIKE_CAUSE, judgement);
    else if (e->rows >= TELLING_ROWS) name_cause(w, fault, tell_cause(w, fault), judgement);
    describe_fault(w, fault);
}
