/* The adaptive model's members: what each assumes, how they learn, and how they are blended. */
#pragma once
#include "bank.h"
#include "linalg/running.h"

static const Lanes FORGETTING = MEMBER_FORGETTING, DRIFT = MEMBER_DRIFT;
static const Lanes PRIOR = MEMBER_PRIOR, AIM = MEMBER_AIM;

enum { QUICK, STEADY, PATIENT, BLENDS };
static const double LOSS_RATE[BLENDS] = BLEND_LOSS_RATES;
static const int SQUARINGS[BLENDS] = BLEND_SQUARINGS;

/* Members see (x - origin) / unit, where unit is the feature's first step. Until then they
 * see 0. Its moments advance only when it moves, so a stuck sensor keeps its scale. */
typedef struct {
    double origin, unit, last, moves, centre, variance;
} Feature;
MEMBERS(Feature, origin, unit, last, moves, centre, variance);

typedef struct {
    Lanes loss[BLENDS];
} MemberLosses;
MEMBERS(MemberLosses, loss);

typedef struct {
    Lanes prior_left;
    double since_top_up;
} MemberPriors;
MEMBERS(MemberPriors, prior_left, since_top_up);

typedef struct {
    Bank bank;
    Feature *features;
    MemberLosses *losses;
    MemberPriors *priors;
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
    Members s = {.losses = STRUCTS(layout, "members", MemberLosses, 1)};
    s.priors = STRUCTS(layout, "members", MemberPriors, 1);
    s.features = STRUCTS(layout, "features", Feature, n);
    s.bank = bank_lay_out(layout, n);
    s.inputs = scratch(layout, n);
    return s;
}

static void members_start(Members *s)
{
    EACH_LANE s->priors->prior_left[l] = 1;
    for (int b = 0; b < BLENDS; b++) EACH_LANE s->losses->loss[b][l] = 1;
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
    return f->unit == 0 ? 0 : limit((x - f->origin) / f->unit, HUGE_INPUT);
}

/* A member that must extrapolate for this row keeps only its share of its weight. */
INLINE void weigh_members(const Members *s, int blend, const double *shares, double *weights)
{
    const double *loss = s->losses->loss[blend], best = least_of(loss);
    Vector sum = ZERO;
    EACH_VECTOR {
        Vector weight = best / AT(loss + l);
        for (int k = 0; k < SQUARINGS[blend]; k++) weight *= weight;
        sum += AT(weights + l) = weight * AT(shares + l);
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
    Lanes offsets, shares;
    EACH_VECTOR {
        AT(s->leverages + l) /= 1 + 1 / AT(s->bank.diagonal[0] + l) + AT(DRIFT + l);
        AT(shares + l) = 1 / (1 + AT(s->leverages + l));
        AT(offsets + l) = AT(s->means + l) - last;
    }
    UNROLL for (int b = 0; b < BLENDS; b++) {
        weigh_members(s, b, shares, s->weights[b]);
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
        if (row[j] == f->last || f->moves > lesser(RARE_MOVES, rows / RARE_ROWS))
            continue;
        blamed = 1;
        double *pivots = s->bank.diagonal[j];
        EACH_LANE pivots[l] = greater(pivots[l] * clamp(ratio * ratio, LEAST_DECAY, 1), TINY);
    }
    return blamed;
}

/* The size of a feature that is too far from its usual values to be a reading, or 0. */
static double members_overrange(const Members *s, const double *row)
{
    for (ptrdiff_t j = 1; j < s->bank.n; j++) {
        const Feature *f = s->features + j;
        const int far = fabs(s->inputs[j] - f->centre) > OVERRANGE * sqrt(f->variance);
        if (far && fabs(row[j]) > OVERRANGE_SIZE * fabs(f->last)) return fabs(row[j]);
    }
    return 0;
}

RARE void forget_feature(Members *s, ptrdiff_t j, double origin)
{
    Bank *bank = &s->bank;
    s->features[j] = (Feature){.origin = origin, .last = origin, .variance = 1};
    memset(bank->upper + triangle(j - 1), 0, j * sizeof(Lanes));
    for (ptrdiff_t k = j + 1; k < bank->n; k++) EACH_LANE bank->upper[triangle(k - 1) + j][l] = 0;
    EACH_LANE bank->diagonal[j][l] = PRIOR[l], bank->target[j][l] = 0;
    s->inputs[j] = 0, s->newly_moved = 1;
}

INLINE void track_features(Members *s, const double *row)
{
    for (ptrdiff_t j = 1; j < s->bank.n; j++) {
        Feature *f = s->features + j;
        if (row[j] == f->last) continue;
        if (f->moves <= MOVES_TO_SCALE && FALSE_UNIT * fabs(row[j] - f->last) < f->unit) {
            forget_feature(s, j, row[j]);
            continue;
        }
        f->last = row[j];
        if (f->unit == 0) {
            f->unit = fabs(row[j] - f->origin);
            s->inputs[j] = standardised(f, row[j]);
        }
        /* The tests spare most rows a root and a division. */
        double deviation = s->inputs[j] - f->centre, rate = USUAL_RATE;
        if (deviation * deviation > ERROR_CAP * ERROR_CAP * f->variance)
            deviation = limit(deviation, ERROR_CAP * sqrt(f->variance));
        if (++f->moves < 1 / USUAL_RATE) rate = greater(rate, 1 / (f->moves + 1));
        f->variance = greater(f->variance + rate * (deviation * deviation - f->variance), TINY);
        f->centre += rate * deviation;
    }
    if (s->newly_moved) bank_solve(&s->bank, s->inputs, 0);
}

/* Give every `stride`th feature from `first` on what it loses of its prior in one round, of which
 * `first` - 1 rows are still to come. */
RARE void members_top_up(Members *s, ptrdiff_t first, ptrdiff_t stride)
{
    Bank *bank = &s->bank;
    Lanes left, aims, weights;
    memcpy(left, s->priors->prior_left, sizeof left);
    for (ptrdiff_t row = 1; row < first; row++) EACH_LANE left[l] *= FORGETTING[l];
    memset(s->inputs, 0, bank->n * sizeof(double));
    for (ptrdiff_t j = first; j < bank->n; j += stride) {
        s->inputs[j] = 1;
        bank_solve(bank, s->inputs, j);
        EACH_VECTOR {
            Vector slope = ZERO;
            for (ptrdiff_t k = j; k < bank->n; k++)
                slope += AT(bank->p[k] + l) * AT(bank->target[k] + l);
            AT(aims + l) = AT(AIM + l) * slope;
            AT(weights + l) = (1 - AT(left + l)) * AT(PRIOR + l) * s->features[j].variance;
        }
        bank_update(bank, s->inputs, j, aims, weights);
        s->inputs[j] = 0;
    }
}

/* A narrow model tops up in a round's last row, and a wide one a few features in each. */
INLINE void top_up_when_due(Members *s)
{
    const ptrdiff_t n = s->bank.n;
    const double round = clamp(n, MEMBER_TOP_UP_LEAST, MEMBER_TOP_UP_MOST);
    const ptrdiff_t turns = n > MEMBER_TOP_UP_AT_ONCE ? (ptrdiff_t)round : 1;
    const ptrdiff_t to_come = (ptrdiff_t)clamp(round - ++s->priors->since_top_up, 0, round);
    if (to_come < turns) members_top_up(s, 1 + to_come, turns);
    if (to_come) return;
    EACH_LANE s->priors->prior_left[l] = 1;
    s->priors->since_top_up = 0;
}

/* Learn the row just solved. `scale` is the expected error, or inf while that is unknown.
 * `jumped` lets every level start afresh, which spares the slopes. */
INLINE void members_learn(Members *s, const double *row, double y, double weight,
                          double sharpness, double scale, int jumped)
{
    Bank *bank = &s->bank;
    const double *loss = s->losses->loss[STEADY];
    const double unit = dot(s->weights[STEADY], loss, LANES) / scale * sharpness;
    const double precision = weight * sharpness * sharpness;
    track_features(s, row);
    const double jump = jumped ? JUMP_DRIFT : 0, per_weight = 1 / weight;
    Lanes targets, weights;
    EACH_VECTOR {
        /* Large errors and great leverage count for less, but a level that is meant to
         * follow the target follows it all the same. */
        const Vector leverage = AT(s->leverages + l), level = AT(bank->diagonal[0] + l);
        const Vector z = each_limit((y - AT(s->means + l)) * unit / AT(loss + l), HUGE_FACTOR);
        const Vector knee = square(ERROR_KNEE) * (1 + leverage);
        const Vector unrest = each_root(each_root(1 + z * z / knee));
        /* A level that drifts by more than the noise is meant to follow the target. */
        const Vector follows = each_over(AT(DRIFT + l), 1);
        const Vector drift = AT(DRIFT + l) * (1 + follows * (unrest - 1)) + jump * unrest;
        AT(bank->diagonal[0] + l) = level / (1 + level * (drift * per_weight));
        AT(weights + l) =
            precision * MEMBER_LEVERAGE_KNEE / (unrest * (MEMBER_LEVERAGE_KNEE + leverage));
        AT(targets + l) = ZERO + y;
    }
    bank_update(bank, s->inputs, 0, targets, weights);
    for (ptrdiff_t j = 0; j < bank->n; j++)
        EACH_VECTOR AT(bank->diagonal[j] + l) *= AT(FORGETTING + l);
    EACH_LANE {
        bank->diagonal[0][l] = greater(bank->diagonal[0][l], TINY);
        s->priors->prior_left[l] *= FORGETTING[l];
    }
    top_up_when_due(s);
}

/* Score the row just solved by absolute error, in units of `unit`. */
INLINE void members_score(Members *s, double y, double unit, double count)
{
    Lanes errors;
    EACH_VECTOR AT(errors + l) = each_least(each_size(y - AT(s->means + l)) / unit, HUGE_INPUT);
    const double best = least_of(errors), shared = lesser(best, ERROR_CAP) + LOSS_FLOOR;
    EACH_VECTOR AT(errors + l) = shared + each_least(AT(errors + l) - best, ERROR_CAP);
    UNROLL for (int b = 0; b < BLENDS; b++) {
        double *loss = s->losses->loss[b];
        const double rate = greater(LOSS_RATE[b], 1 / (count + CORRECTION_PRIOR));
        EACH_VECTOR AT(loss + l) += rate * (AT(errors + l) - AT(loss + l));
    }
}
