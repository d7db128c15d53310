# The compiled base of both estimators.
#
# A call that raises changes nothing. Usually the engine sees to that by checking before it
# writes. Calls that add names or take several steps work on a copy of the memory instead,
# and keep it only if they succeed.

cdef dict KINDS = {"factored": FACTORED, "sherman-morrison": DENSE, "adaptive": ADAPTIVE}

cdef enum:
    # Arithmetic in a batch worth letting other threads run for.
    LONG_WORK = 20000


@cython.final
cdef class Backup:
    cdef Model model
    cdef Memory memory
    cdef Columns columns


cdef const double *address(const double[::1] values, Py_ssize_t rows) except? NULL:
    if values is None:
        return NULL
    if values.shape[0] != rows:
        raise ValueError(f"X has {rows} rows, but y, w or t has {values.shape[0]}")
    return &values[0]


cdef class Core:
    cdef Model model
    cdef Memory memory
    cdef Columns columns
    cdef Py_ssize_t max_features
    # Guarded by the GIL. `user` is the thread inside the model, or 0.
    cdef unsigned long user
    cdef int waiting
    # Of the dict that the last call forecast, while the model's row still holds its values.
    cdef uint64_t stamp, previous_stamp

    cdef inline int enter(self) except -1:
        if self.user or self.columns is None:
            self.wait()
        self.user = PyThread_get_thread_ident()
        self.previous_stamp, self.stamp = self.stamp, 0
        return 0

    cdef int wait(self) except -1:
        if self.columns is None:
            raise RuntimeError("the model's __init__ has not run")
        if self.user == <unsigned long> PyThread_get_thread_ident():
            raise RuntimeError("the model was called from inside one of its own calls")
        self.waiting += 1
        try:
            while self.user:
                time.sleep(5e-5)
        finally:
            self.waiting -= 1
        return 0

    cdef Backup branch(self, Columns columns):
        """Carry on in a copy that has these columns."""
        cdef Backup backup = Backup.__new__(Backup)
        backup.model, backup.memory, backup.columns = self.model, self.memory, self.columns
        self.memory = copy_model(&self.model, self.memory, columns.first + len(columns.names))
        self.columns = columns
        return backup

    cdef void restore(self, Backup backup) noexcept:
        self.model, self.memory, self.columns = backup.model, backup.memory, backup.columns

    cdef inline int forecast(self, x, t, Forecast *out) except -1:
        cdef double unseen, seconds = NO_TIME if t is None else as_seconds(t)
        cdef uint64_t stamp
        cdef int reading
        cdef Status status
        if type(x) is not dict:
            x = plain_row(x)
        while True:
            self.enter()
            try:
                unseen = 0
                stamp = dict_stamp(x)
                reading = self.columns.read(<dict> x, self.model.row, &unseen)
                if reading != UNREAD:
                    self.stamp = stamp if reading == READ else 0
                    status = engine.forecast(&self.model, unseen, seconds, out)
                    return 0 if status == OK else fail(status)
            finally:
                self.user = 0
            x = plain_row(x)

    cdef int learn_in_copy(self, dict x, double y, double w, double t) except -1:
        cdef double unseen = 0
        cdef Status status
        x = plain_row(x)
        cdef Backup backup = self.branch(self.columns.including(x, self.max_features))
        try:
            self.columns.read(x, self.model.row, &unseen)
            status = engine.learn(&self.model, y, w, t)
            return 0 if status == OK else fail(status)
        except BaseException:
            self.restore(backup)
            raise

    def learn_one(self, x, y, w=1.0, t=None):
        """Learn one row. `w` counts rows, and `t` is the row's time, for `half_life`."""
        cdef double target = as_number(y, "the target y"), weight = as_weight(w, "the weight w")
        cdef double unseen = 0, seconds = NO_TIME if t is None else as_seconds(t)
        cdef int reading
        cdef Status status
        if type(x) is not dict:
            x = plain_row(x)
        while True:
            self.enter()
            try:
                if self.previous_stamp and self.previous_stamp == dict_stamp(x):
                    reading = READ
                else:
                    reading = self.columns.read(<dict> x, self.model.row, &unseen)
                if reading == READ and not engine.needs_backup(&self.model, weight):
                    status = engine.learn(&self.model, target, weight, seconds)
                    if status != OK:
                        fail(status)
                    return
                if reading != UNREAD:
                    self.learn_in_copy(<dict> x, target, weight, seconds)
                    return
            finally:
                self.user = 0
            x = plain_row(x)

    def predict_one(self, x, with_dist=False, t=None):
        """The expected target or, if `with_dist`, its `Predictive`."""
        cdef Forecast value
        cdef Predictive predictive
        self.forecast(x, t, &value)
        if not with_dist:
            return value.mean
        predictive = Predictive.__new__(Predictive)
        predictive.value = value
        return predictive

    def predict_dist_one(self, x, t=None):
        """The `Predictive` distribution of the target."""
        cdef Predictive predictive = Predictive.__new__(Predictive)
        self.forecast(x, t, &predictive.value)
        return predictive

    def _run(self, list names, const double[:, :] x, const double[::1] y, const double[::1] w,
             const double[::1] t, double[:, ::1] forecasts):
        """Forecast each row if there is room for it, then learn it if there is `y`.

        Returns the index of a row with an unacceptable value, or -1.
        """
        cdef Batch batch
        cdef Backup backup = None
        cdef Status status = BAD_VALUE
        cdef Py_ssize_t k
        batch.rows, batch.width = x.shape[0], x.shape[1]
        batch.y = address(y, batch.rows)
        batch.w = address(w, batch.rows)
        batch.t = address(t, batch.rows)
        batch.forecasts = NULL if forecasts is None else &forecasts[0, 0]
        batch.means_only = forecasts is not None and forecasts.shape[0] == 1
        if batch.rows == 0:
            return -1
        batch.x = &x[0, 0]
        batch.row_stride, batch.column_stride = x.strides[0] // 8, x.strides[1] // 8
        cdef Memory places = Memory(batch.width), workspace
        batch.columns = <ptrdiff_t *> places.data

        if self.waiting:  # or a thread that loops over batches would starve the others
            time.sleep(2e-4)
        self.enter()
        try:
            if batch.y:
                backup = self.branch(self.columns.including(names, self.max_features))
            for k in range(batch.width):
                (<ptrdiff_t *> places.data)[k] = self.columns.index.get(names[k], -1)
            workspace = Memory(engine.workspace(&self.model))
            batch.workspace = workspace.data
            if batch.rows * (self.model.n * self.model.n + 100) < LONG_WORK:
                status = engine.run(&self.model, &batch)
            else:
                with nogil:
                    status = engine.run(&self.model, &batch)
            if status != OK and status != BAD_VALUE:
                fail(status)
            return -1 if status == OK else batch.failed_row
        finally:
            if status != OK and backup is not None:
                self.restore(backup)
            self.user = 0

    def _configure(self, kind, Py_ssize_t max_features, bint intercept=True, bint flat=True,
                   bint robust=False, bint screened=True, double precision=1, double noise=0,
                   double forgetting=1, double half_life=0, double drift=0):
        """Become an empty model."""
        cdef Model model
        cdef Layout layout
        cdef Columns columns = Columns([], intercept)
        model.options = Options(
            KINDS[kind], intercept, flat, robust, screened, precision, noise, forgetting,
            half_life, drift,
        )
        model.n = intercept
        cdef Memory memory = move_in(&model, &layout)
        engine.start(&model)
        engine.open(&model, 0)
        if self.user:
            self.wait()
        self.model, self.memory, self.columns = model, memory, columns
        self.max_features, self.stamp = max_features, 0

    def _names(self):
        """The features so far. No lock is needed: `Columns` are replaced, never extended."""
        return [] if self.columns is None else list(self.columns.names)

    def _dump(self):
        """The feature names, the learned values, and each field's name and share of them."""
        cdef Layout layout
        cdef double[::1] values
        self.enter()
        try:
            layout = measure(self.model)
            layout.memory = self.memory.data
            values = np.empty(transfer(&layout, NULL, False))
            transfer(&layout, &values[0], False)
            return list(self.columns.names), values.base, field_sizes(&layout)
        finally:
            self.user = 0

    def _load(self, list names, const double[::1] values):
        """Take over what `_dump` gave. With no values, the names start from their prior."""
        cdef Model model
        cdef Layout layout
        cdef Columns columns
        cdef Memory memory
        self.enter()
        try:
            columns = Columns([], self.columns.first).including(names, self.max_features)
            if len(columns.index) != len(names):
                raise ValueError("a feature name is repeated")
            model = self.model
            model.n = columns.first + len(names)
            layout = measure(model)
            if values is not None and <size_t> values.shape[0] != transfer(&layout, NULL, True):
                raise ValueError("the number of values does not fit the features")
            memory = move_in(&model, &layout)
            if values is None:
                engine.start(&model)
                engine.open(&model, 0)
            else:
                transfer(&layout, <double *> &values[0], True)
                if not np.isfinite(values).all() or not engine.sound(&model):
                    raise ValueError("it holds values that no model can have")
            self.model, self.memory, self.columns = model, memory, columns
        finally:
            self.user = 0

    def _fold(self, const double[:, ::1] rows, const double[::1] y, const double[::1] w):
        """Sweep pseudo-rows over all columns into the factor; weights may be negative."""
        cdef Py_ssize_t r
        address(y, rows.shape[0])
        address(w, rows.shape[0])
        self.enter()
        try:
            if self.model.options.kind != FACTORED or rows.shape[1] != self.model.n:
                raise ValueError("pseudo-rows need a factored model with the same columns")
            for r in range(rows.shape[0]):
                memcpy(self.model.row, &rows[r, 0], self.model.n * sizeof(double))
                engine.fold(&self.model, y[r], w[r])
        finally:
            self.user = 0

    def _describe(self):
        """The adaptive model's feature names, and the engine's summary."""
        cdef double[::1] values
        self.enter()
        try:
            if self.model.options.kind != ADAPTIVE:
                raise TypeError("only the adaptive model describes itself")
            values = np.empty(4 + 2 * self.model.n)
            engine.describe(&self.model, &values[0])
            return list(self.columns.names), values.base
        finally:
            self.user = 0


cdef dict field_sizes(Layout *layout):
    return {
        layout.fields[k].name.decode(): engine.transfer(&layout.fields[k], NULL, NULL, False)
        for k in range(layout.count)
    }
