/* A machine's events: one for each fault, with the sensors to blame. It is part of machine.h. */
#pragma once

INLINE int is_sensor_silent(const Sensor *s)
{
    return s->readings > SILENT_FEWEST && s->missed > SILENT_READINGS * s->usual_gap;
}

/* Keeps its worst row's reading with what the others imply, and its widest spread. */
static void describe_sensor(const Machine *m, ptrdiff_t i, int is_first)
{
    const MachineParts *p = m->parts;
    Sensor *s = p->sensors + i;
    const double *error = p->errors + ERROR_KINDS * i, *smooth = p->views[i].smooth;
    const int is_lasting = fabs(smooth[GIVEN_OTHERS * VIEW_SPANS + 1]) > 2;
    const double away = error[is_lasting ? GIVEN_OTHERS : GIVEN_ALL];
    if (is_first) s->furthest = s->spread = 0, s->usual_spread = sqrt(s->variances[GIVEN_ALL]);
    if (fabs(away) >= s->furthest)
        s->furthest = fabs(away), s->observed = s->value, s->expected = s->value - away;
    const double size = greater(smooth[ERROR_SIZE * VIEW_SPANS + 2], 0);
    s->spread = greater(s->spread, s->usual_spread * (1 + 0.75 * size));
}

/* Twice the log odds that the fault is this sensor's own, as far as the latest rows show: as a
 * spike, as a bias, as a level that the others do not bear out, or as noise. */
static double evidence_of(const Machine *m, ptrdiff_t i, int is_new)
{
    const MachineParts *p = m->parts;
    const Relations *r = &p->relations;
    const SensorViews *own = p->views + i;
    double most = square(own->smooth[GIVEN_ALL * VIEW_SPANS]), pulls[VIEW_SPANS] = {0};
    if (is_new) p->sensors[i].bias_precision = bias_precision_of(r, i);
    find_bias_effect(r, i);
    for (ptrdiff_t j = 0; j < m->sensors; j++) {
        const double weight = r->work[j] * sqrt(own_precision(r, &r->moving, j));
        for (int v = 0; v < VIEW_SPANS; v++) pulls[v] += weight * p->views[j].smooth[v];
    }
    for (int v = 0; v < VIEW_SPANS; v++) {
        const double rows = 2 / VIEW_RATE[v] - 1;
        const int still = GIVEN_OTHERS * VIEW_SPANS + v;
        most = greater(most, rows * square(pulls[v]) / p->sensors[i].bias_precision);
        most = greater(most, square(own->smooth[still]) / greater(own->variance[still], 1 / rows));
    }
    const int noise = ERROR_SIZE * VIEW_SPANS + 2;
    most = greater(most, square(greater(own->smooth[noise], 0)) / VIEW_RATE[noise]);
    /* Of two that disagree, it is likelier the one that has left its own past. */
    return most + is_new * 4 * square(own->smooth[GIVEN_PAST * VIEW_SPANS]);
}

static void end_fault(Machine *m, EventSlot slot, Judgement *judgement)
{
    judgement->ended[slot] = m->events[slot], judgement->closed |= 1 << slot;
    m->events[slot] = (Event){0};
}

static void machine_wait(Machine *m, double waited, const Observation *row, Judgement *judgement)
{
    MachineParts *p = m->parts;
    Pace *pace = p->paces + m->sensors;
    Event *e = m->events + SILENT_EVENT;
    judgement->opened = judgement->changed = judgement->closed = 0;
    if (waited > wait_allowed(pace) && !e->cause) {
        *e = (Event){.cause = SILENT_CAUSE, .start = pace->stamp, .expected = pace->usual_wait};
        judgement->opened = 1 << SILENT_EVENT;
    }
    if (e->cause) e->observed = greater(e->observed, waited), e->peak = m->threshold;
    if (!row) return;
    if (e->cause) {
        e->end = row->stamp;
        end_fault(m, SILENT_EVENT, judgement);
    }
    learn_wait(pace, row);
    pace->stamp = row->stamp;
}

/* A machine has no limits, so that slot is for sensors that have gone while the rows go on. */
static void watch_dropouts(Machine *m, const Observation *row, Judgement *judgement)
{
    const MachineParts *p = m->parts;
    Event *e = m->events + LIMIT_EVENT;
    double missed = 0;
    for (ptrdiff_t i = 0; i < m->watched; i++)
        if (is_sensor_silent(p->sensors + i)) missed = greater(missed, p->sensors[i].missed);
    if (missed && !e->cause) {
        const double pace = greater(p->paces[m->sensors].usual_wait, isnan(row->time));
        const double start = row->stamp - missed * pace;
        *e = (Event){.cause = SILENT_CAUSE, .start = start, .peak = m->threshold};
        judgement->opened |= 1 << LIMIT_EVENT;
    }
    if (e->cause) e->end = row->stamp, e->observed = row->stamp - e->start;
    if (e->cause && !missed) end_fault(m, LIMIT_EVENT, judgement);
}

/* The sensor that has repeated its value for too long, or -1. If all have, the machine is off. */
static ptrdiff_t stuck_sensor(const Machine *m)
{
    const Pace *paces = ((MachineParts *)m->parts)->paces;
    for (ptrdiff_t i = 0; i < m->watched; i++)
        if (paces[i].run > STUCK_MARGIN && paces[i].run > run_allowed(paces + i, paces[i].value, 0))
            return i;
    return -1;
}

static Cause cause_of(const Machine *m, const Event *e, ptrdiff_t culprit)
{
    const MachineParts *p = m->parts;
    const double *smooth = p->views[culprit].smooth;
    if (p->counts->jumped && e->rows - e->quiet < 4) return SPIKE_CAUSE;
    const double size = smooth[ERROR_SIZE * VIEW_SPANS + 2];
    const double moved = greater(fabs(smooth[GIVEN_ALL * VIEW_SPANS + 2]),
                                 fabs(smooth[GIVEN_OTHERS * VIEW_SPANS + 2]));
    /* That is how much larger its errors have become, in deviations. A bias explains its share. */
    if (0.6 * size > greater(moved, 0.4)) return NOISE_CAUSE;
    return p->counts->jumped ? SHIFT_CAUSE : DRIFT_CAUSE;
}

/* Returns whether the cause or the worst sensor has changed. */
static int lay_blame(Machine *m, Event *e, ptrdiff_t stuck)
{
    MachineParts *p = m->parts;
    ptrdiff_t before = 0, worst = 0;
    const double cause = e->cause, frozen = e->observed;
    for (ptrdiff_t i = 0; i < m->watched; i++)
        if (p->sensors[i].blame > p->sensors[before].blame) before = i;
    for (ptrdiff_t i = 0; i < m->watched; i++) {
        Sensor *s = p->sensors + i;
        const double evidence = evidence_of(m, i, e->rows == 1) + (i == stuck) * HUGE_ERROR;
        s->blame = (e->rows > 1) * s->blame + evidence;
        if (s->blame > p->sensors[worst].blame) worst = i;
    }
    if (stuck >= 0) e->cause = STUCK_CAUSE, e->start = lesser(e->start, p->paces[stuck].run_start);
    else if (cause != STUCK_CAUSE && !e->quiet) e->cause = cause_of(m, e, worst);
    for (ptrdiff_t i = 0; i < m->watched; i++) describe_sensor(m, i, e->rows == 1);
    const Sensor *s = p->sensors + worst;
    const int is_noisy = p->counts->is_noisy = e->cause == NOISE_CAUSE;
    e->expected = is_noisy ? s->usual_spread : s->expected;
    e->observed = is_noisy ? s->spread : e->cause == STUCK_CAUSE ? s->value : s->observed;
    if (stuck < 0 && cause == STUCK_CAUSE) e->observed = frozen;
    return e->cause != cause || worst != before;
}

/* The highest share of its level among the views of up to 4 rows, or of only 1. */
static double quick_share(const Machine *m, int spans)
{
    const SensorViews *views = ((MachineParts *)m->parts)->views;
    double highest = 0;
    for (const SensorViews *s = views; s < views + m->watched; s++)
        EACH_VIEW
            if (v % VIEW_SPANS < spans)
                highest = greater(highest, fabs(s->smooth[v]) * s->per_level[v]);
    return highest;
}

/* Slow views go on showing a fault that is over. If the quick ones saw it, they tell its end. */
static void follow_end(Machine *m, Event *e, double share, int is_stuck, double stamp)
{
    MachineParts *p = m->parts;
    MachineCounts *c = p->counts;
    const double quick = quick_share(m, 2), raw = quick_share(m, 1);
    c->quick_peak = greater(quick, c->quick_peak * (e->rows > 1));
    if (c->had_wild || e->rows == 1) c->wild_until = stamp;
    /* A spike also spoils the next two rows' lags, unless it was wild enough to be left out. */
    if (c->jumped && e->rows == 4 && c->quick_peak > 1 && raw < LASTING_SHARE) {
        for (ptrdiff_t i = 0; i < m->sensors; i++) EACH_VIEW p->views[i].smooth[v] = 0;
        e->quiet = 3;
        e->end = c->wild_until;
    } else if (share > LASTING_SHARE) {
        const double quickest = c->quick_peak > GROSS_SHARE ? raw : quick;
        const int is_over = c->quick_peak > MILD_SHARE && quickest < LASTING_SHARE && !is_stuck;
        e->quiet = 0, e->end = is_over ? e->end : stamp;
    }
}

static void watch_machine(Machine *m, const Observation *row, int has_jumped, Judgement *judgement)
{
    MachineParts *p = m->parts;
    MachineCounts *c = p->counts;
    Event *e = m->events + BEHAVIOUR_EVENT;
    const ptrdiff_t stuck = c->relearning ? -1 : stuck_sensor(m);
    const double share = greater(sqrt(judgement->score / m->threshold), stuck < 0 ? 0 : 1.001);
    judgement->score = greater(judgement->score, m->threshold * square(share));
    watch_dropouts(m, row, judgement);
    if (e->cause && e->rows > SETTLED_FAULT && share > WORSE_MULTIPLE * c->peak) {
        end_fault(m, BEHAVIOUR_EVENT, judgement);
        return;
    }
    if (!e->cause && share > 1) {
        *e = (Event){.cause = SHIFT_CAUSE, .start = row->stamp};
        c->jumped = has_jumped, c->peak = c->recent_peak = share;
        judgement->opened |= 1 << BEHAVIOUR_EVENT;
    }
    c->strange = greater(c->strange + (e->cause ? 1 : -0.25), 0);
    if (!e->cause) return;
    e->rows++, e->quiet++, e->peak = greater(e->peak, judgement->score);
    c->recent_peak = greater(c->recent_peak, share);
    if (as_index(e->rows) % 8 == 0) c->peak = c->recent_peak;
    follow_end(m, e, share, stuck >= 0, row->stamp);
    const int began_stuck = stuck >= 0 && e->rows < 2 * p->paces[stuck].run;
    if (e->rows <= BLAMING_ROWS || (began_stuck && e->cause != STUCK_CAUSE))
        judgement->changed |= lay_blame(m, e, stuck) << BEHAVIOUR_EVENT;
    const double pace = p->paces[m->sensors].usual_wait;
    const double days = pace > 0 ? NORMAL_DAYS * 86400 / pace : DBL_MAX;
    if (c->strange > greater(lesser(days, c->learned), RELEARNED_ROWS)) {
        e->lasting = 1, c->strange = c->relearned = 0, c->relearning = RELEARNED_ROWS;
        for (ptrdiff_t i = 0; stuck >= 0 && i < m->watched; i++) p->paces[i].rows = 0;
    }
    if (e->lasting || e->quiet >= MACHINE_QUIET_ROWS) end_fault(m, BEHAVIOUR_EVENT, judgement);
}
