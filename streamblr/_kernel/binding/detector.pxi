# The detector, for the monitor and for `AnomalyDetector`.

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


cdef class DetectorCore(SeriesModel):
    def _configure(self, double period, tuple rate, double below=-INFINITY,
                   double above=INFINITY, bint counts_rows=False):
        """Become an empty detector. `rate` is the false events for each row, or else the time for
        one. If it `counts_rows`, they are the period's unit."""
        self.model.features, self.model.period = 0, period
        self.model.threshold, self.model.rarity = -log(rate[0]), rate[1]
        self.model.below, self.model.above, self.counts_rows = below, above, counts_rows
        self.columns, self.in_order, self.memory = {}, None, None
        self.allocate()
        current_engine().detector.start(&self.model)

    def _take(self, list names, dict arrays):
        self.add_names(names)
        self._load(arrays)

    cdef void lay_out(self, Layout *layout) noexcept:
        current_engine().detector.lay_out(&self.model, layout)

    cdef bint is_sound(self) noexcept:
        return current_engine().detector.sound(&self.model)

    cdef int add_names(self, names) except -1:
        for name in names:
            if len(self.columns) < MOST_DETECTOR_FEATURES:
                self.columns.setdefault(name, len(self.columns))
        return grow(self, len(self.columns))

    cdef int read_features(self, x, bint learning) except -1:
        """Returns whether all was plain: floats, under names that need no new column."""
        if type(x) is not dict:
            return False
        memset(self.model.x, 0, self.model.features * sizeof(double))
        for name, value in (<dict> x).items():
            if not (PyFloat_CheckExact(value) and fabs(float_value(value)) <= LARGEST):
                return False
            column = self.columns.get(name)
            if column is not None:
                self.model.x[<Py_ssize_t> column] = float_value(value)
            elif learning and len(self.columns) < MOST_DETECTOR_FEATURES:
                return False
        return True

    cdef int start_over(self) except -1:
        """Forget all that was learned. Limits are not learned, so their event goes on."""
        cdef Event limit = self.model.events[LIMIT_EVENT]
        memset(self.memory.data, 0, 8 * self.memory.size)
        self.placed()
        current_engine().detector.start(&self.model)
        self.model.events[LIMIT_EVENT] = limit
        return 0

    cdef int use_features(self, list names, const double *values, Py_ssize_t count,
                          set left_out) except -1:
        """For the next row: the first `count` values, except those named in `left_out`."""
        cdef Py_ssize_t k
        if names is self.in_order:
            memcpy(self.model.x, values, count * sizeof(double))
            return 0
        x = {names[k]: values[k] for k in range(count) if names[k] not in left_out}
        if not self.read_features(x, True):
            self.add_names(x)
            self.read_features(x, False)
        is_same = len(self.columns) == count and list(self.columns) == names[:count]
        self.in_order = names if is_same else None
        return 0

    cdef void learn(self, const Observation *row, Judgement *judgement) noexcept:
        current_engine().detector.learn(&self.model, row, judgement)

    @property
    def _threshold(self):
        return self.model.threshold

    def _names(self):
        return list(self.columns)

    def _wait(self, double seconds):
        """Whether so long a silence opens an event."""
        return current_engine().detector.wait(&self.model, seconds)
