/* One row through a model of any kind: solve once, forecast, learn. */
#pragma once
#include "kinds.h"
#include "timing.h"
#include "warmup.h"

INLINE const Operations *kind_of(const Model *m) { return KINDS[m->options.kind]; }

/* A row through the first kind is so quick that calls by pointer would show. Given its table as a
 * constant, the compiler makes them direct, and drops the tests for what it lacks. */
#define WITH_KIND(call, m, ...) \
    ((m)->options.kind == 0 ? call(KINDS[0], m, __VA_ARGS__) : call(kind_of(m), m, __VA_ARGS__))

static void model_lay_out(Model *m, Layout *layout)
{
    begin_layout(layout);
    m->solved = 0;
    const int is_sparse = kind_of(m)->is_sparse;
    const ptrdiff_t width = is_sparse ? sparse_room(m->n) : m->n;
    m->row = scratch(layout, width);
    m->known = scratch(layout, width);
    /* A sparse row is as quick to solve again as to compare, which frees that space. */
    m->columns = is_sparse ? (ptrdiff_t *)m->known : NULL;
    m->count = is_sparse ? 0 : m->n;
    m->noted = !m->options.notes_absence ? 0 : is_sparse ? SPARSE_NOTED_COLUMNS : m->n;
    m->complete = m->options.notes_absence ? field(layout, "complete", m->noted) : NULL;
    timing_lay_out(m, layout);
    m->warmup = m->options.screened ? STRUCTS(layout, "warmup", Warmup, 1) : NULL;
    m->warmup_rows = m->options.screened ? field(layout, "warmup.x", m->n * WARMUP_ROWS) : NULL;
    m->parts = kind_of(m)->lay_out(m, layout);
    m->lines = is_sparse && layout->memory ? kind_of(m)->lines(m) : NULL;
}

/* A forecast's solve serves the learning that follows. It is the same arithmetic either
 * way, so whether a forecast was made never shows in the results. */
INLINE int is_solved(const Model *m)
{
    if (!m->solved) return 0;
    unsigned long long differences = 0, a, b;
    for (ptrdiff_t i = 0; i < padded(m->n); i++) {
        memcpy(&a, m->row + i, sizeof a), memcpy(&b, m->known + i, sizeof b);
        differences |= a ^ b;
    }
    return !differences;
}

static void model_settle(Model *m)
{
    if (kind_of(m)->settle) kind_of(m)->settle(m);
}

/* Before work that is neither a forecast nor an update of the row at hand. */
INLINE void leave_row(Model *m)
{
    m->solved = 0;
    model_settle(m);
}

/* Forget everything but the warm-up, and what lies before it in memory. */
static void restart(Model *m)
{
    double *learned = m->warmup_rows + m->n * WARMUP_ROWS;
    Layout layout = {.memory = m->row};
    memset(learned, 0, (char *)m->parts - (char *)learned);
    model_lay_out(m, &layout);
    kind_of(m)->start(m);
    kind_of(m)->open(m, 0);
}

RARE void screen_warmup(Model *m, double y, double w, double t)
{
    if (!warmup_keep(m, y, w, t)) return;
    Warmup *kept = m->warmup;
    const int count = (int)kept->count;
    const unsigned long spikes = warmup_spikes(m, count);
    /* What looked like a spike last time may have been the start of a new level. */
    const int again = spikes || (count > ROWS_TO_JUDGE && warmup_spikes(m, count / 2));
    if (again) restart(m);
    for (int r = 0; again && r < count; r++) {
        if (spikes >> r & 1) continue;
        warmup_recall(m, r);
        /* One that is too large for the rows that remain is a spike too. */
        if (kind_of(m)->solve(m) == OK) kind_of(m)->learn(m, kept->y[r], kept->w[r], kept->t[r]);
    }
    warmup_recall(m, count - 1);
    if (count == WARMUP_ROWS && awaits_readings(kept)) kept->count = ROWS_TO_JUDGE;
    else if (count == WARMUP_ROWS) warmup_end(m);
}

/* A weight that counts rows is learned in several steps, where order matters. */
INLINE int is_repeated(const Model *m, double w)
{
    return w > 1 && !m->options.precise && kind_of(m)->order_matters(&m->options);
}

static int model_needs_backup(const Model *m, double w)
{
    /* A sparse kind's copy is dear, and its later steps only narrow what the first has solved. */
    return holds_rows(m) || (is_repeated(m, w) && !m->columns);
}

INLINE Status learn_at(const Operations *kind, Model *m, double y, double w, double t)
{
    int steps = 1;
    if (is_repeated(m, w)) w /= steps = (int)lesser(ceil(w), MOST_STEPS);
    for (;;) {
        if (kind->is_full && kind->is_full(m, t)) return NO_ROOM;
        kind->learn(m, y, w, t);
        if (in_warmup(m)) screen_warmup(m, y, w, t);
        if (--steps == 0) return OK;
        const Status status = kind->solve(m);
        if (status != OK) return status;
    }
}

/* At the clock's time. */
static Status learn_held(Model *m, int place)
{
    double y, w;
    recall_row(m, place, &y, &w);
    const Status status = kind_of(m)->solve(m);
    const double now = own_time(m, ((Clock *)m->clock)->now);
    return status == OK ? learn_at(kind_of(m), m, y, w, now) : status;
}

RARE Status learn_stamped(Model *m, double y, double w, double t)
{
    Clock *clock = m->clock;
    Status status = OK;
    int held = holds_rows(m) ? (int)clock->held : 0;
    const int is_expected = clock_expects(clock, t);
    /* The clock moves only once the row is in, since a window may have to grow first. */
    if (is_expected || t < clock->now) {
        status = learn_at(kind_of(m), m, y, w, own_time(m, is_expected ? t : clock->now));
        if (status != OK) return status;
    } else if (!held && clock->held) {
        clock->held = 0;
        return learn_stamped(m, y, w, t);
    }
    if (is_expected) {
        clock_advance(clock, t);
        clock_count_reading(clock);
        return OK;
    }
    const int place = clock_hold(clock, t), is_ahead = t >= clock->now;
    if (place == LATE_STAMP) return OK;
    if (is_ahead) hold_row(m, held, y, w);
    for (; held > place && status == OK; held--) status = learn_held(m, place);
    for (double before = clock->now; status == OK && clock_release(clock); before = clock->now) {
        clock_count_reading(clock);
        if (is_ahead) status = learn_held(m, 0);
        else if (clock->now < before) ((HeldRows *)m->held)->shift += before - clock->now;
    }
    /* The rows of a clock that was set back are in already. */
    if (!is_ahead && !clock_is_held_back(clock)) clock->held = 0;
    return status;
}

INLINE Status learn_solved(const Operations *kind, Model *m, double y, double w, double t)
{
    if (kind->likelihood && !is_target(m, kind->likelihood, y)) return BAD_TARGET;
    if (w > 1 && weight_overflows(m, y, w)) return TOO_LARGE;
    if (w < DBL_MIN) return OK;
    m->solved = 0;
    if (m->clock && t != NO_TIME) return learn_stamped(m, y, w, t);
    return m->clock && m->options.duration ? NEEDS_TIME : learn_at(kind, m, y, w, t);
}

INLINE void forecast_solved(const Operations *kind, const Model *m, double unseen, double t,
                            int scored, Prediction *out)
{
    t = own_time(m, t);
    if (scored && kind->forecast_scored) kind->forecast_scored(m, unseen, t, out);
    else kind->forecast(m, unseen, t, out);
}

INLINE Status solve_once(const Operations *kind, Model *m)
{
    if (!kind->is_sparse && is_solved(m)) return OK;
    const Status status = kind->solve(m);
    m->solved = status == OK;
    for (ptrdiff_t i = 0; !kind->is_sparse && i < m->n; i += WIDTH)
        AT(m->known + i) = AT(m->row + i);
    return status;
}

INLINE Status solve_and_forecast(const Operations *kind, Model *m, double unseen, double t,
                                 int scored, Prediction *out)
{
    const Status status = solve_once(kind, m);
    if (status == OK) forecast_solved(kind, m, unseen, t, scored, out);
    return status;
}

INLINE Status solve_and_learn(const Operations *kind, Model *m, double y, double w, double t)
{
    if (kind->is_sparse || !is_solved(m)) {
        m->solved = 0;
        const Status status = kind->solve(m);
        if (status != OK) return status;
    }
    return learn_solved(kind, m, y, w, t);
}

FLATTEN Status model_forecast(Model *m, double unseen, double t, int scored, Prediction *out)
{
    return WITH_KIND(solve_and_forecast, m, unseen, t, scored, out);
}

FLATTEN Status model_learn(Model *m, double y, double w, double t)
{
    return WITH_KIND(solve_and_learn, m, y, w, t);
}

static Status model_classify(Model *m, double unseen, double *probabilities)
{
    const Status status = solve_once(kind_of(m), m);
    if (status == OK) kind_of(m)->classify(m, unseen, probabilities);
    return status;
}

/* With no `out`, it only solves the row. */
static Status model_forecast_targets(Model *m, double unseen, Prediction *out)
{
    Status status = solve_once(&TARGETS, m);
    if (status != OK || !out) return status;
    targets_forecast(m, unseen, out);
    for (ptrdiff_t k = 0; k < m->options.targets; k++)
        if (!is_finite(out[k].mean)) status = TOO_LARGE;
    return status;
}

static double model_learn_targets(Model *m, const double *y, double w, double *errors)
{
    m->solved = 0;
    return targets_learn(m, y, w, errors);
}
