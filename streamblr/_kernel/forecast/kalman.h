/* A bank of Kalman filters over the same terms: regressions whose coefficients drift. Each member
 * has its own prior and drift for each term. The members lie side by side, so that every loop
 * below is over them.
 *
 * The first three terms move by themselves:  level += slope,  slope *= damping,  echo *= fading.
 * Variances are relative to each member's unknown scale, so the target and its log share them.
 */
#pragma once
#include "constants.h"
#include "linalg/running.h"
#include "series.h"

/* The target has been scaled to about 1. */
INLINE double floored(double variance) { return variance + square(RELATIVE_RESOLUTION); }

#define EACH_FILTER for (int m = 0; m < BANK_MEMBERS; m++)
typedef double PerMember[BANK_MEMBERS];
enum { LEVEL_TERM, SLOPE_TERM, ECHO_TERM };

/* The lower triangle, by rows. */
INLINE double *covariance_of(const KalmanBank *b, ptrdiff_t i, ptrdiff_t j)
{
    return b->covariance + BANK_MEMBERS * (i > j ? triangle(i) + j : triangle(j) + i);
}

/* Copy 0 is the present, and the others are earlier ones that have learned nothing since. */
INLINE PerMember *means_of(const KalmanBank *b, int copy, int scale)
{
    return (PerMember *)b->means + (BANK_SCALES * copy + scale) * b->terms;
}

INLINE double term_of(const double *x, ptrdiff_t i)
{
    return i < MOVING_TERMS ? i != SLOPE_TERM : x[i - MOVING_TERMS];
}

static void kalman_advance(KalmanBank *b)
{
    const double *damping = b->damping, *fading = b->fading;
    double *both = covariance_of(b, LEVEL_TERM, SLOPE_TERM), *slope = covariance_of(b, 1, 1);
    EACH_FILTER {
        slope[m] *= damping[m] * damping[m];
        b->covariance[m] += 2 * damping[m] * both[m] + slope[m];
        both[m] = damping[m] * both[m] + slope[m];
        covariance_of(b, ECHO_TERM, ECHO_TERM)[m] *= fading[m];
    }
    for (ptrdiff_t j = ECHO_TERM; j < b->terms; j++) {
        double *level = covariance_of(b, j, LEVEL_TERM), *trend = covariance_of(b, j, SLOPE_TERM);
        EACH_FILTER level[m] += trend[m] = flushed(trend[m] * damping[m]);
    }
    for (ptrdiff_t j = 0; j < b->terms; j++) {
        double *echo = covariance_of(b, j, ECHO_TERM);
        EACH_FILTER echo[m] = flushed(echo[m] * fading[m]);
    }
    for (ptrdiff_t j = 0; j < b->terms; j++)
        add_scaled(covariance_of(b, j, j), 1, b->drift + BANK_MEMBERS * j, BANK_MEMBERS);
    for (int k = 0; k < BANK_SCALES * BANK_COPIES; k++) {
        PerMember *mean = means_of(b, 0, k);
        EACH_FILTER {
            mean[LEVEL_TERM][m] += mean[SLOPE_TERM][m] = flushed(mean[SLOPE_TERM][m] * damping[m]);
            mean[ECHO_TERM][m] = flushed(mean[ECHO_TERM][m] * fading[m]);
        }
    }
}

INLINE void kalman_expect(const KalmanBank *b, int copy, int scale, const double *x,
                          double *__restrict out)
{
    const PerMember *mean = means_of(b, copy, scale);
    EACH_FILTER out[m] = mean[LEVEL_TERM][m] + mean[ECHO_TERM][m];
    for (ptrdiff_t i = MOVING_TERMS; i < b->terms; i++)
        if (x[i - MOVING_TERMS]) add_scaled(out, x[i - MOVING_TERMS], mean[i], BANK_MEMBERS);
}

/* exp(a) to three digits, in a form that vectorises. */
INLINE double rough_exp(double a)
{
    a = limit(a, 30) / 64, a = 1 + a * (1 + a * (0.5 + a * (1 / 6.0 + a / 24)));
    return square(square(square(square(square(square(a))))));
}

/* The errors of the earlier copies, whose leads spread over the horizon. */
static void score_ahead(KalmanBank *b, const double *x, const double y[BANK_SCALES])
{
    BankScores *s = b->scores;
    const double level = b->has_logs ? exp(y[1]) : 0;
    PerMember expected;
    for (int copy = 1; copy <= s->copies && copy < BANK_COPIES; copy++) {
        const double rate = 1 / lesser(++s->scored, (BANK_COPIES - 1) * LASTING_ROWS);
        for (int scale = 0; scale <= b->has_logs; scale++) {
            kalman_expect(b, copy, scale, x, expected);
            if (scale) EACH_FILTER expected[m] = y[0] + level * (rough_exp(expected[m] - y[1]) - 1);
            EACH_FILTER s->loss[scale][m] += rate * (fabs(expected[m] - y[0]) - s->loss[scale][m]);
        }
    }
}

/* Adds to the evidence and the noise. A wild error is cut down, unless the member has no noise. */
INLINE void score_next(KalmanBank *b, int scale, double y, int is_marked, const double *variance,
                       double *error)
{
    BankScores *s = b->scores;
    const double seen = s->seen, tails = b->is_robust ? lesser(seen - 1, 5) : 1e6;
    const double widest = b->is_robust && seen > 8 ? square(ERROR_KNEE) * (1 + 20 / seen) : 1e100;
    const double quick = 1 / lesser(seen, QUICK_NOISE_STEPS), slow = greater(1 / seen, RECENT_RATE);
    double *noise = s->noise[scale], *recent = s->recent_noise[scale];
    PerMember size, cost;
    EACH_FILTER size[m] = square(error[m]) / variance[m];
    if (b->is_robust && seen >= 2) {
        /* One log gives Student's t. Its first steps count as if their tails were lighter. */
        EACH_FILTER {
            const double usual = floored(noise[m]);
            const double far = lesser(1 + size[m] / (tails * usual * (1 - tails / 20)), 1e20);
            cost[m] = variance[m] * usual * square(far) * (tails > 2 ? square(far) : 1) *
                      (tails > 4 ? square(far) : 1);
        }
        const double kept = 1 - 1 / LASTING_ROWS;
        EACH_FILTER s->cost[scale][m] = kept * s->cost[scale][m] + log(cost[m]) + 2 * scale * y;
    } else if (!b->is_robust && !scale) {
        const double rate = 1 / lesser(seen, LASTING_ROWS), rows = 1 / rate;
        EACH_FILTER {
            s->cost[1][m] += rate * (log(variance[m]) - s->cost[1][m]);
            s->noise[1][m] += rate * (size[m] - s->noise[1][m]);
            s->cost[0][m] = rows * (s->cost[1][m] + log(floored(s->noise[1][m])));
        }
    }
    EACH_FILTER {
        const double most = widest * floored(noise[m]);
        if (size[m] > most) {
            if (!is_marked) error[m] *= pow(most / size[m], sqrt(b->noise[m]) / 2);
            size[m] = most * (1 + log(size[m] / most));
        }
    }
    EACH_FILTER {
        noise[m] = flushed(noise[m] + slow * (size[m] - noise[m]));
        recent[m] = flushed(recent[m] + quick * (size[m] - recent[m]));
    }
}

INLINE void subtract_products(double *__restrict out, const double *a, const double *b)
{
    for (int m = 0; m < BANK_MEMBERS; m += WIDTH) AT(out + m) -= AT(a + m) * AT(b + m);
}

static void kalman_update(KalmanBank *b, const double *x, const double y[BANK_SCALES])
{
    PerMember *gain = (PerMember *)b->work, variance, error;
    int is_marked = 0;
    for (ptrdiff_t i = b->marks[0]; i < b->marks[1]; i++) is_marked |= x[i] != 0;
    memcpy(variance, b->noise, sizeof variance);
    for (ptrdiff_t i = 0; i < b->terms; i++) {
        const PerMember *row = (const PerMember *)covariance_of(b, i, 0);
        const double term = term_of(x, i);
        EACH_FILTER error[m] = term * row[i][m];
        for (ptrdiff_t j = 0; j < i; j++) {
            const double other = term_of(x, j);
            if (other) add_scaled(error, other, row[j], BANK_MEMBERS);
            if (term) add_scaled(gain[j], term, row[j], BANK_MEMBERS);
        }
        memcpy(gain[i], error, sizeof error);
    }
    for (ptrdiff_t i = 0; i < b->terms; i++)
        add_scaled(variance, term_of(x, i), gain[i], BANK_MEMBERS);
    EACH_FILTER variance[m] = greater(variance[m], b->noise[m]);
    for (int scale = 0; scale <= b->has_logs; scale++) {
        kalman_expect(b, 0, scale, x, error);
        EACH_FILTER error[m] = y[scale] - error[m];
        if (b->scores->seen) score_next(b, scale, y[scale], is_marked, variance, error);
        EACH_FILTER error[m] /= variance[m];
        for (ptrdiff_t i = 0; i < b->terms; i++)
            EACH_FILTER means_of(b, 0, scale)[i][m] += gain[i][m] * error[m];
    }
    EACH_FILTER variance[m] = 1 / variance[m];
    for (ptrdiff_t i = 0; i < b->terms; i++) {
        PerMember *row = (PerMember *)covariance_of(b, i, 0);
        EACH_FILTER error[m] = gain[i][m] * variance[m];
        for (ptrdiff_t j = 0; j <= i; j++) subtract_products(row[j], error, gain[j]);
    }
    b->scores->seen++;
}

static void kalman_learn(KalmanBank *b, ptrdiff_t count, const double *x, const double *y)
{
    BankScores *s = b->scores;
    const int64_t apart = (b->horizon + BANK_COPIES - 2) / (BANK_COPIES - 1);
    for (; count--; x += b->terms - MOVING_TERMS, y += BANK_SCALES) {
        if (as_index(s->steps++) % apart == 0 && s->seen >= 3) {
            const int oldest = 1 + as_index(s->copies++) % (BANK_COPIES - 1);
            memcpy(means_of(b, oldest, 0), b->means, BANK_SCALES * b->terms * sizeof(PerMember));
        }
        kalman_advance(b);
        if (isnan(y[0])) continue;
        score_ahead(b, x, y);
        kalman_update(b, x, y);
    }
}

/* What the moving terms' present values are multiplied by at some lead, and what they have drifted
 * by then. */
typedef struct {
    PerMember slope, echo, drifted;
} Reach;

INLINE void reach_further(const KalmanBank *b, Reach *r)
{
    const PerMember *drift = (const PerMember *)b->drift;
    EACH_FILTER {
        r->drifted[m] += drift[LEVEL_TERM][m] + drift[SLOPE_TERM][m] * square(r->slope[m]) +
                         drift[ECHO_TERM][m] * square(r->echo[m]);
        r->slope[m] = b->damping[m] * (1 + r->slope[m]);
        r->echo[m] = flushed(r->echo[m] * b->fading[m]);
    }
}

/* Each member's variance at a lead, over its noise. `row` has each term's multiplier. */
static void kalman_variance(const KalmanBank *b, const Reach *reach, double lead, const double *x,
                            double *variance)
{
    PerMember *row = (PerMember *)b->work, sum;
    for (ptrdiff_t i = 0; i < b->terms; i++) EACH_FILTER row[i][m] = term_of(x, i);
    memcpy(row[SLOPE_TERM], reach->slope, sizeof(PerMember));
    memcpy(row[ECHO_TERM], reach->echo, sizeof(PerMember));
    PerMember all = {0};
    for (ptrdiff_t i = 0; i < b->terms; i++) {
        const PerMember *covariances = (const PerMember *)covariance_of(b, i, 0);
        const double steps = i < MOVING_TERMS ? 0 : lead;
        if (steps && !term_of(x, i)) continue;
        EACH_FILTER
            sum[m] = (covariances[i][m] + steps * b->drift[BANK_MEMBERS * i + m]) * row[i][m] / 2;
        for (ptrdiff_t j = 0; j < i; j++) EACH_FILTER sum[m] += covariances[j][m] * row[j][m];
        EACH_FILTER all[m] += 2 * sum[m] * row[i][m];
    }
    EACH_FILTER variance[m] = greater(all[m], 0) + reach->drifted[m] + b->noise[m];
}
