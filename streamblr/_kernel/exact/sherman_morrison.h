/* The conjugate filter on the dense covariance, with drift. */
#pragma once
#include "dense.h"
#include "filter.h"

typedef struct {
    Filter filter;
    Dense dense;
} ShermanMorrison;

static void *sherman_morrison_lay_out(const Model *m, Layout *layout)
{
    ShermanMorrison s = {.filter = filter_lay_out(layout)};
    s.dense = dense_lay_out(layout, m->n);
    return keep(layout, &s, sizeof s);
}

static void sherman_morrison_open(Model *m, ptrdiff_t first)
{
    Dense *dense = &((ShermanMorrison *)m->parts)->dense;
    for (ptrdiff_t i = first; i < m->n; i++) dense->drift[i] = m->options.drift;
    for (ptrdiff_t i = first_with_prior(m, first); i < m->n; i++) {
        *dense_diagonal(dense->precision, i) = m->options.precision;
        *dense_diagonal(dense->covariance, i) = 1 / m->options.precision;
    }
}

INLINE int awaits_origin(const Model *m)
{
    return m->options.flat && ((ShermanMorrison *)m->parts)->dense.precision[0] == 0;
}

static Status sherman_morrison_solve(Model *m)
{
    ShermanMorrison *s = m->parts;
    const Status status = dense_solve(&s->dense, m->row, m->options.drift > 0);
    s->filter.mean = s->dense.mean;
    s->filter.leverage = awaits_origin(m) ? INFINITY : s->dense.leverage;
    return awaits_origin(m) ? OK : status;
}

static void sherman_morrison_set_drift(Model *m, ptrdiff_t column, double variance)
{
    ((ShermanMorrison *)m->parts)->dense.drift[column] = variance;
}

/* How many steps the coefficients walk before a row at this time. The first row takes one. */
INLINE double steps_until(const Model *m, double t)
{
    const Options *o = &m->options;
    if (o->drift_per == 0 || filter_rows(m) == 0) return 1;
    return lesser(elapsed(m, 1, t) / o->drift_per, HUGE_FACTOR);
}

static void sherman_morrison_forecast(const Model *m, double unseen, double t, Prediction *out)
{
    const Dense *dense = &((ShermanMorrison *)m->parts)->dense;
    filter_forecast(m, unseen, t, out);
    out->leverage += steps_until(m, t) * dense->walk;
    if (!may_overfit(m, out)) return;
    double fitted = 0;
    for (ptrdiff_t i = m->options.flat; i < m->n; i++)
        fitted += 1 - m->options.precision * *dense_diagonal(dense->covariance, i);
    const double held = greater(lesser(out->df, m->n - m->options.flat) - fitted, DBL_MIN);
    charge_slopes(out, fitted * ramp(fitted / held, WEAK_PRIOR, 10 * WEAK_PRIOR),
                  greater(dot(dense->coefficients, dense->information, m->n), 0));
}

static void sherman_morrison_learn(Model *m, double y, double weight, double t)
{
    ShermanMorrison *s = m->parts;
    Dense *dense = &s->dense;
    const Options *o = &m->options;
    const int drifts = o->drift > 0;
    double *usual_walk = &s->filter.gate->walk, walk = 0;
    if (drifts) {
        const double steps = steps_until(m, t);
        dense_walk(dense, m->row, steps);
        s->filter.leverage += walk = steps * dense->walk;
        if (filter_rows(m) == 0) *usual_walk = walk;
    }
    const Innovation row = innovation(m, weight);
    const double passed = o->robust ? pass_gate(m, y, row) : 1;
    /* Where drift outweighs the noise, cutting the weight alone would still let a spike in. */
    const double kept = *usual_walk > 1 && passed < 1 ? lesser(weight, 1 / row.noise) : weight;
    double gain = 0;
    if (awaits_origin(m)) dense_anchor(dense, m->row, y, weight);
    else gain = dense_update(dense, y, kept * passed, drifts);
    if (o->robust) count_fading_row(m, gain, weight, row, passed, 1);
    else count_row(m, gain, weight);
    if (passed == 1) *usual_walk += RECENT_RATE * (walk - *usual_walk);
    if (o->drift_per > 0) note_time(&s->filter, t);
}

static void sherman_morrison_describe(Model *m, double *out, double *workspace)
{
    Dense *d = &((ShermanMorrison *)m->parts)->dense;
    double *means = out + FACTS, *variances = means + m->n;
    for (ptrdiff_t i = 0; i < m->n; i++) {
        means[i] = d->coefficients[i];
        variances[i] = *dense_diagonal(d->covariance, i);
        d->phi[i] = (i == 0) - d->origin[i];
    }
    if (m->options.flat) { /* the intercept is the forecast at 0 */
        symmetric_product(d->covariance, d->phi, d->spread, m->n);
        means[0] = *d->target_origin + dot(d->phi, d->coefficients, m->n);
        variances[0] = awaits_origin(m) ? INFINITY : greater(dot(d->phi, d->spread, m->n), 0);
    }
    filter_describe(m, out);
}

static const Operations SHERMAN_MORRISON = {
    .name = "sherman-morrison",
    .lay_out = sherman_morrison_lay_out,
    .start = filter_start,
    .open = sherman_morrison_open,
    .sound = filter_sound,
    .rows = filter_rows,
    .order_matters = filter_order_matters,
    .solve = sherman_morrison_solve,
    .forecast = sherman_morrison_forecast,
    .learn = sherman_morrison_learn,
    .set_drift = sherman_morrison_set_drift,
    .describe = sherman_morrison_describe,
};
