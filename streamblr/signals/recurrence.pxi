# An odd value that comes back is real if it behaves as no fault does: if it keeps a routine, or if
# another column moves with it.
#
# Each run of the value is a test against chance, and the logs of the likelihood ratios add up. The
# value is real once either sum outweighs the odds against it. Those odds grow
# with the square of the number of runs, so that luck does not get there in an endless stream.

cdef double ODDS = 30  # against an odd value's being real
# A routine's runs start to the very reading in this share of cases, and in this share within the
# given part of their period either way. The rest come at any time.
cdef double ON_TIME_SHARE = 0.45, NEARLY_SHARE = 0.4, NEARLY = 1 / 12.0
# A routine comes at least each week or, for slow readings, each month of days.
cdef double ROUTINE_READINGS = 32
# A column that goes with the value moves the same way in this share of its runs.
cdef double COMPANY_SHARE = 0.9
cdef double LEAP_PROBABILITY = 1e-6  # that a column leaves its range in the same row by chance
# A value that has lasted a week is a set point, if it is within this factor of the other readings.
cdef double PLAUSIBLE_RATIO = 10


cdef struct Moment:
    double time, interval  # in seconds, or else in rows
    bint has_date


cdef inline Moment moment_of(Signal self, const Reading *reading) noexcept:
    if isnan(reading.seconds) or not self.memory.clock.interval > 0:
        return Moment(self.memory.rows, 1, False)
    return Moment(reading.seconds, self.memory.clock.interval, True)


cdef inline double longest_routine(Moment now) noexcept:
    return max(WEEK + DAY, ROUTINE_READINGS * now.interval)


cdef double routine_evidence(double gap, double period, double interval) noexcept:
    """For a run that starts `gap` after the last, which came `period` after the one before. A
    routine may skip some turns, as at weekends."""
    cdef double shorter = min(gap, period)
    if not shorter > interval:
        return 0
    cdef double off = fabs(remainder(max(gap, period), shorter))
    cdef double leeway = max(NEARLY * shorter, interval / 2)
    cdef double ratio = 1 - ON_TIME_SHARE - NEARLY_SHARE
    if off <= interval / 2:
        ratio += ON_TIME_SHARE * shorter / interval
    if off <= leeway:
        ratio += NEARLY_SHARE * shorter / (2 * leeway + interval * (leeway > interval / 2))
    return log(ratio)


cdef double move_probability(const Column *column, double value) noexcept:
    """That a column moves so, one way or the other, in a row that is picked by chance.

    Neither a code nor 0 says much, since a logger that fails may send those in every column.
    """
    if isnan(value) or value == column.last or not column.count or has_code_form(value):
        return 1
    if value and away_from(column, value) > range_of(column) / 2 > 0:
        return LEAP_PROBABILITY
    return 1 if value == 0 else (column.moves + 1) / (column.count + 1)


cdef void follow_companion(Signal self, Recurrence *recurrence, const Reading *reading,
                           const double *x, double direction) noexcept:
    """At a run's start or end, the companion should move in this direction."""
    cdef Py_ssize_t k = <Py_ssize_t> recurrence.companion
    if not (recurrence.company > 0 and 0 <= k <= self.width):
        return
    cdef const Column *column = self.columns + k
    cdef double value = value_in(self, reading, x, k)
    if direction * (value - column.last) > 0 and not has_code_form(value):
        recurrence.company += log(2 * COMPANY_SHARE / move_probability(column, value))
    else:
        recurrence.company = max(recurrence.company + log(2 * (1 - COMPANY_SHARE)), 0)


cdef void find_companion(Signal self, Py_ssize_t odd, const Reading *reading,
                         const double *x) noexcept:
    """Take the column whose move is the least likely, if it beats the present companion. A
    feature's company must be the target, or else a garbled packet would vouch for itself."""
    cdef Recurrence *recurrence = &self.columns[odd].recurrence
    cdef Py_ssize_t k, candidates = 1 if odd and self.has_target else self.width
    cdef double value, evidence
    for k in range(1 if odd and self.has_target else self.width + 1):
        value = value_in(self, reading, x, k)
        if k == odd or not fabs(value - self.columns[k].last) > 0:
            continue
        evidence = -log(move_probability(self.columns + k, value) * candidates)
        # With no better one, the columns that move take turns at being tried.
        is_turn = not recurrence.company and k >= <Py_ssize_t> recurrence.runs % (self.width + 1)
        if evidence > recurrence.company or is_turn:
            recurrence.company = max(evidence, 1e-9)
            recurrence.companion = k
            recurrence.direction = 1 if value > self.columns[k].last else -1


cdef inline bint is_blink(const Column *column, double length, Moment now) noexcept:
    """Whether a run, or the rest between two, is one reading that shows nothing of the process.

    A logger that restarts or calibrates each night gives one code on schedule, and one whose sensor
    is slow gives one reading between its codes. A load that rests at zero may run that briefly.
    """
    if length > 1.5 * now.interval or column.low <= 0 <= column.high:
        return False
    return now.interval < DAY if now.has_date else column.recurrence.is_code != 0


cdef void end_run(Signal self, Py_ssize_t k, const Reading *reading, const double *x) noexcept:
    cdef Recurrence *recurrence = &self.columns[k].recurrence
    cdef Moment now = moment_of(self, reading)
    recurrence.is_running = False
    recurrence.end = now.time
    recurrence.was_blink = is_blink(self.columns + k, now.time - recurrence.start, now)
    if not self.doubted.count:  # the columns have not followed rows that are held back
        follow_companion(self, recurrence, reading, x, -recurrence.direction)


cdef void start_run(Signal self, Py_ssize_t k, const Reading *reading, const double *x) noexcept:
    cdef Recurrence *recurrence = &self.columns[k].recurrence
    cdef Moment now = moment_of(self, reading)
    cdef double gap = now.time - recurrence.start
    if not recurrence.runs:
        recurrence.period = DAY if now.has_date else 0
    elif recurrence.was_blink or is_blink(self.columns + k, now.time - recurrence.end, now):
        recurrence.routine = recurrence.company = 0
        recurrence.period = gap
    else:
        recurrence.routine += routine_evidence(gap, recurrence.period, now.interval)
        if recurrence.routine < 0 or gap > longest_routine(now):
            recurrence.routine = 0
        recurrence.period = gap
    follow_companion(self, recurrence, reading, x, recurrence.direction)
    find_companion(self, k, reading, x)
    recurrence.runs += 1
    recurrence.start = now.time
    recurrence.is_running = True


cdef bint proves_real(Signal self, Py_ssize_t k, Verdict verdict, const Reading *reading,
                      const double *x) noexcept:
    """Follow an odd value in column k. Returns whether its behaviour overturns the verdict."""
    cdef Column *column = self.columns + k
    cdef Recurrence *recurrence = &column.recurrence
    cdef double written = x[k - 1] if k else reading.y
    cdef Moment now = moment_of(self, reading)
    if written != recurrence.value or not recurrence.runs:
        # A column follows one value. A code keeps its place for as long as a routine could take.
        if recurrence.is_code and now.time - recurrence.start <= longest_routine(now):
            return False
        memset(recurrence, 0, sizeof(Recurrence))
        recurrence.value = written
        recurrence.is_code = verdict == LIKELY_CODE
    if not recurrence.is_running:
        start_run(self, k, reading, x)
    cdef double tests = max(recurrence.runs - 1, 1)
    if max(recurrence.routine, recurrence.company) > log(ODDS * tests * tests):
        return True
    cdef bint has_lasted = now.has_date and now.time - recurrence.start >= WEEK
    return has_lasted and 0 < written / column.last < PLAUSIBLE_RATIO
