from libc.math cimport NAN, floor, fmod, isnan

from .._kernel.engine cimport (
    BELIEVED_ROW, DOUBTED_ROW, MISSING_ROW, PLAIN_ROW, WAITING_ROW, Observation,
)
from ..signals._signal cimport BELIEVED, DOUBTED, FOR_SERIES, GLITCH, Reading, Signal


cdef inline bint is_spring_morning(double clock) noexcept:
    """When clocks skip an hour: early on a Sunday in March or, in the south, around October."""
    cdef double day = floor(clock / 86400), into_year = fmod(day, 365.2425)
    cdef bint is_spring = 65 < into_year < 98 or 243 < into_year < 281
    return is_spring and fmod(day, 7) == 3 and 3600 <= clock - 86400 * day < 4.5 * 3600


cdef inline void observe(const Reading *reading, Signal signal, Observation *row) noexcept:
    """What the detector makes of a reading. `signal` is None unless it is the row in hand."""
    cdef int flags = <int> reading.flags
    cdef bint is_far = signal is not None and signal.verdict and not signal.blamed
    row.y, row.time = reading.value, reading.seconds
    row.clock = reading.seconds + reading.clock_offset
    row.wait = reading.wait if flags & FOR_SERIES and not isnan(reading.seconds) else 0
    if 3600 < row.wait < 5400 and isnan(reading.offset) and is_spring_morning(reading.seconds):
        row.wait -= 3600
    row.read = NAN if signal is None else reading.y
    if is_far and (signal.verdict == DOUBTED or signal.is_news):
        row.use, row.y = DOUBTED_ROW, signal.doubted_value
    elif isnan(reading.value):
        row.use = MISSING_ROW
    elif flags & FOR_SERIES:
        row.use = BELIEVED_ROW if flags & BELIEVED else PLAIN_ROW
    else:
        row.use = WAITING_ROW
