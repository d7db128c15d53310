"""The loop that takes each row through its key's components.

The compiled components are included into this module.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc, PyMem_Realloc
from cpython.object cimport PyObject
from libc.math cimport (
    INFINITY, M_PI, NAN, cos, exp, fabs, floor, fmod, isinf, isnan, log, pow, sin,
)
from libc.string cimport memcpy, memmove, memset

from .._kernel.core cimport Core, chance_of, current_engine, deviation, interval_of
from .._kernel.engine cimport (
    DOUBTED_ROW, FAULT_EVENT, HOLIDAY_ROW, LARGEST, LIMIT_CAUSE, LIMIT_EVENT,
    MOST_DETECTOR_FEATURES, NO_TIME, NOISE_CAUSE, NUMBERS, PLAIN_ROW, SECOND_FAULT_EVENT,
    SILENT_EVENT, STUCK_CAUSE, WAITING_ROW, Event, Family, Judgement, Observation, Prediction,
)
from .._kernel.series cimport DetectorCore, MachineCore, cells_of
from ..detection._detector cimport LASTING_GLITCH, observe
from ..io._records cimport *
from ..signals._signal cimport (
    APART, ARRIVING, COUNTED, FAR, FOR_ROWS, FOR_SERIES, GLITCH, LAST_REPLAYED, ORDINARY, RELEASED,
    ROW_HEAD,
    STAMP_DOUBTED, TIME_WEIGHTED, Clock, Finding, Learner, Reading, Signal, Turn, as_row,
    is_regular,
)

from array import array
from bisect import bisect_left, bisect_right
from functools import partial
from time import monotonic

import numpy as np

from .._errors import Phrase, UsageError
from .._loading import model_from
from ..checkpoint.model import DETECTOR, MACHINE, MODEL, ModelState, part_of, with_part
from ..forecasting.forecast import normal_score
from ..io.formats import readings as layout
from ..io.formats.block import Problem
from ..regression.estimator import Estimator
from ..signals.signal import SIGNAL, facts_of, load_signal, new_signal, signal_state
from ..signals.units import conversion, measure_of
from ..time.durations import HOUR, duration, shown_duration
from ..time.stamps import TimeForm, form_of
from ..time.zones import offset_around, offset_at
from .features.names import category, category_of, derived_names, waves_of

cdef Py_ssize_t TARGET = layout.TARGET, SECONDS = layout.SECONDS, FIRST = layout.FIRST_FEATURE

cdef enum:
    MOST_COMPONENTS = 16
    KEY_BYTES = 2000  # of a key's Python objects
    CACHED_MODELS = 32  # about as many models as fit in the processor's cache

include "components/base.pxi"
include "components/units.pxi"
include "components/screening.pxi"
include "components/regression.pxi"
include "components/tabular.pxi"
include "components/watcher.pxi"
include "components/detector.pxi"
include "components/overflow.pxi"
include "components/machine.pxi"
include "features/timed.pxi"
include "features/held.pxi"
include "features/history.pxi"
include "features/builder.pxi"


cdef class Loop(Learner):
    """Takes rows of these readings through their keys' components."""

    cdef object fleet, scores
    cdef dict given, by_text
    cdef list keys
    cdef Row row, earlier  # the row in hand, and one that its signal gives back
    cdef double unseen_record[<int> COLUMNS]  # of such a row
    cdef FeatureBuilder built
    cdef double[::1] clock_offsets
    cdef dict uncopied  # keys that a save has yet to take
    cdef double now
    cdef bint stops_at_limit, has_stopped

    def __init__(self, readings, fleet, shared, scores):
        self.fleet, self.scores, self.by_text = fleet, scores, fleet.by_text
        self.given, self.keys, self.built = readings.problems, readings.keys, shared.builder
        cdef Row row = Row.__new__(Row)
        self.row = row
        row.built, row.fleet, row.is_timed = self.built, fleet, readings.is_timed
        row.x, self.clock_offsets = self.built.given, None
        if shared.config.tz is not None:
            self.clock_offsets = readings.clock_offsets(shared.config.tz)

    cdef int begin(self) except -1:
        snapshot = self.fleet.snapshot
        self.uncopied, self.now = None if snapshot is None else snapshot.uncopied, monotonic()
        return 0

    @cython.final
    cdef bint take(self, Py_ssize_t i, long long number, double *record) except -1:
        """Process row `i`. With `stops_at_limit`, a row that runs into a limit is not learned, and
        the result is False."""
        cdef Row row = self.row
        row.index, row.number, row.record = i, number, record
        row.reading.clock_offset = 0 if self.clock_offsets is None else self.clock_offsets[i]
        row.problem = self.given.get(i) if self.given else None
        row.over_limit = row.is_covered = False
        begin_record(row)
        key = None if self.keys is None else self.keys[i]
        cdef KeyState state = self.by_text.get(key)
        if state is None or state.is_parked:
            state, refused = self.fleet.find(key, not isnan(row.target))
            if refused is not None:
                row.problem, row.over_limit = refused, self.fleet.is_limit(refused)
        if state is not None:
            if self.uncopied is not None and state in self.uncopied:
                self.fleet.snapshot.copy(state)
            row.state, state.last_seen = state, self.now
            if self.keys is not None:
                self.keys[i] = state.key
            self.has_stopped = False
            (<Screening> state.live[0]).take(row, self)
            if self.has_stopped:
                return False
            if state.counted and state.size() != state.counted:
                self.fleet.recount(state)
            state.has_learned |= is_learned(record)
        elif row.over_limit and self.stops_at_limit:
            return False
        elif row.over_limit and self.fleet.overflow is not None and not isnan(row.given):
            shown, parked = self.fleet.unserved(key)
            (<Overflow> self.fleet.overflow).watch(row, shown, parked)
        if row.glitch is not None:
            row.problem = row.glitch
        if row.problem is not None:
            skipped = self.scores.skipped
            skipped[row.problem.kind] = skipped.get(row.problem.kind, 0) + 1
        row.is_covered &= is_scored(record)
        return True

    cdef int learn(self, Reading *reading, double *x, labels, Turn turn) except -1:
        cdef Row row = self.row if turn == ARRIVING else self.recalled(reading, x, labels, turn)
        cdef KeyState state = row.state
        cdef Py_ssize_t k
        if self.has_stopped:
            return 0
        for k in range(state.count):
            (<Component> state.live[k]).prepare(row)
        if turn == ARRIVING and row.over_limit and self.stops_at_limit:
            self.has_stopped = True
            return 0
        for k in range(state.count):
            (<Component> state.live[k]).update(row)
        if turn != ARRIVING:
            self.row.raise_alarm(row.record[<int> ALARM])
        return 0

    @cython.final
    cdef Row recalled(self, Reading *reading, double *x, labels, Turn turn):
        """A row that was held back, or is replayed. Its events go to the row in hand."""
        if self.earlier is None:
            self.earlier = Row.__new__(Row)
        cdef Row row = self.earlier, present = self.row
        row.state, row.built, row.fleet = present.state, present.built, present.fleet
        row.number, row.now, row.is_timed = present.number, present.now, present.is_timed
        row.reading, row.x, row.texts = reading[0], x, labels
        row.index = -1
        row.is_replayed = turn != RELEASED
        row.is_last_replayed = turn == LAST_REPLAYED
        row.problem = UNTIMED if row.is_timed and isnan(reading.seconds) else None
        row.record = self.unseen_record
        row.record[<int> ALARM] = NAN
        return row

    cdef int start_over(self, bint has_turned) except -1:
        cdef KeyState state = self.row.state
        cdef Py_ssize_t k
        self.row.has_turned = has_turned
        for k in range(state.count):
            (<Component> state.live[k]).start_over(self.row)
        return 0


def run(readings, fleet, shared, scores, long long first_row, bint stop_at_limit, bint skips_late):
    """Process a block, and update `scores`.

    Returns the records' numbers, the skipped rows' problems, and the limit that stopped the block,
    if any.
    """
    cdef Loop loop = Loop(readings, fleet, shared, scores)
    cdef Py_ssize_t i, done = 0, covered = 0, size = readings.size
    cdef dict problems = {}
    loop.built.use(readings, skips_late)
    loop.begin()
    loop.stops_at_limit, refusal = stop_at_limit, None
    cdef const Py_ssize_t[::1] order = order_by_key(loop.keys, loop.by_text, loop.built)
    cdef Py_ssize_t width = record_width(shared)
    numbers = np.empty((size, width)) if width == COLUMNS else np.full((size, width), NAN)
    cdef double *records = cells_of(numbers)
    while done < size:
        i = done if order is None else order[done]
        if not loop.take(i, first_row + i, records + i * width):
            refusal = loop.row.problem
            break
        if loop.row.problem is not None:
            problems[i] = loop.row.problem
        covered += loop.row.is_covered
        done += 1
    count_outcomes(records, done, width, covered, scores)
    return numbers if done == size else numbers[:done], problems, refusal


@cython.final
cdef class Stepper(Loop):
    """The fast path of `Monitor.step`: one plain dict from a `RowReader`, with no block built."""

    cdef object read, readings, zone
    cdef RecordMaker maker
    cdef double[::1] record
    cdef double day, day_offset  # of the zone on the latest row's day; NaN if it changes then

    def __init__(self, reader, fleet, shared, scores, kind):
        Loop.__init__(self, reader.readings, fleet, shared, scores)
        self.read, self.readings = reader.read, reader.readings
        self.record = np.empty(record_width(shared))
        self.maker = RecordMaker(kind, len(self.record))
        self.zone, self.day = shared.config.tz, NAN

    cdef double clock_offset(self) except? -1:
        """As `Readings.clock_offsets` gives it."""
        cdef double seconds = self.built.cells[SECONDS, 0], day = floor(seconds / DAY)
        if isnan(seconds) or not fabs(self.built.cells[SECONDS + 1, 0]) < INFINITY:
            return 0
        if day != self.day:
            self.day, self.day_offset = day, offset_around(day, self.zone)
        return offset_at(seconds, self.zone) if isnan(self.day_offset) else self.day_offset

    def step(self, cells, long long number):
        """The record; or None, with nothing changed, if the row is not plain."""
        cdef double *record = &self.record[0]
        cdef Py_ssize_t k
        if not self.read(cells):
            return None
        if self.built.readings is not self.readings:
            self.built.use(self.readings, False)
        if self.zone is not None:
            self.clock_offsets[0] = self.clock_offset()
        for k in range(<int> COLUMNS, self.record.shape[0]):
            record[k] = NAN
        self.begin()
        self.take(0, number, record)
        count_outcomes(record, 1, COLUMNS, self.row.is_covered, self.scores)
        reason = None if self.row.problem is None else str(self.row.problem.reason())
        return self.maker.make(record, None if self.keys is None else self.keys[0], reason)


cdef Py_ssize_t record_width(shared) except -1:
    return <int> COLUMNS + 4 * len(shared.sensors)


cdef inline void begin_record(Row row) noexcept:
    cdef Py_ssize_t k
    for k in range(<int> MEAN, <int> COLUMNS):
        row.record[k] = NAN
    for k in range(3):
        row.record[TIME + k] = row.built.cells[SECONDS + k, row.index]
    row.record[<int> ROW], row.record[<int> OUTCOME] = row.number, <int> SKIPPED
    row.record[<int> Y] = row.target = row.given = row.built.cells[TARGET, row.index]
    row.reading.seconds, row.reading.offset = row.record[<int> TIME], row.record[TIME + 1]
    row.reading.number = row.number
    row.now = row.number if isnan(row.reading.seconds) else row.reading.seconds
    if row.glitch is not None:
        row.glitch = None


cdef inline bint is_learned(const double *record) noexcept:
    return <int> LEARNED <= record[<int> OUTCOME] <= <int> ANOMALY


cdef inline bint is_scored(const double *record) noexcept:
    return is_learned(record) and not isnan(record[<int> STD])


cdef int count_outcomes(const double *record, Py_ssize_t size, Py_ssize_t width,
                        Py_ssize_t covered, scores) except -1:
    """Add the records to `scores`. Errors are summed in row order, so that rounding does not depend
    on how the rows were split into blocks or grouped by key."""
    cdef long long[5] outcomes = [0, 0, 0, 0, 0]
    cdef long long scored = 0
    cdef double error = scores.absolute_error
    for _ in range(size):
        outcomes[<int> record[<int> OUTCOME]] += 1
        if is_scored(record):
            scored += 1
            error += fabs(record[<int> Y] - record[<int> MEAN])
        record += width
    scores.rows += size
    if outcomes[<int> PREDICTED]:
        scores.predicted += outcomes[<int> PREDICTED]
    scores.learned += outcomes[<int> LEARNED] + outcomes[<int> ANOMALY]
    if outcomes[<int> ANOMALY]:
        scores.anomalies += outcomes[<int> ANOMALY]
    scores.covered += covered
    scores.scored += scored
    scores.absolute_error = error
    return 0


cdef object order_by_key(list keys, dict by_text, FeatureBuilder built):
    """An order that groups rows by key, so each model is fetched from memory once; or None.

    Keys affect each other only through the limits on keys and memory. Reordering is therefore safe
    unless a model is new or may grow.
    """
    cdef KeyState state
    cdef Py_ssize_t i
    if keys is None or built.has_labels or min(len(keys), len(by_text)) <= CACHED_MODELS:
        return None
    cdef size_t[::1] places = np.empty(len(keys), np.uintp)
    for i in range(len(keys)):
        state = by_text.get(keys[i])
        if state is None or state.is_parked or not state.has_learned:
            return None
        places[i] = <size_t> <void *> state
    return np.argsort(places, kind="stable")
