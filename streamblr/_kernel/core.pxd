# What other compiled modules may use: a model's `step`, the spread of its forecast, and the engine
# with its way of storing fields.

cimport cython
from cpython.pythread cimport PyThread_type_lock

from .engine cimport Engine, Forecast, Layout, Model


cdef struct Lock:
    unsigned long owner  # the thread inside, or 0
    int waiting
    PyThread_type_lock handover


@cython.final
cdef class Memory:
    cdef void *block
    cdef double *data
    cdef size_t size


@cython.final
cdef class Columns:
    cdef list names, recent
    cdef dict index
    cdef Py_ssize_t *recent_columns
    cdef Py_ssize_t first

    cdef Py_ssize_t find(self, name, Py_ssize_t position) except -2
    cdef Columns including(self, names, Py_ssize_t most)


cdef class Core:
    cdef Model model
    cdef Memory memory
    cdef Columns columns
    cdef Py_ssize_t max_features
    cdef dict drifts  # by name, if coefficients drift apart
    cdef Lock lock

    cdef int step(self, list names, const double *values, double y, double t,
                  Forecast *out) except -1
    cdef double rows_learned(self) noexcept


cdef const Engine *current_engine() noexcept
cdef size_t transfer(Layout *layout, double *stored, bint loading) noexcept
cdef dict stored_sizes(Layout *layout)

cdef double deviation(const Forecast *forecast) noexcept
cdef double reach(const Forecast *forecast, double tails) noexcept
cdef double p_value(const Forecast *forecast, double y) noexcept
