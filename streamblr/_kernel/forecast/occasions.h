/* Occasions: holidays, and the steps that a rare 0/1 feature marks. Each sort has a regression of
 * how its steps depart from the usual profile, with a term for each hour. That departure is taken
 * out before the bands see the step, and put back into each forecast.
 */
#pragma once
#include "linalg/ridges.h"
#include "origin.h"

enum { TO_SUNDAY, OF_HEIGHT, OF_RANGE, FIRST_HOUR = TILE, OCCASION_TERMS = FIRST_HOUR + 24 };

typedef struct {
    double steps, marked, is_measured; /* the last: its feature has been neither 0 nor 1 */
    double misses, miss_weight;        /* absolute errors, over the size of their forecasts */
    double is_stale, day;              /* its coefficients wait until that day's run is over */
    double coefficients[OCCASION_TERMS];
} Occasion;
MEMBERS(Occasion, steps, marked, is_measured, misses, miss_weight, is_stale, day, coefficients);

/* If there are holidays they are sort 0. Each feature has a sort after that. */
typedef struct {
    int has_holidays, sorts;
    Occasion *occasions;
    Ridges fits;
} Occasions;

/* What the occasions of one step make of it. */
typedef struct {
    int count;
    double usual, range, departure, size, doubt;
    double row[OCCASION_TERMS];
} Departure;

static Occasions occasions_lay_out(Layout *layout, int has_holidays, ptrdiff_t features)
{
    static const char *const names[] = {"occasion.diagonal", "occasion.target", "occasion.upper"};
    Occasions c = {has_holidays, has_holidays + (int)features};
    if (!c.sorts) return c;
    c.occasions = STRUCTS(layout, "occasion", Occasion, c.sorts);
    c.fits = ridges_lay_out(layout, names, OCCASION_TERMS, c.sorts);
    return c;
}

static void occasions_start(const Occasions *c)
{
    for (int k = 0; k < c->sorts; k++) {
        const Factor f = ridge_at(&c->fits, k);
        for (int i = 0; i < OCCASION_TERMS; i++)
            f.diagonal[i] = i < FIRST_HOUR ? OCCASION_PRIOR : OCCASION_HOUR_PRIOR;
        /* A holiday starts out as a Sunday. */
        f.target[TO_SUNDAY] = c->occasions[k].coefficients[TO_SUNDAY] = k < c->has_holidays;
    }
}

INLINE int is_seldom(const Occasion *occasion)
{
    return !occasion->is_measured && occasion->marked <= SELDOM * occasion->steps;
}

/* Marks the features that stand for occasions. Many rare ones together are just a category. */
static void find_occasions(const Occasions *c, double *is_occasion)
{
    const Occasion *occasion = c->occasions + c->has_holidays;
    double share = 0;
    for (int j = 0; j < c->sorts - c->has_holidays; j++)
        share += is_seldom(occasion + j) ? occasion[j].marked / (occasion[j].steps + 1) : 0;
    for (int j = 0; j < c->sorts - c->has_holidays; j++)
        is_occasion[j] = is_seldom(occasion + j) && share <= 2 * SELDOM;
}

typedef struct {
    int is_holiday;
    const double *x, *is_occasion;
} Marks;

INLINE int is_marked(const Occasions *c, Marks marks, int sort)
{
    const int j = sort - c->has_holidays;
    return j < 0 ? marks.is_holiday : marks.is_occasion[j] && marks.x[j] == 1;
}

INLINE int has_marks(const Occasions *c, Marks marks)
{
    for (int k = 0; k < c->sorts; k++)
        if (is_marked(c, marks, k)) return 1;
    return 0;
}

/* The usual value at this hour of a Sunday, where the seasons are the day and the week. */
static double on_sunday(const Season seasons[2], const Origin *o, double clock, double otherwise)
{
    if (seasons[0].kinds != 7) return otherwise;
    const double day = floor(clock / seasons[0].period + 1e-9);
    const double sunday = clock + wrapped(3 - as_index(day), 7) * seasons->period;
    const double place = place_of(seasons, sunday);
    const int64_t back = 7 * ((cycles_back(seasons, place, o->place[0]) + 6) / 7);
    double days[7 * MEDIAN_DEPTH], past[MEDIAN_DEPTH];
    int count = 0;
    recall(seasons, place, back, 7 * MEDIAN_DEPTH, days);
    for (int k = 0; k < MEDIAN_DEPTH; k++)
        if (days[7 * k] != UNREAD) past[count++] = days[7 * k];
    return count ? median_of(past, count) : otherwise;
}

static void find_departure(const Occasions *c, Marks marks, const Season seasons[2],
                           const Origin *o, const Profile *p, double clock, Departure *d)
{
    const double period = seasons->period, low = lesser(o->low, 0);
    *d = (Departure){.usual = o->level[CYCLE_LEVEL]};
    if (p->known) d->usual = p->value[ALIKE_CYCLES];
    d->range = greater(o->high - o->low, UNMOVED_RANGE * fabs(o->value)) + TINY_SCALE;
    d->row[TO_SUNDAY] = limit((on_sunday(seasons, o, clock, d->usual) - d->usual) / d->range, 2);
    d->row[OF_HEIGHT] = limit((d->usual - low) / (o->high - low + TINY_SCALE), 2);
    d->row[OF_RANGE] = 1;
    if (period >= 12) d->row[FIRST_HOUR + wrapped(as_index(floor(clock * 24 / period)), 24)] = 1;
    for (int k = 0; k < c->sorts; k++) {
        if (!is_marked(c, marks, k)) continue;
        const Occasion *occasion = c->occasions + k;
        d->departure += d->range * dot(d->row, occasion->coefficients, OCCASION_TERMS);
        const double misses = occasion->misses + UNSEEN_MOVE * MISS_STEPS;
        d->doubt += misses / (occasion->miss_weight + MISS_STEPS);
        d->count++;
    }
    d->size = (fabs(d->departure) + fabs(d->usual - o->low)) / 2 + 0.1 * d->range;
    d->doubt *= d->size;
}

/* At the close of each step that has a value. `d` counts only if the step is marked. */
static void occasions_learn(const Occasions *c, Marks marks, const Departure *d, double y,
                            double clock, double period)
{
    const double weight = period > 24 ? 24 / period : 1;
    const double day = period ? floor(clock / period) : clock;
    for (int k = 0; k < c->sorts; k++) {
        Occasion *occasion = c->occasions + k;
        const double value = k < c->has_holidays ? marks.is_holiday : marks.x[k - c->has_holidays];
        const int is_on = d->count && is_marked(c, marks, k);
        if (is_on) {
            const double error = y - d->usual - d->departure, kept = 1 - weight / MISS_MEMORY;
            const double target = dot(d->row, occasion->coefficients, OCCASION_TERMS) +
                                  limit(error / d->range, 1e6) / d->count;
            ridge_learn(&c->fits, OCCASION_TERMS, k, d->row, target, weight);
            occasion->misses = kept * occasion->misses + weight * lesser(fabs(error) / d->size, 1);
            occasion->miss_weight = kept * occasion->miss_weight + weight;
        }
        if (occasion->is_stale && (!is_on || day != occasion->day))
            ridge_mean(&c->fits, k, occasion->coefficients), occasion->is_stale = 0;
        if (is_on) occasion->is_stale = 1, occasion->day = day;
        occasion->steps++, occasion->marked += value == 1;
        occasion->is_measured = occasion->is_measured || (value != 0 && value != 1);
    }
}
