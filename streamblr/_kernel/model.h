/* The engine's table. Each engine_*.c compiles this once for its instruction set. */
#pragma once
#include "batch.h"

static size_t model_transfer(const Field *f, double *memory, double *stored, int loading)
{
    if (stored) {
        double *values = memory + f->offset;
        if (f->tiled) transfer_triangle(values, f->count, stored, loading);
        else memcpy(loading ? values : stored, loading ? stored : values, 8 * f->count);
    }
    return f->tiled ? (size_t)triangle((ptrdiff_t)f->count - 1) : f->count;
}

/* Whether a loaded state is safe to run: counts that index memory, and signs. */
static int model_sound(const Model *m)
{
    const double count = m->opening ? ((Opening *)m->opening)->count : 0;
    if (count < 0 || count > OPENING_ROWS || count != floor(count)) return 0;
    return m->options.kind == ADAPTIVE ? adaptive_sound(m) : filter_sound(m);
}

static void model_fold(Model *m, double y, double w)
{
    Filter *f = m->parts;
    m->solved = 0;
    f->tally->residual = greater(f->tally->residual + factor_sweep(&f->factor, m->row, y, w), 0);
}

const Engine ENGINE = {
    .name = ENGINE_NAME,
    .lay_out = model_lay_out,
    .start = model_start,
    .open = model_open,
    .transfer = model_transfer,
    .sound = model_sound,
    .forecast = model_forecast,
    .learn = model_learn,
    .needs_backup = model_needs_backup,
    .workspace = model_workspace,
    .run = model_run,
    .fold = model_fold,
    .describe = adaptive_describe,
};
