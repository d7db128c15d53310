"""Times as steps, and readings into a history and the direct regressions."""

cimport cython
from libc.math cimport NAN, fabs, floor, fmod, isnan, log, round, sqrt
from libc.string cimport memcmp, memcpy

from .._kernel.engine cimport KNOTS, PARTS, Leads, StepValue
from .._kernel.series cimport BankCore, ForecastCore, Support, cells_of, summarise, support_of
from ..signals._signal cimport *

import numpy as np

from ..checkpoint.structs import joined, members_of
from ..checkpoint.model import named_arrays
from ..time.zones import from_wall_clock, offset_around, offset_at

cdef double DAY = 86400
cdef double JITTER = 0.01  # of a logger's clock, as a share of a step
cdef double SLOW_WAITS = 64  # in a row, and over a day, show that the readings have slowed down
cdef enum:
    ROWS_AT_ONCE = 4096
    SETTLING = 16  # different times, which settle the step

SETTLING_TIMES = SETTLING

include "storing.pxi"
include "history.pxi"
include "hours.pxi"
include "gathering.pxi"
include "bank.pxi"
include "lookout.pxi"


@cython.final
cdef class Zone:
    """A zone's offsets, quickly for times that come in order."""

    cdef readonly object name
    cdef public double latest  # the latest time read, to resolve the repeated hour in autumn
    cdef double day, usual

    def __cinit__(self, name):
        self.name, self.latest, self.day = name, -1e300, NAN

    cdef double around(self, double seconds) except? -1:
        if floor(seconds / DAY) != self.day:
            self.usual = offset_around(floor(seconds / DAY), self.name)
            self.day = floor(seconds / DAY)
        return self.usual

    cpdef double offset(self, double seconds) except? -1:
        cdef double usual = self.around(seconds)
        return offset_at(seconds, self.name) if isnan(usual) else usual

    cpdef double instant(self, double wall) except? -1:
        """When the clock shows this time, for the next reading."""
        cdef double usual = self.around(wall)
        if isnan(usual):
            self.latest = from_wall_clock(wall, self.name, self.latest)
        else:
            self.latest = wall - usual
        return self.latest

    def instants(self, const double[::1] walls):
        cdef double[::1] seconds = np.empty(walls.shape[0])
        cdef Py_ssize_t i
        for i in range(walls.shape[0]):
            seconds[i] = self.instant(walls[i])
        return seconds.base


@cython.final
cdef class Steps:
    """Step k starts at `phase + k * every`: on the zone's clock if `on_clock`, so that a day is
    one step however long it is, and otherwise in unbroken time. Its edges lie earlier than
    that by the share `slack` of a step."""

    cdef readonly double every, phase, slack
    cdef readonly bint on_clock
    cdef readonly Zone zone
    cdef public double latest  # the latest reading's time, as it came
    cdef public bint has_wall_times  # its readings' times are on the zone's clock
    cdef public bint lacks_zone, counts_rows
    cdef public double rows  # that it has read
    cdef public ForecastCore plain, featured  # or None
    cdef readonly Gathered gathered
    cdef OpenHours hours
    cdef public History history, cycles  # of steps and, for a horizon of many cycles, of those
    cdef public double cycle  # in steps
    cdef public object holidays  # tells whether a day since 1970 is one; or None
    cdef double day
    cdef bint is_holiday  # that day

    def __cinit__(self, double every, double phase, double slack, bint on_clock, Zone zone):
        self.every, self.phase, self.slack = every, phase, slack
        self.on_clock, self.zone, self.latest = on_clock, zone, -1e300
        self.hours, self.day = OpenHours(every), NAN

    cdef inline bint falls_on_holiday(self, double clock) except -1:
        if self.holidays is None:
            return False
        cdef double day = floor(self.local_time(clock) / DAY + 1e-9)
        if day != self.day:
            self.is_holiday, self.day = self.holidays(int(day)), day
        return self.is_holiday

    cdef double step_of(self, double seconds) except? -1:
        """Of the next reading. One that keeps the steps' own pace may be a little early."""
        cdef double gap = (seconds - self.latest) / self.every
        cdef bint in_pace = gap > 0.5 and fabs(gap - round(gap)) < 2 * JITTER
        self.latest = seconds
        seconds += self.zone.offset(seconds) if self.on_clock else 0
        return floor((seconds - self.phase) / self.every + self.slack + JITTER * in_pace)

    cdef double position_of(self, double seconds, double step) except? -1:
        """In steps, within this one."""
        seconds += self.zone.offset(seconds) if self.on_clock else 0
        return max((seconds - self.phase) / self.every + self.slack - 1e-6, step)

    cpdef double clock_of(self, double step) except? -1:
        """Without the phase's part of a step, which would blur a slot's edges."""
        if self.on_clock:
            return step
        return step + floor((self.phase + self.zone.offset(self.start_of(step))) / self.every + 0.5)

    cdef inline double local_time(self, double clock) noexcept:
        return clock * self.every + (self.phase if self.on_clock else 0)

    cpdef double start_of(self, double step) except? -1:
        cdef double start = self.phase + step * self.every
        if not self.on_clock:
            return start
        cdef double usual = self.zone.around(start)
        return from_wall_clock(start, self.zone.name, -1e300) if isnan(usual) else start - usual

    def read(self, const double[:, ::1] rows):
        """Rows as `as_row` makes them, with instants for times. It stops once the readings have
        become slower than the step, and returns how many it has read."""
        cdef Py_ssize_t i
        cdef bint was_outpaced = self.is_outpaced()
        cdef bint has_x = ROW_HEAD < rows.shape[1] == ROW_HEAD + self.history.ring.shape[1] - 1
        for i in range(rows.shape[0]):
            gather(self, &rows[i, 0], &rows[i, ROW_HEAD] if has_x else NULL)
            if self.gathered.slow_waits and not was_outpaced and self.is_outpaced():
                return i + 1
        return rows.shape[0]

    cdef bint take(self, double *row) except -1:
        """A row with no features, and with its time as it came. Returns whether the readings have
        become slower than the step."""
        if self.counts_rows:
            row[0] = self.rows
        elif self.has_wall_times:
            row[0] = self.zone.instant(row[0])
        self.rows += 1
        gather(self, row, NULL)
        return self.gathered.slow_waits and self.is_outpaced()

    def read_one(self, double seconds, double y, double total, double wait, double flags,
                 double gathering, double interval):
        cdef double *row = [seconds, y, total, wait, flags, gathering, interval]
        return self.take(row)

    def prime(self, const double[::1] seconds, const double[::1] values):
        """With steps' values from before its first reading."""
        cdef Py_ssize_t i
        for i in range(values.shape[0]):
            feed(self, self.step_of(seconds[i]), values[i], NULL)

    cpdef bint is_outpaced(self) noexcept:
        cdef const Gathered *g = &self.gathered
        return g.slow_waits >= SLOW_WAITS and (self.every < 1 or g.seconds - g.slow_since >= DAY)

    def starts(self, Py_ssize_t first, Py_ssize_t count):
        """Of the steps that these leads reach."""
        starts = np.empty(count)
        cdef double *seconds = cells_of(starts)
        cdef double step = self.history.seen.newest + first
        cdef Py_ssize_t i
        for i in range(count):
            seconds[i] = self.start_of(step + i)
        return starts

    cpdef bint is_closed(self, double lead) except -1:
        """Whether this lead reaches a slot that never has a reading."""
        if self.hours.misses is None or self.counts_rows:
            return False
        return self.hours.is_closed(self.local_time(self.clock_of(self.history.seen.newest + lead)))

    def closed(self, Py_ssize_t count):
        """The same for each lead up to `count`; or None if there has been no gap."""
        if self.hours.misses is None or self.counts_rows:
            return None
        return np.array([self.is_closed(lead) for lead in range(1, count + 1)], bool)

    cpdef bint skips_days(self) except -1:
        """Whether its steps are days, of which some in each week never have a reading."""
        return self.every == DAY and not self.counts_rows and self.hours.has_closed_days()

    cpdef bint is_early(self) noexcept:
        """Whether the newest step is not over, and so is not forecast from."""
        cdef bint is_unknown = self.gathered.gathering and not self.gathered.is_fed
        return is_unknown or (self.on_clock and self.history.is_partial())

    cpdef bint is_too_short(self) noexcept:
        """Whether next to no step with a value follows another."""
        cdef const Recorded *seen = &self.history.seen
        return seen.steps >= SETTLING and seen.adjacent < 0.02 * seen.steps

    @property
    def nbytes(self):
        cdef size_t cells = self.history.ring.shape[0] * self.history.ring.shape[1]
        cells += 0 if self.cycles is None else 2 * self.cycles.ring.shape[0]
        cells += 0 if self.plain is None else self.plain.memory.size
        cells += 0 if self.featured is None else self.featured.memory.size
        return 8 * cells

    @property
    def last_two_times(self):
        return self.gathered.before, self.gathered.seconds

    @property
    def readings(self):
        return self.gathered.readings

    @property
    def features(self):
        return self.history.ring.shape[1] - 1

    def relearn(self, ForecastCore core, const double[::1] values):
        """Direct regressions learn these latest steps, with any features at 0."""
        cdef Py_ssize_t i, count = values.shape[0]
        cdef StepValue value
        features = np.zeros(core.model.features + 1)
        for i in range(count):
            value.step, value.y = self.history.seen.newest + 1 - count + i, values[i]
            value.clock, value.x = self.clock_of(value.step), cells_of(features)
            value.is_holiday = self.falls_on_holiday(value.clock)
            core.take(&value)

    cdef int fill(self, ForecastCore core, double first, Py_ssize_t count, const double *x,
                  double *scratch, double *knots, double *parts) except -1:
        """`scratch` has room for three numbers a lead."""
        cdef double *leads = scratch
        cdef double *clocks = leads + count
        cdef double *are_holidays = clocks + count
        cdef Py_ssize_t i
        for i in range(count):
            leads[i] = first + i
            clocks[i] = self.clock_of(self.history.seen.newest + leads[i])
            are_holidays[i] = self.falls_on_holiday(clocks[i])
        cdef Leads wanted
        wanted.count, wanted.leads, wanted.x = count, leads, x
        wanted.clocks, wanted.are_holidays = clocks, are_holidays
        wanted.is_early = self.is_early()
        core.fill(&wanted, knots, parts)
        return 0

    def quantiles(self, double first, Py_ssize_t count, const double[:, ::1] x=None):
        """For so many leads from `first`, a row of knots and one of parts, by the direct
        regressions."""
        cdef ForecastCore core = self.plain if x is None else self.featured
        knots, parts = np.empty((count, KNOTS)), np.empty((count, PARTS))
        scratch = np.empty(3 * count)
        self.fill(core, first, count, &x[0, 0] if core.model.features else NULL, cells_of(scratch),
                  cells_of(knots), cells_of(parts))
        return knots, parts

    def dump(self):
        """Its arrays by name."""
        arrays = arrays_of(&self.gathered, GATHERED_MEMBERS)
        arrays |= arrays_of(&self.hours.visits, VISITS_MEMBERS)
        arrays |= self.history.dump("history")
        if self.hours.misses is not None:
            arrays["misses"] = np.array(self.hours.misses)
        if self.cycles is not None:
            arrays |= self.cycles.dump("cycles")
        return arrays

    def load(self, dict arrays):
        fill_struct(&self.gathered, GATHERED_MEMBERS, arrays)
        fill_struct(&self.hours.visits, VISITS_MEMBERS, arrays)
        if "misses" in arrays:
            self.hours.misses = np.array(arrays["misses"]).reshape(7 * self.hours.per_day)
        self.history.load("history", arrays)
        if self.cycles is not None and "cycles.ring" in arrays:
            self.cycles.load("cycles", arrays)

    def copy(self, Zone zone):
        cdef Steps copy = Steps(self.every, self.phase, self.slack, self.on_clock, zone)
        copy.latest, copy.rows = self.latest, self.rows
        copy.has_wall_times, copy.lacks_zone = self.has_wall_times, self.lacks_zone
        copy.counts_rows, copy.holidays = self.counts_rows, self.holidays
        copy.cycle = self.cycle
        copy.history, copy.cycles = self.history.copy(), self.cycles and self.cycles.copy()
        copy.plain = self.plain and self.plain.copy()
        copy.featured = self.featured and self.featured.copy()
        copy.gathered, copy.hours.visits = self.gathered, self.hours.visits
        if self.hours.misses is not None:
            copy.hours.misses = self.hours.misses.copy()
        return copy


@cython.final
cdef class SeriesLearner(Learner):
    """Takes a signal's readings to a series's forecaster, many at a time."""

    cdef object series, form
    cdef Signal signal
    cdef Queue rows

    def __init__(self, series, Signal signal, form=None):
        self.series, self.signal, self.form = series, signal, form
        self.rows = Queue(ROW_HEAD)

    cdef int learn(self, Reading *reading, double *x, labels, Turn turn) except -1:
        cdef double row[ROW_HEAD]
        if <int> reading.flags & FOR_SERIES:
            as_row(reading, row)
            self.rows.push(<Reading *> row, x, None)
        return self.flush() if self.rows.count >= ROWS_AT_ONCE else 0

    cdef int start_over(self, bint has_turned) except -1:
        self.flush()
        self.series.start_over(self.signal.memory.count.last if has_turned else None)
        return 0

    cpdef int flush(self) except -1:
        cdef Queue rows = self.rows
        cdef Steps steps = self.series.steps if rows.count == 1 and not rows.width else None
        if steps is not None:
            rows.count = 0
            if steps.take(rows.cells):
                self.series.lengthen_step()
        elif rows.count:
            table = np.empty((rows.count, ROW_HEAD + rows.width))
            memcpy(cells_of(table), rows.cells, table.nbytes)
            rows.remove(0, rows.count)
            self.series.learn(table, self.form)
        return 0

    cdef int feed(self, double seconds, double offset, double y, double *x) except -1:
        cdef Reading reading
        reading.number, reading.seconds, reading.offset = self.signal.memory.rows, seconds, offset
        reading.clock_offset, reading.flags, reading.y = 0, 0, y
        return self.signal.feed(&reading, x, None, self)

    def feed_one(self, double seconds, double offset, double y, form):
        """For a signal with no features."""
        cdef double nothing
        self.form = form
        self.feed(seconds, offset, y, &nothing)
        self.flush()

    def feed_many(self, const double[::1] seconds, double offset, const double[::1] y,
                  const double[:, ::1] x, form):
        cdef Py_ssize_t i, k, width = self.signal.width
        features = np.empty(width + 1)
        cdef double *row = cells_of(features)
        self.form = form
        self.rows = Queue(ROW_HEAD)
        self.rows.width = width
        for i in range(y.shape[0]):
            for k in range(width):
                row[k] = NAN if x is None else x[i, k]
            self.feed(seconds[i], offset, y[i], row)
        self.flush()
