/* A regression whose target depends on the linear predictor through a `Likelihood`. Each row gives
 * the posterior a site, and joins the sample by which review.h corrects the sites. */
#pragma once
#include "review.h"

static void linked_start(Model *m)
{
    Linked *g = m->parts;
    g->dispersion->factor = 1;
    g->sample.counts->fade = 1;
}

static void linked_open(Model *m, ptrdiff_t first)
{
    Linked *g = m->parts;
    EACH_PREDICTOR
        for (ptrdiff_t j = first; j < m->n; j++) g->factors[k].diagonal[j] = j ? UNVARIED : 0;
}

static void linked_move(Model *m, const Model *old)
{
    Linked *g = m->parts;
    const Linked *from = old->parts;
    sample_move(&g->sample, &from->sample);
    for (ptrdiff_t k = 1; k < g->predictors; k++) {
        memcpy(g->factors[k].diagonal, from->factors[k].diagonal, old->n * sizeof(double));
        memcpy(g->factors[k].target, from->factors[k].target, old->n * sizeof(double));
        memcpy(g->factors[k].upper, from->factors[k].upper, tiled_size(old->n) * sizeof(double));
    }
}

static int linked_sound(const Model *m)
{
    const Linked *g = m->parts;
    const SampleCounts *sample = g->sample.counts;
    int sound = *g->rows >= 0 && *g->prior.weight >= 0 && g->dispersion->factor > 0;
    sound &= sample->count >= 0 && sample->count <= m->options.room && sample->fade > 0;
    EACH_PREDICTOR
        for (ptrdiff_t j = 0; j < m->n; j++) sound &= g->factors[k].diagonal[j] >= 0;
    return sound;
}

static double linked_rows(const Model *m) { return *((Linked *)m->parts)->rows; }

/* A weight is a power of the likelihood, which takes one step. */
static int linked_order_matters(const Options *o) { return 0; }

static int linked_is_full(const Model *m, double t)
{
    return sample_size(&((Linked *)m->parts)->sample) >= m->options.room;
}

static Status linked_solve(Model *m)
{
    Linked *g = m->parts;
    int is_safe = 1;
    EACH_PREDICTOR {
        factor_solve(g->factors + k, m->row);
        is_safe &= is_finite(g->factors[k].mean);
    }
    return is_safe ? OK : TOO_LARGE;
}

INLINE Predictor forecast_predictor(const Model *m, ptrdiff_t k, double unseen)
{
    const Linked *g = m->parts;
    Predictor p = predictor_of(g, k);
    p.variance *= 1 + g->reviews->excess;
    if (unseen > 0 || breaks_new_ground(&g->prior, m->row, m->n))
        p.variance += NEW_GROUND_VARIANCE / m->options.precision;
    return p;
}

static void linked_forecast(const Model *m, double unseen, double t, Prediction *out)
{
    const Linked *g = m->parts;
    const Predictor p = forecast_predictor(m, 0, unseen);
    *out = g->likelihood->forecast(p, g->factors->target[0], g->dispersion);
}

/* Each class's probability against its rivals is averaged over the posterior. */
static void linked_classify(const Model *m, double unseen, double *probabilities)
{
    Linked *g = m->parts;
    double sum = 0;
    EACH_PREDICTOR g->etas[k] = forecast_predictor(m, k, unseen);
    const OtherClasses rest = survey_classes(g);
    EACH_PREDICTOR {
        const Predictor rivals = rivals_of(g, &rest, k), eta = g->etas[k];
        const Predictor margin = {eta.mean - rivals.mean, eta.variance + rivals.variance};
        sum += probabilities[k] = g->likelihood->forecast(margin, 0, g->dispersion).mean;
    }
    EACH_PREDICTOR probabilities[k] /= sum;
}

RARE void decay_linked(Linked *g, double decay)
{
    Dispersion *d = g->dispersion;
    for (int k = 0; k < 6; k++) d->sums[k / 3][k % 3] *= decay;
    for (int k = 0; k < 3; k++) d->moments[k] *= decay;
    d->dof *= decay;
    g->reviews->moved *= decay;
    g->reviews->expected *= decay;
    g->sample.counts->weight *= decay;
    g->sample.counts->fade *= decay;
    if (g->sample.counts->fade < LEAST_DECAY) apply_fade(&g->sample);
    EACH_PREDICTOR {
        Factor *f = g->factors + k;
        for (ptrdiff_t j = 0; j < f->n; j++) {
            if (g->prior.held[j] > 0) f->diagonal[j] *= decay;
            f->ratio[j] /= decay;
        }
        f->leverage /= decay;
    }
}

/* Once the rows have doubled, or the mean has moved further than by chance. The sites' bias goes by
 * the squared move over the root of the information. */
INLINE int is_review_due(const Linked *g)
{
    const Reviews *reviews = g->reviews;
    const double beyond = reviews->moved - 2 * reviews->expected;
    const double information = g->factors->diagonal[0] / g->dispersion->factor;
    const int has_moved = beyond > REVIEW_MOVE && square(beyond) > REVIEW_BIAS * information;
    return (has_moved || *g->rows >= reviews->due_rows) && reviews->spent < review_allowance(g);
}

/* Review and thin the sample, once that is due. */
typedef void Upkeep(Model *, int must_review);

INLINE void keep_up(Model *m, const Likelihood *l, int must_review)
{
    Linked *g = m->parts;
    const ptrdiff_t capacity = sample_capacity(m->n, m->options.forgetting);
    if (must_review) review(m, l);
    if (sample_size(&g->sample) >= capacity) shrink_sample(m, l, capacity / 2);
}

INLINE void linked_learn(Model *m, double y, double weight, const Likelihood *l, Upkeep *upkeep)
{
    Linked *g = m->parts;
    const double forgetting = m->options.forgetting;
    const double decay = forgetting < 1 ? greater(pow(forgetting, weight), LEAST_DECAY) : 1;
    const double level_precision = g->dispersion->factor / l->level_variance;
    if (decay < 1) decay_linked(g, decay);
    if (track_spreads(&g->prior, m->row, m->n, weight, decay, prior_strength(m)) ||
        level_precision > PRIOR_SLACK * g->prior.held[0]) {
        top_up_priors(g);
        linked_solve(m);
    }
    const Predictor before = predictor_of(g, 0);
    SampledRow *row = sample_append(&g->sample, m->row, y, weight);
    fit_sites(g, l, row, m->row);
    follow_move(g, row, m->row);
    if (l->score_forecast) l->score_forecast(g->dispersion, before, y, weight);
    *g->rows += weight;
    g->reviews->spent = greater(g->reviews->spent - REVIEW_PASSES, -REVIEW_PASSES * SAMPLE_MOST_ROWS);
    const int must_review = is_review_due(g);
    if (must_review || sample_size(&g->sample) >= m->options.room) upkeep(m, must_review);
}

/* A batch whose order does not matter, and that is large beside the sample, is fitted as a whole. */
static int is_fitted_whole(const Model *m, const Batch *b)
{
    const ptrdiff_t count = sample_size(&((Linked *)m->parts)->sample);
    return b->is_unordered && m->options.forgetting == 1 && 4 * b->rows >= count;
}

/* With no batch: the room that the model needs when none is under way. */
static ptrdiff_t linked_room_for(const Model *m, const Batch *b)
{
    const ptrdiff_t count = sample_size(&((Linked *)m->parts)->sample);
    const ptrdiff_t capacity = sample_capacity(m->n, m->options.forgetting);
    ptrdiff_t wanted = count + 1, room = LEAST_ROOM;
    if (b && b->y) wanted = is_fitted_whole(m, b) ? count + b->rows : lesser(count + b->rows, capacity);
    while (room < wanted) room *= 2;
    return room < m->options.room && m->options.room <= capacity ? m->options.room : room;
}

static Status sample_batch(Model *m, Batch *b)
{
    Linked *g = m->parts;
    for (ptrdiff_t r = 0; r < b->rows; r++) {
        const double weight = weight_of(b, r);
        double unseen = 0;
        b->failed_row = r;
        if (read_row(m, b, r, 0, &unseen) != OK) return BAD_VALUE;
        if (!is_target(m, g->likelihood, b->y[r])) return BAD_TARGET;
        if (weight > 1 && weight_overflows(m, b->y[r], weight)) return TOO_LARGE;
        if (weight < DBL_MIN) continue;
        track_spreads(&g->prior, m->row, m->n, weight, 1, 1);
        sample_append(&g->sample, m->row, b->y[r], weight);
        *g->rows += weight;
    }
    return OK;
}

/* How far each feature reaches from its mean, which a stream knows only by its means at the time. */
static void measure_reach(Linked *g)
{
    const Sample *s = &g->sample;
    memset(g->prior.reach, 0, s->n * sizeof(double));
    for (ptrdiff_t r = 0; r < sample_size(s); r++)
        for (ptrdiff_t j = 1; j < s->n; j++) {
            const double away = fabs(values_of(s, sampled(s, r))[j] - g->prior.means[j]);
            g->prior.reach[j] = greater(g->prior.reach[j], away);
        }
}

INLINE Status linked_run(Model *m, Batch *b, const Likelihood *l, Upkeep *upkeep)
{
    Linked *g = m->parts;
    if (!is_fitted_whole(m, b)) return run_rows(m, b, 0, b->rows);
    const ptrdiff_t known = sample_size(&g->sample);
    const Status status = sample_batch(m, b);
    if (status != OK || sample_size(&g->sample) == known) return status;
    /* The sites of a thinned sample stand for rows that have gone, so only a review changes them. */
    const int is_exact = g->sample.counts->thinnings == 0;
    merge_repeats(&g->sample, is_exact ? 0 : known);
    if (is_exact && is_sample_whole(g)) {
        measure_reach(g);
        rebuild_factors(m);
    } else {
        want_prior(&g->prior, m->n, prior_strength(m));
        top_up_priors(g);
    }
    const double spent = g->reviews->spent;
    refit(m, l, is_exact ? 0 : known, SETTLED_MOVE * g->predictors);
    g->reviews->spent = spent;
    g->reviews->due_rows = 2 * *g->rows;
    g->reviews->excess *= !is_exact;
    set_anchors(g);
    upkeep(m, !is_exact);
    return OK;
}

static size_t linked_workspace(const Model *m, int describing)
{
    return describing ? (m->n + 1) * padded(m->n) : 0;
}

static void linked_describe(Model *m, double *out, double *workspace)
{
    Linked *g = m->parts;
    const double scale = g->dispersion->factor * (1 + g->reviews->excess);
    double *deviations = out + FACTS + m->n;
    out[0] = *g->rows;
    out[1] = INFINITY;
    out[2] = 1;
    out[3] = g->dispersion->factor;
    find_coefficients(g);
    memcpy(out + FACTS, g->coefficients, m->n * sizeof(double));
    for (ptrdiff_t j = 0; j < padded(m->n); j++)
        workspace[j] = j < m->n && g->prior.held[j] > 0 ? scale / g->factors->diagonal[j] : 0;
    factor_variances(g->factors, workspace, deviations, workspace + padded(m->n));
    for (ptrdiff_t j = 0; j < m->n; j++)
        deviations[j] = g->prior.held[j] > 0 ? sqrt(deviations[j]) : INFINITY;
}

/* The table of `Operations` for one likelihood, with its calls inlined. */
#define LINKED_KIND(KIND, kind_name, LIKELIHOOD)                                            \
    static void *KIND##_lay_out(const Model *m, Layout *layout)                             \
    {                                                                                       \
        return linked_lay_out(m, layout, &LIKELIHOOD);                                      \
    }                                                                                       \
    RARE void KIND##_keep_up(Model *m, int must_review)                                     \
    {                                                                                       \
        keep_up(m, &LIKELIHOOD, must_review);                                               \
    }                                                                                       \
    static void KIND##_revise(Model *m)                                                     \
    {                                                                                       \
        rebuild_factors(m);                                                                 \
        KIND##_keep_up(m, 1);                                                               \
    }                                                                                       \
    static void KIND##_learn(Model *m, double y, double weight, double t)                   \
    {                                                                                       \
        linked_learn(m, y, weight, &LIKELIHOOD, KIND##_keep_up);                            \
    }                                                                                       \
    static Status KIND##_run(Model *m, Batch *b)                                            \
    {                                                                                       \
        return linked_run(m, b, &LIKELIHOOD, KIND##_keep_up);                               \
    }                                                                                       \
    static const Operations KIND = {                                                        \
        .name = kind_name, .likelihood = &LIKELIHOOD, .lay_out = KIND##_lay_out,            \
        .start = linked_start, .open = linked_open, .move = linked_move,                    \
        .sound = linked_sound, .rows = linked_rows, .order_matters = linked_order_matters,  \
        .solve = linked_solve, .forecast = linked_forecast, .classify = linked_classify,    \
        .learn = KIND##_learn, .run = KIND##_run, .is_full = linked_is_full,                \
        .room_for = linked_room_for, .workspace = linked_workspace,                         \
        .describe = linked_describe, .revise = KIND##_revise,                               \
    }
