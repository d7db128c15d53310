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
    const Status status = dense_solve(&s->dense, m->row, m->options.drift);
    s->filter.mean = s->dense.mean;
    s->filter.leverage = awaits_origin(m) ? INFINITY : s->dense.leverage;
    return awaits_origin(m) ? OK : status;
}

static void sherman_morrison_learn(Model *m, double y, double weight, double t)
{
    Dense *dense = &((ShermanMorrison *)m->parts)->dense;
    const Options *o = &m->options;
    const double passed = o->robust ? pass_gate(m, y) : 1;
    double gain = 0;
    if (awaits_origin(m)) dense_anchor(dense, m->row, y, weight, o->drift);
    else gain = dense_update(dense, y, weight * passed, o->drift);
    count_row(m, gain, weight, passed, 1, t);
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
    .forecast = filter_forecast,
    .learn = sherman_morrison_learn,
};
