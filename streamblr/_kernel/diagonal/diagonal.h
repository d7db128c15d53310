/* Independent coefficients, so that a row takes time in its own values alone.
 *
 * Each row is an exact update, after which the correlations are dropped (assumed density
 * filtering). With v the variances relative to the noise, e the error and V = 1 / w + v'x^2:
 *
 *     mean += v x e / V,    v *= 1 - v x^2 / V.
 *
 * It cannot start from a flat prior, since every row would be spent on its new names. So it keeps
 * a fit under each of a few priors, and answers with the one that has lately been likeliest.
 *
 * A few measurements keep their correlations, in head.h. Their own coefficients here are all 0.
 */
#pragma once
#include "exact/filter.h"
#include "head.h"

#define EACH_FIT for (int fit = 0; fit < DIAGONAL_FITS; fit++)

/* One cache line. A feature's variance is `share` times the prior's; the intercept's is `share`. */
typedef struct {
    double mean[DIAGONAL_FITS], share[DIAGONAL_FITS];
} Coefficient;
MEMBERS(Coefficient, mean, share);

typedef struct {
    double prior[DIAGONAL_FITS]; /* a variance, relative to the noise; 0 until a row has a value */
    double residual[DIAGONAL_FITS], log_variance[DIAGONAL_FITS]; /* fading sums of e^2 / V, log V */
    double best;
    double sized_rows, log_size; /* first rows with a value, and their mean log squared length */
} Fits;
MEMBERS(Fits, prior, residual, log_variance, best, sized_rows, log_size);

typedef struct {
    Filter filter;
    Fits *fits;
    Coefficient *coefficients;
    Head head;
    double means[DIAGONAL_FITS], squares[DIAGONAL_FITS]; /* of the last solve: sum of share x^2 */
} Diagonal;

static const double FIT_SIGNALS[DIAGONAL_FITS] = DIAGONAL_SIGNALS;

static void *diagonal_lay_out(const Model *m, Layout *layout)
{
    Diagonal d = {.filter = filter_lay_out(layout)};
    d.fits = STRUCTS(layout, "fits", Fits, 1);
    d.head = head_lay_out(layout);
    const size_t start = layout->size;
    d.coefficients = STRUCTS(layout, "coefficients", Coefficient, m->n);
    layout->size = start + DOUBLES_IN(Coefficient) * sparse_room(m->n);
    return keep(layout, &d, sizeof d);
}

static void diagonal_start(Model *m)
{
    Fits *fits = ((Diagonal *)m->parts)->fits;
    filter_start(m);
    EACH_FIT fits->prior[fit] = m->options.diffuse ? 0 : 1 / m->options.precision;
    fits->best = DIAGONAL_FITS - 1;
}

static void diagonal_open(Model *m, ptrdiff_t first)
{
    for (ptrdiff_t i = first_with_prior(m, first); i < m->n; i++) {
        Coefficient *c = ((Diagonal *)m->parts)->coefficients + i;
        EACH_FIT c->mean[fit] = 0, c->share[fit] = 1;
    }
}

static int diagonal_sound(const Model *m)
{
    const Diagonal *d = m->parts;
    const Fits *fits = d->fits;
    int sound = filter_sound(m) && fits->best >= 0 && fits->best < DIAGONAL_FITS;
    sound &= fits->sized_rows >= 0 && d->head.columns->count >= 0;
    sound &= d->head.columns->count < HEAD_WIDTH;
    for (ptrdiff_t j = 1; sound && j <= head_size(&d->head); j++)
        sound &= d->head.columns->columns[j] >= 1 && d->head.columns->columns[j] < m->n;
    EACH_FIT sound &= fits->prior[fit] >= 0 && fits->residual[fit] >= 0;
    for (ptrdiff_t i = 0; i < m->n; i++) EACH_FIT sound &= d->coefficients[i].share[fit] >= 0;
    return sound;
}

static int diagonal_order_matters(const Options *o) { return 1; }

/* The leverage that the features bring. A first row sets the prior to make it that much. */
INLINE double feature_leverage(const Fits *fits, int fit, double squares)
{
    return fits->prior[fit] > 0 ? fits->prior[fit] * squares : squares > 0 ? FIT_SIGNALS[fit] : 0;
}

INLINE int awaits_level(const Model *m) { return m->options.intercept && filter_rows(m) == 0; }

/* A feature of the head is told from the others by its share of 0. */
RARE Status solve_head(Model *m)
{
    Diagonal *d = m->parts;
    Head *h = &d->head;
    int is_safe = 1;
    memset(h->row, 0, HEAD_WIDTH * sizeof(double));
    for (ptrdiff_t k = 0; k < m->count; k++)
        if (d->coefficients[m->columns[k]].share[0] == 0)
            h->row[place_in_head(h, m->columns[k])] = m->row[k];
    h->row[0] = 1;
    EACH_FIT {
        h->factors[fit].n = head_size(h) < TILE ? TILE : HEAD_WIDTH;
        factor_solve(h->factors + fit, h->row);
        d->means[fit] += h->factors[fit].mean;
        is_safe &= acceptable(d->means[fit] / 4);
    }
    return is_safe ? OK : TOO_LARGE;
}

static Status diagonal_solve(Model *m)
{
    Diagonal *d = m->parts;
    double means[DIAGONAL_FITS] = {0}, squares[DIAGONAL_FITS] = {0};
    int is_safe = 1;
    for (ptrdiff_t k = 0; k < m->count; k++) {
        const Coefficient *c = d->coefficients + m->columns[k];
        const double x = m->row[k];
        EACH_FIT means[fit] += c->mean[fit] * x, squares[fit] += c->share[fit] * x * x;
    }
    EACH_FIT {
        d->means[fit] = means[fit] + (m->options.intercept ? d->coefficients->mean[fit] : 0);
        d->squares[fit] = squares[fit];
        is_safe &= acceptable(d->means[fit] / 4) &&
                   is_finite(feature_leverage(d->fits, fit, squares[fit]));
    }
    if (is_safe && d->head.columns->count) return solve_head(m);
    return is_safe ? OK : TOO_LARGE;
}

static void diagonal_forecast(const Model *m, double unseen, double t, Prediction *out)
{
    const Diagonal *d = m->parts;
    const int best = (int)d->fits->best;
    double level = m->options.intercept ? d->coefficients->share[best] : 0;
    if (d->head.columns->count) {
        level = d->head.factors[best].leverage;
        if (breaks_new_ground(&d->head.prior, d->head.row, HEAD_WIDTH)) level += FIT_SIGNALS[best];
    }
    const double leverage = level + feature_leverage(d->fits, best, d->squares[best] + unseen);
    *out = noise_forecast(m, d->means[best], awaits_level(m) ? INFINITY : leverage);
}

/* The priors are in units of the first rows' typical length, so that no one of them sets it. */
RARE void size_priors(Model *m)
{
    const Diagonal *d = m->parts;
    Fits *fits = d->fits;
    double square = 0;
    for (ptrdiff_t k = 0; k < m->count; k++)
        if (d->coefficients[m->columns[k]].share[0] > 0) square += m->row[k] * m->row[k];
    if (square == 0) return;
    fits->log_size += (log(square) - fits->log_size) / ++fits->sized_rows;
    EACH_FIT fits->prior[fit] = FIT_SIGNALS[fit] * clamp(exp(-fits->log_size), TINY, 1 / TINY);
}

/* Count a row's errors and their variances. Early ones fade, as the fits outgrow them. */
INLINE void choose_fit(Model *m, const double *errors, const double *variances, double weight)
{
    Diagonal *d = m->parts;
    Fits *fits = d->fits;
    NoiseStats *noise = d->filter.noise;
    const double kept = lesser(1, LASTING_ROWS / greater(noise->dof, 1));
    const double rows = rows_of(&m->options, weight), given = m->options.noise;
    double least = INFINITY;
    noise->dof *= kept;
    count_row(m, 0, weight);
    EACH_FIT {
        const double gain = errors[fit] / variances[fit] * errors[fit];
        const double residual = lesser(kept * fits->residual[fit] + gain, DBL_MAX);
        fits->residual[fit] = residual;
        fits->log_variance[fit] = kept * fits->log_variance[fit] + rows * log(variances[fit]);
        const double misfit = given > 0 ? residual / given : noise->dof * log(residual);
        const double loss = fits->log_variance[fit] + misfit;
        if (loss < least) least = loss, fits->best = fit;
    }
    noise->residual = fits->residual[(int)fits->best];
}

RARE void open_head(Model *m)
{
    Diagonal *d = m->parts;
    choose_head(&d->head, m);
    for (ptrdiff_t j = 1; j <= head_size(&d->head); j++)
        d->coefficients[(ptrdiff_t)d->head.columns->columns[j]] = (Coefficient){0};
    for (ptrdiff_t j = 1; !m->options.diffuse && j <= head_size(&d->head); j++)
        EACH_FIT d->head.factors[fit].diagonal[j] = d->head.prior.held[j] = m->options.precision;
    if (d->head.columns->count) solve_head(m);
}

/* Its features have proved to be as sparse or as centred as any others. */
RARE void close_head(Model *m)
{
    Diagonal *d = m->parts;
    const Head *h = &d->head;
    double means[HEAD_WIDTH], variances[HEAD_WIDTH];
    if (!(d->fits->prior[0] > 0)) return;
    EACH_FIT {
        describe_head(h, fit, means, variances);
        for (ptrdiff_t j = 0; j <= head_size(h); j++) {
            Coefficient *c = d->coefficients + (ptrdiff_t)h->columns->columns[j];
            /* The others' prior takes the place of the head's. */
            const double prior = d->fits->prior[fit], precision = 1 / variances[j];
            const double wanted = j ? greater(precision - h->prior.held[j], 0) + 1 / prior : precision;
            c->mean[fit] = means[j] * precision / wanted;
            c->share[fit] = j ? greater(1 / (wanted * prior), TINY) : variances[j];
        }
    }
    h->columns->count = 0;
}

/* Before the row is learned. Returns each fit's leverage in `levels`. */
RARE void top_up_head(Model *m, double weight, double *levels)
{
    Diagonal *d = m->parts;
    Head *h = &d->head;
    const int is_due = track_spreads(&h->prior, h->row, HEAD_WIDTH, weight, 1, HEAD_PRIOR);
    if (is_due && m->options.diffuse) {
        top_up_prior(&h->prior, h->factors, DIAGONAL_FITS, 0);
        diagonal_solve(m);
    }
    EACH_FIT levels[fit] = h->factors[fit].leverage;
}

/* To the head, what the other features leave open is noise. */
RARE void learn_head(Model *m, const double *errors, const double *noises)
{
    Head *h = &((Diagonal *)m->parts)->head;
    EACH_FIT
        factor_update(h->factors + fit, h->row, h->factors[fit].mean + errors[fit], 1 / noises[fit]);
}

static void diagonal_learn(Model *m, double y, double weight, double t)
{
    Diagonal *d = m->parts;
    Coefficient *level = m->options.intercept ? d->coefficients : &(Coefficient){0};
    const double noise = 1 / weight;
    double others[DIAGONAL_FITS], errors[DIAGONAL_FITS], variances[DIAGONAL_FITS];
    double per_share[DIAGONAL_FITS], least[DIAGONAL_FITS], levels[DIAGONAL_FITS];
    if (awaits_level(m)) open_head(m);
    const int has_head = d->head.columns->count > 0;
    EACH_FIT levels[fit] = level->share[fit];
    if (has_head) top_up_head(m, weight, levels);
    if (m->options.diffuse && d->fits->sized_rows < 1 / USUAL_RATE) size_priors(m);
    EACH_FIT {
        others[fit] = lesser(noise + d->fits->prior[fit] * d->squares[fit], DBL_MAX / 4);
        errors[fit] = y - d->means[fit];
    }
    if (has_head) learn_head(m, errors, others);
    if (awaits_level(m)) {
        for (int fit = 0; !has_head && fit < DIAGONAL_FITS; fit++) {
            level->mean[fit] = y;
            level->share[fit] = others[fit];
        }
        count_row(m, 0, weight);
        return;
    }
    EACH_FIT {
        variances[fit] = levels[fit] + others[fit];
        per_share[fit] = d->fits->prior[fit] / variances[fit];
        least[fit] = noise / variances[fit];
        level->mean[fit] += level->share[fit] / variances[fit] * errors[fit];
        level->share[fit] *= others[fit] / variances[fit];
    }
    for (ptrdiff_t k = 0; k < m->count; k++) {
        Coefficient *c = d->coefficients + m->columns[k];
        const double x = m->row[k];
        EACH_FIT {
            const double gain = per_share[fit] * c->share[fit] * x;
            c->mean[fit] += gain * errors[fit];
            c->share[fit] *= greater(1 - gain * x, least[fit]);
        }
    }
    choose_fit(m, errors, variances, weight);
    const int is_on_trial = has_head && filter_rows(m) > 2 && filter_rows(m) <= WARMUP_ROWS;
    if (is_on_trial && !is_head_needed(&d->head)) close_head(m);
}

static void diagonal_describe(Model *m, double *out, double *workspace)
{
    const Diagonal *d = m->parts;
    const int best = (int)d->fits->best;
    const double prior = d->fits->prior[best] > 0 ? d->fits->prior[best] : 1 / m->options.precision;
    double *means = out + FACTS, *variances = means + m->n;
    for (ptrdiff_t i = 0; i < m->n; i++) {
        means[i] = d->coefficients[i].mean[best];
        variances[i] = d->coefficients[i].share[best] * (i < m->options.intercept ? 1 : prior);
    }
    double head_means[HEAD_WIDTH], head_variances[HEAD_WIDTH];
    if (d->head.columns->count) describe_head(&d->head, best, head_means, head_variances);
    for (ptrdiff_t j = 0; d->head.columns->count && j <= head_size(&d->head); j++) {
        const ptrdiff_t i = (ptrdiff_t)d->head.columns->columns[j];
        means[i] = head_means[j];
        variances[i] = j && d->head.prior.held[j] == 0 ? prior : head_variances[j];
    }
    if (awaits_level(m)) variances[0] = INFINITY;
    filter_describe(m, out);
}

static const double *diagonal_lines(const Model *m)
{
    return ((Diagonal *)m->parts)->coefficients->mean;
}

static const Operations DIAGONAL = {
    .name = "diagonal",
    .is_sparse = 1,
    .lines = diagonal_lines,
    .lay_out = diagonal_lay_out,
    .start = diagonal_start,
    .open = diagonal_open,
    .sound = diagonal_sound,
    .rows = filter_rows,
    .order_matters = diagonal_order_matters,
    .solve = diagonal_solve,
    .forecast = diagonal_forecast,
    .learn = diagonal_learn,
    .describe = diagonal_describe,
};
