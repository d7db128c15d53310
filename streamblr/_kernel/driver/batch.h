/* Arrays of rows. Values are checked as they are read; on failure the caller rolls back. */
#pragma once
#include "step.h"

INLINE void write_forecast(Batch *b, ptrdiff_t r, Prediction forecast)
{
    b->forecasts[r] = forecast.mean;
    if (b->means_only) return;
    b->forecasts[b->rows + r] = forecast.noise;
    b->forecasts[2 * b->rows + r] = forecast.leverage;
    b->forecasts[3 * b->rows + r] = forecast.df;
}

/* A row with a precision weight has that much less noise than the forecast allows for. */
RARE void weigh_forecast(const Model *m, double weight, Prediction *forecast)
{
    if (kind_of(m)->relative_weight) weight = kind_of(m)->relative_weight(m, weight);
    forecast->noise /= weight;
    forecast->leverage *= weight;
}

/* A row with a missing value, which is forecast if only its target is missing. */
RARE Status run_incomplete(Model *m, Batch *b, ptrdiff_t r, double t)
{
    Prediction forecast = {NAN, NAN, NAN, NAN};
    int missing = 0;
    for (ptrdiff_t k = 0; k < b->width; k++) {
        const double value = b->x[r * b->row_stride + k * b->column_stride];
        if (isnan(value)) missing = 1;
        else if (!acceptable(value)) return BAD_VALUE;
    }
    if (!missing && !isnan(b->y[r])) return BAD_VALUE;
    const Status status = missing ? OK : kind_of(m)->solve(m);
    if (!missing && status == OK) forecast_solved(kind_of(m), m, 0, t, 1, &forecast);
    if (b->forecasts) write_forecast(b, r, forecast);
    return status;
}

INLINE Status run_row(const Operations *kind, Model *m, Batch *b, ptrdiff_t r, int copies)
{
    const double t = b->t ? b->t[r] : NO_TIME, weight = weight_of(b, r);
    double unseen = 0;
    Status status = copies && copy_row(m, b, r) ? OK : read_row(m, b, r, kind->is_sparse, &unseen);
    if (status != OK) return b->skips_missing ? run_incomplete(m, b, r, t) : status;
    if ((status = kind->solve(m)) != OK) return status;
    if (b->forecasts && kind->classify && m->options.targets) {
        kind->classify(m, unseen, b->forecasts + r * m->options.targets);
    } else if (b->forecasts) {
        Prediction forecast;
        forecast_solved(kind, m, unseen, t, b->y != NULL, &forecast);
        if (!b->y && r && kind->drift_over) forecast.leverage += kind->drift_over(m, r);
        if (b->w && m->options.precise && weight > 0) weigh_forecast(m, weight, &forecast);
        write_forecast(b, r, forecast);
    }
    return b->y ? learn_solved(kind, m, b->y[r], weight, t) : OK;
}

FLATTEN Status run_rows(Model *m, Batch *b, ptrdiff_t first, ptrdiff_t end)
{
    const int copies = is_in_order(m, b);
    for (ptrdiff_t r = first; r < end; r++) {
        b->failed_row = r;
        const Status status = WITH_KIND(run_row, m, b, r, copies);
        if (status != OK) return status;
        if (!b->summaries) continue;
        leave_row(m);
        kind_of(m)->describe(m, b->summaries + r * (FACTS + 2 * m->n), b->workspace);
    }
    leave_row(m);
    return OK;
}

static size_t model_workspace(const Model *m, int describing)
{
    return kind_of(m)->workspace ? kind_of(m)->workspace(m, describing) : 0;
}

static Status model_run(Model *m, Batch *b)
{
    leave_row(m);
    memset(m->row, 0, m->count * sizeof(double));
    if (m->options.intercept) m->row[0] = 1;
    return kind_of(m)->run && b->rows > 0 ? kind_of(m)->run(m, b) : run_rows(m, b, 0, b->rows);
}
