/* How wrong the adaptive forecast will be: the scale and the tails of its Student's t.
 *
 * The log scale is a small regression on predictors of trouble, fitted by Fisher scoring.
 * 1 / df climbs its own likelihood, and a last multiplier holds 95% coverage.
 */
#pragma once
#include "linalg/rotations.h"
#include "members.h"

enum { PREDICTORS = 7 };
enum { RECENT, USUAL, LASTING, SIZES };
static const double SIZE_RATE[SIZES] = SIZE_RATES;

typedef struct {
    double size[SIZES]; /* running means of the absolute error */
    double magnitude;   /* and of the absolute forecast */
    double tail;        /* 1 / df */
    double log_width;
    double clock, log_step, steps, gap_power; /* a long wait widens by (wait / step)^power */
} Errors;
MEMBERS(Errors, size, magnitude, tail, log_width, clock, log_step, steps, gap_power);

typedef struct {
    Errors *errors;
    Factor fit;
    /* For the row just solved. */
    double predictors[TILE], noise;
} ErrorScale;

static ErrorScale scale_lay_out(Layout *layout)
{
    static const char *const names[] = {"scale.diagonal", "scale.target", "scale.upper"};
    ErrorScale s = {.errors = STRUCTS(layout, "errors", Errors, 1)};
    s.fit = factor_lay_out(layout, PREDICTORS, names);
    return s;
}

static void scale_start(ErrorScale *s)
{
    *s->errors = (Errors){.tail = TAIL_START, .clock = NO_TIME, .gap_power = GAP_POWER_START};
    for (int i = 0; i < PREDICTORS; i++) s->fit.diagonal[i] = SCALE_PRIOR;
}

/* `height` is the forecast in deviations of the target; `least` is a floor for the scale. */
INLINE void scale_solve(ErrorScale *s, const Members *members, double height, double least)
{
    const Errors *e = s->errors;
    const double usual = greater(e->size[USUAL], least);
    double *predictors = s->predictors;
    predictors[0] = SCALE_CONSTANT;
    predictors[1] = height / 2;
    predictors[2] = log(greater(e->size[RECENT], least) / usual);
    predictors[3] = log(greater(e->size[LASTING], least) / usual);
    predictors[4] = log(1 + members->leverage);
    predictors[5] = log(1 + 2 * members_disagreement(members) / usual);
    predictors[6] = log((fabs(members->blends[STEADY]) + usual) / (e->magnitude + usual));
    for (int i = 0; i < PREDICTORS; i++) predictors[i] = limit(predictors[i], SCALE_LOG_CAP);
    factor_solve(&s->fit, predictors);
    const double expected = SCALE_BY_RECENT * predictors[2] + SCALE_BY_LASTING * predictors[3] +
                            SCALE_BY_DISAGREEMENT * predictors[5];
    s->noise = usual * exp(limit(expected + s->fit.mean, SCALE_LOG_CAP));
}

/* The log of this row's wait over the usual one; 0 without times. */
INLINE double log_gap(const Errors *e, double t)
{
    if (e->steps <= 0 || t <= e->clock) return 0;
    return clamp(log(t - e->clock) - e->log_step, LOG_GAP_LEAST, LOG_GAP_MOST);
}

/* Student's 97.5% point as a series in 1 / df (Abramowitz and Stegun 26.7.5). */
INLINE double upper_point(double k)
{
    return 1.959964 + k * (2.372272 + k * (2.822499 + k * (2.555850 + k * 1.589534)));
}

/* Student's score of the log scale, plus 1. */
INLINE double pull_of(double k, double z) { return (1 + k) * z * z / (1 + k * z * z); }

INLINE void track_tail(Errors *e, double z, double pull, double count)
{
    const double k = e->tail;
    const double slope = k * k / 8 - 0.25 + (log(1 + k * z * z) / k - pull) / (2 * k);
    const double rate = greater(1 / LASTING_ROWS, TAIL_GAIN / (count + TAIL_DELAY));
    e->tail = clamp(k + rate * limit(slope, TAIL_SLOPE_CAP), TAIL_LEAST, TAIL_MOST);
}

INLINE void track_width(Errors *e, int missed, double count)
{
    const double rate = greater(USUAL_RATE, WIDTH_GAIN / (count + WIDTH_DELAY));
    e->log_width = clamp(e->log_width + rate * (missed - WIDTH_MISSES), WIDTH_LEAST, WIDTH_MOST);
}

INLINE double grid_df(double tail) { return TAIL_GRID / floor(TAIL_GRID * tail + 0.5); }

/* Learn from an error of `z` scales on the row just solved. */
INLINE void scale_fit(ErrorScale *s, double z, double weight, double t, double count)
{
    Errors *e = s->errors;
    const double gap = log_gap(e, t), k = e->tail;
    z = limit(gap == 0 ? z : z * exp(-e->gap_power * gap), HUGE_FACTOR);
    const double pull = pull_of(k, z);
    const double step = lesser((pull - 1) * (1 + 3 * k) / 2, SCALE_LOG_CAP);
    factor_update(&s->fit, s->predictors, limit(s->fit.mean + step, SCALE_LOG_CAP), weight);
    factor_decay(&s->fit, 1 - 1 / LASTING_ROWS);
    const double power = e->gap_power + USUAL_RATE * step * gap / (1 + gap * gap / 4);
    e->gap_power = clamp(power, 0, GAP_POWER_MOST);
    track_tail(e, z, pull, count);
    track_width(e, fabs(z) > upper_point(k) * exp(e->log_width), count);
}

INLINE void scale_track(ErrorScale *s, double size, double mean, double count)
{
    Errors *e = s->errors;
    for (int i = 0; i < SIZES; i++) {
        const double most = ERROR_CAP * greater(e->size[RECENT], e->size[i]);
        track(e->size + i, i > RECENT ? lesser(size, most) : size, SIZE_RATE[i], count);
    }
    track(&e->magnitude, fabs(mean), SIZE_RATE[USUAL], count);
}

INLINE void scale_tick(Errors *e, double t)
{
    if (t == NO_TIME) return;
    if (e->clock != NO_TIME && t > e->clock)
        track(&e->log_step, log(t - e->clock), RECENT_RATE, ++e->steps);
    e->clock = t;
}
