# The compiled base of the estimators.

cdef class Core:
    def __dealloc__(self):
        if self.lock.handover:
            PyThread_free_lock(self.lock.handover)

    cdef int step(self, list names, const double *values, double y, double t,
                  Prediction *out) except -1:
        """Forecast a row of acceptable values, then learn it unless `y` is NaN."""
        cdef double unseen = 0
        cdef Py_ssize_t k
        if self._labels is not None:
            raise ValueError("this model has named classes, and a monitor takes only a yes or no")
        enter(self)
        try:
            reading = read_named(self.columns, names, values, &self.model, &unseen)
            check(engine.forecast(&self.model, unseen, t, not isnan(y), out))
            if isnan(y):
                return 0
            if reading == READ and learn_in_place(self, y, 1, t):
                return 0
            x = {names[k]: values[k] for k in range(len(names))}
            return learn_widening(self, x, y, 1, t)
        finally:
            release(&self.lock)

    cdef double rows_learned(self) noexcept:
        return engine.rows(&self.model)

    def _run(self, list names, const double[:, :] x, const double[::1] y, const double[::1] w,
             const double[::1] t, double[:, ::1] forecasts, bint describing, bint skips_missing,
             bint is_unordered=False):
        """Forecast each row if there is room for it, then learn it if there is `y`.

        Returns the index of a row with an unacceptable value, or -1; and if `describing`, the
        model's feature names and its summary after each row.
        """
        cdef Batch batch
        cdef Backup backup
        cdef Status status = NO_ROOM
        cdef double[:, ::1] summaries = None
        point_at(&batch, x, y, w, t)
        batch.forecasts = NULL if forecasts is None else &forecasts[0, 0]
        batch.means_only = forecasts is not None and forecasts.shape[0] == 1
        cdef bint classifies = self.family == YES_OR_NO and self.model.options.targets
        if classifies and forecasts is not None and forecasts.shape[1] != self.model.options.targets:
            raise ValueError("there must be room for each class's probability")
        batch.skips_missing, batch.summaries = skips_missing and y is not None, NULL
        batch.is_unordered = is_unordered and y is not None and not batch.skips_missing
        cdef Memory places = Memory(batch.width)
        batch.columns = <ptrdiff_t *> places.data

        enter(self)
        try:
            columns = self.columns
            if y is not None and batch.rows:
                columns = columns.including(new_names(self, names))
            if describing:
                summaries = np.empty((batch.rows, FACTS + 2 * (columns.first + len(columns.names))))
                batch.summaries = &summaries[0, 0]
            room = engine.room_for(&self.model, &batch)
            while batch.rows and status == NO_ROOM:
                backup = None if y is None else switch_to_copy(self, columns, room)
                room, status = 2 * room, BAD_VALUE
                try:
                    outcome = run_batch(self, &batch, names, <Py_ssize_t *> places.data)
                    check_awaited(self)
                    status = outcome
                finally:
                    if status != OK and backup is not None:
                        restore(self, backup)
            if status == BAD_VALUE:
                return batch.failed_row, None
            if status == BAD_TARGET:
                check_learned(self, status, y[batch.failed_row], f"row {batch.failed_row}: ")
            check(status if batch.rows else OK)
            if y is not None and batch.rows:
                note_absences(self, set(names))
                if (room := engine.room_for(&self.model, NULL)) < self.model.options.room:
                    switch_to_copy(self, self.columns, room)
            return -1, (list(columns.names), summaries.base) if describing else None
        finally:
            release(&self.lock)

    def _configure(self, str kind, Py_ssize_t max_features, *, bint intercept=True, bint flat=True,
                   bint diffuse=False, bint shrinks=False, bint restrains=False,
                   bint precise=False, bint robust=False, bint screened=True, double precision=1,
                   double noise=0, double forgetting=1, double half_life=0, drift=0,
                   double drift_per=0, double window=0, double duration=0, Py_ssize_t delay=0,
                   Py_ssize_t targets=0, bint samples=False, bint notes_absence=False):
        """Become an empty model."""
        cdef Model model
        cdef Columns columns = Columns([], intercept)
        drifts = dict(drift) if isinstance(drift, dict) else None
        model.options = Options(
            engine.find_kind(kind.encode()), intercept, flat, diffuse, shrinks, restrains, precise,
            robust, screened, notes_absence, precision, noise, forgetting, half_life,
            drift if drifts is None else max(drifts.values(), default=0), drift_per,
            window, duration, delay, targets, LEAST_ROOM if window or duration or samples else 0,
        )
        if model.options.kind < 0:
            raise ValueError(f"the kernel has no kind of model named {kind!r}")
        model.n = intercept
        cdef Memory memory = load_model(&model, None)
        acquire(&self.lock)
        try:
            self.model, self.memory, self.columns = model, memory, columns
            self.max_features, self.drifts, self.read_version = max_features, drifts, 0
            self.family = engine.family(&model)
            self._labels = self.measured = None
            set_drifts(self)
        finally:
            release(&self.lock)

    def _keep(self, dict params):
        """As attributes. Through `vars`, they would stop Python from caching a method's lookup."""
        for name, value in params.items():
            PyObject_GenericSetAttr(self, name, value)

    def _configure_like(self, Core other):
        """For a new model, which `_load` must then give its memory."""
        self.model.options, self.columns = other.model.options, other.columns
        self.max_features, self.drifts = other.max_features, other.drifts
        self.family, self._labels = other.family, None

    def _copy_from(self, Core other):
        """Become a copy of the other's state, all at once."""
        cdef Model model
        enter(other)
        try:
            model = other.model
            memory = copy_model(&model, other.memory, model.n, model.options.room)
            acquire(&self.lock)
            self.model, self.memory, self.columns = model, memory, other.columns
            self._labels, self.measured, self.read_version = other._labels, None, 0
            release(&self.lock)
        finally:
            release(&other.lock)

    @property
    def _family(self):
        return ("numbers", "counts", "yes or no")[<int> self.family]

    def _names(self):
        """The features so far. The list is copied in one step, so no lock is needed."""
        return [] if self.columns is None else list(self.columns.names)

    def _names_unless_any(self, list names):
        """Its first few features, unless one of these is a feature."""
        enter(self)
        try:
            is_known = any([self.columns.column_of(name) >= 0 for name in names])
            return [] if is_known else self.columns.names[:3]
        finally:
            release(&self.lock)

    def _bytes(self, Py_ssize_t features):
        """The memory that such a model takes with this many features, and its window full."""
        cdef Py_ssize_t room = LEAST_ROOM
        while room < min(self.model.options.window, <double> MOST_ROOM):
            room *= 2
        return 8 * measure(resized(self, features, room)).size

    def _fields(self, Py_ssize_t features, Py_ssize_t room=0):
        """The name and length of each array that such a model stores, in order."""
        return field_sizes(resized(self, features, room))

    def _dump(self):
        """The feature names, the stored arrays one after another, and their `_fields`."""
        enter(self)
        try:
            values = dump_model(self.model, self.memory)
            return list(self.columns.names), values, field_sizes(self.model)
        finally:
            release(&self.lock)

    def _load(self, list names, const double[::1] values, Py_ssize_t room=0):
        """Take over what `_dump` gave. With no values, the names start from their prior."""
        cdef Model model
        enter(self)
        try:
            columns = Columns([], self.columns.first)
            columns = columns.including(columns.new_among(names, self.max_features, False))
            model = resized(self, len(names), room)
            self.memory = load_model(&model, values)
            self.model, self.columns, self.measured = model, columns, None
            set_drifts(self)
        finally:
            release(&self.lock)

    def _widen(self, list names):
        """Give these names columns, which start from their prior."""
        enter(self)
        try:
            columns = self.columns.including(new_names(self, names))
            switch_to_copy(self, columns, self.model.options.room)
        finally:
            release(&self.lock)

    def _fold(self, const double[:, ::1] rows, const double[::1] y, const double[::1] w):
        """Sweep pseudo-rows over all columns into the factor; weights may be negative."""
        cdef Py_ssize_t r
        address(y, rows.shape[0])
        address(w, rows.shape[0])
        enter(self)
        try:
            if rows.shape[1] != self.model.n:
                raise ValueError("pseudo-rows need the model's columns")
            for r in range(rows.shape[0]):
                memcpy(self.model.row, &rows[r, 0], self.model.n * sizeof(double))
                if not engine.fold(&self.model, y[r], w[r]):
                    raise TypeError("this kind of model takes no pseudo-rows")
        finally:
            release(&self.lock)

    def _absorb(self, list names, list factors):
        """Take in rows by their factors, whose columns are the intercept and then these names."""
        cdef Batch batch
        cdef Py_ssize_t k, first = self.model.options.intercept
        cdef Memory places = Memory(first + len(names))
        batch.columns = <ptrdiff_t *> places.data
        enter(self)
        backup = None
        try:
            backup = switch_to_copy(self, self.columns.including(new_names(self, names)), 0)
            for k, name in enumerate(names, first):
                (<ptrdiff_t *> places.data)[k] = self.columns.column_of(name)
            for factor in factors:
                y, w = np.ascontiguousarray(factor.target), np.ascontiguousarray(factor.diagonal)
                point_at(&batch, factor.upper, y, w, None)
                totals = Totals(factor.rows, factor.residual, factor.log_weights)
                fits = batch.width == first + len(names)
                if not fits or not engine.absorb(&self.model, &batch, totals):
                    raise TypeError("this model cannot take in that factor")
            note_absences(self, set(names))
            backup = None
        finally:
            if backup is not None:
                restore(self, backup)
            release(&self.lock)

    def _draw(self, Py_ssize_t count, rng):
        """Draws of the coefficients, one to a row; or None if the engine cannot make them."""
        cdef Prediction noise
        cdef Py_buffer view
        cdef Py_ssize_t r
        cdef double deviation
        enter(self)
        try:
            if not engine.prepare_draws(&self.model, &noise):
                return None
            if noise.df == INFINITY:
                squares = None
            else:  # one number is much quicker to draw than an array of one
                df = noise.df
                squares = [rng.chisquare(df)] if count == 1 else rng.chisquare(df, count)
            draws = rng.standard_normal((count, self.model.n))
            PyObject_GetBuffer(draws, &view, PyBUF_WRITABLE)
            try:
                for r in range(view.len // (8 * self.model.n)):
                    deviation = sqrt(
                        noise.noise * (1 if squares is None else noise.df / <double> squares[r])
                    )
                    engine.draw(&self.model, deviation, <double *> view.buf + r * self.model.n)
            finally:
                PyBuffer_Release(&view)
            return draws
        finally:
            release(&self.lock)

    def _forecast_as_given(self, x, double w, t):
        """The mean, noise, leverage and df, with 0 for each name that the row lacks."""
        cdef Prediction out
        forecast_as_given(self, x, w, NO_TIME if t is None else t, &out, NULL)
        return out.mean, out.noise, out.leverage, out.df

    def _classify(self, x):
        """For a model of several classes: their probabilities, and the measurements that the row
        lacks, which those take as 0."""
        cdef Py_ssize_t k, count = self.model.options.targets
        cdef Memory found = Memory(MOST_TARGETS)  # another thread may be adding a class
        absent = forecast_as_given(self, x, 0, NO_TIME, NULL, found.data)
        unknown = absent and unknown_among(self, absent, (<object> self)._measured)
        return [found.data[k] for k in range(count)], unknown

    def _learn_class(self, x, double number, double w):
        learn_row(self, x, number, w, NO_TIME)

    def _revise(self):
        """Fit the sample again, after it has been changed."""
        enter(self)
        try:
            engine.revise(&self.model)
        finally:
            release(&self.lock)

    def _complete(self):
        """The features that every learned row has had."""
        cdef Py_ssize_t j, first = self.columns.first
        columns = range(first, min(self.model.n, self.model.noted))
        return [self.columns.names[j - first] for j in columns if self.model.complete[j]]

    def _note_absences(self, present):
        """As if it had learned a row with only these of its features."""
        enter(self)
        try:
            note_absences(self, set(present).intersection(self.columns.names))
        finally:
            release(&self.lock)

    def _describe(self):
        """The feature names, and the engine's summary."""
        cdef double[::1] values
        enter(self)
        try:
            values = np.empty(FACTS + 2 * self.model.n)
            workspace = Memory(engine.workspace(&self.model, True))
            if not engine.describe(&self.model, &values[0], workspace.data):
                raise TypeError("this kind of model has no summary")
            return list(self.columns.names), values.base
        finally:
            release(&self.lock)
