# A row through the screen. Its glitches are dropped, and a row with a far value is held back until
# later rows settle it.

cdef inline double judged_target(Signal self, const Reading *reading) noexcept:
    """What the target's column judges: for a counter, its rise for each sampling interval."""
    cdef const Count *count = &self.memory.count
    if self.memory.gathering != <int> COUNTED:
        return reading.y
    cdef double steps = steps_to(count, reading.seconds, self.memory.clock.interval)
    cdef double rise = rise_to(count, reading.y, steps) if self.memory.habits.rows else NAN
    return rise / steps if rise > 0 else rise


cdef inline double value_in(Signal self, const Reading *reading, const double *x,
                            Py_ssize_t k) noexcept:
    return x[k - 1] if k else judged_target(self, reading)


cdef inline bint is_allowed(Signal self, const Reading *reading, Py_ssize_t k) noexcept:
    return not k and is_allowed_by(self.columns, reading.y, self.low, self.high)


cdef inline Verdict verdict_on(Signal self, const Reading *reading, const double *x,
                               Py_ssize_t k) noexcept:
    if k:
        return judge(self.columns + k, x[k - 1], x[k - 1], False)
    if is_out_of_bounds(self.columns, reading.y, self.low, self.high):
        return GLITCH
    cdef double value = judged_target(self, reading)
    return judge(self.columns, value, reading.y, is_allowed(self, reading, 0))


cdef double series_value(Signal self, const Reading *reading) noexcept:
    """The value for the series, before the row's time is checked. A counter's rise becomes a rate;
    its fall is not scaled."""
    cdef double value = judged_target(self, reading)
    if self.memory.gathering != <int> COUNTED or value < 0:
        return value
    return value * time_unit(reading) / (self.memory.clock.interval or 1)


cdef inline int screen(Signal self, Reading *reading, double *x, labels) except -1:
    cdef Py_ssize_t k
    cdef bint needs_a_look = away_from(self.columns, judged_target(self, reading)) > 0
    for k in range(self.width):
        needs_a_look |= away_from(self.columns + k + 1, x[k]) > 0
    self.memory.rows += 1
    self.finding.verdict = ORDINARY
    if needs_a_look or self.memory.is_alert or reading.y < self.low or reading.y > self.high:
        if is_held_back(self, reading, x):
            self.doubted.push(reading, x, labels)
            express(self, reading)
            reading.flags = 0
            reading.value = series_value(self, reading)
            return 0
        believe_lasting(self, reading.seconds)
        release_doubted(self)
    return pass_on(self, reading, x, labels)


cdef bint is_held_back(Signal self, Reading *reading, double *x) noexcept:
    """Judge each value, and drop the glitches. Returns whether any value is far."""
    cdef Py_ssize_t k
    cdef double *verdicts = scratch_row(self, VERDICTS)
    cdef bint has_far = False
    # No range may widen before all the columns have been weighed against each other.
    for k in range(self.width + 1):
        verdicts[k] = <int> weigh(self, reading, x, k)
    for k in range(self.width + 1):
        if verdicts[k] == <int> OVERTURNED:
            take_as_real(self, reading, x, k)
    self.memory.is_alert = False
    for k in range(self.width + 1):
        if verdicts[k] == <int> ORDINARY or verdict_on(self, reading, x, k) == ORDINARY:
            continue
        self.memory.is_alert = True
        if verdicts[k] == <int> FAR:
            note_finding(self, reading, x, k, FAR)
            has_far = True
        else:
            note_finding(self, reading, x, k, GLITCH)
            drop(self, reading, x, k)
    return has_far


cdef Verdict weigh(Signal self, const Reading *reading, const double *x, Py_ssize_t k) noexcept:
    """The verdict on one of the row's values, in the light of how that value has behaved."""
    cdef Column *column = self.columns + k
    cdef double written = x[k - 1] if k else reading.y
    if isnan(written):
        return ORDINARY
    if has_shown_only_a_code(column, written):
        memset(column, 0, sizeof(Column))
        self.memory.is_troubled = True
        self.knew_only_a_code |= not (k and self.has_target or self.memory.keeps_first)
    if column.recurrence.is_running and written != column.recurrence.value:
        end_run(self, k, reading, x)
    cdef Verdict verdict = verdict_on(self, reading, x, k)
    if verdict in (FAR, LIKELY_CODE) and proves_real(self, k, verdict, reading, x):
        verdict = OVERTURNED
    column.glitch_rows = column.glitch_rows + 1 if verdict in (LIKELY_CODE, GLITCH) else 0
    return verdict


cdef void take_as_real(Signal self, const Reading *reading, const double *x, Py_ssize_t k) noexcept:
    """Widen the column's range to its value, and so that of a companion which has leapt with it."""
    cdef Column *column = self.columns + k
    cdef Py_ssize_t companion = <Py_ssize_t> column.recurrence.companion
    reach_to(column, value_in(self, reading, x, k))
    if column.recurrence.is_code:
        column.real_code = column.recurrence.value
    if column.recurrence.company > 0 and 0 <= companion <= self.width:
        if verdict_on(self, reading, x, companion) == FAR:
            reach_to(self.columns + companion, value_in(self, reading, x, companion))
    memset(&column.recurrence, 0, sizeof(Recurrence))


cdef void note_finding(Signal self, const Reading *reading, const double *x, Py_ssize_t k,
                       Verdict verdict) noexcept:
    """The finding is the target's if that is odd, and otherwise the worst of the features'."""
    cdef Column *column = self.columns + k
    cdef double written = x[k - 1] if k else reading.y
    cdef Finding *finding = &self.finding
    if finding.verdict == ORDINARY or (finding.column and verdict > finding.verdict):
        finding[0] = Finding(
            verdict, k, written, series_value(self, reading), written != column.glitch,
            column.glitch_rows,
        )
    if verdict == GLITCH:
        column.glitch = written


cdef inline void drop(Signal self, Reading *reading, double *x, Py_ssize_t k) noexcept:
    if k:
        x[k - 1] = NAN
    else:
        reading.y = NAN
        reading.flags = <int> reading.flags | LOST
    self.memory.outcome.checksum += sqrt(fabs(reading.number) + 2) * (k + 1)
    self.memory.is_troubled = True


cdef int seek_agreement(Signal self) except -1:
    """After a row has been held back: count its far values, and let the held rows go once none is
    far any more."""
    cdef Py_ssize_t k
    cdef Reading reading, before
    cdef double value
    cdef bint has_far = False
    cdef Queue doubted = self.doubted
    cdef double *x = scratch_row(self, DOUBTED_X)
    doubted.fetch(doubted.count - 1, &reading, x)
    self.memory.is_troubled = True
    # A radio may repeat a packet. The repeat must not confirm the first copy's far value.
    cdef const double *previous = doubted.row(doubted.count - 2) if doubted.count > 1 else NULL
    cdef bint is_same_time = previous and (<Reading *> previous).seconds == reading.seconds
    for k in range(self.width + 1):
        if verdict_on(self, &reading, x, k) == ORDINARY:
            continue
        value = value_in(self, &reading, x, k)
        if is_same_time and previous[GIVEN - 1 + k] == (x[k - 1] if k else reading.y):
            has_far = True
        elif finds_agreement(self.columns + k, value, self.memory.rows,
                             is_allowed(self, &reading, k)):
            reach_to(self.columns + k, value)
        else:
            has_far = True
    if not has_far or doubted.count >= MOST_DOUBTED:
        release_doubted(self)
    return 0


cdef void believe_lasting(Signal self, double seconds) noexcept:
    """A sensor that reports on change sends a far value only once, and then waits. The first such
    wait may be an outage that began with a glitch, unless the sensor had only gone to 0."""
    cdef Py_ssize_t k
    cdef Column *column
    cdef double value
    if not self.doubted.count or self.memory.gathering == <int> COUNTED:
        return
    cdef const double *row = self.doubted.row(self.doubted.count - 1)
    if not seconds - (<Reading *> row).seconds > LONG_INTERVALS * self.memory.clock.interval > 0:
        return
    for k in range(self.width + 1):
        column = self.columns + k
        value = row[GIVEN - 1 + k]
        if judge(column, value, value, False) == FAR:
            if value == 0 or column.has_lasted:
                reach_to(column, value)
            column.has_lasted = True


cdef int release_doubted(Signal self) except -1:
    """The rows that were held back go on, without the values that are still far."""
    cdef Py_ssize_t place, k
    cdef Reading reading
    cdef double *x = scratch_row(self, DOUBTED_X)
    for place in range(self.doubted.count):
        labels = self.doubted.fetch(place, &reading, x)
        for k in range(self.width + 1):
            if verdict_on(self, &reading, x, k) != ORDINARY:
                drop(self, &reading, x, k)
        reading.flags = <int> reading.flags | BELIEVED
        pass_on(self, &reading, x, labels)
        self.released.push(&reading, x, labels)
    return self.doubted.remove(0, self.doubted.count)


cdef inline void express(Signal self, Reading *reading) noexcept:
    """A counter's regression learns its rate since the reading before."""
    cdef const Memory *memory = &self.memory
    cdef double wait
    reading.base, reading.scale = 0, 1
    reading.gathering = memory.gathering
    reading.interval, reading.mean_wait = memory.clock.interval, memory.clock.mean_wait
    if memory.gathering == <int> COUNTED:
        wait = reading.seconds - memory.count.seconds
        reading.base = memory.count.last if memory.habits.rows else NAN
        reading.scale = (wait if wait > 0 else memory.clock.interval or 1) / time_unit(reading)


cdef inline int pass_on(Signal self, Reading *reading, const double *x, labels) except -1:
    """Learn the ranges and the kind from a row that has been screened, and give it to the clock."""
    cdef Py_ssize_t k
    cdef int flags = <int> reading.flags
    for k in range(self.width):
        follow_value(self.columns + k + 1, x[k])
    express(self, reading)
    reading.total = reading.value = reading.y
    if not isnan(reading.y):
        follow_target(self, reading)
    if not flags & LOST:
        reading.flags = flags | FOR_ROWS
        self.memory.outcome.for_rows += 1
    return 0 if flags & APART else time_reading(self, reading, x, labels)


cdef inline void follow_target(Signal self, Reading *reading) noexcept:
    cdef Memory *memory = &self.memory
    cdef bint is_counted = memory.gathering == <int> COUNTED
    cdef bint is_first = not memory.habits.rows
    cdef double before = memory.count.total, stamp = reading.seconds
    cdef double interval = memory.clock.interval
    if <int> reading.flags & APART:
        stamp = memory.habits.seconds
    elif isnan(stamp):
        stamp, interval = memory.rows, 1
    if is_counted:
        reading.value = series_value(self, reading)
    follow_value(self.columns, judged_target(self, reading))
    follow_count(&memory.count, reading.y, stamp, memory.clock.interval, is_first, is_counted)
    follow_habits(&memory.habits, reading.y, stamp, interval)
    if is_counted:
        reading.total = memory.count.total
        reading.base = NAN if is_first else reading.y - max(reading.total - before, 0)
