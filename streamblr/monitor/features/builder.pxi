# From typed readings to a model's rows. `build` changes nothing, and `commit` cannot be refused, so
# a row is applied whole or not at all.

cdef enum:
    MOST_ASKED = 1000  # rows with no target that are remembered, in case they come again with one
    MOST_SPELLINGS = 10000
    FEWEST_HELD = 16  # values of one feature and key
    MOST_HELD = 100000
cdef str OTHER_CATEGORY = "(other)"  # for all the values past a column's limit
cdef double HELD_SHARE = 0.1  # of the memory, for all keys' values


@cython.final
cdef class FeatureBuilder:
    """Builds the current row's features. It keeps nothing for a key, so all keys share one."""

    cdef object config, readings
    cdef list features, numeric_names, labels, spellings, lags, time_lags, waves
    cdef set derived  # the features that it makes itself
    # The columns that began after the first rows. They come last, and a row may do without them.
    cdef readonly set late
    cdef Py_ssize_t first_late
    cdef double[:, ::1] cells
    cdef dict block_units, cell_units  # by column; and by row of the block
    cdef bint has_cell_units, has_labels, has_arrivals, are_named, skips_late
    cdef double hold, dedupe
    cdef Py_ssize_t max_categories, most_held, delay

    cdef double *given  # the present row's numbers

    # The row that `build` made. Its `y` may be a held target.
    cdef list names
    cdef double *values
    cdef double y, own_target, seconds, offset
    cdef bint has_features  # its numbers are all there, though a lag may not be
    cdef list new_categories
    cdef bint keeps_raw  # the model takes texts and gaps as they are
    cdef dict raw
    # What `commit` makes of it.
    cdef bint takes_place, has_own_time
    cdef Py_ssize_t gaps
    cdef tuple identity
    cdef dict held

    def __cinit__(self, config, features, late, Py_ssize_t delay, bint keeps_raw):
        self.keeps_raw = keeps_raw
        self.config, self.features = config, list(features)
        self.derived, self.are_named = set(derived_names(config)), config.named_features is not None
        self.late, self.first_late = set(late), len(features) - len(late)
        self.numeric_names = self.features + derived_names(config)
        # A target that is `delay` rows late cannot serve a shorter lag, which so counts back from
        # the latest that has arrived.
        self.delay = delay
        self.lags = [lag + delay if lag <= delay else lag for lag in config.row_lags]
        self.waves = waves_of(config)
        self.time_lags = [duration("lags", lag) for lag in config.lags[len(self.lags):]]
        self.hold, self.dedupe = config.hold or NAN, config.dedupe or NAN
        self.max_categories = config.max_categories
        self.spellings = [{} for _ in self.features]
        cdef Py_ssize_t count = len(self.numeric_names) + 1
        self.values = <double *> PyMem_Malloc(2 * count * sizeof(double))
        if not self.values:
            raise MemoryError
        self.given = self.values + count

    def __dealloc__(self):
        PyMem_Free(self.values)

    def share_memory(self, Py_ssize_t keys):
        """Divide HELD_SHARE of the memory among `keys`, for values that wait for late targets."""
        share = self.config.max_memory * HELD_SHARE / HELD_BYTES / max(keys * len(self.features), 1)
        self.most_held = int(min(max(share, FEWEST_HELD), MOST_HELD))

    cdef int use(self, readings, bint skips_late) except -1:
        self.skips_late = skips_late and isnan(self.hold)
        self.readings, self.cells, self.labels = readings, readings.values, readings.labels
        self.block_units, self.cell_units = readings.block_units, readings.cell_units
        self.has_cell_units, self.has_arrivals = bool(self.cell_units), bool(readings.arrived)
        if self.cells.shape[0] != FIRST + len(self.features):
            raise ValueError("the readings have other features")
        self.has_labels = self.labels.count(None) < len(self.labels)
        return 0

    cdef inline int read(self, Row row) except -1:
        """The present row's cells."""
        cdef Py_ssize_t k, i = row.index
        for k in range(len(self.features)):
            row.x[k] = self.cells[FIRST + k, i]
        if self.has_labels:
            row.texts = [None if labels is None else (<list> labels)[i] for labels in self.labels]
        return 0

    cdef object build(self, Lags history, Row given):
        """Make `names`, `values` and `y`, or return what the row lacks."""
        cdef list texts = given.texts
        cdef Py_ssize_t k, count = len(self.features), row = given.index
        self.y = self.own_target = given.target
        self.seconds, self.offset = given.reading.seconds, given.reading.clock_offset
        self.has_features = False
        self.new_categories = self.held = None
        memcpy(self.values, given.x, count * sizeof(double))
        find_place(self, history, row)
        if given.problem is not None:
            return given.problem
        if not isnan(self.hold):
            self.has_own_time = not isnan(self.seconds) and row not in self.readings.arrived
            texts = join_held(self, history, texts and list(texts))
        for k in range(self.first_late):
            if isnan(self.values[k]) and (texts is None or texts[k] is None):
                if not self.keeps_raw:
                    return Problem(f"{self.features[k]} is missing")
                texts = texts or [None] * count
        for k in range(self.first_late, count):
            if isnan(self.values[k]):
                self.values[k] = history.latest.get(self.features[k], NAN)
            if isnan(self.values[k]) and texts is None:
                texts = []  # so that the row gets names of its own
        self.has_features = texts is None
        problem = add_lags(self, history, self.values + count, given)
        if problem is not None:
            return problem
        add_waves(self, self.values + count + len(self.lags) + len(self.time_lags))
        self.names = self.numeric_names
        if self.keeps_raw:
            self.raw = {name: self.values[k] for k, name in enumerate(self.names)}
            self.raw.update([pair for pair in zip(self.names, texts or ()) if pair[1] is not None])
        return None if texts is None else add_categories(self, history, texts, given)

    cdef int commit(self, Lags history, Row row) except -1:
        cdef Py_ssize_t k
        cdef bint used = row.problem is None
        cdef int flags = <int> row.reading.flags
        cdef bint is_timed = flags & FOR_SERIES and not isnan(self.own_target + self.seconds)
        if history.timed is not None and is_timed:
            keep_timed(history.timed, Timed(self.seconds, self.offset, self.own_target))
        if not flags & FOR_ROWS:
            return 0
        if self.takes_place and history.depth:
            take_place(history, self.own_target, self.gaps, self.identity)
        for k in range(self.first_late, len(self.features)):
            if not isnan(row.x[k] + self.y):
                history.latest[self.features[k]] = row.x[k]
        if self.held is not None:
            history.held.update(self.held)
            if self.has_own_time:
                for name, (value, _) in self.held.items():
                    keep_held(history.earlier, name, value, self.seconds, self.most_held)
                if not isnan(self.own_target):
                    forget_held(history.earlier, self.seconds, self.hold)
            if used:
                history.waiting = None
            elif not isnan(self.own_target):
                history.waiting = self.own_target, self.seconds
        if used and self.new_categories is not None and not isnan(self.y):
            for column, shared, name in self.new_categories:
                history.categories.setdefault(column, {})[shared] = name
        return 0


cdef int find_place(FeatureBuilder self, Lags history, Py_ssize_t row) except -1:
    """Count the gaps: rows with no target between the latest target and this row.

    A row with no target leaves a gap in the lags. If the row arrives again, its gap and all later
    gaps are removed.
    """
    cdef bint has_target = not isnan(self.own_target)
    self.gaps, self.identity = history.gaps, None
    self.takes_place = has_target or (isnan(self.hold) and row not in self.readings.aside)
    if not (self.takes_place and history.depth) or (has_target and not history.asked):
        return 0
    if row >= 0:
        self.identity = self.readings.identity(row)
    else:  # a held-back row, whose cells are no longer available
        self.identity = (None, None) if isnan(self.seconds) else (repr(self.seconds), self.seconds)
    name, seconds = self.identity
    if name in history.asked:
        self.gaps = history.asked[name][0]
    for place, then in history.asked.values() if has_target else ():
        if then is not None and (seconds is None or then > seconds):
            self.gaps = min(self.gaps, place)
    return 0


cdef list join_held(FeatureBuilder self, Lags history, list texts):
    """Fill missing features with values held from other rows. Returns the categories' texts."""
    cdef Py_ssize_t k
    self.held = {}
    for k, name in enumerate(self.features):
        if texts is not None and texts[k] is not None:
            self.held[name] = texts[k], self.seconds
        elif not isnan(self.values[k]):
            self.held[name] = self.values[k], self.seconds
        else:
            found = held_nearest(history.earlier, name, self.seconds) if self.has_own_time else None
            value, then = found or history.held.get(name, (None, NAN))
            if not fabs(self.seconds - then) <= self.hold:
                continue
            if type(value) is str:
                texts = texts or [None] * len(self.features)
                texts[k] = value
            else:
                self.values[k] = value
    if isnan(self.y) and history.waiting is not None:
        if fabs(self.seconds - history.waiting[1]) <= self.hold:
            self.y = history.waiting[0]
    return texts


cdef inline object add_lags(FeatureBuilder self, Lags history, double *values, Row row):
    cdef Py_ssize_t k, back
    # A held target is the latest in the history already.
    cdef bint is_held = isnan(self.own_target) and not isnan(self.y)
    for k in range(len(self.lags)):
        back = <Py_ssize_t> self.lags[k] - 1 - self.gaps + is_held
        values[k] = target_before(history, back)
        if isnan(values[k]):
            return Problem(f"lag {self.config.lags[k]} is missing")
    values += len(self.lags)
    cdef double reach = reach_of(row.state) if self.time_lags else 0
    for k in range(len(self.time_lags)):
        lag = self.time_lags[k]
        values[k] = target_earlier(history.timed, self.seconds, self.offset, lag, reach)
        if isnan(values[k]):
            return Problem(f"lag {self.config.lags[len(self.lags) + k]} is missing")
    return None


cdef inline double snapped(double wave) noexcept:
    """sin(π) must be exactly 0, or least squares would fit its rounding error as a feature."""
    return 0 if fabs(wave) < 1e-12 else wave


cdef inline int add_waves(FeatureBuilder self, double *values) except -1:
    cdef double period, harmonic, phase, angle
    for period, harmonic in self.waves:
        phase = fmod(self.seconds + self.offset, period)
        angle = 2 * M_PI * harmonic * ((phase + period if phase < 0 else phase) / period)
        values[0], values[1] = snapped(sin(angle)), snapped(cos(angle))
        values += 2
    return 0


cdef object add_categories(FeatureBuilder self, Lags history, list texts, Row row):
    """Move the numeric values to the front, and append a 1 for each of the row's categories."""
    cdef Py_ssize_t k, count = 0
    cdef dict spellings, known
    cdef list names = [], categories = []
    for k, name in enumerate(self.numeric_names):
        if k >= len(texts) or texts[k] is None:
            if not isnan(self.values[k]):  # or else it is late, and the key has never had it
                names.append(name)
                self.values[count] = self.values[k]
                count += 1
            continue
        spellings = self.spellings[k]
        if texts[k] not in spellings:
            if len(spellings) > MOST_SPELLINGS:
                spellings.clear()
            spellings[texts[k]] = category(name, texts[k])
        shared, spelt = spellings[texts[k]]
        known = history.categories.get(name) or {}
        if shared not in known and len(known) >= self.max_categories:
            shared, spelt = OTHER_CATEGORY, f"{name}={OTHER_CATEGORY}"
            if shared not in known and not self.keeps_raw:
                (<Screening> row.state.live[0]).shared.tell_of_others(name)
        if shared not in known and not isnan(self.y):
            self.new_categories = [*(self.new_categories or ()), (name, shared, spelt)]
        categories.append(known.get(shared, spelt))
    for k in range(len(categories)):
        self.values[count + k] = 1
    self.names = names + categories
    return None
