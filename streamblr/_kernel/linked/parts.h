/* What a linked regression is made of, and one row's way into its posterior.
 *
 * The posterior is Gaussian: the prior times a site for each row. It has a factor for each
 * predictor, whose precision is relative to the dispersion, as the exact model's is to the noise.
 */
#pragma once
#include "driver/operations.h"
#include "sample.h"
#include "unit_prior.h"

typedef struct {
    double log_strength; /* of the slopes' prior, which the evidence chooses */
    double noise;        /* the variance that a fit to a thinned sample has left in the gradient */
    double excess;       /* the coefficients' variance beyond the factor's, as a share of that */
    double due_rows;     /* for the next review, if the posterior has not moved far before */
    double spent;        /* passes over a row that reviews have taken */
    /* How far the mean has moved since the last, and how far chance would have moved it by now, in
     * squared deviations. */
    double moved, expected;
} Reviews;
MEMBERS(Reviews, log_strength, noise, excess, due_rows, spent, moved, expected);

typedef struct {
    const Likelihood *likelihood;
    ptrdiff_t predictors;
    double *rows;
    Dispersion *dispersion;
    Reviews *reviews;
    UnitPrior prior;
    Sample sample;
    Factor *factors;
    double *anchors; /* the coefficients at the last review, side by side for each column */
    Predictor *etas; /* of the row in hand */
    double *odds;    /* of its classes */
    double *row, *coefficients, *gradients, *importances;
} Linked;

/* A factor for each predictor. Several share the three fields, which then cannot just grow. */
static Factor *factors_lay_out(Layout *layout, ptrdiff_t count, ptrdiff_t n)
{
    static const char *const names[] = {"diagonal", "target", "upper"};
    Factor first = factor_lay_out(layout, n, names);
    const size_t further = count - 1, width = padded(n);
    double *diagonals = NULL, *targets = NULL, *uppers = NULL;
    if (further) {
        diagonals = moved_field(layout, "classes.diagonal", further * width);
        targets = moved_field(layout, "classes.target", further * width);
        claim(layout, (Field){.name = "classes.upper", .count = n, .tiled = further, .moved = 1});
        uppers = scratch(layout, further * tiled_size(n));
    }
    double *solves = scratch(layout, 2 * further * width);
    Factor *factors = (Factor *)scratch(layout, count * DOUBLES_IN(Factor));
    for (ptrdiff_t k = 0; factors && k < count; k++) {
        Factor *f = factors + k;
        *f = first;
        if (!k) continue;
        f->diagonal = diagonals + (k - 1) * width;
        f->target = targets + (k - 1) * width;
        f->upper = uppers + (k - 1) * tiled_size(n);
        f->p = solves + 2 * (k - 1) * width;
        f->ratio = f->p + width;
        for (size_t j = n; j < width; j++) f->diagonal[j] = 1;
    }
    return factors;
}

static void *linked_lay_out(const Model *m, Layout *layout, const Likelihood *likelihood)
{
    const ptrdiff_t count = m->options.targets ? m->options.targets : 1, width = padded(m->n);
    Linked g = {likelihood, count, field(layout, "rows", 1)};
    g.dispersion = STRUCTS(layout, "dispersion", Dispersion, 1);
    g.reviews = STRUCTS(layout, "review", Reviews, 1);
    g.prior = unit_prior_lay_out(layout, m->n);
    g.factors = factors_lay_out(layout, count, m->n);
    g.anchors = field(layout, "review.anchors", count * m->n);
    g.sample = sample_lay_out(layout, m->options.room, count, m->n);
    g.etas = (Predictor *)scratch(layout, count * DOUBLES_IN(Predictor));
    g.odds = scratch(layout, count);
    g.row = scratch(layout, m->n);
    g.coefficients = scratch(layout, count * width);
    g.gradients = scratch(layout, count * width);
    g.importances = scratch(layout, m->options.room);
    return keep(layout, &g, sizeof g);
}

#define EACH_PREDICTOR for (ptrdiff_t k = 0; k < g->predictors; k++)

/* After `factor_solve`. */
INLINE Predictor predictor_of(const Linked *g, ptrdiff_t k)
{
    const Factor *f = g->factors + k;
    if (g->prior.held[0] == 0) return (Predictor){0, g->likelihood->level_variance};
    return (Predictor){f->mean, clamp(f->leverage * g->dispersion->factor, TINY_SCALE, LARGEST)};
}

/* The classes' odds, from `etas`, relative to the likeliest one. Returns which that is. */
static ptrdiff_t find_odds(Linked *g)
{
    ptrdiff_t top = 0;
    EACH_PREDICTOR top = g->etas[k].mean > g->etas[top].mean ? k : top;
    EACH_PREDICTOR g->odds[k] = exp(greater(g->etas[k].mean - g->etas[top].mean, -LARGEST_LOG));
    return top;
}

/* All the classes together, but for the likeliest. */
typedef struct {
    ptrdiff_t top;
    double odds, variance; /* the sums of their odds, and of their variances times squared odds */
} OtherClasses;

INLINE OtherClasses survey_classes(Linked *g)
{
    OtherClasses rest = {0};
    if (g->predictors == 1) return rest;
    rest.top = find_odds(g);
    EACH_PREDICTOR {
        if (k == rest.top) continue;
        rest.odds += g->odds[k];
        rest.variance += square(g->odds[k]) * g->etas[k].variance;
    }
    return rest;
}

/* Under the softmax, a class against all its rivals is a yes or no. Its log odds are its predictor
 * less this one: the log of the rivals' summed odds. A lone predictor has no rivals. */
INLINE Predictor rivals_of(const Linked *g, const OtherClasses *rest, ptrdiff_t k)
{
    if (g->predictors == 1) return (Predictor){0, 0};
    const Predictor top = g->etas[rest->top];
    double odds = rest->odds, variance = rest->variance;
    if (k != rest->top) {
        odds = 1 + greater(odds - g->odds[k], 0);
        variance = top.variance + greater(variance - square(g->odds[k]) * g->etas[k].variance, 0);
    }
    return (Predictor){top.mean + log(odds), variance / square(odds)};
}

INLINE double target_of(const Linked *g, double y, ptrdiff_t k)
{
    return g->predictors == 1 ? y : y == k;
}

/* With several predictors, a target is the number of its class. */
INLINE int is_target(const Model *m, const Likelihood *l, double y)
{
    if (!m->options.targets) return !l->objection(y);
    return y >= 0 && y < m->options.targets && y == floor(y);
}

static void find_coefficients(Linked *g)
{
    EACH_PREDICTOR factor_mean(g->factors + k, g->coefficients + k * padded(g->sample.n));
}

/* Returns how far the mean had moved from the anchors, in squared deviations. */
static double set_anchors(Linked *g)
{
    const ptrdiff_t n = g->sample.n;
    double moved = 0;
    find_coefficients(g);
    EACH_PREDICTOR {
        const double *coefficients = g->coefficients + k * padded(n);
        for (ptrdiff_t j = 0; j < n; j++) {
            double *anchor = g->anchors + j * g->predictors + k;
            g->row[j] = coefficients[j] - *anchor;
            *anchor = coefficients[j];
        }
        for (ptrdiff_t j = 0; j < n; j++) {
            const double away = g->row[j] + upper_dot(g->factors + k, j, g->row);
            if (g->prior.held[j] > 0) moved += away * away * g->factors[k].diagonal[j];
        }
    }
    g->reviews->moved = g->reviews->expected = 0;
    return moved / g->dispersion->factor;
}

/* After a new row's sites have joined the factors, which still hold its solve from before. */
INLINE void follow_move(Linked *g, const SampledRow *row, const double *values)
{
    const double weight = row->weight * g->sample.counts->fade;
    Reviews *reviews = g->reviews;
    EACH_PREDICTOR {
        const Factor *f = g->factors + k;
        double away = f->mean;
        if (g->predictors == 1) away -= dot(values, g->anchors, f->n);
        for (ptrdiff_t j = 0; g->predictors > 1 && j < f->n; j++)
            away -= values[j] * g->anchors[j * g->predictors + k];
        const double precision = weight * row->sites[k].precision;
        const double kept = 1 / (1 + precision * f->leverage);
        const double pull = (weight * row->sites[k].pull - precision * f->mean) * kept;
        const double step = pull * f->leverage;
        const double gain = pull * (2 * away + step) + precision * square(away + step);
        reviews->moved = limit(reviews->moved + gain / g->dispersion->factor, LARGEST);
        reviews->expected += 1 - kept;
    }
}

/* Replace a site of the row just solved. Both are in the factor's units. */
INLINE void exchange_site(Factor *f, const double *row, Site old, Site new)
{
    const double precision = new.precision - old.precision;
    const double slope = new.pull - old.pull - precision * f->mean;
    if (precision > TINY_SCALE && fabs(slope) < precision / LEAST_CURVATURE * 2) {
        factor_update(f, row, f->mean + slope / precision, precision);
        return;
    }
    /* The mean moves first. A change of precision that is aimed at it then leaves it there. */
    const double shift = slope / (1 + precision * f->leverage);
    if (!is_finite(shift * f->leverage)) return;
    for (ptrdiff_t j = f->first; j < f->n; j++) f->target[j] += shift * f->p[j] / f->diagonal[j];
    if (precision * f->leverage < -DBL_EPSILON)
        factor_sweep(f, row, f->mean + shift * f->leverage, precision);
}

/* Fit the row's sites to what all the other rows say, which is a step of expectation propagation.
 * The factors must have solved its `values`. */
INLINE void fit_sites(Linked *g, const Likelihood *l, SampledRow *row, const double *values)
{
    const double weight = row->weight * g->sample.counts->fade, dispersion = g->dispersion->factor;
    const double power = weight / dispersion;
    EACH_PREDICTOR {
        const Predictor now = predictor_of(g, k);
        const Site site = row->sites[k];
        const double left = greater(1 - power * site.precision * now.variance, LEAST_CURVATURE);
        const double slope = power * (site.pull - site.precision * now.mean);
        g->etas[k] = (Predictor){now.mean - slope * now.variance / left, now.variance / left};
    }
    const OtherClasses rest = survey_classes(g);
    EACH_PREDICTOR {
        const Predictor rivals = rivals_of(g, &rest, k), eta = g->etas[k];
        const Predictor margin = {eta.mean - rivals.mean, eta.variance + rivals.variance};
        const Site found = l->site(margin, target_of(g, row->y, k), power);
        const double share = dispersion / (1 + found.precision * rivals.variance);
        const Site old = {weight * row->sites[k].precision, weight * row->sites[k].pull};
        const Site new = {share * found.precision,
                          share * (found.pull + found.precision * rivals.mean)};
        if (!(acceptable(new.precision) && acceptable(new.pull / weight))) continue;
        exchange_site(g->factors + k, values, old, new);
        row->sites[k] = (Site){new.precision / weight, new.pull / weight};
    }
}

INLINE double prior_strength(const Model *m)
{
    const Linked *g = m->parts;
    return g->dispersion->factor * m->options.precision * exp(g->reviews->log_strength);
}

/* Bring every factor's prior to the one that is wanted. */
RARE void top_up_priors(Linked *g)
{
    const double level = g->dispersion->factor / g->likelihood->level_variance;
    top_up_prior(&g->prior, g->factors, g->predictors, level);
}
