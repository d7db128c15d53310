/* A band of neighbouring leads, and its regressions. Nothing is fed back: each is learned from a
 * step and from the origin that lay a lead before it.
 *
 *   blend  = simple forecasts, weighted by their mean errors
 *   median = blend + a ridge regression of its error on all terms, weighted likewise
 *   spread = a ridge regression of the median's absolute error, for each side
 *   quantiles = median + spread * the quantiles of past errors over their spreads
 */
#pragma once
#include "linalg/ridges.h"
#include "shape.h"
#include "terms.h"

/* What a band forecasts by. Its errors are those of the snapshot that the origin had, so that
 * none is flattered by what was learned on the way. */
typedef struct {
    double simple_weight[SIMPLE], fit_weight;
    double coefficients[FIT_TERMS], spread[SPREAD_TERMS];
    double knots[KNOTS];
} Snapshot;
MEMBERS(Snapshot, simple_weight, fit_weight, coefficients, spread, knots);

typedef struct {
    double count, log_width;
    double simple_error[SIMPLE], recent_error[SIMPLE];
    double fit_error[2]; /* of the corrected blend, and of the plain one */
    double error_size[ERROR_SPANS];
    double shape[SHAPE_BINS];
} BandScores;
MEMBERS(BandScores, count, simple_error, recent_error, fit_error, error_size, shape, log_width);

typedef struct {
    int index;
    int64_t first, last, period; /* its leads, and the steps between its snapshots */
    double middle, cycle, overlap;
    BandScores *scores, *nearest; /* its own, and those of the first band */
    Snapshot *snapshots;
    const Ridges *fits, *spreads;
    const ShapeTables *tables;
} Band;

typedef struct {
    Outlook outlook;
    double row[FIT_TERMS], blend, corrected, median, range, growth;
    double size, spread_row[SPREAD_TERMS], expected; /* the usual error, and the prior's spread */
    double spread[2];                                /* below and above, over `size` */
} BandForecast;

INLINE Snapshot *snapshot_at(const Band *b, int64_t step)
{
    return b->snapshots + wrapped(step / b->period, SNAPSHOTS);
}

/* The band's errors as the origin knows them, or what is to be feared while it has few. */
static void band_error_sizes(const Band *b, const Origin *o, double sizes[ERROR_SPANS])
{
    const double level = fabs(o->value), seen = b->scores->count;
    const double unseen = UNSEEN_MOVE * (level ? level : 1) / square(square(greater(o->count, 1)));
    double share = 0, feared = 0;
    if (seen < ERROR_CYCLES * b->cycle) {
        const double move = o->move_size[MOVES - 1], growth = pow(b->middle, UNSEEN_GROWTH);
        feared = (move ? move * (1 + 4 / o->count) : unseen) * growth;
        /* Once a whole cycle has shown the range, that bounds it. */
        if (move && o->compared) feared = lesser(feared, UNSEEN_RANGE * (o->high - o->low));
        share = square(b->middle / (b->middle + seen)) * (1 - seen / (ERROR_CYCLES * b->cycle));
    }
    for (int k = 0; k < ERROR_SPANS; k++)
        sizes[k] = b->scores->error_size[k] + share * (feared - b->scores->error_size[k]);
    sizes[0] = greater(sizes[0], greater(RELATIVE_RESOLUTION * level, TINY_SCALE));
}

/* A band's forecast has three stages, which start from the outlook that `f` has been given. */
INLINE void band_median(const Snapshot *s, const Origin *o, BandForecast *f)
{
    const double *terms = f->outlook.terms;
    /* Sums of differences, so that a constant stream is forecast exactly. */
    for (int k = 0; k < SIMPLE; k++) f->row[k] = terms[k] - o->value;
    f->blend = o->value + dot(f->row, s->simple_weight, SIMPLE);
    for (int k = 0; k < FIT_TERMS; k++) f->row[k] = terms[k] - (k < FORECAST_TERMS ? f->blend : 0);
    const double correction = dot(f->row, s->coefficients, FIT_TERMS);
    f->corrected = f->blend + correction;
    f->median = f->blend + s->fit_weight * correction;
}

static void band_spread_terms(const Band *b, const Snapshot *s, const Origin *o, double lead,
                              BandForecast *f)
{
    const double *terms = f->outlook.terms, *error_size = o->error_size[b->index];
    double distances[SIMPLE];
    for (int k = 0; k < SIMPLE; k++) distances[k] = fabs(terms[k] - f->median);
    const double disagreement = dot(distances, s->simple_weight, SIMPLE);
    spread_terms(o, &f->outlook, error_size, f->median, disagreement, f->spread_row);
    /* Within a band, the spread grows as the fourth root of the lead. */
    f->growth = sqrt(sqrt(lead / b->middle));
    f->range = o->high - o->low;
    f->size = error_size[0];
}

INLINE void band_spread(const Snapshot *s, BandForecast *f)
{
    double *row = f->spread_row;
    for (int k = 0; k < SIZE_TERMS; k++) row[k] *= f->growth;
    f->expected = dot(row, SPREAD_AIMS, SIZE_TERMS);
    const double both = f->expected + dot(row, s->spread, SIZE_TERMS);
    const double lean = dot(row, s->spread + SIZE_TERMS, SIDE_TERMS);
    f->spread[0] = greater(both - lean, LEAST_SPREAD * f->expected);
    f->spread[1] = greater(both + lean, LEAST_SPREAD * f->expected);
}

static void add_quantiles(const Snapshot *s, const BandForecast *f, double share, double *quantiles)
{
    const double below = f->size * f->spread[0], above = f->size * f->spread[1];
    const double most = greater(TAIL_RANGES * f->range, TAIL_SPREADS * greater(below, above));
    for (int k = 0; k < KNOTS; k++)
        quantiles[k] +=
            share * (f->median + limit(s->knots[k] * (s->knots[k] > 0 ? above : below), most));
}

/* Neighbouring rows say much the same, so a regression loses next to nothing by taking two rows in
 * five, each for more. Returns the multiple of this row's weight. */
INLINE double thinning(const Band *b)
{
    /* With a rational share, some times of the day would never have their turn. */
    const double turns = b->scores->count * (sqrt(2.0) - 1);
    return turns - floor(turns) < 0.4 ? 2.5 : 0;
}

static void learn_median(const Band *b, BandForecast *f, double y)
{
    BandScores *scores = b->scores;
    const double span = LOSS_CYCLES * b->cycle;
    /* A profile's errors in the first cycle, when it knew nothing, must not count for weeks. */
    const double haste = clamp(scores->count / b->cycle / FEW_CYCLES, 1, 2);
    const double rate = rate_of(span, scores->count / haste);
    const double recent_rate = rate_of(FEW_CYCLES * b->cycle, scores->count);
    for (int k = 0; k < SIMPLE; k++) {
        const double miss = fabs(y - f->outlook.terms[k]);
        follow_at(scores->simple_error + k, miss, rate);
        follow_at(scores->recent_error + k, miss, recent_rate);
    }
    follow_at(scores->fit_error, fabs(y - f->corrected), rate);
    follow_at(scores->fit_error + 1, fabs(y - f->blend), rate);
    if (!thinning(b)) return;
    /* The first move of a stream that stood still must not count for all later rows. */
    const double error = fabs(y - f->median), unit = greater(f->size, scores->error_size[0]);
    double largest = 0;
    for (int k = 0; k < FIT_TERMS; k++) largest = greater(largest, fabs(f->row[k]));
    const double per_unit = 1 / greater(unit, 1e-6 * largest);
    for (int k = 0; k < FIT_TERMS; k++) f->row[k] *= per_unit;
    /* A row's weight is the inverse of an error beyond the usual one, which fits the median. */
    const double weight = thinning(b) * b->overlap / greater(error * per_unit, 1);
    ridge_learn(b->fits, FIT_TERMS, b->index, f->row, (y - f->blend) * per_unit, weight);
}

/* So many errors in a row are worth one. They overlap as far as they exceed one step's. */
static double run_of(const Band *b)
{
    const double share = ratio_of(b->nearest->error_size[0], b->scores->error_size[0], 1);
    return 1 + (b->middle - 1) * (1 - square(share));
}

/* Errors shrink while the seasons first show, and a young band takes that for a law. Its misses
 * widen it again, long before it has unlearned that. */
static void learn_width(const Band *b, const Snapshot *s, double standardised)
{
    const int k = (int)(KNOTS / 2 * WIDTH_SCORE / KNOT_REACH);
    const int missed =
        standardised < s->knots[KNOTS / 2 - k] || standardised > s->knots[KNOTS / 2 + k];
    const double excess = missed - WIDTH_TOLERANCE * 2 * b->tables->chance[KNOTS / 2 - k];
    const double rows = b->scores->count + PROFILE_CYCLES * b->cycle;
    const double gain = WIDENING_GAIN / rows / sqrt(run_of(b));
    b->scores->log_width = clamp(b->scores->log_width + gain * excess, 0, 1);
}

static void learn_spread(const Band *b, const Snapshot *s, BandForecast *f, double y)
{
    /* An error that has swollen the usual one must not also be taken for a heavy tail. */
    const double error = (y - f->median) / greater(f->size, b->scores->error_size[0]);
    const double spread = f->spread[error > 0];
    double *row = f->spread_row;
    for (int k = 0; k < SIDE_TERMS; k++) row[SIZE_TERMS + k] = sign_of(error) * row[k];
    const double size = lesser(fabs(error), SPREAD_CAP * greater(spread, 1));
    const double weight = 1 / sqrt(b->middle) / square((spread + f->expected) / 2 + LEAST_SPREAD);
    if (thinning(b))
        ridge_learn(b->spreads, SPREAD_TERMS, b->index, row, size - f->expected,
                    thinning(b) * weight);
    learn_width(b, s, error / spread);
    /* Steps that can hardly err, such as a solar array's nights, say little of the others. */
    b->scores->shape[bin_of(error / spread)] +=
        lesser((f->spread[0] + f->spread[1]) / 2, ERROR_KNEE);
}

static void band_forget(const Band *b)
{
    const double cycles = TOP_UP_ROWS / b->cycle;
    const int64_t turn = as_index(b->scores->count) / TOP_UP_ROWS;
    ridge_forget(b->fits, b->index, cycles / BAND_MEMORY, FIT_PRIOR, turn);
    ridge_forget(b->spreads, b->index, cycles / BAND_MEMORY, PRIOR_ERRORS, turn);
    /* A young band's errors count in proportion to its age at the time, as the first mislead. */
    const double share = greater(cycles / BAND_MEMORY, 1.0 / (turn + 1));
    double *shape = b->scores->shape;
    for (int k = 0; k < SHAPE_BINS; k++) shape[k] = flushed(shape[k] * (1 - share));
}

static void band_learn(const Band *b, const Snapshot *s, BandForecast *f, double y)
{
    BandScores *scores = b->scores;
    const double spans[] = {ERROR_CYCLES * b->cycle, b->cycle, greater(b->cycle / 4, 3)};
    scores->count++;
    /* The first errors, from before any season showed, fade sooner than in a plain mean. */
    for (int k = 0; k < ERROR_SPANS; k++)
        follow(scores->error_size + k, fabs(y - f->median), spans[k], scores->count / YOUTH);
    learn_median(b, f, y);
    learn_spread(b, s, f, y);
    if (as_index(scores->count) % TOP_UP_ROWS == 0) band_forget(b);
}

/* Multiplies each weight by its loss to the power of minus `power`, and has them sum to 1. */
INLINE void weigh_by_loss(const double *losses, int count, int power, double alike, double *weights)
{
    double least = DBL_MAX, sum = 0;
    for (int k = 0; k < count; k++) least = lesser(least, losses[k] + TINY_SCALE);
    for (int k = 0; k < count; k++) {
        const double fit = greater((1 + alike) / ((losses[k] + TINY_SCALE) / least + alike), 1e-3);
        UNROLL for (int j = 0; j < power; j++) weights[k] *= fit;
    }
    for (int k = 0; k < count; k++) sum += weights[k];
    for (int k = 0; k < count; k++) weights[k] /= sum;
}

static void take_snapshot(const Band *b, int64_t step)
{
    Snapshot *s = snapshot_at(b, step);
    const BandScores *scores = b->scores;
    const double run = run_of(b);
    const double alike = PRIOR_ERRORS * run / (scores->count + 1);
    for (int k = 0; k < SIMPLE; k++) s->simple_weight[k] = 1;
    weigh_by_loss(scores->simple_error, SIMPLE, LOSS_POWER, alike, s->simple_weight);
    weigh_by_loss(scores->recent_error, SIMPLE, RECENT_LOSS_POWER, alike, s->simple_weight);
    double fit_weights[2] = {1, 1};
    weigh_by_loss(scores->fit_error, 2, LOSS_POWER, alike, fit_weights);
    s->fit_weight = fit_weights[0];
    ridge_mean(b->fits, b->index, s->coefficients);
    ridge_mean(b->spreads, b->index, s->spread);
    find_knots(b->tables, scores->shape, SHAPE_PRIOR * lesser(run, LONGEST_RUN), s->knots);
    const double widening = 1 + UNSURE_WIDENING / (scores->count / b->middle + UNSURE_FEWEST);
    for (int k = 0; k < KNOTS; k++) s->knots[k] *= widening * exp(scores->log_width);
}

static void band_start(const Band *b)
{
    ridge_start(b->fits, b->index, FIT_PRIOR);
    ridge_start(b->spreads, b->index, PRIOR_ERRORS);
    for (int k = 0; k < SNAPSHOTS; k++) take_snapshot(b, k * b->period);
}
