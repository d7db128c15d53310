/* What is watched of each sensor: a few kinds of error, each smoothed over several spans. Every
 * such view is judged by its own past. */
#pragma once
#include "alarms/pace.h"
#include "constants.h"
#include "series.h"

/* The error given the others and the last rows; given only the last rows; and given only the
 * others. A fourth kind is the first one's size. */
enum { GIVEN_ALL, GIVEN_PAST, GIVEN_OTHERS, ERROR_KINDS, ERROR_SIZE = ERROR_KINDS };
enum { VIEW_SPANS = 4, SENSOR_VIEWS = (ERROR_KINDS + 1) * VIEW_SPANS };
#define EACH_VIEW for (int v = 0; v < SENSOR_VIEWS; v++)

static const double VIEW_RATE[SENSOR_VIEWS] = {
#define RATES 1, 1 / 4.0, 1 / 16.0, 1 / 64.0
    RATES, RATES, RATES, RATES
#undef RATES
};

typedef struct {
    double smooth[SENSOR_VIEWS], per_level[SENSOR_VIEWS];
    double record[SENSOR_VIEWS], variance[SENSOR_VIEWS];
    /* Of the span under way, and of the one before. */
    double most[2][SENSOR_VIEWS], squares[2][SENSOR_VIEWS];
} SensorViews;
MEMBERS(SensorViews, smooth, per_level, record, variance, most, squares);

typedef struct {
    double origin, value, readings, judged;
    double began; /* the rows that the machine had learned before its first reading */
    double missed, usual_gap, quantum; /* rows since its reading; and its least step */
    double variances[ERROR_KINDS];
    double blame, bias_precision;
    double furthest, expected, observed; /* of its worst row in the open event */
    double usual_spread, spread;
} Sensor;
MEMBERS(Sensor, origin, value, readings, judged, began, missed, usual_gap, quantum, variances,
        blame, bias_precision, furthest, expected, observed, usual_spread, spread);

INLINE double least_variance(const Sensor *s)
{
    return square(LEAST_STEPS * s->quantum) + square(ROUNDING * s->origin) + TINY_SCALE;
}

/* `errors` are in deviations. Returns the highest share of its level that a view has reached. */
INLINE double views_look(SensorViews *s, const double errors[ERROR_KINDS + 1])
{
    double inputs[SENSOR_VIEWS], highest = 0;
    EACH_VIEW inputs[v] = errors[v / VIEW_SPANS];
    EACH_VIEW s->smooth[v] = flushed(s->smooth[v] + VIEW_RATE[v] * (inputs[v] - s->smooth[v]));
    EACH_VIEW inputs[v] = (v < ERROR_SIZE * VIEW_SPANS ? fabs(s->smooth[v]) : s->smooth[v]);
    EACH_VIEW highest = greater(highest, inputs[v] * s->per_level[v]);
    /* Or a gross fault would linger in the slow views long after it had ended. */
    for (int v = 0; highest > MILD_SHARE && v < SENSOR_VIEWS; v++)
        if (v % VIEW_SPANS > 1 && inputs[v] * s->per_level[v] > MILD_SHARE)
            s->smooth[v] = limit(s->smooth[v], greater(inputs[v - 1], 1 / s->per_level[v]));
    return highest;
}

INLINE void views_note(SensorViews *s)
{
    EACH_VIEW s->most[0][v] = greater(s->most[0][v], fabs(s->smooth[v]));
    EACH_VIEW s->squares[0][v] += square(s->smooth[v]);
}

/* At the end of a span of this many rows, when so many have been learned in all. */
static void views_settle(SensorViews *s, double span, double rows)
{
    const double youth = 1 + YOUNG_MACHINE / rows, rate = span / lesser(rows, MACHINE_MEMORY);
    const int lag = span >= SETTLING_SPAN;
    EACH_VIEW {
        s->record[v] = greater(s->record[v] * (1 - span / RECORD_MEMORY), s->most[lag][v]);
        s->variance[v] += rate * (s->squares[lag][v] / span - s->variance[v]);
        s->most[1][v] = s->most[0][v], s->squares[1][v] = s->squares[0][v];
        s->most[0][v] = s->squares[0][v] = 0;
        const int kind = v / VIEW_SPANS;
        const double white = VIEW_RATE[v] / (2 - VIEW_RATE[v]);
        const double gaussian = VIEW_DEVIATIONS[kind] * sqrt(greater(s->variance[v], white));
        const double level = greater(RECORD_MULTIPLE[kind] * s->record[v], gaussian);
        s->per_level[v] = 1 / (SPAN_MULTIPLE[v % VIEW_SPANS] * youth * level);
    }
}
