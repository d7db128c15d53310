# The detector, for the monitor and for `AnomalyDetector`.

cdef enum:
    MOST_FEATURES = 64  # any further ones explain nothing


cdef int grow(DetectorCore core, Py_ssize_t count) except -1:
    """Make room for this many features."""
    if count <= core.model.features:
        return 0
    fields, values = core._dump()
    core.model.features = (count + FEATURES_AT_ONCE - 1) // FEATURES_AT_ONCE * FEATURES_AT_ONCE
    core.memory = None
    core.allocate()
    current_engine().detector.start(&core.model)
    arrays = np.split(values, np.cumsum(list(fields.values()))[:len(fields) - 1])
    core._load(dict(zip(fields, arrays)), grown=True)
    return 0


cdef int add_names(DetectorCore core, names) except -1:
    for name in names:
        if len(core.columns) < MOST_FEATURES:
            core.columns.setdefault(name, len(core.columns))
    return grow(core, len(core.columns))


cdef int read_features(DetectorCore core, x, bint learning) except -1:
    """Returns whether all was plain: floats, under names that need no new column."""
    if type(x) is not dict:
        return False
    memset(core.model.x, 0, core.model.features * sizeof(double))
    for name, value in (<dict> x).items():
        if not (PyFloat_CheckExact(value) and fabs(float_value(value)) <= LARGEST):
            return False
        column = core.columns.get(name)
        if column is not None:
            core.model.x[<Py_ssize_t> column] = float_value(value)
        elif learning and len(core.columns) < MOST_FEATURES:
            return False
    return True


cdef int read_row(DetectorCore core, x, y, t, bint learning, Observation *row) except -1:
    if core.memory is None:
        raise RuntimeError("the model's __init__ has not run")
    cdef bint is_plain = PyFloat_CheckExact(y) and fabs(float_value(y)) <= LARGEST
    row.y = float_value(y) if is_plain else checked_number(y, "the target y")
    row.time = NAN if t is None else as_seconds(t)
    if not read_features(core, x, learning):
        x, own_time = core._plain(x)
        if t is None and own_time is not None:
            row.time = as_seconds(own_time)
        if learning:
            add_names(core, x)
        read_features(core, x, False)
    row.stamp, row.is_whole = current_engine().detector.rows(&core.model), True
    row.clock = row.stamp if core.counts_rows else row.time
    return 0


cdef class DetectorCore(SeriesModel):
    def _configure(self, double period, double rate, double below=-INFINITY,
                   double above=INFINITY, bint counts_rows=False):
        """Become an empty detector. If it `counts_rows`, they are the period's unit."""
        self.model.features, self.model.period, self.model.threshold = 0, period, -log(rate)
        self.model.below, self.model.above, self.counts_rows = below, above, counts_rows
        self.columns, self.in_order, self.memory = {}, None, None
        self.allocate()
        current_engine().detector.start(&self.model)

    def _take(self, list names, dict arrays):
        add_names(self, names)
        self._load(arrays)

    cdef void lay_out(self, Layout *layout) noexcept:
        current_engine().detector.lay_out(&self.model, layout)

    cdef bint is_sound(self) noexcept:
        return current_engine().detector.sound(&self.model)

    cdef int use_features(self, list names, const double *values, Py_ssize_t count,
                          set left_out) except -1:
        """For the next row: the first `count` values, except those named in `left_out`."""
        cdef Py_ssize_t k
        if names is self.in_order:
            memcpy(self.model.x, values, count * sizeof(double))
            return 0
        x = {names[k]: values[k] for k in range(count) if names[k] not in left_out}
        if not read_features(self, x, True):
            add_names(self, x)
            read_features(self, x, False)
        is_same = len(self.columns) == count and list(self.columns) == names[:count]
        self.in_order = names if is_same else None
        return 0

    cdef void learn(self, const Observation *row, Judgement *judgement) noexcept:
        current_engine().detector.learn(&self.model, row, judgement)

    def _names(self):
        return list(self.columns)

    def _wait(self, double seconds):
        """Whether so long a silence opens an event."""
        return current_engine().detector.wait(&self.model, seconds)

    def score_one(self, x, y, t=None, **others):
        """How strange the row is: minus the log of the rate of ordinary rows as strange.

        A river pipeline passes `y=` only to a method that also takes other keywords.
        """
        cdef Observation row
        read_row(self, x, y, t, False, &row)
        return current_engine().detector.score(&self.model, &row)

    def learn_one(self, x, y, t=None):
        """Learn the target `y` of the features `x`, at the time `t`."""
        cdef Observation row
        cdef Judgement judgement
        read_row(self, x, y, t, True, &row)
        self.learn(&row, &judgement)
