"""One signal, understood once for all its models.

    row → screen → kind → lags and the regression
                        → clock → the forecaster and the detector

Most rows go straight through. One that is doubted is held back, and comes out later or never.
"""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Realloc
from libc.math cimport (
    INFINITY, NAN, ceil, fabs, floor, isinf, isnan, log, log2, log10, pow, remainder, round, sqrt,
)
from libc.stdlib cimport qsort
from libc.string cimport memcmp, memcpy, memmove, memset

from .._kernel.series cimport cells_of

import numpy as np

from ..checkpoint.structs import members_of, rearranged

cdef double HOUR = 3600, DAY = 86400, WEEK = 604800

cdef enum:
    MEMBERS = sizeof(Reading) // sizeof(double)
    REVIEW_ROWS = 8  # the kind is looked at this seldom, since that costs more than a row

include "queue.pxi"
include "codes.pxi"
include "columns.pxi"
include "recurrence.pxi"
include "counts.pxi"
include "kinds.pxi"
include "timing.pxi"
include "screen.pxi"
include "hindsight.pxi"
include "storing.pxi"


cdef class Learner:
    """Whatever learns a signal's readings. `Signal.feed` makes all the calls."""

    cdef int learn(self, Reading *reading, double *x, labels, Turn turn) except -1:
        """Learn the reading as far as its flags say. One that is held back comes again."""
        return 0

    cdef int start_over(self, bint has_turned) except -1:
        """Forget what was learned, because the signal has misread its rows. If it `has_turned`
        into a counter or out of one, the rows will not come again."""
        return 0


@cython.final
cdef class Signal:
    """Screens the rows of one series: a target and its features or, with no target, a machine's
    sensors. `low` and `high` bound the target."""

    def __cinit__(self, kind=None, double low=-INFINITY, double high=INFINITY,
                  bint has_target=True):
        self.first, self.doubted = Queue(GIVEN), Queue(GIVEN)
        self.waiting, self.released = Queue(MEMBERS), Queue(MEMBERS)
        self.declared = -1 if kind is None else kind
        self.low, self.high = low, high
        self.has_target = has_target
        self.memory.keeps_first = True
        self.width = -1
        self.widen(0)
        settle_kind(self)

    def __dealloc__(self):
        PyMem_Free(self.columns)
        PyMem_Free(self.scratch)

    def use_measure(self, int measure):
        """What the unit says. It may come later than the first rows."""
        self.measure = measure
        if not self.memory.rows:
            settle_kind(self)

    def take_over(self, double now=NAN, double interval=0, double rows=0):
        """Join models that have already learned. The signal never saw their first rows, so it must
        not restart the models to replay its own."""
        cdef Clock *clock = &self.memory.clock
        self.memory.keeps_first = False
        if not isnan(now):
            clock.now = now
            clock.rows = max(rows, <double> MOST_SUSPECTS)
            clock.interval = clock.mean_wait = interval
            clock.waits = MOST_SUSPECTS if interval > 0 else 0

    def renew_features(self):
        """Rows will have other features than before."""
        self.widen(0)
        stop_keeping_first(self)

    cpdef widen(self, Py_ssize_t width, double earlier=0):
        """For rows with this many features. Earlier rows had `earlier` for the new ones."""
        if width == self.width:
            return
        cdef Column *columns = <Column *> PyMem_Calloc(width + 1, sizeof(Column))
        cdef double *scratch = <double *> PyMem_Calloc(SCRATCH_ROWS * (width + 1), sizeof(double))
        if not (columns and scratch):
            PyMem_Free(columns)
            PyMem_Free(scratch)
            raise MemoryError
        if self.columns:
            memcpy(columns, self.columns, (min(width, self.width) + 1) * sizeof(Column))
        PyMem_Free(self.columns)
        PyMem_Free(self.scratch)
        self.columns, self.scratch, self.width = columns, scratch, width
        for queue in self.first, self.doubted, self.waiting, self.released:
            widen_queue(queue, width, earlier)

    cdef int feed(self, Reading *reading, double *x, labels, Learner learner) except -1:
        """Screen one row, and take the learner through all that follows from it. Glitches in
        `reading` and `x` become NaN."""
        if self.memory.keeps_first:
            self.first.push(reading, x, labels)
        screen(self, reading, x, labels)
        if self.knew_only_a_code:
            self.knew_only_a_code = False
            learner.start_over(False)
        hand_over(self, learner, RELEASED)
        learner.learn(reading, x, labels, ARRIVING)
        if self.doubted.count:
            seek_agreement(self)
            hand_over(self, learner, RELEASED)
        if not <long long> self.memory.rows % REVIEW_ROWS:
            review(self, learner)
        return 0

    cdef void glance(self, Reading *reading, double *x) noexcept:
        """For a row that only asks for a forecast. It changes nothing."""
        cdef Py_ssize_t k
        cdef const Clock *clock = &self.memory.clock
        self.finding.verdict = ORDINARY
        for k in range(self.width):
            if judge(self.columns + k + 1, x[k], x[k], False) >= LIKELY_CODE:
                self.finding = Finding(GLITCH, k + 1, x[k], NAN, False, 0)
                x[k] = NAN
        reading.flags = FOR_ROWS
        reading.value = series_value(self, reading)
        reading.wait = 0
        if clock.rows and not clock.held:
            reading.wait = reading.seconds + self.memory.shift - clock.now
        express(self, reading)

    cpdef bint is_sure_code(self, Py_ssize_t column, double value, double written) noexcept:
        """For a `value` that was `written` in another unit. The target's column is 0."""
        return judge(self.columns + column, value, written, False) == GLITCH

    def for_now(self, Learner learner):
        """Give the learner the rows that are held back, as the evidence so far judges them. Returns
        a copy of the signal that has let them go."""
        cdef Signal copy = Signal(self.declared, self.low, self.high, self.has_target)
        _, fields, values = self.dump()
        copy.load(fields, values, self.width, {})
        release_doubted(copy)
        release_waiting(copy, True)
        hand_over(copy, learner, RELEASED)
        return copy

    def vouch(self, double waited):
        """The wall clock confirms a silence this long, so accept the next time's jump forward. The
        margin is for a device whose clock runs differently, or that sends what it has stored."""
        self.memory.vouched = max(2 * waited, WEEK)

    @property
    def holds_rows(self):
        return bool(self.doubted.count or self.waiting.count)

    @property
    def kind(self):
        return <int> self.memory.kind

    def facts(self):
        """Those of `SignalFacts`, from `rows` on."""
        cdef Memory *memory = &self.memory
        return (
            memory.rows,
            memory.late,
            memory.clock.interval,
            memory.habits.waits >= FEWEST_JUDGED and is_regular(&memory.habits),
            memory.clock.suspects[0] - memory.shift if memory.clock.held else NAN,
            may_be_count(self),
            memory.count.last,
            memory.count.reset_times,
        )

    cpdef long long size(self) except -1:
        cdef long long rows = self.first.capacity + self.doubted.capacity + self.waiting.capacity
        return sizeof(Memory) + (self.width + 1) * sizeof(Column) + rows * (GIVEN + self.width) * 8

    def dump(self):
        """The held rows' labels; each array's name and length; and the arrays end to end."""
        return dump_signal(self)

    def load(self, fields, values, Py_ssize_t width, dict labels):
        self.widen(width)
        load_signal(self, fields, values, labels)


# Rows of `Signal.scratch`, each as wide as the columns.
cdef enum:
    DOUBTED_X, WAITING_X, FIRST_X, RELEASED_X, VERDICTS, SCRATCH_ROWS


cdef inline double *scratch_row(Signal self, int which) noexcept:
    return self.scratch + which * (self.width + 1)


cdef inline int hand_over(Signal self, Learner learner, Turn turn) except -1:
    """Give the learner the rows that have been released."""
    cdef Reading reading
    cdef Py_ssize_t place
    if not self.released.count:
        return 0
    cdef double *x = scratch_row(self, RELEASED_X)
    try:
        for place in range(self.released.count):
            labels = self.released.fetch(place, &reading, x)
            if turn == REPLAYED and place == self.released.count - 1:
                turn = LAST_REPLAYED
            learner.learn(&reading, x, labels, turn)
    finally:
        self.released.remove(0, self.released.count)
    return 0


cdef int review(Signal self, Learner learner) except -1:
    """Look again at the first rows while they are kept, and at the kind."""
    cdef Memory *memory = &self.memory
    cdef double former = memory.gathering
    cdef bint is_misread = memory.keeps_first and is_time_to_look_back(self) and replay(self, False)
    settle_kind(self)
    if memory.keeps_first and memory.gathering != former:
        is_misread = replay(self, True)
    if is_misread:
        learner.start_over(False)
        hand_over(self, learner, REPLAYED)
    elif (memory.gathering == <int> COUNTED) != (former == <int> COUNTED):
        turn_to_new_kind(self)
        learner.start_over(True)
    if memory.keeps_first and not wants_first_rows(self):
        stop_keeping_first(self)
    return 0


cdef int turn_to_new_kind(Signal self) except -1:
    """A counter's column judges its rises, so what it knew of the other measure is of no use."""
    memset(self.columns, 0, sizeof(Column))
    self.memory.total = self.memory.count.total
    self.memory.outcome.for_series = 0
    self.memory.clock.held = 0
    return self.waiting.remove(0, self.waiting.count)


cdef void settle_kind(Signal self) noexcept:
    cdef Kind kind = <Kind> self.declared
    if self.declared < 0:
        kind = recognised(&self.memory, self.measure)
    self.memory.gathering = <int> gathering_of(&self.memory, kind)
    self.memory.kind = <int> kind


cdef bint may_be_count(Signal self) noexcept:
    """Whether it has only risen, and nothing that was given says what it is."""
    cdef const Count *count = &self.memory.count
    cdef bint is_rising = never_falls(count, 0) and count.rises >= FEWEST_JUDGED - 1
    return is_rising and self.declared < 0 and self.measure != LEVEL


@cython.final
cdef class GlitchFinder(Learner):
    """Notes which rows' targets are dropped in the end."""

    cdef unsigned char[::1] is_dropped

    cdef int learn(self, Reading *reading, double *x, labels, Turn turn) except -1:
        self.is_dropped[<Py_ssize_t> reading.number] = <int> reading.flags & LOST != 0
        return 0


def find_glitches(Signal signal, const double[::1] seconds, double offset, const double[::1] y,
                  const double[:, ::1] others):
    """Take all these readings through the signal. Returns which of them it has dropped. `others`
    has the columns that may move with them."""
    cdef GlitchFinder finder = GlitchFinder()
    cdef Reading reading
    cdef Py_ssize_t i
    is_dropped = np.zeros(y.shape[0], bool)
    cdef double[::1] x = np.empty(others.shape[1] + 1)
    signal.widen(others.shape[1])
    finder.is_dropped = is_dropped.view(np.uint8)
    for i in range(y.shape[0]):
        reading.number, reading.seconds, reading.offset = i, seconds[i], offset
        reading.clock_offset, reading.flags, reading.y = 0, 0, y[i]
        memcpy(&x[0], &others[i, 0], others.shape[1] * sizeof(double))
        signal.feed(&reading, &x[0], None, finder)
    signal.for_now(finder)
    return is_dropped
