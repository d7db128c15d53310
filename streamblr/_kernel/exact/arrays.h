/* The factored solver's quick ways through an array: means alone, and learning by blocks. */
#pragma once
#include "linalg/block.h"
#include "rank.h"

/* The leverage up to which every row's mean is that of least squares. */
INLINE double plain_leverage(const Model *m)
{
    const Factor *f = &((Factored *)m->parts)->factor;
    return has_collinear(f, m->options.flat) ? SLIGHT_LEVERAGE : SUPPORTED_LEVERAGE;
}

/* Means alone take O(n) a row. They are summed about the features' means, like a solve. Only a
 * row whose leverage may be high is solved: its root is at most the sum of the row's distances
 * from those means, each times its coefficient's deviation. */
static Status run_means(Model *m, Batch *b)
{
    Factored *f = m->parts;
    const ptrdiff_t first = m->options.intercept;
    const int shrinks = m->options.shrinks;
    double *centre = b->workspace, *deviations = centre + 2 * padded(m->n), most = INFINITY;
    if ((shrinks && (is_deficient(&f->factor) || 2 * b->rows < m->n)) || !fit_coefficients(m))
        return run_rows(m, b, 0, b->rows);
    if (shrinks) {
        for (ptrdiff_t i = 0; i < padded(m->n); i++) centre[i] = 1 / f->factor.diagonal[i];
        factor_variances(&f->factor, centre, deviations, deviations + padded(m->n));
        for (ptrdiff_t j = 0; j < m->n; j++) deviations[j] = sqrt(deviations[j]);
        const double usual = usual_weight(m, &f->factor, f->filter.noise);
        most = sqrt(greater(plain_leverage(m) / usual - first * centre[0], 0));
    }
    for (ptrdiff_t j = first; j < m->n; j++) centre[j] = first ? *entry(f->factor.upper, 0, j) : 0;
    double level = first ? f->factor.target[0] : 0, *slopes = centre + m->n, unseen = 0;
    for (ptrdiff_t r = 0; r < b->rows; r++) {
        b->failed_row = r;
        if (read_row(m, b, r, 0, &unseen) != OK) return BAD_VALUE;
        for (ptrdiff_t j = first; j < m->n; j++) slopes[j] = m->row[j] - centre[j];
        b->forecasts[r] = level + dot(slopes + first, f->coefficients + first, m->n - first);
        if (!is_finite(b->forecasts[r])) return TOO_LARGE;
        if (!shrinks) continue;
        for (ptrdiff_t j = first; j < m->n; j++) slopes[j] = fabs(slopes[j]);
        if (dot(slopes + first, deviations + first, m->n - first) < most) continue;
        const Status status = run_rows(m, b, r, r + 1);
        if (status != OK) return status;
    }
    return OK;
}

/* Scale a column of the block by the rows' root weights, about `centre`. Returns the sum
 * of squares, by which the whole column is checked at once, and in `size` the weighted one. */
INLINE Vector weigh_column(double *column, const double *roots, double centre, double *size)
{
    Vector squares = ZERO, weighted = ZERO;
    UNROLL for (int r = 0; r < BLOCK_ROWS; r += WIDTH) {
        const Vector value = AT(column + r), weighed = (value - centre) * AT(roots + r);
        const Vector whole = value * AT(roots + r);
        AT(column + r) = weighed;
        squares += value * value + weighed * weighed;
        weighted += whole * whole;
    }
    *size = total(weighted);
    return squares;
}

INLINE void read_column(double *column, const double *source, ptrdiff_t stride, ptrdiff_t count)
{
    if (stride == 1 && count == BLOCK_ROWS) {
        UNROLL for (int r = 0; r < BLOCK_ROWS; r += WIDTH) AT(column + r) = AT(source + r);
        return;
    }
    for (ptrdiff_t r = 0; r < count; r++) column[r] = source[r * stride];
    for (ptrdiff_t r = count; r < BLOCK_ROWS; r++) column[r] = 0;
}

/* Returns 0, with the model untouched, if a value needs a closer look. */
static int learn_block(Model *m, const Batch *b, ptrdiff_t first, ptrdiff_t count)
{
    Factored *f = m->parts;
    Factor *factor = &f->factor;
    const ptrdiff_t n = m->n, intercept = m->options.intercept;
    double *block = b->workspace, *centres = f->coefficients, roots[BLOCK_ROWS] = {0}, weight = 0;
    for (ptrdiff_t r = 0; r < count; r++) {
        weight += weight_of(b, first + r);
        roots[r] = b->w ? sqrt(b->w[first + r]) : 1;
    }
    if (b->width + intercept < n) memset(block, 0, n * BLOCK_ROWS * sizeof(double));
    for (ptrdiff_t k = 0; k < b->width; k++)
        read_column(block + b->columns[k] * BLOCK_ROWS,
                    b->x + first * b->row_stride + k * b->column_stride, b->row_stride, count);
    read_column(block + n * BLOCK_ROWS, b->y + first, 1, count);

    /* Centring here keeps an offset such as Unix time out of the products. */
    const double level = intercept ? factor->target[0] : 0;
    double *sizes = factor->rest, unused;
    Vector squares = weigh_column(block + n * BLOCK_ROWS, roots, level, &unused);
    for (ptrdiff_t j = intercept; j < n; j++) {
        centres[j] = intercept ? *entry(factor->upper, 0, j) : 0;
        squares += weigh_column(block + j * BLOCK_ROWS, roots, centres[j], sizes + j);
    }
    if (!(total(squares) <= LARGEST) || !acceptable(weight)) return 0;
    if (intercept && factor->diagonal[0] == 0) return 0;
    const double free_before = factor->free ? *factor->free_count : 0;
    for (ptrdiff_t j = 0; factor->free && j < n; j++)
        factor->squares[j] += j < intercept ? weight : sizes[j];
    if (intercept) {
        memcpy(block, roots, sizeof roots);
        factor->target[0] = 0;
        for (ptrdiff_t j = 1; j < n; j++) *entry(factor->upper, 0, j) = 0;
    }
    const size_t ahead = (size_t)b->x + 8 * (size_t)((first + count) * b->row_stride);
    const size_t step = 8 * (size_t)(b->row_stride == 1 ? b->column_stride : BLOCK_ROWS);
    f->filter.noise->residual += factor_fold_block(factor, block, ahead, step);
    for (ptrdiff_t r = 0; m->options.precise && r < count; r++)
        if (weight_of(b, first + r) >= DBL_MIN) count_row(m, 0, weight_of(b, first + r));
    if (!m->options.precise) count_row(m, 0, weight);
    if (factor->free) f->filter.noise->dof -= free_before - *factor->free_count;
    if (intercept) {
        factor->target[0] += level;
        for (ptrdiff_t j = 1; j < n; j++) *entry(factor->upper, 0, j) += centres[j];
    }
    return 1;
}

static Status run_blocks(Model *m, Batch *b)
{
    /* The first row of all fixes the centres. */
    ptrdiff_t r = ((Filter *)m->parts)->noise->rows == 0;
    Status status = run_rows(m, b, 0, r);
    for (; r < b->rows && status == OK; r += BLOCK_ROWS) {
        const ptrdiff_t count = b->rows - r < BLOCK_ROWS ? b->rows - r : BLOCK_ROWS;
        if (count < LEAST_BLOCK_ROWS || !learn_block(m, b, r, count))
            status = run_rows(m, b, r, r + count);
    }
    return status;
}

static size_t factored_workspace(const Model *m, int describing)
{
    const size_t inverse = describing ? (m->n + 3) * padded(m->n) : 0;
    return block_size(m->n) > inverse ? block_size(m->n) : inverse;
}

static Status factored_run(Model *m, Batch *b)
{
    if (!b->y && b->means_only) return run_means(m, b);
    if (!b->forecasts && !filter_order_matters(&m->options)) return run_blocks(m, b);
    return run_rows(m, b, 0, b->rows);
}
