# The forecaster and the detector get a reading only once the clock accepts its time.

cdef double LONGEST_SILENCE = 5 * 365 * DAY  # no feed comes back from a longer one


cdef double instant_of(Memory *memory, const Reading *reading) noexcept:
    """The reading's time, shifted so that times with no zone do not jump at daylight saving."""
    cdef const Clock *clock = &memory.clock
    cdef double t = reading.seconds + memory.shift
    if not isnan(reading.offset) or not clock.waits or clock_expects(clock, t):
        return t
    cdef double wait = t - clock.now
    cdef double change = HOUR if wait > 0 else -HOUR
    cdef double hour = floor(reading.seconds / HOUR) * HOUR
    cdef bint skips_an_hour = clock.now - memory.shift < hour - HOUR
    if wait != change and skips_an_hour == (wait > 0):
        if is_daylight_saving_hour(hour) and clock_expects(clock, t - change):
            if wait < 0:
                memory.turned_back_at = clock.now - memory.shift
                memory.rows_at_turn = clock.rows
            memory.shift -= change
    return reading.seconds + memory.shift


cdef inline double time_unit(const Reading *reading) noexcept:
    """A counter's rate is for an hour or, with no dates, for a unit of time or a row."""
    return 1 if isnan(reading.seconds) or isinf(reading.offset) else HOUR


cdef inline void give_to_series(Memory *memory, Reading *reading, double wait) noexcept:
    cdef int flags = <int> reading.flags
    cdef bint is_first = not memory.outcome.for_series
    if flags & LOST or not isnan(reading.y):
        clock_count_reading(&memory.clock)
    reading.flags = flags | FOR_SERIES
    reading.wait = wait
    reading.value = reading.y
    reading.interval, reading.mean_wait = memory.clock.interval, memory.clock.mean_wait
    memory.unread += wait
    if isnan(reading.y):
        return
    if reading.gathering == <int> COUNTED:
        reading.value = NAN
        if not is_first:
            if not memory.unread > 0:  # its rise goes to the next
                return
            reading.value = max(reading.total - memory.total, 0)
            reading.value /= memory.unread / time_unit(reading)
    memory.total = reading.total if is_first else max(memory.total, reading.total)
    memory.unread = 0
    memory.outcome.for_series += 1
    memory.outcome.checksum += reading.number


cdef inline int time_reading(Signal self, Reading *reading, const double *x, labels) except -1:
    cdef Memory *memory = &self.memory
    if isnan(reading.seconds):
        give_to_series(memory, reading, 1)
    elif self.strays:
        self.strays -= 1
    elif clock_expects(&memory.clock, reading.seconds + memory.shift):
        clock_advance(&memory.clock, reading.seconds + memory.shift)
        give_to_series(memory, reading, memory.clock.wait)
    else:
        time_suspect(self, reading, x, labels)
    memory.vouched = 0
    return 0


cdef int time_suspect(Signal self, Reading *reading, const double *x, labels) except -1:
    """Handle a time that the clock did not expect. Held readings that it confirms are released."""
    cdef Memory *memory = &self.memory
    cdef Clock *clock = &memory.clock
    cdef double t = instant_of(memory, reading)
    cdef double wait = t - clock.now
    if clock_expects(clock, t) or (0 < wait <= memory.vouched and not clock.held):
        if wait > SILENT_USUALS * clock_usual(clock):
            reading.flags = <int> reading.flags | AFTER_SILENCE
        clock_advance(clock, t)
        give_to_series(memory, reading, clock.wait)
        return 0
    memory.is_troubled = True
    if wait < 0 or (clock.held and t < clock.suspects[<int> clock.held - 1]):
        memory.late += 1
    cdef int place = clock_hold(clock, t)
    if place == LATE_STAMP and clock_is_near(clock, t):
        give_to_series(memory, reading, 0)
        return 0
    if place != LATE_STAMP:
        self.waiting.remove(place, self.waiting.count)
        self.waiting.push(reading, x, labels)
        release_waiting(self, False)
        if not self.waiting.count:
            return take_back_last(self, reading)
    if not 0 <= wait <= 2 * clock_usual(clock):  # one missed reading is no reason for doubt
        reading.flags = <int> reading.flags | STAMP_DOUBTED
    return 0


cdef int take_back_last(Signal self, Reading *reading) except -1:
    """The last row to be released is the one in hand, which need not come twice."""
    cdef int for_rows = <int> reading.flags & FOR_ROWS
    memcpy(reading, self.released.row(self.released.count - 1), sizeof(Reading))
    reading.flags = <int> reading.flags | for_rows
    return self.released.remove(self.released.count - 1, self.released.count)


cdef double plausible_silence(const Memory *memory) noexcept:
    """Each held row makes a silence of twice the stream's age, or of two weeks, more likely than a
    wrong time. For yearly readings, ten missing ones are no more than that."""
    cdef const Clock *clock = &memory.clock
    cdef double age = max(memory.habits.rows * clock.interval + clock_usual(clock), WEEK)
    return min(2 * clock.held * age, max(LONGEST_SILENCE, 10 * clock.interval))


cdef int release_waiting(Signal self, bint for_now) except -1:
    """Release the readings whose times are now confirmed or, `for_now`, only plausible."""
    cdef Clock *clock = &self.memory.clock
    cdef Reading reading
    cdef double usual, plausible = plausible_silence(&self.memory)
    cdef double *x = scratch_row(self, WAITING_X)
    while self.waiting.count:
        usual = clock_usual(clock)
        if for_now and 0 <= clock.suspects[0] - clock.now <= plausible:
            clock_believe_suspect(clock)
        elif not clock_release(clock):
            break
        labels = self.waiting.fetch(0, &reading, x)
        self.waiting.remove(0, 1)
        reading.flags = <int> reading.flags & ~FOR_ROWS
        if clock.wait > SILENT_USUALS * usual:
            reading.flags = <int> reading.flags | AFTER_SILENCE
        give_to_series(&self.memory, &reading, clock.wait)
        self.released.push(&reading, x, labels)
    return 0
