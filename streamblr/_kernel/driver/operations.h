/* What a kind of model must do. The driver does the rest: caching a solve, repeating a weighted
 * row, the clock, the warm-up, arrays of rows, and storing the fields. */
#pragma once
#include "linalg/layout.h"

typedef struct {
    const char *name;
    const struct Likelihood *likelihood; /* unless that is Gaussian */
    /* Whether its rows list their columns. It lays out for `sparse_room`, and so grows in place. */
    int is_sparse;
    /* For such a kind: where it keeps a cache line for each column. */
    const double *(*lines)(const Model *);
    /* Claim fields and scratch space, and return the result of `keep`. */
    void *(*lay_out)(const Model *, Layout *);
    /* Zeroed memory becomes an empty model. */
    void (*start)(Model *);
    /* Give columns from `first` on their prior. */
    void (*open)(Model *, ptrdiff_t first);
    /* Whether a loaded state is safe to run: counts that index memory, and signs. */
    int (*sound)(const Model *);
    double (*rows)(const Model *);
    /* Whether the state is more than a plain sum over rows. */
    int (*order_matters)(const Options *);
    /* The work on `model->row` that a forecast and an update share. It learns nothing. */
    Status (*solve)(Model *);
    /* Both are for the row just solved, and cannot fail. The weight is positive. */
    void (*forecast)(const Model *, double unseen, double t, Prediction *);
    void (*learn)(Model *, double y, double weight, double t);

    /* Optional. Finish what `learn` has left for the next `solve`. The driver calls it before any
     * other work, and before the fields are read. */
    void (*settle)(Model *);
    /* Optional. A quicker way through a batch than row by row, and the doubles of workspace that it
     * and `describe` need. */
    Status (*run)(Model *, Batch *);
    size_t (*workspace)(const Model *, int describing);
    /* Optional. The forecast of a row that is about to be learned, if that is another one. */
    void (*forecast_scored)(const Model *, double unseen, double t, Prediction *);
    /* Optional. The leverage that the row just solved gains if this many rows come before it. */
    double (*drift_over)(const Model *, double rows);
    /* Optional. Whether another row at this time needs a larger `room`. */
    int (*is_full)(const Model *, double t);
    /* Optional. The `room` for this batch or, with none, to keep after one. */
    ptrdiff_t (*room_for)(const Model *, const Batch *);
    /* For a kind with classes, as many as `targets`: their probabilities for the row just solved. */
    void (*classify)(const Model *, double unseen, double *probabilities);
    void (*revise)(Model *);
    /* Optional. A precision weight over the one that forecasts are for, if that is not 1. */
    double (*relative_weight)(const Model *, double weight);
    /* Optional: see `Engine`. */
    void (*move)(Model *, const Model *old);
    void (*set_drift)(Model *, ptrdiff_t column, double variance);
    void (*fold)(Model *, double y, double weight);
    void (*absorb)(Model *, const Batch *, Totals);
    void (*describe)(Model *, double *out, double *workspace);
    int (*prepare_draws)(Model *, Prediction *noise);
    void (*draw)(Model *, double deviation, double *normals);
} Operations;

static Status run_rows(Model *, Batch *, ptrdiff_t first, ptrdiff_t end);

INLINE double weight_of(const Batch *b, ptrdiff_t r) { return b->w ? b->w[r] : 1; }

static int weight_overflows(const Model *m, double y, double w)
{
    double largest = fabs(y);
    for (ptrdiff_t i = 0; i < m->count; i++) largest = greater(largest, fabs(m->row[i]));
    return !acceptable(largest * sqrt(w));
}

/* Whether the batch's columns are all the model's features, in their order. */
INLINE int is_in_order(const Model *m, const Batch *b)
{
    int is_same = !m->columns && b->width == m->n - m->options.intercept;
    for (ptrdiff_t k = 0; k < b->width; k++) is_same &= b->columns[k] == k + m->options.intercept;
    return is_same;
}

/* Fill m->row from such a batch. One sum shows that all its values are acceptable, if it does. */
INLINE int copy_row(Model *m, const Batch *b, ptrdiff_t r)
{
    const double *x = b->x + r * b->row_stride, weight = weight_of(b, r);
    const ptrdiff_t width = b->width, stride = b->column_stride;
    double *features = m->row + m->options.intercept, sum = b->y ? fabs(b->y[r]) + weight : 0;
    Vector sizes = ZERO;
    ptrdiff_t k = 0;
    for (; k + WIDTH <= width; k += WIDTH) {
        double values[WIDTH];
        UNROLL for (int l = 0; l < WIDTH; l++) values[l] = x[(k + l) * stride];
        sizes += each_size(AT(features + k) = gathered(values));
    }
    for (; k < width; k++) sum += fabs(features[k] = x[k * stride]);
    return acceptable(sum + total(sizes)) && weight >= 0;
}

/* Fill m->row. Columns that the batch lacks were zeroed beforehand. */
INLINE Status read_row(Model *m, const Batch *b, ptrdiff_t r, int is_sparse, double *unseen)
{
    const double *x = b->x + r * b->row_stride;
    const double weight = weight_of(b, r);
    int fine = !b->y || (acceptable(b->y[r]) && acceptable(weight) && weight >= 0);
    if (is_sparse) m->count = 0;
    for (ptrdiff_t k = 0; k < b->width; k++) {
        const double value = x[k * b->column_stride];
        fine &= acceptable(value);
        if (b->columns[k] < 0) *unseen += value * value;
        else if (!is_sparse) m->row[b->columns[k]] = value;
        else if (value != 0) m->columns[m->count] = b->columns[k], m->row[m->count++] = value;
    }
    return fine ? OK : BAD_VALUE;
}
