/* The adaptive model: a blend of members, a learned correction to it, and a learned scale.
 *
 * Everything is measured in the stream's own running scales, so no constant here has units.
 * No term of the correction may grow with the final error, or the two would feed each other.
 */
#pragma once
#include "autocorrelation.h"
#include "coefficients.h"
#include "driver/operations.h"
#include "driver/warmup.h"
#include "error_scale.h"
#include "linalg/running.h"

enum { TERMS = 12 };

typedef struct {
    double rows, moves, repeats, gate, since_top_up;
    /* The target: its last value and step, their running means, and its smallest step. */
    double last, step, centre, deviation, trend, quantum;
    /* The steady blend's last error, and running means of it and of its size. */
    double error, bias, error_size;
    double log_weight; /* the running mean over precision weights */
    double code;       /* the size of the last row's overrange value, or 0 */
    double wander;     /* the mean squared error of a fixed level, less that of the forecast */
} History;
MEMBERS(History, rows, moves, repeats, gate, since_top_up, last, step, centre, deviation, trend,
        quantum, error, bias, error_size, log_weight, code, wander);

typedef struct {
    History *history;
    Autocorrelation *autocorrelation;
    Members members;
    ErrorScale error_scale;
    Factor correction;
    /* For the row just solved. */
    double terms[2 * TILE], mean, scale;
} Adaptive;

static void *adaptive_lay_out(const Model *m, Layout *layout)
{
    static const char *const names[] = {"correction.diagonal", "correction.target",
                                        "correction.upper"};
    Adaptive a = {.history = STRUCTS(layout, "history", History, 1)};
    a.autocorrelation = STRUCTS(layout, "autocorrelation", Autocorrelation, 1);
    a.correction = factor_lay_out(layout, TERMS, names);
    a.error_scale = scale_lay_out(layout);
    a.members = members_lay_out(layout, m->n);
    return keep(layout, &a, sizeof a);
}

static void adaptive_start(Model *m)
{
    Adaptive *a = m->parts;
    a->history->gate = 1;
    for (int i = 0; i < TERMS; i++) a->correction.diagonal[i] = CORRECTION_PRIOR;
    scale_start(&a->error_scale);
    members_start(&a->members);
}

static void adaptive_open(Model *m, ptrdiff_t first)
{
    members_open(&((Adaptive *)m->parts)->members, first);
}

static int adaptive_sound(const Model *m)
{
    const Adaptive *a = m->parts;
    int sound = a->history->rows >= 0 && a->error_scale.errors->tail > 0;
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
    const double resolution = greater(RELATIVE_RESOLUTION * fabs(h->last), TINY_SCALE);
    const double least = greater(h->quantum / QUANTUM_SHARES, resolution);
    const double range = h->deviation + a->error_scale.errors->size[USUAL] + least;
    const double height = limit((blend - h->centre) / range, HUGE_FACTOR);
    scale_solve(&a->error_scale, members, height, least);
    a->scale = a->error_scale.noise * sqrt(1 + members->leverage);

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
        AUTOCORRELATION_GAIN * a->autocorrelation->forecast,
    };
    const double per_scale = 1 / a->scale;
    for (int i = 0; i < TERMS; i++) a->terms[i] = limit(terms[i] * per_scale, ERROR_CAP);
    factor_solve(&a->correction, a->terms);
    a->mean =
        blend + a->scale * (a->correction.mean + CORRECTION_LEAN * (a->terms[0] + a->terms[1]));
    if (h->repeats >= STUCK_ROWS) a->mean = looks_frozen(a, m->row) ? h->last : blend;
    return is_finite(a->mean) && is_finite(a->scale) ? OK : TOO_LARGE;
}

/* 0 until there is an error to go by. */
INLINE double usable_df(const Adaptive *a)
{
    const History *h = a->history;
    if (h->rows < (h->moves > 0 ? 2 : ROWS_TO_JUDGE)) return 0;
    return lesser(grid_df(a->error_scale.errors->tail), h->rows - 1);
}

static void adaptive_forecast(const Model *m, double unseen, double t, Prediction *out)
{
    const Adaptive *a = m->parts;
    const Errors *errors = a->error_scale.errors;
    const double df = usable_df(a);
    const double scale =
        a->error_scale.noise * exp(errors->log_width + errors->gap_power * log_gap(errors, t));
    const int first_move = unseen > 0 || a->members.newly_moved;
    const double leverage = a->members.leverage + (first_move ? FIRST_MOVE_LEVERAGE : 0);
    *out = (Prediction){a->mean, df > 0 ? scale * scale : INFINITY, leverage, df};
}

/* The level takes a share of each error, and so walks. But it strays no further than it has been
 * seen to, which for a long walk grows with the distance. */
static double adaptive_drift_over(const Model *m, double rows)
{
    const Adaptive *a = m->parts;
    const History *h = a->history;
    const double variance = square(DEVIATIONS_PER_MEAN * a->error_scale.errors->size[USUAL]);
    const double seen = greater(h->wander, 0) * (2 + 6 * rows / lesser(h->rows, 1 / WANDER_RATE));
    const double walk = rows * square(members_gain(&a->members, a->members.weights[STEADY]));
    return variance > 0 ? lesser(walk, seen / variance) : 0;
}

typedef enum { IGNORED, ORDINARY, JUMP, RARE_EFFECT } Verdict;

/* An instrument's code for no reading, such as 9.9e37, in the target or in a feature. A stream
 * that has truly moved so far away soon shows it by varying. */
RARE int is_overrange(Adaptive *a, const double *row, double y, double bound)
{
    History *h = a->history;
    const int far = fabs(y - h->centre) > OVERRANGE * bound &&
                    fabs(y) > OVERRANGE_SIZE * fabs(h->centre);
    const double code = far ? fabs(y) : members_overrange(&a->members, row);
    const int repeats = code > 0 && (h->code == 0 || code == h->code);
    h->code = code;
    return repeats && (h->moves > 0 || fabs(h->centre) > 0 || code > OVERRANGE_LEAST);
}

/* Each wild row widens the gate, so a spike is ignored and a lasting jump is not.
 * `excess` receives the part of an accepted error that is beyond all experience. */
INLINE Verdict judge(Adaptive *a, const double *row, double y, double sharpness, double *excess)
{
    History *h = a->history;
    const double error = y - a->mean, gate = h->gate;
    const double bound = SPIKE * greater(h->deviation, a->error_scale.errors->size[RECENT]) /
                         lesser(sharpness, 1);
    const int young = h->rows < ROWS_TO_JUDGE;
    if (young && dwarfs(y, h->centre) && is_overrange(a, row, y, bound)) return IGNORED;
    if (young || fabs(error) <= bound) {
        h->code = 0;
        if (h->moves > 0) h->gate = greater(1, SPIKE_CLOSING * gate);
        return ORDINARY;
    }
    if (is_overrange(a, row, y, bound)) return IGNORED;
    if (h->moves > 0) *excess = error - limit(error, bound);
    if (members_blame_rare(&a->members, row, h->rows, a->scale / error)) return RARE_EFFECT;
    h->gate = lesser(SPIKE_OPENING * gate, SPIKE_WIDE_OPEN);
    /* A constant target has no scale to judge by: only its first departure is ignored. */
    if (h->moves == 0) return gate > 1 ? ORDINARY : IGNORED;
    return fabs(error) > bound * gate && gate < SPIKE_WIDE_OPEN ? IGNORED : JUMP;
}

RARE void top_up_fits(Adaptive *a)
{
    double zeros[2 * TILE] = {0}, unit[2 * TILE] = {0};
    factor_top_up(&a->correction, 0, CORRECTION_PRIOR * TOP_UP_ROWS / LASTING_ROWS, zeros, unit);
    factor_top_up(&a->error_scale.fit, 0, SCALE_PRIOR * TOP_UP_ROWS / LASTING_ROWS, zeros, unit);
    a->history->since_top_up = 0;
}

INLINE void remember(Adaptive *a, double y, double excess)
{
    History *h = a->history;
    h->step = y - excess - h->last;
    if (h->step != 0) {
        h->moves++;
        h->quantum = h->quantum > 0 ? lesser(h->quantum, fabs(h->step)) : fabs(h->step);
        track(&h->deviation, fabs(y - h->centre), USUAL_RATE, h->moves);
    }
    track(&h->centre, y, USUAL_RATE, h->rows + 1);
    h->trend += QUICK_RATE * (h->step - h->trend);
    h->error = y - excess - a->members.blends[STEADY];
    h->bias += QUICK_RATE * (h->error - h->bias);
    track(&h->error_size, fabs(h->error), RECENT_RATE, h->rows);
    const double fixed = limit(y - a->members.means[LONGEST_MEMBER], WANDER_CAP * a->scale);
    const double wander = lesser(square(fixed), LARGEST) - lesser(square(h->error), LARGEST);
    track(&h->wander, a->members.leverage < 1 ? wander : h->wander, WANDER_RATE, h->rows);
    h->last = y;
}

INLINE void learn_from_error(Adaptive *a, double error, double weight, double sharpness,
                             double quiet, double t)
{
    History *h = a->history;
    const double z = limit(error / a->scale, HUGE_FACTOR);
    const double sharpened = z * sharpness;
    factor_update(&a->correction, a->terms, a->correction.mean + z,
                  weight * sharpness * sharpness /
                      (sqrt(quiet) * (1 + sharpened * sharpened / square(ERROR_KNEE))));
    factor_decay(&a->correction, 1 - 1 / LASTING_ROWS);
    const double capped = limit(h->error / a->scale, AUTOCORRELATION_ERROR_CAP);
    autocorrelation_learn(a->autocorrelation, capped, a->scale, h->rows);
    scale_fit(&a->error_scale, sharpened, weight, t, h->rows);
    if (++h->since_top_up >= TOP_UP_ROWS) top_up_fits(a);
}

/* The row counts as `weight` rows, and its noise is the usual over `sharpness`. */
INLINE void learn_row(Adaptive *a, const double *row, double y, double weight, double sharpness,
                      double t)
{
    History *h = a->history;
    Members *members = &a->members;
    double excess = 0;
    const Verdict verdict = judge(a, row, y, sharpness, &excess);
    if (verdict == IGNORED) return;
    if (verdict == JUMP) h->centre += excess;
    remember(a, y, excess);

    const int scaled = h->moves > MOVES_TO_SCALE;
    const double error = y - excess - a->mean, lasting = a->error_scale.errors->size[LASTING];
    /* Quiet rows tell more than noisy ones. */
    const double quiet =
        scaled ? clamp(lasting / a->error_scale.noise, 1 / QUIET_RANGE, QUIET_RANGE) : 1;
    const double expected = scaled && verdict != RARE_EFFECT ? a->error_scale.noise : INFINITY;
    members_learn(members, row, y, weight * quiet, sharpness, expected, verdict == JUMP);
    if (h->moves > 0)
        members_score(members, y, sqrt(a->scale) * sqrt(lasting + TINY_SCALE) / sharpness, h->rows);
    if (scaled && h->repeats <= STUCK_ROWS) learn_from_error(a, error, weight, sharpness, quiet, t);
    const double least = h->quantum / QUANTUM_SHARES;
    const double size = greater(fabs(error) * sharpness / sqrt(1 + members->leverage), least);
    scale_track(&a->error_scale, size, members->blends[STEADY], h->rows);
    h->rows++;
}

/* Forecasts are for a row of the usual weight, so the weights' units do not matter. */
static double adaptive_relative_weight(const Model *m, double weight)
{
    const History *h = ((Adaptive *)m->parts)->history;
    return h->rows > 0 ? clamp(weight * exp(-h->log_weight), 1 / HUGE_FACTOR, HUGE_FACTOR) : 1;
}

static void adaptive_learn(Model *m, double y, double weight, double t)
{
    Adaptive *a = m->parts;
    History *h = a->history;
    const int frozen = y == h->last && looks_frozen(a, m->row);
    h->repeats = y == h->last ? h->repeats + 1 : 0;
    double sharpness = 1;
    if (m->options.precise) {
        sharpness = sqrt(adaptive_relative_weight(m, weight));
        track(&h->log_weight, log(weight), 1 / LASTING_ROWS, h->rows + 1);
        weight = 1;
    }
    if (h->rows == 0) {
        members_anchor(&a->members, m->row, y);
        h->last = h->centre = y;
        h->rows = 1;
    } else if (!frozen)
        learn_row(a, m->row, y, clamp(weight, 1 / HUGE_FACTOR, HUGE_FACTOR), sharpness, t);
    scale_tick(a->error_scale.errors, t);
}

static void adaptive_describe(Model *m, double *out, double *workspace)
{
    Adaptive *a = m->parts;
    const Errors *errors = a->error_scale.errors;
    *out++ = a->history->rows;
    const double lasting = DEVIATIONS_PER_MEAN * errors->size[LASTING];
    members_describe(&a->members, lasting, out, out + 2, out + 3);
    out[0] = lesser(out[0], a->history->rows);
    out[1] = DEVIATIONS_PER_MEAN * errors->size[USUAL];
    if (usable_df(a) > 2) return;
    out[1] = INFINITY;
    for (ptrdiff_t j = 0; j < m->n; j++) out[3 + m->n + j] = INFINITY;
}

static double adaptive_rows(const Model *m) { return ((Adaptive *)m->parts)->history->rows; }

static int adaptive_order_matters(const Options *o) { return 1; }

static const Operations ADAPTIVE = {
    .name = "adaptive",
    .lay_out = adaptive_lay_out,
    .start = adaptive_start,
    .open = adaptive_open,
    .sound = adaptive_sound,
    .rows = adaptive_rows,
    .order_matters = adaptive_order_matters,
    .solve = adaptive_solve,
    .forecast = adaptive_forecast,
    .learn = adaptive_learn,
    .drift_over = adaptive_drift_over,
    .relative_weight = adaptive_relative_weight,
    .describe = adaptive_describe,
};
