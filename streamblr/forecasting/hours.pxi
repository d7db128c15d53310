# The slots of the week that never have a reading: a shop's nights, weekends, an inverter's dark.

cdef double SHORTEST_SLOT = 900
cdef double CLOSED_CHANCE = 0.005  # that so many readings in a row were only lost
cdef double CLOSED_WEEKS = 4  # with no reading, after which a slot that has had some is closed
cdef double CLOSED_SPAN = 3 * 3600  # a shorter stretch is closed only if it is so every day

cdef struct Visits:
    double first, latest  # slots since 1970
    double slots, gaps  # that had a reading, and the gaps between them
    double again, lost  # visits to slots that had had one before, and those with none

cdef Visits A_VISITS
cdef dict VISITS_MEMBERS = under("visits", members_of(<Visits[:1]> &A_VISITS))


@cython.final
cdef class OpenHours:
    cdef Visits visits
    cdef double width
    cdef Py_ssize_t per_day
    # For each slot, its visits in a row with no reading; and -1 less that, once it has had one.
    # It is None until the first gap.
    cdef double[::1] misses
    cdef object closed  # None until it is asked for

    def __cinit__(self, double every):
        self.width, self.misses = max(every, SHORTEST_SLOT), None
        self.per_day = <Py_ssize_t> (DAY / self.width) if fmod(DAY, self.width) == 0 else 0

    cdef inline Py_ssize_t place_of(self, double slot) noexcept:
        return <Py_ssize_t> (slot - 7 * self.per_day * floor(slot / (7 * self.per_day)))

    cdef inline int note(self, double clock) except -1:
        """A reading at this time of the local clock."""
        cdef Visits *v = &self.visits
        cdef double slot = floor(clock / self.width + 1e-6), gap = slot - v.latest - 1
        if not self.per_day or (v.slots and gap == -1):
            return 0
        if not v.slots:
            v.first, gap = slot, 0
        if gap and self.misses is None:
            self.misses = np.zeros(7 * self.per_day)
            for k in range(<Py_ssize_t> min(v.slots, 7 * self.per_day)):
                self.misses[self.place_of(v.first + k)] = -1
        if self.misses is not None:
            # A silence of weeks says nothing of the hours.
            for k in range(<Py_ssize_t> gap if gap < 7 * self.per_day else 0):
                self.visit(v.latest + 1 + k, False)
            self.visit(slot, True)
        v.latest, v.slots, v.gaps = slot, v.slots + 1, v.gaps + (gap > 0)
        return 0

    cdef void visit(self, double slot, bint is_read) noexcept:
        cdef double *misses = &self.misses[self.place_of(slot)]
        if misses[0] == -1:
            self.visits.again += 1
            self.visits.lost += not is_read
        self.closed = None
        misses[0] = -1 if is_read else misses[0] + (1 if misses[0] >= 0 else -1)

    cdef bint is_closed(self, double clock) except -1:
        cdef Py_ssize_t place = self.place_of(floor(clock / self.width + 1e-6))
        if self.misses is None or self.misses[place] == -1:
            return False
        if self.closed is None:
            self.closed = closed_slots(self)
        return (<bytes> self.closed)[place]

    cdef bint has_closed_days(self) except -1:
        """For steps of a day."""
        cdef Py_ssize_t day
        for day in range(7):
            if self.is_closed(day * DAY):
                return True
        return False


cdef bytes closed_slots(OpenHours hours):
    cdef const Visits *v = &hours.visits
    cdef Py_ssize_t day, k, run, per_day = hours.per_day, size = 7 * per_day
    cdef double misses, unread, loss = (v.lost + 5 * v.gaps / v.slots) / (v.again + 5)
    cdef double needed = max(2, log(CLOSED_CHANCE) / log(min(max(loss, 1e-9), 0.9)))
    cdef bint is_alive, was_read
    closed = bytearray(size)
    cdef char *marks = closed  # 1 within a long stretch, and 2 in any case
    for k in range(per_day):
        unread, is_alive, was_read = 0, False, False
        for day in range(7):
            misses = hours.misses[day * per_day + k]
            marks[day * per_day + k] = misses >= needed or -1 - misses >= max(needed, CLOSED_WEEKS)
            is_alive |= misses < 0 and not marks[day * per_day + k]
            unread, was_read = unread + max(misses, -1 - misses), was_read or misses < 0
        for day in range(7 if unread >= needed and not is_alive else 0):
            marks[day * per_day + k] = 1 if was_read else 2
    run = 0
    for k in range(2 * size):
        run = run + 1 if marks[k % size] else 0
        for day in range(min(run, 12) if run * hours.width >= CLOSED_SPAN else 0):
            marks[(k - day) % size] = 2
    return bytes([mark == 2 for mark in closed])
