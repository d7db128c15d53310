/* A stream's own time, which no wrong stamp moves.
 *
 * A stamp that keeps the stream's pace is believed at once. Any other is a suspect, and is held
 * until enough later stamps follow on from it: the further off it is, the more. A stamp that goes
 * on from before the suspects refutes them.
 *
 *     if (clock_expects(c, t)) clock_advance(c, t);
 *     else if (clock_hold(c, t) != LATE_STAMP) while (clock_release(c)) ...
 */
#ifndef STREAMBLR_CLOCK_H
#define STREAMBLR_CLOCK_H

#include <math.h>
#include <string.h>

/* The longest run of wrong stamps that costs only its own rows. */
#define MOST_SUSPECTS 24
#define LATE_STAMP (-1)
/* A wait is usual up to this multiple of one that has come twice, over about this many rows. */
#define USUAL_MARGIN 1.5
#define USUAL_ROWS 10000.0
/* A strict clock suspects even a usual wait of this many paces, until the next stamp. */
#define STRICT_PACES 3.0
/* A lenient one lets a wait pass up to this multiple of the usual, which is twice as much after
 * this many rows as in the end. */
#define LENIENT_MARGIN 4.0
#define LENIENT_ROWS 16.0
/* Each doubling beyond the usual wait takes this many more stamps to confirm. */
#define STAMPS_A_DOUBLING 2.0
/* The pace moves towards each wait by at most this share, so it settles on their median. */
#define PACE_STEP 0.05

typedef struct {
    double now, wait; /* the latest stamp that was believed, and the time that it added */
    double rows, waits, pace;
    double longest[2]; /* the two longest waits, fading */
    double is_lenient, was_behind;
    double held, suspects[MOST_SUSPECTS];
} Clock;

static inline double clock_usual(const Clock *c)
{
    return USUAL_MARGIN * (c->longest[1] > c->pace ? c->longest[1] : c->pace);
}

/* How far from the latest a stamp may be, and be no suspect. */
static inline double clock_reach(const Clock *c)
{
    const double usual = clock_usual(c), strict = STRICT_PACES * c->pace;
    if (c->is_lenient) return usual * LENIENT_MARGIN * (1 + LENIENT_ROWS / c->rows);
    return usual < strict ? usual : strict;
}

static inline int clock_expects(const Clock *c, double t)
{
    return !c->rows || (!c->held && t >= c->now && (!c->waits || t - c->now <= clock_reach(c)));
}

/* Of so many waits, with this one. The first may be a wrong stamp's, which are too long. */
static inline double pace_after(double pace, double wait, double waits)
{
    if (wait == pace || waits == 1) return wait;
    const double step = 1 + (waits * PACE_STEP < 1 ? 1 / waits : PACE_STEP);
    const double least = waits <= 3 ? 0 : pace / step, most = pace * step;
    return wait < least ? least : wait > most ? most : wait;
}

/* Believe this stamp. If it steps back, one pace is taken to have passed. */
static inline void clock_advance(Clock *c, double t)
{
    const double wait = c->rows++ ? t - c->now : 0;
    c->now = t, c->wait = wait < 0 ? c->pace : wait, c->was_behind = 0;
    if (!(wait > 0)) return;
    c->waits++;
    c->pace = pace_after(c->pace, wait, c->waits);
    const double first = c->longest[0] * (1 - 1 / USUAL_ROWS);
    const double second = c->longest[1] * (1 - 1 / USUAL_ROWS);
    c->longest[0] = wait > first ? wait : first;
    c->longest[1] = wait > first ? first : wait > second ? wait : second;
}

static inline int clock_is_held_back(const Clock *c) { return c->held && c->suspects[0] < c->now; }

/* Whether a stamp from before the latest has only come late. One wait shows no pace. */
static inline int clock_is_near(const Clock *c, double t)
{
    return c->waits > 1 && c->now - t <= STRICT_PACES * c->pace;
}

/* For a stamp that it did not expect. Returns its place among the suspects, of which those from
 * there on have been refuted; or LATE_STAMP, which leaves them as they are. */
static inline int clock_hold(Clock *c, double t)
{
    int place = (int)c->held;
    if (t < c->now) {
        /* One stray stamp says nothing against a run that lies ahead. */
        const int is_stray = c->held && !clock_is_held_back(c) && !c->was_behind;
        c->was_behind = 1;
        if (is_stray || clock_is_near(c, t)) return LATE_STAMP;
    } else {
        c->was_behind = 0;
        if (clock_is_held_back(c)) place = 0;
    }
    while (place && c->suspects[place - 1] > t) place--;
    /* A clock that stands still is no clock to go back to. */
    if (t < c->now && place && c->suspects[place - 1] == t) return LATE_STAMP;
    c->suspects[place] = t, c->held = place + 1;
    return place;
}

/* Believe the first suspect if enough have followed it. Returns whether it did. */
static inline int clock_release(Clock *c)
{
    if (!c->held) return 0;
    const double wait = c->suspects[0] - c->now;
    double needed = wait < 0 ? 2 * c->rows : 0;
    if (wait > 0 && c->waits && wait > clock_reach(c))
        needed = 1 + floor(STAMPS_A_DOUBLING * log2(fmax(wait / clock_usual(c), 1)));
    if (c->held <= needed && c->held < MOST_SUSPECTS) return 0;
    clock_advance(c, c->suspects[0]);
    memmove(c->suspects, c->suspects + 1, (size_t)--c->held * sizeof(double));
    return 1;
}

static inline int clock_sound(const Clock *c)
{
    return c->held >= 0 && c->held < MOST_SUSPECTS && c->held == floor(c->held) && c->pace >= 0 &&
           c->waits >= 0 && (c->rows > 0 || !c->held);
}

#endif
