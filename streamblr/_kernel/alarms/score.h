/* One score for a row of any number of sensors. Its measures are the highest among the sensors.
 * Boosted trees, which rise with every measure, turn those into a rate of false events. */
#pragma once
#include "fitted.h"
#include "views.h"

/* Up and down are one measure, since a fault may go either way. */
enum { MEASURED_VIEWS = DOWN_1, BODY_VIEWS = 5, OFF_LEVELS = 2 };
enum {
    OVER_TAIL = 0,                            /* each view's excess */
    OVER_RECORD = OVER_TAIL + MEASURED_VIEWS, /* the same beyond its record */
    OVER_USUAL = OVER_RECORD + MEASURED_VIEWS, /* some views, over their usual maxima */
    OVER_RANGE = OVER_USUAL + BODY_VIEWS,      /* two views, over the range of the values */
    SENSORS_OFF = OVER_RANGE + 2,              /* how many pass each of some excesses */
    SENSORS_JUMPING = SENSORS_OFF + OFF_LEVELS, /* the same for a sudden excess, and softly */
    FEWNESS,                                   /* minus the number of sensors */
    CALMNESS,     /* minus how far ordinary blocks pass their tails */
    AGE,          /* in blocks. The trees need not rise with this or the next */
    SEASON_ROWS,
    MEASURES
};

static const int BODY_VIEW[BODY_VIEWS] = {OWN_1, JOINT_1, RESIDUAL_12, RESIDUAL_48, SPREAD_12};
static const double OFF_LEVEL[OFF_LEVELS] = {1, 3};

INLINE void start_measures(double *measures)
{
    for (int k = 0; k < MEASURES; k++) measures[k] = k < OVER_USUAL ? -1 : 0;
}

INLINE void raise_to(double *measure, double value)
{
    *measure = greater(*measure, lesser(value, 1e6));
}

/* For a sensor whose highest `excess` is worth measuring. */
static void add_measures(double *measures, const Views *views, const Tails *t, double excess)
{
    double over_tail[VIEWS], over_record[VIEWS];
    EACH_VIEW {
        const double reach = greater(t->record[LONGER][v] - t->high[v], 0) + t->width[v];
        over_tail[v] = excess_of(views, t, v);
        over_record[v] = (view_of(views, v) - t->record[LONGER][v]) / reach;
    }
    EACH_VIEW {
        const int measured = v < DOWN_1 ? v : v - (DOWN_1 - UP_1);
        raise_to(measures + OVER_TAIL + measured, over_tail[v]);
        raise_to(measures + OVER_RECORD + measured, over_record[v]);
    }
    for (int k = 0; k < BODY_VIEWS; k++) {
        const int v = BODY_VIEW[k];
        raise_to(measures + OVER_USUAL + k, view_of(views, v) / (t->usual[v] + t->width[v] / 4));
    }
    const double range = fabs(t->high[UP_1] + t->high[DOWN_1]) + t->width[OWN_1];
    raise_to(measures + OVER_RANGE, view_of(views, OWN_1) / range);
    raise_to(measures + OVER_RANGE + 1, view_of(views, RESIDUAL_12) / range);
    for (int k = 0; k < OFF_LEVELS; k++) measures[SENSORS_OFF + k] += excess > OFF_LEVEL[k];
    const double sudden = clamp(sudden_excess(views, t), 0, 1e6);
    measures[SENSORS_JUMPING] += sudden / (sudden + 2);
    raise_to(measures + AGE, lesser(t->blocks, 2 * SPAN_BLOCKS));
}

_Static_assert(TREES % TREE_GROUP == 0, "the trees come in whole groups");

INLINE double sum_of_group(const double *measures, int first)
{
    enum { SPLITS = (1 << TREE_DEPTH) - 1 };
    const Tree *trees = TREE + first;
    int nodes[TREE_GROUP] = {0};
    double sum = 0;
    for (int depth = 0; depth < TREE_DEPTH; depth++)
        for (int k = 0; k < TREE_GROUP; k++) {
            const int node = nodes[k];
            nodes[k] = 2 * node + 1 + (measures[trees[k].measure[node]] > trees[k].bound[node]);
        }
    for (int k = 0; k < TREE_GROUP; k++) sum += trees[k].leaf[nodes[k] - SPLITS];
    return sum;
}

/* Most rows are plainly ordinary after the first group of trees, and are spared the rest. */
static double sum_of_trees(const double *measures)
{
    double sum = sum_of_group(measures, 0);
    for (int first = TREE_GROUP; first < TREES && sum > PLAIN_SUM; first += TREE_GROUP)
        sum += sum_of_group(measures, first);
    return sum;
}

/* Minus the log of the rate of false events at which a row like this would raise one. An error far
 * beyond any record is alarming whatever the trees say, and the further the more so. */
static double fitted_score(const double *measures)
{
    const double sum = sum_of_trees(measures);
    int k = 0;
    while (k < SCORE_KNOTS - 2 && sum > KNOT_SUM[k + 1]) k++;
    const double share = (sum - KNOT_SUM[k]) / (KNOT_SUM[k + 1] - KNOT_SUM[k]);
    const double score = KNOT_SCORE[k] + greater(share, 0) * (KNOT_SCORE[k + 1] - KNOT_SCORE[k]);
    const double *over_record = measures + OVER_RECORD;
    const double gross = greater(over_record[RESIDUAL_1], over_record[RESIDUAL_12]) / GROSS_EXCESS;
    return gross > 1 ? greater(score, ALARMING_SCORE) + 2 * log(gross) : score;
}

/* For a row in which no view is high. */
INLINE double ordinary_score(double excess)
{
    return KNOT_SCORE[0] * greater(1 + excess, 0) / (1 + MEASURED_EXCESS);
}
