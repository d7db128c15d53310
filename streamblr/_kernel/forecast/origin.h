/* An origin: all that a forecast knows of the steps up to its own, beside the seasons' cells.
 *
 * Each is a function of the one before and of its step's value. A step that is still open can so
 * be forecast from, and be worked out again when more readings come.
 */
#pragma once
#include "seasons.h"

enum { LEVELS = 6, MOVES = 4, SPANS = 3, ERROR_SPANS = 3 };
enum { CYCLE_LEVEL = 3, SLOW_LEVEL = 4 };

typedef struct {
    double is_read;         /* or else it is a gap, or has no weight */
    double count, compared; /* steps read, and those of them that had a profile */
    double place[2], slot_sum[2], slot_count[2];

    /* A shift far out of the stream's range is taken out of its values: the reading shift[0]
     * stands for shift[1]. Their difference alone could lose every digit. */
    double shift[2], former_shift[2], settling;
    double doubted, furthest; /* the signed run of steps with no weight, and how far it went */
    /* Below and above: how far from the level it has been, and the steps that this is remembered.
     */
    double excursion[2], remembered[2];

    double value, move;
    double level[LEVELS], move_size[MOVES];
    double low, high;
    /* From each profile: the latest, the recent and the cycle's. */
    double departure[PROFILES][SPANS];
    /* Of the alike cycles' profile: its height above `low` over the same spans, and its spread. */
    double height[SPANS], usual_height, spread, usual_spread;
    double departure_size, usual_departure_size;
    double mismatch[ANALOGUES];
    double error_size[MOST_BANDS][ERROR_SPANS]; /* each band's: usual, the cycle's and recent */
} Origin;
MEMBERS(Origin, is_read, count, compared, place, slot_sum, slot_count, shift, former_shift, doubted,
        furthest, excursion, remembered, value, move, level, move_size, low, high, departure,
        spread, height, usual_spread, usual_height, departure_size, usual_departure_size, mismatch,
        error_size, settling);

INLINE double unshifted(const double shift[2], double y) { return y - shift[0] + shift[1]; }
INLINE double shifted(const double shift[2], double value) { return value - shift[1] + shift[0]; }

/* On which side, if any, the value lies further outside the range than the gate allows. */
static double outlying_side(const Origin *o, double value, double opening)
{
    const double unmoved = UNMOVED_RANGE * fabs(o->value);
    const double range = o->high > o->low ? o->high - o->low : unmoved ? unmoved : 1;
    const double reach = greater(range, RELATIVE_RESOLUTION * unmoved) * opening;
    return value > o->high + reach ? 1 : value < o->low - reach ? -1 : 0;
}

static void change_shift(Origin *o, double reading, double value, double steps)
{
    /* A slide may take several shifts, and the way back leads to where it began. */
    if (!o->settling || !steps) memcpy(o->former_shift, o->shift, sizeof o->shift);
    o->shift[0] = reading, o->shift[1] = value, o->settling = steps;
}

static int is_back(const Origin *o, double y)
{
    const double now = unshifted(o->shift, y), former = unshifted(o->former_shift, y);
    const double level = o->level[SLOW_LEVEL];
    if (o->settling > 0) return fabs(former - level) < fabs(now - level);
    return o->shift[0] != o->shift[1] && outlying_side(o, now, RETURN_REACH) &&
           !outlying_side(o, former, RETURN_REACH);
}

static void remember_excursion(Origin *o, int side, double distance, double cycle)
{
    if (o->remembered[side] > 0 && distance < o->excursion[side] / EXCURSION_REACH) return;
    o->excursion[side] = greater(o->remembered[side] > 0 ? o->excursion[side] / 2 : 0, distance);
    o->remembered[side] = USUAL_CYCLES * cycle;
}

/* What has happened before is believed. */
static int has_precedent(const Origin *o, double value)
{
    const double away = value - o->level[SLOW_LEVEL];
    return o->remembered[away > 0] > 0 && fabs(away) < EXCURSION_REACH * o->excursion[away > 0];
}

/* The robust loss. A step has no weight if it lies more than a range outside the range, unless the
 * series has lately been so far. Cutting it down to size instead would leave a spike in the
 * profiles, and would never learn a tall weekly peak.
 *
 * A lasting shift is taken out, so that all that was learned holds at the new level; coming back
 * undoes that at once. */
static int has_weight(Origin *o, double y, double cycle)
{
    if (!o->count) return 1;
    o->settling = greater(o->settling - 1, 0);
    for (int k = 0; k < 2; k++) o->remembered[k] = greater(o->remembered[k] - 1, 0);
    if (is_back(o, y)) change_shift(o, o->former_shift[0], o->former_shift[1], 0);
    /* A young stream has not shown its range yet. */
    const double youth = greater(cycle / (o->count + 1), 1);
    const double opening = lesser(square(square(youth)), SPIKE_WIDE_OPEN);
    const double value = unshifted(o->shift, y), away = value - o->level[SLOW_LEVEL];
    const double side = has_precedent(o, value) ? 0 : outlying_side(o, value, opening);
    const double run = side * o->doubted > 0 ? o->doubted + side : side;
    const int is_shift = fabs(run) >= SHIFT_STEPS, has_ended = o->doubted && fabs(run) < 2;
    if (is_shift || has_ended) remember_excursion(o, o->doubted > 0, o->furthest, cycle);
    if (!side && o->remembered[away > 0] > 0) remember_excursion(o, away > 0, fabs(away), cycle);
    o->furthest = fabs(run) > 1 ? greater(o->furthest, fabs(away)) : fabs(away);
    o->doubted = is_shift ? 0 : run;
    if (is_shift) change_shift(o, y, o->value, cycle);
    return !side || is_shift;
}

static void follow_value(Origin *o, double value, double cycle)
{
    const double level_steps[] = LEVEL_STEPS, level_cycles[] = LEVEL_CYCLES;
    const double move_steps[] = MOVE_STEPS, move_cycles[] = MOVE_CYCLES;
    if (!o->count++) o->value = o->low = o->high = value;
    o->move = value - o->value, o->value = value;
    for (int k = 0; k < LEVELS / 2; k++) {
        follow(o->level + k, value, level_steps[k], o->count);
        follow(o->level + LEVELS / 2 + k, value, level_cycles[k] * cycle, o->count);
    }
    for (int k = 0; k < MOVES / 2; k++) {
        follow(o->move_size + k, fabs(o->move), move_steps[k], o->count - 1);
        follow(o->move_size + MOVES / 2 + k, fabs(o->move), move_cycles[k] * cycle, o->count - 1);
    }
    follow(&o->low, value, value < o->low ? 1 : USUAL_CYCLES * cycle, DBL_MAX);
    follow(&o->high, value, value > o->high ? 1 : USUAL_CYCLES * cycle, DBL_MAX);
}

static void follow_profile(Origin *o, const Profile *p, double cycle)
{
    const double spans[SPANS] = {1, greater(RECENT_CYCLES * cycle, 2), cycle};
    const double count = ++o->compared, height = greater(p->value[ALIKE_CYCLES] - o->low, 0);
    for (int k = 0; k < SPANS; k++) {
        for (int j = 0; j < PROFILES; j++)
            follow(&o->departure[j][k], o->value - p->value[j], spans[k], count);
        follow(o->height + k, height, spans[k], count);
    }
    follow(&o->spread, p->spread, spans[1], count);
    follow(&o->usual_spread, p->spread, USUAL_CYCLES * cycle, count);
    follow(&o->usual_height, height, USUAL_CYCLES * cycle, count);
    const double departure = fabs(o->departure[ALIKE_CYCLES][0]);
    follow(&o->departure_size, departure, spans[1], count);
    follow(&o->usual_departure_size, departure, ERROR_CYCLES * cycle, count);
    for (int k = 0; k < ANALOGUES; k++) {
        if (p->past[k] == UNREAD) continue;
        const double mismatch = fabs(o->value - p->past[k]);
        if (o->mismatch[k] < 0) o->mismatch[k] = o->usual_departure_size;
        follow(o->mismatch + k, mismatch, RECENT_CYCLES * cycle, DBL_MAX);
    }
}

/* Put the value in its slot, as the mean of the steps that share it. */
static void fill_slots(Origin *o, const Origin *before, const Season seasons[2])
{
    for (int k = 0; k < 2 && seasons[k].slots; k++) {
        if (o->place[k] != before->place[k]) o->slot_sum[k] = o->slot_count[k] = 0;
        if (o->is_read) o->slot_sum[k] += o->value, o->slot_count[k]++;
        *cell_at(seasons + k, o->place[k]) =
            o->slot_count[k] > 0 ? o->slot_sum[k] / o->slot_count[k] : UNREAD;
    }
}
