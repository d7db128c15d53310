# Tracks a running count's rises through resets, rollovers and blinks. A blink is a brief fall, such
# as to zero, after which the count returns to where it was.

cdef double COUNT_MOVES = 1000  # its statistics fade over this many
cdef double DROP_MOVES = 20  # large falls fade this many times more slowly
# A fall is a reset if it ends below this share of the last count, or below this many usual rises.
cdef double RESET_SHARE = 0.1, RESET_RISES = 4
cdef double BREAK_RISES = 1000  # a rise of this many usual rises means the meter was replaced


cdef inline void track(double *mean, double value, double share) noexcept:
    mean[0] += share * (value - mean[0])


cdef inline double steps_to(const Count *count, double seconds, double interval) noexcept:
    cdef double steps = (seconds - count.seconds) / interval
    return steps if 1 < steps < INFINITY else 1


cdef inline bint has_blinked(const Count *count, double y) noexcept:
    return y >= count.former > count.last + RESET_RISES * count.rise


cdef inline bint is_reset(const Count *count, double y, double steps) noexcept:
    cdef double near = max(RESET_SHARE * count.last, RESET_RISES * count.rise * steps)
    return 0 <= y <= min(near, count.last / 2)


cdef double rise_to(const Count *count, double y, double steps) noexcept:
    """Negative for a fall that is no rollover."""
    if y >= count.last:
        return y - (count.former if has_blinked(count, y) else count.last)
    if is_reset(count, y, steps):
        for full in (pow(10, ceil(log10(count.last))), pow(256, ceil(log2(count.last) / 8))):
            if full - count.last <= RESET_RISES * count.rise * steps < full / 100:
                return full - count.last + y
    return y - count.last


cdef void follow_rate(Count *count, double rise, double seconds) noexcept:
    """The statistics that tell a count from a sample that rises."""
    cdef double rate = rise / (seconds - count.moved_at) if seconds > count.moved_at else rise
    cdef double change = rate - count.rate, off = rate - count.mean
    count.rises += 1
    cdef double share = 1 / count.rises
    if count.rises > 1:  # the first had no whole wait before it
        count.least_rate = min(rate, count.least_rate or rate)
        count.most_rate = max(rate, count.most_rate)
        count.turns += change * count.change < 0 and fabs(change) > 1e-6 * rate
        track(&count.variance, off * off, share)
        track(&count.covariance, off * (count.rate - count.mean), share)
    track(&count.mean, rate, share)
    track(&count.rise, rise, share)
    count.rate = rate
    count.change = change


cdef inline void follow_count(Count *count, double y, double seconds, double interval,
                              bint is_first, bint is_counted) noexcept:
    """Also for a stream that is not taken for a count, which may yet prove to be one."""
    if is_first:
        count.last = count.total = y
        count.moved_at = seconds
    elif y != count.last and not is_counted and 4 * count.falls > count.rises + FEWEST_HABITS:
        # Most streams are clearly not counts, so they get only this cheap update.
        count.rises = count.rises * (1 - 1 / COUNT_MOVES) + (y > count.last)
        count.falls = count.falls * (1 - 1 / COUNT_MOVES) + (y < count.last)
        count.last = y
        count.moved_at = seconds
    elif y != count.last:
        move_count(count, y, seconds, steps_to(count, seconds, interval))
    count.seconds = seconds


cdef void move_count(Count *count, double y, double seconds, double steps) noexcept:
    cdef double keep = 1 - 1 / COUNT_MOVES
    count.rises *= keep
    count.falls *= keep
    count.resets *= keep
    count.drops *= 1 - 1 / (DROP_MOVES * COUNT_MOVES)
    if y < count.last and is_reset(count, y, steps):
        follow_reset(count, y, seconds, steps)
    elif y < count.last:
        follow_fall(count, y)
    elif has_blinked(count, y):
        undo_fall(count, y)
    else:
        follow_rise(count, y, seconds, steps)
    count.last = y
    count.moved_at = seconds


cdef inline void mark_former(Count *count) noexcept:
    count.former = count.last
    count.former_total = count.total


cdef inline void follow_reset(Count *count, double y, double seconds, double steps) noexcept:
    cdef double rise = max(rise_to(count, y, steps), y)
    mark_former(count)
    count.total += rise
    count.resets += 1
    memmove(count.reset_times, count.reset_times + 2, 2 * sizeof(double))
    count.reset_times[2] = count.seconds
    count.reset_times[3] = seconds


cdef inline void follow_fall(Count *count, double y) noexcept:
    count.falls += 1
    count.falling += 1
    if count.last - y <= max(RESET_RISES * count.rise, count.last_rise):
        count.total -= count.last - y  # a correction, after which nothing counts twice
    else:
        count.drops += 1
        mark_former(count)


cdef inline void undo_fall(Count *count, double y) noexcept:
    if count.falling:
        count.drops = max(count.drops - 1, 0)
    else:
        count.resets = max(count.resets - 1, 0)
        memmove(count.reset_times + 2, count.reset_times, 2 * sizeof(double))
    count.total = count.former_total + y - count.former
    count.former = count.falling = 0


cdef inline void follow_rise(Count *count, double y, double seconds, double steps) noexcept:
    cdef double rise = y - count.last
    count.last_rise = rise
    count.falling = count.former = 0
    if count.rises >= FEWEST_JUDGED and rise > BREAK_RISES * count.rise * steps:
        rise = count.rise * steps
    count.total += rise
    follow_rate(count, rise, seconds)
