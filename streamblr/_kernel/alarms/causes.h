/* What a fault is: which sensor has it, from when, of which kind, and with what figures. */
#pragma once
#include "parts.h"

/* How far a sensor was from its baseline, so many rows before the latest. */
INLINE double departure_at(const Watch *w, int fault, ptrdiff_t i, int back)
{
    const Share *share = share_of_sensor(w, fault, i);
    const double *ring = share->is_flat ? w->pasts[i].readings : w->pasts[i].residuals;
    double value = ring[ring_place(w, back)];
    for (int k = 1; share->is_floor && k < FLOOR_ROWS && back + k < event_of(w, fault)->rows; k++)
        value = lesser(value, ring[ring_place(w, back + k)]);
    return value - share->offset;
}

/* Without the highest and the lowest, if there are enough. */
static double mean_departure(const Watch *w, int fault, int rows)
{
    double sum = 0, low = DBL_MAX, high = -DBL_MAX;
    for (int k = 0; k < rows; k++) {
        const double departure = departure_at(w, fault, culprit_of(w, fault), k);
        sum += departure;
        low = lesser(low, departure);
        high = greater(high, departure);
    }
    return rows > 3 ? (sum - low - high) / (rows - 2) : sum / rows;
}

/* The mean step between the latest departures, without the two largest, which a spike or a
 * short shift makes. */
static double mean_step(const Watch *w, int fault, int rows)
{
    const ptrdiff_t i = culprit_of(w, fault);
    double sum = 0, first = 0, second = 0;
    for (int k = 0; k < rows; k++) {
        const double step = fabs(departure_at(w, fault, i, k) - departure_at(w, fault, i, k + 1));
        sum += step;
        second = greater(second, lesser(first, step));
        first = greater(first, step);
    }
    return greater(sum - first - second, 0) / greater(rows - 2, 1);
}

/* About the square of its largest view in deviations. Errors given the others single it out. */
static double evidence_against(const Watch *w, ptrdiff_t i, const Views *views)
{
    const Tails *t = w->tails + i;
    double joint = 0;
    if (isnan(w->sights[i].y) || w->sights[i].is_stuck || !is_judging(t)) return 0;
    /* The slow views have only what is held of a gross error, and so would make it look mild. */
    const double residual = view_of(views, RESIDUAL_1);
    const double unheld = greater(residual / (held_error(t, RESIDUAL_1, residual) + TINY_SCALE), 1);
    for (int v = JOINT_1; v <= RESIDUAL_48; v++) {
        const double size = view_of(views, v) * (VIEW_RATE[v] < 1 ? unheld : 1);
        joint = greater(joint, size / (t->usual[v] + t->width[v]));
    }
    joint = greater(joint, (views->means[SPREAD_12] - t->usual[SPREAD_12] / 2)
                               / (t->usual[SPREAD_12] / 2 + t->width[SPREAD_12]));
    /* Of two that disagree, it is likelier the one that has left its own past. */
    double own = view_of(views, OWN_1) / (t->usual[OWN_1] + t->width[OWN_1]);
    for (int v = FLOOR; v < VIEWS; v++) own = greater(own, excess_of(views, t, v) / 2);
    return square(lesser(joint, HUGE_INPUT)) + square(lesser(own, HUGE_INPUT)) / 2;
}

/* After a fault's first row, a sensor's own error may be the echo of another's. */
static int has_left_its_past(const Watch *w, ptrdiff_t i, const Views *views, int is_first_row)
{
    const Tails *t = w->tails + i;
    double excess = excess_of(views, t, CHANGE_16);
    for (int v = UP_1; v < VIEWS; v++) excess = greater(excess, excess_of(views, t, v));
    if (t->blocks < YOUNG_BLOCKS) excess = 0; /* it has not shown its range yet */
    if (is_first_row) excess = greater(excess, excess_of(views, t, OWN_1));
    return excess > OFF_EXCESS && !isnan(w->sights[i].y) && !w->sights[i].is_stuck;
}

/* The rows since it began to jump, counting that one; or 0 if it has not lately. */
INLINE int rows_since_jump(const Watch *w, ptrdiff_t i)
{
    const double rows = w->counts->rows + 1 - w->pasts[i].jumped;
    const Tails *t = w->tails + i;
    /* A small jump in the course of a drift is only the row that gave it away. */
    const int is_slight =
        w->pasts[i].jump_size < (t->high[OWN_1] + t->width[OWN_1]) * (1 + t->gain);
    if (is_slight && excess_of(w->views + i, t, RESIDUAL_48) > 0.5) return 0;
    return w->pasts[i].jumped && rows >= 1 && rows <= 2 * TELLING_ROWS ? (int)rows : 0;
}

/* The rows since a step, if one explains the latest residuals better than a ramp; or else 0. */
static int rows_since_step(const Watch *w, ptrdiff_t i)
{
    const double *residuals = w->pasts[i].residuals, middle = (RECENT_ROWS - 1) / 2.0;
    double all = 0, ramp = 0, after = 0, best = 0;
    int rows = 0;
    for (int k = 0; k < RECENT_ROWS; k++) {
        all += residuals[ring_place(w, k)];
        ramp += (k - middle) * residuals[ring_place(w, k)];
    }
    ramp /= sqrt(RECENT_ROWS * (square(RECENT_ROWS) - 1) / 12);
    for (int k = 1; k < SETTLED_ROWS; k++) {
        after += residuals[ring_place(w, k - 1)];
        const double step = fabs(after / k - (all - after) / (RECENT_ROWS - k));
        const double size = step * sqrt((double)k * (RECENT_ROWS - k) / RECENT_ROWS);
        if (size > best && step > fabs(after / k) / 2) {
            best = size;
            rows = k;
        }
    }
    return best > hypot(ramp, JUMP_DEVIATIONS * deviation_of(w, i)) ? rows : 0;
}

/* How many of the latest readings have all been nearer the new floor than the former. */
static int rows_above_floor(const Watch *w, ptrdiff_t i, double former)
{
    const double *readings = w->pasts[i].readings;
    const double risen = w->views[i].means[FLOOR] - w->tails[i].usual[FLOOR];
    int rows = 1;
    while (rows < RECENT_ROWS - 1 && readings[ring_place(w, rows)] > former + risen / 2) rows++;
    return rows;
}

/* After a jump, it is what was expected then. Otherwise it is the slow expectation, unless only
 * the value itself is strange. */
static FaultBaseline baseline_of(const Watch *w, ptrdiff_t i)
{
    const Past *past = w->pasts + i;
    const Views *views = &w->sights[i].views;
    const Tails *t = w->tails + i;
    int view = 0;
    EACH_VIEW if (excess_of(views, t, v) > excess_of(views, t, view)) view = v;
    const int is_floor =
        view == FLOOR && !w->has_looked_apart && excess_of(views, t, FLOOR) > OFF_EXCESS;
    if (!is_floor && rows_since_jump(w, i))
        return (FaultBaseline){past->jump_offset, past->jump_is_flat};
    const int has_residual = excess_of(views, t, RESIDUAL_12) > 0;
    if (view < FLOOR || (has_residual && !is_floor) || isnan(w->sights[i].y))
        return (FaultBaseline){0, 0};
    const double origin = w->sights[i].y - w->sights[i].inputs[VALUE];
    return (FaultBaseline){origin + (view < DOWN_1 ? t->usual[view] : -t->usual[view]), 1,
                           is_floor};
}

/* A load that is only ever off or on is expected to be one of those. */
static double nearest_mode(const Watch *w, int fault, ptrdiff_t i, double expected)
{
    const Past *past = w->pasts + i;
    double below = -DBL_MAX, above = DBL_MAX;
    for (int back = (int)lesser(event_of(w, fault)->rows, RECENT_ROWS); back < RECENT_ROWS; back++) {
        const double y = past->readings[ring_place(w, back)];
        if (y <= expected) below = greater(below, y);
        if (y >= expected) above = lesser(above, y);
    }
    const int is_between = below > -DBL_MAX && above < DBL_MAX;
    if (!is_between || above - below < (past->high - past->low) / 2) return expected;
    return expected - below < above - expected ? below : above;
}

/* Keep the figures of this reading, if it is the sensor's furthest. What was expected stays within
 * what the sensor has read, unless the reading itself is at that edge. */
static void note_reading(const Watch *w, int fault, ptrdiff_t i, int back, double margin)
{
    Share *share = share_of_sensor(w, fault, i);
    const Past *past = w->pasts + i;
    const double y = past->readings[ring_place(w, back)];
    const double departure = departure_at(w, fault, i, back);
    const double expected = clamp(y - departure, lesser(past->low, share->before),
                                  greater(past->high, share->before));
    const int is_burst = share->is_floor && y - share->offset > departure;
    const double away = is_burst ? 0 : lesser(fabs(y - expected), fabs(departure));
    if (share->observed_at && !(away > margin * share->furthest)) return;
    share->furthest = away;
    share->expected = nearest_mode(w, fault, i, expected);
    share->observed = y;
    share->observed_at = w->counts->stamps[ring_place(w, back)];
    share->moved = y - share->before;
}

static Cause tell_cause(const Watch *w, int fault)
{
    const Event *e = event_of(w, fault);
    const Fault *f = w->faults + fault;
    const ptrdiff_t i = culprit_of(w, fault);
    const Tails *t = w->tails + i;
    const double length = e->rows - f->back;
    if (share_of_sensor(w, fault, i)->is_floor) return SHIFT_CAUSE;
    const int rows = (int)clamp(f->is_sudden ? e->rows : 2 * e->rows, 4, SETTLED_ROWS);
    const double step = mean_step(w, fault, rows), level = fabs(mean_departure(w, fault, rows));
    const double usual_step = t->usual_step * (1 + t->gain) + w->pasts[i].quantum / 4;
    /* Without its two largest, the mean of so few steps is smaller. */
    const int is_rough = step > NOISIER * usual_step * (1 - 2.5 / (rows + 2)) && step > level;
    const int is_dwarfed = share_of_sensor(w, fault, i)->furthest > 8 * step;
    const int is_spread = excess_of(w->views + i, t, SPREAD_12) > 0;
    if (is_rough && is_spread && !is_dwarfed) return NOISE_CAUSE;
    if (!f->is_sudden) return DRIFT_CAUSE;
    return length <= SPIKE_ROWS && f->back ? SPIKE_CAUSE : SHIFT_CAUSE;
}

/* Over the largest ordinary error. Nothing says how large the first move of a sensor is. */
INLINE double departure_ratio(const Watch *w, ptrdiff_t i, double departure)
{
    const Tails *t = w->tails + i;
    const double ordinary = (t->high[OWN_1] + t->width[OWN_1]) * (1 + t->gain) + TINY_SCALE;
    const int has_varied = w->pasts[i].low < w->pasts[i].high;
    return lesser(departure / ordinary, has_varied ? HUGE_INPUT : FIRST_MOVE_SIZE);
}

/* The event's figures are its culprit's. */
static void describe_fault(const Watch *w, int fault)
{
    Event *e = event_of(w, fault);
    const Fault *f = w->faults + fault;
    const ptrdiff_t i = culprit_of(w, fault);
    const Share *share = share_of_sensor(w, fault, i);
    const int is_noise = e->cause == NOISE_CAUSE;
    e->expected = is_noise ? deviation_of(w, i) : share->expected;
    e->observed = is_noise ? DEVIATIONS_PER_MEAN * f->size : share->observed;
    e->observed_at = share->observed_at;
    e->end = greater(e->end, share->observed_at);
    e->moved = share->moved;
    e->quantum = w->pasts[i].quantum;
    e->size = copysign(share->furthest, share->observed - share->expected);
    e->severity = severity_of(departure_ratio(w, i, share->furthest), e->rows - f->back);
}
