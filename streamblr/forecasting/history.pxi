# The latest steps' values, which the components are learned from.

cdef double UNREAD = -1e300
cdef double WHOLE_CYCLE = 0.75  # of the usual count of steps, for a cycle's mean to count

cdef struct Recorded:
    double first, newest, has_begun  # steps
    double count, usual_count  # of the values in the newest, and in those before
    double edits  # counts the changes to steps before the newest
    double least, has_fractions  # of all values

cdef Recorded A_RECORDED
cdef dict RECORDED_MEMBERS = members_of(<Recorded[:1]> &A_RECORDED)


@cython.final
cdef class History:
    """A ring with a row for each step: the mean of its values, and then of its features."""

    cdef readonly Recorded seen
    cdef double[:, ::1] ring
    cdef bint needs_whole

    def __cinit__(self, Py_ssize_t size, Py_ssize_t features=0, bint needs_whole=False):
        self.ring, self.needs_whole = np.full((size, 1 + features), UNREAD), needs_whole

    cdef inline double *row_of(self, double step) noexcept:
        cdef long long place = <long long> step % self.ring.shape[0]
        return &self.ring[place + self.ring.shape[0] * (place < 0), 0]

    cdef void reach(self, double step) noexcept:
        cdef Recorded *s = &self.seen
        cdef Py_ssize_t k, size = self.ring.shape[0]
        if not s.has_begun or not s.first <= step < s.newest + size:
            s.first, s.newest, s.has_begun, s.edits = step, step - 1, True, s.edits + 1
        elif step < s.newest:  # the clock has been set back
            for k in range(<Py_ssize_t> min(s.newest - step, size)):
                self.row_of(s.newest - k)[0] = UNREAD
            s.newest, s.edits = step - 1, s.edits + 1
        elif self.needs_whole:
            if s.count < WHOLE_CYCLE * s.usual_count:
                self.row_of(s.newest)[0] = UNREAD
            s.usual_count = max(s.count, 0.9 * s.usual_count)
        for k in range(<Py_ssize_t> (step - s.newest)):
            self.row_of(step - k)[0] = UNREAD
        s.newest, s.count = step, 0

    cdef inline void add(self, double step, double y, const double *x) noexcept:
        cdef Recorded *s = &self.seen
        cdef Py_ssize_t k
        if step != s.newest or not s.has_begun:
            self.reach(step)
        if isnan(y):
            return
        cdef double *row = self.row_of(step)
        s.count, s.least = s.count + 1, min(s.least, y)
        row[0] = y if s.count == 1 else row[0] + (y - row[0]) / s.count
        s.has_fractions = s.has_fractions or row[0] != floor(row[0])
        for k in range(1, self.ring.shape[1]):
            if x == NULL or isnan(x[k - 1]) or (s.count > 1 and row[k] == UNREAD):
                row[k] = UNREAD
            else:
                row[k] = x[k - 1] if s.count == 1 else row[k] + (x[k - 1] - row[k]) / s.count

    @property
    def least(self):
        return self.seen.least

    @property
    def size(self):
        return self.ring.shape[0]

    @property
    def nbytes(self):
        return 8 * self.ring.shape[0] * self.ring.shape[1]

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

    def widened(self, Py_ssize_t features):
        """A copy. A feature that is new was 0 in the steps that had any."""
        cdef History copy = History(self.ring.shape[0], features, self.needs_whole)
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
        if not (fabs(self.seen.first) < 2.0**62 and fabs(self.seen.newest) < 2.0**62):
            raise ValueError("it holds values that no model can have")
        self.ring = np.array(arrays[f"{name}.ring"].reshape(self.ring.shape[0], -1), float)
