# Recognising a signal's kind from its habits. docs/signals.md sums the rules up. Values with no
# reason of their own were chosen on the simulated signals of benchmarks/kinds.py.

cdef double HABIT_ROWS = 1000  # habits fade over this many
cdef double UNEVEN_WAIT = 0.25  # an uneven wait is off by this share of the sampling interval
cdef double GRID_LEEWAY = 0.1  # and one that is off the grid by this share of it
cdef double UNEVEN_SHARE = 0.25  # more uneven waits than this are no logger's schedule
cdef double LONG_INTERVALS = 2.5, JUMP_CHANGES = 2.5  # a long wait and a jump, in usual ones
cdef double LONG_WAITS = 50, HOUR_WAITS = 10  # such waits are few, so their habits fade sooner
cdef double LONGEST_LOG_WAIT = 10  # so that one outage does not decide the covariance
cdef double FINER_STEP = 1.5  # a change this much under the least is no rounding of it
cdef double FEWEST_HABITS = 16  # rows, before they say anything

# A sensor that reports on change hardly ever repeats itself, and often moves by its least step.
cdef double RARE_REPEATS = 0.02, SMALL_CHANGES = 0.3
# Or most of its long waits follow a jump, or its waits go with its values by so many standard errors.
cdef double AFTER_JUMPS = 0.7, SURE_ERRORS = 5
cdef double STILL_UNEVEN = 0.005  # once it is known, this share of uneven waits keeps it so
cdef double TALLIED_SHARE = 0.45  # amounts with more uneven or tied waits than this are events

# A count falls in at most this share of its moves, as by corrections, and never so often in a row.
cdef double RARE_FALLS = 0.01, MOST_FALLING = 3
cdef double MOST_DROPS = 1.2  # one change of meter, and what is left of an earlier one
# It rises so often for each reset, or less if its unit or its past vouches for it.
cdef double RISES_A_RESET = 8, VOUCHED_RISES_A_RESET = 3, EARLY_RISES = 6
# The rises that show a count: with a unit that adds up; as a rule; of slow readings, whose trends
# last; and within one day, in which a sample may only have been on its way up.
cdef double QUANTITY_RISES = 10, USUAL_RISES = 24, SLOW_RISES = 60, ONE_DAY_RISES = 200
cdef double UNEVEN_RATE = 0.125  # the variance of a count's rate, over its squared mean
cdef double ROUNDED_RATES = 1.7  # see `rises_unevenly`


cdef inline void follow_habits(Habits *h, double y, double seconds, double interval) noexcept:
    cdef double wait = seconds - h.seconds, change = fabs(y - h.last)
    h.rows += 1
    h.has_other_values = h.has_other_values or (y != 0 and y != 1)
    cdef double share = 1 / min(h.rows, HABIT_ROWS)
    if h.rows == 1:
        h.first = seconds
        h.mean = y
        change = 0
    elif wait == 0:
        track(&h.ties, 1, share)
    elif wait > 0:
        track(&h.ties, 0, share)
        follow_wait(h, wait, change, interval or wait)
    h.moves += change > 0
    h.seconds = seconds
    h.last = y
    h.change = change


cdef inline void follow_wait(Habits *h, double wait, double change, double interval) noexcept:
    """How long the latest value lasted, and how it ended."""
    h.waits += 1
    cdef double share = 1 / min(h.waits, HABIT_ROWS)
    cdef bint is_uneven = fabs(wait - interval) > UNEVEN_WAIT * interval
    cdef double length = min(log(wait / interval), LONGEST_LOG_WAIT) if is_uneven else 0
    cdef double off = min(max(h.last - h.mean, -1e100), 1e100)  # its square stays finite
    cdef double longer = length - h.wait_mean
    cdef bint is_off_grid = wait < interval / 2
    is_off_grid |= fabs(remainder(wait, interval)) > GRID_LEEWAY * interval
    if change and (change < h.least_change / FINER_STEP or not h.least_change):
        h.least_change = change
        h.small_changes = 0
    if is_uneven:
        track(&h.on_the_hour, fabs(remainder(wait, HOUR)) < 1, 1 / HOUR_WAITS)
    if wait > LONG_INTERVALS * interval:
        h.long_waits += 1
        track(&h.after_jumps, h.change > JUMP_CHANGES * h.mean_change,
              1 / min(h.long_waits, LONG_WAITS))
    track(&h.uneven, is_uneven, share)
    track(&h.off_grid, is_off_grid, share)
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
    if h.waits < FEWEST_HABITS or h.long_waits < FEWEST_ALIKE:
        return False
    cdef bint is_uneven = h.uneven > UNEVEN_SHARE
    if is_uneven and h.repeats < RARE_REPEATS and h.small_changes > SMALL_CHANGES:
        return True
    if h.on_the_hour > 0.5:
        return False
    cdef double error = sqrt(h.variance * h.wait_variance / min(h.waits, HABIT_ROWS / 2))
    return h.after_jumps > AFTER_JUMPS or (is_uneven and fabs(h.covariance) > SURE_ERRORS * error)


cdef inline bint never_falls(const Count *count, double tolerance) noexcept:
    cdef bint is_rare = count.falls <= tolerance * count.rises and count.drops < MOST_DROPS
    return is_rare and count.falling < MOST_FALLING and count.last >= 0


cdef bint rises_unevenly(const Count *count) noexcept:
    """An ordinary measurement may also keep rising, but it rises evenly, or its noise does not
    accumulate. Its changes then have an autocorrelation of -0.5."""
    cdef double spread = count.variance / count.mean**2
    cdef double autocorrelation = count.covariance / count.variance
    cdef bint accumulates = autocorrelation > -0.5 + max(4 / sqrt(count.rises), 0.25)
    # A steady rise, once rounded, has only two rates. This product then equals the variance.
    cdef double product = (count.most_rate - count.mean) * (count.mean - count.least_rate)
    if count.turns < FEWEST_JUDGED or product < ROUNDED_RATES * count.variance:
        return False
    return spread > UNEVEN_RATE or accumulates


cdef bint is_running_count(const Memory *m, int measure) noexcept:
    cdef const Count *count = &m.count
    cdef bint is_known = m.kind == <int> COUNTER
    if measure == LEVEL or not never_falls(count, 2 * RARE_FALLS if is_known else RARE_FALLS):
        return False
    cdef double a_reset = VOUCHED_RISES_A_RESET if is_known or measure == QUANTITY else RISES_A_RESET
    if count.resets * a_reset > count.rises + EARLY_RISES:
        return False
    if is_known:
        return True
    if m.habits.seconds - m.habits.first < DAY and count.rises < ONE_DAY_RISES:
        return False
    if measure == QUANTITY:
        return count.rises >= QUANTITY_RISES
    cdef double fewest = SLOW_RISES if m.clock.interval > 2 * DAY else USUAL_RISES
    return count.rises >= fewest and rises_unevenly(count)


cdef Kind recognised(const Memory *m, int measure) noexcept:
    cdef const Habits *h = &m.habits
    if not h.has_other_values and h.moves >= 2 and h.rows >= FEWEST_HABITS and measure == UNKNOWN:
        return STATE
    if is_running_count(m, measure):
        return COUNTER
    if measure == QUANTITY:
        return AMOUNT
    cdef bint stays_held = m.kind == <int> HELD and h.uneven > STILL_UNEVEN
    return HELD if stays_held or is_sent_on_change(h) else SAMPLE


cdef Gathering gathering_of(const Memory *m, Kind kind) noexcept:
    cdef const Habits *h = &m.habits
    # Favour the current choice, so that a small change does not flip it.
    cdef double lean = 2 if m.gathering in (<int> TIME_WEIGHTED, <int> TALLIED) else 1
    if kind == COUNTER:
        return COUNTED
    if kind == AMOUNT:
        return TALLIED if lean * (h.uneven + 2 * h.ties) > TALLIED_SHARE else SUMMED
    if kind == STATE and lean * h.uneven > UNEVEN_SHARE:
        return TIME_WEIGHTED
    return TIME_WEIGHTED if kind == HELD else AVERAGED
