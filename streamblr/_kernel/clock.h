/* A stream's own time, which no wrong stamp moves, and its sampling interval.
 *
 * A stamp that comes when it is due is believed at once. Any other is a suspect, and is held until
 * enough later stamps follow on from it: the further off it is, the more. A stamp that goes on from
 * before the suspects refutes them.
 *
 *     if (clock_expects(c, t)) clock_advance(c, t);
 *     else if (clock_hold(c, t) != LATE_STAMP) while (clock_release(c)) ...
 *
 * Each stamp that was believed, and that came with a reading, is followed by `clock_count_reading`.
 */
#ifndef STREAMBLR_CLOCK_H
#define STREAMBLR_CLOCK_H

#include <math.h>
#include <string.h>

#define SECONDS_A_DAY 86400.0

/* The longest run of wrong stamps that costs only its own rows. */
#define MOST_SUSPECTS 24
#define LATE_STAMP (-1)
/* A wait is usual up to this multiple of one that has come twice, over about this many rows. */
#define USUAL_MARGIN 1.5
#define USUAL_ROWS 10000.0
/* A wait of this many usual ones is a silence. */
#define SILENT_USUALS 4.0
/* The mean wait is over about this many, which is two days of five-minute readings. */
#define MEAN_WAITS 600.0
/* A strict clock suspects even a usual wait of this many intervals, until the next stamp. */
#define STRICT_INTERVALS 3.0
/* A lenient one lets a wait pass up to this multiple of the usual, which is twice as much after
 * this many rows as in the end. */
#define LENIENT_MARGIN 4.0
#define LENIENT_ROWS 16.0
/* Each doubling beyond the usual wait takes this many more stamps to confirm. */
#define STAMPS_A_DOUBLING 2.0
/* The interval moves towards each wait by at most this share, so it settles on their median. */
#define INTERVAL_STEP 0.05
/* So many waits in a row that differ by less than that show a new schedule, which holds at once. */
#define SCHEDULE_WAITS 4

typedef struct {
    double now, wait; /* the latest stamp that was believed, and the time that it added */
    double rows, waits;
    double ties; /* rows that have had the latest stamp; 0 in a state that did not count them */
    double interval, mean_wait; /* the typical wait; and the time for each row, silences aside */
    double since_reading, last_wait, same_waits; /* between rows that had a reading */
    double longest, second_longest;              /* waits, which fade */
    double is_lenient, was_behind;
    double held, suspects[MOST_SUSPECTS];
} Clock;

static inline double clock_usual(const Clock *c)
{
    return USUAL_MARGIN * (c->second_longest > c->interval ? c->second_longest : c->interval);
}

/* How far from the latest a stamp may be, and be no suspect. */
static inline double clock_reach(const Clock *c)
{
    const double usual = clock_usual(c), strict = STRICT_INTERVALS * c->interval;
    if (c->is_lenient) return usual * LENIENT_MARGIN * (1 + LENIENT_ROWS / c->rows);
    return usual < strict ? usual : strict;
}

static inline int clock_expects(const Clock *c, double t)
{
    return !c->rows || (!c->held && t >= c->now && (!c->waits || t - c->now <= clock_reach(c)));
}

/* Believe this stamp. If it steps back, one interval is taken to have passed. */
static inline void clock_advance(Clock *c, double t)
{
    const double wait = c->rows ? t - c->now : 0;
    c->ties = wait == 0 ? c->ties + 1 : 1;
    c->rows++;
    c->now = t;
    c->wait = wait < 0 ? c->interval : wait;
    c->was_behind = 0;
    if (!(wait > 0)) return;
    c->since_reading += wait;
    const double first = c->longest * (1 - 1 / USUAL_ROWS);
    const double second = c->second_longest * (1 - 1 / USUAL_ROWS);
    c->longest = wait > first ? wait : first;
    c->second_longest = wait > first ? first : wait > second ? wait : second;
}

static inline double interval_after(const Clock *c, double wait)
{
    if (c->waits == 1 || c->same_waits >= SCHEDULE_WAITS) return wait;
    const double step = 1 + fmax(1 / c->waits, INTERVAL_STEP);
    /* The first waits may be a wrong stamp's, which are too long. */
    const double least = c->waits <= 3 ? 0 : c->interval / step, most = c->interval * step;
    return wait < least ? least : wait > most ? most : wait;
}

/* The latest stamp came with a reading. One that only marks a gap says nothing of the interval. */
static inline void clock_count_reading(Clock *c)
{
    const double wait = c->since_reading;
    if (!(wait > 0)) return;
    c->waits++;
    c->same_waits = fabs(wait - c->last_wait) < INTERVAL_STEP * wait ? c->same_waits + 1 : 1;
    c->interval = interval_after(c, wait);
    const double counted = fmin(wait, SILENT_USUALS * clock_usual(c));
    c->mean_wait += (counted - c->mean_wait) / fmin(c->waits, MEAN_WAITS);
    c->last_wait = wait;
    c->since_reading = 0;
}

static inline int clock_is_held_back(const Clock *c) { return c->held && c->suspects[0] < c->now; }

/* Whether a stamp from before the latest has only come late. One wait shows no interval. */
static inline int clock_is_near(const Clock *c, double t)
{
    return c->waits > 1 && c->now - t <= STRICT_INTERVALS * c->interval;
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
    c->suspects[place] = t;
    c->held = place + 1;
    return place;
}

static inline void clock_believe_suspect(Clock *c)
{
    clock_advance(c, c->suspects[0]);
    c->held--;
    memmove(c->suspects, c->suspects + 1, (size_t)c->held * sizeof(double));
}

/* Believe the first suspect if enough have followed it. Returns whether it did. */
static inline int clock_release(Clock *c)
{
    if (!c->held) return 0;
    const double wait = c->suspects[0] - c->now;
    /* To go back, the new stamps must outnumber all those so far by two to one. */
    double needed = wait < 0 ? 2 * c->rows : 0;
    if (wait > 0 && c->waits && wait > clock_reach(c))
        needed = 1 + floor(STAMPS_A_DOUBLING * log2(fmax(wait / clock_usual(c), 1)));
    if (c->held <= needed && c->held < MOST_SUSPECTS) return 0;
    clock_believe_suspect(c);
    return 1;
}

/* Whether some country's clocks may change for daylight saving at this whole hour of a wall clock:
 * by four in the morning on a Friday to Sunday, from March to April or September to November. */
static inline int is_daylight_saving_hour(double wall)
{
    const double day = floor(wall / SECONDS_A_DAY), into_year = fmod(day, 365.2425);
    const double days_from_thursday = fmod(day, 7);
    const int is_weekend = 1 <= days_from_thursday && days_from_thursday <= 3;
    const int is_season = (65 < into_year && into_year < 120) || (243 < into_year && into_year < 313);
    return is_weekend && is_season && wall - SECONDS_A_DAY * day <= 4 * 3600;
}

static inline int clock_sound(const Clock *c)
{
    return c->held >= 0 && c->held < MOST_SUSPECTS && c->held == floor(c->held) &&
           c->interval >= 0 && c->waits >= 0 && (c->rows > 0 || !c->held);
}

#endif
