"""How well a period explains a series. NaN is a gap."""

from libc.math cimport isnan, rint

from .._kernel.series cimport cells_of

import numpy as np

cdef enum:
    MOST_SLOTS = 200


def without_level(const double[::1] y, double span):
    """Less its mean over the `span` steps around each."""
    cdef Py_ssize_t i, start, count = y.shape[0], width = min(<Py_ssize_t> rint(span), count)
    rest, running = np.empty(count), np.zeros(2 * (count + 1))
    cdef double *out = cells_of(rest)
    cdef double *sums = cells_of(running)
    cdef double *counts = sums + count + 1
    for i in range(count):
        sums[i + 1] = sums[i] + (0 if isnan(y[i]) else y[i])
        counts[i + 1] = counts[i] + (not isnan(y[i]))
    for i in range(count):
        start = min(max(i - width // 2, 0), count - width)
        out[i] = y[i] - (sums[start + width] - sums[start]) / max(
            counts[start + width] - counts[start], 1
        )
    return rest


def profile_of(const double[::1] y, double period, Py_ssize_t end):
    """Each step's mean over its slot of the period, among the steps before `end`."""
    cdef Py_ssize_t i, slots = max(min(<Py_ssize_t> rint(period), MOST_SLOTS), 1)
    cdef double sums[MOST_SLOTS]
    cdef double counts[MOST_SLOTS]
    profile = np.empty(y.shape[0])
    cdef double *out = cells_of(profile)
    for i in range(slots):
        sums[i] = counts[i] = 0
    for i in range(min(end, y.shape[0])):
        if not isnan(y[i]):
            sums[slot_of(i, period, slots)] += y[i]
            counts[slot_of(i, period, slots)] += 1
    for i in range(slots):
        sums[i] /= max(counts[i], 1)
    for i in range(y.shape[0]):
        out[i] = sums[slot_of(i, period, slots)]
    return profile


cdef inline Py_ssize_t slot_of(Py_ssize_t step, double period, Py_ssize_t slots) noexcept:
    return <Py_ssize_t> (step * (slots / period) + 0.5) % slots


cpdef double sum_of_squares(const double[::1] y) noexcept:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(y.shape[0]):
        total += 0 if isnan(y[i]) else y[i] * y[i]
    return total
