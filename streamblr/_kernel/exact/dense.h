/* The textbook recursion: precision, information and the precision's inverse, downdated by
 * the Sherman-Morrison formula. Symmetric matrices are packed lower triangles.
 *
 * With a flat intercept, rows and targets are measured from the first row (the origin),
 * which makes that row's update exact and keeps large offsets out of the sums.
 * Under drift only the inverse is kept up: it is a Kalman filter's covariance.
 */
#pragma once
#include "linalg/layout.h"

typedef struct {
    ptrdiff_t n;
    double *origin, *target_origin, *coefficients, *information, *precision, *covariance;
    double *drift;                /* each coefficient's variance in one step */
    double *phi, *spread, *check; /* of the last solve: row - origin, and covariance phi */
    double mean, leverage, walk;  /* one step of drift adds `walk` to the leverage */
} Dense;

static Dense dense_lay_out(Layout *layout, ptrdiff_t n)
{
    Dense d = {.n = n};
    d.origin = field(layout, "origin", n);
    d.target_origin = field(layout, "target_origin", 1);
    d.coefficients = field(layout, "mean", n);
    d.information = field(layout, "information", n);
    d.precision = field(layout, "precision", triangle(n));
    d.covariance = field(layout, "covariance", triangle(n));
    d.drift = field(layout, "drift", n);
    d.phi = scratch(layout, n);
    d.spread = scratch(layout, n);
    d.check = scratch(layout, n);
    return d;
}

INLINE double *dense_diagonal(double *matrix, ptrdiff_t i) { return matrix + triangle(i) + i; }

/* out = matrix v */
static void symmetric_product(const double *matrix, const double *v, double *out, ptrdiff_t n)
{
    for (ptrdiff_t i = 0; i < n; matrix += ++i) {
        out[i] = dot(matrix, v, i + 1);
        add_scaled(out, v[i], matrix, i);
    }
}

/* matrix += scale a b', lower triangle */
static void add_outer(double *matrix, double scale, const double *a, const double *b, ptrdiff_t n)
{
    for (ptrdiff_t i = 0; i < n; matrix += ++i) add_scaled(matrix, scale * a[i], b, i + 1);
}

static Status dense_solve(Dense *d, const double *row, int drifts)
{
    const ptrdiff_t n = d->n;
    double gross = 0;
    for (ptrdiff_t i = 0; i < n; i++) {
        d->phi[i] = row[i] - d->origin[i];
        gross += d->phi[i] * d->phi[i] * fabs(*dense_diagonal(d->covariance, i));
    }
    symmetric_product(d->covariance, d->phi, d->spread, n);
    const double leverage = dot(d->phi, d->spread, n);
    d->mean = *d->target_origin + dot(d->phi, d->coefficients, n);
    d->leverage = greater(leverage, 0);
    if (!is_finite(gross) || !is_finite(d->mean)) return TOO_LARGE;
    double doubt = gross * DBL_EPSILON + (d->leverage - leverage);
    d->walk = 0;
    for (ptrdiff_t i = 0; drifts && i < n; i++) d->walk += d->drift[i] * row[i] * row[i];
    if (!drifts) {
        symmetric_product(d->precision, d->spread, d->check, n);
        doubt += fabs(dot(d->spread, d->check, n) - leverage);
    }
    if (!is_finite(d->leverage + d->walk)) return TOO_LARGE;
    return doubt <= DENSE_TOLERANCE * (1 + d->leverage + d->walk) ? OK : LOST_DIGITS;
}

/* Let the coefficients walk for some steps, and bring the last solve up to date. It is they that
 * walk, not their shifted forms: the origin moves the first. */
static void dense_walk(Dense *d, const double *row, double steps)
{
    for (ptrdiff_t i = 0; i < d->n; i++) {
        const double drift = steps * d->drift[i];
        *dense_diagonal(d->covariance, i) += drift;
        d->covariance[triangle(i)] += drift * d->origin[i];
        d->covariance[0] += drift * d->origin[i] * d->origin[i];
        d->spread[i] += drift * row[i];
        d->spread[0] += drift * d->origin[i] * row[i];
    }
    d->leverage += steps * d->walk;
}

/* The first row under a flat intercept fixes the origin and says nothing else. */
static void dense_anchor(Dense *d, const double *row, double y, double weight)
{
    memcpy(d->origin + 1, row + 1, (d->n - 1) * sizeof(double));
    *d->target_origin = y;
    d->precision[0] = weight;
    d->covariance[0] = 1 / weight;
}

/* Learn the row just solved. Returns the gain in the residual sum of squares. */
static double dense_update(Dense *d, double y, double weight, int drifts)
{
    const ptrdiff_t n = d->n;
    if (weight == 0) return 0;
    if (!drifts) {
        add_outer(d->precision, weight, d->phi, d->phi, n);
        add_scaled(d->information, weight * (y - *d->target_origin), d->phi, n);
    }
    const double variance = 1 / weight + d->leverage, error = y - d->mean;
    double *gain = d->spread;
    for (ptrdiff_t i = 0; i < n; i++) gain[i] /= variance;
    add_scaled(d->coefficients, error, gain, n);
    add_outer(d->covariance, -variance, gain, gain, n);
    if (variance * weight > GENTLE_GROWTH) {
        /* Joseph's form in O(n^2): restore covariance phi = gain / weight. */
        double *miss = d->check;
        symmetric_product(d->covariance, d->phi, miss, n);
        add_scaled(miss, -1 / weight, gain, n);
        add_scaled(miss, -dot(miss, d->phi, n) / 2, gain, n);
        add_outer(d->covariance, -1, miss, gain, n);
        add_outer(d->covariance, -1, gain, miss, n);
    }
    return error / variance * error;
}
