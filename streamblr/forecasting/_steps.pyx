"""Times as steps, and readings into the kernel's forecasters."""

cimport cython
from libc.math cimport NAN, fabs, floor, isnan, round

from .._kernel.engine cimport KNOTS
from .._kernel.series cimport ForecastCore, cells_of

import numpy as np

from ..time.zones import from_wall_clock, offset_around, offset_at

cdef double DAY = 86400
cdef double JITTER = 0.01  # of a logger's clock, as a share of a step


@cython.final
cdef class Zone:
    """A zone's offsets, quickly for times that come in order."""

    cdef readonly object name
    cdef public double latest  # the latest time read, which tells an hour that comes twice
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

    def __cinit__(self, double every, double phase, double slack, bint on_clock, Zone zone):
        self.every, self.phase, self.slack = every, phase, slack
        self.on_clock, self.zone, self.latest = on_clock, zone, -1e300

    cdef double step_of(self, double seconds) except? -1:
        """Of the next reading. One that keeps the steps' own pace may be a little early."""
        cdef double gap = (seconds - self.latest) / self.every
        cdef bint in_pace = gap > 0.5 and fabs(gap - round(gap)) < 2 * JITTER
        self.latest = seconds
        seconds += self.zone.offset(seconds) if self.on_clock else 0
        return floor((seconds - self.phase) / self.every + self.slack + JITTER * in_pace)

    cdef double clock_of(self, double step) except? -1:
        """Without the phase's part of a step, which would blur a slot's edges."""
        if self.on_clock:
            return step
        return step + floor((self.phase + self.zone.offset(self.start_of(step))) / self.every + 0.5)

    cpdef double start_of(self, double step) except? -1:
        cdef double start = self.phase + step * self.every
        if not self.on_clock:
            return start
        cdef double usual = self.zone.around(start)
        return from_wall_clock(start, self.zone.name, -1e300) if isnan(usual) else start - usual

    def read(self, ForecastCore core, double seconds, double y):
        cdef double step = self.step_of(seconds)
        core.take(step, self.clock_of(step), y, NULL)

    def read_many(self, ForecastCore plain, const double[::1] seconds, const double[::1] y,
                  ForecastCore featured=None, const double[:, ::1] x=None):
        """A row with a NaN only says that its step has come."""
        cdef Py_ssize_t i, k
        cdef double step, clock, value
        for i in range(y.shape[0]):
            step, value = self.step_of(seconds[i]), y[i]
            clock = self.clock_of(step)
            plain.take(step, clock, value, NULL)
            if featured is not None:
                for k in range(featured.model.features):
                    value = NAN if isnan(x[i, k]) else value
                featured.take(step, clock, value, &x[i, 0])

    def starts(self, ForecastCore core, Py_ssize_t first, Py_ssize_t count):
        """Of the steps that these leads reach."""
        starts = np.empty(count)
        cdef double *seconds = cells_of(starts)
        cdef double step = core.latest_step() + first
        cdef Py_ssize_t i
        for i in range(count):
            seconds[i] = self.start_of(step + i)
        return starts

    def quantiles(self, ForecastCore core, Py_ssize_t first, Py_ssize_t count, double low,
                  double high, const double[:, ::1] x=None):
        """A row of knots for each of these leads, held within `low` and `high`."""
        quantiles, scratch = np.empty((count, KNOTS)), np.empty(count)
        cdef double *knots = cells_of(quantiles)
        cdef double *clocks = cells_of(scratch)
        cdef double step = core.latest_step() + first
        cdef Py_ssize_t i
        for i in range(count):
            clocks[i] = self.clock_of(step + i)
        core.model.has_long_steps = self.on_clock
        core.fill(first, count, clocks, &x[0, 0] if core.model.features else NULL, knots)
        for i in range(count * KNOTS):
            knots[i] = min(max(knots[i], low), high)
        return quantiles
