# The latest steps' values, which the components are learned from.

cdef double UNREAD = -1e300
cdef double WHOLE_CYCLE = 0.75  # of the usual count of steps, for a cycle's mean to count

cdef double WHOLE_STEP = 0.85  # of the usual count of readings, for a long step to be forecast from
cdef double COUNTED_STEPS = 24  # that the usual count is of
cdef double SPARSE_STEPS = 49  # that show whether a series is still sparse
cdef Py_ssize_t FIRST_CAPACITY = 128

cdef struct Recorded:
    double first, newest, has_begun  # steps
    double count, usual_count  # of the values in the newest, and in those before
    double steps, adjacent  # that had a value; and of those, the ones right after another
    double edits  # counts the changes to steps before the newest
    double least, has_fractions  # of all values
    double capacity  # of its ring

cdef Recorded A_RECORDED
cdef dict RECORDED_MEMBERS = members_of(<Recorded[:1]> &A_RECORDED)


@cython.final
cdef class History:
    """A ring with a row for each step: the mean of its values, and then of its features. One
    `of_cycles` has their variance instead. It grows as it fills, up to its size."""

    cdef readonly Recorded seen
    cdef readonly Py_ssize_t size
    cdef double[:, ::1] ring
    cdef bint of_cycles

    def __cinit__(self, Py_ssize_t size, Py_ssize_t features=0, bint of_cycles=False):
        self.size, self.of_cycles = size, of_cycles
        self.ring = np.full((FIRST_CAPACITY, 1 + features + of_cycles), UNREAD)
        self.seen.capacity = FIRST_CAPACITY

    cdef int make_room(self, double steps) except -1:
        cdef Py_ssize_t capacity = self.ring.shape[0]
        while capacity < min(steps, self.size):
            capacity *= 2
        kept = np.arange(<long long> self.seen.first, <long long> self.seen.newest + 1)
        ring = np.full((capacity, self.ring.shape[1]), UNREAD)
        ring[kept % capacity] = self.ring.base[kept % self.ring.shape[0]]
        self.ring, self.seen.capacity = ring, capacity
        return 0

    cdef inline double *row_of(self, double step) noexcept:
        cdef long long place = <long long> step % self.ring.shape[0]
        return &self.ring[place + self.ring.shape[0] * (place < 0), 0]

    cdef int reach(self, double step) except -1:
        cdef Recorded *s = &self.seen
        cdef Py_ssize_t k, size = self.size
        if not s.has_begun or not s.first <= step < s.newest + size:
            s.first, s.newest, s.has_begun, s.edits = step, step - 1, True, s.edits + 1
            self.row_of(s.newest)[0] = UNREAD
        elif step < s.newest:  # the clock has been set back
            for k in range(<Py_ssize_t> min(s.newest - step, size)):
                self.row_of(s.newest - k)[0] = UNREAD
            s.newest, s.edits = step - 1, s.edits + 1
        elif self.of_cycles:
            if s.count < WHOLE_CYCLE * s.usual_count:
                self.row_of(s.newest)[0] = UNREAD
            s.usual_count = max(s.count, 0.9 * s.usual_count)
        elif s.count:
            s.usual_count += (s.count - s.usual_count) / min(s.steps, COUNTED_STEPS)
        if self.ring.shape[0] < min(step - s.first + 1, size):
            self.make_room(step - s.first + 1)
        for k in range(<Py_ssize_t> (step - s.newest)):
            self.row_of(step - k)[0] = UNREAD
        s.newest, s.count = step, 0
        return 0

    cdef inline int add(self, double step, double y, const double *x) except -1:
        cdef Recorded *s = &self.seen
        cdef Py_ssize_t k
        if step != s.newest or not s.has_begun:
            self.reach(step)
        if isnan(y):
            return 0
        cdef double *row = self.row_of(step)
        cdef double away = y - row[0] if s.count else 0
        if not s.count:
            s.steps += 1
            s.adjacent += step > s.first and self.row_of(step - 1)[0] != UNREAD
        s.count, s.least = s.count + 1, min(s.least, y)
        row[0] = y if s.count == 1 else row[0] + away / s.count
        s.has_fractions = s.has_fractions or row[0] != floor(row[0])
        if self.of_cycles:
            row[1] = 0 if s.count == 1 else row[1] + (away * (y - row[0]) - row[1]) / s.count
            return 0
        for k in range(1, self.ring.shape[1]):
            if x == NULL or isnan(x[k - 1]) or (s.count > 1 and row[k] == UNREAD):
                row[k] = UNREAD
            else:
                row[k] = x[k - 1] if s.count == 1 else row[k] + (x[k - 1] - row[k]) / s.count
        return 0

    cpdef bint has_single_readings(self) noexcept:
        return self.seen.usual_count < 1.05

    cdef inline bint is_partial(self) noexcept:
        """The mean of a day's first hours says little of that day's."""
        return self.seen.count < min(WHOLE_STEP * self.seen.usual_count, self.seen.usual_count - 1)

    cdef inline double value_of(self, double step, bint is_swing) noexcept:
        cdef const double *row = self.row_of(step)
        if row[0] == UNREAD or (is_swing and row[1] == UNREAD):
            return NAN
        return sqrt(max(row[1], 0)) if is_swing else row[0]

    cpdef bint has_many_zeros(self) noexcept:
        """Whether a quarter of the latest values are 0."""
        cdef double value, excess = 0
        cdef Py_ssize_t back
        for back in range(<Py_ssize_t> min(self.seen.newest - self.seen.first + 1, SPARSE_STEPS)):
            value = self.row_of(self.seen.newest - back)[0]
            excess += 4 * (value == 0) - (value != UNREAD)
        return excess >= 0

    def values(self, double first, double end, bint are_swings=False):
        """Of these steps, which it must still have. A cycle's swing is its deviation."""
        values = np.empty(<Py_ssize_t> max(end - first, 0))
        cdef double *out = cells_of(values)
        cdef Py_ssize_t i
        for i in range(len(values)):
            out[i] = self.value_of(first + i, are_swings)
        return values

    @property
    def first(self):
        return self.seen.first

    @property
    def newest(self):
        return self.seen.newest

    @property
    def edits(self):
        return self.seen.edits

    @property
    def steps(self):
        return self.seen.steps

    @property
    def adjacent(self):
        return self.seen.adjacent

    @property
    def has_fractions(self):
        return self.seen.has_fractions

    @property
    def least(self):
        return self.seen.least

    def rows(self, double first, double end):
        """Of these steps, which it must still have. NaN is a gap."""
        rows = np.empty((<Py_ssize_t> max(end - first, 0), self.ring.shape[1]))
        cdef double *out = cells_of(rows)
        cdef const double *row
        cdef Py_ssize_t i, k, width = self.ring.shape[1]
        for i in range(len(rows)):
            row = self.row_of(first + i)
            for k in range(width):
                out[width * i + k] = NAN if UNREAD in (row[0], row[k]) else row[k]
        return rows

    def past(self, Py_ssize_t count):
        """The values of so many of the latest steps, oldest first; NaN for one that it lacks."""
        values = np.empty(count)
        cdef double *out = cells_of(values)
        cdef double value, kept = min(self.seen.newest - self.seen.first + 1, self.ring.shape[0])
        cdef Py_ssize_t back
        for back in range(count):
            value = self.row_of(self.seen.newest - back)[0] if back < kept else UNREAD
            out[count - 1 - back] = NAN if value == UNREAD else value
        return values

    def copy(self):
        return self.widened(self.ring.shape[1] - 1)

    def widened(self, Py_ssize_t features):
        """A copy. A feature that is new was 0 in the steps that had any."""
        cdef History copy = History(self.size, 0, self.of_cycles)
        copy.ring = np.full((self.ring.shape[0], 1 + features), UNREAD)
        copy.seen, old, new = self.seen, self.ring.base, copy.ring.base
        new[:, :old.shape[1]] = old
        if 1 < old.shape[1] < new.shape[1]:
            new[old[:, 1] != UNREAD, old.shape[1]:] = 0
        return copy

    def dump(self, str name):
        arrays = arrays_of(&self.seen, under(name, RECORDED_MEMBERS))
        return arrays | {f"{name}.ring": self.ring.base.ravel()}

    def load(self, str name, dict arrays):
        fill_struct(&self.seen, under(name, RECORDED_MEMBERS), arrays)
        is_sound = fabs(self.seen.first) < 2.0**62 and fabs(self.seen.newest) < 2.0**62
        if not (is_sound and self.seen.capacity >= 1):
            raise ValueError("it holds values that no model can have")
        self.ring = np.array(arrays[f"{name}.ring"].reshape(int(self.seen.capacity), -1), float)
        self.size = max(self.size, self.ring.shape[0])
