/* Keeping the posterior true to all the rows, in whatever order they came.
 *
 * A site is right only near the coefficients that it was made for. So once those have moved, a
 * review measures on the sample how far the sites are off. If that is further than the sample
 * itself may be off, the posterior is fitted to the sample afresh. What error remains widens it.
 */
#pragma once
#include "parts.h"

/* What a pass over the sample finds at the posterior's mean. */
typedef struct {
    double total_bias, worst_bias; /* in squared deviations: over all directions, and in one */
    double curvature, site_curvature;
    double noise; /* the variance that thinning has put into the sample's gradient */
} Survey;

INLINE const double *fetch_row(Linked *g, SampledRow *row)
{
    return memcpy(g->row, values_of(&g->sample, row), g->sample.n * sizeof(double));
}

/* After `find_coefficients`. It sets `etas`, with no variance. */
INLINE OtherClasses predict_at_mean(Linked *g, const double *values)
{
    const ptrdiff_t n = g->sample.n;
    EACH_PREDICTOR g->etas[k] = (Predictor){dot(values, g->coefficients + k * padded(n), n), 0};
    return survey_classes(g);
}

INLINE LogLikelihood likelihood_at_mean(const Linked *g, const Likelihood *l,
                                        const OtherClasses *rest, double y, ptrdiff_t k)
{
    return l->at(target_of(g, y, k), g->etas[k].mean - rivals_of(g, rest, k).mean);
}

/* A model of an earlier format has rows that the sample never had. */
INLINE int is_sample_whole(const Linked *g)
{
    return g->sample.counts->weight > (1 - LEAST_CURVATURE) * *g->prior.weight;
}

/* Where the sites' slopes differ from the likelihood's, the mean is off by one step of Newton's. */
INLINE Survey survey_sample(Linked *g, const Likelihood *l)
{
    const Sample *s = &g->sample;
    const ptrdiff_t width = padded(s->n);
    Survey found = {0};
    find_coefficients(g);
    memset(g->gradients, 0, g->predictors * width * sizeof(double));
    for (ptrdiff_t r = 0; r < sample_size(s); r++) {
        SampledRow *row = sampled(s, r);
        const OtherClasses rest = predict_at_mean(g, values_of(s, row));
        EACH_PREDICTOR {
            const LogLikelihood truth = likelihood_at_mean(g, l, &rest, row->y, k);
            const Site site = row->sites[k];
            const double missed = truth.slope - (site.pull - site.precision * g->etas[k].mean);
            add_scaled(g->gradients + k * width, row->weight * missed, values_of(s, row), s->n);
            found.curvature += row->weight * truth.curvature;
            found.site_curvature += row->weight * site.precision;
            found.noise += row->weight * (row->weight - row->seen_weight) * square(truth.slope);
        }
    }
    EACH_PREDICTOR {
        Factor *f = g->factors + k;
        factor_solve(f, g->gradients + k * width);
        found.total_bias += f->leverage / g->dispersion->factor;
        for (ptrdiff_t j = f->first; j < s->n; j++)
            found.worst_bias = greater(found.worst_bias, f->ratio[j] / g->dispersion->factor);
    }
    return found;
}

/* The coefficients that the rows have fixed, as against the prior; and their squares, in units of
 * the features' spreads. */
static void weigh_slopes(Linked *g, double strength, double *fixed, double *squares)
{
    const ptrdiff_t n = g->sample.n;
    *fixed = *squares = 0;
    find_coefficients(g);
    memset(g->row, 0, n * sizeof(double));
    for (ptrdiff_t j = 1; j < n; j++) {
        const double held = g->prior.held[j];
        g->row[j] = 1;
        for (ptrdiff_t k = 0; held > 0 && k < g->predictors; k++) {
            factor_solve(g->factors + k, g->row);
            *fixed += greater(1 - held * g->factors[k].leverage, 0);
            *squares += held / strength * square(g->coefficients[k * padded(n) + j]);
        }
        g->row[j] = 0;
    }
}

/* From the errors of the fit, as Pearson's estimate is. Those before it would tell of the order. */
static void refit_dispersion(Linked *g, double fixed)
{
    const Sample *s = &g->sample;
    const double spread = greater(1 - (1 + fixed) / s->counts->weight, 1 / s->counts->weight);
    find_coefficients(g);
    *g->dispersion = (Dispersion){.factor = 1, .surplus = g->dispersion->surplus};
    for (ptrdiff_t r = 0; r < sample_size(s); r++) {
        SampledRow *row = sampled(s, r);
        predict_at_mean(g, values_of(s, row));
        g->likelihood->learn_dispersion(g->dispersion, row->y, g->etas->mean, spread, row->weight);
    }
    g->dispersion->dof = greater(g->dispersion->dof - 1 - fixed, 0);
}

/* Nearly collinear features, such as a year and its square, need slopes far beyond any unit prior.
 * So once the rows say much for each coefficient, the prior is all but taken away. A rare feature
 * keeps its own, and so do separable classes, whose rows say little. */
static void relax_prior(Model *m)
{
    Linked *g = m->parts;
    double information = sample_size(&g->sample) / 4.0;
    EACH_PREDICTOR information = lesser(information, g->factors[k].diagonal[0] / g->dispersion->factor);
    const double scarcity = AMPLE_INFORMATION * m->n / greater(information, 1);
    *g->prior.relaxed = 1 - clamp(square(square(scarcity)), LEAST_CURVATURE, 1);
    want_prior(&g->prior, m->n, prior_strength(m));
    top_up_priors(g);
}

/* Choose the prior's strength by MacKay's update, and the dispersion. The strength stays weak
 * beside many rows, so that those give the maximum likelihood fit. */
static void choose_scales(Model *m, int may_choose)
{
    Linked *g = m->parts;
    const double strength = prior_strength(m);
    double fixed, squares;
    weigh_slopes(g, strength, &fixed, &squares);
    const double strongest = greater((m->n - 1) / LEAST_PRIOR_VARIANCE, 1);
    const double chosen = (fixed + UNIT_SLOPES) / (squares + UNIT_SLOPES);
    if (may_choose) g->reviews->log_strength = log(clamp(chosen, WEAKEST_PRIOR, strongest));
    if (g->likelihood->learn_dispersion && is_sample_whole(g)) refit_dispersion(g, fixed);
    relax_prior(m);
}

/* The prior times the sample's sites, and nothing else. */
static void rebuild_factors(Model *m)
{
    Linked *g = m->parts;
    const Sample *s = &g->sample;
    want_prior(&g->prior, m->n, prior_strength(m));
    memset(g->prior.held, 0, m->n * sizeof(double));
    EACH_PREDICTOR {
        Factor *f = g->factors + k;
        memset(f->upper, 0, tiled_size(m->n) * sizeof(double));
        memset(f->target, 0, m->n * sizeof(double));
        for (ptrdiff_t j = 0; j < m->n; j++) f->diagonal[j] = j ? UNVARIED : 0;
    }
    top_up_priors(g);
    for (ptrdiff_t r = 0; r < sample_size(s); r++) {
        SampledRow *row = sampled(s, r);
        EACH_PREDICTOR {
            const Site site = row->sites[k];
            if (!(row->weight * site.precision > TINY_SCALE)) continue;
            factor_solve(g->factors + k, fetch_row(g, row));
            factor_update(g->factors + k, g->row, site.pull / site.precision,
                          row->weight * site.precision);
        }
    }
}

static ptrdiff_t common_divisor(ptrdiff_t a, ptrdiff_t b) { return b ? common_divisor(b, a % b) : a; }

/* Fit again the sites of the rows from `first` on. Returns how far that has moved the mean, in
 * squared deviations. */
INLINE double sweep_rows(Linked *g, const Likelihood *l, ptrdiff_t first)
{
    const ptrdiff_t count = sample_size(&g->sample) - first;
    /* A stride near the golden section visits sorted rows in a mixed order. */
    ptrdiff_t stride = (ptrdiff_t)(0.618 * count) + 1;
    while (common_divisor(stride, count) > 1) stride++;
    set_anchors(g);
    for (ptrdiff_t visit = 0, r = 0; visit < count; visit++, r = (r + stride) % count) {
        SampledRow *row = sampled(&g->sample, first + r);
        PREFETCH(sampled(&g->sample, first + (r + stride) % count));
        const double *values = fetch_row(g, row);
        EACH_PREDICTOR factor_solve(g->factors + k, values);
        fit_sites(g, l, row, values);
    }
    g->reviews->spent += count;
    return set_anchors(g);
}

/* Sweep until the mean moves less than this, in squared deviations. */
INLINE void refit(Model *m, const Likelihood *l, ptrdiff_t first, double tolerance)
{
    Linked *g = m->parts;
    for (int sweep = 0; sweep < MOST_SWEEPS; sweep++) {
        const double dispersion = g->dispersion->factor;
        double moved = sweep_rows(g, l, first);
        choose_scales(m, 1);
        moved += set_anchors(g);
        if (moved < tolerance && !is_stale(dispersion, g->dispersion->factor)) break;
    }
}

/* The passes over a row that reviews may run ahead of those that the rows have paid for. */
INLINE double review_allowance(const Linked *g)
{
    return REVIEW_WORK / (g->predictors * (square((double)g->sample.n) + ROW_OVERHEAD));
}

/* Whether a fit to the sample would be better than the posterior as it stands. */
INLINE int is_refit_better(const Linked *g, Survey found)
{
    const int is_thinned = found.noise > 0;
    if (is_thinned && !is_sample_whole(g)) return 0;
    const double sampling = found.noise / ((found.curvature + TINY) * g->dispersion->factor);
    const double bias = is_thinned ? found.worst_bias : found.total_bias;
    const double bend = fabs(found.curvature - found.site_curvature) / (found.curvature + 1);
    return !(bias < REVIEW_BIAS * g->predictors + sampling && bend < CURVATURE_SLACK);
}

INLINE void review(Model *m, const Likelihood *l)
{
    Linked *g = m->parts;
    Reviews *reviews = g->reviews;
    apply_fade(&g->sample);
    relax_prior(m);
    Survey found = survey_sample(g, l);
    const int is_wanted = is_refit_better(g, found);
    const int is_put_off = is_wanted && reviews->spent > review_allowance(g) / 2;
    if (is_wanted && !is_put_off) {
        if (is_sample_whole(g)) rebuild_factors(m);
        refit(m, l, 0, REFIT_MOVE * g->predictors);
        if (found.noise > 0) found = survey_sample(g, l);
        reviews->noise = found.noise;
    } else if (l->learn_dispersion) {
        choose_scales(m, 0);
    }
    const double sampling = reviews->noise / ((found.curvature + TINY) * g->dispersion->factor);
    const double bias = is_put_off ? found.total_bias : found.noise > 0 ? found.worst_bias : 0;
    reviews->excess = lesser(SAMPLING_MARGIN * sampling + bias, HUGE_FACTOR);
    reviews->spent += SURVEY_PASSES * sample_size(&g->sample);
    reviews->due_rows = *g->rows + lesser(*g->rows, *g->prior.weight);
    set_anchors(g);
}

/* Rows that the fit misses, and those with unusual features, say the most about it. */
INLINE void shrink_sample(Model *m, const Likelihood *l, ptrdiff_t kept)
{
    Linked *g = m->parts;
    Sample *s = &g->sample;
    double usual_miss = TINY;
    apply_fade(s);
    merge_repeats(s, 0);
    if (sample_size(s) <= kept) return;
    find_coefficients(g);
    for (ptrdiff_t r = 0; r < sample_size(s); r++) {
        SampledRow *row = sampled(s, r);
        const OtherClasses rest = predict_at_mean(g, values_of(s, row));
        double miss = 0;
        EACH_PREDICTOR miss += fabs(likelihood_at_mean(g, l, &rest, row->y, k).slope);
        g->importances[r] = miss;
        usual_miss += miss * (row->weight / s->counts->weight);
    }
    for (ptrdiff_t j = 1; j < s->n; j++)
        g->row[j] = g->prior.squares[j] > TINY_SCALE ? *g->prior.weight / g->prior.squares[j] : 0;
    for (ptrdiff_t r = 0; r < sample_size(s); r++) {
        const double *values = values_of(s, sampled(s, r));
        double distance = 1;
        for (ptrdiff_t j = 1; j < s->n; j++)
            distance += square(values[j] - g->prior.means[j]) * g->row[j];
        const double share = sampled(s, r)->weight / s->counts->weight;
        g->importances[r] = share * sqrt(lesser(distance, HUGE_FACTOR)) * (1 + g->importances[r] / usual_miss);
    }
    thin(s, g->importances, kept);
}
