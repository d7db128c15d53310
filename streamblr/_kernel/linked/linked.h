/* A regression whose target depends on the linear predictor through a `Likelihood`.
 *
 * The posterior stays Gaussian, in the same factor as the exact model's. Each row is learned as the
 * Gaussian observation that gives its predictor the right mean and variance. As there, the factor's
 * precision is relative to the dispersion.
 */
#pragma once
#include "driver/operations.h"
#include "likelihood.h"
#include "unit_prior.h"

typedef struct {
    const Likelihood *likelihood;
    double *rows;
    Dispersion *dispersion;
    UnitPrior prior;
    Factor factor;
    double *coefficients;
} Linked;

static void *linked_lay_out(const Model *m, Layout *layout, const Likelihood *likelihood)
{
    static const char *const names[] = {"diagonal", "target", "upper"};
    Linked g = {likelihood, field(layout, "rows", 1)};
    g.dispersion = STRUCTS(layout, "dispersion", Dispersion, 1);
    g.prior = unit_prior_lay_out(layout, m->n);
    g.factor = factor_lay_out(layout, m->n, names);
    g.coefficients = scratch(layout, m->n);
    return keep(layout, &g, sizeof g);
}

static void linked_start(Model *m) { ((Linked *)m->parts)->dispersion->factor = 1; }

static void linked_open(Model *m, ptrdiff_t first)
{
    for (ptrdiff_t j = first; j < m->n; j++)
        ((Linked *)m->parts)->factor.diagonal[j] = j ? UNVARIED : 0;
}

static int linked_sound(const Model *m)
{
    const Linked *g = m->parts;
    int sound = *g->rows >= 0 && *g->prior.weight >= 0 && g->dispersion->factor > 0;
    for (ptrdiff_t j = 0; j < m->n; j++) sound &= g->factor.diagonal[j] >= 0;
    return sound;
}

static double linked_rows(const Model *m) { return *((Linked *)m->parts)->rows; }

/* A weight is a power of the likelihood, which takes one step. */
static int linked_order_matters(const Options *o) { return 0; }

static Status linked_solve(Model *m)
{
    Linked *g = m->parts;
    factor_solve(&g->factor, m->row);
    return is_finite(g->factor.mean) ? OK : TOO_LARGE;
}

INLINE Predictor predictor_of(const Linked *g)
{
    if (*g->rows == 0 && g->prior.held[0] == 0)
        return (Predictor){0, g->likelihood->level_variance, 0};
    const double variance = lesser(g->factor.leverage * g->dispersion->factor, LARGEST);
    return (Predictor){g->factor.mean, greater(variance, TINY_SCALE), g->factor.target[0]};
}

static void linked_forecast(const Model *m, double unseen, double t, Prediction *out)
{
    const Linked *g = m->parts;
    Predictor p = predictor_of(g);
    if (unseen > 0 || breaks_new_ground(&g->prior, m->row, m->n))
        p.variance += NEW_GROUND_VARIANCE / m->options.precision;
    *out = g->likelihood->forecast(p, g->dispersion);
}

RARE void decay_linked(Linked *g, double decay)
{
    Dispersion *d = g->dispersion;
    const double kept = lesser(1, greater(decay, GAIN_WARMUP / d->dof));
    for (int k = 0; k < 6; k++) d->sums[k / 3][k % 3] *= kept;
    d->dof *= kept;
    for (ptrdiff_t j = 0; j < g->factor.n; j++)
        if (g->prior.held[j] > 0) g->factor.diagonal[j] *= decay;
    g->factor.leverage /= decay;
    for (ptrdiff_t j = 0; j < g->factor.n; j++) g->factor.ratio[j] /= decay;
}

INLINE void linked_learn(Model *m, double y, double weight, const Likelihood *likelihood)
{
    Linked *g = m->parts;
    const double forgetting = m->options.forgetting, before = g->dispersion->factor;
    const double decay = forgetting < 1 ? greater(pow(forgetting, weight), LEAST_DECAY) : 1;
    const double level_precision = before / likelihood->level_variance;
    if (decay < 1) decay_linked(g, decay);
    if (track_spreads(&g->prior, m->row, m->n, weight, decay, before * m->options.precision) ||
        level_precision > PRIOR_SLACK * g->prior.held[0]) {
        top_up_prior(&g->prior, &g->factor, level_precision);
        factor_solve(&g->factor, m->row);
    }
    const Predictor p = predictor_of(g);
    const Match match = match_moments(likelihood, p, y, weight / before);
    likelihood->learn_dispersion(g->dispersion, p, y, weight, match.chance);
    if (match.precision > TINY_SCALE && acceptable(match.target) && acceptable(match.precision))
        factor_update(&g->factor, m->row, match.target, match.precision * before);
    *g->rows += weight;
}

static size_t linked_workspace(const Model *m, int describing)
{
    return describing ? (m->n + 1) * padded(m->n) : 0;
}

static void linked_describe(Model *m, double *out, double *workspace)
{
    Linked *g = m->parts;
    double *deviations = out + FACTS + m->n;
    out[0] = *g->rows, out[1] = INFINITY, out[2] = 1, out[3] = g->dispersion->factor;
    factor_mean(&g->factor, g->coefficients);
    memcpy(out + FACTS, g->coefficients, m->n * sizeof(double));
    for (ptrdiff_t j = 0; j < padded(m->n); j++)
        workspace[j] = j < m->n && g->prior.held[j] > 0 ? out[3] / g->factor.diagonal[j] : 0;
    factor_variances(&g->factor, workspace, deviations, workspace + padded(m->n));
    for (ptrdiff_t j = 0; j < m->n; j++)
        deviations[j] = g->prior.held[j] > 0 ? sqrt(deviations[j]) : INFINITY;
}

/* The table of `Operations` for one likelihood, with its calls inlined. */
#define LINKED_KIND(KIND, kind_name, LIKELIHOOD)                                            \
    static void *KIND##_lay_out(const Model *m, Layout *layout)                             \
    {                                                                                       \
        return linked_lay_out(m, layout, &LIKELIHOOD);                                      \
    }                                                                                       \
    static void KIND##_learn(Model *m, double y, double weight, double t)                   \
    {                                                                                       \
        linked_learn(m, y, weight, &LIKELIHOOD);                                            \
    }                                                                                       \
    static const Operations KIND = {                                                        \
        .name = kind_name, .likelihood = &LIKELIHOOD, .lay_out = KIND##_lay_out,            \
        .start = linked_start, .open = linked_open, .sound = linked_sound,                  \
        .rows = linked_rows, .order_matters = linked_order_matters, .solve = linked_solve,  \
        .forecast = linked_forecast, .learn = KIND##_learn, .workspace = linked_workspace,  \
        .describe = linked_describe,                                                        \
    }
