/* Bursts that come at the same time of each day or week. */
#pragma once
#include "constants.h"
#include "linalg/running.h"

/* The highest excess of a row's sudden errors, that error's size, and whose it is. */
typedef struct {
    double excess, size, sensor;
} Burst;

/* The highest burst in one slot of a cycle: in this cycle and the last two. */
typedef struct {
    double cycle, sizes[3], sensor;
} Habit;
MEMBERS(Habit, cycle, sizes, sensor);

INLINE Habit *habit_at(Habit *slots, int count, double cycles)
{
    return slots + (int)((cycles - floor(cycles)) * count + 1e-6) % count;
}

/* Whether the last two cycles had bursts at this time that were alike, and about as high. */
INLINE int is_habit(const Habit *h, double cycles, Burst burst)
{
    const double passed = floor(cycles) - h->cycle;
    if ((passed != 0 && passed != 1) || burst.sensor != h->sensor) return 0;
    const double one = h->sizes[1], other = h->sizes[passed ? 0 : 2];
    return greater(greater(one, other), burst.size) < HABIT_MULTIPLE * lesser(one, other);
}

/* Another sensor's burst continues no habit. */
INLINE void note_habit(Habit *h, double cycles, Burst burst)
{
    const double cycle = floor(cycles), passed = cycle - h->cycle;
    if (passed == 1) *h = (Habit){cycle, {0, h->sizes[0], h->sizes[1]}, h->sensor};
    else if (passed) *h = (Habit){cycle};
    if (burst.sensor != h->sensor && burst.size > greater(h->sizes[0], h->sizes[1] / 2))
        *h = (Habit){cycle, .sensor = burst.sensor};
    if (burst.sensor == h->sensor) h->sizes[0] = greater(h->sizes[0], burst.size);
}
