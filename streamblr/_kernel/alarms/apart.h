/* What is left of the views when a standing fault is taken out, in which another can show. */
#pragma once
#include "stuck.h"

/* The inputs, less what they have lately been, and shrunk by as much as the fault has made
 * them restless. */
static void look_apart(Watch *w, ptrdiff_t i)
{
    Sight *s = w->sights + i;
    const Past *past = w->pasts + i;
    const Tails *t = w->tails + i;
    /* A fault that has spread to many sensors will reach more. */
    const double upset = sqrt(greater(w->counts->spread_to, 1));
    double inputs[INPUTS];
    for (int k = 0; k < INPUTS; k++)
        inputs[k] = (s->inputs[k] - past->standing[k]) / ((1 + past->unrest[k]) * upset);
    /* A step back to what is expected is the end of a fault, and not the start of one. */
    const double standing = fabs(past->standing[RESIDUAL]);
    const double near = greater(standing / 3, t->high[RESIDUAL_1] + t->width[RESIDUAL_1]);
    if (fabs(s->inputs[RESIDUAL]) < lesser(standing, near)) memset(inputs, 0, sizeof inputs);
    inputs[VALUE] += clamp(past->standing[VALUE], -t->usual[DOWN_12], t->usual[UP_12]);
    views_begin(w->apart + i, t, inputs, s->quantum, &s->apart);
    s->excess = views_finish(w->apart + i, t, &s->apart);
    /* What is slow is part of the fault, in its own sensor and in any once it has spread. */
    const int is_noisy = event_of(w, elder_fault(w))->cause == NOISE_CAUSE;
    const int is_touched = is_culprit(w, i) || is_noisy || w->counts->spread_to > 1;
    const double sudden = is_noisy ? excess_of(&s->apart, t, OWN_1) : sudden_excess(&s->apart, t);
    if (is_touched && sudden < OFF_EXCESS) s->excess = lesser(s->excess, 0);
    /* A floor that has risen cannot be taken out, so it is not shown. */
    s->apart.least = s->apart.former_least = lesser(t->usual[FLOOR], inputs[VALUE]);
}

static void follow_standing(Watch *w, ptrdiff_t i)
{
    const Sight *s = w->sights + i;
    Past *past = w->pasts + i;
    const double rows = w->counts->standing_rows / 2;
    w->apart[i] = w->has_looked_apart && rows > TELLING_ROWS ? s->apart : s->views;
    if (rows <= TELLING_ROWS) views_calm(w->apart + i, w->tails + i);
    const double away = fabs(s->inputs[OWN_ERROR] - past->standing[OWN_ERROR]);
    follow(&past->roughness, rows < 2 ? 0 : away, SETTLED_ROWS, rows - 1);
    static const int SIZED_BY[INPUTS] = {OWN_1, JOINT_1, RESIDUAL_1, CHANGE_16};
    for (int k = 0; k < INPUTS; k++) {
        const Tails *t = w->tails + i;
        const double high = t->high[SIZED_BY[k]] * (1 + t->gain) + t->width[SIZED_BY[k]] / 4;
        const double ratio = fabs(s->inputs[k] - past->standing[k]) / (high + TINY_SCALE);
        /* One wild row, which may be another fault, adds only a half. */
        const double shown = lesser(ratio, 1.5 * (1 + past->unrest[k])) - 1;
        const double kept = flushed(past->unrest[k] * (1 - 1 / USUAL_SPAN));
        past->unrest[k] = rows <= TELLING_ROWS ? 0 : greater(kept, lesser(shown, HUGE_FACTOR));
        follow(past->standing + k, s->inputs[k], TELLING_ROWS, rows);
    }
}

static void follow_spread(Watch *w)
{
    double off = 0, *spread_to = &w->counts->spread_to;
    for (ptrdiff_t i = 0; i < w->count; i++) off += has_left_its_past(w, i, w->views + i, 0);
    *spread_to = greater(*spread_to * (1 - 1 / USUAL_SPAN), lesser(off, *spread_to + 0.25));
}
