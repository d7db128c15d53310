# One key's recent targets by their times, for lags such as "1d".

cdef enum:
    MOST_TIMED = 1000000  # targets kept for one key
cdef double DAY = 86400

cdef struct Timed:
    double time, offset, target


@cython.final
cdef class TimedTargets:
    """In order of time, from `first` up to `end`."""

    cdef Timed *items
    cdef Py_ssize_t capacity, first, end
    cdef double span
    cdef Py_ssize_t delay  # the latest so many have not arrived

    def __cinit__(self, double span, Py_ssize_t delay):
        self.span = span
        self.delay = delay

    def __dealloc__(self):
        PyMem_Free(self.items)

    def dump(self):
        cdef Timed *items = self.items
        places = range(self.first, self.end)
        return [[items[k].time, items[k].offset, items[k].target] for k in places]


cdef Py_ssize_t first_from(TimedTargets kept, double time) noexcept:
    cdef Py_ssize_t low = kept.first, high = kept.end, middle
    while low < high:
        middle = (low + high) // 2
        if kept.items[middle].time < time:
            low = middle + 1
        else:
            high = middle
    return low


cdef int keep_timed(TimedTargets kept, Timed item) except -1:
    """A second target for one time replaces the first."""
    cdef void *grown
    cdef Py_ssize_t needed = min(first_from(kept, item.time - kept.span), kept.end - kept.delay)
    kept.first = max(needed, kept.first, kept.end - MOST_TIMED + 1)
    if kept.end == kept.capacity:
        if kept.first:
            memmove(kept.items, kept.items + kept.first, (kept.end - kept.first) * sizeof(Timed))
            kept.first, kept.end = 0, kept.end - kept.first
        if 2 * kept.end >= kept.capacity:
            grown = PyMem_Realloc(kept.items, (2 * kept.end + 8) * sizeof(Timed))
            if not grown:
                raise MemoryError
            kept.items, kept.capacity = <Timed *> grown, 2 * kept.end + 8
    cdef Py_ssize_t place = first_from(kept, item.time)
    if place == kept.end or kept.items[place].time != item.time:
        memmove(kept.items + place + 1, kept.items + place, (kept.end - place) * sizeof(Timed))
        kept.end += 1
    kept.items[place] = item
    return 0


cdef Py_ssize_t nearest(TimedTargets kept, double time) noexcept:
    cdef Py_ssize_t place = first_from(kept, time)
    if place == kept.end or (
        place > kept.first and time - kept.items[place - 1].time <= kept.items[place].time - time
    ):
        return place - 1
    return place


cdef double reach_of(KeyState state) noexcept:
    """How far a reading may lie from a lag's time. In a regular stream this is under half the
    sampling interval, so a neighbour never stands in for a missing row. Otherwise it is three."""
    cdef Signal signal = (<Screening> state.live[0]).signal
    return signal.memory.clock.interval * (0.499 if is_regular(&signal.memory.habits) else 3)


cdef double target_earlier(TimedTargets kept, double time, double offset, double lag,
                           double reach) noexcept:
    """Whole days go by the local clock. NaN if no reading is near enough. If the target has
    not arrived, the latest that has stands in."""
    if kept.first == kept.end or isnan(time):
        return NAN
    cdef double wanted = time - lag
    cdef Py_ssize_t place = nearest(kept, wanted)
    cdef bint by_clock = fmod(lag, DAY) == 0
    if by_clock and kept.items[place].offset != offset:
        place = nearest(kept, wanted + offset - kept.items[place].offset)
    wanted += offset - kept.items[place].offset if by_clock else 0
    cdef double off = fabs(kept.items[place].time - wanted)
    if off > 1e-6 and (off >= lag / 2 or off > reach):
        return NAN
    place = min(place, kept.end - 1 - kept.delay)
    return kept.items[place].target if place >= kept.first else NAN
