/* A bounded, weighted sample that stands for all the rows so far.
 *
 * Until it is full it has them all. Then repeats are merged and, if that frees too little, it is
 * thinned: a row is kept with some probability, and its weight is divided by that.
 */
#pragma once
#include <stdlib.h>

#include "likelihood.h"

/* A site for each predictor follows it, and then its value in each column. */
typedef struct {
    double key; /* a hash of the values and the target */
    double y;
    double weight, seen_weight; /* that it stands for, and that it came with */
    Site sites[];               /* for a unit of weight */
} SampledRow;

typedef struct {
    double count;
    double fade;      /* the weights have yet to be multiplied by this */
    double weight;    /* of the rows that it stands for */
    double thinnings;
} SampleCounts;
MEMBERS(SampleCounts, count, fade, weight, thinnings);

typedef struct {
    SampleCounts *counts;
    double *rows;
    ptrdiff_t predictors, n, stride;
} Sample;

static Sample sample_lay_out(Layout *layout, ptrdiff_t room, ptrdiff_t predictors, ptrdiff_t n)
{
    Sample s = {STRUCTS(layout, "sample", SampleCounts, 1), NULL, predictors, n};
    s.stride = DOUBLES_IN(SampledRow) + predictors * DOUBLES_IN(Site) + n;
    s.rows = moved_field(layout, "sample.rows", room * s.stride);
    return s;
}

INLINE ptrdiff_t sample_size(const Sample *s) { return (ptrdiff_t)s->counts->count; }

INLINE SampledRow *sampled(const Sample *s, ptrdiff_t r)
{
    return (SampledRow *)(s->rows + r * s->stride);
}

INLINE double *values_of(const Sample *s, SampledRow *row)
{
    return (double *)(row->sites + s->predictors);
}

/* The rows that it may hold: a power of two. A fit's error goes by the columns over the rows. */
static ptrdiff_t sample_capacity(ptrdiff_t n, double forgetting)
{
    const double wanted = clamp(SAMPLE_ROWS_A_COLUMN * n, SAMPLE_LEAST_ROWS, SAMPLE_MOST_ROWS);
    const double affordable = greater(SAMPLE_CELLS / (2.0 * n), SAMPLE_LEAST_ROWS / 2);
    const double remembered = forgetting < 1 ? SAMPLE_MEMORIES / (1 - forgetting) : INFINITY;
    ptrdiff_t capacity = LEAST_ROOM;
    while (capacity < lesser(lesser(wanted, affordable), remembered)) capacity *= 2;
    return capacity;
}

static void sample_move(Sample *to, const Sample *from)
{
    const size_t bytes = from->stride * sizeof(double);
    if (to->stride == from->stride) memcpy(to->rows, from->rows, sample_size(from) * bytes);
    for (ptrdiff_t r = 0; to->stride != from->stride && r < sample_size(from); r++)
        memcpy(sampled(to, r), sampled(from, r), bytes);
}

/* SplitMix64's scrambler. */
INLINE uint64_t scrambled(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9u;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBu;
    return bits ^ bits >> 31;
}

/* Zeros add nothing, so a row keeps its key when a column is added. */
INLINE double key_of(const double *values, ptrdiff_t n, double y)
{
    uint64_t sum, bits;
    memcpy(&sum, &y, sizeof sum);
    for (ptrdiff_t j = 1; j < n; j++) {
        memcpy(&bits, values + j, sizeof bits);
        sum += values[j] == 0 ? 0 : (bits ^ bits >> 32) * (0x9E3779B97F4A7C15u * (2 * j + 1));
    }
    return (double)(scrambled(sum) >> 11);
}

/* There must be room. Its sites are left empty. */
INLINE SampledRow *sample_append(Sample *s, const double *values, double y, double weight)
{
    SampledRow *row = sampled(s, sample_size(s));
    row->key = key_of(values, s->n, y);
    row->y = y;
    row->weight = row->seen_weight = weight / s->counts->fade;
    memcpy(values_of(s, row), values, s->n * sizeof(double));
    s->counts->count++;
    s->counts->weight += weight;
    return row;
}

static void apply_fade(Sample *s)
{
    for (ptrdiff_t r = 0; s->counts->fade < 1 && r < sample_size(s); r++) {
        sampled(s, r)->weight *= s->counts->fade;
        sampled(s, r)->seen_weight *= s->counts->fade;
    }
    s->counts->fade = 1;
}

/* Drop the rows with no weight. A saved model should hold nothing of them. */
static void compact(Sample *s)
{
    ptrdiff_t kept = 0;
    for (ptrdiff_t r = 0; r < sample_size(s); r++)
        if (sampled(s, r)->weight > TINY)
            memmove(sampled(s, kept++), sampled(s, r), s->stride * sizeof(double));
    memset(sampled(s, kept), 0, (sample_size(s) - kept) * s->stride * sizeof(double));
    s->counts->count = (double)kept;
}

static int by_key(const void *a, const void *b)
{
    const double first = ((const SampledRow *)a)->key, second = ((const SampledRow *)b)->key;
    return (first > second) - (first < second);
}

static int are_repeats(const Sample *s, SampledRow *a, SampledRow *b)
{
    int same = a->key == b->key && a->y == b->y;
    for (ptrdiff_t j = 0; same && j < s->n; j++) same = values_of(s, a)[j] == values_of(s, b)[j];
    return same;
}

/* Among the rows from `first` on. It leaves them in the order of their keys, which is as good as
 * shuffled, and is the same however they came. */
static void merge_repeats(Sample *s, ptrdiff_t first)
{
    qsort(sampled(s, first), sample_size(s) - first, s->stride * sizeof(double), by_key);
    for (ptrdiff_t r = first + 1; r < sample_size(s); r++) {
        SampledRow *row = sampled(s, r), *before = sampled(s, r - 1);
        if (!are_repeats(s, row, before)) continue;
        const double share = before->weight / (before->weight + row->weight);
        for (ptrdiff_t k = 0; k < s->predictors; k++) {
            Site *site = row->sites + k;
            site->precision += share * (before->sites[k].precision - site->precision);
            site->pull += share * (before->sites[k].pull - site->pull);
        }
        row->weight += before->weight;
        row->seen_weight += before->seen_weight;
        before->weight = 0;
    }
    compact(s);
}

/* The factor that turns importances into probabilities, capped at 1, that add up to `kept`. */
static double inclusion_scale(const double *importances, ptrdiff_t count, double kept)
{
    double scale = 0, certain = -1;
    for (double before = -2; certain > before;) {
        double rest = 0;
        before = certain;
        certain = 0;
        for (ptrdiff_t r = 0; r < count; r++) {
            if (scale * importances[r] >= 1) certain++;
            else rest += importances[r];
        }
        scale = greater(scale, (kept - certain) / greater(rest, TINY));
    }
    return scale;
}

/* Keep about so many rows, by systematic sampling within each class, so that the classes keep
 * their weights. Counts are divided likewise. */
static void thin(Sample *s, const double *importances, ptrdiff_t kept)
{
    enum { STRATA = LEAST_ROOM / 4 };
    const double scale = inclusion_scale(importances, sample_size(s), (double)kept);
    const uint64_t seed = STRATA * (uint64_t)as_index(++s->counts->thinnings);
    double credits[STRATA];
    for (int k = 0; k < STRATA; k++) credits[k] = (scrambled(seed + k) >> 11) * 0x1p-53;
    for (ptrdiff_t r = 0; r < sample_size(s); r++) {
        SampledRow *row = sampled(s, r);
        const double probability = lesser(scale * importances[r], 1);
        double *credit = credits + wrapped(as_index(row->y), STRATA);
        *credit += probability;
        row->weight = *credit >= 1 ? row->weight / probability : 0;
        *credit -= *credit >= 1;
    }
    compact(s);
}
