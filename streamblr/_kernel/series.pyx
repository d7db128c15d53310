# cython: embedsignature=True, embedsignature.format=clinic
"""The binding of the models of one series. Its callers have checked their values.

Each call holds the GIL throughout, so no thread sees a model half changed.
"""

cimport cython
from cpython.float cimport PyFloat_CheckExact
from libc.math cimport INFINITY, NAN, erfc, fabs, floor, isinf, isnan, log, pow, sqrt
from libc.string cimport memcpy, memset

from .core cimport current_engine, float_value, stored_sizes, transfer
from .engine cimport *

import numpy as np

KNOT_SCORES = np.linspace(-KNOT_REACH, KNOT_REACH, KNOTS)
cdef double[::1] KNOT_MASS = np.exp(-KNOT_SCORES**2 / 2) / np.exp(-KNOT_SCORES**2 / 2).sum()


def mean_of(const double[:, ::1] knots):
    """Of each row's distribution. It is summed about the median, so a constant is exact."""
    means = np.empty(knots.shape[0])
    cdef double *out = cells_of(means)
    cdef double shift
    cdef Py_ssize_t i, k
    for i in range(knots.shape[0]):
        shift = 0
        for k in range(KNOTS):
            shift += KNOT_MASS[k] * (knots[i, k] - knots[i, KNOTS // 2])
        out[i] = knots[i, KNOTS // 2] + shift
    return means


def hold_within(knots, double low, double high):
    """In place, for a new array."""
    cdef double *cells = cells_of(knots)
    cdef Py_ssize_t i
    for i in range(len(knots) * KNOTS):
        cells[i] = low if cells[i] < low else high if cells[i] > high else cells[i]
        if i % KNOTS and cells[i] < cells[i - 1]:  # by rounding
            cells[i] = cells[i - 1]
    return knots


def whole_mean_of(const double[:, ::1] knots):
    """Of each row's distribution once it is rounded: the chances of passing 1/2, 3/2 and so on."""
    means = np.zeros(knots.shape[0])
    cdef double *out = cells_of(means)
    cdef double edge, place
    cdef Py_ssize_t i, k
    for i in range(knots.shape[0]):
        out[i] = edge = max(floor(knots[i, 0] + 0.5), 0) if not isnan(knots[i, 0]) else NAN
        for k in range(KNOTS - 1):
            while edge + 0.5 < min(knots[i, k + 1], 1e5):
                place = k + (edge + 0.5 - knots[i, k]) / (knots[i, k + 1] - knots[i, k])
                out[i] += erfc(KNOT_REACH * (place / (KNOTS // 2) - 1) / sqrt(2)) / 2
                edge += 1
    return means


cdef inline double between_knots(const double *knots, double score, double low,
                                 double high) noexcept:
    """Beyond the last knot it carries straight on."""
    cdef double place = (score / KNOT_REACH + 1) * (KNOTS // 2)
    cdef int k = <int> min(max(place, 0), KNOTS - 2)
    cdef double value = knots[k] + (place - k) * (knots[k + 1] - knots[k])
    return value if isnan(knots[0]) else min(max(score if isinf(score) else value, low), high)


def at_score(const double[:, ::1] knots, double score, double low, double high):
    """Each row's quantile at this normal score."""
    quantiles = np.empty(knots.shape[0])
    cdef double *out = cells_of(quantiles)
    cdef Py_ssize_t i
    for i in range(knots.shape[0]):
        out[i] = between_knots(&knots[i, 0], score, low, high)
    return quantiles


def last_figures(double[:, ::1] knots, double score, double low, double high):
    """The last row's mean and its quantiles at minus and plus this score, all in one call."""
    cdef double *row = &knots[knots.shape[0] - 1, 0]
    cdef double shift = 0
    cdef Py_ssize_t k
    for k in range(KNOTS):
        row[k] = max(min(max(row[k], low), high), row[k - 1] if k else low)
    for k in range(KNOTS):
        shift += KNOT_MASS[k] * (row[k] - row[KNOTS // 2])
    lower, upper = between_knots(row, -score, low, high), between_knots(row, score, low, high)
    return row[KNOTS // 2] + shift, lower, upper


def scores_to_paths(const double[:, ::1] knots, double[:, ::1] scores, double low, double high):
    """In place: each path's normal scores become its values."""
    cdef Py_ssize_t path, i
    for path in range(scores.shape[0]):
        for i in range(knots.shape[0]):
            scores[path, i] = between_knots(&knots[i, 0], scores[path, i], low, high)
    return scores.base


cdef class SeriesModel:
    """A model's memory, and its learned state as named arrays."""

    cdef void lay_out(self, Layout *layout) noexcept:
        pass

    cdef bint is_sound(self) noexcept:
        return True

    cdef Layout placed(self) noexcept:
        cdef Layout layout
        layout.memory = NULL if self.memory is None else self.memory.data
        self.lay_out(&layout)
        return layout

    cdef int allocate(self) except -1:
        self.memory = Memory(self.placed().size)
        self.placed()
        return 0

    @property
    def _nbytes(self):
        return 8 * self.memory.size

    def _dump(self):
        """Each array's name and length, and the arrays end to end."""
        cdef Layout layout = self.placed()
        cdef double[::1] values = np.empty(transfer(&layout, NULL, False))
        transfer(&layout, &values[0], False)
        return stored_sizes(&layout), values.base

    def _load(self, dict arrays, bint grown=False):
        """An array that is not given stays as it is. If `grown`, so does the end of a short one."""
        fields, dumped = self._dump()
        cdef double[::1] values = dumped
        cdef Layout layout = self.placed()
        cdef Py_ssize_t start = 0
        for name, size in fields.items():
            given = arrays.get(name, dumped[start : start + size])
            if len(given) > size or (len(given) < size and not grown):
                raise ValueError(f"its array {name!r} does not fit its settings")
            dumped[start : start + len(given)] = given
            start += size
        transfer(&layout, &values[0], True)
        if not (np.isfinite(dumped).all() and self.is_sound()):
            raise ValueError("it holds values that no model can have")


@cython.final
cdef class ForecastCore(SeriesModel):
    def __cinit__(self, Py_ssize_t horizon, periods, bint has_holidays=False,
                  Py_ssize_t features=0, bint starts=True):
        self.model.horizon, self.model.features = horizon, features
        self.model.has_holidays = has_holidays
        self.model.periods[0], self.model.periods[1] = [*periods, 0, 0][:2]
        self.allocate()
        if starts:
            current_engine().forecaster.start(&self.model)

    cdef void lay_out(self, Layout *layout) noexcept:
        current_engine().forecaster.lay_out(&self.model, layout)

    cdef bint is_sound(self) noexcept:
        return current_engine().forecaster.sound(&self.model)

    cdef void take(self, const StepValue *value) noexcept:
        current_engine().forecaster.read(&self.model, value)

    cdef void fill(self, const Leads *leads, double *quantiles, double *parts) noexcept:
        current_engine().forecaster.forecast(&self.model, leads, quantiles, parts)

    def emptied(self, Py_ssize_t features, bint starts=True):
        """One with the same horizon and seasons that has learned nothing."""
        periods = self.model.periods[0], self.model.periods[1]
        return ForecastCore(self.model.horizon, periods, self.model.has_holidays, features, starts)

    def copy(self):
        cdef ForecastCore copy = self.emptied(self.model.features, False)
        memcpy(copy.memory.data, self.memory.data, 8 * self.memory.size)
        copy.placed()
        return copy

    @property
    def features(self):
        return self.model.features

    def past(self, Py_ssize_t count):
        """The latest steps as its season has them, oldest first, and NaN for a gap."""
        means = np.empty(count)
        current_engine().forecaster.past(&self.model, count, cells_of(means))
        return means

    def errors(self):
        """Paths of standardised errors, oldest first, and each lead's usual error."""
        paths, sizes = np.empty((PATHS, self.model.horizon)), np.empty(self.model.horizon)
        count = current_engine().forecaster.errors(&self.model, cells_of(paths), cells_of(sizes))
        return paths[:count], sizes


include "binding/bank.pxi"
include "binding/detector.pxi"
include "binding/machine.pxi"
