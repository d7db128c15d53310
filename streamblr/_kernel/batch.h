/* Arrays of rows. Values are checked as they are read; on failure the caller rolls back. */
#pragma once
#include "block.h"
#include "step.h"

/* Below this many rows, rotations beat a mostly empty block. */
#define LEAST_BLOCK_ROWS 16

INLINE double weight_of(const Batch *b, ptrdiff_t r) { return b->w ? b->w[r] : 1; }

/* Fill m->row. Columns that the batch lacks were zeroed beforehand. */
INLINE Status read_row(Model *m, const Batch *b, ptrdiff_t r, double *unseen)
{
    const double *x = b->x + r * b->row_stride;
    const double weight = weight_of(b, r);
    int fine = !b->y || (acceptable(b->y[r]) && acceptable(weight) && weight >= 0);
    for (ptrdiff_t k = 0; k < b->width; k++) {
        const double value = x[k * b->column_stride];
        fine &= acceptable(value);
        if (b->columns[k] >= 0) m->row[b->columns[k]] = value;
        else *unseen += value * value;
    }
    return fine ? OK : BAD_VALUE;
}

static Status run_rows(Model *m, Batch *b, ptrdiff_t first, ptrdiff_t end)
{
    for (ptrdiff_t r = first; r < end; r++) {
        const double t = b->t ? b->t[r] : NO_TIME;
        double unseen = 0;
        b->failed_row = r;
        Status status = read_row(m, b, r, &unseen);
        if (status != OK || (status = solve(m)) != OK) return status;
        if (b->forecasts) {
            Forecast forecast;
            forecast_solved(m, unseen, t, &forecast);
            b->forecasts[r] = forecast.mean;
            if (!b->means_only) {
                b->forecasts[b->rows + r] = forecast.noise;
                b->forecasts[2 * b->rows + r] = forecast.leverage;
                b->forecasts[3 * b->rows + r] = forecast.df;
            }
        }
        if (b->y && (status = learn_solved(m, b->y[r], weight_of(b, r), t)) != OK) return status;
    }
    return OK;
}

/* Means alone take O(n) a row. They are summed about the features' means, like a solve. */
static Status run_means(Model *m, Batch *b)
{
    Filter *f = m->parts;
    const ptrdiff_t first = m->options.intercept;
    double *centre = b->workspace;
    factor_mean(&f->factor, f->coefficients);
    for (ptrdiff_t j = first; j < m->n; j++) centre[j] = first ? *entry(f->factor.upper, 0, j) : 0;
    double level = first ? f->factor.target[0] : 0, *slopes = centre + m->n, unseen = 0;
    for (ptrdiff_t r = 0; r < b->rows; r++) {
        b->failed_row = r;
        if (read_row(m, b, r, &unseen) != OK) return BAD_VALUE;
        for (ptrdiff_t j = first; j < m->n; j++) slopes[j] = m->row[j] - centre[j];
        b->forecasts[r] = level + dot(slopes + first, f->coefficients + first, m->n - first);
        if (!is_finite(b->forecasts[r])) return TOO_LARGE;
    }
    return OK;
}

/* Scale a column of the block by the rows' root weights, about `centre`. Returns the sum
 * of squares, by which the whole column is checked at once. */
INLINE Vector weigh_column(double *column, const double *roots, double centre)
{
    Vector squares = ZERO;
    UNROLL for (int r = 0; r < BLOCK_ROWS; r += WIDTH) {
        const Vector value = AT(column + r), weighed = (value - centre) * AT(roots + r);
        AT(column + r) = weighed;
        squares += value * value + weighed * weighed;
    }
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
    Filter *f = m->parts;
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
    Vector squares = weigh_column(block + n * BLOCK_ROWS, roots, level);
    for (ptrdiff_t j = intercept; j < n; j++) {
        centres[j] = intercept ? *entry(factor->upper, 0, j) : 0;
        squares += weigh_column(block + j * BLOCK_ROWS, roots, centres[j]);
    }
    if (!(total(squares) <= LARGEST) || !acceptable(weight)) return 0;
    if (intercept) {
        if (factor->diagonal[0] == 0) return 0;
        memcpy(block, roots, sizeof roots);
        factor->target[0] = 0;
        for (ptrdiff_t j = 1; j < n; j++) *entry(factor->upper, 0, j) = 0;
    }
    const size_t ahead = (size_t)b->x + 8 * (size_t)((first + count) * b->row_stride);
    const size_t step = 8 * (size_t)(b->row_stride == 1 ? b->column_stride : BLOCK_ROWS);
    f->tally->residual += factor_fold_block(factor, block, ahead, step);
    f->tally->rows += weight;
    f->tally->dof += weight;
    if (intercept) {
        factor->target[0] += level;
        for (ptrdiff_t j = 1; j < n; j++) *entry(factor->upper, 0, j) += centres[j];
    }
    return 1;
}

static Status run_blocks(Model *m, Batch *b)
{
    /* The first row of all fixes the centres. */
    ptrdiff_t r = ((Filter *)m->parts)->tally->rows == 0;
    Status status = run_rows(m, b, 0, r);
    for (; r < b->rows && status == OK; r += BLOCK_ROWS) {
        const ptrdiff_t count = b->rows - r < BLOCK_ROWS ? b->rows - r : BLOCK_ROWS;
        if (count < LEAST_BLOCK_ROWS || !learn_block(m, b, r, count))
            status = run_rows(m, b, r, r + count);
    }
    return status;
}

static size_t model_workspace(const Model *m) { return block_size(m->n); }

static Status model_run(Model *m, Batch *b)
{
    m->solved = 0;
    memset(m->row, 0, m->n * sizeof(double));
    if (m->options.intercept) m->row[0] = 1;
    if (m->options.kind == FACTORED && b->rows > 0) {
        if (!b->y && b->means_only) return run_means(m, b);
        if (!b->forecasts && is_exact(&m->options)) return run_blocks(m, b);
    }
    return run_rows(m, b, 0, b->rows);
}
