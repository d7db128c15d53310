/* For a model that goes by time: its clock, and the rows whose stamps are suspects.
 *
 * Its kind only ever sees a time that runs forwards. A row from the past counts as arriving now.
 * One from far ahead waits until later rows confirm its time or refute it, and is then learned at
 * that time or now.
 */
#pragma once
#include "clock.h"
#include "linalg/layout.h"

MEMBERS(Clock, now, wait, rows, waits, ties, interval, mean_wait, since_reading, last_wait, same_waits,
        longest, second_longest, is_lenient, was_behind, held, suspects);

/* The rows' features lie in `held_rows`, column after column. */
typedef struct {
    double shift; /* from stamps to the kind's time, after the clock has been set back */
    double y[MOST_SUSPECTS], w[MOST_SUSPECTS];
} HeldRows;
MEMBERS(HeldRows, shift, y, w);

INLINE int goes_by_time(const Options *o)
{
    return o->half_life > 0 || o->duration > 0 || o->drift_per > 0;
}

static void timing_lay_out(Model *m, Layout *layout)
{
    const int is_timed = goes_by_time(&m->options);
    m->clock = is_timed ? STRUCTS(layout, "clock", Clock, 1) : NULL;
    m->held = is_timed ? STRUCTS(layout, "held", HeldRows, 1) : NULL;
    m->held_rows = is_timed ? field(layout, "held.x", m->n * MOST_SUSPECTS) : NULL;
}

INLINE int holds_rows(const Model *m)
{
    return m->clock && ((Clock *)m->clock)->held && !clock_is_held_back(m->clock);
}

/* The kind's time for a stamp. */
INLINE double own_time(const Model *m, double t)
{
    return m->clock && t != NO_TIME ? t + ((HeldRows *)m->held)->shift : t;
}

static void hold_row(Model *m, int place, double y, double w)
{
    HeldRows *held = m->held;
    held->y[place] = y, held->w[place] = w;
    for (ptrdiff_t j = 0; j < m->n; j++) m->held_rows[j * MOST_SUSPECTS + place] = m->row[j];
}

/* Make a held row the one at hand, and close up those after it. */
static void recall_row(Model *m, int place, double *y, double *w)
{
    HeldRows *held = m->held;
    for (ptrdiff_t j = -2; j < m->n; j++) {
        double *column = j == -2 ? held->y : j == -1 ? held->w : m->held_rows + j * MOST_SUSPECTS;
        *(j == -2 ? y : j == -1 ? w : m->row + j) = column[place];
        memmove(column + place, column + place + 1, (MOST_SUSPECTS - 1 - place) * sizeof(double));
        column[MOST_SUSPECTS - 1] = 0;
    }
}
