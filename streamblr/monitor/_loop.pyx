"""Forecast each row, score it, then learn it."""

cimport cython
from libc.math cimport INFINITY, NAN, fabs, isnan

from .._kernel.core cimport Core, deviation, p_value, reach
from .._kernel.engine cimport (
    BEHAVIOUR_EVENT, EVENT_SLOTS, LIMIT_EVENT, NO_TIME, SILENT_EVENT,
    Forecast, Judgement, Observation,
)
from .._kernel.series cimport DetectorCore
from .features.builder cimport FeatureBuilder, History

import numpy as np

from ..time.durations import open_ended
from ..io.formats import readings as layout
from ..io.formats.block import Problem
from ..detection.events import CAUSES

cdef Py_ssize_t TARGET = layout.TARGET

NUMBER_FIELDS = "y", "mean", "std", "lower", "upper", "p_value"
cdef enum:
    Y, MEAN, STD, LOWER, UPPER, P_VALUE

cdef enum:
    CACHED_MODELS = 32  # about as many as the processor keeps at hand

# By a row's outcome.
STATUSES = "skipped", "predicted", "learned", "learned"
cpdef enum Outcome:
    SKIPPED, PREDICTED, LEARNED, ANOMALY


cdef struct Counts:
    long long learned, anomalies
    # Over learned rows whose forecast was bounded.
    long long scored, covered
    double absolute_error


@cython.final
cdef class Series:
    """One key's model, history and scores."""

    cdef public object key  # as records show it
    cdef public object text  # as rows spell it; None if it was stored before parts were told apart
    cdef public Core model  # None while it is parked
    cdef public History history
    cdef public object forecaster  # None without a horizon
    cdef public DetectorCore detector  # None without alarms
    cdef public object last_time  # of the detector's latest row, as its record shows it
    cdef public Counts counts
    cdef public long long reserved  # bytes of memory, for the model
    cdef public long long resident  # and for what stays when the model is parked
    cdef public double last_seen
    cdef public bint is_restored  # and has learned nothing since, under a spec that may have grown

    def __init__(self, key, text, Core model, History history):
        self.key, self.text, self.model, self.history = key, text, model, history


@cython.final
cdef class Results:
    """The records of a block, as columns. A missing number is NaN."""

    cdef readonly Py_ssize_t size
    cdef readonly long long first_row
    cdef readonly object numbers, outcomes
    cdef readonly list times, keys
    cdef readonly list ahead  # each row's fields for the horizon's end, or None
    cdef readonly object scores  # None without alarms
    cdef readonly dict alarms  # causes, by row
    cdef double[::1] score_values
    cdef readonly dict problems
    cdef object record_type
    cdef readonly object refusal  # the problem of the row after the last, if it stopped the block
    cdef readonly Py_ssize_t last_target  # the last row that had one, or -1
    cdef double[:, ::1] values
    cdef unsigned char[::1] codes

    def records(self):
        cdef list records = []
        cdef tuple statuses = STATUSES
        cdef Py_ssize_t i
        for i in range(self.size):
            record = self.record_type(
                self.first_row + i,
                None if self.times is None else self.times[i],
                None if self.keys is None else self.keys[i],
                or_none(self.values[Y, i]),
                or_none(self.values[MEAN, i]),
                or_none(self.values[STD, i]),
                or_none(self.values[LOWER, i]),
                or_none(self.values[UPPER, i]),
                or_none(self.values[P_VALUE, i]),
                self.codes[i] == ANOMALY,
                statuses[self.codes[i]],
                str(self.problems[i]) if self.codes[i] == SKIPPED else None,
            )
            if self.scores is not None:
                record.score, record.alarm = or_none(self.score_values[i]), self.alarms.get(i)
            if self.ahead is not None and self.ahead[i] is not None:
                record.ahead_time, record.ahead_mean, record.ahead_lower, record.ahead_upper = (
                    self.ahead[i]
                )
            records.append(record)
        return records


cdef inline object or_none(double value):
    return None if isnan(value) else value


@cython.final
cdef class Rules:
    """What the loop needs of a spec."""

    cdef double level, alarm_rate, low, high
    cdef object record_type, horizon, alarms
    cdef set derived  # the features that the monitor makes itself
    cdef public bint is_frozen  # a target is scored, but not learned
    cdef bint foresees  # forecasts are held against limits

    def __init__(self, spec, horizon, alarms):
        self.level, self.alarm_rate = spec.level, spec.alarm_rate
        self.low, self.high = open_ended(spec.bounds)
        self.record_type, self.horizon = spec.record_type(), horizon
        self.alarms, self.derived = alarms, set(spec.feature_spec().derived_names())
        self.foresees = (spec.above, spec.below) != (None, None)


def run(readings, FeatureBuilder builder, fleet, scores, long long first_row, Rules rules,
        bint stop_at_limit, double now):
    """The `Results` of these readings. `scores` are brought up to date."""
    cdef Results results = Results.__new__(Results)
    cdef Py_ssize_t i, k, turn, size = readings.size
    cdef dict problems = readings.problems, by_text = fleet.by_text
    cdef list keys = readings.keys
    snapshot = fleet.snapshot
    cdef dict owed = None if snapshot is None else snapshot.owed
    cdef Series series
    cdef Counts counts = Counts(0, 0, 0, 0, 0)
    cdef double absolute_error = scores.absolute_error
    cdef long long predicted = 0
    cdef bint over_limit, learns
    results.values = results.numbers = np.empty((P_VALUE + 1, size))
    results.codes = results.outcomes = np.empty(size, np.uint8)
    results.first_row, results.last_target = first_row, -1
    results.times, results.keys, results.problems = readings.times, keys, {}
    results.record_type = rules.record_type
    results.ahead = None if rules.horizon is None else [None] * size
    if rules.alarms is not None:
        results.score_values = results.scores = np.full(size, NAN)
        results.alarms = {}
    builder.use(readings)
    cdef const Py_ssize_t[::1] order = order_by_key(keys, by_text, builder)
    try:
        for turn in range(size):
            i = turn if order is None else order[turn]
            for k in range(P_VALUE + 1):
                results.values[k, i] = NAN
            results.values[Y, i] = builder.cells[TARGET, i]
            problem = problems.get(i) if problems else None
            key = None if keys is None else keys[i]
            series, over_limit = by_text.get(key), False
            if series is None or series.model is None:
                series, refused = fleet.find(key, not isnan(builder.cells[TARGET, i]))
                if refused is not None:
                    problem, over_limit = refused, fleet.is_limit(refused)
            if series is not None:
                if owed is not None and series in owed:
                    snapshot.copy(series)
                series.last_seen = now
                if keys is not None:
                    keys[i] = series.key
                problem = builder.build(series.history, i, problem)
                results.values[Y, i], over_limit = builder.own_target, builder.over_limit
                learns = problem is None and not isnan(builder.y) and not rules.is_frozen
                if learns and may_grow(builder, series):
                    problem = grow(builder, series, fleet)
                    over_limit = problem is not None
            if over_limit and stop_at_limit:
                results.refusal = problem
                break
            if problem is None:
                problem = step(builder, series, results, i, rules, &counts)
            if series is not None:
                builder.commit(series.history, problem is None)
                if rules.alarms is not None:
                    detect(rules, builder, series, fleet, results, i, problem is None)
                if rules.horizon is not None:
                    look_ahead(rules, builder, series, results, i, problem is None)
            if problem is not None:
                results.codes[i], results.problems[i] = SKIPPED, problem
                scores.skipped[problem.kind] = scores.skipped.get(problem.kind, 0) + 1
            predicted += results.codes[i] == PREDICTED
            if not isnan(results.values[Y, i]):
                results.last_target = max(results.last_target, i)
            results.size += 1
    finally:
        scores.rows += results.size
        scores.predicted += predicted
        scores.learned += counts.learned
        scores.anomalies += counts.anomalies
        scores.scored += counts.scored
        scores.covered += counts.covered
    # In the rows' order, so that the sum is the same however they were divided or grouped.
    for i in range(results.size):
        if results.codes[i] >= LEARNED and not isnan(results.values[STD, i]):
            absolute_error += fabs(results.values[Y, i] - results.values[MEAN, i])
    scores.absolute_error = absolute_error
    return results


cdef object order_by_key(list keys, dict by_text, FeatureBuilder builder):
    """Rows grouped by key, so that each model is fetched from memory once; or None.

    Keys share nothing but the limits, so the order shows only where a model is new or may grow.
    """
    cdef Series series
    cdef Py_ssize_t i
    if keys is None or builder.has_labels or min(len(keys), len(by_text)) <= CACHED_MODELS:
        return None
    cdef size_t[::1] places = np.empty(len(keys), np.uintp)
    for i in range(len(keys)):
        series = by_text.get(keys[i])
        if series is None or series.model is None:
            return None
        if len(series.model.columns.names) < len(builder.numeric_names):
            return None
        places[i] = <size_t> <void *> series
    return np.argsort(places, kind="stable")


cdef inline bint may_grow(FeatureBuilder builder, Series series) noexcept:
    return (series.is_restored or builder.new_categories is not None
            or len(builder.names) > len(series.model.columns.names))


cdef object grow(FeatureBuilder builder, Series series, fleet):
    """Make way for the row's new names, or return why there is none."""
    cdef Core model = series.model
    new = {
        name: builder.values[k] for k, name in enumerate(builder.names)
        if model.columns.column_of(name) < 0
    }
    features = len(model.columns.names) + len(new)
    problem = fleet.make_room(series, features) if new else None
    if problem is None and series.is_restored:
        series.is_restored = False
        # Every row has all the numbers, so one that is new was added to the spec.
        added = {name: new[name] for name in new if name in builder.numeric_names}
        if added and model.rows_learned() and features <= model.max_features:
            model._admit(added)
    return problem


cdef inline object step(FeatureBuilder builder, Series series, Results results, Py_ssize_t i,
                        Rules rules, Counts *total):
    """Returns the problem if the model refuses the row."""
    cdef Forecast forecast
    cdef double y = builder.y, t = NO_TIME if isnan(builder.seconds) else builder.seconds
    cdef double taught = NAN if rules.is_frozen else y
    cdef bint was_empty = series.counts.learned == 0 and series.model.rows_learned() == 0
    try:
        series.model.step(builder.names, builder.values, taught, t, &forecast)
    except (ValueError, FloatingPointError) as error:
        return Problem("refused by the model", str(error))
    cdef double mean = forecast.mean, std = deviation(&forecast)
    cdef double half = reach(&forecast, 1 - rules.level)
    cdef double lower = bounded(rules, mean - half), upper = bounded(rules, mean + half)
    cdef double chance = p_value(&forecast, y) if half < INFINITY and not isnan(y) else NAN
    results.values[Y, i], results.values[P_VALUE, i] = y, chance
    if half < INFINITY:
        results.values[LOWER, i], results.values[UPPER, i] = lower, upper
    if std < INFINITY:
        results.values[STD, i] = std
    # With no rows and no prior to go by, the mean is only where the arithmetic starts.
    if not (was_empty and half == INFINITY and mean == 0):
        results.values[MEAN, i] = mean = bounded(rules, mean)
    if isnan(taught):
        results.codes[i] = PREDICTED
        return None
    cdef bint scored = std < INFINITY, anomaly = scored and chance < rules.alarm_rate
    cdef bint covered = lower <= bounded(rules, y) <= upper
    results.codes[i] = ANOMALY if anomaly else LEARNED
    count(total, anomaly, scored, covered, fabs(y - mean))
    count(&series.counts, anomaly, scored, covered, fabs(y - mean))
    return None


cdef inline double bounded(Rules rules, double value) noexcept:
    return rules.low if value < rules.low else rules.high if value > rules.high else value


include "beyond.pxi"


cdef inline void count(Counts *counts, bint anomaly, bint scored, bint covered,
                       double error) noexcept:
    counts.learned += 1
    counts.anomalies += anomaly
    if scored:
        counts.scored += 1
        counts.covered += covered
        counts.absolute_error += error
