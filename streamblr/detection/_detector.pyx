# cython: embedsignature=True, embedsignature.format=clinic
"""A signal and its detector together, for a series that is no part of a monitor."""

cimport cython
from cpython.float cimport PyFloat_CheckExact
from cpython.object cimport PyObject
from libc.math cimport fabs, isinf
from libc.string cimport memcpy

from .._kernel.core cimport current_engine, float_value
from .._kernel.engine cimport LARGEST, MOST_DETECTOR_FEATURES, Judgement
from .._kernel.series cimport DetectorCore
from ..signals._signal cimport ARRIVING, Learner, Signal, Turn
from ..time._moments cimport PlainReader, Stamp

from .._kernel.core import checked_number


cdef class DetectorLearner(Learner):
    cdef PyObject *stream  # which owns this

    cdef int learn(self, Reading *reading, double *x, labels, Turn turn) except -1:
        cdef DetectorStream stream = <DetectorStream> self.stream
        cdef Observation row
        cdef Judgement judgement
        if turn == ARRIVING or <int> reading.flags & FOR_SERIES:
            memcpy(stream.model.x, x, stream.model.features * sizeof(double))
            observe(reading, &stream._signal.finding if turn == ARRIVING else NULL, &row)
            place(stream, reading, &row)
            stream.learn(&row, &judgement)
        return 0

    cdef int start_over(self, bint has_turned) except -1:
        return (<DetectorStream> self.stream).start_over()


cdef class DetectorStream(DetectorCore):
    cdef public Signal _signal
    cdef public object _times  # a `GivenTimes`
    cdef PlainReader reader  # the compiled part of that
    cdef DetectorLearner learner

    def __cinit__(self):
        self.learner = DetectorLearner()
        self.learner.stream = <PyObject *> self

    @cython.binding(True)  # so that a pipeline can be copied: see `method_of` in row_calls.pxi
    def score_one(self, x, y, t=None, **others):
        """How strange the row is: minus the log of the rate of ordinary rows as strange.

        A river pipeline passes `y=` only to a method that also takes other keywords.
        """
        cdef Reading reading
        cdef Observation row
        read_row(self, x, y, t, False, &reading)
        self._signal.glance(&reading, self.model.x)
        observe(&reading, NULL, &row)
        row.wait = 0 if isnan(reading.seconds) else reading.wait
        place(self, &reading, &row)
        return 0.0 if isnan(row.y) else current_engine().detector.score(&self.model, &row)

    @cython.binding(True)
    def learn_one(self, x, y, t=None):
        """Learn the target `y` of the features `x`, at the time `t`."""
        cdef Reading reading
        cdef double features[MOST_DETECTOR_FEATURES]
        read_row(self, x, y, t, True, &reading)
        # Rows that were held back come first, and they pass through the model's own row.
        memcpy(features, self.model.x, self.model.features * sizeof(double))
        self._signal.feed(&reading, features, None, self.learner)


cdef int read_row(DetectorStream self, x, y, t, bint learning, Reading *reading) except -1:
    if self._signal is None:
        raise RuntimeError("the model's __init__ has not run")
    cdef bint is_plain = PyFloat_CheckExact(y) and fabs(float_value(y)) <= LARGEST
    reading.y = float_value(y) if is_plain else checked_number(y, "the target y")
    if not self.read_features(x, learning):
        x, date = self._plain(x)
        t = date if t is None else t
        if learning:
            self.add_names(x)
        self.read_features(x, False)
    if self._signal.width != self.model.features:
        self._signal.widen(self.model.features)
    reading.number = self._signal.memory.rows
    reading.clock_offset = reading.flags = 0
    reading.seconds = reading.offset = NAN
    return 0 if t is None else read_time(self, t, reading)


cdef inline int read_time(DetectorStream self, t, Reading *reading) except -1:
    cdef Stamp stamp
    if self.reader is None or not self.reader.read_cell(t, &stamp):
        stamp.seconds, form = self._times.one(t)
        stamp.offset = form.offset
        self.reader = self._times.reader
    reading.seconds = stamp.seconds
    # Even a bare count is seconds here, since the season is.
    reading.offset = NAN if isinf(stamp.offset) else stamp.offset
    return 0


cdef inline void place(DetectorStream self, const Reading *reading, Observation *row) noexcept:
    cdef Py_ssize_t k
    row.stamp, row.is_whole = reading.number, True
    row.clock = row.stamp if self.counts_rows else row.time
    for k in range(self.model.features):
        row.is_whole &= not isnan(self.model.x[k])
