/* The factored posterior of the latest rows alone. No row is ever subtracted, which would leave
 * a spike's rounding behind.
 *
 * Rows are numbered as they come. Level k of a stack holds the factor of rows low[k] to high[k],
 * and each level has the rows of the one below and half of the older ones that remain. To drop
 * rows, go back to the last level that lacks them, add the newer rows that it has missed, and
 * build up again. That costs about log2(N) updates a row, and log2(N) factors of memory.
 */
#pragma once
#include "factored.h"

/* Enough for halving MOST_ROOM rows down to none. */
enum { MOST_LEVELS = 30 };

typedef struct {
    double oldest, next; /* the window is rows oldest to next - 1 */
    double depth, low[MOST_LEVELS], high[MOST_LEVELS];
    double middle; /* the row from which the first level grew both ways */
} Stack;
MEMBERS(Stack, oldest, next, depth, low, high, middle);

typedef struct {
    Factored top; /* of the whole window */
    Stack *stack;
    double *x, *y, *w, *t; /* a ring of rows */
    /* The levels follow from the rows, so they are not stored, but built again when needed. */
    double *top_memory, *levels, *row;
    size_t level_size;
    int has_levels;
} Window;

/* Each level halves the rows that are left, and the top needs no copy. */
INLINE int levels_for(ptrdiff_t room)
{
    int levels = 1;
    while (room >>= 1) levels++;
    return levels;
}

static void *window_lay_out(const Model *m, Layout *layout)
{
    const ptrdiff_t room = m->options.room;
    const size_t start = layout->size;
    Window w = {.top_memory = scratch(layout, 0)};
    w.top = factored_parts(m, layout);
    w.level_size = layout->size - start;
    w.stack = STRUCTS(layout, "window", Stack, 1);
    w.x = moved_field(layout, "window.x", room * m->n);
    w.y = moved_field(layout, "window.y", room);
    w.w = moved_field(layout, "window.w", room);
    w.t = moved_field(layout, "window.t", room);
    w.levels = scratch(layout, levels_for(room) * w.level_size);
    w.row = scratch(layout, m->n);
    return keep(layout, &w, sizeof w);
}

INLINE ptrdiff_t slot_of(const Model *m, double row)
{
    return (long long)row & (m->options.room - 1);
}

static void window_move(Model *m, const Model *old)
{
    Window *to = m->parts;
    const Window *from = old->parts;
    for (double row = to->stack->oldest; row < to->stack->next; row++) {
        const ptrdiff_t here = slot_of(m, row), there = slot_of(old, row);
        memcpy(to->x + here * m->n, from->x + there * old->n, old->n * sizeof(double));
        to->y[here] = from->y[there], to->w[here] = from->w[there], to->t[here] = from->t[there];
    }
    to->has_levels = from->has_levels && m->n == old->n;
    const size_t size = to->has_levels ? (size_t)to->stack->depth * to->level_size : 0;
    memcpy(to->levels, from->levels, size * sizeof(double));
}

static int window_sound(const Model *m)
{
    const Stack *s = ((Window *)m->parts)->stack;
    const double exact = 1 / DBL_EPSILON;
    int sound = factored_sound(m) && s->oldest >= 0 && s->oldest <= s->next && s->next < exact &&
                s->next - s->oldest <= m->options.room && s->depth >= 0 &&
                s->depth <= levels_for(m->options.room) && s->depth == floor(s->depth) &&
                s->oldest == floor(s->oldest) && s->next == floor(s->next);
    for (int k = 0; sound && k < s->depth; k++)
        sound = s->oldest <= s->low[k] && s->low[k] <= s->high[k] && s->high[k] <= s->next &&
                s->low[0] <= s->middle && s->middle <= s->next;
    return sound;
}

static void add_rows(Model *m, double first, double end)
{
    Window *w = m->parts;
    Model replay = *m;
    replay.row = w->row;
    for (double row = first; row < end; row++) {
        const ptrdiff_t slot = slot_of(m, row);
        for (ptrdiff_t j = 0; j < m->n; j++) w->row[j] = w->x[slot * m->n + j];
        if (factored_solve(&replay) == OK) factored_learn(&replay, w->y[slot], w->w[slot], NO_TIME);
    }
}

static void clear_top(Model *m)
{
    Window *w = m->parts;
    const Factor *f = &w->top.factor;
    memset(w->top_memory, 0, w->level_size * sizeof(double));
    for (ptrdiff_t i = m->n; i < padded(m->n); i++) f->diagonal[i] = 1;
    filter_start(m);
    factored_open(m, 0);
}

INLINE void keep_level(Window *w, int level)
{
    memcpy(w->levels + level * w->level_size, w->top_memory, w->level_size * sizeof(double));
}

/* In the order in which the rows first went in, so that even the rounding is the same. */
RARE void rebuild_levels(Model *m)
{
    Window *w = m->parts;
    const Stack *s = w->stack;
    clear_top(m);
    for (int k = 0; k < s->depth; k++) {
        const double low = k ? s->low[k - 1] : s->middle, high = k ? s->high[k - 1] : s->middle;
        add_rows(m, s->low[k], low);
        add_rows(m, high, s->high[k]);
        keep_level(w, k);
    }
}

/* Make the top the factor of the window, which has lost its oldest rows. */
static void restack(Model *m)
{
    Window *w = m->parts;
    Stack *s = w->stack;
    int depth = (int)s->depth;
    while (depth > 0 && s->low[depth - 1] < s->oldest) depth--;
    s->depth = depth;
    if (!w->has_levels) rebuild_levels(m);
    w->has_levels = 1;
    double low = s->next;
    if (depth > 0) {
        memcpy(w->top_memory, w->levels + --depth * w->level_size, w->level_size * sizeof(double));
        add_rows(m, s->high[depth], s->next);
        low = s->low[depth];
    } else {
        clear_top(m);
        s->middle = low;
    }
    while (low > s->oldest) {
        /* An empty level is not worth keeping. Nor is there room for more in a damaged stack. */
        if (low < s->next && depth < levels_for(m->options.room)) {
            keep_level(w, depth);
            s->low[depth] = low, s->high[depth++] = s->next;
        }
        const double half = s->oldest + floor((low - s->oldest) / 2);
        add_rows(m, half, low);
        low = half;
    }
    s->depth = depth;
}

/* A late row counts as arriving now, and one with no time as one unit later. */
INLINE double window_clock(const Model *m, double t)
{
    const Window *w = m->parts;
    const Stack *s = w->stack;
    if (s->next == s->oldest) return t == NO_TIME ? 0 : t;
    const double latest = w->t[slot_of(m, s->next - 1)];
    return t == NO_TIME ? latest + 1 : greater(t, latest);
}

/* The oldest row that stays when another comes. */
INLINE double oldest_after(const Model *m, double now)
{
    const Window *w = m->parts;
    const Stack *s = w->stack;
    if (m->options.window > 0) return greater(s->oldest, s->next + 1 - m->options.window);
    double row = s->oldest;
    while (row < s->next && w->t[slot_of(m, row)] <= now - m->options.duration) row++;
    return row;
}

static int window_is_full(const Model *m, double t)
{
    const Stack *s = ((Window *)m->parts)->stack;
    return s->next - oldest_after(m, window_clock(m, t)) >= m->options.room;
}

/* A saved model should hold no rows that it no longer needs. */
INLINE void erase_rows(Model *m, double first, double end)
{
    Window *w = m->parts;
    for (double row = first; row < end; row++) {
        const ptrdiff_t slot = slot_of(m, row);
        for (ptrdiff_t j = 0; j < m->n; j++) w->x[slot * m->n + j] = 0;
        w->y[slot] = w->w[slot] = w->t[slot] = 0;
    }
}

static void window_learn(Model *m, double y, double weight, double t)
{
    Window *w = m->parts;
    Stack *s = w->stack;
    const double now = window_clock(m, t), oldest = oldest_after(m, now);
    const int drops = oldest > s->oldest;
    const ptrdiff_t slot = slot_of(m, s->next++);
    erase_rows(m, s->oldest, oldest);
    s->oldest = oldest;
    memcpy(w->x + slot * m->n, m->row, m->n * sizeof(double));
    w->y[slot] = y, w->w[slot] = weight, w->t[slot] = now;
    if (drops) restack(m);
    else factored_learn(m, y, weight, NO_TIME);
}

static const Operations WINDOW = {
    .name = "window",
    .lay_out = window_lay_out,
    .start = filter_start,
    .open = factored_open,
    .sound = window_sound,
    .rows = filter_rows,
    .order_matters = filter_order_matters,
    .solve = factored_solve,
    .forecast = factored_forecast,
    .learn = window_learn,
    .run = factored_run,
    .workspace = factored_workspace,
    .is_full = window_is_full,
    .move = window_move,
    .describe = factored_describe,
};
