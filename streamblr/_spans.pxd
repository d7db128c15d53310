# Text as a stretch of UTF-8 bytes, for the compiled readers of cells and of times.

from cpython.unicode cimport PyUnicode_AsUTF8AndSize


cdef struct Span:
    const char *start
    const char *end


cdef inline Span trimmed(Span span) noexcept:
    while span.start < span.end and span.start[0] == c' ':
        span.start += 1
    while span.start < span.end and (span.end - 1)[0] == c' ':
        span.end -= 1
    return span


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


cdef inline bint is_digit(char c) noexcept:
    return c'0' <= c <= c'9'
