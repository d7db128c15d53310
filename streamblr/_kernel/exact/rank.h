/* The flat prior: least squares wherever the rows determine the coefficients.
 *
 * A pivot is free until a row brings more than rounding noise in its direction. That row is then
 * spent on it whole. Until then many fits are equally good: see least_norm.h.
 */
#pragma once
#include "least_norm.h"
#include "filter.h"
#include "linalg/deferred.h"
#include "shrinkage.h"

typedef struct {
    Filter filter;
    Factor factor;
    Deferred deferred;
    double *coefficients, *unit;
    int opens; /* the row just solved would fix a free pivot */
} Factored;

static void rank_lay_out(Factor *f, Layout *layout)
{
    f->squares = field(layout, "rank.squares", f->n);
    f->free = field(layout, "rank.free", f->n);
    f->free_count = field(layout, "rank.free_count", 1);
}

INLINE void add_squares(Factor *f, const double *row, double weight)
{
    for (ptrdiff_t i = f->first; i < f->n; i += WIDTH)
        AT(f->squares + i) += weight * AT(row + i) * AT(row + i);
}

/* A flat prior needs no topping up, only a floor. */
INLINE void decay_diffuse(Factor *f, double decay)
{
    for (ptrdiff_t i = 0; i < f->n; i++) {
        f->squares[i] *= decay;
        f->diagonal[i] = greater(f->diagonal[i] * decay, f->diagonal[i] > 0 ? LEAST_PIVOT : 0);
    }
}

INLINE int is_worn(const Factor *f, ptrdiff_t i)
{
    return f->diagonal[i] < WORN_PIVOT * f->squares[i];
}

INLINE int has_worn_pivot(const Model *m)
{
    int worn = 0;
    if (!forgets(&m->options)) return 0;
    for (ptrdiff_t i = 0; i < m->n; i++) worn |= is_worn(&((Factored *)m->parts)->factor, i);
    return worn;
}

/* After a solve: drop what is only rounding noise from the directions that hold nothing else. */
RARE void screen_pivots(Model *m)
{
    Factored *state = m->parts;
    Factor *f = &state->factor;
    const int wears = forgets(&m->options);
    double leverage = 0, unknown = 0;
    for (ptrdiff_t i = f->first; i < f->n; i++) {
        const double p = f->p[i];
        if (p != 0 && (f->free[i] || (wears && is_worn(f, i)))) {
            const double square = m->row[i] * m->row[i];
            if (!state->opens && !exceeds_rounding(f, i, p * p / (1 + leverage), square))
                f->p[i] = 0;
            else if (f->free[i]) state->opens = 1, unknown += p * p;
            if (f->p[i] == 0 || f->free[i]) f->ratio[i] = 0;
        }
        leverage += f->ratio[i];
    }
    if (state->opens) leverage += unknown_leverage(&m->options, unknown);
    state->filter.leverage = lesser(leverage, INFINITY);
}

INLINE int is_deficient(const Factor *f) { return f->free && *f->free_count > 0; }

/* The fit on the first k columns alone is the sum of the first k terms. Take as many as the
 * row leaves well determined. */
INLINE double leading_mean(const Factor *f)
{
    double mean = 0, leverage = 0;
    for (ptrdiff_t i = f->first; i < f->n; i++) {
        if ((leverage += f->ratio[i]) > LEADING_LEVERAGE && i > 0) break;
        mean += f->p[i] * f->target[i];
    }
    return mean;
}

/* A young, wide model would spend most of its time on the choice among its fits. */
INLINE int forecasts_by_least_norm(const Factor *f)
{
    return f->n <= LEAST_NORM_NARROW || *f->free_count < TILE;
}

/* The mean of a row that the rows so far do not determine. */
RARE double undetermined_mean(const Model *m)
{
    const Factored *f = m->parts;
    const Factor *factor = &f->factor;
    if (!forecasts_by_least_norm(factor) ||
        !least_norm_fit(factor, m->options.flat, f->coefficients, *m->spare))
        return leading_mean(factor);
    double mean = factor->mean;
    for (ptrdiff_t i = factor->first; i < factor->n; i++)
        if (factor->free[i]) mean += factor->p[i] * f->coefficients[i];
    return mean;
}

/* Fills the model's `coefficients`. Returns whether they give every row's mean. */
INLINE int fit_coefficients(const Model *m)
{
    const Factored *f = m->parts;
    if (is_deficient(&f->factor) &&
        least_norm_fit(&f->factor, m->options.flat, f->coefficients, *m->spare))
        return forecasts_by_least_norm(&f->factor);
    factor_mean(&f->factor, f->coefficients);
    return !is_deficient(&f->factor);
}

/* While the fit passes through every row, it says nothing of the noise. All the targets' spread
 * may be noise, so that stands in for it, with Cauchy's tails. */
RARE void saturated_noise(const Model *m, const Fit *fit, Prediction *out)
{
    const double spare = filter_rows(m) - m->options.flat;
    const double spread = explained_squares(fit, m->options.flat);
    if (spare >= USABLE_DOF && spread > 0) out->noise = spread / spare, out->df = 1;
}

/* In a posterior, a free pivot is the prior precision in units of its column's mean square. */
INLINE double shown_pivot(const Model *m, ptrdiff_t i)
{
    const Factor *f = &((Factored *)m->parts)->factor;
    if (!f->free || !f->free[i]) return f->diagonal[i];
    return m->options.precision * (f->squares[i] > 0 ? f->squares[i] / filter_rows(m) : 1);
}
