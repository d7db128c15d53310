/* What both solvers of the conjugate filter share: the noise estimate, the pace of forgetting
 * and the gate. Each solver's parts start with a `Filter`. */
#pragma once
#include "driver/operations.h"

typedef struct {
    double rows, residual, dof; /* the noise variance is about residual / dof */
    double unevenness;          /* dof less the sum of its terms' squares */
} NoiseStats;
static const Member NoiseStats_members[] = {
    MEMBER(NoiseStats, rows),       MEMBER(NoiseStats, residual), MEMBER(NoiseStats, dof),
    MEMBER(NoiseStats, unevenness), {0},
};

typedef struct {
    double clock; /* the latest time seen */
    double prior_left, since_top_up;
} Forgetting;
static const Member Forgetting_members[] = {
    MEMBER(Forgetting, clock), MEMBER(Forgetting, prior_left), MEMBER(Forgetting, since_top_up),
    {0},
};

typedef struct {
    double width, last_y, quantum; /* quantum: the smallest step that y has made */
} Gate;
static const Member Gate_members[] = {
    MEMBER(Gate, width), MEMBER(Gate, last_y), MEMBER(Gate, quantum), {0},
};

typedef struct {
    NoiseStats *noise;
    Forgetting *forgetting;
    Gate *gate;
    double mean, leverage; /* of the last solve */
} Filter;

INLINE int forgets(const Options *o) { return o->forgetting < 1 || o->half_life > 0; }

static int filter_order_matters(const Options *o)
{
    return forgets(o) || o->robust || o->drift > 0;
}

static Filter filter_lay_out(Layout *layout)
{
    Filter f = {.noise = STRUCTS(layout, "noise", NoiseStats, 1)};
    f.forgetting = STRUCTS(layout, "forgetting", Forgetting, 1);
    f.gate = STRUCTS(layout, "gate", Gate, 1);
    return f;
}

static void filter_start(Model *m)
{
    const Options *o = &m->options;
    Filter *f = m->parts;
    /* A flat intercept costs one row. Weighting by leverage already leaves that row out. */
    f->noise->dof = forgets(o) || o->robust ? 0 : -o->flat;
    *f->forgetting = (Forgetting){.clock = NO_TIME, .prior_left = 1};
    f->gate->width = 1;
}

static int filter_sound(const Model *m)
{
    const Filter *f = m->parts;
    return f->noise->rows >= 0 && f->noise->residual >= 0 && f->gate->width >= 1;
}

static double filter_rows(const Model *m) { return ((Filter *)m->parts)->noise->rows; }

/* The first column from `first` on that has a prior. */
INLINE ptrdiff_t first_with_prior(const Model *m, ptrdiff_t first)
{
    return first > m->options.flat ? first : m->options.flat;
}

INLINE double next_decay(const Model *m, double weight, double t)
{
    const Options *o = &m->options;
    const double clock = ((Filter *)m->parts)->forgetting->clock;
    if (o->half_life == 0)
        return greater(weight == 1 ? o->forgetting : pow(o->forgetting, weight), LEAST_DECAY);
    /* Most of river's tools pass no time: such a row takes one unit of it. */
    const double elapsed = t == NO_TIME ? weight : clock == NO_TIME ? 0 : greater(t - clock, 0);
    return greater(exp2(-elapsed / o->half_life), LEAST_DECAY);
}

static void filter_forecast(const Model *m, double unseen, double t, Forecast *out)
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
    const NoiseStats *noise = f->noise;
    if (o->noise > 0) *out = (Forecast){f->mean, o->noise, leverage, INFINITY};
    else if (noise->dof < USABLE_DOF) *out = (Forecast){f->mean, INFINITY, leverage, 0};
    else {
        /* Satterthwaite: fading rows are worth more degrees of freedom than their weight. */
        const double worth =
            forgets(o) ? 1 / greater(1 - noise->unevenness / noise->dof, LEAST_EVENNESS) : 1;
        *out = (Forecast){f->mean, noise->residual / noise->dof, leverage, noise->dof * worth};
    }
}

/* The share of its weight that the row just solved keeps: 1 unless it is an outlier in y or in
 * x. It goes by the leverage before this step's decay, or any spike would pass after a gap. */
static double pass_gate(Model *m, double y)
{
    Filter *f = m->parts;
    const NoiseStats *noise = f->noise;
    Gate *gate = f->gate;
    const int given = m->options.noise > 0;
    const double quantum = gate->quantum, step = fabs(y - gate->last_y), leverage = f->leverage;
    if (noise->rows > 0 && step > 0 && (quantum == 0 || step < quantum)) gate->quantum = step;
    gate->last_y = y;
    if (noise->dof < GATE_DOF && !(given && leverage < NOISE_LEVERAGE)) return 1;

    /* A quantised sensor repeats itself, which must not collapse the scale. */
    const double scale =
        given ? sqrt(m->options.noise) : greater(sqrt(noise->residual / noise->dof), quantum);
    const double n = given ? INFINITY : noise->dof;
    const double bound = GATE_DEVIATIONS * (1 + GATE_PER_DOF / n + GATE_PER_SQUARED_DOF / (n * n));
    const double error = y == f->mean ? 0 : (y - f->mean) / scale;
    const double distance = sqrt(error * error + leverage), allowed = bound * gate->width;
    gate->width = clamp(gate->width * (distance > bound ? GATE_OPENING : GATE_CLOSING), 1, LARGEST);
    if (distance <= allowed) return 1;
    /* Great leverage alone may be a new feature. With an error beyond even that, it is a spike. */
    const double plausible = lesser(allowed * sqrt(1 + leverage) / fabs(error), 1);
    return pow(allowed / distance * plausible * plausible, 2);
}

/* Count a row that added `gain` to the residual sum of squares, after the gate had `passed`
 * this share of its weight and the past had decayed. */
INLINE void count_row(Model *m, double gain, double weight, double passed, double decay, double t)
{
    Filter *f = m->parts;
    NoiseStats *noise = f->noise;
    const Options *o = &m->options;
    double share = 1;
    if (forgets(o) || o->robust) {
        share = passed < 1 ? 0 : lesser(1, NOISE_LEVERAGE / (1 + f->leverage / decay));
        const double kept = lesser(1, greater(decay, LEAST_DOF / noise->dof));
        noise->residual *= kept;
        noise->unevenness = kept * (kept * noise->unevenness + (1 - kept) * noise->dof);
        noise->dof *= kept;
        double *clock = &f->forgetting->clock;
        if (t != NO_TIME && (t > *clock || t < *clock - CLOCK_RESET * o->half_life)) *clock = t;
    }
    noise->residual = lesser(noise->residual + share * gain, DBL_MAX);
    noise->dof += share * weight;
    noise->rows += weight;
}
