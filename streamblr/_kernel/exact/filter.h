/* What both solvers of the conjugate filter share: the noise estimate, the pace of forgetting
 * and the gate. Each solver's parts start with a `Filter`. */
#pragma once
#include "driver/operations.h"

typedef struct {
    double rows, residual, dof; /* the noise variance is about residual / dof */
    double unevenness;          /* dof less the sum of its terms' squares */
    double log_weights;         /* the sum over precision weights, for the evidence */
} NoiseStats;
MEMBERS(NoiseStats, rows, residual, dof, unevenness, log_weights);

typedef struct {
    double clock; /* the latest time seen */
    double prior_left, since_top_up;
} Forgetting;
MEMBERS(Forgetting, clock, prior_left, since_top_up);

typedef struct {
    double width, last_y, quantum; /* quantum: the smallest step that y has made */
    double walk;                   /* the leverage that drift usually adds */
} Gate;
MEMBERS(Gate, width, last_y, quantum, walk);

typedef struct {
    NoiseStats *noise;
    Forgetting *forgetting;
    Gate *gate;
    double mean, leverage; /* of the last solve */
} Filter;

INLINE int forgets(const Options *o) { return o->forgetting < 1 || o->half_life > 0; }

static int filter_order_matters(const Options *o)
{
    return forgets(o) || o->robust || o->drift > 0 || o->room > 0;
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

/* How many rows a weight stands for. */
INLINE double rows_of(const Options *o, double weight) { return o->precise ? 1 : weight; }

/* Most of river's tools pass no time: such a row takes one unit of it. A late row takes none. */
INLINE double elapsed(const Model *m, double rows, double t)
{
    const double clock = ((Filter *)m->parts)->forgetting->clock;
    return t == NO_TIME ? rows : clock == NO_TIME ? 0 : greater(t - clock, 0);
}

INLINE void note_time(Filter *f, double t)
{
    f->forgetting->clock = greater(f->forgetting->clock, t);
}

INLINE double next_decay(const Model *m, double rows, double t)
{
    const Options *o = &m->options;
    if (o->half_life == 0)
        return greater(rows == 1 ? o->forgetting : pow(o->forgetting, rows), LEAST_DECAY);
    return greater(exp2(-elapsed(m, rows, t) / o->half_life), LEAST_DECAY);
}

/* The leverage of a step of this squared length in a direction that no row has fixed. Under the
 * flat prior even a short one is long, since its units are unknown. */
INLINE double unknown_leverage(const Options *o, double square)
{
    return (o->diffuse ? greater(square, 1) : square) / o->precision;
}

INLINE Prediction noise_forecast(const Model *m, double mean, double leverage)
{
    const NoiseStats *noise = ((Filter *)m->parts)->noise;
    const Options *o = &m->options;
    if (o->noise > 0) return (Prediction){mean, o->noise, leverage, INFINITY};
    if (noise->dof < USABLE_DOF) return (Prediction){mean, INFINITY, leverage, 0};
    /* Satterthwaite: fading rows are worth more degrees of freedom than their weight. */
    const double worth =
        forgets(o) ? 1 / greater(1 - noise->unevenness / noise->dof, LEAST_EVENNESS) : 1;
    return (Prediction){mean, noise->residual / noise->dof, leverage, noise->dof * worth};
}

INLINE void filter_forecast(const Model *m, double unseen, double t, Prediction *out)
{
    const Filter *f = m->parts;
    const Options *o = &m->options;
    double leverage = f->leverage;
    if (forgets(o)) {
        leverage /= next_decay(m, 1, t);
        if (!o->intercept || (o->diffuse && f->noise->rows > 0)) { /* it stops at the prior */
            const double at_prior = unknown_leverage(o, dot(m->row, m->row, m->n));
            leverage = lesser(leverage, o->diffuse ? at_prior : greater(f->leverage, at_prior));
        }
    }
    if (unseen > 0) leverage += unknown_leverage(o, unseen);
    *out = noise_forecast(m, f->mean, leverage);
}

/* How far a value is from `low` to `high`, on a log scale. */
INLINE double ramp(double value, double low, double high)
{
    return value <= low ? 0 : value < high ? log(value / low) / log(high / low) : 1;
}

/* Whether a given prior could be hiding that its slopes have used up many of the rows. */
INLINE int may_overfit(const Model *m, const Prediction *out)
{
    const Options *o = &m->options;
    return m->n > FEW_SPENT * out->df && out->df > 0 && o->restrains;
}

/* Under a proper prior slopes cost no degrees of freedom, since their size stands in for the noise
 * that they fit. Under a far too weak one it does not, so these many are charged after all. If
 * that leaves none, all the `explained` sum of squares may be noise, with Cauchy's tails. */
INLINE void charge_slopes(Prediction *out, double spent, double explained)
{
    const double left = out->df - spent * ramp(spent / out->df, FEW_SPENT, 1.5 * FEW_SPENT);
    if (left < USABLE_DOF) out->noise += explained / out->df, out->df = 1;
    else out->noise *= out->df / left, out->df = left;
}

/* Fill a summary's facts, and turn its relative variances into deviations. Under the flat prior
 * those are the standard errors of least squares; otherwise Student's t's own. */
static void filter_describe(const Model *m, double *out)
{
    const Prediction noise = noise_forecast(m, 0, 0);
    const double excess = m->options.diffuse ? 1 : noise.df > 2 ? 1 / (1 - 2 / noise.df) : INFINITY;
    out[0] = filter_rows(m), out[1] = noise.df, out[2] = sqrt(excess), out[3] = 0;
    const double variance = excess == INFINITY ? excess : noise.noise * excess;
    for (double *entry = out + FACTS + m->n; entry < out + FACTS + 2 * m->n; entry++)
        *entry = variance == INFINITY || *entry == INFINITY ? INFINITY : sqrt(variance * *entry);
}

/* A row as the gate and the noise estimate see it: against its own noise, drift included. */
typedef struct {
    double noise; /* relative to the model's */
    double leverage;
} Innovation;

INLINE Innovation innovation(const Model *m, double weight)
{
    const Filter *f = m->parts;
    const double of_row = m->options.precise ? 1 / weight : 1;
    const double noise = greater(of_row, f->gate->walk);
    if (noise == 1) return (Innovation){1, f->leverage};
    return (Innovation){noise, greater((of_row + f->leverage) / noise - 1, 0)};
}

/* The share of its weight that the row just solved keeps: 1 unless it is an outlier in y or in
 * x. It goes by the leverage before this step's decay, or any spike would pass after a gap. */
RARE double pass_gate(Model *m, double y, Innovation row)
{
    Filter *f = m->parts;
    const NoiseStats *noise = f->noise;
    Gate *gate = f->gate;
    const int given = m->options.noise > 0;
    const double quantum = gate->quantum, step = fabs(y - gate->last_y), leverage = row.leverage;
    if (noise->rows > 0 && step > 0 && (quantum == 0 || step < quantum)) gate->quantum = step;
    gate->last_y = y;
    if (noise->dof < GATE_DOF && !(given && leverage < NOISE_LEVERAGE)) return 1;

    /* A quantised sensor repeats itself, which must not collapse the scale. */
    const double scale = given ? sqrt(m->options.noise * row.noise)
                               : greater(sqrt(noise->residual / noise->dof * row.noise), quantum);
    const double n = given ? INFINITY : noise->dof;
    const double stretch = (square(GATE_DEVIATIONS) + 1) / (4 * n) + GATE_PER_SQUARED_DOF / (n * n);
    const double bound = GATE_DEVIATIONS * (1 + stretch);
    const double error = y == f->mean ? 0 : (y - f->mean) / scale;
    const double distance = sqrt(error * error + leverage), allowed = bound * gate->width;
    gate->width = clamp(gate->width * (distance > bound ? GATE_OPENING : GATE_CLOSING), 1, LARGEST);
    if (distance <= allowed) return 1;
    /* Great leverage alone may be a new feature. With an error beyond even that, it is a spike. */
    const double plausible = lesser(allowed * sqrt(1 + leverage) / fabs(error), 1);
    return pow(allowed / distance * plausible * plausible, 2);
}

/* Count a row that added `gain` to the residual sum of squares, in a plain sum over rows. */
INLINE void count_row(Model *m, double gain, double weight)
{
    NoiseStats *noise = ((Filter *)m->parts)->noise;
    noise->residual = lesser(noise->residual + gain, DBL_MAX);
    noise->dof += rows_of(&m->options, weight);
    noise->rows += rows_of(&m->options, weight);
    if (m->options.precise && weight != 1) noise->log_weights += log(weight);
}

INLINE double noise_share_of(double leverage, double decay)
{
    return lesser(1, NOISE_LEVERAGE / (1 + leverage / decay));
}

INLINE double noise_kept(const NoiseStats *noise, double decay)
{
    return lesser(1, greater(decay, LEAST_DOF / noise->dof));
}

/* The same after the gate has `passed` this share of its weight, and the past has decayed. */
INLINE void count_fading_row(Model *m, double gain, double weight, Innovation row, double passed,
                             double decay)
{
    NoiseStats *noise = ((Filter *)m->parts)->noise;
    const double share = passed < 1 ? 0 : noise_share_of(row.leverage, decay);
    const double kept = noise_kept(noise, decay);
    noise->residual *= kept;
    noise->unevenness = kept * (kept * noise->unevenness + (1 - kept) * noise->dof);
    noise->dof *= kept;
    noise->residual = lesser(noise->residual + share * gain, DBL_MAX);
    noise->dof += share * rows_of(&m->options, weight);
    if (m->options.precise) noise->log_weights += log(weight);
    noise->rows += rows_of(&m->options, weight);
}
