/* The default's forecast of a row that the data do not support: that of a ridge on standardised
 * features, averaged over its strengths by their evidence.
 *
 * Let B be the factor's centred rows, with each column scaled to unit length once the new row has
 * joined it. Lanczos's method turns B'B into a tridiagonal matrix T, starting from the direction
 * that explains most. A strength s then costs one pass over T + s I. The method stops once further
 * directions could add little, and takes their eigenvalues to be equal.
 */
#pragma once
#include "filter.h"
#include "linalg/factor.h"
#include "linalg/running.h"

/* Least squares for one target, and what it makes of the row just solved. */
typedef struct {
    const Factor *factor;
    const double *z; /* the target's column of the factor */
    ptrdiff_t stride;
    double residual, dof;
    double usual_weight; /* 1, unless weights are precisions */
    double leverage;
    int opens;
} Fit;

typedef struct {
    ptrdiff_t steps;
    double diagonal[RIDGE_STEPS], beside[RIDGE_STEPS]; /* T */
    double along[RIDGE_STEPS];                         /* the new row in its basis */
    double pull;                                       /* the length of B'y */
    double columns, rank, trace; /* that have varied, their rank, and the trace outside T */
    double outside;              /* the new row's squared length outside the basis */
    double spread, residual;     /* the targets' sum of squares, and what least squares leaves */
} Krylov;

INLINE size_t shrinkage_spare(ptrdiff_t n) { return (RIDGE_STEPS + 7) * padded(n); }

INLINE double usual_weight(const Model *m, const Factor *f, const NoiseStats *noise)
{
    if (!m->options.precise || !(noise->rows > 0)) return 1;
    if (!m->options.flat) return exp(noise->log_weights / noise->rows);
    return f->diagonal[0] / greater(noise->dof + f->n - *f->free_count, 1);
}

/* out = U' W U v, over the first `rows` rows, and returns v' out. Each strip of U is read the
 * second time while it is still in the nearest cache. All three vectors are padded. */
INLINE double times_gram(const Factor *f, ptrdiff_t rows, const double *weights, const double *v,
                         double *out)
{
    double *upper = f->upper, product = 0;
    const ptrdiff_t n = f->n;
    memset(out, 0, padded(n) * sizeof(double));
    for (ptrdiff_t i = 0; i < rows; i += TILE) {
        Vector sums[TILE] = {0};
        double w[TILE], *u = tile(upper, i, i);
        for (ptrdiff_t j = i; j < n; j += TILE, u += TILE * j)
            UNROLL for (int l = 0; l < TILE; l += WIDTH)
                UNROLL for (int k = 0; k < TILE; k++)
                    sums[k] += AT(u + TILE * k + l) * AT(v + j + l);
        UNROLL for (int k = 0; k < TILE; k++) {
            const double image = v[i + k] + total(sums[k]);
            out[i + k] += w[k] = weights[i + k] * image, product += w[k] * image;
        }
        u = tile(upper, i, i);
        for (ptrdiff_t j = i; j < n; j += TILE, u += TILE * j)
            UNROLL for (int l = 0; l < TILE; l += WIDTH) {
                Vector halves[2] = {AT(out + j + l), ZERO};
                /* The next strip lies just behind this one in each tile column. */
                UNROLL for (int k = l; k < l + WIDTH; k++) PREFETCH_NEAR(u + TILE * (TILE + k));
                UNROLL for (int k = 0; k < TILE; k++) halves[k % 2] += w[k] * AT(u + TILE * k + l);
                AT(out + j + l) = halves[0] + halves[1];
            }
    }
    return product;
}

/* The diagonal of U' W U, and U' w. Only the first `rows` rows count. */
INLINE void sum_columns(const Factor *f, ptrdiff_t rows, const double *weights, const double *w,
                        double *spreads, double *out)
{
    for (ptrdiff_t j = 0; j < f->n; j += TILE) {
        Vector squares[2][TILE / WIDTH] = {0}, sums[2][TILE / WIDTH] = {0};
        for (ptrdiff_t i = 0; i < rows && i <= j; i += TILE) {
            const double *u = tile(f->upper, i, j);
            UNROLL for (int k = 0; k < TILE; k++)
                UNROLL for (int l = 0; l < TILE / WIDTH; l++) {
                    const Vector values = AT(u + TILE * k + WIDTH * l);
                    squares[k % 2][l] += weights[i + k] * values * values;
                    sums[k % 2][l] += w[i + k] * values;
                }
        }
        UNROLL for (int l = 0, at = 0; l < TILE / WIDTH; l++, at += WIDTH) {
            AT(spreads + j + at) = squares[0][l] + squares[1][l] + AT(weights + j + at);
            AT(out + j + at) = sums[0][l] + sums[1][l] + AT(w + j + at);
        }
    }
}

/* Rows count relative to the usual weight. */
static void find_krylov(const Fit *fit, int flat, const double *row, double *spare, Krylov *k)
{
    const Factor *f = fit->factor;
    const double *z = fit->z, per_weight = 1 / fit->usual_weight;
    const ptrdiff_t width = padded(f->n), stride = fit->stride;
    double *weights = spare, *scales = weights + width, *x = scales + width, *u = x + width;
    double *v = u + width, *basis = v + width;
    ptrdiff_t rows = 0;
    k->spread = k->residual = fit->residual * per_weight;
    k->steps = 0, k->rank = 0;
    for (ptrdiff_t i = 0; i < width; i++) {
        weights[i] = i < flat || i >= f->n || f->free[i] ? 0 : f->diagonal[i] * per_weight;
        u[i] = weights[i] ? weights[i] * z[i * stride] : 0;
        if (weights[i]) rows = i + 1, k->rank++, k->spread += u[i] * z[i * stride];
    }
    sum_columns(f, rows, weights, u, scales, basis);
    for (ptrdiff_t j = 0; j < width; j += TILE)
        UNROLL for (int l = 0; l < TILE; l += WIDTH)
            AT(x + j + l) = AT(row + j + l) - (flat ? AT(tile(f->upper, 0, j) + l) : ZERO);
    ptrdiff_t columns = 0;
    const double rounding = RANK_TOLERANCE * RANK_TOLERANCE * per_weight;
    for (ptrdiff_t j = flat; j < f->n; j++) {
        const double joined = scales[j] + x[j] * x[j];
        const int varies = joined > greater(DBL_MIN, rounding * f->squares[j]);
        v[j] = varies ? 1 / sqrt(joined) : 0, columns += varies;
    }
    for (ptrdiff_t j = f->n; j < width; j++) v[j] = x[j] = 0;
    if (flat) v[0] = 0;
    for (ptrdiff_t j = 0; j < width; j += WIDTH) {
        AT(u + j) = AT(scales + j) * AT(v + j), AT(scales + j) = AT(v + j);
        AT(x + j) *= AT(v + j), AT(basis + j) *= AT(v + j);
    }
    k->columns = (double)columns, k->trace = dot(u, scales, width);
    k->rank = lesser(k->rank, k->columns);
    const double whole = k->outside = dot(x, x, width), least = RANK_TOLERANCE * k->trace;
    double length = k->pull = sqrt(dot(basis, basis, width)), pull = length, pivot = 1;
    double unfitted = k->spread - k->residual;
    for (double *q = basis; length > 0 && k->steps < k->rank; q += width) {
        const ptrdiff_t step = k->steps++;
        for (ptrdiff_t j = 0; j < width; j++) q[j] *= 1 / length, v[j] = q[j] * scales[j];
        double *next = q + width;
        const double diagonal = k->diagonal[step] = times_gram(f, rows, weights, v, next);
        k->beside[step] = step ? length : 0, k->along[step] = dot(q, x, width);
        k->trace -= diagonal, k->outside -= square(k->along[step]);
        pull *= step ? length / pivot : 1, pivot = diagonal - square(k->beside[step]) / pivot;
        unfitted -= pull * pull / pivot;
        const int is_enough = unfitted < RIDGE_UNFITTED * k->spread * k->outside / whole;
        if (is_enough || k->steps == RIDGE_STEPS || k->steps == k->rank) break;
        for (ptrdiff_t j = 0; j < width; j++) next[j] *= scales[j];
        for (const double *former = q; former >= basis; former -= width)
            add_scaled(next, -dot(next, former, width), former, width);
        length = sqrt(dot(next, next, width));
        length *= length > least;
    }
    k->outside = greater(k->outside, 0), k->trace = greater(k->trace, 0);
}

/* The mean is a departure from the targets' own, and the leverage lacks the intercept's. `df` is
 * the rows' beside the intercept, and `noise` is 0 unless it is given. */
static Prediction averaged_ridges(const Krylov *k, double df, double noise)
{
    /* Minus twice the log of a strength's prior is its count of ratios from 1. */
    const double place_of_one = log(STRONGEST_RIDGE) / log(RIDGE_RATIO);
    double strengths[RIDGES];
    UNROLL for (int s = 0; s < RIDGES; s++)
        strengths[s] = s ? strengths[s - 1] / RIDGE_RATIO : STRONGEST_RIDGE;
    double pivot[RIDGES], pull[RIDGES], along[RIDGES], volume[RIDGES];
    double fit[RIDGES] = {0}, mean[RIDGES] = {0}, leverage[RIDGES] = {0}, cost[RIDGES];
    for (int s = 0; s < RIDGES; s++) pivot[s] = volume[s] = 1, pull[s] = along[s] = 0;
    for (ptrdiff_t j = 0; j < k->steps; j++)
        for (int s = 0; s < RIDGES; s++) {
            const double ratio = k->beside[j] * pivot[s];
            const double grown = greater(k->diagonal[j] - k->beside[j] * ratio, 0) + strengths[s];
            pivot[s] = 1 / grown;
            volume[s] *= grown / strengths[s];
            pull[s] = (j ? 0 : k->pull) - ratio * pull[s];
            along[s] = k->along[j] - ratio * along[s];
            fit[s] += pull[s] * pull[s] * pivot[s], mean[s] += pull[s] * along[s] * pivot[s];
            leverage[s] += along[s] * along[s] * pivot[s];
        }
    const double unseen = k->rank - k->steps, typical = unseen > 0 ? k->trace / unseen : 0;
    const double spanned = unseen > 0 ? unseen / (k->columns - k->steps) : 0;
    double least = DBL_MAX;
    for (int s = 0; s < RIDGES; s++) {
        const double left = greater(k->spread - fit[s], k->residual + 1e-14 * k->spread);
        leverage[s] +=
            k->outside * (spanned / (strengths[s] + typical) + (1 - spanned) / strengths[s]);
        cost[s] = log(volume[s]) + (typical ? unseen * log(1 + typical / strengths[s]) : 0);
        cost[s] += (noise ? left / noise : df * log(left)) + fabs(s - place_of_one);
        fit[s] = noise ? noise : left / df, least = lesser(least, cost[s]);
    }
    double weights = 0, centre = 0, noises = 0, whole = 0;
    for (int s = 0; s < RIDGES; s++) {
        cost[s] = cost[s] < least + RIDGE_HOPELESS ? exp((least - cost[s]) / 2) : 0;
        weights += cost[s];
        if (!cost[s]) continue;
        /* The further out a row is, the less the others say of it: its ridge is the stronger. */
        const double place = greater(s - log1p(leverage[s]) / log(RIDGE_RATIO), 0);
        const int below = (int)place, above = below + (below < s);
        centre += cost[s] * (mean[below] + (place - below) * (mean[above] - mean[below]));
    }
    centre /= weights;
    for (int s = 0; s < RIDGES; s++) {
        noises += cost[s] * fit[s];
        whole += cost[s] * (fit[s] * leverage[s] + square(mean[s] - centre));
    }
    return (Prediction){centre, noises / weights, whole / noises, noise ? INFINITY : df};
}

INLINE int is_collinear(const Factor *f, int flat, ptrdiff_t i)
{
    const double level = flat ? f->diagonal[0] * square(*entry(f->upper, 0, i)) : 0;
    return f->diagonal[i] < COLLINEAR_PIVOT * (f->squares[i] - level);
}

/* How far the row just solved is from being supported by others of this total weight, from 0 to 1.
 * Its leverage may be high, or it may lie far out in a direction along which the columns all but
 * repeat each other. A coefficient is huge there, and so is the error if the model is a bit off. */
INLINE double lack_of_support(const Factor *f, int flat, double leverage, double weight)
{
    if (leverage >= UNSUPPORTED_LEVERAGE || leverage <= SLIGHT_LEVERAGE) return leverage > 1;
    double furthest = 0;
    const ptrdiff_t first = flat > f->first ? flat : f->first;
    int is_far = 0; /* seldom, and this loop is the quicker to tell */
    for (ptrdiff_t i = first; i < f->n; i++) is_far |= f->ratio[i] * weight > USUAL_DISTANCE;
    for (ptrdiff_t i = first; is_far && i < f->n; i++)
        if (f->ratio[i] * weight > USUAL_DISTANCE && is_collinear(f, flat, i))
            furthest = greater(furthest, f->ratio[i] * weight);
    return greater(ramp(leverage, SUPPORTED_LEVERAGE, UNSUPPORTED_LEVERAGE),
                   ramp(furthest, USUAL_DISTANCE, square(GATE_DEVIATIONS)));
}

INLINE void blend_forecasts(Prediction *ridge, double share, const Prediction *plain)
{
    const double gap = plain->mean - ridge->mean, rest = 1 - share;
    const double variance =
        share * ridge->noise * ridge->leverage + rest * plain->noise * plain->leverage;
    ridge->mean += rest * gap, ridge->noise += rest * (plain->noise - ridge->noise);
    ridge->leverage = (variance + share * rest * gap * gap) / ridge->noise;
    if (is_finite(ridge->df)) ridge->df += rest * (plain->df - ridge->df);
}

/* `out` comes as least squares' forecast, and gives way by degrees if its row lacks support.
 * Returns whether it gave way at all. */
RARE int shrink_forecast(const Model *m, const Fit *fit, Prediction *out)
{
    const Factor *f = fit->factor;
    const int flat = m->options.flat;
    const double rows = fit->dof + f->n - flat - *f->free_count, usual = fit->usual_weight;
    const double leverage = fit->leverage * usual, given = m->options.noise / usual;
    double share = lack_of_support(f, flat, leverage, rows * usual), spread = fit->residual;
    if (share == 0 || (flat && !(f->diagonal[0] > 0))) return 0;
    if (rows <= 1 && !fit->opens && leverage < LINE_LEVERAGE) return 0;
    for (ptrdiff_t i = flat; i < f->n; i++)
        spread += f->free[i] ? 0 : f->diagonal[i] * square(fit->z[i * fit->stride]);
    if (fit->dof >= GATE_DOF && !fit->opens) {
        /* Its variance may yet be small beside the targets' own spread. */
        const double learned = fit->residual / fit->dof;
        const double unexplained = (given ? m->options.noise : learned) * rows / spread;
        const double variance = leverage * (unexplained + square(RELATIVE_RESOLUTION));
        share *= ramp(variance, HARMLESS_VARIANCE, HARMFUL_VARIANCE);
    }
    if (!(share > 0 && spread > TINY_SCALE && rows >= USABLE_DOF)) return 0;
    Krylov k;
    find_krylov(fit, flat, m->row, *m->spare, &k);
    Prediction ridge = averaged_ridges(&k, rows, given);
    ridge.mean += flat ? fit->z[0] : 0, ridge.noise *= usual;
    ridge.leverage = ridge.leverage / usual + (flat ? 1 / f->diagonal[0] : 0);
    ridge.df = given ? INFINITY : lesser(ridge.df, greater(fit->dof, LEAST_DOF));
    if (!is_finite(ridge.mean + ridge.noise * ridge.leverage) || !(ridge.noise > 0)) return 0;
    if (share < 1 && is_finite(out->noise * out->leverage)) blend_forecasts(&ridge, share, out);
    /* What least squares added for names that it has not met, or for time gone by, stays. */
    if (is_finite(fit->leverage))
        ridge.leverage += share * greater(out->leverage - fit->leverage, 0);
    *out = ridge;
    return 1;
}
