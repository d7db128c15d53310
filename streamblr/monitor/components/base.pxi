# A key's state is a list of components, and each row goes through them in order.

@cython.final
cdef class Row:
    """The current row. Components share it: each reads what earlier components wrote."""

    cdef readonly KeyState state
    cdef readonly long long number
    cdef readonly double now  # the row's time, or its number if it has no time
    cdef readonly double given  # its target as it came, or NaN
    cdef readonly bint is_timed  # the stream has times, though this row's may be missing
    cdef readonly object problem  # why the regression cannot use it
    cdef bint over_limit  # `problem` is a limit, which later rows would hit too
    cdef Py_ssize_t index  # in its block
    cdef double *record
    cdef readonly object fleet
    cdef FeatureBuilder built  # its features, once its key's history has prepared it
    cdef bint is_new_key, is_covered

    # Set by `Screening`. When a held-back row is released, `signal` is None, and `number` and `now`
    # belong to the present row.
    cdef readonly Signal signal
    cdef Reading reading
    cdef double *x  # its columns' numbers
    cdef list texts  # and their categories, if any has them
    cdef double target, base, scale  # what the regression learns: (y - base) / scale
    cdef object glitch  # set if the target is a glitch, which is scored but not learned
    cdef bint is_replayed  # the row is being learned again, so its events were already raised
    cdef bint is_last_replayed
    cdef readonly bint has_turned  # for `start_over`: the kind changed to or from a counter
    cdef bint learns_rate

    @property
    def seconds(self):
        """As in time/stamps.py."""
        return self.reading.seconds

    @property
    def offset(self):
        return self.reading.offset

    @property
    def is_present(self):
        return self.signal is not None

    @property
    def gaps(self):
        """How many rows with no target came just before this row."""
        return self.built.gaps if <int> self.reading.flags & FOR_ROWS else 0

    def is_plain(self, bint has_time, double offset):
        """Whether it has no features for a forecast, and a time with this offset or none, as given."""
        if has_time == isnan(self.reading.seconds) or self.features():
            return False
        return self.reading.offset == offset or (isnan(offset) and isnan(self.reading.offset))

    def for_forecast(self):
        """Its reading as a forecaster takes it, or None."""
        cdef double row[ROW_HEAD]
        cdef Reading reading = self.reading
        if comes_again(self, &reading) or <int> reading.flags & FOR_SERIES:
            as_row(&reading, row)
            return row[0], row[1], row[2], row[3], row[4], row[5], row[6]

    def features(self):
        """The features for a forecast: those of the first rows' columns, without lags or seasons.
        Empty if any is missing."""
        cdef FeatureBuilder built = self.built
        cdef Py_ssize_t k
        if built.has_features:
            return {built.features[k]: built.values[k] for k in range(built.first_late)}
        if self.problem is not None or not built.features:
            return {}
        return {
            built.names[k]: built.values[k] for k in range(len(built.names))
            if built.names[k] not in built.derived and built.names[k] not in built.late
        }

    def write(self, Py_ssize_t column, *values):
        """Into its record, from this `Column` on."""
        if not 0 <= column <= COLUMNS - len(values):
            raise IndexError("a record has no such column")
        for value in values:
            self.record[column] = value
            column += 1

    cpdef raise_alarm(self, double cause):
        """If a row opens several events, its record shows the first."""
        if isnan(self.record[<int> ALARM]):
            self.record[<int> ALARM] = cause


cdef inline bint comes_again(Row row, Reading *reading) noexcept:
    """Whether this row brings the features for a held target. If so, `reading` is given that
    target. This never applies where a step sums its readings: the target would count twice."""
    if not isnan(row.target) or row.problem is not None or isnan(row.built.y + reading.seconds):
        return False
    if reading.gathering > <int> TIME_WEIGHTED or not <int> reading.flags & FOR_ROWS:
        return False
    reading.y = reading.value = reading.total = row.built.y
    reading.flags, reading.wait = FOR_SERIES, 0
    return True


cdef class Component:
    """One part of a key's state. Saving, merging, Spark and the limit on memory know it only by
    these methods. A subclass has a `name`, and is made with the monitor's `Shared`."""

    may_park = False  # on disk, while its key is idle and memory is short

    @staticmethod
    def is_wanted(config):
        return True

    @staticmethod
    def check_change(former, config):
        """Raise `UsageError` if what was learned under the former config does not hold now."""

    @staticmethod
    def merge(states, respell):
        """Merge one key's states from runs over different rows. None makes the part start afresh.

        `respell` maps a feature's name to the spelling that all runs will share.
        """
        if len(states) == 1:
            return states[0]._replace(names=list(map(respell, states[0].names)))

    cpdef prepare(self, Row row):
        """Add to the row what later components need, or give it a problem. Learn nothing."""

    cpdef update(self, Row row):
        """Learn from the row, and write into its record."""

    cpdef start_over(self, Row row):
        """Forget what was learned, because the signal misread the key's rows. The signal may then
        replay the first rows."""

    cpdef long long size(self) except -1:
        """Its bytes in memory or, before its first row, those that it is likely to take."""
        return 0

    def state(self):
        """A `ModelState` that later rows leave as it is, or None if there is nothing to save."""

    def load(self, state):
        """Restore a saved state. Called only on a newly made component."""


@cython.final
cdef class KeyState:
    """All that a monitor knows of one key."""

    cdef public object key  # as records show it
    cdef public object text  # as rows spell it; None if it was saved without that
    cdef tuple kept
    cdef PyObject *live[MOST_COMPONENTS]  # those that are not parked
    cdef Py_ssize_t count
    cdef public long long counted  # bytes, towards the limit; 0 until the key has had a target
    cdef public double last_seen
    cdef public bint is_parked
    # Set by a row learned in this process; the model then has every numeric column.
    cdef bint has_learned

    def __init__(self, key, text, list parts):
        self.key, self.text, self.parts, self.last_seen = key, text, parts, -INFINITY

    @property
    def parts(self):
        """None stands for one that is parked."""
        return self.kept

    @parts.setter
    def parts(self, parts):
        cdef Component part
        if len(parts) > MOST_COMPONENTS:
            raise ValueError(f"a key has at most {MOST_COMPONENTS} components")
        self.kept, self.count = tuple(parts), 0
        for part in filter(None, self.kept):
            self.live[self.count] = <PyObject *> part
            self.count += 1

    @property
    def screening(self):
        """Every key has one, which comes first and is never parked."""
        return self.kept[0]

    cpdef long long size(self) except -1:
        cdef long long size = KEY_BYTES, k
        for k in range(self.count):
            size += (<Component> self.live[k]).size()
        return size

    def __getitem__(self, kind):
        """Its component of this class, which it must have."""
        part = self.part(kind)
        if part is None:
            raise KeyError(kind.name)
        return part

    def part(self, kind):
        """Its component of this class, or None."""
        for part in self.kept:
            if type(part) is kind:
                return part


# Anomalies beyond the expected rate are "excess". Once the excess passes SLACK_ANOMALIES, each
# further anomaly shrinks the log of later p-values by about TEMPERING.
cdef double SLACK_ANOMALIES = 8, TEMPERING = 0.15


@cython.final
cdef class Counts(Component):
    """How many of a key's rows were learned, and how many of those were anomalies."""

    name = "counts"
    cdef readonly long long learned, anomalies
    cdef readonly double latest, seconds, offset  # the last reading, and its time
    # The alarm rate; anomalies beyond that rate; consecutive anomalies.
    cdef double rate, excess, run

    def __init__(self, shared):
        self.rate, self.latest, self.seconds = shared.config.alarm_rate, NAN, NAN

    @staticmethod
    def merge(states, respell):
        names = "learned", "anomalies"
        return ModelState("counts", {n: sum([state.params[n] for state in states]) for n in names})

    cpdef prepare(self, Row row):
        row.is_new_key = self.learned == 0

    cpdef update(self, Row row):
        if row.signal is None:
            return
        self.learned += is_learned(row.record)
        if not isnan(row.given):
            self.latest, self.seconds, self.offset = row.given, row.now, row.reading.offset
            self.offset = INFINITY if isnan(row.reading.seconds) else self.offset
        if row.record[<int> P_VALUE] < 1:
            self.calibrate(row.record)
        self.anomalies += row.record[<int> OUTCOME] == <int> ANOMALY

    cdef inline void calibrate(self, double *record) noexcept:
        """Raise p-values while anomalies exceed the alarm rate. Bursty data can have heavier tails
        than any model."""
        if self.excess > SLACK_ANOMALIES:
            record[<int> P_VALUE] = pow(record[<int> P_VALUE], exp(
                -TEMPERING * (self.excess - SLACK_ANOMALIES)
            ))
            if record[<int> OUTCOME] == <int> ANOMALY and record[<int> P_VALUE] >= self.rate:
                record[<int> OUTCOME] = <int> LEARNED
        cdef bint is_anomaly = record[<int> OUTCOME] == <int> ANOMALY
        # Only the first two anomalies of a run count as excess, so that a real fault does not
        # suppress its own anomalies.
        self.run = self.run + 1 if is_anomaly else 0
        self.excess = max(self.excess + (0 < self.run <= 2) - 1.25 * self.rate, 0)

    def state(self):
        if self.learned:
            counts = {"learned": self.learned, "anomalies": self.anomalies}
            counts["latest"] = list(map(repr, (self.latest, self.seconds, self.offset)))
            return ModelState(self.name, counts | {"excess": self.excess, "run": self.run})

    def load(self, state):
        self.learned, self.anomalies = state.params["learned"], state.params["anomalies"]
        self.excess, self.run = state.params.get("excess", 0), state.params.get("run", 0)
        self.latest, self.seconds, self.offset = map(float, state.params.get("latest", [NAN] * 3))
