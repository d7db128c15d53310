/* Two things that the views cannot see: a burst that comes at the same time each day or week, and a
 * floor that has risen beneath heavy bursts. */
#pragma once
#include "views.h"

/* The strange residual of one slot, and in how many cycles in a row its like has come. */
typedef struct {
    double size, cycle, streak;
} Habit;
MEMBERS(Habit, size, cycle, streak);

/* Notes a strange row. Returns whether the cycles before had such rows at this time. */
static int is_habit(Habit *slots, int count, double cycles, double residual, double needed)
{
    Habit *h = slots + (int)(share_of(cycles) * count + 1e-6) % count;
    const double cycle = floor(cycles), ratio = residual / (h->size ? h->size : TINY);
    const int is_alike = ratio > 0 && ratio < 2 && cycle - h->cycle <= 1;
    if (cycle != h->cycle)
        *h = (Habit){is_alike ? h->size : 0, cycle, is_alike ? h->streak + 1 : 0};
    if (fabs(residual) > fabs(h->size) && (is_alike || !h->streak)) h->size = residual;
    return is_alike && h->streak >= needed;
}

/* Of each block's least value. */
typedef struct {
    double rows, least, mean, spread, record;
    double run, run_start, run_least; /* of rows that are all above the alarming level */
} Floor;
MEMBERS(Floor, rows, least, mean, spread, record, run, run_start, run_least);

/* Returns whether the floor has risen. */
static int follow_floor(Floor *f, double y, double stamp, double quantum)
{
    const double blocks = floor(f->rows / EXTREME_ROWS);
    const double level = f->record + (f->record - f->mean) + JUMP_ERRORS * f->spread + quantum;
    if (blocks >= CLEAR_BLOCKS && y > level) {
        if (!f->run++) f->run_start = stamp, f->run_least = y;
        f->run_least = lesser(f->run_least, y);
        return f->run > 2 * EXTREME_ROWS;
    }
    f->least = as_index(f->rows++) % EXTREME_ROWS ? lesser(f->least, y) : y, f->run = 0;
    if (as_index(f->rows) % EXTREME_ROWS) return 0;
    follow(&f->mean, f->least, EXTREME_BLOCKS, blocks + 1);
    follow(&f->spread, fabs(f->least - f->mean), EXTREME_BLOCKS, blocks + 1);
    follow(&f->record, f->least, blocks && f->least < f->record ? RETURN_ROWS : 1, DBL_MAX);
    return 0;
}
