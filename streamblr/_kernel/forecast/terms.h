/* The terms of the regressions: simple forecasts of a step from an origin, and signs of how far
 * off they may be. */
#pragma once
#include "origin.h"

/* The first SIMPLE terms are forecasts. So are the others up to FORECAST_TERMS, though poor ones
 * alone, and the rest are changes to one. */
enum { SIMPLE = 24, FORECAST_TERMS = 27, FIT_TERMS = 32 };
enum { SIZE_TERMS = 16, SIDE_TERMS = 8, SPREAD_TERMS = 24 };

typedef struct {
    double terms[FIT_TERMS];
    double spread, highest, lowest;
} Outlook;

INLINE double ratio_of(double a, double b, double bound) { return b > 0 ? limit(a / b, bound) : 0; }

/* The slope between the two quickest running means, carried on for the lead as it dies away. */
INLINE double trend_of(const Origin *o, double lead)
{
    const double steps[] = LEVEL_STEPS, apart = steps[1] - steps[0];
    return (o->level[0] - o->level[1]) * 2 * lead / (lead + 2 * apart);
}

static void look_ahead(const Season *s, const Origin *o, const Profile *p, double lead,
                       Outlook *out)
{
    double profile[PROFILES], *term = out->terms;
    const double (*departure)[SPANS] = o->departure;
    for (int j = 0; j < ANALOGUE; j++) profile[j] = p->known ? p->value[j] : o->level[CYCLE_LEVEL];
    profile[ANALOGUE] = p->known ? analogue_of(s, p, o->mismatch) : o->level[CYCLE_LEVEL];
    const double alike = profile[ALIKE_CYCLES];
    out->spread = p->known ? p->spread : o->usual_spread;
    out->highest = p->known ? p->highest : o->high;
    out->lowest = p->known ? p->lowest : o->low;

    /* A slope is to be trusted as far as the steps have all gone one way. */
    const double slope = trend_of(o, 1), steadiness = ratio_of(slope, o->move_size[0], 1);
    const double steady = slope * square(steadiness) * lead / (1 + lead / STEADY_STEPS);
    const double changed = profile[LAST_CYCLE] + (p->known ? p->change : 0);

    *term++ = o->value;
    *term++ = changed;
    for (int k = 2; k <= SLOW_LEVEL; k++) *term++ = o->level[k];
    for (int j = 0; j < PROFILES; j++) {
        *term++ = profile[j];
        if (j != LONG_MEDIAN) *term++ = profile[j] + departure[j][0];
    }
    *term++ = profile[LAST_CYCLE] + departure[LAST_CYCLE][2];
    *term++ = profile[LONG_CYCLES] + departure[LONG_CYCLES][2];
    *term++ = profile[ANALOGUE] + departure[ANALOGUE][1];
    *term++ = changed + departure[LAST_CYCLE][0];
    for (int k = 1; k < SPANS; k++) {
        /* A cloudy day is low in proportion to the profile's height. */
        const double height = o->height[k] + 0.2 * o->usual_height;
        *term++ = alike + 0.7 * (alike - o->low) * ratio_of(departure[ALIKE_CYCLES][k], height, 1);
    }
    *term++ = o->value + trend_of(o, lead);
    *term++ = o->value + steady;

    *term++ = o->level[LEVELS - 1];
    *term++ = out->highest;
    *term++ = o->low;

    *term++ =
        out->spread * ratio_of(departure[ALIKE_CYCLES][1], o->spread + 0.2 * o->usual_spread, 4);
    *term++ = out->spread;
    *term++ = o->departure_size;
    *term++ = o->move;
    *term++ = p->past[0] != UNREAD && p->past[1] != UNREAD ? p->past[0] - p->past[1] : 0;
}

INLINE double relative(double a, double usual)
{
    return usual > 0 ? clamp(a / usual, 0, SPREAD_CAP) : 1;
}

/* What the prior expects of each spread term, in the order of `spread_terms`. */
static const double SPREAD_AIMS[SPREAD_TERMS] = {0.15, 0.1, 0.2, 0.2, 0, 0, 0, 0, 0.2, 0.15};

/* Each is about 1 when errors are of their usual size. The first SIDE_TERMS may also tell errors
 * above the median from those below. */
static void spread_terms(const Origin *o, const Outlook *view, const double *error_size,
                         double median, double disagreement, double *term)
{
    const double usual = error_size[0], lasting_move = o->move_size[MOVES - 1];
    const double slot = relative(view->spread, o->usual_spread);
    const double moves = relative(o->move_size[1], lasting_move);
    const double errors = relative(error_size[1], usual);
    *term++ = 1;
    *term++ = moves;
    *term++ = slot;
    *term++ = relative(disagreement, usual);
    *term++ = relative(median - o->low, o->level[SLOW_LEVEL] - o->low);
    *term++ = relative(o->high - median, o->high - o->level[SLOW_LEVEL]);
    *term++ = relative(view->highest - median, 2 * usual);
    *term++ = relative(median - view->lowest, 2 * usual);

    *term++ = errors;
    *term++ = relative(o->move_size[2], lasting_move);
    *term++ = relative(o->move_size[0], lasting_move);
    *term++ = relative(error_size[2], usual);
    *term++ = relative(o->departure_size, o->usual_departure_size);
    *term++ = relative(fabs(median - o->value), usual);
    *term++ = slot * errors;
    *term++ = slot * moves;
}
