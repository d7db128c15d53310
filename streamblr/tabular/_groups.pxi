# The random intercepts of texts that have too many values for a term each.

cdef enum:
    FEWEST_SLOTS = 64
    MOST_SLOTS = 131072
cdef double FULLEST = 0.85


@cython.final
cdef class Groups:
    """A hash table. A slot has a key, its rows' weight, and their weighted residuals for each
    output. When it is full, the lighter half of the groups are forgotten."""

    cdef double[:, ::1] slots
    cdef Py_ssize_t count

    def __init__(self, const double[:, ::1] entries):
        self.refill(entries)

    cdef refill(self, const double[:, ::1] entries):
        cdef Py_ssize_t k, size = FEWEST_SLOTS
        if entries.shape[0] + 2 > FULLEST * MOST_SLOTS:
            heaviest = np.argsort(-np.asarray(entries[:, 1]), kind="stable")
            entries = np.asarray(entries)[heaviest[: MOST_SLOTS // 2]]
        while size < min(3 * entries.shape[0], <Py_ssize_t> MOST_SLOTS):
            size *= 2
        self.slots, self.count = np.zeros((size, entries.shape[1])), entries.shape[0]
        for k in range(entries.shape[0]):
            memcpy(self.slot(entries[k, 0]), &entries[k, 0], entries.shape[1] * sizeof(double))

    def entries(self):
        """In the order of their keys."""
        slots = np.asarray(self.slots)
        used = slots[slots[:, 0] > 0]
        return used[np.argsort(used[:, 0])]

    cdef inline double *slot(self, double key) noexcept:
        """The key's, or the empty one that it would take."""
        cdef size_t mask = self.slots.shape[0] - 1, place = <uint64_t> key >> 1 & mask
        while self.slots[place, 0] != key and self.slots[place, 0]:
            place = (place + 1) & mask
        return &self.slots[place, 0]

    cdef double *claim(self, double key) except NULL:
        cdef Py_ssize_t size = self.slots.shape[0]
        if self.count + 2 > (FULLEST if size == MOST_SLOTS else 0.5) * size:
            self.refill(self.entries())
        cdef double *slot = self.slot(key)
        self.count += not slot[0]
        slot[0] = key
        return slot

    def totals(self, const double[::1] keys):
        """For each key: its weight, and then its residuals."""
        cdef double[:, ::1] found = np.empty((keys.shape[0], self.slots.shape[1] - 1))
        cdef Py_ssize_t k
        for k in range(keys.shape[0]):
            memcpy(&found[k, 0], self.slot(keys[k]) + 1, found.shape[1] * sizeof(double))
        return found.base


cdef inline double group_key(double column, double code) noexcept:
    """Rows that lack the text are a group too."""
    cdef uint64_t bits = 0 if isnan(code) else <uint64_t> code
    return <double> (mixed(bits + (<uint64_t> column << 52)) >> 12 | 1)


def group_keys(double column, const double[::1] codes):
    cdef double[::1] keys = np.empty(codes.shape[0])
    cdef Py_ssize_t k
    for k in range(codes.shape[0]):
        keys[k] = group_key(column, codes[k])
    return keys.base
