from libc.stdint cimport int64_t

from .._spans cimport Span


# The three numbers of stamps.py.
cdef struct Stamp:
    double seconds, offset, nanoseconds


cdef class PlainReader:
    cdef readonly bint takes_counts
    cdef bint takes_iso, takes_unix
    cdef int64_t per_second

    cdef bint read_span(self, Span text, Stamp *stamp) noexcept
    cdef bint read_cell(self, cell, Stamp *stamp) except -1
