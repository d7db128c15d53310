# Rows with several targets.

cdef enum:
    MOST_TARGETS = 1024


@cython.final
cdef class Group(Core):
    """The targets that have come in just the same rows, and so share a factor."""

    cdef readonly tuple places  # of its targets, among all of them
    cdef Memory work  # a Prediction for each; or their values, and then their errors
    cdef const Py_ssize_t *indices
    cdef Memory held

    def __init__(self, places, double forgetting, Py_ssize_t max_features):
        self.places = tuple(places)
        self.work, self.held = Memory(4 * len(places)), Memory(len(places))
        for k, place in enumerate(places):
            (<Py_ssize_t *> self.held.data)[k] = place
        self.indices = <Py_ssize_t *> self.held.data
        self._configure("targets", max_features, diffuse=True, shrinks=True, screened=False,
                        precision=1e-6, forgetting=forgetting, targets=len(places),
                        notes_absence=True)

    cdef int solve(self, x, const double *values, Prediction *out) except -1:
        """A dict, or a list of names with their values. Returns how it was read."""
        cdef double unseen = 0
        cdef int reading = READ
        if type(x) is list:
            reading = read_named(self.columns, <list> x, values, &self.model, &unseen)
        elif not read_usual_row(self, x):
            reading = read_dict(self.columns, <dict> x, &self.model, &unseen)
        if reading != UNREAD:
            check(engine.forecast_targets(&self.model, unseen, out))
        return reading


cdef class TargetsCore:
    """Groups of targets, and the products of every two targets' errors."""

    cdef list groups, names
    cdef dict places
    cdef Lock lock
    # For each pair, over the rows that had both: the errors' products, and the first one's squares.
    cdef double[:, :, ::1] sums
    cdef Memory work  # for each target its value, its error, and whether the row has it

    def __dealloc__(self):
        if self.lock.handover:
            PyThread_free_lock(self.lock.handover)

    def _take(self, list names, list groups, double[:, :, ::1] sums):
        if sorted([place for group in groups for place in (<Group?> group).places]) != list(
            range(len(names))
        ) or (sums.shape[0], sums.shape[1], sums.shape[2]) != (2, len(names), len(names)):
            raise ValueError("its groups do not fit its targets")
        self.names, self.groups, self.sums = names, groups, sums
        self.places, self.work = {name: k for k, name in enumerate(names)}, Memory(4 * len(names))

    def _parts(self):
        """What `_take` takes, as it is: for use within `_locked`."""
        return self.names, self.groups, np.asarray(self.sums)

    def _locked(self, work):
        self.enter()
        try:
            return work()
        finally:
            release(&self.lock)

    cdef inline int enter(self) except -1:
        if self.groups is None:
            raise RuntimeError("the model's __init__ has not run")
        return acquire(&self.lock)

    cdef int forecast(self, x) except -1:
        """Into each group's `work`. Returns whether the row lacks a measurement."""
        cdef Group group
        cdef bint lacks_some = False
        x = x if type(x) is dict else plain_row(x)
        for group in self.groups:
            reading = group.solve(x, NULL, <Prediction *> group.work.data)
            if reading == UNREAD:
                x = plain_row(x)
                reading = group.solve(x, NULL, <Prediction *> group.work.data)
            if (absent := absent_names(group, <dict> x, reading)) is not None:
                find_measured = partial((<object> self)._measured_by, group)
                lacks_some |= bool(unknown_among(group, absent, find_measured))
        return lacks_some

    @cython.binding(True)  # so that a pipeline can be copied: see `method_of`
    def predict_one(self, x):
        """Each target's expected value."""
        cdef Group group
        cdef Py_ssize_t k
        self.enter()
        try:
            lacks_some = self.forecast(x)
            means = PyDict_Copy(self.places)
            for group in self.groups:
                for k in range(group.model.options.targets):
                    means[self.names[group.indices[k]]] = (<Prediction *> group.work.data)[k].mean
        finally:
            release(&self.lock)
        if lacks_some:
            return {name: model.predict_one(x) for name, model in self._singles().items()}
        return means

    def _forecast(self, x):
        """The targets' places, each one's Prediction end to end, a copy of the sums, and whether
        the row lacks a measurement."""
        cdef Group group
        cdef Py_ssize_t k, count
        self.enter()
        try:
            lacks_some = self.forecast(x)
            count = len(self.names)
            for group in self.groups:
                for k in range(group.model.options.targets):
                    (<Prediction *> self.work.data)[group.indices[k]] = (
                        <Prediction *> group.work.data
                    )[k]
            forecasts = (<char *> self.work.data)[:count * sizeof(Prediction)]
            sums = (<char *> &self.sums[0, 0, 0])[:16 * count * count]
            return self.places, forecasts, sums, lacks_some
        finally:
            release(&self.lock)

    @cython.binding(True)
    def learn_one(self, x, y, w=1.0):
        """Learn one row. `y` maps targets to their values, and may lack some."""
        cdef double weight = as_weight(w, "the weight w")
        self.enter()
        try:
            if not (weight == 1 and type(y) is dict and self.learn_usual(x, y)):
                self.learn_any(plain_row(x), present_targets(y), weight)
        finally:
            release(&self.lock)

    cdef bint read_targets(self, dict y) except -1:
        """Returns whether all are floats of known targets."""
        cdef Py_ssize_t cursor = 0, position = 0, place, count = len(self.names)
        cdef double *values = self.work.data
        cdef double *present = <double *> memset(values + 2 * count, 0, count * sizeof(double))
        cdef PyObject *name
        cdef PyObject *item
        while PyDict_Next(y, &cursor, &name, &item):
            if not (PyFloat_Check(<object> item) and fabs(float_value(<object> item)) <= LARGEST):
                return False
            value, place = float_value(<object> item), position
            if position >= count or name != PyList_GET_ITEM(self.names, position):
                place = self.places.get(<object> name, -1)
            if place < 0:
                return False
            values[place], present[place], position = value, 1, position + 1
        return True

    cdef bint learn_read(self, x, const double *features, double weight) except -1:
        """The targets that have been read, with a dict, or with names and their `features`. If
        that needs new columns or new groups, nothing changes."""
        cdef Py_ssize_t a, k, count = len(self.names)
        cdef double *values = self.work.data
        cdef double *errors = <double *> memset(values + count, 0, count * sizeof(double))
        cdef double *present = errors + count
        cdef double kept = 1, left
        cdef Group group
        for group in self.groups:
            for k in range(group.model.options.targets):
                if present[group.indices[k]] != present[group.indices[0]]:
                    return False
            if not present[group.indices[0]]:
                continue
            if group.solve(x, features, NULL) != READ or absent_names(group, x, READ) is not None:
                return False
        for group in self.groups:
            if not present[group.indices[0]]:
                continue
            for k in range(group.model.options.targets):
                group.work.data[k] = values[group.indices[k]]
            left = engine.learn_targets(&group.model, group.work.data, weight, group.work.data)
            kept = min(kept, left)
            for k in range(group.model.options.targets):
                errors[group.indices[k]] = group.work.data[k]
        for a in range(count):
            if present[a]:
                add_pairs(&self.sums[0, a, 0], &self.sums[1, a, 0], errors, present, a, count, kept)
        return True

    cdef inline bint learn_usual(self, x, dict y, double weight=1) except -1:
        return type(x) is dict and self.read_targets(y) and self.learn_read(x, NULL, weight)

    def _learn_usual_rows(self, list features, const double[:, ::1] x, list targets,
                          const double[:, ::1] y, const double[::1] w, Py_ssize_t first):
        """For a model that no other thread has. Returns the first row that needs `learn_one`."""
        cdef Py_ssize_t r, k, count = len(self.names)
        cdef const Py_ssize_t[::1] places = np.array(
            [self.places.get(name, -1) for name in targets], np.intp
        )
        cdef double *present = self.work.data + 2 * count
        cdef double most
        for r in range(first, x.shape[0]):
            memset(present, 0, count * sizeof(double))
            most = LARGEST / sqrt(max(w[r], 1))
            for k in range(x.shape[1]):
                if not fabs(x[r, k]) <= most:
                    return r
            for k in range(y.shape[1]):
                if isnan(y[r, k]):
                    continue
                if places[k] < 0 or fabs(y[r, k]) > most:
                    return r
                self.work.data[places[k]], present[places[k]] = y[r, k], 1
            if not (1e-300 < w[r] <= LARGEST and self.learn_read(features, &x[r, 0], w[r])):
                return r
        return x.shape[0]

    cdef int learn_any(self, dict x, dict y, double weight) except -1:
        cdef Group group
        if weight * np.square([1.0] + list(x.values()) + list(y.values())).max() > LARGEST**2:
            fail(TOO_LARGE)
        if weight < 1e-300 or not y or self.learn_usual(x, y, weight):
            return 0
        before = self._parts()
        if len(self.places.keys() | y.keys()) > MOST_TARGETS:
            raise ValueError(f"a model has at most {MOST_TARGETS:,} targets")
        self._take(*self._regrouped(list(x), list(y)))
        try:
            for group in self.groups:
                if self.names[group.indices[0]] in y:
                    x, y, weight = self.as_learned(group, x, y, weight)
            if weight:
                self.learn_usual(x, y, weight)
        except BaseException:
            self._take(*before)
            raise
        return 0

    cdef tuple as_learned(self, Group group, dict x, dict y, double weight):
        """The row with its dropouts filled in. The group notes what else it lacks."""
        absent = absent_names(group, x, READ)
        find_measured = partial((<object> self)._measured_by, group)
        if unknown := absent and unknown_among(group, absent, find_measured):
            names = [self.names[place] for place in group.places]
            given = x, [y[name] for name in names], weight, dropout_odds(group, unknown)
            x, targets, weight, evidence = (<object> self)._as_learned(group, unknown, given)
            y = y | dict(zip(names, targets))
            add_dropout_odds(group, unknown, evidence)
        note_absences(group, x)
        return x, y, weight


cdef inline void add_pairs(double *products, double *squares, const double *errors,
                           const double *present, Py_ssize_t a, Py_ssize_t count,
                           double kept) noexcept:
    cdef Py_ssize_t b
    cdef double error = errors[a], share
    for b in range(count):
        share = 1 + present[b] * (kept - 1)
        products[b] = share * products[b] + error * errors[b]
        squares[b] = share * squares[b] + error * error * present[b]


cdef dict present_targets(y):
    """As floats. One that is None or NaN is missing."""
    if not hasattr(y, "items"):
        raise TypeError(f"y maps the targets' names to numbers; got {type(y).__name__}")
    return {
        name: as_number(value, f"the target {name!r}")
        for name, value in list(y.items())
        if value is not None and not (isinstance(value, (float, np.floating)) and value != value)
    }
