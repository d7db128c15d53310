/* Arrays of rows. Values are checked as they are read; on failure the caller rolls back. */
#pragma once
#include "step.h"

static Status run_rows(Model *m, Batch *b, ptrdiff_t first, ptrdiff_t end)
{
    const Operations *kind = kind_of(m);
    for (ptrdiff_t r = first; r < end; r++) {
        const double t = b->t ? b->t[r] : NO_TIME;
        double unseen = 0;
        b->failed_row = r;
        Status status = read_row(m, b, r, &unseen);
        if (status != OK || (status = kind->solve(m)) != OK) return status;
        if (b->forecasts) {
            Forecast forecast;
            kind->forecast(m, unseen, t, &forecast);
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

static size_t model_workspace(const Model *m)
{
    return kind_of(m)->workspace ? kind_of(m)->workspace(m) : 0;
}

static Status model_run(Model *m, Batch *b)
{
    m->solved = 0;
    memset(m->row, 0, m->n * sizeof(double));
    if (m->options.intercept) m->row[0] = 1;
    return kind_of(m)->run && b->rows > 0 ? kind_of(m)->run(m, b) : run_rows(m, b, 0, b->rows);
}
