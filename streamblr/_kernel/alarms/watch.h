/* A row of any number of sensors into a score and events. One signal is a machine of one.
 *
 * The caller's regressions fill the `sights`. `watch_look` scores them and changes nothing else.
 * `watch_take` then makes them part of the past. */
#pragma once
#include "apart.h"

/* A machine takes a row before its time is sure, so the row's own wait may not tell. */
INLINE int is_after_gap(const Watch *w, const Observation *row)
{
    const double latest = w->counts->stamps[ring_place(w, 0)];
    const double since = w->count > 1 && w->counts->rows ? row->time - latest : 0;
    const double longest = SILENT_USUAL * waits_of(w)->usual_wait;
    return (row->wait > longest || since > longest) && waits_of(w)->waits;
}

INLINE int has_clock(const Watch *w, const Observation *row)
{
    return fabs(row->clock) < HUGE_FACTOR * w->period;
}

static double score_of(Watch *w, int is_apart)
{
    double excess = -1, *measures = w->measures[is_apart];
    for (ptrdiff_t i = 0; i < w->count; i++) excess = greater(excess, w->sights[i].excess);
    w->is_measured[is_apart] = excess > MEASURED_EXCESS;
    if (!w->is_measured[is_apart]) return ordinary_score(excess);
    start_measures(measures);
    for (ptrdiff_t i = 0; i < w->count; i++) {
        const Sight *s = w->sights + i;
        if (s->excess > MEASURED_EXCESS)
            add_measures(measures, is_apart ? &s->apart : &s->views, w->tails + i, s->excess);
    }
    measures[CALMNESS] = -w->counts->unruliness;
    measures[FEWNESS] = -(double)w->count;
    measures[SEASON_ROWS] = w->season_rows;
    return fitted_score(measures);
}

/* A burst like those of the last two days, or weeks, at this time is not scored, and does not
 * linger in the views. */
static void pass_over_habit(Watch *w, const Observation *row)
{
    w->burst = (Burst){0};
    w->is_habitual = 0;
    for (ptrdiff_t i = 0; i < w->count; i++) {
        const Views *views = &w->sights[i].views;
        if (!(w->sights[i].excess > 0)) continue;
        const double sudden = lesser(sudden_excess(views, w->tails + i), HUGE_FACTOR);
        const double size = greater(view_of(views, OWN_1), view_of(views, RESIDUAL_1));
        if (sudden > w->burst.excess) w->burst = (Burst){sudden, lesser(size, LARGEST), i};
    }
    if (!w->burst.excess || !has_clock(w, row)) return;
    const double days = row->clock / w->period;
    w->is_habitual = is_habit(habit_at(w->daily, DAY_SLOTS, days), days, w->burst)
                     || is_habit(habit_at(w->weekly, WEEK_SLOTS, days / 7), days / 7, w->burst);
    for (ptrdiff_t i = 0; w->is_habitual && i < w->count; i++) w->sights[i].excess = -1;
}

/* Whether the reading has moved by far more than an ordinary error, and than it did before. */
static int leaps(const Watch *w, ptrdiff_t i)
{
    const Tails *t = w->tails + i;
    const double *readings = w->pasts[i].readings;
    const double step = w->sights[i].y - readings[ring_place(w, 0)];
    const double former = readings[ring_place(w, 0)] - readings[ring_place(w, 1)];
    const double bound = t->high[OWN_1] + 2 * OFF_EXCESS * t->width[OWN_1];
    return lesser(fabs(step), fabs(step - former)) > bound;
}

static void begin_sight(Watch *w, ptrdiff_t i, const Observation *row, int is_excused)
{
    Sight *s = w->sights + i;
    const Pace *p = w->paces + i;
    const double step = p->rows && row->use != DOUBTED_ROW ? fabs(s->y - p->value) : 0;
    const double quantum = w->pasts[i].quantum;
    s->quantum = step > 0 && (step < quantum || !quantum) ? step : quantum;
    s->is_stuck = p->run && is_sensor_stuck(w, i);
    if (isnan(s->y)) return;
    if (!step) w->stuck_score = greater(w->stuck_score, stuck_score(w, i, row));
    if (is_excused || s->is_stuck) s->inputs[OWN_ERROR] = s->inputs[JOINT_ERROR] = 0;
    views_begin(w->views + i, w->tails + i, s->inputs, s->quantum, &s->views);
}

/* Returns the sensor's highest excess, as far as that counts. */
static double finish_sight(Watch *w, ptrdiff_t i)
{
    Sight *s = w->sights + i;
    if (isnan(s->y)) return -1;
    const double excess = views_finish(w->views + i, w->tails + i, &s->views);
    if (s->is_stuck && s->y == w->paces[i].value) s->views = w->views[i];
    /* Tails that were set before it had ever moved know nothing of its step. */
    if (s->is_stuck || (!w->pasts[i].quantum && s->quantum)) return -1;
    /* In the first rows any trend or season is new, so only a leap counts. */
    const int is_young = w->tails[i].blocks < YOUNG_BLOCKS && !has_standing(w);
    return is_young && !leaps(w, i) ? lesser(excess, 0) : excess;
}

static void watch_look(Watch *w, const Observation *row)
{
    const int is_excused = w->counts->excused > 0 || is_after_gap(w, row);
    w->stuck_score = 0;
    for (ptrdiff_t i = 0; i < w->count; i++) begin_sight(w, i, row, is_excused);
    for (ptrdiff_t i = 0; i < w->count; i++) w->sights[i].excess = finish_sight(w, i);
    w->is_measured[1] = 0;
    pass_over_habit(w, row);
    w->score = w->novelty = score_of(w, 0);
    w->has_looked_apart = has_standing(w) && !w->is_habitual;
    if (w->has_looked_apart) {
        for (ptrdiff_t i = 0; i < w->count; i++) {
            if (!isnan(w->sights[i].y) && !is_sensor_stuck(w, i)) look_apart(w, i);
        }
        const int elder = elder_fault(w);
        const Event *e = event_of(w, elder);
        const int is_over = w->faults[elder].deficit >= SURE_DEFICIT && e->quiet > 2 && !e->lasting;
        if (!is_over || is_standing(w, 1 - elder)) w->novelty = score_of(w, 1);
    }
    /* A fault in one sensor disturbs the errors of the others, which calls for caution. */
    if (w->count > 1 && (is_followed(w, 0) || is_followed(w, 1))) w->novelty -= HYSTERESIS / 2;
}

/* Beside a fault, the other sensors say nothing sure, so a jump is from its own last reading. */
static void note_leap(Watch *w, ptrdiff_t i)
{
    Past *past = w->pasts + i;
    const double before = past->readings[ring_place(w, 1)], size = fabs(w->sights[i].y - before);
    const int goes_on = rows_since_jump(w, i) && size < OFF_EXCESS * past->jump_size;
    if (goes_on || size < w->tails[i].high[OWN_1] + OFF_EXCESS * w->tails[i].width[OWN_1]) return;
    const int is_return = is_culprit(w, i) && fabs(w->sights[i].inputs[RESIDUAL]) < size / 3;
    past->jumped = past->last_jumped = is_return ? 0 : w->counts->rows;
    past->jump_is_flat = 1;
    past->jump_offset = before;
    past->jump_size = size;
}

static void note_jump(Watch *w, ptrdiff_t i)
{
    const double *inputs = w->sights[i].inputs, now = w->counts->rows;
    const Tails *t = w->tails + i;
    Past *past = w->pasts + i;
    const double least = lesser(t->usual[OWN_1], t->usual[JOINT_1]);
    if (greater(fabs(inputs[OWN_ERROR]), fabs(inputs[JOINT_ERROR])) <= least) return;
    const double bound = greater(JUMP_DEVIATIONS * own_deviation(w, i), t->usual[OWN_1]);
    const double joint = fabs(inputs[JOINT_ERROR]) / (t->usual[JOINT_1] + t->width[JOINT_1] / 4);
    if (!(fabs(inputs[OWN_ERROR]) > bound || (w->count > 1 && joint > 1.6 * (1 + t->gain)))) return;
    const double former = fabs(past->jump_size);
    const int goes_on = now - past->last_jumped <= SPIKE_ROWS && rows_since_jump(w, i);
    const double size = greater(fabs(inputs[OWN_ERROR]), fabs(inputs[JOINT_ERROR]));
    past->last_jumped = now;
    if (has_standing(w) && fabs(inputs[RESIDUAL]) < fabs(past->standing[RESIDUAL]) / 3) {
        past->jumped = 0; /* it has come back */
        return;
    }
    if (goes_on && size < 3 * former) return;
    /* If the other sensors jumped with it, they say nothing of what it should have read. Nor
     * are they needed for a jump beyond its whole range. */
    const int is_gross = w->count > 1 && fabs(inputs[OWN_ERROR]) > 2 * (past->high - past->low);
    past->jump_is_flat = is_gross || fabs(inputs[JOINT_ERROR]) < 0.5 * fabs(inputs[OWN_ERROR]);
    past->jump_offset = past->jump_is_flat ? w->sights[i].y - inputs[OWN_ERROR]
                                           : inputs[RESIDUAL] - inputs[JOINT_ERROR];
    past->jumped = now;
    past->jump_size = size;
}

static void note_sight(Watch *w, ptrdiff_t i)
{
    const Sight *s = w->sights + i;
    Past *past = w->pasts + i;
    const int place = ring_place(w, 0), before = ring_place(w, 1), is_read = !isnan(s->y);
    past->readings[place] = is_read ? s->y : past->readings[before];
    past->residuals[place] = is_read ? s->inputs[RESIDUAL] : past->residuals[before];
    if (!is_read) return;
    if (!past->quantum && s->quantum) widen_tails(w->tails + i, s->quantum);
    past->quantum = s->quantum;
    if (!w->is_habitual && !w->is_doubted) w->views[i] = s->views;
    if (w->count > 1 && w->counts->excused && !has_standing(w)) {
        w->views[i].slow_value = held_value(w->tails + i, s->inputs[VALUE]);
        w->views[i].slow_residual = held_error(w->tails + i, RESIDUAL_1, s->inputs[RESIDUAL]);
    }
    if (!is_judging(w->tails + i)) return;
    if (w->count > 1 && has_standing(w)) note_leap(w, i);
    else note_jump(w, i);
}

/* Only a fault's first block counts towards the tails. So a long one does not raise the bar, and
 * many do. */
INLINE int has_young_fault(const Watch *w)
{
    for (int fault = 0; fault < FAULTS; fault++)
        if (is_standing(w, fault) && w->faults[fault].age < TAIL_BLOCK_ROWS) return 1;
    return 0;
}

/* By the highest sudden excess in each block of rows. A standing fault says nothing of it. */
static void follow_unruliness(Watch *w)
{
    WatchCounts *c = w->counts;
    if (w->is_doubted || (has_standing(w) && !has_young_fault(w))) return;
    c->most_sudden = greater(c->most_sudden, w->burst.excess);
    if (as_index(++c->ruled_rows) % TAIL_BLOCK_ROWS) return;
    const double blocks = c->ruled_rows / TAIL_BLOCK_ROWS;
    follow(&c->unruliness, lesser(c->most_sudden, MOST_UNRULY), SPAN_BLOCKS, blocks / 2 + 1);
    c->most_sudden = 0;
}

/* Whether the regressions should learn from the row. */
INLINE int watch_is_clear(const Watch *w)
{
    for (int fault = 0; fault < FAULTS; fault++) {
        const int is_on = is_standing(w, fault) && w->faults[fault].deficit < SURE_DEFICIT;
        if (is_on && !event_of(w, fault)->lasting && !w->faults[fault].recurs) return 0;
    }
    return 1;
}

/* With no `judgement`, it raises no events. */
static void watch_take(Watch *w, const Observation *row, Judgement *judgement)
{
    WatchCounts *c = w->counts;
    c->excused = is_after_gap(w, row) ? SPIKE_ROWS - 1 : greater(c->excused - 1, 0);
    c->rows++;
    c->stamps[ring_place(w, 0)] = row->stamp;
    w->accepted = 0;
    w->is_doubted = row->use == DOUBTED_ROW;
    for (ptrdiff_t i = 0; i < w->count; i++) note_sight(w, i);
    const int is_fresh = !has_standing(w) || has_young_fault(w);
    if (w->burst.excess > 0 && !w->is_doubted && is_fresh && has_clock(w, row)) {
        const double days = row->clock / w->period;
        note_habit(habit_at(w->daily, DAY_SLOTS, days), days, w->burst);
        note_habit(habit_at(w->weekly, WEEK_SLOTS, days / 7), days / 7, w->burst);
    }
    follow_unruliness(w);
    if (judgement) {
        track_faults(w, judgement);
        track_repeats(w, row, judgement);
    }
    const int elder = elder_fault(w);
    const Event *standing = elder < 0 ? NULL : event_of(w, elder);
    /* What the regressions have not learned of a new normal by then, the tails must. */
    const double overdue = greater(w->patience, LEAST_PATIENCE) + RECENT_ROWS;
    const int is_accustoming =
        standing && !is_standing(w, 1 - elder)
        && (w->faults[elder].recurs || (standing->lasting && standing->rows > overdue));
    c->standing_rows = standing ? c->standing_rows + 1 : 0;
    if (standing && w->count > 1) follow_spread(w);
    else c->spread_to = 0;
    for (ptrdiff_t i = 0; i < w->count; i++) {
        const Sight *s = w->sights + i;
        Past *past = w->pasts + i;
        Tails *t = w->tails + i;
        if (isnan(s->y)) continue;
        if (!judgement) count_repeats(w->paces + i, s->y, row);
        if (w->paces[i].run && is_sensor_stuck(w, i)) continue;
        if (standing && !w->is_doubted && !w->is_habitual) follow_standing(w, i);
        if (w->is_doubted) continue;
        if (!standing || is_accustoming) {
            past->low = t->rows ? lesser(past->low, s->y) : s->y;
            past->high = t->rows ? greater(past->high, s->y) : s->y;
            tails_learn(t, w->views + i, s->inputs[RESIDUAL] - past->residuals[ring_place(w, 1)]);
        }
        if (!standing || is_accustoming || has_young_fault(w))
            tails_note(t, &s->views, past->quantum, s->y);
    }
}

/* No row has come for so long. Returns whether that opens an event. */
static int watch_wait(Watch *w, double waited, Judgement *judgement)
{
    const Pace *p = waits_of(w);
    const double allowed = wait_allowed(p);
    Event *e = w->events + SILENT_EVENT;
    const int opens = waited > allowed && !e->cause;
    if (opens) {
        *e = (Event){.start = p->stamp, .end = p->stamp, .expected = p->usual_wait};
        set_cause(w, SILENT_EVENT, SILENT_CAUSE, judgement);
    }
    if (e->cause && waited > greater(e->observed, allowed)) {
        e->observed = e->size = waited;
        e->peak = score_beyond(w, waited, allowed);
        e->severity = severity_of(sqrt(SILENT_MULTIPLE * waited / allowed), 1);
    }
    return opens;
}

/* A row has come whose time is sure. */
static void watch_arrival(Watch *w, const Observation *row, Judgement *judgement)
{
    w->events[SILENT_EVENT].end = w->events[SILENT_EVENT].cause ? row->stamp : 0;
    close_event(w, SILENT_EVENT, judgement);
    learn_wait(waits_of(w), row);
    waits_of(w)->stamp = row->stamp;
}

