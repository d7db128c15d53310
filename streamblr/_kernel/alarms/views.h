/* The views of one sensor: its errors and its value, each smoothed over several spans. Every view
 * is judged by the tail of its own past, never by a Gaussian. */
#pragma once
#include "constants.h"
#include "linalg/running.h"

/* What the regressions make of a reading. The errors are given the sensor's own past; given that
 * and the other sensors or the features; and given only those and the season. */
enum { OWN_ERROR, JOINT_ERROR, RESIDUAL, VALUE, INPUTS };

/* The number is the span in rows. Those before SPREAD_12 count in both directions. A trend is of
 * the residual, and a change of the value, each from its slow mean. A local view is of the error
 * over its recent size. The floor is the least value of the last one or two blocks. */
enum {
    OWN_1, OWN_4, JOINT_1, JOINT_4, RESIDUAL_1, RESIDUAL_12, RESIDUAL_48, TREND_16, CHANGE_16,
    LOCAL_1, LOCAL_4, SPREAD_12, SPREAD_48, FLOOR, UP_1, UP_12, UP_48, DOWN_1, DOWN_12, DOWN_48,
    VIEWS
};
#define EACH_VIEW for (int v = 0; v < VIEWS; v++)

static const double VIEW_RATE[VIEWS] = {
    1, 1 / 4., 1, 1 / 4., 1, 1 / 12., 1 / 48., 1 / 16., 1 / 16.,
    1, 1 / 4., 1 / 12., 1 / 48., 1, 1, 1 / 12., 1 / 48., 1, 1 / 12., 1 / 48.,
};
/* Multiplying by this, and taking the greater, gives the size of a view that counts both ways. */
static const double VIEW_MIRROR[VIEWS] = {
    -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
};

typedef struct {
    double means[VIEWS];
    double local_size;       /* of the latest errors */
    double least, rows;      /* the least value of the block under way, and its rows */
    double former_least;
    double slow_residual, slow_value;
} Views;
MEMBERS(Views, means, local_size, least, rows, former_least, slow_residual, slow_value);

/* The largest maxima are kept for two spans of blocks. The longer sets the tail. The shorter takes
 * its place when it is long enough, and a new one begins. */
enum { LONGER, SHORTER, TAIL_SPANS };

typedef struct {
    double rows, blocks, block_rows;
    double usual[VIEWS], high[VIEWS], width[VIEWS], per_width[VIEWS]; /* of the blocks' maxima */
    double most[VIEWS], pending[VIEWS]; /* the maxima of this block, and of the one before */
    double span_blocks[TAIL_SPANS], record[TAIL_SPANS][VIEWS],
        largest[TAIL_SPANS][VIEWS][KEPT_MAXIMA];
    double usual_error, usual_step; /* the mean sizes of the own error, and of a residual's step */
    double gain;                    /* less 1: the noise that has become normal, over those */
} Tails;
MEMBERS(Tails, rows, blocks, block_rows, usual, high, width, per_width, most, pending, span_blocks,
        record, largest, usual_error, usual_step, gain);

INLINE int is_judging(const Tails *t) { return t->blocks >= 2; }

INLINE double view_of(const Views *views, int v)
{
    return greater(views->means[v], VIEW_MIRROR[v] * views->means[v]);
}

/* In widths of its tail, beyond what is high for it. */
INLINE double excess_of(const Views *views, const Tails *t, int v)
{
    return (view_of(views, v) - t->high[v]) * t->per_width[v];
}

INLINE double sudden_excess(const Views *views, const Tails *t)
{
    return greater(excess_of(views, t, OWN_1), excess_of(views, t, RESIDUAL_1));
}

/* An error within a multiple of what is high for its view of one row. */
INLINE double held_error(const Tails *t, int v, double error)
{
    return is_judging(t) ? limit(error, LEARNED_MULTIPLE * (t->high[v] + t->width[v])) : error;
}

INLINE double held_value(const Tails *t, double value)
{
    const double range = fabs(t->high[UP_1] + t->high[DOWN_1]) + t->width[UP_1];
    return is_judging(t) ? clamp(value, -t->high[DOWN_1] - range, t->high[UP_1] + range) : value;
}

/* The first half of a row's step, which leaves what each view takes of the row in `after`. */
INLINE void views_begin(const Views *before, const Tails *t, const double inputs[INPUTS],
                        double quantum, Views *after)
{
    const double per_gain = 1 / (1 + t->gain), value = inputs[VALUE];
    const double own = inputs[OWN_ERROR] * per_gain, joint = inputs[JOINT_ERROR] * per_gain;
    const double residual = inputs[RESIDUAL] * per_gain;
    const double own_held = held_error(t, OWN_1, own), joint_held = held_error(t, JOINT_1, joint);
    const double residual_held = held_error(t, RESIDUAL_1, residual), level = held_value(t, value);
    const double size = before->local_size + 0.3 * (t->usual_error + quantum) + TINY_SCALE;
    const double local = t->rows > 2 ? limit(own / size, 1e4) : 0;

    const int is_new_block = before->rows >= TAIL_BLOCK_ROWS;
    after->former_least = is_new_block ? before->least : before->former_least;
    after->least = is_new_block ? value : lesser(before->least, value);
    after->rows = is_new_block ? 1 : before->rows + 1;
    after->local_size = flushed(before->local_size + (fabs(own_held) - before->local_size) / 16);
    const double trend = residual_held - before->slow_residual, change = level - before->slow_value;
    after->slow_residual = flushed(before->slow_residual + trend / SLOW_ROWS);
    after->slow_value = flushed(before->slow_value + change / SLOW_ROWS);
    /* A floor tells only of what lies beneath the mean. The other views see the rest. */
    const double floor = lesser(after->least, after->former_least);
    const double latest[VIEWS] = {
        own, own_held, joint, joint_held, residual, residual_held, residual_held, trend, change,
        local, held_error(t, LOCAL_1, local),
        fabs(joint_held), fabs(joint_held), is_judging(t) ? lesser(floor, t->high[UP_48]) : floor,
        value, level, level, -value, -level, -level,
    };
    EACH_VIEW after->means[v] = latest[v];
}

/* Returns the highest excess. Its vectors would wait for the first half's single numbers, so a
 * machine begins all its sensors before it finishes any. */
INLINE double views_finish(const Views *before, const Tails *t, Views *restrict after)
{
    double *means = after->means, excesses[VIEWS], highest = -1;
    EACH_VIEW means[v] = flushed((1 - VIEW_RATE[v]) * before->means[v] + VIEW_RATE[v] * means[v]);
    EACH_VIEW excesses[v] = excess_of(after, t, v);
    for (int v = 0; v < 4; v++) /* four at a time, which the compiler can vectorise */
        for (int k = v + 4; k < VIEWS; k += 4) excesses[v] = greater(excesses[v], excesses[k]);
    for (int v = 0; v < 4; v++) highest = greater(highest, excesses[v]);
    return is_judging(t) ? lesser(highest, 1e9) : -1;
}

/* Forget a fault that is over, which would otherwise linger in the slow views. */
static void views_calm(Views *views, const Tails *t)
{
    double *means = views->means;
    for (int v = 0; v < SPREAD_12; v++) means[v] = 0;
    for (int v = SPREAD_12; v <= SPREAD_48; v++) means[v] = lesser(means[v], t->usual[v]);
    for (int v = UP_12; v <= UP_48; v++) {
        means[v] = clamp(means[UP_1], -t->high[v + DOWN_1 - UP_1], t->high[v]);
        means[v + DOWN_1 - UP_1] = -means[v];
    }
    views->slow_residual = 0;
    views->slow_value = means[UP_48];
    views->local_size = lesser(views->local_size, t->usual_error);
}

/* Into a falling list, which has had `count` values before. */
static void keep_maximum(double *largest, double count, double value)
{
    int place = (int)lesser(count, KEPT_MAXIMA);
    for (; place > 0 && largest[place - 1] < value; place--)
        if (place < KEPT_MAXIMA) largest[place] = largest[place - 1];
    if (place < KEPT_MAXIMA) largest[place] = value;
}

static void learn_maximum(Tails *t, int v, double maximum, double least_width)
{
    const double now = t->blocks, cap = t->high[v] + LEARNED_WIDTHS * t->width[v];
    const double learned = now > 3 ? lesser(maximum, greater(cap, t->record[LONGER][v])) : maximum;
    for (int span = 0; span < TAIL_SPANS; span++) {
        const double count = t->span_blocks[span];
        keep_maximum(t->largest[span][v], count, learned);
        t->record[span][v] = count ? greater(t->record[span][v], maximum) : maximum;
    }
    const double count = t->span_blocks[LONGER] + 1;
    const double rank = HIGH_SHARE * count + (count > 5 ? 0.75 : 0);
    t->high[v] = t->largest[LONGER][v][(int)lesser(rank, KEPT_MAXIMA - 1)];
    follow(t->usual + v, lesser(learned, t->high[v]), USUAL_BLOCKS, (now + 1) / 2);
    /* A value's size means nothing, so the errors set its least width. The peaks of bursts say
     * nothing of the floor beneath them. */
    const int sized_by = v < FLOOR ? v : VIEW_RATE[v] == 1 ? OWN_1 : OWN_4;
    const double size = v == FLOOR ? t->usual_error / 4 : t->usual[sized_by];
    t->width[v] = greater(t->high[v] - t->usual[v], 0) + LEAST_WIDTH * size + least_width;
    t->per_width[v] = 1 / t->width[v];
}

/* A young stream's blocks are short, so that it can soon be judged. An older one's are learned one
 * block late, or a drift would raise the bar ahead of itself. */
static void close_block(Tails *t, double quantum, double reading)
{
    const int is_young = ++t->blocks <= FIRST_BLOCKS;
    EACH_VIEW {
        const int is_local = v == LOCAL_1 || v == LOCAL_4;
        const double resolution = 0.6 * quantum * sqrt(VIEW_RATE[v]) + ROUNDING * fabs(reading);
        const double least_width = is_local ? 0.2 * sqrt(VIEW_RATE[v]) : resolution + TINY_SCALE;
        learn_maximum(t, v, is_young ? t->most[v] : t->pending[v], least_width);
        t->pending[v] = is_young ? t->usual[v] : t->most[v];
        t->most[v] = -LARGEST;
    }
    t->block_rows = 0;
    t->span_blocks[LONGER]++;
    /* A young stream soon forgets its first errors. */
    if (++t->span_blocks[SHORTER] < clamp(0.6 * t->blocks, FIRST_BLOCKS, SPAN_BLOCKS)) return;
    t->span_blocks[LONGER] = t->span_blocks[SHORTER];
    t->span_blocks[SHORTER] = 0;
    memcpy(t->record[LONGER], t->record[SHORTER], sizeof t->record[LONGER]);
    memcpy(t->largest[LONGER], t->largest[SHORTER], sizeof t->largest[LONGER]);
}

/* A sensor that had never moved has now shown its step. */
static void widen_tails(Tails *t, double quantum)
{
    EACH_VIEW {
        t->width[v] = greater(t->width[v], 0.6 * quantum * sqrt(VIEW_RATE[v]));
        t->per_width[v] = is_judging(t) ? 1 / t->width[v] : 0;
    }
}

/* For a row that counts towards the maxima. */
INLINE void tails_note(Tails *t, const Views *views, double quantum, double reading)
{
    if (t->rows <= 4) { /* the regressions knew nothing */
        EACH_VIEW t->most[v] = -LARGEST;
        return;
    }
    EACH_VIEW t->most[v] = greater(t->most[v], lesser(view_of(views, v), LARGEST));
    if (++t->block_rows < clamp(t->rows / 4, 8, TAIL_BLOCK_ROWS)) return;
    close_block(t, quantum, reading);
    if (views->local_size < t->usual_error / NOISIER)
        t->gain = greater((1 + t->gain) * views->local_size / t->usual_error - 1, 0);
}

/* For a row with no fault. The first errors fade sooner than in a plain mean. */
INLINE void tails_learn(Tails *t, const Views *views, double step)
{
    const double error = held_error(t, OWN_1, views->means[OWN_1]);
    const double held_step = held_error(t, OWN_1, step / (1 + t->gain));
    t->rows++;
    follow(&t->usual_error, fabs(error), USUAL_SPAN, t->rows / 2);
    follow(&t->usual_step, fabs(held_step), USUAL_SPAN, t->rows / 2);
}
