/* The adaptive model: a blend of members, a learned correction to it, and a learned spread.
 *
 * Everything is measured in the stream's own running scales, so no constant here has units.
 * No term of the correction may grow with the final error, or the two would feed each other.
 */
#pragma once
#include "echo.h"
#include "spread.h"

enum { TERMS = 12 };
#define CORRECTION_PRIOR 15.0
#define CORRECTION_FADE 0.001
#define TOP_UP_ROWS 64
/* An error of this many deviations of the target is a spike, unless it lasts. */
#define SPIKE 30.0
#define WIDE_OPEN 1e6
/* A target that repeats itself for longer is stuck, and says nothing about its errors. */
#define STUCK_ROWS 100

typedef struct {
    double rows, moves, repeats, gate, since_top_up;
    /* The target: its last value and step, their running means, and its smallest step. */
    double last, step, centre, deviation, trend, quantum;
    /* The steady blend's last error, and running means of it and of its size. */
    double error, bias, error_size;
} History;

typedef struct {
    History *history;
    Echo *echo;
    Members members;
    Spread spread;
    Factor correction;
    /* For the row just solved. */
    double terms[2 * TILE], mean, scale;
} Adaptive;

static void *adaptive_lay_out(const Model *m, Layout *layout)
{
    static const char *const names[] = {"correction_diagonal", "correction_target",
                                        "correction_upper"};
    Adaptive a = {.history = (History *)field(layout, "history", DOUBLES_IN(History))};
    a.echo = (Echo *)field(layout, "echo", DOUBLES_IN(Echo));
    a.correction = factor_lay_out(layout, TERMS, names);
    a.spread = spread_lay_out(layout);
    a.members = members_lay_out(layout, m->n);
    return keep(layout, &a, sizeof a);
}

static void adaptive_start(Model *m)
{
    Adaptive *a = m->parts;
    a->history->gate = 1;
    for (int i = 0; i < TERMS; i++) a->correction.diagonal[i] = CORRECTION_PRIOR;
    spread_start(&a->spread);
    members_start(&a->members);
}

static void adaptive_open(Model *m, ptrdiff_t first)
{
    members_open(&((Adaptive *)m->parts)->members, first);
}

static int adaptive_sound(const Model *m)
{
    const Adaptive *a = m->parts;
    int sound = a->history->rows >= 0 && a->spread.errors->tail > 0;
    for (ptrdiff_t j = 0; j < m->n; j++) EACH_LANE sound &= a->members.bank.diagonal[j][l] > 0;
    return sound;
}

/* With the features stuck too, the feed is frozen, and more of it teaches nothing. */
INLINE int looks_frozen(const Adaptive *a, const double *row)
{
    return a->history->repeats >= STUCK_ROWS && members_repeat(&a->members, row);
}

static Status adaptive_solve(Model *m)
{
    Adaptive *a = m->parts;
    const History *h = a->history;
    Members *members = &a->members;
    members_solve(members, m->row, h->last);
    const double blend = members->blends[STEADY];
    /* A quantised sensor repeats itself, which must not collapse the scale. */
    const double least = greater(greater(h->quantum / 20, 1e-12 * fabs(h->last)), 1e-150);
    const double height =
        limit((blend - h->centre) / (h->deviation + a->spread.errors->size[USUAL] + least), 3);
    spread_solve(&a->spread, members, height, least);
    a->scale = a->spread.noise * sqrt(1 + members->leverage);

    const double terms[TERMS] = {
        members->blends[QUICK] - blend,
        members->blends[PATIENT] - blend,
        members->means[LONGEST_MEMBER] - blend,
        members->means[MIDDLE_MEMBER] - blend,
        h->last - blend,
        h->step,
        h->trend,
        h->error,
        limit(h->error, h->error_size),
        h->bias,
        height * h->error_size / 2,
        2 * a->echo->forecast,
    };
    const double per_scale = 1 / a->scale;
    for (int i = 0; i < TERMS; i++) a->terms[i] = limit(terms[i] * per_scale, 8);
    factor_solve(&a->correction, a->terms);
    a->mean = blend + a->scale * (a->correction.mean + 0.2 * (a->terms[0] + a->terms[1]));
    if (h->repeats >= STUCK_ROWS) a->mean = looks_frozen(a, m->row) ? h->last : blend;
    return is_finite(a->mean) && is_finite(a->scale) ? OK : TOO_LARGE;
}

/* 0 until there is an error to go by. On a grid, so that quantiles can be remembered. */
INLINE double usable_df(const Adaptive *a)
{
    const History *h = a->history;
    if (h->rows < (h->moves > 0 ? 2 : 8)) return 0;
    return lesser(200 / floor(200 * a->spread.errors->tail + 0.5), h->rows - 1);
}

static void adaptive_forecast(Model *m, double unseen, double t, Forecast *out)
{
    const Adaptive *a = m->parts;
    const Errors *errors = a->spread.errors;
    const double df = usable_df(a);
    const double scale =
        a->spread.noise * exp(errors->log_width + errors->gap_power * log_gap(errors, t));
    /* A feature's first move is forecast as if it had not moved, but twice as wide. */
    const double leverage = a->members.leverage + (unseen > 0 || a->members.newly_moved ? 3 : 0);
    *out = (Forecast){a->mean, df > 0 ? scale * scale : INFINITY, leverage, df};
}

typedef enum { IGNORED, ORDINARY, JUMP, RARE_EFFECT } Verdict;

/* Each wild row opens the gate fourfold, so a spike is ignored and a lasting jump is not.
 * `excess` receives the part of an accepted error that is beyond all experience. */
INLINE Verdict judge(Adaptive *a, const double *row, double y, double *excess)
{
    History *h = a->history;
    const double error = y - a->mean, gate = h->gate;
    const double bound = SPIKE * greater(h->deviation, a->spread.errors->size[RECENT]);
    if (h->rows < 8 || fabs(error) <= bound) {
        if (h->moves > 0) h->gate = greater(1, 0.7 * gate);
        return ORDINARY;
    }
    if (h->moves > 0) *excess = error - limit(error, bound);
    if (members_blame_rare(&a->members, row, h->rows, a->scale / error)) return RARE_EFFECT;
    h->gate = lesser(4 * gate, WIDE_OPEN);
    /* A constant target has no scale to judge by: only its first departure is ignored. */
    if (h->moves == 0) return gate > 1 ? ORDINARY : IGNORED;
    return fabs(error) > bound * gate && gate < WIDE_OPEN ? IGNORED : JUMP;
}

RARE void top_up_fits(Adaptive *a)
{
    double zeros[2 * TILE] = {0}, unit[2 * TILE] = {0};
    factor_top_up(&a->correction, 0, CORRECTION_PRIOR * CORRECTION_FADE * TOP_UP_ROWS, zeros, unit);
    factor_top_up(&a->spread.fit, 0, SPREAD_PRIOR * SPREAD_FADE * TOP_UP_ROWS, zeros, unit);
    a->history->since_top_up = 0;
}

INLINE void remember(Adaptive *a, double y, double excess)
{
    History *h = a->history;
    const double most = 4 * a->scale;
    h->step = y - excess - h->last;
    if (h->step != 0) {
        h->moves++;
        h->quantum = h->quantum > 0 ? lesser(h->quantum, fabs(h->step)) : fabs(h->step);
        track(&h->deviation, fabs(y - h->centre), 0.005, h->moves);
    }
    track(&h->centre, y, 0.005, h->rows + 1);
    h->trend += 0.2 * (limit(h->step, most) - h->trend);
    h->error = y - excess - a->members.blends[STEADY];
    h->bias += 0.15 * (limit(h->error, most) - h->bias);
    track(&h->error_size, fabs(h->error), 0.05, h->rows);
    h->last = y;
}

INLINE void learn_from_error(Adaptive *a, double error, double weight, double quiet, double t)
{
    History *h = a->history;
    const double z = limit(error / a->scale, 1e6);
    factor_update(&a->correction, a->terms, a->correction.mean + z,
                  weight / (sqrt(quiet) * (1 + z * z / 10)));
    factor_decay(&a->correction, 1 - CORRECTION_FADE);
    echo_learn(a->echo, limit(h->error / a->scale, 2.5), a->scale, h->rows);
    spread_fit(&a->spread, z, weight, t, h->rows);
    if (++h->since_top_up >= TOP_UP_ROWS) top_up_fits(a);
}

INLINE void learn_row(Adaptive *a, const double *row, double y, double weight, double t)
{
    History *h = a->history;
    Members *members = &a->members;
    double excess = 0;
    const Verdict verdict = judge(a, row, y, &excess);
    if (verdict == IGNORED) return;
    if (verdict == JUMP) h->centre += excess;
    remember(a, y, excess);

    const int scaled = h->moves > 3;
    const double error = y - excess - a->mean, lasting = a->spread.errors->size[LASTING];
    /* Quiet rows tell more than noisy ones. */
    const double quiet = scaled ? clamp(lasting / a->spread.noise, 0.1, 10) : 1;
    const double expected = scaled && verdict != RARE_EFFECT ? a->spread.noise : INFINITY;
    members_learn(members, row, y, weight * quiet, expected, verdict == JUMP);
    if (h->moves > 1) members_score(members, y, sqrt(a->scale) * sqrt(lasting + 1e-150), h->rows);
    if (scaled && h->repeats <= STUCK_ROWS) learn_from_error(a, error, weight, quiet, t);
    const double size = greater(fabs(error) / sqrt(1 + members->leverage), h->quantum / 20);
    spread_track(&a->spread, size, members->blends[STEADY], h->rows, h->moves > 8);
    h->rows++;
}

static void adaptive_learn(Model *m, double y, double weight, double t)
{
    Adaptive *a = m->parts;
    History *h = a->history;
    const int frozen = y == h->last && looks_frozen(a, m->row);
    h->repeats = y == h->last ? h->repeats + 1 : 0;
    if (h->rows == 0) {
        members_anchor(&a->members, m->row, y);
        h->last = h->centre = y;
        h->rows = 1;
    } else if (!frozen) learn_row(a, m->row, y, clamp(weight, 1e-20, 1e20), t);
    spread_tick(a->spread.errors, t);
}

static void adaptive_describe(Model *m, double *out)
{
    Adaptive *a = m->parts;
    const Errors *errors = a->spread.errors;
    const double gaussian_ratio = 1.2533; /* of the deviation to the mean absolute error */
    m->solved = 0;
    *out++ = a->history->rows;
    members_describe(&a->members, gaussian_ratio * errors->size[LASTING], out, out + 2, out + 3);
    out[0] = lesser(out[0], a->history->rows);
    out[1] = gaussian_ratio * errors->size[USUAL];
    if (usable_df(a) > 2) return;
    out[1] = INFINITY;
    for (ptrdiff_t j = 0; j < m->n; j++) out[3 + m->n + j] = INFINITY;
}
