/* The adaptive model for targets that arrive `delay` rows after their forecasts.
 *
 * A second model trails the first by that many rows, so it knows just what the first knew when
 * it forecast the row now arriving. Its errors teach a correction and a scale for that distance.
 */
#pragma once
#include "adaptive.h"

enum { LATE_TERMS = 5 };

/* A row that the trailing model has yet to learn, and the scale and correction before it. */
typedef struct {
    double y, w, t, size, log_width, tail, correction[LATE_TERMS];
} Pending;
MEMBERS(Pending, y, w, t, size, log_width, tail, correction);

typedef struct {
    double rows, scored;
} LateCounts;
MEMBERS(LateCounts, rows, scored);

typedef struct {
    void *leading, *trailing;
    LateCounts *counts;
    Errors *errors;
    Factor correction;
    Pending *pending;
    double *pending_x, *row; /* column after column */
} Delayed;

INLINE Model part_of(const Model *m, void *parts)
{
    Model part = *m;
    part.parts = parts;
    return part;
}

#define LEADING(m) part_of(m, ((Delayed *)(m)->parts)->leading)
#define TRAILING(m) part_of(m, ((Delayed *)(m)->parts)->trailing)

static void *delayed_lay_out(const Model *m, Layout *layout)
{
    static const char *const names[] = {"late.diagonal", "late.target", "late.upper"};
    Delayed d = {.leading = adaptive_lay_out(m, layout)};
    layout->prefix = "trailing.";
    d.trailing = adaptive_lay_out(m, layout);
    layout->prefix = "";
    d.counts = STRUCTS(layout, "late", LateCounts, 1);
    d.errors = STRUCTS(layout, "late.errors", Errors, 1);
    d.correction = factor_lay_out(layout, LATE_TERMS, names);
    d.pending = STRUCTS(layout, "pending", Pending, m->options.delay);
    d.pending_x = field(layout, "pending.x", m->n * m->options.delay);
    d.row = scratch(layout, m->n);
    return keep(layout, &d, sizeof d);
}

static void delayed_start(Model *m)
{
    Delayed *d = m->parts;
    Model leading = LEADING(m), trailing = TRAILING(m);
    adaptive_start(&leading);
    adaptive_start(&trailing);
    d->errors->tail = TAIL_START;
    for (int i = 0; i < LATE_TERMS; i++) d->correction.diagonal[i] = CORRECTION_PRIOR;
}

static void delayed_open(Model *m, ptrdiff_t first)
{
    Model leading = LEADING(m), trailing = TRAILING(m);
    adaptive_open(&leading, first);
    adaptive_open(&trailing, first);
}

static int delayed_sound(const Model *m)
{
    const Model leading = LEADING(m), trailing = TRAILING(m);
    const double rows = ((Delayed *)m->parts)->counts->rows;
    return adaptive_sound(&leading) && adaptive_sound(&trailing) && rows >= 0 &&
           rows < 1 / DBL_EPSILON;
}

static double delayed_rows(const Model *m)
{
    const Model leading = LEADING(m);
    return adaptive_rows(&leading);
}

static Status delayed_solve(Model *m)
{
    Model leading = LEADING(m), trailing = TRAILING(m);
    const Status status = adaptive_solve(&leading);
    return status == OK ? adaptive_solve(&trailing) : status;
}

INLINE Pending *next_pending(const Model *m)
{
    const Delayed *d = m->parts;
    return d->pending + (long long)d->counts->rows % m->options.delay;
}

/* The recent past says less of a row that lies further on, so the correction may lean back
 * towards the slower members. Fills `terms`, and returns the mean. */
static double late_mean(const Adaptive *a, const Pending *then, double scale, double *terms)
{
    const Members *members = &a->members;
    const double others[LATE_TERMS] = {
        members->blends[STEADY], members->blends[PATIENT], members->means[LONGEST_MEMBER],
        members->means[MIDDLE_MEMBER], a->history->centre,
    };
    for (int i = 0; i < LATE_TERMS; i++)
        terms[i] = limit((others[i] - a->mean) / scale, ERROR_CAP);
    return a->mean + scale * dot(then->correction, terms, LATE_TERMS);
}

INLINE double late_scale(const Adaptive *a, double size)
{
    return greater(DEVIATIONS_PER_MEAN * size, a->error_scale.noise);
}

static void late_forecast(Model part, Pending errors, double scored, double unseen, Prediction *out)
{
    double terms[TILE] = {0};
    adaptive_forecast(&part, unseen, NO_TIME, out);
    const double scale = late_scale(part.parts, errors.size), width = scale * exp(errors.log_width);
    out->mean = late_mean(part.parts, &errors, scale, terms);
    out->df = lesser(lesser(out->df > 0 ? INFINITY : 0, grid_df(errors.tail)), greater(scored, 0));
    out->noise = out->df > 0 ? width * width : INFINITY;
}

INLINE Pending errors_now(const Delayed *d)
{
    const Errors *e = d->errors;
    Pending now = {.size = e->size[USUAL], .log_width = e->log_width, .tail = e->tail};
    double coefficients[TILE];
    factor_mean(&d->correction, coefficients);
    memcpy(now.correction, coefficients, sizeof now.correction);
    return now;
}

static void delayed_forecast(const Model *m, double unseen, double t, Prediction *out)
{
    const Delayed *d = m->parts;
    late_forecast(LEADING(m), errors_now(d), d->counts->scored, unseen, out);
}

/* As it was made `delay` rows ago. */
static void delayed_forecast_scored(const Model *m, double unseen, double t, Prediction *out)
{
    const Delayed *d = m->parts;
    const Pending then = d->counts->rows < m->options.delay ? errors_now(d) : *next_pending(m);
    late_forecast(TRAILING(m), then, d->counts->scored - m->options.delay, unseen, out);
}

static double delayed_drift_over(const Model *m, double rows)
{
    const Model leading = LEADING(m);
    const double before = adaptive_drift_over(&leading, m->options.delay);
    return (adaptive_drift_over(&leading, m->options.delay + rows) - before) / (1 + before);
}

static double delayed_relative_weight(const Model *m, double weight)
{
    const Model trailing = TRAILING(m);
    return adaptive_relative_weight(&trailing, weight);
}

static void learn_late_error(Model *m, const Pending *then, double y, double weight)
{
    Delayed *d = m->parts;
    const Adaptive *a = d->trailing;
    Errors *e = d->errors;
    double terms[TILE] = {0}, zeros[TILE] = {0}, unit[TILE] = {0};
    const double sharpness = m->options.precise ? sqrt(delayed_relative_weight(m, weight)) : 1;
    const double scale = late_scale(a, then->size), spread = sqrt(1 + a->members.leverage);
    const double error = y - late_mean(a, then, scale, terms), count = ++d->counts->scored;
    const double z = limit(error * sharpness / (scale * spread), HUGE_FACTOR);
    const double delays = m->options.delay + 1;
    /* Overlapping errors are not independent, so each counts for less. */
    const double noise = spread / sharpness;
    factor_solve(&d->correction, terms);
    factor_update(&d->correction, terms, dot(then->correction, terms, LATE_TERMS) + z * noise,
                  1 / (delays * noise * noise * (1 + z * z / square(ERROR_KNEE))));
    factor_decay(&d->correction, 1 - 1 / LASTING_ROWS);
    if (fmod(count, TOP_UP_ROWS) == 0)
        factor_top_up(&d->correction, 0, CORRECTION_PRIOR * TOP_UP_ROWS / LASTING_ROWS, zeros,
                      unit);
    const double usual = greater(e->size[USUAL], a->error_scale.noise);
    const double rate = lesser(USUAL_RATE, 1 / (LATE_SIZE_DELAYS * delays));
    const double size = lesser(fabs(error) * sharpness / spread, ERROR_CAP * usual);
    track(e->size + USUAL, size, rate, count);
    if (count <= delays) return; /* it was forecast before any late error was known */
    track_tail(e, z, pull_of(e->tail, z), count);
    track_width(e, fabs(z) > upper_point(then->tail) * exp(then->log_width), count * delays);
}

static void delayed_learn(Model *m, double y, double weight, double t)
{
    Delayed *d = m->parts;
    Model leading = LEADING(m), trailing = TRAILING(m);
    Pending *slot = next_pending(m);
    const Pending then = *slot;
    const double known = adaptive_rows(&leading);
    double *x = d->pending_x + (slot - d->pending);
    *slot = errors_now(d);
    slot->y = y, slot->w = weight, slot->t = t;
    adaptive_learn(&leading, y, weight, t);
    if (adaptive_rows(&leading) > known && usable_df(d->trailing) > 0)
        learn_late_error(m, &then, y, weight);
    for (ptrdiff_t j = 0; j < m->n; j++) {
        d->row[j] = x[j * m->options.delay];
        x[j * m->options.delay] = m->row[j];
    }
    trailing.row = d->row;
    if (d->counts->rows++ >= m->options.delay && adaptive_solve(&trailing) == OK)
        adaptive_learn(&trailing, then.y, then.w, then.t);
}

static void delayed_describe(Model *m, double *out, double *workspace)
{
    Model leading = LEADING(m);
    adaptive_describe(&leading, out, workspace);
}

static const Operations DELAYED = {
    .name = "delayed",
    .lay_out = delayed_lay_out,
    .start = delayed_start,
    .open = delayed_open,
    .sound = delayed_sound,
    .rows = delayed_rows,
    .order_matters = adaptive_order_matters,
    .solve = delayed_solve,
    .forecast = delayed_forecast,
    .learn = delayed_learn,
    .forecast_scored = delayed_forecast_scored,
    .drift_over = delayed_drift_over,
    .relative_weight = delayed_relative_weight,
    .describe = delayed_describe,
};
