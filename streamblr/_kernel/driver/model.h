/* The engine's table. Each file in builds/ compiles this once for its instruction set. */
#pragma once
#include "alarms/detector.h"
#include "batch.h"
#include "forecast/forecaster.h"
#include "linalg/rotations.h"
#include "linalg/gram.h"
#include "machine/machine.h"
#include "tabular/engine.h"

static int find_kind(const char *name)
{
    for (int kind = 0; KINDS[kind]; kind++)
        if (strcmp(KINDS[kind]->name, name) == 0) return kind;
    return -1;
}

INLINE void carry(double *live, double *stored, size_t count, int loading)
{
    memcpy(loading ? live : stored, loading ? stored : live, count * sizeof(double));
}

static size_t model_transfer(const Field *f, double *memory, double *stored, int loading)
{
    const size_t packed = triangle((ptrdiff_t)f->count - 1);
    if (stored) {
        double *values = memory + f->offset;
        for (int k = 0; k < f->tiled; k++)
            transfer_triangle(values + k * tiled_size(f->count), f->count, stored + k * packed,
                              loading);
        if (!f->tiled && !f->members) carry(values, stored, f->count, loading);
        for (const Member *member = f->members; member && member->name; member++)
            for (size_t start = 0; start < f->count; start += f->stride, stored += member->count)
                carry(values + start + member->offset, stored, member->count, loading);
    }
    return f->tiled ? f->tiled * packed : f->count;
}

static void model_start(Model *m)
{
    if (m->clock) ((Clock *)m->clock)->is_lenient = 1;
    kind_of(m)->start(m);
}

static size_t model_spare(const Model *m)
{
    return m->options.diffuse ? (size_t)greater(LEAST_NORM_SPARE, lanczos_spare(m->n)) : 0;
}

static void model_open(Model *m, ptrdiff_t first)
{
    kind_of(m)->open(m, first);
    for (ptrdiff_t j = first; j < m->n && j < m->noted; j++) m->complete[j] = !kind_of(m)->rows(m);
}

static void model_revise(Model *m)
{
    leave_row(m);
    if (kind_of(m)->revise) kind_of(m)->revise(m);
}

static void model_move(Model *m, const Model *old)
{
    if (kind_of(m)->move) kind_of(m)->move(m, old);
}

static void model_set_drift(Model *m, ptrdiff_t column, double variance)
{
    if (kind_of(m)->set_drift) kind_of(m)->set_drift(m, column, variance);
}

static double model_rows(const Model *m) { return kind_of(m)->rows(m); }

static Family model_family(const Model *m)
{
    return kind_of(m)->likelihood ? kind_of(m)->likelihood->family : NUMBERS;
}

static ptrdiff_t model_room_for(const Model *m, const Batch *b)
{
    return kind_of(m)->room_for ? kind_of(m)->room_for(m, b) : m->options.room;
}

static const char *model_objection(const Model *m, double y)
{
    return kind_of(m)->likelihood ? kind_of(m)->likelihood->objection(y) : NULL;
}

static int model_sound(const Model *m)
{
    const double count = m->warmup ? ((Warmup *)m->warmup)->count : 0;
    if (m->clock && !clock_sound(m->clock)) return 0;
    return count >= 0 && count <= WARMUP_ROWS && count == floor(count) && kind_of(m)->sound(m);
}

static int model_fold(Model *m, double y, double w)
{
    leave_row(m);
    if (kind_of(m)->fold) kind_of(m)->fold(m, y, w);
    return kind_of(m)->fold != NULL;
}

static int model_absorb(Model *m, const Batch *b, Totals totals)
{
    leave_row(m);
    if (kind_of(m)->absorb) kind_of(m)->absorb(m, b, totals);
    return kind_of(m)->absorb != NULL;
}

static int model_describe(Model *m, double *out, double *workspace)
{
    leave_row(m);
    if (kind_of(m)->describe) kind_of(m)->describe(m, out, workspace);
    return kind_of(m)->describe != NULL;
}

static int model_prepare_draws(Model *m, Prediction *noise)
{
    leave_row(m);
    return kind_of(m)->prepare_draws && kind_of(m)->prepare_draws(m, noise);
}

static void model_draw(Model *m, double deviation, double *normals)
{
    kind_of(m)->draw(m, deviation, normals);
}

const Engine ENGINE = {
    .name = ENGINE_NAME,
    .find_kind = find_kind,
    .lay_out = model_lay_out,
    .start = model_start,
    .open = model_open,
    .move = model_move,
    .set_drift = model_set_drift,
    .settle = model_settle,
    .transfer = model_transfer,
    .sound = model_sound,
    .rows = model_rows,
    .forecast_targets = model_forecast_targets,
    .learn_targets = model_learn_targets,
    .classify = model_classify,
    .revise = model_revise,
    .room_for = model_room_for,
    .family = model_family,
    .objection = model_objection,
    .forecast = model_forecast,
    .weigh = weigh_forecast,
    .learn = model_learn,
    .needs_backup = model_needs_backup,
    .workspace = model_workspace,
    .spare = model_spare,
    .run = model_run,
    .fold = model_fold,
    .absorb = model_absorb,
    .describe = model_describe,
    .prepare_draws = model_prepare_draws,
    .draw = model_draw,
    .add_gram = add_gram,
    .forecaster = &FORECASTER,
    .detector = &DETECTOR,
    .machine = &MACHINE,
    .tabular = &TABULAR,
};
