/* Several targets that share their rows, and so one factor. Each has a column of z and a residual
 * of its own, which take the rotations that the row has made in the factor. */
#pragma once
#include "factored.h"

typedef struct {
    Factored shared; /* whose own target is always 0 */
    ptrdiff_t width; /* of a row of z */
    double *residuals, *z, *values;
} Targets;

static void *targets_lay_out(const Model *m, Layout *layout)
{
    Targets s = {factored_parts(m, layout), padded(m->options.targets)};
    s.residuals = field(layout, "targets.residuals", s.width);
    s.z = field(layout, "targets.z", m->n * s.width);
    s.values = scratch(layout, s.width);
    return keep(layout, &s, sizeof s);
}

static void targets_forecast(const Model *m, double unseen, Prediction *out)
{
    const Targets *s = m->parts;
    const Factor *f = &s->shared.factor;
    const NoiseStats *noise = s->shared.filter.noise;
    Prediction shared;
    filter_forecast(m, unseen, NO_TIME, &shared);
    for (ptrdiff_t k = 0; k < s->width; k += WIDTH) {
        Vector means = ZERO;
        for (ptrdiff_t i = 0; i < m->n; i++) means += f->p[i] * AT(s->z + i * s->width + k);
        AT(s->values + k) = means;
    }
    const double per_dof = shared.df > 0 ? 1 / noise->dof : 0;
    double *column = s->shared.coefficients;
    Fit fit = {f, column, 0, noise->dof, 1, s->shared.filter.leverage, s->shared.opens};
    const double share = lack_of_support(&fit, m->options.flat);
    for (ptrdiff_t k = 0; k < m->options.targets; k++) {
        out[k] = shared, out[k].mean = s->values[k];
        if (shared.df > 0) out[k].noise = s->residuals[k] * per_dof;
        if (share == 0 && shared.df > 0) continue;
        for (ptrdiff_t i = 0; i < m->n; i++) column[i] = s->z[i * s->width + k];
        fit.residual = s->residuals[k];
        if (shared.df == 0) saturated_noise(m, &fit, out + k);
        if (share > 0) shrink_forecast(m, &fit, share, out + k);
    }
    /* A target that is mostly 0 is often forecast as just that, but for rounding. */
    for (ptrdiff_t k = 0; k < m->options.targets; k++)
        if (fabs(out[k].mean) < RELATIVE_RESOLUTION * fabs(s->z[k])) out[k].mean = 0;
}

/* `errors` receives each one's error, scaled so that its square is the gain in its residual.
 * Returns the share of the residuals that was kept. */
static double targets_learn(Model *m, const double *y, double weight, double *errors)
{
    Targets *s = m->parts;
    Factor *f = &s->shared.factor;
    NoiseStats *noise = s->shared.filter.noise;
    const Options *o = &m->options;
    const ptrdiff_t width = s->width;
    const double decay = forgets(o) ? next_decay(m, weight, NO_TIME) : 1;
    const double kept = forgets(o) ? noise_kept(noise, decay) : 1;
    const double share = forgets(o) ? noise_share_of(s->shared.filter.leverage, decay) : 1;
    factored_learn(m, 0, weight, NO_TIME);
    const double root = sqrt(f->weight_left * decay * (s->shared.opens && forgets(o) ? 0 : share));
    memcpy(s->values, y, o->targets * sizeof(double));
    for (ptrdiff_t k = 0; k < width; k += WIDTH) {
        Vector left = AT(s->values + k);
        for (ptrdiff_t i = 0; i < m->n; i++) {
            const Vector z = AT(s->z + i * width + k), value = left;
            left -= f->p[i] * z;
            AT(s->z + i * width + k) =
                f->was_swept ? f->before[i] * z + f->gain[i] * value : z + f->gain[i] * left;
        }
        AT(s->values + k) = left *= root;
        AT(s->residuals + k) = kept * AT(s->residuals + k) + left * left;
    }
    memcpy(errors, s->values, o->targets * sizeof(double));
    return kept;
}

/* Its rows go through `Engine`'s calls for several targets. */
static const Operations TARGETS = {
    .name = "targets",
    .lay_out = targets_lay_out,
    .start = filter_start,
    .open = factored_open,
    .sound = factored_sound,
    .rows = filter_rows,
    .order_matters = filter_order_matters,
    .solve = factored_solve,
    .forecast = factored_forecast,
    .learn = factored_learn,
};
