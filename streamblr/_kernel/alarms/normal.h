/* What a row is expected to be, by models too slow to learn a fault before it is seen: a ridge
 * regression on three harmonics and the features, and profiles of what that misses. */
#pragma once
#include "constants.h"
#include "linalg/ridges.h"
#include "series.h"

enum { WAVE_TERMS = TILE, NORMAL_FEATURE_TERMS = TILE / FEATURES_AT_ONCE, NORMAL_FADE_ROWS = 32 };

typedef struct {
    double count, first, centre, low, high;
    double prior; /* the squared range that its terms' prior now stands for */
} FeatureSpan;
MEMBERS(FeatureSpan, count, first, centre, low, high, prior);

typedef struct {
    double miss, rows;
} Slot;
MEMBERS(Slot, miss, rows);

typedef struct {
    ptrdiff_t features, n;
    double period;
    FeatureSpan *spans;
    Slot *day, *week;
    Ridges fit;
    /* Of the row last expected. */
    double *row, leverage;
    Factor solved;
    Slot *slots[2];
} Normal;

static Normal normal_lay_out(Layout *layout, ptrdiff_t features, double period)
{
    static const char *const names[] = {"normal.diagonal", "normal.target", "normal.upper"};
    Normal m = {features, WAVE_TERMS + NORMAL_FEATURE_TERMS * features, period};
    m.spans = STRUCTS(layout, "feature", FeatureSpan, features);
    m.day = STRUCTS(layout, "day", Slot, DAY_SLOTS);
    m.week = STRUCTS(layout, "week", Slot, WEEK_SLOTS);
    m.fit = ridges_lay_out(layout, names, m.n, 1);
    m.row = scratch(layout, m.n);
    m.solved = ridge_at(&m.fit, 0);
    return m;
}

static void normal_start(Normal *m)
{
    ridge_start(&m->fit, 0, TINY);
    for (int k = 1; k < WAVE_TERMS; k++) m->solved.diagonal[k] = WAVE_PRIOR;
}

INLINE double share_of(double cycles) { return cycles - floor(cycles); }

static double normal_expect(Normal *m, const double *x, double clock)
{
    double *term = m->row, profile = 0;
    memset(term, 0, WAVE_TERMS * sizeof(double));
    term[0] = 1, m->slots[0] = m->slots[1] = NULL;
    if (!isnan(clock)) {
        const double cycles = limit(clock / m->period, HUGE_FACTOR), phase = share_of(cycles);
        const double sine = sin(TWO_PI * phase), cosine = cos(TWO_PI * phase);
        term[1] = sine, term[2] = cosine;
        for (int k = 3; k < 7; k += 2) {
            term[k] = term[k - 2] * cosine + term[k - 1] * sine;
            term[k + 1] = term[k - 1] * cosine - term[k - 2] * sine;
        }
        m->slots[0] = m->day + (int)(phase * DAY_SLOTS + 1e-6) % DAY_SLOTS;
        m->slots[1] = m->week + (int)(share_of(cycles / 7) * WEEK_SLOTS + 1e-6) % WEEK_SLOTS;
        profile = m->slots[0]->miss + m->slots[1]->miss;
    }
    term += WAVE_TERMS;
    for (ptrdiff_t j = 0; j < m->features; j++) {
        const FeatureSpan *span = m->spans + j;
        *term++ = span->count ? x[j] - span->first : 0;
        *term++ = span->count ? fabs(x[j] - span->centre) : 0;
    }
    Factor f = m->solved;
    if (m->features) factor_solve(&f, m->row);
    else f.n = WAVE_TERMS, factor_solve(&f, m->row);
    m->leverage = f.leverage < HUGE_FACTOR ? f.leverage : HUGE_FACTOR;
    return profile + (is_finite(f.mean) ? limit(f.mean, LARGEST) : 0);
}

/* A feature's prior keeps pace with its range, so that its units do not matter. Returns whether
 * that changed the regression. */
static int follow_span(Normal *m, ptrdiff_t j, double x)
{
    FeatureSpan *span = m->spans + j;
    if (!span->count++) span->first = span->low = span->high = x;
    span->low = lesser(span->low, x), span->high = greater(span->high, x);
    if (span->count < LASTING_ROWS) follow(&span->centre, x, LASTING_ROWS, span->count);
    const double lacking = square(span->high - span->low) - span->prior;
    if (lacking <= span->prior) return 0;
    const ptrdiff_t column = WAVE_TERMS + NORMAL_FEATURE_TERMS * j;
    ridge_add_prior(&m->fit, 0, column, lacking * SLOPE_PRIOR);
    ridge_add_prior(&m->fit, 0, column + 1, lacking * NORMAL_BEND_PRIOR);
    span->prior += lacking;
    return 1;
}

INLINE void learn_slot(Slot *slot, double residual, double visit_rows, double visits)
{
    slot->rows = lesser(slot->rows + 1, visits * visit_rows);
    slot->miss = flushed(slot->miss + residual / (slot->rows + SLOT_PRIOR * visit_rows));
}

/* For the row last expected. `season_rows` is 0 for rows with no times. */
static void normal_learn(Normal *m, const double *x, double residual, double season_rows,
                         double count)
{
    int is_stale = 0;
    for (ptrdiff_t j = 0; j < m->features; j++) is_stale |= follow_span(m, j, x[j]);
    Factor f = m->solved;
    if (is_stale) factor_solve(&f, m->row);
    const double y = dot(f.p, f.target, m->n) + residual;
    if (m->features) factor_update(&f, m->row, y, 1);
    else f.n = WAVE_TERMS, factor_update(&f, m->row, y, 1);

    /* Until the regression has seen a whole season, what it misses is no profile. */
    if (m->slots[0] && count > season_rows) {
        learn_slot(m->slots[0], residual, greater(season_rows / DAY_SLOTS, 1), PROFILE_CYCLES);
        learn_slot(m->slots[1], residual * WEEK_SHARE, greater(7 * season_rows / WEEK_SLOTS, 1),
                   WEEK_VISITS);
    }
    if (as_index(count) % NORMAL_FADE_ROWS) return;
    const double lost =
        NORMAL_FADE_ROWS / clamp(PROFILE_CYCLES * season_rows, LASTING_ROWS, LONGEST_SPAN);
    for (ptrdiff_t k = 0; k < m->n; k++) f.diagonal[k] = greater(f.diagonal[k] * (1 - lost), TINY);
    for (ptrdiff_t j = 0; j < m->features; j++) m->spans[j].prior *= 1 - lost;
    const int64_t turn = as_index(count) / NORMAL_FADE_ROWS;
    ridge_add_prior(&m->fit, 0, 1 + wrapped(turn, WAVE_TERMS - 1),
                    WAVE_PRIOR * lost * (WAVE_TERMS - 1));
}
