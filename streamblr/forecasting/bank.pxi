# A bank's filters on their way through a history.

cdef enum:
    BLOCK = 32  # steps whose terms are worked out at once, for a live feed

BLOCK_STEPS = BLOCK


@cython.final
cdef class TermCursor:
    """The terms of one step after another, without features."""

    cdef object design
    cdef const double[:, ::1] block
    cdef double offset, number

    def __cinit__(self, design):
        self.design, self.offset, self.number = design, design.offset, NAN

    cdef const double *at(self, double step) except NULL:
        cdef double clock = step + self.offset
        if floor(clock / <double> BLOCK) != self.number:
            self.block = self.design.block(int(floor(clock / <double> BLOCK)))
            self.number = floor(clock / <double> BLOCK)
        if not self.block.shape[1]:
            return &self.offset  # it is not read
        return &self.block[<Py_ssize_t> (clock - self.number * <double> BLOCK), 0]


@cython.final
cdef class BankRun:
    """The filters of one `Design`, and how far they have learned."""

    cdef readonly object design
    cdef readonly BankCore core
    cdef double first, learned  # the second is the next step to learn
    cdef bytes last_row  # of the history, as it was learned
    cdef bint of_swings, has_features
    cdef TermCursor terms

    def __cinit__(self, design, BankCore core):
        self.design, self.core, self.terms = design, core, TermCursor(design)
        self.first = self.learned = design.first
        self.of_swings, self.has_features = design.of_swings, design.features is not None

    def copy(self):
        cdef BankRun copy = BankRun(self.design, self.core.copy())
        copy.learned, copy.last_row = self.learned, self.last_row
        return copy

    cpdef BankCore caught_up(self, History history, bint is_early, bint is_final):
        """If it `is_early`, the newest step is not over. Unless it `is_final`, more readings may yet
        change that step, so a copy learns it. None means that a step has changed since it was
        learned, and the run is of no more use."""
        cdef double newest = history.seen.newest, end = newest + (is_final and not is_early)
        cdef size_t size = 8 * history.ring.shape[1]
        if self.learned > end:
            return None
        if self.learned > self.first:
            if memcmp(history.row_of(self.learned - 1), <char *> self.last_row, size):
                return None
        if self.learned < end:
            self.teach(self.core, history, end)
            self.learned, self.last_row = end, (<char *> history.row_of(end - 1))[:size]
        if is_early or is_final:
            return self.core
        cdef BankCore ahead = self.core.copy()
        self.teach(ahead, history, newest + 1)
        return ahead

    cdef int teach(self, BankCore core, History history, double end) except -1:
        cdef double step = self.learned
        if self.has_features or end - step > 4 * BLOCK:
            core.learn(*self.design.lessons(history, int(step), int(end)))
            return 0
        while step < end:
            core.learn_step(self.terms.at(step), history.value_of(step, self.of_swings))
            step += 1
        return 0
