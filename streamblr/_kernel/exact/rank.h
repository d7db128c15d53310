/* The flat prior: least squares wherever the rows determine the coefficients.
 *
 * A pivot is free until a row brings more than rounding noise in its direction. That row is then
 * spent on it whole. Until then many fits are equally good: see `balance`.
 */
#pragma once
#include "filter.h"
#include "linalg/factor.h"

typedef struct {
    Filter filter;
    Factor factor;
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
            if (!state->opens && !is_real(f, i, p * p / (1 + leverage), square)) f->p[i] = 0;
            else if (f->free[i]) state->opens = 1, unknown += p * p;
            if (f->p[i] == 0 || f->free[i]) f->ratio[i] = 0;
        }
        leverage += f->ratio[i];
    }
    if (state->opens) leverage += unknown_leverage(&m->options, unknown);
    state->filter.leverage = lesser(leverage, INFINITY);
}

INLINE double weighted_dot(const double *a, const double *b, const double *weights, ptrdiff_t n)
{
    Vector sum = ZERO;
    for (ptrdiff_t i = 0; i < n; i += WIDTH) sum += AT(a + i) * AT(weights + i) * AT(b + i);
    return total(sum);
}

/* Of all the least-squares fits, the one whose slopes are least in units of their columns'
 * spread, so that it depends on neither their units nor their order. That is the factor's own fit
 * less its part along the free directions, found by Gram-Schmidt.
 *
 * Fills `coefficients`, and `shift` with what it adds to the mean of the row just solved.
 * Returns 0, with the factor's own fit, if there are too many free directions. */
RARE int balance(const Model *m, double *coefficients, double *shift)
{
    const Factor *f = &((Factored *)m->parts)->factor;
    const ptrdiff_t n = f->n, width = padded(n);
    double memory[BALANCE_DOUBLES], shifts[BALANCE_DOUBLES / TILE], *spreads = memory;
    ptrdiff_t count = 0;
    factor_mean(f, coefficients);
    *shift = 0;
    if (width > BALANCE_DOUBLES) return 0;
    memset(spreads, 0, width * sizeof(double));
    for (ptrdiff_t i = m->options.flat; i < n; i++) {
        if (f->free[i]) continue;
        spreads[i] += f->diagonal[i];
        for (ptrdiff_t j = i & -TILE; j < n; j += WIDTH)
            AT(spreads + j) += f->diagonal[i] * AT(entry(f->upper, i, j)) * AT(entry(f->upper, i, j));
    }
    /* A column that has never varied leans on no other, and keeps a slope of 0. */
    for (ptrdiff_t i = 0; i < n; i++) {
        if (spreads[i] <= RANK_TOLERANCE * RANK_TOLERANCE * f->squares[i]) spreads[i] = 0;
        count += f->free[i] && spreads[i] > 0;
    }
    if ((count + 1) * width > BALANCE_DOUBLES) return 0;
    double *directions = memset(memory + width, 0, count * width * sizeof(double));
    for (ptrdiff_t i = 0, k = 0; i < n; i++) {
        if (!f->free[i] || !(spreads[i] > 0)) continue;
        directions[k * width + i] = 1;
        shifts[k++] = i >= f->first ? f->p[i] : 0;
    }
    /* The inner loops are over the directions, whose sums need not wait on each other. */
    for (ptrdiff_t i = n - 1; i >= 0; i--)
        for (ptrdiff_t k = 0; k < count && !f->free[i]; k++)
            directions[k * width + i] = -upper_dot(f, i, directions + k * width);
    for (ptrdiff_t k = 0; k < count; k++) {
        double *direction = directions + k * width;
        const double scale = 1 / sqrt(weighted_dot(direction, direction, spreads, n));
        for (ptrdiff_t j = 0; j < n; j++) direction[j] *= scale;
        const double part = weighted_dot(coefficients, direction, spreads, n);
        if (!is_finite(part)) continue;
        add_scaled(coefficients, -part, direction, n);
        *shift -= part * (shifts[k] *= scale);
        for (ptrdiff_t later = k + 1; later < count; later++) {
            const double overlap = weighted_dot(directions + later * width, direction, spreads, n);
            add_scaled(directions + later * width, -overlap, direction, n);
            shifts[later] -= overlap * shifts[k];
        }
    }
    return 1;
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

/* The mean of a row that the rows so far do not determine. */
RARE double open_mean(const Model *m)
{
    const Factored *f = m->parts;
    double shift;
    if (balance(m, f->coefficients, &shift)) return f->factor.mean + shift;
    return leading_mean(&f->factor);
}

/* Fills the model's `coefficients`. Returns whether they give every row's mean. */
INLINE int fit_coefficients(const Model *m)
{
    const Factored *f = m->parts;
    double shift;
    if (is_deficient(&f->factor)) return balance(m, f->coefficients, &shift);
    factor_mean(&f->factor, f->coefficients);
    return 1;
}

/* While the fit passes through every row, it says nothing of the noise. All the targets' spread
 * may be noise, so that stands in for it, with Cauchy's tails. */
RARE void saturated_noise(const Model *m, Forecast *out)
{
    const Factored *state = m->parts;
    const Factor *f = &state->factor;
    const double spare = state->filter.noise->rows - m->options.flat;
    double spread = 0;
    for (ptrdiff_t i = m->options.flat; i < f->n; i++)
        spread += f->diagonal[i] * f->target[i] * f->target[i];
    if (spare >= USABLE_DOF && spread > 0) out->noise = spread / spare, out->df = 1;
}

/* In a posterior, a free pivot is the prior precision in units of its column's mean square. */
INLINE double shown_pivot(const Model *m, ptrdiff_t i)
{
    const Factor *f = &((Factored *)m->parts)->factor;
    if (!f->free || !f->free[i]) return f->diagonal[i];
    return m->options.precision * (f->squares[i] > 0 ? f->squares[i] / filter_rows(m) : 1);
}
