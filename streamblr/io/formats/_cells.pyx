"""The quick way through ordinary lines and cells.

Each function takes only what it is sure of, and leaves the rest to the Python beside it, which
gives the same result for the ordinary ones too.
"""

cimport cython
from cpython.conversion cimport PyOS_string_to_double
from cpython.float cimport PyFloat_AsDouble, PyFloat_Check
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_FromStringAndSize
from libc.math cimport NAN, fabs, floor, rint
from libc.stdint cimport INT64_MIN, int64_t, uint64_t
from libc.string cimport memcpy

from datetime import datetime

cdef extern from "engine.h":
    const double LARGEST

cdef struct Span:
    const char *start
    const char *end

include "_numbers.pxi"
include "_times.pxi"
include "_grid.pxi"


cdef inline Span text_of(cell) noexcept:
    """Without surrounding spaces. Text that has no UTF-8 form gives a NULL start."""
    cdef Py_ssize_t size
    cdef Span span
    try:
        span.start = PyUnicode_AsUTF8AndSize(cell, &size)
    except UnicodeError:
        return Span(NULL, NULL)
    span.end = span.start + size
    return trimmed(span)


cdef inline Span trimmed(Span span) noexcept:
    while span.start < span.end and span.start[0] == c' ':
        span.start += 1
    while span.start < span.end and (span.end - 1)[0] == c' ':
        span.end -= 1
    return span


cdef inline bint is_digit(char c) noexcept:
    return c'0' <= c <= c'9'


cdef inline bint starts_as_number(Span cell) noexcept:
    cell = trimmed(cell)
    cell.start += cell.start < cell.end and cell.start[0] == c'-'
    return cell.start < cell.end and is_digit(cell.start[0])


def convert_each(list cells, dict known, convert):
    """`convert` of each cell, remembering its answers in `known`."""
    cdef list converted = []
    for cell in cells:
        if type(cell) is str or type(cell) is int or (type(cell) is float and cell == cell):
            answer = known.get(cell, known)
            if answer is known:
                answer = known[cell] = convert(cell)
        else:  # True would pass for 1, and other cells may have no hash
            answer = convert(cell)
        converted.append(answer)
    return converted
