/* The adaptive model's members: what each assumes, how they learn, and how they are blended. */
#pragma once
#include "bank.h"

/* Five plain memories, seven with a drifting level, and four whose slopes fade to zero.
 * Member 14 has no slopes at all: it is the last value. */
static const Lanes FORGETTING = {0.9999, 0.998, 0.99, 0.96, 0.88, 0.999, 0.999, 0.999,
                                 0.999,  0.99,  0.97, 0.95, 0.91, 0.97,  0.9,   0.995};
/* The level's variance per row, relative to the noise. */
static const Lanes DRIFT = {0, 0, 0, 0, 0, 0.003, 0.05, 0.5, 30, 0.1, 3, 0.3, 3, 0.02, 1e3, 10};
/* A slope's prior precision, in rows' worth of its feature's variance. */
static const Lanes PRIOR = {0.1,   0.3, 0.3,   0.3, 0.3, 0.3, 0.3, 0.1,
                            0.003, 0.3, 0.006, 0.3, 0.3, 1,   1e9, 0.06};
/* A top-up aims at the current slope times this. */
static const Lanes AIM = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0};
enum { LONGEST_MEMBER = 0, MIDDLE_MEMBER = 2 };

/* Three blends weight a member by loss^-power, with the loss averaged at these rates. */
enum { QUICK, STEADY, PATIENT, BLENDS };
static const double LOSS_RATE[BLENDS] = {0.3, 0.03, 0.004};
static const int SQUARINGS[BLENDS] = {1, 4, 6};

/* Members see (x - origin) / unit, where unit is the feature's first step. Until then they
 * see 0. Its moments advance only when it moves, so a stuck sensor keeps its scale. */
typedef struct {
    double origin, unit, last, moves, centre, variance;
} Feature;

typedef struct {
    Lanes loss[BLENDS], prior_left;
    double since_top_up;
} Standing;

typedef struct {
    Bank bank;
    Feature *features;
    Standing *standing;
    /* For the row just solved. */
    double *inputs;
    Lanes means, leverages, weights[BLENDS];
    double blends[BLENDS], leverage;
    int newly_moved;
} Members;

/* A running mean: plain over the first `count` values, then exponential. */
INLINE void track(double *mean, double value, double rate, double count)
{
    *mean += greater(rate, 1 / count) * (value - *mean);
}

INLINE double least_of(const double *values)
{
    double half[LANES / 2];
    for (int l = 0; l < 8; l++) half[l] = lesser(values[l], values[l + 8]);
    for (int l = 0; l < 4; l++) half[l] = lesser(half[l], half[l + 4]);
    return lesser(lesser(half[0], half[2]), lesser(half[1], half[3]));
}

static Members members_lay_out(Layout *layout, ptrdiff_t n)
{
    Members s = {.standing = (Standing *)field(layout, "standing", DOUBLES_IN(Standing))};
    s.features = (Feature *)field(layout, "features", n * DOUBLES_IN(Feature));
    s.bank = bank_lay_out(layout, n);
    s.inputs = scratch(layout, n);
    return s;
}

static void members_start(Members *s)
{
    EACH_LANE s->standing->prior_left[l] = 1;
    for (int b = 0; b < BLENDS; b++) EACH_LANE s->standing->loss[b][l] = 1;
}

static void members_open(Members *s, ptrdiff_t first)
{
    for (ptrdiff_t j = first; j < s->bank.n; j++) {
        s->features[j].variance = 1;
        EACH_LANE s->bank.diagonal[j][l] = j ? PRIOR[l] : 1;
    }
}

INLINE double standardised(const Feature *f, double x)
{
    return f->unit == 0 ? 0 : limit((x - f->origin) / f->unit, 1e50);
}

/* A member that must extrapolate for this row counts for less. */
INLINE void weigh_members(const Members *s, int blend, const double *leverages, double *weights)
{
    const double *loss = s->standing->loss[blend], best = least_of(loss);
    Vector sum = ZERO;
    EACH_VECTOR {
        Vector weight = best / AT(loss + l);
        for (int k = 0; k < SQUARINGS[blend]; k++) weight *= weight;
        sum += AT(weights + l) = weight / (1 + AT(leverages + l));
    }
    const double share = 1 / total(sum);
    EACH_VECTOR AT(weights + l) *= share;
}

/* Blends are summed about `last`, the last target, so that equal means blend exactly. */
INLINE void members_solve(Members *s, const double *row, double last)
{
    s->newly_moved = 0;
    s->inputs[0] = 1;
    for (ptrdiff_t j = 1; j < s->bank.n; j++) {
        s->inputs[j] = standardised(s->features + j, row[j]);
        s->newly_moved |= s->features[j].unit == 0 && row[j] != s->features[j].origin;
    }
    bank_solve(&s->bank, s->inputs, 0);
    bank_forecast(&s->bank, s->means, s->leverages);
    Lanes offsets;
    EACH_VECTOR {
        AT(s->leverages + l) /= 1 + 1 / AT(s->bank.diagonal[0] + l) + AT(DRIFT + l);
        AT(offsets + l) = AT(s->means + l) - last;
    }
    UNROLL for (int b = 0; b < BLENDS; b++) {
        weigh_members(s, b, s->leverages, s->weights[b]);
        s->blends[b] = last + dot(s->weights[b], offsets, LANES);
    }
    s->leverage = dot(s->weights[STEADY], s->leverages, LANES);
}

/* How far the members lie from the steady blend. */
INLINE double members_disagreement(const Members *s)
{
    Lanes distances;
    EACH_LANE distances[l] = fabs(s->means[l] - s->blends[STEADY]);
    return dot(s->weights[QUICK], distances, LANES);
}

static void members_anchor(Members *s, const double *row, double y)
{
    for (ptrdiff_t j = 1; j < s->bank.n; j++) s->features[j].origin = s->features[j].last = row[j];
    EACH_LANE s->bank.target[0][l] = y;
}

INLINE int members_repeat(const Members *s, const double *row)
{
    int same = 1;
    for (ptrdiff_t j = 1; j < s->bank.n; j++) same &= row[j] == s->features[j].last;
    return same;
}

/* A wild error may be the effect of a rare feature, such as a new category, that has just
 * moved. Make those features' slopes unsure enough to take it, given the expected
 * error over the actual one, and return whether there were any. */
RARE int members_blame_rare(Members *s, const double *row, double rows, double ratio)
{
    int blamed = 0;
    for (ptrdiff_t j = 1; j < s->bank.n; j++) {
        const Feature *f = s->features + j;
        if (row[j] == f->last || f->moves > lesser(40, rows / 4 - 2)) continue;
        blamed = 1;
        double *pivots = s->bank.diagonal[j];
        EACH_LANE pivots[l] = greater(pivots[l] * clamp(ratio * ratio, 1e-12, 1), 1e-100);
    }
    return blamed;
}

INLINE void track_features(Members *s, const double *row)
{
    for (ptrdiff_t j = 1; j < s->bank.n; j++) {
        Feature *f = s->features + j;
        if (row[j] == f->last) continue;
        f->last = row[j];
        if (f->unit == 0) {
            f->unit = fabs(row[j] - f->origin);
            s->inputs[j] = standardised(f, row[j]);
        }
        const double deviation = limit(s->inputs[j] - f->centre, 10 * sqrt(f->variance));
        const double rate = greater(0.008, 1 / (++f->moves + 1));
        f->variance = greater(f->variance + rate * (deviation * deviation - f->variance), 1e-100);
        f->centre += rate * deviation;
    }
    if (s->newly_moved) bank_solve(&s->bank, s->inputs, 0);
}

RARE void members_top_up(Members *s)
{
    Bank *bank = &s->bank;
    bank_mean(bank);
    memset(s->inputs, 0, bank->n * sizeof(double));
    for (ptrdiff_t j = 1; j < bank->n; j++) {
        Lanes aims, weights;
        EACH_LANE {
            aims[l] = AIM[l] * bank->coefficients[j][l];
            weights[l] = (1 - s->standing->prior_left[l]) * PRIOR[l] * s->features[j].variance;
        }
        s->inputs[j] = 1;
        bank_solve(bank, s->inputs, j);
        bank_update(bank, s->inputs, j, aims, weights);
        s->inputs[j] = 0;
    }
    EACH_LANE s->standing->prior_left[l] = 1;
    s->standing->since_top_up = 0;
}

/* Learn the row just solved. `scale` is the expected error, or inf while that is unknown.
 * `jumped` lets every level start afresh, which spares the slopes. */
INLINE void members_learn(Members *s, const double *row, double y, double weight, double scale,
                          int jumped)
{
    Bank *bank = &s->bank;
    const double *loss = s->standing->loss[STEADY];
    const double unit = dot(s->weights[STEADY], loss, LANES) / scale;
    track_features(s, row);
    Lanes targets, weights;
    EACH_LANE {
        /* Large errors and great leverage count for less, but a level that is meant to
         * follow the target follows it all the same. */
        const double z = limit((y - s->means[l]) * unit / loss[l], 1e20);
        const double calm = 1 / sqrt(sqrt(1 + z * z / (8 + 8 * s->leverages[l])));
        const double drift = DRIFT[l] / (DRIFT[l] > 1 ? calm : 1) + (jumped ? 1e6 / calm : 0);
        bank->diagonal[0][l] /= 1 + bank->diagonal[0][l] * (drift / weight);
        weights[l] = weight * calm * 30 / (30 + s->leverages[l]);
        targets[l] = y;
    }
    bank_update(bank, s->inputs, 0, targets, weights);
    for (ptrdiff_t j = 0; j < bank->n; j++)
        EACH_VECTOR AT(bank->diagonal[j] + l) *= AT(FORGETTING + l);
    EACH_LANE {
        bank->diagonal[0][l] = greater(bank->diagonal[0][l], 1e-100);
        s->standing->prior_left[l] *= FORGETTING[l];
    }
    if (++s->standing->since_top_up >= clamp(bank->n, 8, 128)) members_top_up(s);
}

/* Score the row just solved by absolute error, in units of `unit`. The caps stop one row
 * from ruining a member, and from flattening the ranking when all of them miss. */
INLINE void members_score(Members *s, double y, double unit, double count)
{
    Lanes errors;
    EACH_LANE errors[l] = lesser(fabs(y - s->means[l]) / unit, 1e100);
    const double best = least_of(errors), shared = lesser(best, 10) + 0.05;
    for (int b = 0; b < BLENDS; b++) {
        double *loss = s->standing->loss[b];
        const double rate = greater(LOSS_RATE[b], 1 / (count + 10));
        EACH_LANE loss[l] += rate * (shared + lesser(errors[l] - best, 10) - loss[l]);
    }
}

/* The mean and deviation of inputs' coefficients across the members and within them.
 * `shares` are the members' weights times their noise variances. */
static void estimate(Members *s, const double *weights, const double *shares, ptrdiff_t first,
                     double *mean, double *deviation)
{
    Bank *bank = &s->bank;
    Lanes means = {0}, variances = {0};
    bank_solve(bank, s->inputs, first);
    for (ptrdiff_t j = first; j < bank->n; j++) EACH_LANE {
        means[l] += bank->p[j][l] * bank->target[j][l];
        variances[l] += bank->p[j][l] * bank->p[j][l] / bank->diagonal[j][l];
    }
    *mean = dot(weights, means, LANES);
    EACH_LANE means[l] = (means[l] - *mean) * (means[l] - *mean);
    *deviation = sqrt(dot(weights, means, LANES) + dot(shares, variances, LANES));
}

/* Memory in rows, the level's gain, and n coefficients and n deviations in the features' own
 * units, given the deviation of a forecast's error. Overwrites the last solve. */
static void members_describe(Members *s, double error, double *memory, double *gain, double *means)
{
    static const Lanes none = {0};
    const ptrdiff_t n = s->bank.n;
    double *deviations = means + n, log_memory = 0;
    Lanes weights, shares;
    weigh_members(s, STEADY, none, weights);
    *gain = 0;
    EACH_LANE {
        const double noise_share = 1 / (1 + 1 / s->bank.diagonal[0][l] + DRIFT[l]);
        log_memory -= weights[l] * log(1 - FORGETTING[l]);
        *gain += weights[l] * (1 - noise_share);
        shares[l] = weights[l] * noise_share * error * error;
    }
    *memory = exp(log_memory);
    s->inputs[0] = 1;
    for (ptrdiff_t j = 1; j < n; j++) s->inputs[j] = standardised(s->features + j, 0);
    estimate(s, weights, shares, 0, means, deviations);
    for (ptrdiff_t j = 1; j < n; j++) {
        const double unit = s->features[j].unit;
        memset(s->inputs, 0, n * sizeof(double));
        s->inputs[j] = unit == 0 ? 0 : 1 / unit;
        estimate(s, weights, shares, j, means + j, deviations + j);
        if (unit == 0) deviations[j] = INFINITY;
    }
}
