cimport cython


cdef struct Timed:
    double time, offset, target


@cython.final
cdef class TimedTargets:
    cdef Timed *items
    cdef Py_ssize_t capacity, first, end
    cdef double span


@cython.final
cdef class HeldValues:
    cdef dict by_feature  # its times in order, and their values
    cdef list target_times


@cython.final
cdef class History:
    # The latest targets, in a ring that grows to `depth`. NaN is a row that had none.
    cdef double *ring
    cdef Py_ssize_t depth, capacity, count, newest
    # Rows with no target since then, and the first of them by identity: its place and time.
    cdef Py_ssize_t gaps
    cdef dict asked
    cdef TimedTargets timed  # None without lags in time
    cdef dict held  # by feature: its value and time
    cdef HeldValues earlier  # None without a hold
    cdef tuple waiting  # a held target that no row has used yet, and its time
    cdef tuple previous  # the last reading and its time, to tell a duplicate
    cdef dict categories  # by column: each feature's name, by what its spellings share
    cdef dict units  # by column


@cython.final
cdef class FeatureBuilder:
    cdef object spec, readings
    cdef list features, derived, numeric_names, labels, spellings, lags, time_lags, waves
    cdef const double[:, ::1] cells
    cdef const double[::1] offsets  # of each row's local clock; None without a zone
    cdef bint has_labels
    cdef double hold, dedupe
    cdef Py_ssize_t max_categories
    cdef public Py_ssize_t most_held  # values of one feature and key

    # The row that `build` made.
    cdef list names
    cdef double *values
    cdef double y, seconds, offset
    cdef bint over_limit  # its problem is one that more rows will only run into again
    cdef bint has_features  # its numbers are all there, though a lag may not be
    cdef list new_categories
    # What `commit` makes of it.
    cdef bint takes_place, is_duplicate, has_own_time
    cdef Py_ssize_t gaps
    cdef double own_target
    cdef tuple identity, previous
    cdef dict held, units
    cdef list units_of_row

    cdef int use(self, readings) except -1
    cdef object build(self, History history, Py_ssize_t row, problem)
    cdef int commit(self, History history, bint used) except -1
