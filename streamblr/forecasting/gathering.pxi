# Readings into steps' values, in the way that the signal's kind asks for.

cdef double MOST_FILLED = 100000  # steps between two readings

cdef struct Gathered:
    double gathering, readings
    double step, position, seconds, before  # of the latest reading; and the time of the one before
    double value, total  # that reading's
    double sum, covered, is_fed  # of the open step
    double edge  # a counter's total at that step's start
    double interval  # the signal's sampling interval
    double slow_waits, slow_since  # of a run of readings that each skip steps

cdef Gathered A_GATHERED
cdef dict GATHERED_MEMBERS = under("gathered", members_of(<Gathered[:1]> &A_GATHERED))


cdef inline int feed(Steps self, double step, double y, const double *x) except -1:
    """A NaN only says that the step has come."""
    cdef double clock = self.clock_of(step)
    self.history.add(step, y, x)
    if self.cycles is not None:
        self.cycles.add(floor(clock / self.cycle + 1e-9), y, NULL)
    if not isnan(y):
        self.hours.note(self.local_time(clock))
    cdef StepValue value = StepValue(step, clock, y, x, self.falls_on_holiday(clock))
    cdef Py_ssize_t k
    if self.plain is not None:
        self.plain.take(&value)
    if self.featured is not None:
        for k in range(self.featured.model.features):
            value.y = NAN if x == NULL or isnan(x[k]) else value.y
        self.featured.take(&value)
    return 0


cdef inline int gather(Steps self, const double *row, const double *x) except -1:
    """`row` is as `as_row` makes it, with its time as an instant."""
    cdef Gathered *g = &self.gathered
    cdef double seconds = row[0], y = row[1], wait = row[3], step = self.step_of(seconds)
    cdef int flags = <int> row[4], gathering = <int> row[5]
    g.interval = row[6] or (1 if self.counts_rows else 0)
    if g.readings and step < g.step:
        # With no zone, the hour that comes twice in autumn cannot be placed.
        if not wait or (self.lacks_zone and g.seconds - seconds < 3600):
            return 0
        g.readings = 0
    if flags & LOST and gathering in (TIME_WEIGHTED, COUNTED, TALLIED):
        return 0
    if gathering != g.gathering or not g.readings:
        g.gathering, g.step = gathering, step
        g.sum = g.covered = 0
        g.value = g.total = g.edge = NAN
    cdef bint is_lost = step - g.step > MOST_FILLED or (flags & AFTER_SILENCE and wait > DAY)
    if gathering == AVERAGED:
        feed(self, step, y, x)
    elif gathering == TIME_WEIGHTED:
        hold_until(self, step, self.position_of(seconds, step), is_lost, x)
    elif gathering == COUNTED:
        count_until(self, step, self.position_of(seconds, step), row[2], is_lost, x)
    else:
        add_amount(self, step, row, is_lost, x)
    if not isnan(y):
        count_slow_waits(g, seconds, seconds - g.seconds if g.seconds else 0, self.every)
        g.before, g.seconds = g.seconds, seconds
    g.readings, g.step, g.value = g.readings + 1, step, y
    return 0


cdef inline void count_slow_waits(Gathered *g, double seconds, double wait, double every) noexcept:
    if wait >= 1.9 * every and g.gathering in (<int> AVERAGED, <int> SUMMED):
        if not g.slow_waits:
            g.slow_since = seconds
        g.slow_waits += 1
    elif wait > 0:
        g.slow_waits = 0


cdef int hold_until(Steps self, double step, double position, bint is_lost,
                    const double *x) except -1:
    """The value before has lasted until now. A step is fed once it is over."""
    cdef Gathered *g = &self.gathered
    cdef double end
    cdef bint lasts = not (is_lost or isnan(g.value))
    while True:
        end = min(g.step + 1, position) if g.step == step else g.step + 1
        if lasts and end > g.position:
            g.covered += end - g.position
            g.sum += (g.value - g.sum) * (end - g.position) / g.covered
        if g.step == step:
            break
        feed(self, g.step, g.sum if g.covered >= 0.5 else NAN, x)
        g.step = g.step + 1 if lasts else step
        g.position, g.sum, g.covered = g.step, 0, 0
    g.position, g.is_fed = position, False
    return feed(self, step, NAN, x)


cdef int count_until(Steps self, double step, double position, double total, bint is_lost,
                     const double *x) except -1:
    """A step's value is the rise up to its start, so that the count then follows from it."""
    cdef Gathered *g = &self.gathered
    cdef double edge, span = position - g.position
    if isnan(total):
        return 0
    total = total if isnan(g.total) else max(total, g.total)
    # With one reading to a step, that reading is its step's count.
    cdef bint is_own = fabs(span - 1) < 0.15 and step == g.step + 1
    if isnan(g.total) or is_lost:
        g.step, g.edge = step, total if position - step < JITTER or self.every >= DAY else NAN
        feed(self, step, NAN, x)
    while g.step < step:
        g.step += 1
        edge = total - (0 if is_own else (total - g.total) * (position - g.step) / span)
        feed(self, g.step, edge - g.edge, x)
        g.edge = edge
    g.position, g.total, g.is_fed = position, total, True
    return 0


cdef int add_amount(Steps self, double step, const double *row, bint is_lost,
                    const double *x) except -1:
    """Regular amounts leave a gap where they are missing, and tallied ones a 0."""
    cdef Gathered *g = &self.gathered
    cdef double y = row[1], wait = row[3]
    cdef bint is_tallied = g.gathering == <int> TALLIED
    if not is_tallied and g.interval > self.every / 1.5:
        g.sum, g.covered, g.is_fed = 0, 0, True
        is_slow = g.interval > 1.5 * self.every
        return feed(self, step, y * self.every / g.interval if is_slow else y, x)
    if not g.readings:  # the first step is whole only if this is its first amount
        g.covered, g.is_fed = self.position_of(row[0], step) - step < JITTER, False
    while g.step < step:
        feed(self, g.step, g.sum if g.covered and not g.is_fed else NAN, x)
        g.step = g.step + 1 if is_tallied and not is_lost else step
        g.sum, g.covered, g.is_fed = 0, is_tallied, False
    if not isnan(y):
        g.sum += y
        g.covered = g.covered or g.readings and wait >= row[0] - self.start_of(step)
    cdef bint is_last = not is_tallied and row[0] + 1.01 * g.interval >= self.start_of(step + 1)
    cdef bint is_due = is_last and g.covered and not g.is_fed
    g.is_fed = g.is_fed or is_due
    return feed(self, step, g.sum if is_due else NAN, x)
