cdef double FITTING_CHANCE = 0.05


cdef class Regression(Component):
    """A key's model, which forecasts each row and then learns it."""

    name, may_park = MODEL, True
    cdef object shared
    cdef Core model  # the shared, empty one until the key has had a target
    cdef long long reserved  # bytes
    cdef double level, alarm_rate, low, high
    cdef bint learns, is_own
    # Loaded from a state and not updated since; the config may have new features.
    cdef bint is_restored
    cdef dict new  # the row's names that the model lacks, with their values

    def __init__(self, shared):
        self.shared, self.learns = shared, shared.learns
        self.use(shared.template)
        self.level, self.alarm_rate = shared.config.level, shared.config.alarm_rate
        self.low, self.high = shared.bounds
        self.reserved = shared.model_bytes(0)

    cdef use(self, model):
        self.model = model

    @property
    def estimator(self):
        return self.model

    @staticmethod
    def is_wanted(config):
        return not config.is_machine

    @staticmethod
    def merge(states, respell):
        """Start from an empty clone, so that a kind that cannot merge raises even for one state."""
        merged = None
        for state in states:
            names = list(map(respell, state.names))
            is_clear = len(set(names)) == len(names)
            model = model_from(state._replace(names=names) if is_clear else state)
            merged = (merged or model.clone()).merge(model)
        return merged._state()

    cpdef prepare(self, Row row):
        """Check that the row's new features fit within `max_features` and the memory limit."""
        cdef FeatureBuilder built = row.built
        self.new = None
        if row.problem is not None or isnan(built.y) or not (self.learns and is_for_rows(row)):
            return
        cdef Py_ssize_t known = len(self.model.columns.names)
        cdef bint may_be_new = self.is_restored or built.first_late < len(built.features)
        if may_be_new or built.new_categories is not None or len(built.names) > known:
            self.new = {
                name: built.values[k] for k, name in enumerate(built.names)
                if self.model.columns.column_of(name) < 0
            }
            if known + len(self.new) > self.model.max_features:
                fault = f"the row has names beyond its max_features, {self.model.max_features:,}"
                row.problem = Problem("refused by the model", fault)
                return
            more = self.shared.model_bytes(known + len(self.new)) - self.reserved
            row.problem = row.fleet.make_room(more, row.state) if self.new else None
            row.over_limit = row.problem is not None

    cpdef update(self, Row row):
        if not self.is_own and row.state.counted:
            self.model, self.is_own = self.shared.new_model(), True
        if row.problem is not None or (row.signal is None and not is_for_rows(row)):
            return
        if self.new is not None:
            self.admit_added(row.built)
        try:
            step(self, row)
        except (ValueError, FloatingPointError) as error:
            row.problem = Problem("refused by the model", str(error))
        if self.new:
            self.reserved = self.shared.model_bytes(len(self.model.columns.names))

    cpdef start_over(self, Row row):
        if self.is_own and self.learns and (row.learns_rate or not row.has_turned):
            self.model, self.is_restored = self.shared.new_model(), False

    cdef admit_added(self, FeatureBuilder built):
        """Admit numeric features that the model lacks, since they began late or have been added to
        the config. A window's rows keep their zeros until they leave it."""
        known = built.numeric_names if self.is_restored else built.late
        added = {name: value for name, value in self.new.items() if name in known}
        self.is_restored = False
        if added and self.model.rows_learned() and not getattr(self.model, "window", None):
            self.model._admit(added)

    cpdef long long size(self) except -1:
        return max(self.reserved, <long long> (8 * self.model.memory.size))

    def state(self):
        return self.shared.state_of(self.model) if self.is_own else None

    def load(self, state):
        self.model, self.is_own, self.is_restored = self.shared.new_model(state), True, True
        self.reserved = self.shared.model_bytes(len(state.names))


cdef inline bint is_for_rows(Row row) noexcept:
    return <int> row.reading.flags & FOR_ROWS


cdef inline int step(Regression self, Row row) except -1:
    cdef Prediction prediction
    cdef FeatureBuilder built = row.built
    cdef double y = built.y, t = NO_TIME if isnan(row.reading.seconds) else row.reading.seconds
    cdef double taught = y if self.learns and is_for_rows(row) else NAN
    cdef bint was_empty = row.is_new_key and self.model.rows_learned() == 0
    if <int> row.reading.flags & STAMP_DOUBTED and built.waves:
        # The seasonal features come from a doubted time. Learn the row only if its target fits the
        # forecast.
        self.model.step(built.names, built.values, NAN, t, &prediction)
        taught = NAN if chance_of(self.model.family, &prediction, y) < FITTING_CHANCE else taught
    self.model.step(built.names, built.values, taught, t, &prediction)
    if row.signal is not None:
        write_forecast(self, row, self.model.family, &prediction, was_empty)
    return 0


cdef inline void write_forecast(Regression self, Row row, Family family,
                                const Prediction *prediction, bint was_empty) noexcept:
    cdef double *record = row.record
    cdef double y = row.built.y, lower, upper
    lower, upper = interval_of(family, prediction, 1 - self.level)
    cdef bint is_bounded = upper < INFINITY
    cdef double mean = row.base + row.scale * prediction.mean
    cdef double std = row.scale * deviation(prediction)
    lower = bounded(self, row.base + row.scale * lower)
    upper = bounded(self, row.base + row.scale * upper)
    cdef double chance = NAN
    if is_bounded and not isnan(y):
        chance = chance_of(family, prediction, y)
    record[<int> P_VALUE] = chance
    if isnan(record[<int> Y]):
        record[<int> Y] = y
    if is_bounded:
        record[<int> LOWER], record[<int> UPPER] = lower, upper
    if std < INFINITY:
        record[<int> STD] = std
    # With no rows and no prior, the mean is only an initial value, so it is left out.
    if not (was_empty and not is_bounded and (prediction.mean == 0 or family)):
        record[<int> MEAN] = bounded(self, mean)
    cdef int outcome = ANOMALY if std < INFINITY and chance < self.alarm_rate else LEARNED
    outcome = outcome if row.glitch is None else <int> UNLEARNED
    record[<int> OUTCOME] = outcome if self.learns and not isnan(y) else <int> PREDICTED
    row.is_covered = lower <= bounded(self, record[<int> Y]) <= upper


cdef inline double bounded(Regression self, double value) noexcept:
    return self.low if value < self.low else self.high if value > self.high else value
