/* The conjugate filter on the factored posterior, with forgetting. */
#pragma once
#include "arrays.h"

static void *factored_lay_out(const Model *m, Layout *layout)
{
    static const char *const names[] = {"diagonal", "target", "upper"};
    Factored f = {.filter = filter_lay_out(layout)};
    f.factor = factor_lay_out(layout, m->n, names);
    f.coefficients = scratch(layout, m->n);
    f.unit = scratch(layout, m->n);
    return keep(layout, &f, sizeof f);
}

static void factored_open(Model *m, ptrdiff_t first)
{
    Factored *f = m->parts;
    for (ptrdiff_t i = first_with_prior(m, first); i < m->n; i++)
        f->factor.diagonal[i] = m->options.precision;
}

static int factored_sound(const Model *m)
{
    int sound = filter_sound(m);
    for (ptrdiff_t i = 0; i < m->n; i++) sound &= ((Factored *)m->parts)->factor.diagonal[i] >= 0;
    return sound;
}

static Status factored_solve(Model *m)
{
    Factored *f = m->parts;
    factor_solve(&f->factor, m->row);
    f->filter.mean = f->factor.mean;
    f->filter.leverage = lesser(f->factor.leverage, INFINITY);
    return is_finite(f->factor.mean) ? OK : TOO_LARGE;
}

/* Forgetting also wears the prior away, and a stuck sensor would then overflow the covariance. */
INLINE int top_up_due(const Forgetting *state, ptrdiff_t n)
{
    return state->prior_left < PRIOR_GONE ||
           (state->prior_left < PRIOR_WORN && state->since_top_up >= n);
}

INLINE double learn_forgetting(Model *m, double y, double weight, double decay)
{
    Factored *f = m->parts;
    Forgetting *state = f->filter.forgetting;
    Factor *factor = &f->factor;
    state->prior_left *= decay;
    state->since_top_up += 1;
    if (top_up_due(state, m->n)) {
        factor_decay(factor, decay);
        factor_mean(factor, f->coefficients);
        factor_top_up(factor, m->options.flat, m->options.precision * (1 - state->prior_left),
                      f->coefficients, f->unit);
        factor_solve(factor, m->row);
        state->prior_left = decay = 1;
        state->since_top_up = 0;
    }
    /* Scaling the row up before, and everything down after, reuses the forecast's solve. */
    const double gain = weight > 0 ? factor_update(factor, m->row, y, weight / decay) : 0;
    factor_decay(factor, decay);
    return gain * decay;
}

static void factored_learn(Model *m, double y, double weight, double t)
{
    Factored *f = m->parts;
    const Options *o = &m->options;
    const double decay = forgets(o) ? next_decay(m, weight, t) : 1;
    const double passed = o->robust ? pass_gate(m, y) : 1;
    double gain = 0;
    if (forgets(o)) gain = learn_forgetting(m, y, weight * passed, decay);
    else if (passed > 0) gain = factor_update(&f->factor, m->row, y, weight * passed);
    count_row(m, gain, weight, passed, decay, t);
}

static void factored_fold(Model *m, double y, double weight)
{
    Factored *f = m->parts;
    double *residual = &f->filter.noise->residual;
    *residual = greater(*residual + factor_sweep(&f->factor, m->row, y, weight), 0);
}

static const Operations FACTORED = {
    .name = "factored",
    .lay_out = factored_lay_out,
    .start = filter_start,
    .open = factored_open,
    .sound = factored_sound,
    .rows = filter_rows,
    .order_matters = filter_order_matters,
    .solve = factored_solve,
    .forecast = filter_forecast,
    .learn = factored_learn,
    .run = factored_run,
    .workspace = factored_workspace,
    .fold = factored_fold,
};
