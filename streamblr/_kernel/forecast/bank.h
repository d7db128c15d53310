/* One forecast from a bank's members, on the scales of the target and of its log. */
#pragma once
#include "kalman.h"

static void judge_filters(const KalmanBank *b, int is_sparse, double *merits)
{
    const BankScores *s = b->scores;
    const double horizons = lesser(s->scored / (BANK_COPIES - 1), LASTING_ROWS) / b->horizon;
    /* An absolute error would favour the median, which for a sparse series is 0. */
    const double power = is_sparse ? 0 : BANK_LOSS_POWER * pow(horizons, BANK_LOSS_GROWTH);
    for (int scale = 0; scale <= b->has_logs; scale++, merits += BANK_MEMBERS)
        EACH_FILTER
            merits[m] = -EVIDENCE_POWER * s->cost[scale][m] / 2 -
                        power * log(s->loss[scale][m] + 1e-12);
}

/* Each scale's weights sum to 1. Returns the share of the log's. */
static double weigh_filters(const KalmanBank *b, const BankChoice *choice, PerMember *weights)
{
    double best = -DBL_MAX, sums[BANK_SCALES] = {0};
    judge_filters(b, choice->is_sparse, (double *)weights);
    for (int scale = 0; scale <= b->has_logs; scale++)
        EACH_FILTER best = greater(best, weights[scale][m] += choice->log_priors[m]);
    for (int scale = 0; scale <= b->has_logs; scale++) {
        EACH_FILTER sums[scale] += weights[scale][m] = exp(greater(weights[scale][m] - best, -600));
        EACH_FILTER weights[scale][m] /= sums[scale];
    }
    return sums[1] / (sums[0] + sums[1]);
}

typedef struct {
    double mean, deviation;
} Mixture;

/* After `kalman_variance`, whose row it uses. */
static Mixture mix_filters(const KalmanBank *b, int scale, const double *weights,
                           const double *variance)
{
    const PerMember *row = (const PerMember *)b->work, *coefficients = means_of(b, 0, scale);
    const double *noise = b->scores->noise[scale], *recent = b->scores->recent_noise[scale];
    PerMember means = {0}, squares;
    for (ptrdiff_t i = 0; i < b->terms; i++) EACH_FILTER means[m] += coefficients[i][m] * row[i][m];
    const double mean = dot(means, weights, BANK_MEMBERS);
    EACH_FILTER squares[m] = variance[m] * (noise[m] + recent[m]) / 2 + square(means[m] - mean);
    return (Mixture){mean, sqrt(dot(squares, weights, BANK_MEMBERS))};
}

INLINE double part_of_term(const KalmanBank *b, int scale, ptrdiff_t i, const double *weights)
{
    PerMember parts;
    EACH_FILTER parts[m] = means_of(b, 0, scale)[i][m] * b->work[BANK_MEMBERS * i + m];
    return dot(parts, weights, BANK_MEMBERS);
}

/* What the factors add to the level is shared out by their logs. */
static void find_parts(const KalmanBank *b, const PerMember *weights, double log_share,
                       double log_mean, double unit, double *parts)
{
    for (ptrdiff_t i = 0; i < b->terms; i++)
        parts[i] = unit * (1 - log_share) * part_of_term(b, 0, i, weights[0]);
    if (!log_share) return;
    const double level = limit(part_of_term(b, 1, LEVEL_TERM, weights[1]), LARGEST_LOG);
    const double rest = log_mean - level, per_log = exp(level) * (rest ? expm1(rest) / rest : 1);
    parts[LEVEL_TERM] += unit * log_share * expm1(level);
    for (ptrdiff_t i = 1; i < b->terms; i++)
        parts[i] += unit * log_share * per_log * part_of_term(b, 1, i, weights[1]);
}

/* The two scales' quantiles are averaged. */
static void kalman_forecast(const KalmanBank *b, const BankChoice *choice, ptrdiff_t first,
                          ptrdiff_t count, const double *x, double *quantiles, double *parts)
{
    PerMember weights[BANK_SCALES], variance;
    double log_share = weigh_filters(b, choice, weights), scores[KNOTS];
    if (log_share < LEAST_LOG_SHARE) log_share = 0;
    const double df = lesser(b->scores->seen - 2, BANK_MOST_DF);
    for (int k = 0; k < KNOTS; k++) {
        const double score = KNOT_REACH * (2.0 * k / (KNOTS - 1) - 1);
        scores[k] = BANK_NARROWING * score * (1 + (square(score) + 1) / (4 * df));
    }
    Reach reach = {0};
    EACH_FILTER reach.echo[m] = 1;
    for (ptrdiff_t lead = 1; lead < first; lead++) reach_further(b, &reach);
    for (ptrdiff_t i = 0; i < count; i++, x += b->terms - MOVING_TERMS, quantiles += KNOTS) {
        reach_further(b, &reach);
        kalman_variance(b, &reach, (double)(first + i), x, variance);
        const Mixture plain = mix_filters(b, 0, weights[0], variance);
        const Mixture logs = log_share ? mix_filters(b, 1, weights[1], variance) : (Mixture){0};
        const double log_mean = limit(logs.mean, LARGEST_LOG);
        /* No member foresees what a history much shorter than the lead has not shown. */
        const double unseen = lesser((first + i) / b->scores->seen, MOST_UNSEEN);
        const double widening = sqrt(1 + UNSEEN_SHARE * square(unseen));
        for (int k = 0; k < KNOTS; k++) {
            double value = plain.mean + widening * plain.deviation * scores[k];
            const double growth = lesser(widening * logs.deviation * scores[k], WIDEST_GROWTH);
            if (log_share) value += log_share * (expm1(log_mean + growth) - value);
            quantiles[k] = limit(choice->centre + choice->unit * value, LARGEST);
        }
        if (parts) find_parts(b, weights, log_share, log_mean, choice->unit, parts + i * b->terms);
    }
}
