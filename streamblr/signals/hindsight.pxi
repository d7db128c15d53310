# The first rows have nothing to be judged by, so they are kept, and go through the same screen and
# the same clock again once there are more. If that changes what becomes of any, or if they show
# another kind, the models start over and learn them again.

cdef enum:
    FEWEST_KEPT = 32  # rows, whose middle half is then a fair range
    MOST_KEPT = 256  # while anything about them is in doubt
    MOST_KEPT_CELLS = 8192  # so a wide key holds 64 kB at most
# A share of uneven waits that is more than one outage explains, so the kind may be another.
cdef double SOME_UNEVEN = 0.02


cdef bint wants_first_rows(Signal self) noexcept:
    cdef Py_ssize_t k, rows = self.first.count
    cdef const Memory *memory = &self.memory
    if rows < FEWEST_KEPT:
        return True
    if rows >= min(MOST_KEPT, MOST_KEPT_CELLS // (GIVEN + self.width)):
        return False
    if memory.is_troubled:
        return True
    for k in range(self.width + 1):
        if not self.columns[k].moves and has_code_form(self.columns[k].last):
            return True
    # A meter may stand still at first.
    cdef bint may_rise = memory.count.rises or rows < 2 * FEWEST_KEPT
    cdef bint may_count = may_rise and never_falls(&memory.count, 0)
    return self.declared < 0 and (may_count or memory.habits.uneven > SOME_UNEVEN)


cdef inline bint is_time_to_look_back(Signal self) noexcept:
    """At each doubling of the rows, and before they are let go."""
    cdef Py_ssize_t rows = self.first.count
    return not rows & (rows - 1) or not wants_first_rows(self)


cdef int stop_keeping_first(Signal self) except -1:
    self.memory.keeps_first = False
    return self.first.remove(0, self.first.count)


cdef Py_ssize_t count_strays(Signal self, Clock *clock) noexcept:
    """Run a clock backwards through the first times. Returns how many of the very first it is left
    doubting, since nothing comes before them to confirm them."""
    cdef Py_ssize_t place, strays = 0, count = 0
    cdef const Reading *reading
    memset(clock, 0, sizeof(Clock))
    clock.is_lenient = True
    for place in reversed(range(self.first.count)):
        reading = <Reading *> self.first.row(place)
        if isnan(reading.seconds) or <int> reading.flags & APART:
            continue
        count += 1
        if clock_expects(clock, -reading.seconds):
            clock_advance(clock, -reading.seconds)
            strays = 0
        elif clock_hold(clock, -reading.seconds) == LATE_STAMP:
            strays += 1
        else:
            strays += 1
            while clock_release(clock):
                clock_count_reading(clock)
                strays = <Py_ssize_t> clock.held
        if not isnan(reading.y):
            clock_count_reading(clock)
    return strays if 2 * strays < count else 0


cdef int ascending(const void *a, const void *b) noexcept nogil:
    return ((<double *> a)[0] > (<double *> b)[0]) - ((<double *> a)[0] < (<double *> b)[0])


cdef void find_core(Column *column, double *values, Py_ssize_t size) noexcept:
    """Set the range to that of these values, grown outwards from their middle half while none is
    odd. It sorts them, without those that are missing or have the form of a code."""
    cdef Py_ssize_t k, count = 0, low = 0
    memset(column, 0, sizeof(Column))
    for k in range(size):
        if not (isnan(values[k]) or has_code_form(values[k])):
            column.moves += count and values[k] != values[count - 1]
            values[count] = values[k]
            count += 1
    if not count:
        return
    column.last = values[0]
    qsort(values, count, sizeof(double), ascending)
    if count >= FEWEST_JUDGED - 2:  # as at the first look, with two values dropped
        low = count // 4
    cdef Py_ssize_t high = count - 1 - low
    column.count = max(count, FEWEST_JUDGED)
    column.low, column.high = values[low], values[high]
    while low or high < count - 1:
        k = nearer_neighbour(values, count, low, high)
        if judge(column, values[k], values[k], False) != ORDINARY:
            break
        reach_to(column, values[k])
        low, high = min(low, k), max(high, k)
    column.last = min(max(column.last, column.low), column.high)
    if column.high == column.low:
        column.moves = 0


cdef inline Py_ssize_t nearer_neighbour(const double *values, Py_ssize_t count, Py_ssize_t low,
                                        Py_ssize_t high) noexcept:
    if low == 0:
        return high + 1
    if high == count - 1 or values[low] - values[low - 1] <= values[high + 1] - values[high]:
        return low - 1
    return high + 1


cdef bint seed_columns(Signal self, Column *seeds) noexcept:
    """Estimate each column's range from the first rows. Returns whether any of their values is odd
    by that range."""
    cdef Py_ssize_t k, place, rows = self.first.count
    cdef double[MOST_KEPT] values
    cdef bint has_odd = False
    cdef double value
    for k in range(self.width + 1):
        for place in range(rows):
            values[place] = self.first.row(place)[GIVEN - 1 + k]
        find_core(seeds + k, values, rows)
        seeds[k].real_code = self.columns[k].real_code
        if seeds[k].real_code:
            reach_to(seeds + k, seeds[k].real_code)
        for place in range(rows):
            value = self.first.row(place)[GIVEN - 1 + k]
            has_odd |= judge(seeds + k, value, value, False) != ORDINARY
    return has_odd


cdef bint replay(Signal self, bint must) except -1:
    """Screen the first rows again. If the outcome differs, or `must` is set, release them all and
    return True."""
    cdef Clock backwards
    cdef bytearray room = bytearray((self.width + 1) * sizeof(Column))
    cdef Column *seeds = <Column *> <char *> room
    cdef bint has_odd = seed_columns(self, seeds)
    cdef Py_ssize_t strays = count_strays(self, &backwards)
    if not (must or has_odd or strays or self.memory.is_troubled):
        return False
    cdef Outcome before = self.memory.outcome
    forget_rows(self, seeds, backwards.interval)
    self.strays = strays
    self.memory.is_troubled = strays > 0
    screen_first_rows(self, seeds)
    if must or memcmp(&before, &self.memory.outcome, sizeof(Outcome)):
        return True
    self.released.remove(0, self.released.count)
    return False


cdef int forget_rows(Signal self, const Column *seeds, double interval) except -1:
    """Go back to before the first row, but with the kind, these ranges and this interval."""
    cdef Memory *memory = &self.memory
    cdef double kind = memory.kind, gathering = memory.gathering
    memset(memory, 0, sizeof(Memory))
    memory.kind, memory.gathering = kind, gathering
    memory.keeps_first = True
    memory.clock.interval = memory.clock.mean_wait = interval
    memory.clock.waits = FEWEST_JUDGED if interval else 0
    memcpy(self.columns, seeds, (self.width + 1) * sizeof(Column))
    if kind == <int> COUNTER:  # its column judges rises, and the seed has counts
        memset(self.columns, 0, sizeof(Column))
    for queue in self.doubted, self.waiting, self.released:
        (<Queue> queue).remove(0, (<Queue> queue).count)
    return 0


cdef int screen_first_rows(Signal self, const Column *seeds) except -1:
    cdef Reading reading
    cdef Py_ssize_t place
    cdef double *x = scratch_row(self, FIRST_X)
    for place in range(self.first.count):
        labels = self.first.fetch(place, &reading, x)
        # Until a counter's column has seen some rises, the count itself is judged.
        if self.memory.kind == <int> COUNTER and place < FEWEST_JUDGED:
            if judge(seeds, reading.y, reading.y, False) != ORDINARY:
                reading.y = NAN
        screen(self, &reading, x, labels)
        if self.doubted.count:
            seek_agreement(self)
        else:
            self.released.push(&reading, x, labels)
    return 0
