/* A watch over any number of sensors: its state, and the opening and closing of its events. */
#pragma once
#include "habits.h"
#include "pace.h"
#include "score.h"

MEMBERS(Event, cause, start, end, peak, expected, observed, observed_at, moved, size, severity,
        quantum, rows, quiet, lasting, is_covered, last_wait);

/* Two faults may go on at once. */
enum { FAULTS = 2 };
static const EventSlot FAULT_SLOT[FAULTS] = {FAULT_EVENT, SECOND_FAULT_EVENT};

/* What a sensor would have read without a fault: its slow expectation plus `offset`, or if
 * `is_flat` just that. If it `is_floor`, it is of the least of a few readings, between bursts. */
typedef struct {
    double offset, is_flat, is_floor;
} FaultBaseline;

/* A sensor's part in one fault, with the figures of its furthest reading. */
typedef struct {
    double blame, offset, is_flat, is_floor;
    double is_off; /* its own past shows it, and not only the other sensors */
    double before; /* its reading before the fault */
    double expected, observed, observed_at, moved, furthest;
} Share;
MEMBERS(Share, blame, is_off, offset, is_flat, is_floor, before, expected, observed, observed_at,
        moved, furthest);

/* The latest readings are in rings, by the watch's count of rows. */
typedef struct {
    double readings[RECENT_ROWS], residuals[RECENT_ROWS];
    double low, high, quantum; /* of the readings outside faults; and the least step */
    double jumped, last_jumped; /* the rows, counted from 1, of its latest run of jumps */
    double jump_size, jump_offset, jump_is_flat;
    double standing[INPUTS], roughness; /* the inputs' running means within a fault, and spread */
    double unrest[INPUTS]; /* less 1: their largest departures from those, over what is high */
} Past;
MEMBERS(Past, readings, residuals, low, high, quantum, jumped, last_jumped, jump_size,
        jump_offset, jump_is_flat, standing, roughness, unrest);

/* An event that is still waiting for its cause has rows, but no cause. */
typedef struct {
    double sensor;   /* the one most to blame */
    double size;     /* of its typical departure, with its sign; for noise, of its errors */
    double deficit;  /* how far the rows since its end speak against its going on */
    double back;     /* the rows since its end */
    double ordinary; /* the rows since the score was high */
    double is_sudden;
    double is_glitch; /* all its rows have been doubted, so it leaves no trace */
    double age;      /* the rows since it was suspected */
    double recurs;   /* a long one began a season before it, so it is learned */
    double burst;    /* the highest sudden excess of its rows */
} Fault;
MEMBERS(Fault, sensor, size, deficit, back, ordinary, is_sudden, is_glitch, age, recurs, burst);

typedef struct {
    double rows, stamps[RECENT_ROWS];
    double excused; /* rows to come whose errors go by readings from before a gap or a freeze */
    double standing_rows;
    double settled_rows; /* since a standing fault last showed anything new */
    double spread_to;    /* how many sensors it has lately taken beyond their past */
    double last_ended;   /* the last row of the latest fault that is over */
    double long_since;   /* the row at which the last long fault was suspected */
    double most_sudden, unruliness; /* the highest sudden excess of this block, and its mean */
    double ruled_rows;              /* that the mean is of */
} WatchCounts;
MEMBERS(WatchCounts, rows, stamps, excused, standing_rows, settled_rows, spread_to,
        last_ended, long_since, most_sudden, unruliness, ruled_rows);

/* A sensor in the row in hand. The caller fills the first two. */
typedef struct {
    double y; /* or NaN */
    double inputs[INPUTS];
    double quantum, excess, is_stuck;
    Views views, apart;
} Sight;

typedef struct {
    ptrdiff_t count;
    double period;
    /* The caller sets these for each row. A fault becomes normal after `patience` rows. */
    double threshold, patience, season_rows;
    Event *events;
    WatchCounts *counts;
    Views *views, *apart; /* the second are of what is left when a fault is taken out */
    Tails *tails;
    Past *pasts;
    Pace *paces; /* each sensor's repeats, and then the waits between rows */
    Fault *faults;
    Share *shares; /* for each fault, one for each sensor */
    Habit *daily, *weekly;
    /* Of the row in hand. `novelty` is the score apart from a fault that stands. */
    Sight *sights;
    Share *ended_shares; /* of the faults that have just closed */
    double score, novelty, stuck_score;
    Burst burst;
    double measures[2][MEASURES]; /* behind the score and the novelty, where `is_measured` */
    int is_measured[2];
    int is_doubted, is_habitual, has_looked_apart;
    int intruder; /* 1 + the sensor whose error cannot follow from the faults that stand */
    int accepted; /* 1 + the sensor whose change has become normal */
} Watch;

static Watch watch_lay_out(Layout *layout, ptrdiff_t count, double period)
{
    Watch w = {count, period};
    w.events = STRUCTS(layout, "event", Event, EVENT_SLOTS);
    w.counts = STRUCTS(layout, "watch", WatchCounts, 1);
    w.views = STRUCTS(layout, "smoothed", Views, count);
    w.apart = STRUCTS(layout, "apart", Views, count);
    w.tails = STRUCTS(layout, "tails", Tails, count);
    w.pasts = STRUCTS(layout, "past", Past, count);
    w.paces = STRUCTS(layout, "pace", Pace, count + 1);
    w.faults = STRUCTS(layout, "fault", Fault, FAULTS);
    w.shares = STRUCTS(layout, "share", Share, FAULTS * count);
    w.daily = STRUCTS(layout, "daily_habit", Habit, DAY_SLOTS);
    w.weekly = STRUCTS(layout, "weekly_habit", Habit, WEEK_SLOTS);
    w.sights = (Sight *)scratch(layout, count * DOUBLES_IN(Sight));
    w.ended_shares = (Share *)scratch(layout, FAULTS * count * DOUBLES_IN(Share));
    return w;
}

static int watch_sound(const Watch *w)
{
    for (int k = 0; k < EVENT_SLOTS; k++)
        if (w->events[k].cause < 0 || w->events[k].cause > LIMIT_CAUSE) return 0;
    for (int k = 0; k < FAULTS; k++)
        if (w->faults[k].sensor < 0 || w->faults[k].sensor >= w->count) return 0;
    for (ptrdiff_t i = 0; i < w->count; i++)
        if (w->tails[i].span_blocks[LONGER] < 0 || w->tails[i].span_blocks[SHORTER] < 0
            || w->tails[i].gain < 0) return 0;
    return 1;
}

/* The former one has only the first of its sensors. */
static void watch_take_over(Watch *w, const Watch *former)
{
    const ptrdiff_t n = former->count;
    *w->counts = *former->counts;
    memcpy(w->events, former->events, EVENT_SLOTS * sizeof(Event));
    memcpy(w->views, former->views, n * sizeof(Views));
    memcpy(w->apart, former->apart, n * sizeof(Views));
    memcpy(w->tails, former->tails, n * sizeof(Tails));
    memcpy(w->pasts, former->pasts, n * sizeof(Past));
    memcpy(w->paces, former->paces, n * sizeof(Pace));
    w->paces[w->count] = former->paces[n];
    memcpy(w->faults, former->faults, FAULTS * sizeof(Fault));
    for (int k = 0; k < FAULTS; k++)
        memcpy(w->shares + k * w->count, former->shares + k * n, n * sizeof(Share));
    memcpy(w->daily, former->daily, DAY_SLOTS * sizeof(Habit));
    memcpy(w->weekly, former->weekly, WEEK_SLOTS * sizeof(Habit));
}

INLINE Pace *waits_of(const Watch *w) { return w->paces + w->count; }

INLINE Event *event_of(const Watch *w, int fault) { return w->events + FAULT_SLOT[fault]; }

INLINE Share *share_of_sensor(const Watch *w, int fault, ptrdiff_t i)
{
    return w->shares + fault * w->count + i;
}

INLINE ptrdiff_t culprit_of(const Watch *w, int fault)
{
    return (ptrdiff_t)w->faults[fault].sensor;
}

/* In the rings, of the row so many before the latest. */
INLINE int ring_place(const Watch *w, int back)
{
    return (uint64_t)(as_index(w->counts->rows) - 1 - back) % RECENT_ROWS;
}

INLINE double own_deviation(const Watch *w, ptrdiff_t i)
{
    const Tails *t = w->tails + i;
    const double resolution = w->pasts[i].quantum / 4 + TINY_SCALE;
    return DEVIATIONS_PER_MEAN * t->usual_error * (1 + t->gain) + resolution;
}

/* Of its error given the other sensors too. */
INLINE double deviation_of(const Watch *w, ptrdiff_t i)
{
    const Tails *t = w->tails + i;
    const double share = (t->usual[JOINT_1] + TINY_SCALE) / (t->usual[OWN_1] + TINY_SCALE);
    return greater(own_deviation(w, i) * share, w->pasts[i].quantum / 4 + TINY_SCALE);
}

/* The log of how many times its size passes what is ordinary, and a little for its length. */
INLINE double severity_of(double ratio, double rows)
{
    return log10(1 + lesser(ratio, HUGE_INPUT)) + log10(greater(rows, 1)) / 4;
}

INLINE void start_judgement(Judgement *judgement)
{
    judgement->score = judgement->opened = judgement->changed = judgement->closed = 0;
}

/* An event that `is_covered` is followed in silence. */
static void set_cause(Watch *w, EventSlot slot, Cause cause, Judgement *judgement)
{
    Event *e = w->events + slot;
    if (!e->is_covered && !e->cause) judgement->opened |= 1 << slot;
    if (!e->is_covered && e->cause != cause) judgement->changed |= 1 << slot;
    e->cause = cause;
}

static void close_event(Watch *w, EventSlot slot, Judgement *judgement)
{
    Event *e = w->events + slot;
    if (e->cause && !e->is_covered) {
        judgement->ended[slot] = *e;
        judgement->closed |= 1 << slot;
        const ptrdiff_t first = (slot == SECOND_FAULT_EVENT) * w->count;
        if (slot == FAULT_EVENT || slot == SECOND_FAULT_EVENT)
            memcpy(w->ended_shares + first, w->shares + first, w->count * sizeof(Share));
    }
    *e = (Event){0};
}
