/* A unit prior on the slopes of standardised features, for a stream whose scales are not known
 * in advance. Whenever a column's spread has moved away from the one that its prior assumes, a
 * pseudo-row makes up the difference. A column that has never varied has no slope yet. */
#pragma once
#include "linalg/rotations.h"
#include "linalg/running.h"

/* Stands in for the pivot of such a column, whose rows of U and z are 0. */
#define UNVARIED 1e300

typedef struct {
    double *weight;                  /* of the rows so far */
    double *means, *squares, *reach; /* the last is the furthest from the mean that it has been */
    double *last, *held;             /* the precision that the factor holds from this prior */
    double *relaxed;                 /* the share of each variance that the prior does without */
    double *wanted, *unit;
} UnitPrior;

static UnitPrior unit_prior_lay_out(Layout *layout, ptrdiff_t n)
{
    UnitPrior p = {.weight = field(layout, "prior.weight", 1)};
    p.means = field(layout, "prior.means", n), p.squares = field(layout, "prior.squares", n);
    p.reach = field(layout, "prior.reach", n), p.last = field(layout, "prior.last", n);
    p.held = field(layout, "prior.held", n);
    p.relaxed = field(layout, "prior.relaxed", 1);
    p.wanted = scratch(layout, n), p.unit = scratch(layout, n);
    return p;
}

/* Whether the row moves a column that has never varied. */
INLINE int breaks_new_ground(const UnitPrior *p, const double *row, ptrdiff_t n)
{
    int moves = 0;
    for (ptrdiff_t j = 1; j < n; j++) moves |= (p->held[j] == 0) & (row[j] != p->means[j]);
    return moves;
}

INLINE int is_stale(double held, double wanted)
{
    return (wanted > PRIOR_SLACK * held) | (held > PRIOR_SLACK * wanted);
}

INLINE void want_column(const UnitPrior *p, ptrdiff_t j, double per_weight, double strength)
{
    const double variance = p->squares[j] * per_weight;
    const double spread = greater(variance, square(p->reach[j] / WIDEST_EFFECT)) - *p->relaxed * variance;
    p->wanted[j] = spread > LEAST_PIVOT ? strength * spread : p->held[j];
}

static void want_prior(const UnitPrior *p, ptrdiff_t n, double strength)
{
    for (ptrdiff_t j = 1; j < n; j++) want_column(p, j, 1 / *p->weight, strength);
}

/* Take in the row's values, after the past has decayed. Returns whether a top-up is due. */
INLINE int track_spreads(const UnitPrior *p, const double *row, ptrdiff_t n, double weight,
                         double decay, double strength)
{
    if (*p->weight == 0) memcpy(p->means, row, n * sizeof(double));
    const double before = *p->weight * decay, per_weight = 1 / (*p->weight = before + weight);
    int is_due = 0;
    for (ptrdiff_t j = 1; j < n; j++) {
        const double away = row[j] - p->means[j], step = away * weight * per_weight;
        p->squares[j] = decay * p->squares[j] + before * step * away;
        /* It fades only as the column moves, so a stuck sensor keeps its scale. */
        const double faded = row[j] == p->last[j] ? p->reach[j] : decay * p->reach[j];
        p->reach[j] = greater(faded, fabs(away));
        p->means[j] += step;
        p->last[j] = row[j];
        p->held[j] *= decay;
        want_column(p, j, per_weight, strength);
        is_due |= is_stale(p->held[j], p->wanted[j]);
    }
    p->held[0] *= decay;
    return is_due;
}

/* For `count` factors that share the prior. The level's pseudo-row lies at the features' means. */
RARE void top_up_prior(const UnitPrior *p, Factor *factors, ptrdiff_t count, double level_precision)
{
    if (level_precision > PRIOR_SLACK * p->held[0]) {
        for (Factor *f = factors; f < factors + count; f++)
            factor_sweep(f, p->means, 0, level_precision - p->held[0]);
        p->held[0] = level_precision;
    }
    for (ptrdiff_t j = 1; j < factors->n; j++) {
        if (!is_stale(p->held[j], p->wanted[j])) continue;
        p->unit[j] = 1;
        for (Factor *f = factors; f < factors + count; f++) {
            if (p->held[j] == 0) f->diagonal[j] = p->wanted[j];
            else factor_sweep(f, p->unit, 0, p->wanted[j] - p->held[j]);
        }
        p->unit[j] = 0;
        p->held[j] = p->wanted[j];
    }
}
