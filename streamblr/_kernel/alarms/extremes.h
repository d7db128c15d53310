/* A view of a stream is judged by its own extremes, never by a Gaussian.
 *
 * Of the largest maxima of recent blocks of rows, let u be the (k + 1)th, and S the sum of the k
 * excesses over it. If the tail is exponential with an unknown rate, a block exceeds x with the
 * chance (k / blocks) (1 + (x - u) / S)^-k.
 */
#pragma once
#include "constants.h"
#include "linalg/running.h"

typedef struct {
    double largest[EXTREMES_KEPT], block[EXTREMES_KEPT]; /* in falling order, and whose they were */
    double kept;
    double record, record_block; /* the largest as it was, where `largest` are capped */
    double settled, settling;    /* the record as it was a while ago, and as it will be next */
    double mean, variance;
    double most, sum, squares; /* of the block under way */
} Extremes;
MEMBERS(Extremes, largest, block, kept, record, record_block, settled, settling, mean, variance,
        most, sum, squares);

INLINE int tail_count(double blocks) { return (int)clamp(blocks - 1, 0, TAIL_COUNT); }

static int keep_blocks(Extremes *e, double after, double last)
{
    int kept = 0;
    for (int j = 0; j < (int)clamp(e->kept, 0, EXTREMES_KEPT); j++)
        if (e->block[j] > after && e->block[j] <= last)
            e->largest[kept] = e->largest[j], e->block[kept++] = e->block[j];
    e->kept = kept;
    return kept;
}

static void keep_extreme(Extremes *e, double value, double block)
{
    int kept = keep_blocks(e, block - EXTREME_BLOCKS, block);
    int place = kept < EXTREMES_KEPT ? kept++ : value > e->largest[kept - 1] ? kept - 1 : -1;
    for (; place > 0 && e->largest[place - 1] < value; place--)
        e->largest[place] = e->largest[place - 1], e->block[place] = e->block[place - 1];
    if (place >= 0) e->largest[place] = value, e->block[place] = block;
    e->kept = kept;
}

/* Learn the block that has ended, with its maximum held to `cap`. */
static void close_extremes(Extremes *e, double cap, double alarming, double block, int is_noise)
{
    if (block == 1 || e->most > e->record) e->record = e->most, e->record_block = block;
    if (block - e->record_block > EXTREME_BLOCKS)
        e->record = e->largest[0], e->record_block = e->block[0];
    /* A slow slide would otherwise raise the record ahead of itself, and never pass it. */
    if (as_index(block) % RECORD_DELAY == 0)
        e->settled = lesser(e->settling, e->record), e->settling = e->record;
    if (block < CLEAR_BLOCKS || e->most > alarming) e->settled = e->settling = e->record;
    keep_extreme(e, lesser(e->most, cap), block);
    /* Loud blocks count for more, so that a solar array's days are not judged by its nights. */
    const double variance = e->squares / EXTREME_ROWS;
    const double loudness =
        is_noise && e->variance > 0 ? clamp(variance / e->variance, QUIETEST_BLOCK, 1) : 1;
    if (block > 1)
        follow(&e->variance, variance, lesser(MOMENT_BLOCKS, block - 1) / loudness, DBL_MAX);
    follow(&e->mean, e->sum / EXTREME_ROWS, MOMENT_BLOCKS, block);
    e->sum = e->squares = 0;
}

/* The excess at which a tail of k gives this surprise. It is kept above u. */
INLINE double excess_for(double surprise, int k)
{
    return greater(expm1(surprise / (k ? k : 1)), 0.05);
}

/* S, without the `skipped` largest. */
static double excess_sum(const Extremes *e, int skipped, int k)
{
    const int last = (int)clamp(e->kept - 1, 0, skipped + k);
    double sum = 0;
    for (int j = skipped; j < last; j++) sum += e->largest[j] - e->largest[last];
    return sum;
}

/* Sets u, and returns S. */
static double fit_tail(const Extremes *e, int k, double least_scale, double *start)
{
    *start = e->largest[(int)clamp(e->kept - 1, 0, k)];
    const double floor_of = k * TAIL_FLOOR, least = k * least_scale;
    double sum = excess_sum(e, 0, k) + floor_of * fabs(e->largest[0] - e->mean);
    if (e->kept > OUTLYING_COUNT + k) {
        const double usual = excess_sum(e, OUTLYING_COUNT, k);
        sum = lesser(sum, OUTLYING_TAIL *
                              (usual + floor_of * fabs(e->largest[OUTLYING_COUNT] - e->mean)));
    }
    return greater(sum + least, TINY_SCALE);
}
