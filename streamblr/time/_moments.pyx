"""The plain forms of a time: ISO 8601, Unix time, a count and a datetime. reading.py has the rest."""

from cpython.float cimport PyFloat_Check
from libc.math cimport INFINITY, NAN, fabs, floor, rint
from libc.stdint cimport INT64_MIN

from .._spans cimport is_digit, text_of

from datetime import datetime

cdef extern from "clock.h":
    bint is_daylight_saving_hour(double wall)

cdef extern from "engine.h":
    const double LARGEST

cdef struct Moment:
    int64_t seconds  # since 1970, in UTC
    int nanoseconds
    int offset       # of its zone in seconds, or NO_ZONE

cdef enum:
    NO_ZONE = -1000000
    DAY = 86400
    MARCH_OF_YEAR_0 = -719468  # in days since 1970. Years that start in March end in a leap day

cdef int64_t FIRST_SECOND = -62135596800, LAST_SECOND = 253402300799  # of the years 1 to 9999
# Unix time is read in the unit that puts it between these seconds, which are in 1973 and 5138.
cdef int64_t LEAST_UNIX = 100000000, MOST_UNIX = 100000000000


cdef inline int64_t floor_divide(int64_t a, int64_t b) noexcept:
    return a // b - (a % b < 0)


cdef int64_t days_since_1970(int year, int month, int day) noexcept:
    year -= month < 3
    return (
        MARCH_OF_YEAR_0 + 365 * year + year // 4 - year // 100 + year // 400
        + (153 * ((month + 9) % 12) + 2) // 5 + day - 1
    )


cdef inline int read_digits(const char *at, int count) noexcept:
    """-1 unless they are all digits."""
    cdef int value = 0, k
    for k in range(count):
        if not is_digit(at[k]):
            return -1
        value = 10 * value + (at[k] - c'0')
    return value


cdef bint read_iso(Span text, Moment *moment) noexcept:
    """2024-03-13, then perhaps 18:05, seconds, their fraction, and Z or +01:00."""
    cdef const char *at = text.start
    cdef int hour = 0, minute = 0, second = 0, scale = 100000000, zone_hour, zone_minute
    if text.end - at < 10 or at[4] != c'-' or at[7] != c'-':
        return False
    cdef int year = read_digits(at, 4), month = read_digits(at + 5, 2), day = read_digits(at + 8, 2)
    if year < 1 or not 1 <= month <= 12 or day < 1:
        return False
    cdef int64_t days = days_since_1970(year, month, day)
    if day > 28 and days >= days_since_1970(year + month // 12, month % 12 + 1, 1):
        return False
    moment.nanoseconds, moment.offset = 0, NO_ZONE
    at += 10
    if text.end - at >= 6 and at[0] in b"T " and at[3] == c':':
        hour, minute = read_digits(at + 1, 2), read_digits(at + 4, 2)
        at += 6
        if text.end - at >= 3 and at[0] == c':':
            second = read_digits(at + 1, 2)
            at += 3
            if text.end - at >= 2 and at[0] == c'.' and is_digit(at[1]):
                at += 1
                while at < text.end and is_digit(at[0]):
                    moment.nanoseconds += scale * (at[0] - c'0')
                    scale //= 10
                    at += 1
        if text.end - at == 1 and at[0] == c'Z':
            moment.offset = 0
            at = text.end
        elif text.end - at == 6 and at[0] in b"-+" and at[3] == c':':
            zone_hour, zone_minute = read_digits(at + 1, 2), read_digits(at + 4, 2)
            if not (0 <= zone_hour < 24 and 0 <= zone_minute < 60):
                return False
            moment.offset = (-60 if at[0] == c'-' else 60) * (60 * zone_hour + zone_minute)
            at = text.end
    moment.seconds = DAY * days + 3600 * hour + 60 * minute + second
    moment.seconds -= 0 if moment.offset == NO_ZONE else moment.offset
    return at == text.end and 0 <= hour < 24 and 0 <= minute < 60 and 0 <= second < 60


cdef bint read_datetime(time, Moment *moment) except -1:
    if time != time:  # pandas' NaT
        return False
    moment.offset = NO_ZONE if time.tzinfo is None else <int> time.utcoffset().total_seconds()
    moment.seconds = DAY * days_since_1970(time.year, time.month, time.day)
    moment.seconds += 3600 * <int> time.hour + 60 * <int> time.minute + <int> time.second
    moment.seconds -= 0 if moment.offset == NO_ZONE else moment.offset
    moment.nanoseconds = 1000 * <int> time.microsecond
    moment.nanoseconds += 0 if type(time) is datetime else getattr(time, "nanosecond", 0)
    return True


cdef Moment from_ticks(int64_t ticks, int64_t per_second, int offset) noexcept:
    cdef int64_t rest = ticks % per_second
    rest += per_second * (rest < 0)
    return Moment(floor_divide(ticks, per_second), rest * (1000000000 // per_second), offset)


cpdef int64_t unix_unit(double number) noexcept:
    """How many of these make a second. Each unit's plausible dates are a thousandfold apart."""
    cdef int64_t unit = 1
    while unit < 1000000000 and fabs(number) >= <double> MOST_UNIX * unit:
        unit *= 1000
    return unit


cdef bint from_unix(int64_t ticks, double fraction, int64_t per_second, Moment *moment) noexcept:
    """A `per_second` of 0 leaves the unit to the number's size."""
    if not per_second and fabs(ticks) < LEAST_UNIX:
        return False
    cdef int64_t microseconds, unit = per_second or unix_unit(ticks)
    moment[0] = from_ticks(ticks, unit, 0)
    if fraction:  # a double of seconds is good to a microsecond
        microseconds = <int64_t> rint(moment.nanoseconds / 1e3 + 1e6 * fraction / unit)
        moment[0] = from_ticks(1000000 * moment.seconds + microseconds, 1000000, 0)
    return FIRST_SECOND <= moment.seconds <= LAST_SECOND


cdef bint read_unix_number(number, int64_t per_second, Moment *moment) except -1:
    if not -9e18 < number < 9e18:
        return False
    if type(number) is int:
        return from_unix(number, 0, per_second, moment)
    cdef double value = number
    return from_unix(<int64_t> floor(value), value - floor(value), per_second, moment)


cdef bint read_unix_text(Span text, int64_t per_second, Moment *moment) noexcept:
    """Digits, and perhaps a point and more. A double would have no room for nanoseconds."""
    cdef const char *at = text.start
    cdef int64_t ticks = 0
    cdef double fraction = 0, scale = 1
    while at < text.end and is_digit(at[0]) and ticks < 900000000000000000:
        ticks = 10 * ticks + (at[0] - c'0')
        at += 1
    if text.start < at < text.end and at[0] == c'.':
        at += 1
        while at < text.end and is_digit(at[0]):
            if scale < 1e15:  # both stay exact
                scale *= 10
                fraction = 10 * fraction + (at[0] - c'0')
            at += 1
    # A fraction is rounded as in a double, so that text and a number give the same time.
    fraction = (ticks + fraction / scale) - ticks if ticks < 2**53 else 0
    return text.start < at == text.end and from_unix(ticks, fraction, per_second, moment)


cdef inline Stamp stamp_of(Moment moment) noexcept:
    cdef double seconds = <double> (1000000 * moment.seconds + moment.nanoseconds // 1000) / 1e6
    return Stamp(seconds, NAN if moment.offset == NO_ZONE else moment.offset, moment.nanoseconds)


cdef inline void put(double[:, :] times, Py_ssize_t i, Stamp stamp) noexcept:
    times[0, i] = stamp.seconds
    times[1, i] = stamp.offset
    times[2, i] = stamp.nanoseconds


cdef class PlainReader:
    """Reads the forms that it is told to take, and leaves any other cell alone."""

    def __init__(self, bint counts=False, bint iso=False, bint unix=False, int64_t per_second=0):
        self.takes_counts = counts
        self.takes_iso = iso
        self.takes_unix = unix
        self.per_second = per_second

    cdef bint read_span(self, Span text, Stamp *stamp) noexcept:
        cdef Moment moment
        cdef bint is_read = self.takes_iso and read_iso(text, &moment)
        if is_read or (self.takes_unix and read_unix_text(text, self.per_second, &moment)):
            stamp[0] = stamp_of(moment)
            return True
        return False

    cdef bint read_cell(self, cell, Stamp *stamp) except -1:
        cdef Moment moment
        cdef bint is_read
        if type(cell) is str:
            return self.read_span(text_of(cell), stamp)
        if PyFloat_Check(cell) or type(cell) is int:
            if self.takes_counts and -LARGEST <= cell <= LARGEST:
                stamp[0] = Stamp(cell, INFINITY, 0)
                return True
            is_read = self.takes_unix and read_unix_number(cell, self.per_second, &moment)
        else:
            is_read = self.takes_iso and isinstance(cell, datetime) and read_datetime(cell, &moment)
        if is_read:
            stamp[0] = stamp_of(moment)
        return is_read

    def read_plain(self, cell):
        """The cell's stamp, or None."""
        cdef Stamp stamp
        if self.read_cell(cell, &stamp):
            return stamp.seconds, stamp.offset, stamp.nanoseconds

    def read_all_plain(self, list cells, double[:, :] times):
        """Fill `times`. Returns the places of the cells that it has left as NaN."""
        cdef list odd = []
        cdef Stamp stamp
        cdef Py_ssize_t i
        if len(cells) > times.shape[1] or times.shape[0] != 3:
            raise ValueError("the cells do not fit the array")
        for i in range(len(cells)):
            if self.read_cell(cells[i], &stamp):
                put(times, i, stamp)
            else:
                times[0, i] = NAN
                odd.append(i)
        return odd


def may_change_clocks(double wall):
    """Whether clocks may change for daylight saving in the hour that holds this time."""
    return is_daylight_saving_hour(floor(wall / 3600) * 3600)


def read_ticks(const int64_t[:] ticks, int64_t per_second, const int64_t[:] offsets,
               double[:, :] times):
    """Fill `times` from a frame's column, with its zone's offsets in seconds if it has one. Returns
    the places that have no time."""
    cdef list odd = []
    cdef Moment moment
    cdef Py_ssize_t i
    if ticks.shape[0] > times.shape[1] or (offsets is not None and len(offsets) < len(ticks)):
        raise ValueError("the times do not fit the array")
    for i in range(ticks.shape[0]):
        moment = from_ticks(ticks[i], per_second, NO_ZONE if offsets is None else offsets[i])
        if ticks[i] != INT64_MIN and FIRST_SECOND <= moment.seconds <= LAST_SECOND:
            put(times, i, stamp_of(moment))
        else:
            times[0, i] = NAN
            odd.append(i)
    return odd
