/* The effect of features whose future is known. It is taken out of each step before the bands see
 * it, and put back into each forecast.
 *
 * The target and the features' terms go through one linear filter, which removes the level and
 * the cycle, and one ridge regression relates what is left. So a feature gets no credit for a
 * cycle or a trend that it merely shares with the target.
 */
#pragma once
#include "constants.h"
#include "linalg/ridges.h"

/* A slope and four bends; a slope and two bends of the running mean; and harmonics of the cycle,
 * three of the slope and one of the middle bend. */
enum { FEATURE_TERMS = 2 * TILE };

typedef struct {
    double count, centre, deviation, low, high;
    double anchor; /* where its slope has no effect. It settles, or the effect would wander */
    double smooth, ahead; /* its running mean, for effects that build up; and that in a forecast */
    double prior;         /* the squared range that its terms' prior now stands for */
} FeatureRange;
MEMBERS(FeatureRange, count, centre, deviation, low, high, anchor, smooth, ahead, prior);

/* The filter's state for the target or for one term. */
typedef struct {
    double profile[EFFECT_SLOTS], level;
} Baseline;
MEMBERS(Baseline, profile, level);

typedef struct {
    double visits[EFFECT_SLOTS], count, error_size;
} EffectCounts;
MEMBERS(EffectCounts, visits, count, error_size);

typedef struct {
    ptrdiff_t features;
    double period, cycle;
    EffectCounts *counts;
    FeatureRange *ranges;
    Baseline *baselines; /* the target's, then each term's */
    double *coefficients, *row;
    double *is_occasion; /* such a feature is fitted here, but has its effect from occasions.h */
    Ridges fit;
} Effect;

static Effect effect_lay_out(Layout *layout, ptrdiff_t features, double period, double cycle)
{
    static const char *const names[] = {"effect.diagonal", "effect.target", "effect.upper"};
    const ptrdiff_t n = FEATURE_TERMS * features;
    Effect e = {features, period, cycle};
    if (!features) return e;
    e.counts = STRUCTS(layout, "effect", EffectCounts, 1);
    e.ranges = STRUCTS(layout, "feature", FeatureRange, features);
    e.baselines = STRUCTS(layout, "baseline", Baseline, n + 1);
    e.coefficients = field(layout, "effect.coefficients", n);
    e.row = scratch(layout, n), e.is_occasion = scratch(layout, features);
    e.fit = ridges_lay_out(layout, names, n, 1);
    return e;
}

INLINE double held_within(const FeatureRange *r, double x)
{
    const double reach = EXCURSION_REACH * (r->high - r->low);
    return reach > 0 ? clamp(x, r->low - reach, r->high + reach) : x;
}

INLINE double phase_of(const Effect *e, double clock)
{
    return e->period ? clock / e->period - floor(clock / e->period) : 0;
}

/* For the open step, or else for the step after that of the last call. Fills `row`. */
static double effect_of(const Effect *e, const double *x, double clock, int is_open)
{
    if (!e->features) return 0;
    const double angle = TWO_PI * phase_of(e, clock);
    double waves[6] = {0}, *term = e->row;
    for (int k = 0; e->period && k < 3; k++)
        waves[2 * k] = sin((k + 1) * angle), waves[2 * k + 1] = cos((k + 1) * angle);
    for (ptrdiff_t j = 0; j < e->features; j++) {
        FeatureRange *r = e->ranges + j;
        const double value = held_within(r, x[j]), change = r->count ? value - r->anchor : 0;
        const double off = r->count ? value - r->centre : 0;
        if (is_open) r->ahead = r->smooth;
        follow(&r->ahead, value, RECENT_CYCLES * e->cycle, r->count);
        const double built = r->count ? r->ahead - r->centre : 0;
        *term++ = change;
        *term++ = fabs(off);
        *term++ = greater(off - r->deviation, 0);
        *term++ = greater(off - 2 * r->deviation, 0);
        *term++ = greater(-off - r->deviation, 0);
        *term++ = built;
        *term++ = fabs(built);
        *term++ = greater(built - r->deviation, 0);
        for (int k = 0; k < 6; k++) *term++ = change * waves[k];
        for (int k = 0; k < 2; k++) *term++ = fabs(off) * waves[k];
    }
    double effect = 0;
    for (ptrdiff_t first = 0; first < FEATURE_TERMS * e->features; first += FEATURE_TERMS)
        if (!e->is_occasion[first / FEATURE_TERMS])
            effect += dot(e->row + first, e->coefficients + first, FEATURE_TERMS);
    return limit(effect, LARGEST);
}

static void follow_feature(const Effect *e, ptrdiff_t j, double x)
{
    FeatureRange *r = e->ranges + j;
    x = held_within(r, x);
    if (!r->count++) r->low = r->high = x;
    r->low = lesser(r->low, x), r->high = greater(r->high, x);
    follow(&r->centre, x, BAND_MEMORY * e->cycle, r->count);
    follow(&r->deviation, fabs(x - r->centre), BAND_MEMORY * e->cycle, r->count);
    if (r->count <= e->cycle) r->anchor = r->centre;
    const double lacking = square(r->high - r->low) - r->prior;
    if (lacking <= r->prior) return;
    for (int k = 0; k < FEATURE_TERMS; k++)
        ridge_add_prior(&e->fit, 0, FEATURE_TERMS * j + k,
                        lacking * (k ? BEND_PRIOR : SLOPE_PRIOR));
    r->prior += lacking;
}

static double filtered(const Effect *e, Baseline *b, int slot, double value, double visits)
{
    const double steps = greater(e->period / EFFECT_SLOTS, 1); /* to a visit of a slot */
    const double departure = value - b->profile[slot], rest = departure - b->level;
    follow(b->profile + slot, value, PROFILE_CYCLES * steps, visits);
    if (visits > 1) follow(&b->level, departure, EFFECT_LEVEL_CYCLES * e->cycle, DBL_MAX);
    return rest;
}

static void effect_learn(const Effect *e, const double *x, double clock, double y)
{
    const ptrdiff_t n = FEATURE_TERMS * e->features;
    const int slots = (int)clamp(e->period, 1, EFFECT_SLOTS);
    const int slot = (int)clamp(phase_of(e, clock) * slots + 1e-4, 0, slots - 1);
    EffectCounts *counts = e->counts;
    for (ptrdiff_t j = 0; j < e->features; j++) follow_feature(e, j, x[j]);
    effect_of(e, x, clock, 1);
    for (ptrdiff_t j = 0; j < e->features; j++) e->ranges[j].smooth = e->ranges[j].ahead;
    const double visits = ++counts->visits[slot];
    const double target = filtered(e, e->baselines, slot, y, visits);
    for (ptrdiff_t k = 0; k < n; k++)
        e->row[k] = filtered(e, e->baselines + k + 1, slot, e->row[k], visits);
    if (visits < 2) return;
    const double error = fabs(target - dot(e->row, e->coefficients, n));
    follow(&counts->error_size, error, ERROR_CYCLES * e->cycle, ++counts->count);
    const double knee = ERROR_KNEE * counts->error_size, keep = 1 - 1 / (BAND_MEMORY * e->cycle);
    ridge_learn(&e->fit, n, 0, e->row, target, error > knee ? greater(knee / error, TINY) : 1);
    for (ptrdiff_t k = 0; k < n; k++)
        e->fit.shared.diagonal[k] = greater(e->fit.shared.diagonal[k] * keep, DBL_MIN);
    for (ptrdiff_t j = 0; j < e->features; j++) e->ranges[j].prior *= keep;
    /* Slopes have next to no prior, so fewer rows than this could give them any size. */
    if (counts->count > 2 * e->features + 4) ridge_mean(&e->fit, 0, e->coefficients);
}
