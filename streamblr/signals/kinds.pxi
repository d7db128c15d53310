# Recognising a signal's kind from its habits. docs/signals.md sums the rules up.

cdef double HABIT_ROWS = 1000  # habits fade over this many
cdef double UNEVEN_SHARE = 0.25  # of the pace, by which an uneven wait is off
cdef double LONG_INTERVALS = 2.5, JUMP_CHANGES = 2.5


cdef inline void follow_habits(Habits *h, double y, double seconds, double interval) noexcept:
    cdef double wait = seconds - h.seconds, change = fabs(y - h.last)
    h.rows += 1
    h.has_other_values = h.has_other_values or (y != 0 and y != 1)
    cdef double share = 1 / min(h.rows, HABIT_ROWS)
    if h.rows == 1:
        h.first, h.mean, change = seconds, y, 0
    elif wait == 0:
        track(&h.ties, 1, share)
    elif wait > 0:
        track(&h.ties, 0, share)
        follow_wait(h, wait, change, interval or wait)
    h.moves += change > 0
    h.seconds, h.last, h.change = seconds, y, change


cdef inline void follow_wait(Habits *h, double wait, double change, double pace) noexcept:
    """How long the latest value lasted, and how it ended."""
    h.waits += 1
    cdef double share = 1 / min(h.waits, HABIT_ROWS)
    cdef bint is_uneven = fabs(wait - pace) > UNEVEN_SHARE * pace
    cdef double length = min(log(wait / pace), 10) if is_uneven else 0
    cdef double off = min(max(h.last - h.mean, -1e100), 1e100), longer = length - h.wait_mean
    if change and (change < h.least_change / 1.5 or not h.least_change):
        h.least_change, h.small_changes = change, 0
    if is_uneven:
        track(&h.on_the_hour, fabs(remainder(wait, HOUR)) < 1, 0.1)
    if wait > LONG_INTERVALS * pace:
        h.long_waits += 1
        track(&h.after_jumps, h.change > JUMP_CHANGES * h.mean_change, 1 / min(h.long_waits, 50))
    track(&h.uneven, is_uneven, share)
    track(&h.off_grid, wait < pace / 2 or fabs(remainder(wait, pace)) > 0.1 * pace, share)
    track(&h.repeats, change == 0, share)
    track(&h.small_changes, change <= 2 * h.least_change, share)
    track(&h.mean_change, change, share)
    track(&h.mean, h.last, share)
    track(&h.wait_mean, length, share)
    track(&h.variance, off * off, share)
    track(&h.wait_variance, longer * longer, share)
    track(&h.covariance, off * longer, share)


cdef bint is_sent_on_change(const Habits *h) noexcept:
    """Whether the sensor reports on change, so that its waits depend on its values. Scheduled gaps,
    such as a shop's nights, do not count."""
    if h.waits < 16 or h.long_waits < 3:
        return False
    # It moves by its least step, and never stands still.
    if h.uneven > 0.25 and h.repeats < 0.02 and h.small_changes > 0.3:
        return True
    if h.on_the_hour > 0.5:
        return False
    cdef double chance = h.variance * h.wait_variance / min(h.waits, HABIT_ROWS / 2)
    return h.after_jumps > 0.7 or (h.uneven > 0.25 and h.covariance**2 > 25 * chance)


cdef inline bint never_falls(const Count *count, double tolerance) noexcept:
    cdef bint is_rare = count.falls <= tolerance * count.rises and count.drops < 1.2
    return is_rare and count.falling < 3 and count.last >= 0


cdef bint is_running_count(const Memory *m, int measure) noexcept:
    """Whether the signal is a counter. An ordinary measurement may also keep rising, but it rises
    evenly, or its noise does not accumulate."""
    cdef const Count *count = &m.count
    cdef bint is_known = m.kind == <int> COUNTER
    if measure == LEVEL or not never_falls(count, 0.02 if is_known else 0.01):
        return False
    if count.resets * (3 if is_known or measure == QUANTITY else 8) > count.rises + 6:
        return False
    cdef double fewest = 10 if measure == QUANTITY else 60 if m.clock.interval > 2 * DAY else 24
    # Within one day, a sample may only have been on its way up.
    cdef bint has_lasted = m.habits.seconds - m.habits.first >= DAY or count.rises >= 200
    if is_known or count.rises < fewest or not has_lasted:
        return is_known
    if measure == QUANTITY:
        return True
    cdef double spread = count.variance / count.mean**2
    cdef double persistence = count.covariance / count.variance
    # A steady rise, once rounded, has only two rates. This product then equals the variance.
    cdef bint is_rounded = (
        (count.most_rate - count.mean) * (count.mean - count.least_rate) < 1.7 * count.variance
    )
    cdef bint is_uneven = spread > 0.125 or persistence > max(4 / sqrt(count.rises) - 0.5, -0.25)
    return count.turns >= 8 and is_uneven and not is_rounded


cdef Kind recognised(const Memory *m, int measure) noexcept:
    cdef const Habits *h = &m.habits
    if not h.has_other_values and h.moves >= 2 and h.rows >= 16 and measure == UNKNOWN:
        return STATE
    if is_running_count(m, measure):
        return COUNTER
    if measure == QUANTITY:
        return AMOUNT
    cdef bint stays_held = m.kind == <int> HELD and h.uneven > 0.005
    return HELD if stays_held or is_sent_on_change(h) else SAMPLE


cdef Gathering gathering_of(const Memory *m, Kind kind) noexcept:
    cdef const Habits *h = &m.habits
    # Favour the current choice, so that a small change does not flip it.
    cdef double lean = 2 if m.gathering in (<int> TIME_WEIGHTED, <int> TALLIED) else 1
    if kind == COUNTER:
        return COUNTED
    if kind == AMOUNT:
        return TALLIED if lean * (h.uneven + 2 * h.ties) > 0.45 else SUMMED
    if kind == STATE and lean * h.uneven > 0.25:
        return TIME_WEIGHTED
    return TIME_WEIGHTED if kind == HELD else AVERAGED
