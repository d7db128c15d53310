/* Past cycles of each season, by slot of the local clock, and the profiles that they give. */
#pragma once
#include <stdint.h>

#include "constants.h"
#include "linalg/running.h"

/* A slot with no reading. It is finite, as all stored values are. */
#define UNREAD (-1e300)

typedef struct {
    double newest; /* the latest place that has been cleared for readings */
    double shift;  /* from the clock's slots to places, which skip long gaps */
} SeasonCursor;
MEMBERS(SeasonCursor, newest, shift);

/* A place counts slots through all cycles. `cells` has a ring of `depth` cycles for each slot, of
 * which a forecast recalls some. A longer season that is a round of the shorter's kinds has none. */
typedef struct {
    double period;
    int64_t slots, recalled, depth, kinds;
    double *cells;
    SeasonCursor *cursor;
    double fading[SHORT_DEPTH];                  /* the weight of each cycle back */
    int32_t kind_back[SHORT_DEPTH + MOST_KINDS]; /* each count of cycles, modulo the kinds */
} Season;

static Season season_lay_out(Layout *layout, const char *const names[2], double period,
                             int64_t kinds, ptrdiff_t horizon, int64_t least_depth,
                             int64_t most_depth)
{
    Season s = {.period = period, .kinds = kinds};
    for (int k = 0; k < SHORT_DEPTH + MOST_KINDS; k++) s.kind_back[k] = (int32_t)(k % kinds);
    if (period) {
        const int64_t cells = (int64_t)clamp(CELLS_A_LEAD * horizon, FEWEST_CELLS, MOST_CELLS);
        const int64_t spare = (int64_t)(horizon / period) + 2;
        s.slots = (int64_t)(period / ceil(period * (least_depth + 2) / cells) + 1e-9);
        s.recalled = (int64_t)clamp(cells / s.slots - 2, least_depth, most_depth);
        s.depth = s.recalled + spare;
    }
    for (int k = 0; k < SHORT_DEPTH; k++) s.fading[k] = k ? CYCLE_KEEP * s.fading[k - 1] : 1;
    s.cells = field(layout, names[0], s.slots * s.depth);
    s.cursor = STRUCTS(layout, names[1], SeasonCursor, 1);
    return s;
}

static void season_start(Season *s)
{
    for (int64_t k = 0; k < s->slots * s->depth; k++) s->cells[k] = UNREAD;
}

INLINE double place_of(const Season *s, double clock)
{
    return s->slots ? floor(clock * (s->slots / s->period) + 1e-4) + s->cursor->shift : 0;
}

/* Where steps share a slot, how far this one lies from its middle. */
INLINE double off_centre_of(const Season *s, double clock)
{
    if (s->slots + 1 > s->period) return 0;
    const double place = (clock + 0.5) * s->slots / s->period;
    return place - floor(place) - 0.5;
}

INLINE double *cell_at(const Season *s, double place)
{
    const int64_t cycle = as_index(floor(place / s->slots));
    return s->cells + wrapped(as_index(place), s->slots) * s->depth + wrapped(cycle, s->depth);
}

/* Make room up to this clock. A gap, or a clock that was reset, is closed up by whole rounds of
 * the kinds of cycle, so that no silence costs the profiles. */
static void season_advance(Season *s, double clock, int is_first)
{
    if (!s->slots) return;
    SeasonCursor *cursor = s->cursor;
    const double round = (double)(s->slots * s->kinds);
    if (is_first) cursor->newest = place_of(s, clock);
    const double gap = place_of(s, clock) - cursor->newest;
    if (gap > round || gap < -0.5 * s->slots) cursor->shift -= round * (ceil(gap / round) - 1);
    const double place = place_of(s, clock);
    for (int64_t k = 0; k < lesser(place - cursor->newest, round); k++)
        *cell_at(s, place - k) = UNREAD;
    cursor->newest = greater(cursor->newest, place);
}

/* How many cycles back the latest reading of this place's slot is, as seen from `origin`. */
INLINE int64_t cycles_back(const Season *s, double place, double origin)
{
    return s->slots ? as_index(greater(ceil((place - origin) / s->slots), 1)) : 1;
}

/* The slot's values `back`, back + 1, ... cycles before the place. */
static void recall(const Season *s, double place, int64_t back, int count, double *values)
{
    const int kept = (int)lesser(count, s->recalled);
    for (int k = kept; k < count; k++) values[k] = UNREAD;
    if (!kept) return;
    const double *ring = s->cells + wrapped(as_index(place), s->slots) * s->depth;
    const int cycle = (int)wrapped(as_index(floor(place / s->slots)) - back, s->depth);
    const int unwrapped = cycle < kept ? cycle + 1 : kept;
    for (int k = 0; k < unwrapped; k++) values[k] = ring[cycle - k];
    for (int k = unwrapped; k < kept; k++) values[k] = ring[cycle - k + s->depth];
}

/* ---- Which earlier cycles are like this one: Saturday is like Sunday, if the readings say so ----
 */

typedef struct {
    double difference[MOST_KINDS], count[MOST_KINDS]; /* from 1, 2, ... cycles earlier */
    double weight[MOST_KINDS];
} Likeness;
MEMBERS(Likeness, difference, count, weight);

INLINE int64_t part_at(const Season *s, double place)
{
    return wrapped(as_index(floor(place * KIND_PARTS / s->slots)), KIND_PARTS * s->kinds);
}

/* Weights are the mean differences around the part, to the power of -4. */
static void weigh_likeness(const Season *s, Likeness *parts, int64_t part)
{
    double difference[MOST_KINDS] = {0}, count[MOST_KINDS] = {0}, all = 0, counted = TINY;
    for (int j = -KIND_PARTS / 2; j <= KIND_PARTS / 2; j++) {
        const Likeness *near = parts + wrapped(part + j, KIND_PARTS * s->kinds);
        const double share = 1 - fabs((double)j) / (KIND_PARTS / 2 + 1);
        add_scaled(difference, share, near->difference, s->kinds);
        add_scaled(count, share, near->count, s->kinds);
    }
    for (int k = 0; k < s->kinds; k++) all += difference[k], counted += count[k];
    const double usual = all / counted + TINY_SCALE, prior = KIND_PRIOR * s->period;
    for (int k = 0; k < s->kinds; k++) {
        const double likeness = (count[k] + prior) / (difference[k] / usual + prior);
        parts[part].weight[k] = square(square(likeness));
    }
}

static void learn_likeness(const Season *s, Likeness *parts, double place, double before, double y)
{
    if (s->kinds < 2) return;
    const int64_t part = part_at(s, place);
    Likeness *likeness = parts + part;
    if (part != part_at(s, before)) {
        for (int j = 1; j <= KIND_PARTS / 2 + 1; j++)
            weigh_likeness(s, parts, wrapped(part - j, KIND_PARTS * s->kinds));
        for (int k = 0; k < s->kinds; k++) {
            likeness->difference[k] = flushed(likeness->difference[k] * CYCLE_KEEP);
            likeness->count[k] *= CYCLE_KEEP;
        }
    }
    double past[MOST_KINDS] = {0};
    recall(s, place, 1, (int)s->kinds, past);
    for (int k = 0; k < s->kinds; k++)
        if (past[k] != UNREAD) likeness->difference[k] += fabs(y - past[k]), likeness->count[k]++;
}

/* ---- Profiles ---- */

enum { LAST_CYCLE, ALIKE_CYCLES, ALL_CYCLES, LONG_CYCLES, LONG_MEDIAN, ANALOGUE, PROFILES };

/* What earlier cycles say of one step. Unless `known`, they say nothing. */
typedef struct {
    int known;
    int64_t back, long_back;
    double off_centre; /* of the step from its slot's middle, in slots */
    double past[SHORT_DEPTH], value[PROFILES];
    double spread, highest, lowest;
    double change; /* from the last cycle to this one, as it was in earlier rounds of the kinds */
} Profile;

/* It sorts with no branch on the values, which no processor could predict. */
INLINE double median_of(double *values, int count)
{
    for (int i = 1; i < count; i++)
        for (int j = i; j; j--) {
            const double low = lesser(values[j - 1], values[j]);
            values[j] = greater(values[j - 1], values[j]);
            values[j - 1] = low;
        }
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

/* The same slot in the longer season's earlier cycles. */
static void recall_long(const Season seasons[2], double place, const Profile *p, double *past)
{
    const int64_t kinds = seasons->kinds;
    recall(seasons + 1, place, p->long_back, LONG_DEPTH, past);
    for (int64_t k = 0, back = wrapped(-p->back, kinds); kinds > 1 && k < LONG_DEPTH; k++, back += kinds)
        past[k] = back < SHORT_DEPTH ? p->past[back] : UNREAD;
}

static void add_long_profiles(const Season seasons[2], double place, Profile *p)
{
    double past[LONG_DEPTH], latest[MEDIAN_DEPTH + 1] = {p->value[ALIKE_CYCLES]};
    double sum = 0, weights = 0, weight = 1;
    int count = 1;
    recall_long(seasons, place, p, past);
    for (int k = 0; k < LONG_DEPTH; k++, weight *= CYCLE_KEEP) {
        if (past[k] == UNREAD) continue;
        sum += weight * past[k], weights += weight;
        if (count <= MEDIAN_DEPTH) latest[count++] = past[k];
    }
    p->value[LONG_CYCLES] = weights ? sum / weights : p->value[ALIKE_CYCLES];
    /* The usual count is a constant here, so that its loops unroll. */
    p->value[LONG_MEDIAN] =
        count > MEDIAN_DEPTH ? median_of(latest, MEDIAN_DEPTH + 1) : median_of(latest, count);
}

static double usual_change(const Season *s, const Profile *p)
{
    double sum = 0, weights = 0, weight = 1;
    const int64_t first = wrapped(-p->back, s->kinds);
    for (int64_t k = first; s->kinds > 1 && k + p->back < SHORT_DEPTH; k += s->kinds) {
        const double then = p->past[k], before = p->past[k + p->back];
        if (then != UNREAD && before != UNREAD) sum += weight * (then - before), weights += weight;
        weight *= CYCLE_KEEP;
    }
    return sum / (weights + KIND_PRIOR);
}

#define EACH_CYCLE for (int k = 0; k < SHORT_DEPTH; k++)

INLINE double weighted_mean(const double *values, const double *weights)
{
    double ones[SHORT_DEPTH];
    EACH_CYCLE ones[k] = 1;
    return dot(values, weights, SHORT_DEPTH) / dot(ones, weights, SHORT_DEPTH);
}

/* A profile runs straight from the middle of one slot to that of the next, and not in stairs. */
RARE void lean_to_neighbour(const Season *s, double place, double origin, Profile *p)
{
    const double neighbour = place + sign_of(p->off_centre);
    if (cycles_back(s, neighbour, origin) != p->back) return;
    double past[SHORT_DEPTH];
    recall(s, neighbour, p->back, SHORT_DEPTH, past);
    EACH_CYCLE {
        const int has_both = past[k] != UNREAD && p->past[k] != UNREAD;
        p->past[k] += has_both ? fabs(p->off_centre) * (past[k] - p->past[k]) : 0;
    }
}

/* All but the analogue, which depends on how the origin's cycle began. `back`, `long_back` and
 * `off_centre` are given, and `origin` is its place. */
static void find_profiles(const Season seasons[2], const Likeness *parts, const double places[2],
                          double origin, Profile *p)
{
    const Season *s = seasons;
    double fading[SHORT_DEPTH], weights[SHORT_DEPTH], values[SHORT_DEPTH], roots[SHORT_DEPTH];
    recall(s, places[0], p->back, SHORT_DEPTH, p->past);
    if (p->off_centre) lean_to_neighbour(s, places[0], origin, p);
    int latest = 0;
    while (latest < SHORT_DEPTH && p->past[latest] == UNREAD) latest++;
    if (!(p->known = latest < SHORT_DEPTH)) return;
    /* Values are taken from the latest, so that equal ones give exactly that. */
    const double last = p->value[LAST_CYCLE] = p->highest = p->lowest = p->past[latest];
    for (int k = latest; k < ANALOGUES; k++) {
        const double value = p->past[k] == UNREAD ? last : p->past[k];
        p->highest = greater(p->highest, value);
        p->lowest = lesser(p->lowest, value);
    }
    const Likeness *likeness = s->kinds > 1 ? parts + part_at(s, places[0]) : NULL;
    const int32_t *kind = s->kind_back + wrapped(p->back - 1, s->kinds);
    if (likeness) EACH_CYCLE weights[k] = likeness->weight[kind[k]];
    else EACH_CYCLE weights[k] = 1;
    EACH_CYCLE {
        fading[k] = p->past[k] == UNREAD ? 0 : s->fading[k];
        values[k] = p->past[k] == UNREAD ? 0 : p->past[k] - last;
        weights[k] *= fading[k];
        roots[k] = sqrt(weights[k]);
    }
    const double alike = weighted_mean(values, weights);
    p->value[ALL_CYCLES] = last + weighted_mean(values, fading);
    double distances[SHORT_DEPTH];
    EACH_CYCLE distances[k] = fabs(values[k] - alike);
    p->spread = weighted_mean(distances, roots);
    /* One step towards the median, so that a holiday or a storm counts for less. */
    EACH_CYCLE weights[k] /= distances[k] + ALIKE_KNEE * p->spread + TINY_SCALE;
    p->value[ALIKE_CYCLES] = last + weighted_mean(values, weights);
    p->change = usual_change(s, p);
    add_long_profiles(seasons, places[1], p);
}

/* What followed in the cycles that began most like the origin's. A mismatch below 0 is unknown. */
static double analogue_of(const Season *s, const Profile *p, const double mismatch[ANALOGUES])
{
    if (p->back > ANALOGUES) return p->value[ALIKE_CYCLES];
    double known[ANALOGUES], fits[2 * ANALOGUES] = {0}, weights[ANALOGUES], values[ANALOGUES];
    for (int k = 0; k < ANALOGUES; k++) known[k] = mismatch[k] < 0 ? DBL_MAX : mismatch[k];
    UNROLL for (int half = ANALOGUES / 2; half; half /= 2)
        for (int k = 0; k < half; k++) known[k] = lesser(known[k], known[half + k]);
    const double least = known[0] + TINY_SCALE;
    for (int k = 0; k < ANALOGUES; k++) {
        const double fit = least / (fabs(mismatch[k]) + TINY_SCALE + 0.1 * least);
        fits[k] = mismatch[k] < 0 ? 0 : fit * fit * fit + 1e-12;
    }
    for (int k = 0; k < ANALOGUES; k++) {
        weights[k] = p->past[k] == UNREAD ? 0 : fits[k + p->back - 1];
        values[k] = p->past[k] == UNREAD ? 0 : s->fading[k] * p->past[k];
    }
    const double all = dot(weights, s->fading, ANALOGUES);
    return all ? dot(weights, values, ANALOGUES) / all : p->value[ALIKE_CYCLES];
}
