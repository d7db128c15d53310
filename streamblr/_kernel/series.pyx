# cython: embedsignature=True, embedsignature.format=clinic
"""The binding of the models of one series. Its callers have checked their values.

Each call holds the GIL throughout, so no thread sees a model half changed.
"""

cimport cython
from cpython.float cimport PyFloat_CheckExact
from libc.math cimport INFINITY, NAN, erfc, fabs, floor, isinf, isnan, log, pow, rint, sqrt
from libc.string cimport memcpy, memset

from .core cimport current_engine, float_value, stored_sizes, transfer
from .engine cimport *

import numpy as np

include "binding/knots.pxi"
include "binding/counts.pxi"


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

    def copy(self):
        periods = self.model.periods[0], self.model.periods[1]
        cdef ForecastCore copy = ForecastCore(
            self.model.horizon, periods, self.model.has_holidays, self.model.features, starts=False
        )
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
