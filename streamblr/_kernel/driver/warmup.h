/* A stream's first rows, kept until they can be judged.
 *
 * A gate needs a scale, and the first rows set that scale. So they are checked in hindsight
 * against their medians, and if one was a spike the model starts again without it.
 */
#pragma once
#include "linalg/layout.h"

/* The rows' features lie in `warmup_rows`, column after column. */
typedef struct {
    double count;
    double y[WARMUP_ROWS], w[WARMUP_ROWS], t[WARMUP_ROWS];
} Warmup;
MEMBERS(Warmup, count, y, w, t);

INLINE int in_warmup(const Model *m)
{
    return m->warmup && ((Warmup *)m->warmup)->count < WARMUP_ROWS;
}

/* Returns whether it is time to judge. */
static int warmup_keep(Model *m, double y, double w, double t)
{
    Warmup *kept = m->warmup;
    const int r = (int)kept->count++;
    kept->y[r] = y, kept->w[r] = w, kept->t[r] = t;
    for (ptrdiff_t j = 0; j < m->n; j++) m->warmup_rows[j * WARMUP_ROWS + r] = m->row[j];
    return r + 1 >= ROWS_TO_JUDGE && (r & (r + 1)) == 0;
}

static void warmup_recall(Model *m, int r)
{
    for (ptrdiff_t j = 0; j < m->n; j++) m->row[j] = m->warmup_rows[j * WARMUP_ROWS + r];
}

/* A saved model should hold no rows that it no longer needs. */
static void warmup_end(Model *m)
{
    *(Warmup *)m->warmup = (Warmup){.count = WARMUP_ROWS};
    memset(m->warmup_rows, 0, m->n * WARMUP_ROWS * sizeof(double));
}

static double ranked(const double *values, int count, int rank)
{
    double sorted[WARMUP_ROWS];
    for (int i = 0; i < count; i++) {
        int j = i;
        for (; j > 0 && sorted[j - 1] > values[i]; j--) sorted[j] = sorted[j - 1];
        sorted[j] = values[i];
    }
    return sorted[rank];
}

INLINE int dwarfs(double code, double reading)
{
    return fabs(code) > OVERRANGE_LEAST && fabs(code) > OVERRANGE * fabs(reading) && reading != 0;
}

/* Bit r is set if value r is an instrument's code, which may outnumber the readings. */
static unsigned long find_codes(const double *values, int count)
{
    double code = 0, reading = 0;
    unsigned long codes = 0;
    for (int r = 0; r < count; r++)
        if (fabs(values[r]) > fabs(code)) code = values[r];
    for (int r = 0; r < count; r++)
        if (values[r] == code) codes |= 1ul << r;
        else reading = greater(reading, fabs(values[r]));
    return dwarfs(code, reading) ? codes : 0;
}

/* Whether the targets may all be codes, so that there is nothing yet to judge them by. */
static int awaits_readings(const Warmup *kept)
{
    int same = fabs(kept->y[0]) > OVERRANGE_LEAST;
    for (int r = 1; r < kept->count; r++) same &= kept->y[r] == kept->y[0];
    return same;
}

/* Bit r is set if value r is a spike. A column that mostly stands still has none. */
static unsigned long find_spikes(const double *values, int count)
{
    const double median = ranked(values, count, count / 2);
    double deviations[WARMUP_ROWS];
    for (int r = 0; r < count; r++) deviations[r] = fabs(values[r] - median);
    const double usual = ranked(deviations, count, 3 * count / 4 - 1);
    unsigned long spikes = find_codes(values, count);
    for (int r = 0; r < count && usual > 0; r++)
        if (deviations[r] > SPIKE * usual) spikes |= 1ul << r;
    return spikes;
}

static unsigned long warmup_spikes(const Model *m, int count)
{
    unsigned long spikes = find_spikes(((Warmup *)m->warmup)->y, count);
    for (ptrdiff_t j = 0; j < m->n; j++)
        spikes |= find_spikes(m->warmup_rows + j * WARMUP_ROWS, count);
    return spikes;
}
