# What other compiled modules may use: a model's `step`, the spread of its forecast, and the engine
# with its way of storing fields.

cimport cython
from cpython.object cimport PyObject
from cpython.pythread cimport PyThread_type_lock
from libc.stdint cimport uint32_t, uint64_t

from .engine cimport Engine, Family, Layout, Model, Prediction


cdef extern from "Python.h":
    # For a value known to be a float, so that it cannot fail.
    double float_value "PyFloat_AS_DOUBLE" (object value) noexcept


cdef struct Lock:
    unsigned long owner  # the thread inside, or 0
    int waiting
    PyThread_type_lock handover


@cython.final
cdef class Memory:
    cdef void *block
    cdef object array  # owns the memory instead, if that is large
    cdef double *data
    cdef size_t size


cdef struct Recent:
    PyObject *name
    Py_ssize_t column


cdef struct Slot:
    PyObject *name
    uint32_t hash
    uint32_t column


@cython.final
cdef class Columns:
    cdef list names
    cdef Memory table
    cdef Slot *slots  # their names are held by `names`
    cdef size_t mask
    cdef Py_ssize_t first
    cdef bint are_plain  # its names
    cdef Recent *recent
    cdef Py_ssize_t recent_count
    cdef list recent_names  # keeps them alive

    cdef int expect(self, Py_ssize_t count) except -1
    cdef int rebuild(self, size_t kept, size_t room) except -1
    cdef inline Slot *slot_for(self, name, uint32_t hash) except NULL
    cdef Py_ssize_t column_of(self, name) except -2
    cdef Py_ssize_t find(self, name, Py_ssize_t position) except -2
    cdef list new_among(self, names, Py_ssize_t most, bint is_sparse)
    cdef Columns including(self, list new)
    cdef int extend(self, list new) except -1
    cdef int keep_first(self, Py_ssize_t count) except -1


cdef class Core:
    cdef Model model
    cdef Family family
    cdef Memory memory
    cdef Columns columns
    cdef Py_ssize_t max_features
    cdef dict drifts  # by name, if coefficients drift apart
    cdef list awaited  # those of its names that a young model has yet to meet, if any
    cdef public list _labels  # of a classifier, unless they are False and True
    cdef set measured  # the features that had been other than 0 and 1, after this many rows
    cdef double measured_rows
    cdef Lock lock
    cdef uint64_t read_version  # of the dict that the model's row was last read from, or 0

    cdef int step(self, list names, const double *values, double y, double t,
                  Prediction *out) except -1
    cdef double rows_learned(self) noexcept


cdef const Engine *current_engine() noexcept
cdef size_t transfer(Layout *layout, double *stored, bint loading) noexcept
cdef dict stored_sizes(Layout *layout)

cdef double deviation(const Prediction *forecast) noexcept
cdef (double, double) interval_of(Family family, const Prediction *forecast, double tails) noexcept
cdef double chance_of(Family family, const Prediction *forecast, double y) noexcept
