/* How wrong the adaptive forecast will be: the scale and the tails of its Student's t.
 *
 * The log scale is a small regression on signs of trouble, fitted by Fisher scoring.
 * 1 / df climbs its own likelihood, and a last multiplier holds 95% coverage.
 */
#pragma once
#include "factor.h"
#include "members.h"

enum { SIGNS = 7 };
enum { RECENT, USUAL, LASTING, SIZES };
static const double SIZE_RATE[SIZES] = {0.25, 0.05, 0.0025};
#define SPREAD_PRIOR 120.0
#define SPREAD_FADE 0.0005

typedef struct {
    double size[SIZES]; /* running means of the absolute error */
    double magnitude;   /* and of the absolute forecast */
    double tail;        /* 1 / df */
    double log_width;
    double clock, log_step, steps, gap_power; /* a long wait widens by (wait / step)^power */
} Errors;

typedef struct {
    Errors *errors;
    Factor fit;
    /* For the row just solved. */
    double signs[TILE], noise;
} Spread;

static Spread spread_lay_out(Layout *layout)
{
    static const char *const names[] = {"spread_diagonal", "spread_target", "spread_upper"};
    Spread s = {.errors = (Errors *)field(layout, "errors", DOUBLES_IN(Errors))};
    s.fit = factor_lay_out(layout, SIGNS, names);
    return s;
}

static void spread_start(Spread *s)
{
    *s->errors = (Errors){.tail = 0.075, .clock = NO_TIME, .gap_power = 0.2};
    for (int i = 0; i < SIGNS; i++) s->fit.diagonal[i] = SPREAD_PRIOR;
}

/* `height` is the forecast in deviations of the target; `least` is a floor for the scale. */
INLINE void spread_solve(Spread *s, const Members *members, double height, double least)
{
    const Errors *e = s->errors;
    const double usual = greater(e->size[USUAL], least);
    double *signs = s->signs;
    signs[0] = 2;
    signs[1] = height / 2;
    signs[2] = log(greater(e->size[RECENT], least) / usual);
    signs[3] = log(greater(e->size[LASTING], least) / usual);
    signs[4] = log(1 + members->leverage);
    signs[5] = log(1 + 2 * members_disagreement(members) / usual);
    signs[6] = log((fabs(members->blends[STEADY]) + usual) / (e->magnitude + usual));
    for (int i = 0; i < SIGNS; i++) signs[i] = limit(signs[i], 3);
    factor_solve(&s->fit, signs);
    const double expected = 0.2 * signs[2] + 0.5 * signs[3] + 0.1 * signs[5] + 0.2 * signs[6];
    s->noise = usual * exp(limit(expected + s->fit.mean, 4));
}

/* The log of this row's wait over the usual one; 0 without times. */
INLINE double log_gap(const Errors *e, double t)
{
    return e->steps > 0 && t > e->clock ? clamp(log(t - e->clock) - e->log_step, -2, 8) : 0;
}

/* Student's 97.5% point as a series in 1 / df (Abramowitz and Stegun 26.7.5). */
INLINE double upper_point(double k)
{
    return 1.959964 + k * (2.372272 + k * (2.822499 + k * (2.555850 + k * 1.589534)));
}

/* Learn from an error of `z` scales on the row just solved. */
INLINE void spread_fit(Spread *s, double z, double weight, double t, double count)
{
    Errors *e = s->errors;
    const double gap = log_gap(e, t), k = e->tail;
    z = limit(gap == 0 ? z : z * exp(-e->gap_power * gap), 100);
    const double pull = (1 + k) * z * z / (1 + k * z * z);
    const double step = lesser((pull - 1) * (1 + 3 * k) / 2, 4);
    factor_update(&s->fit, s->signs, limit(s->fit.mean + step, 4), weight);
    factor_decay(&s->fit, 1 - SPREAD_FADE);
    e->gap_power = clamp(e->gap_power + 0.005 * step * gap / (1 + gap * gap / 4), 0, 0.75);

    const double slope = k * k / 8 - 0.25 + (log(1 + k * z * z) / k - pull) / (2 * k);
    e->tail = clamp(k + greater(0.001, 0.15 / (count + 30)) * limit(slope, 20), 0.01, 0.42);
    const int missed = fabs(z) > upper_point(k) * exp(e->log_width);
    const double rate = greater(0.007, 4 / (count + 150));
    e->log_width = clamp(e->log_width + rate * (missed - 0.05), -0.5, 1);
}

/* Until `settled`, the slower means may leap like the quickest. */
INLINE void spread_track(Spread *s, double size, double mean, double count, int settled)
{
    Errors *e = s->errors;
    for (int i = 0; i < SIZES; i++) {
        const double most = 10 * greater(e->size[RECENT], e->size[i]);
        track(e->size + i, settled && i > RECENT ? lesser(size, most) : size, SIZE_RATE[i], count);
    }
    track(&e->magnitude, fabs(mean), SIZE_RATE[USUAL], count);
}

INLINE void spread_tick(Errors *e, double t)
{
    if (t == NO_TIME) return;
    if (e->clock != NO_TIME && t > e->clock)
        track(&e->log_step, log(t - e->clock), 0.02, ++e->steps);
    e->clock = t;
}
