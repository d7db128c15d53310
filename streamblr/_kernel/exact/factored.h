/* The conjugate filter on the factored posterior, with forgetting. */
#pragma once
#include "arrays.h"

static Factored factored_parts(const Model *m, Layout *layout)
{
    static const char *const names[] = {"diagonal", "target", "upper"};
    Factored f = {.filter = filter_lay_out(layout)};
    f.factor = factor_lay_out(layout, m->n, names);
    if (m->options.diffuse) rank_lay_out(&f.factor, layout);
    f.coefficients = scratch(layout, m->n);
    f.unit = scratch(layout, m->n);
    return f;
}

static void *factored_lay_out(const Model *m, Layout *layout)
{
    Factored f = factored_parts(m, layout);
    f.deferred = deferred_lay_out(layout, m->n);
    return keep(layout, &f, sizeof f);
}

static void factored_open(Model *m, ptrdiff_t first)
{
    Factor *factor = &((Factored *)m->parts)->factor;
    for (ptrdiff_t i = first_with_prior(m, first); i < m->n; i++) {
        factor->diagonal[i] = m->options.precision;
        if (factor->free) *factor->free_count += factor->free[i] = 1;
    }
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
    settle_and_solve(&f->factor, &f->deferred, m->row);
    f->filter.mean = f->factor.mean;
    f->filter.leverage = lesser(f->factor.leverage, INFINITY);
    f->opens = 0;
    if (f->factor.free && (*f->factor.free_count > 0 || has_worn_pivot(m))) screen_pivots(m);
    return is_finite(f->factor.mean) ? OK : TOO_LARGE;
}

RARE void charge_free_slopes(const Model *m, const Factor *f, Prediction *out)
{
    double count = 0, explained = 0;
    for (ptrdiff_t i = m->options.flat; i < m->n; i++) {
        count += ramp(f->diagonal[i] / m->options.precision, WEAK_PRIOR, 10 * WEAK_PRIOR);
        explained += f->diagonal[i] * square(f->target[i]);
    }
    charge_slopes(out, count, explained);
}

/* Where least squares, or a weak prior, may be fitting noise. */
RARE void guard_forecast(const Model *m, Prediction *out)
{
    const Factored *f = m->parts;
    const NoiseStats *noise = f->filter.noise;
    if (may_overfit(m, out)) charge_free_slopes(m, &f->factor, out);
    if (!m->options.diffuse) return;
    const Fit fit = {&f->factor, f->factor.target, noise->residual, noise->dof,
                     usual_weight(m, &f->factor, noise), f->filter.leverage, f->opens};
    if (out->df == 0) saturated_noise(m, &fit, out);
    const double share = m->options.shrinks ? lack_of_support(&fit, m->options.flat) : 0;
    if (share > 0 && shrink_forecast(m, &fit, share, out)) return;
    if (f->opens) out->mean = undetermined_mean(m);
}

static void factored_forecast(const Model *m, double unseen, double t, Prediction *out)
{
    const Factored *f = m->parts;
    filter_forecast(m, unseen, t, out);
    if (f->filter.leverage > SLIGHT_LEVERAGE || m->options.precise || m->n > FEW_SPENT * out->df)
        guard_forecast(m, out);
}

/* Learn the row just solved. Returns the gain in the residual sum of squares. */
INLINE double learn_factor(Factored *f, const double *row, double y, double weight)
{
    Factor *factor = &f->factor;
    if (factor->free) add_squares(factor, row, weight);
    if (f->opens) return factor_sweep(factor, row, y, weight);
    return defer_update(factor, &f->deferred, row, y, weight);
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
    if (!factor->free) state->prior_left *= decay, state->since_top_up += 1;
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
    const double gain = weight > 0 ? learn_factor(f, m->row, y, weight / decay) : 0;
    if (factor->free) decay_diffuse(factor, decay);
    else factor_decay(factor, decay);
    return gain * decay;
}

static void factored_learn(Model *m, double y, double weight, double t)
{
    Factored *f = m->parts;
    const Options *o = &m->options;
    if (!forgets(o) && !o->robust) {
        const double free_before = f->opens ? *f->factor.free_count : 0;
        count_row(m, learn_factor(f, m->row, y, weight), weight);
        /* Each coefficient that the rows have fixed costs one of them. */
        if (f->opens) f->filter.noise->dof -= free_before - *f->factor.free_count;
        return;
    }
    const Innovation row = innovation(m, weight);
    const double decay = forgets(o) ? next_decay(m, rows_of(o, weight), t) : 1;
    if (o->robust && f->opens) f->filter.mean = undetermined_mean(m);
    const double passed = o->robust ? pass_gate(m, y, row) : 1;
    double gain = 0;
    if (forgets(o)) gain = learn_forgetting(m, y, weight * passed, decay);
    else if (passed > 0) gain = learn_factor(f, m->row, y, weight * passed);
    count_fading_row(m, gain, weight, row, f->opens ? 0 : passed, decay);
    note_time(&f->filter, t);
}

static void factored_settle(Model *m)
{
    Factored *f = m->parts;
    settle(&f->factor, &f->deferred);
}

static void factored_describe(Model *m, double *out, double *workspace)
{
    Factored *f = m->parts;
    const Factor *factor = &f->factor;
    double *per_pivot = workspace;
    fit_coefficients(m);
    memcpy(out + FACTS, f->coefficients, m->n * sizeof(double));
    for (ptrdiff_t i = 0; i < padded(m->n); i++)
        per_pivot[i] = i < m->n && factor->diagonal[i] > 0 ? 1 / shown_pivot(m, i) : 0;
    factor_variances(factor, per_pivot, out + FACTS + m->n, workspace + padded(m->n));
    if (m->n && factor->diagonal[0] == 0) out[FACTS + m->n] = INFINITY;
    filter_describe(m, out);
}

static void factored_fold(Model *m, double y, double weight)
{
    Factored *f = m->parts;
    double *residual = &f->filter.noise->residual;
    *residual = greater(*residual + factor_sweep(&f->factor, m->row, y, weight), 0);
}

static void factored_absorb(Model *m, const Batch *b, Totals totals)
{
    Factored *f = m->parts;
    Factor *factor = &f->factor;
    NoiseStats *noise = f->filter.noise;
    const double free_before = factor->free ? *factor->free_count : 0;
    double unseen = 0;
    memset(m->row, 0, m->n * sizeof(double));
    /* Pivots are judged against their whole columns, so the squares come first. */
    factor->first = 0;
    for (ptrdiff_t r = 0; factor->free && r < b->rows; r++) {
        read_row(m, b, r, 0, &unseen);
        add_squares(factor, m->row, b->w[r]);
    }
    for (ptrdiff_t r = 0; r < b->rows; r++) {
        read_row(m, b, r, 0, &unseen);
        totals.residual += factor_sweep(factor, m->row, b->y[r], b->w[r]);
    }
    noise->residual = lesser(noise->residual + totals.residual, DBL_MAX);
    noise->rows += totals.rows, noise->log_weights += totals.log_weights;
    noise->dof += totals.rows - (factor->free ? free_before - *factor->free_count : 0);
}

static int factored_prepare_draws(Model *m, Prediction *noise)
{
    const Factor *factor = &((Factored *)m->parts)->factor;
    *noise = noise_forecast(m, 0, 0);
    return noise->df > 0 && m->n > 0 && factor->diagonal[0] > 0 && fit_coefficients(m);
}

/* coefficients + deviation U^-1 D^-1/2 normals */
static void factored_draw(Model *m, double deviation, double *normals)
{
    const Factored *f = m->parts;
    double *steps = memset(f->factor.rest, 0, padded(m->n) * sizeof(double));
    for (ptrdiff_t i = 0; i < m->n; i++) normals[i] *= deviation / sqrt(shown_pivot(m, i));
    for (ptrdiff_t i = m->n - 1; i >= 0; i--)
        steps[i] = normals[i] - upper_dot(&f->factor, i, steps);
    for (ptrdiff_t i = 0; i < m->n; i++) normals[i] = f->coefficients[i] + steps[i];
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
    .forecast = factored_forecast,
    .learn = factored_learn,
    .settle = factored_settle,
    .run = factored_run,
    .workspace = factored_workspace,
    .fold = factored_fold,
    .absorb = factored_absorb,
    .describe = factored_describe,
    .prepare_draws = factored_prepare_draws,
    .draw = factored_draw,
};
