"""The fast path for ordinary lines and cells.

Each function handles only clear cases, and leaves the rest to the Python modules in this folder.
Those modules give the same results for the clear cases.
"""

cimport cython
from cpython.conversion cimport PyOS_string_to_double
from cpython.dict cimport PyDict_Next
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_Check
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_FromStringAndSize
from libc.math cimport NAN, fabs
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memchr, memcmp, memcpy

from ..._spans cimport Span, is_digit, text_of, trimmed
from ...time._moments cimport PlainReader, Stamp

cdef extern from "engine.h":
    const double LARGEST
    void PREFETCH(const void *address)

include "_numbers.pxi"
include "_grid.pxi"
include "_row.pxi"


cdef inline bint starts_as_number(Span cell) noexcept:
    cell = trimmed(cell)
    cell.start += cell.start < cell.end and cell.start[0] == c'-'
    return cell.start < cell.end and is_digit(cell.start[0])


def read_times(GridColumn column, double[:, :] times, PlainReader reader):
    """As `PlainReader.read_all_plain`, with no text made for a cell."""
    cdef list odd = []
    cdef Stamp stamp
    cdef Py_ssize_t i
    if column.size > times.shape[1] or times.shape[0] != 3:
        raise ValueError("the cells do not fit the array")
    for i in range(column.size):
        if reader.read_span(trimmed(cell_at(column, i)), &stamp):
            times[0, i], times[1, i], times[2, i] = stamp.seconds, stamp.offset, stamp.nanoseconds
        else:
            times[0, i] = NAN
            odd.append(i)
    return odd


def convert_each(cells, dict known, convert):
    """`convert` of each cell of a list or a `GridColumn`, remembering its answers in `known`."""
    if type(cells) is list:
        return [converted(given, known, convert) for given in <list> cells]
    cdef GridColumn column = cells
    cdef list answers = []
    cdef Span cell, last = Span(NULL, NULL)
    cdef Py_ssize_t i
    for i in range(column.size):
        cell = cell_at(column, i)
        if not (i and is_same(cell, last)):
            answer, last = converted(text_at(column, i), known, convert), cell
        answers.append(answer)
    return answers


cdef inline bint is_same(Span a, Span b) noexcept:
    return a.end - a.start == b.end - b.start and not memcmp(a.start, b.start, a.end - a.start)


cdef inline object converted(cell, dict known, convert):
    if type(cell) is str or type(cell) is int or (type(cell) is float and cell == cell):
        answer = known.get(cell, known)
        if answer is known:
            answer = known[cell] = convert(cell)
        return answer
    return convert(cell)  # True would pass for 1, and other cells may have no hash
