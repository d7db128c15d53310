"""Times as records show them. A time is seconds since 1970 and an offset; see stamps.py."""

from cpython.unicode cimport PyUnicode_FromStringAndSize
from libc.math cimport isinf, isnan, llround
from libc.stdint cimport int64_t

cdef enum:
    DAY = 86400
    ERA = 146097  # days in 400 years
    MARCH_OF_YEAR_0 = -719468  # in days since 1970. Years that start in March end in a leap day


cdef inline char *write_digits(char *at, char before, int value, int count) noexcept:
    cdef int k
    at[0] = before
    for k in range(count):
        at[count - k] = c'0' + value % 10
        value //= 10
    return at + count + 1


cpdef object show_time(double seconds, double offset, double nanoseconds):
    """As `datetime.isoformat`, with nanoseconds where there are any; or a bare number; or None."""
    if isnan(seconds) or isinf(offset):
        return None if isnan(seconds) else seconds
    cdef char text[48]
    cdef int fraction = <int> nanoseconds, shift = 0 if isnan(offset) else <int> offset
    cdef int64_t local = llround(seconds - 1e-9 * fraction) + shift
    cdef int64_t days = local // DAY - (local % DAY < 0)
    cdef int second = local - DAY * days
    cdef int era = (days - MARCH_OF_YEAR_0) // ERA, day = (days - MARCH_OF_YEAR_0) % ERA
    cdef int year = (day - day // 1460 + day // 36524 - day // (ERA - 1)) // 365
    day -= 365 * year + year // 4 - year // 100
    cdef int month = (5 * day + 2) // 153
    cdef char *at = write_digits(text, 0, 400 * era + year + (month >= 10), 4)
    at = write_digits(at, c'-', (month + 2) % 12 + 1, 2)
    at = write_digits(at, c'-', day - (153 * month + 2) // 5 + 1, 2)
    at = write_digits(at, c'T', second // 3600, 2)
    at = write_digits(at, c':', second // 60 % 60, 2)
    at = write_digits(at, c':', second % 60, 2)
    if fraction % 1000:
        at = write_digits(at, c'.', fraction, 9)
    elif fraction:
        at = write_digits(at, c'.', fraction // 1000, 6)
    if not isnan(offset):
        at = write_digits(at, c'-' if shift < 0 else c'+', abs(shift) // 3600, 2)
        at = write_digits(at, c':', abs(shift) // 60 % 60, 2)
        if shift % 60:
            at = write_digits(at, c':', abs(shift) % 60, 2)
    return PyUnicode_FromStringAndSize(text + 1, at - text - 1)
