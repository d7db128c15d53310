# cython: embedsignature=True, embedsignature.format=clinic
"""A signal and its detector together, for a series that is no part of a monitor."""

from cpython.float cimport PyFloat_CheckExact
from libc.math cimport fabs
from libc.string cimport memcpy

from .._kernel.core cimport current_engine, float_value
from .._kernel.engine cimport LARGEST, Judgement
from .._kernel.series cimport DetectorCore
from ..signals._signal cimport GOES_ON

from .._kernel.core import as_seconds, checked_number


cdef class DetectorStream(DetectorCore):
    cdef public Signal _signal

    def score_one(self, x, y, t=None, **others):
        """How strange the row is: minus the log of the rate of ordinary rows as strange.

        A river pipeline passes `y=` only to a method that also takes other keywords.
        """
        cdef Reading reading
        cdef Observation row
        read_row(self, x, y, t, False, &reading)
        self._signal.glance(&reading, self.model.x)
        observe(&reading, None, &row)
        row.wait = 0 if isnan(reading.seconds) else reading.wait
        place(self, &reading, &row)
        return 0.0 if isnan(row.y) else current_engine().detector.score(&self.model, &row)

    def learn_one(self, x, y, t=None):
        """Learn the target `y` of the features `x`, at the time `t`."""
        cdef Reading reading
        cdef Signal signal = self._signal
        read_row(self, x, y, t, True, &reading)
        signal.take(&reading, self.model.x, None)
        if signal.out.count or not <int> reading.flags & FOR_SERIES:
            signal.out.push(&reading, self.model.x, None)
            learn_out(self)
        else:
            learn_reading(self, &reading)
        if signal.needs_review:
            if signal.review() != GOES_ON:
                self.start_over()
            learn_out(self)


cdef int read_row(DetectorStream self, x, y, t, bint learning, Reading *reading) except -1:
    if self._signal is None:
        raise RuntimeError("the model's __init__ has not run")
    cdef bint is_plain = PyFloat_CheckExact(y) and fabs(float_value(y)) <= LARGEST
    reading.y = float_value(y) if is_plain else checked_number(y, "the target y")
    reading.seconds = NAN if t is None else as_seconds(t)
    if not self.read_features(x, learning):
        x, own_time = self._plain(x)
        if t is None and own_time is not None:
            reading.seconds = as_seconds(own_time)
        if learning:
            self.add_names(x)
        self.read_features(x, False)
    if self._signal.width != self.model.features:
        self._signal.widen(self.model.features)
    reading.number, reading.offset = self._signal.m.rows, NAN
    reading.clock_offset = reading.flags = 0
    return 0


cdef inline void place(DetectorStream self, const Reading *reading, Observation *row) noexcept:
    cdef Py_ssize_t k
    row.stamp, row.is_whole = reading.number, True
    row.clock = row.stamp if self.counts_rows else row.time
    for k in range(self.model.features):
        row.is_whole &= not isnan(self.model.x[k])


cdef inline void learn_reading(DetectorStream self, const Reading *reading) noexcept:
    cdef Observation row
    cdef Judgement judgement
    if <int> reading.flags & FOR_SERIES:
        observe(reading, None, &row)
        place(self, reading, &row)
        self.learn(&row, &judgement)


cdef int learn_out(DetectorStream self) except -1:
    cdef Reading reading
    cdef Py_ssize_t k
    for k in range(self._signal.out.count):
        self._signal.out.fetch(k, &reading, self.model.x)
        learn_reading(self, &reading)
    return self._signal.out.remove(0, self._signal.out.count)
