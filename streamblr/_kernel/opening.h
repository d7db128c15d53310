/* A stream's first rows, kept until they can be judged.
 *
 * A gate needs a scale, and the first rows set that scale. So they are checked in hindsight
 * against their medians, and if one was a spike the model starts again without it.
 */
#pragma once
#include "layout.h"

#define OPENING_ROWS 32
/* In units of the deviation from the median that three rows in four stay within. */
#define OPENING_SPIKE 30.0

typedef struct {
    double count;
    double y[OPENING_ROWS], w[OPENING_ROWS], t[OPENING_ROWS];
    double x[][OPENING_ROWS];
} Opening;

INLINE size_t opening_size(ptrdiff_t n) { return DOUBLES_IN(Opening) + n * OPENING_ROWS; }

/* Returns whether it is time to judge: at 8, 16 and 32 rows. */
static int opening_keep(Opening *o, const double *row, ptrdiff_t n, double y, double w, double t)
{
    const int r = (int)o->count++;
    o->y[r] = y, o->w[r] = w, o->t[r] = t;
    for (ptrdiff_t j = 0; j < n; j++) o->x[j][r] = row[j];
    return r >= 7 && (r & (r + 1)) == 0;
}

static double ranked(const double *values, int count, int rank)
{
    double sorted[OPENING_ROWS];
    for (int i = 0; i < count; i++) {
        int j = i;
        for (; j > 0 && sorted[j - 1] > values[i]; j--) sorted[j] = sorted[j - 1];
        sorted[j] = values[i];
    }
    return sorted[rank];
}

/* Bit r is set if value r is a spike. A column that mostly stands still has none. */
static unsigned long find_spikes(const double *values, int count)
{
    const double median = ranked(values, count, count / 2);
    double deviations[OPENING_ROWS];
    for (int r = 0; r < count; r++) deviations[r] = fabs(values[r] - median);
    const double usual = ranked(deviations, count, 3 * count / 4 - 1);
    unsigned long spikes = 0;
    for (int r = 0; r < count && usual > 0; r++)
        if (deviations[r] > OPENING_SPIKE * usual) spikes |= 1ul << r;
    return spikes;
}

static unsigned long opening_spikes(const Opening *o, ptrdiff_t n, int count)
{
    unsigned long spikes = find_spikes(o->y, count);
    for (ptrdiff_t j = 0; j < n; j++) spikes |= find_spikes(o->x[j], count);
    return spikes;
}
