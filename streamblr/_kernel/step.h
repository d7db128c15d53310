/* One row through a model of any kind: solve once, forecast, learn. */
#pragma once
#include "adaptive.h"
#include "filter.h"
#include "opening.h"

/* A weight counts rows, so where order matters it is learned in up to this many steps. */
#define MOST_STEPS 64

static void model_start(Model *m)
{
    if (m->options.kind == ADAPTIVE) adaptive_start(m);
    else filter_start(m);
}

static void model_open(Model *m, ptrdiff_t first)
{
    if (m->options.kind == ADAPTIVE) adaptive_open(m, first);
    else filter_open(m, first);
}

static void model_lay_out(Model *m, Layout *layout)
{
    layout->count = 0;
    layout->size = 0;
    m->solved = 0;
    m->row = scratch(layout, m->n);
    m->known = scratch(layout, m->n);
    m->opening = m->options.screened ? field(layout, "opening", opening_size(m->n)) : NULL;
    if (m->options.kind == ADAPTIVE) m->parts = adaptive_lay_out(m, layout);
    else m->parts = filter_lay_out(m, layout);
}

INLINE Status solve(Model *m)
{
    return m->options.kind == ADAPTIVE ? adaptive_solve(m) : filter_solve(m);
}

/* A forecast's solve serves the learning that follows. It is the same arithmetic either
 * way, so whether a forecast was made never shows in the results. */
INLINE int is_solved(const Model *m)
{
    return m->solved && memcmp(m->row, m->known, m->n * sizeof(double)) == 0;
}

INLINE void forecast_solved(Model *m, double unseen, double t, Forecast *out)
{
    if (m->options.kind == ADAPTIVE) adaptive_forecast(m, unseen, t, out);
    else filter_forecast(m, unseen, t, out);
}

static void step_solved(Model *m, double y, double w, double t)
{
    if (m->options.kind == ADAPTIVE) adaptive_learn(m, y, w, t);
    else filter_learn(m, y, w, t);
}

/* Forget everything but the opening, which lies first in memory after the two rows. */
static void restart(Model *m)
{
    double *learned = (double *)m->opening + padded(opening_size(m->n));
    Layout layout = {.memory = m->row};
    memset(learned, 0, (char *)m->parts - (char *)learned);
    model_lay_out(m, &layout);
    model_start(m);
    model_open(m, 0);
}

RARE Status screen_opening(Model *m, double y, double w, double t)
{
    Opening *o = m->opening;
    if (!opening_keep(o, m->row, m->n, y, w, t)) return OK;
    const int count = (int)o->count;
    const unsigned long spikes = opening_spikes(o, m->n, count);
    /* What looked like a spike last time may have been the start of a new level. */
    const int again = spikes || (count > 8 && opening_spikes(o, m->n, count / 2));
    if (again) restart(m);
    for (int r = 0; again && r < count; r++) {
        if (spikes >> r & 1) continue;
        for (ptrdiff_t j = 0; j < m->n; j++) m->row[j] = o->x[j][r];
        const Status status = solve(m);
        if (status != OK) return status;
        step_solved(m, o->y[r], o->w[r], o->t[r]);
    }
    for (ptrdiff_t j = 0; j < m->n; j++) m->row[j] = o->x[j][count - 1];
    if (o->count == OPENING_ROWS) memset(o->y, 0, (opening_size(m->n) - 1) * sizeof(double));
    return OK;
}

INLINE int in_opening(const Model *m)
{
    return m->opening && ((Opening *)m->opening)->count < OPENING_ROWS;
}

static int model_needs_backup(const Model *m, double w)
{
    return in_opening(m) || (w > 1 && !is_exact(&m->options));
}

static int weight_overflows(const Model *m, double y, double w)
{
    double largest = fabs(y);
    for (ptrdiff_t i = 0; i < m->n; i++) largest = greater(largest, fabs(m->row[i]));
    return !acceptable(largest * sqrt(w));
}

INLINE Status learn_solved(Model *m, double y, double w, double t)
{
    if (w > 1 && weight_overflows(m, y, w)) return TOO_LARGE;
    if (w < DBL_MIN) return OK;
    m->solved = 0;
    int steps = 1;
    if (w > 1 && !is_exact(&m->options)) w /= steps = (int)lesser(ceil(w), MOST_STEPS);
    for (;;) {
        step_solved(m, y, w, t);
        Status status = in_opening(m) ? screen_opening(m, y, w, t) : OK;
        if (status != OK || --steps == 0 || (status = solve(m)) != OK) return status;
    }
}

static Status model_forecast(Model *m, double unseen, double t, Forecast *out)
{
    if (!is_solved(m)) {
        const Status status = solve(m);
        m->solved = status == OK;
        if (status != OK) return status;
        for (ptrdiff_t i = 0; i < m->n; i += WIDTH) AT(m->known + i) = AT(m->row + i);
    }
    forecast_solved(m, unseen, t, out);
    return OK;
}

static Status model_learn(Model *m, double y, double w, double t)
{
    if (!is_solved(m)) {
        m->solved = 0;
        const Status status = solve(m);
        if (status != OK) return status;
    }
    return learn_solved(m, y, w, t);
}
