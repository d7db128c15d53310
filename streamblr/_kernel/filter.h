/* The conjugate filter: one of the two solvers, the noise estimate, forgetting and the gate. */
#pragma once
#include "dense.h"
#include "factor.h"

typedef struct {
    double rows, residual, dof; /* the noise variance is about residual / dof */
    double unevenness;          /* dof less the sum of its terms' squares */
    double clock;               /* the latest time seen */
    double prior_left, since_top_up;
    double gate, last_y, quantum; /* quantum: the smallest step that y has made */
} Tally;

typedef struct {
    Tally *tally;
    Factor factor;
    Dense dense;
    double *coefficients, *unit;
    double mean, leverage; /* of the last solve */
} Filter;

/* One step never forgets more than this, so means and intervals survive any gap. */
#define LEAST_DECAY 1e-12
/* Forgetting leaves the noise estimate this many degrees of freedom: a finite variance. */
#define LEAST_DOF 4.0
/* A row with more leverage than this says little about the noise. */
#define NOISE_LEVERAGE 100.0
/* A step back of this many half-lives is a clock that was reset, not a late row. */
#define CLOCK_RESET 10.0

INLINE int forgets(const Options *o) { return o->forgetting < 1 || o->half_life > 0; }
/* Whether the state is a plain sum over rows, in any order. */
INLINE int is_exact(const Options *o)
{
    return o->kind != ADAPTIVE && !forgets(o) && !o->robust && o->drift == 0;
}

static void *filter_lay_out(const Model *m, Layout *layout)
{
    static const char *const names[] = {"diagonal", "target", "upper"};
    Filter f = {.tally = (Tally *)field(layout, "tally", DOUBLES_IN(Tally))};
    if (m->options.kind == DENSE) f.dense = dense_lay_out(layout, m->n);
    else f.factor = factor_lay_out(layout, m->n, names);
    f.coefficients = scratch(layout, m->n);
    f.unit = scratch(layout, m->n);
    return keep(layout, &f, sizeof f);
}

static void filter_start(Model *m)
{
    const Options *o = &m->options;
    /* A flat intercept costs one row. Weighting by leverage already leaves that row out. */
    const double dof = forgets(o) || o->robust ? 0 : -o->flat;
    Filter *f = m->parts;
    *f->tally = (Tally){.dof = dof, .clock = NO_TIME, .prior_left = 1, .gate = 1};
}

static void filter_open(Model *m, ptrdiff_t first)
{
    Filter *f = m->parts;
    for (ptrdiff_t i = first > m->options.flat ? first : m->options.flat; i < m->n; i++) {
        if (m->options.kind == FACTORED) f->factor.diagonal[i] = m->options.precision;
        else {
            *dense_diagonal(f->dense.precision, i) = m->options.precision;
            *dense_diagonal(f->dense.covariance, i) = 1 / m->options.precision;
        }
    }
}

static int filter_sound(const Model *m)
{
    const Filter *f = m->parts;
    const Tally *tally = f->tally;
    int sound = tally->rows >= 0 && tally->residual >= 0 && tally->gate >= 1;
    for (ptrdiff_t i = 0; m->options.kind == FACTORED && i < m->n; i++)
        sound &= f->factor.diagonal[i] >= 0;
    return sound;
}

INLINE int awaits_origin(const Model *m)
{
    return m->options.flat && ((Filter *)m->parts)->dense.precision[0] == 0;
}

INLINE Status filter_solve(Model *m)
{
    Filter *f = m->parts;
    if (m->options.kind == FACTORED) {
        factor_solve(&f->factor, m->row);
        f->mean = f->factor.mean;
        f->leverage = lesser(f->factor.leverage, INFINITY);
        return is_finite(f->mean) ? OK : TOO_LARGE;
    }
    const Status status = dense_solve(&f->dense, m->row, m->options.drift);
    f->mean = f->dense.mean;
    f->leverage = awaits_origin(m) ? INFINITY : f->dense.leverage;
    return awaits_origin(m) ? OK : status;
}

INLINE double next_decay(const Model *m, double weight, double t)
{
    const Options *o = &m->options;
    const double clock = ((Filter *)m->parts)->tally->clock;
    if (o->half_life == 0)
        return greater(weight == 1 ? o->forgetting : pow(o->forgetting, weight), LEAST_DECAY);
    /* Most of river's tools pass no time: such a row takes one unit of it. */
    const double elapsed = t == NO_TIME ? weight : clock == NO_TIME ? 0 : greater(t - clock, 0);
    return greater(exp2(-elapsed / o->half_life), LEAST_DECAY);
}

/* For the row just solved. */
INLINE void filter_forecast(const Model *m, double unseen, double t, Forecast *out)
{
    const Filter *f = m->parts;
    const Options *o = &m->options;
    double leverage = f->leverage;
    if (forgets(o)) {
        leverage /= next_decay(m, 1, t);
        if (!o->intercept) { /* forgetting stops at the prior */
            const double at_prior = dot(m->row, m->row, m->n) / o->precision;
            leverage = lesser(leverage, greater(f->leverage, at_prior));
        }
    }
    if (unseen > 0) leverage += unseen / o->precision + unseen * o->drift;
    const Tally *tally = f->tally;
    if (o->noise > 0) *out = (Forecast){f->mean, o->noise, leverage, INFINITY};
    else if (tally->dof < 0.25) *out = (Forecast){f->mean, INFINITY, leverage, 0};
    else {
        /* Satterthwaite: fading rows are worth more degrees of freedom than their weight. */
        const double worth = forgets(o) ? 1 / greater(1 - tally->unevenness / tally->dof, 0.5) : 1;
        *out = (Forecast){f->mean, tally->residual / tally->dof, leverage, tally->dof * worth};
    }
}

/* The share of its weight that a row keeps: 1 unless it is an outlier in y or in x.
 * Each outlier doubles the gate, so a spike is ignored while a lasting shift gets in. */
static double pass_gate(Model *m, double y, double leverage)
{
    Filter *f = m->parts;
    Tally *tally = f->tally;
    const int given = m->options.noise > 0;
    const double quantum = tally->quantum, step = fabs(y - tally->last_y);
    if (tally->rows > 0 && step > 0 && (quantum == 0 || step < quantum)) tally->quantum = step;
    tally->last_y = y;
    if (tally->dof < 3 && !(given && leverage < NOISE_LEVERAGE)) return 1;

    /* A quantised sensor repeats itself, which must not collapse the scale. */
    const double scale =
        given ? sqrt(m->options.noise) : greater(sqrt(tally->residual / tally->dof), quantum);
    const double n = given ? INFINITY : tally->dof, bound = 4 * (1 + 4 / n + 50 / (n * n));
    const double error = y == f->mean ? 0 : (y - f->mean) / scale;
    const double distance = sqrt(error * error + leverage), allowed = bound * tally->gate;
    const double closing = 0.97857206208770; /* halves in 32 rows */
    tally->gate = clamp(tally->gate * (distance > bound ? 2 : closing), 1, LARGEST);
    if (distance <= allowed) return 1;
    /* Great leverage alone may be a new feature. With an error beyond even that, it is a spike. */
    const double plausible = lesser(allowed * sqrt(1 + leverage) / fabs(error), 1);
    return pow(allowed / distance * plausible * plausible, 2);
}

/* Forgetting also wears the prior away, and a stuck sensor would then overflow the
 * covariance. Restoring it costs O(n^3), so it waits for n rows unless little is left. */
INLINE int top_up_due(const Model *m)
{
    const Tally *tally = ((Filter *)m->parts)->tally;
    return tally->prior_left < 1e-6 || (tally->prior_left < 0.9 && tally->since_top_up >= m->n);
}

INLINE double learn_forgetting(Model *m, double y, double weight, double decay)
{
    Filter *f = m->parts;
    Tally *tally = f->tally;
    Factor *factor = &f->factor;
    tally->prior_left *= decay;
    tally->since_top_up += 1;
    if (top_up_due(m)) {
        factor_decay(factor, decay);
        factor_mean(factor, f->coefficients);
        factor_top_up(factor, m->options.flat, m->options.precision * (1 - tally->prior_left),
                      f->coefficients, f->unit);
        factor_solve(factor, m->row);
        tally->prior_left = decay = 1;
        tally->since_top_up = 0;
    }
    /* Scaling the row up before, and everything down after, reuses the forecast's solve. */
    const double gain = weight > 0 ? factor_update(factor, m->row, y, weight / decay) : 0;
    factor_decay(factor, decay);
    return gain * decay;
}

/* Learn the row just solved, weight > 0. */
INLINE void filter_learn(Model *m, double y, double weight, double t)
{
    Filter *f = m->parts;
    Tally *tally = f->tally;
    const Options *o = &m->options;
    const double decay = forgets(o) ? next_decay(m, weight, t) : 1;
    /* By the leverage before this step's decay, or any spike would look plausible after a gap. */
    const double passed = o->robust ? pass_gate(m, y, f->leverage) : 1;
    double gain = 0;
    if (o->kind == FACTORED) {
        if (forgets(o)) gain = learn_forgetting(m, y, weight * passed, decay);
        else if (passed > 0) gain = factor_update(&f->factor, m->row, y, weight * passed);
    } else if (awaits_origin(m)) dense_anchor(&f->dense, m->row, y, weight, o->drift);
    else gain = dense_update(&f->dense, y, weight * passed, o->drift);

    double share = 1;
    if (forgets(o) || o->robust) {
        share = passed < 1 ? 0 : lesser(1, NOISE_LEVERAGE / (1 + f->leverage / decay));
        const double kept = lesser(1, greater(decay, LEAST_DOF / tally->dof));
        tally->residual *= kept;
        tally->unevenness = kept * (kept * tally->unevenness + (1 - kept) * tally->dof);
        tally->dof *= kept;
        const int reset = t < tally->clock - CLOCK_RESET * o->half_life;
        if (t != NO_TIME && (t > tally->clock || reset)) tally->clock = t;
    }
    tally->residual = lesser(tally->residual + share * gain, DBL_MAX);
    tally->dof += share * weight;
    tally->rows += weight;
}
