from libc.math cimport NAN, isnan

from .._kernel.engine cimport (
    BELIEVED_ROW, DOUBTED_ROW, MISSING_ROW, PLAIN_ROW, WAITING_ROW, Observation,
)
from ..signals._signal cimport BELIEVED, FAR, FOR_SERIES, ORDINARY, Finding, Reading

cdef enum:
    LASTING_GLITCH = 3  # rows, after which a known code is a fault again and no passing slip


cdef inline void observe(const Reading *reading, const Finding *finding, Observation *row) noexcept:
    """What the detector makes of a reading. Only the row in hand has a `finding`."""
    cdef int flags = <int> reading.flags
    cdef bint is_odd = finding and finding.verdict != ORDINARY and not finding.column
    row.y = reading.value
    row.time = reading.seconds
    row.clock = reading.seconds + reading.clock_offset
    row.wait = reading.wait if flags & FOR_SERIES and not isnan(reading.seconds) else 0
    row.mean_wait = reading.mean_wait
    row.read = NAN
    if is_odd and (finding.verdict == FAR or finding.is_new or finding.rows >= LASTING_GLITCH):
        row.use = DOUBTED_ROW
        row.y = finding.series_value
    elif isnan(reading.value):
        row.use = MISSING_ROW
    elif flags & FOR_SERIES:
        row.use = BELIEVED_ROW if flags & BELIEVED else PLAIN_ROW
    else:
        row.use = WAITING_ROW
