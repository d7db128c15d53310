# The compiled base of the estimators.
#
# A call that raises changes nothing. Usually the engine sees to that by checking before it
# writes. Calls that add names or take several steps work on a copy of the memory instead,
# and keep it only if they succeed.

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


cdef inline int enter(Core core) except -1:
    if core.columns is None:
        raise RuntimeError("the model's __init__ has not run")
    return acquire(&core.lock)


cdef Backup branch(Core core, Columns columns):
    """Carry on in a copy that has these columns."""
    cdef Backup backup = Backup.__new__(Backup)
    backup.model, backup.memory, backup.columns = core.model, core.memory, core.columns
    core.memory = copy_model(&core.model, core.memory, columns.first + len(columns.names))
    core.columns = columns
    return backup


cdef void restore(Core core, Backup backup) noexcept:
    core.model, core.memory, core.columns = backup.model, backup.memory, backup.columns


cdef inline int forecast_row(Core core, x, t, Forecast *out) except -1:
    cdef double unseen, seconds = NO_TIME if t is None else as_seconds(t)
    if type(x) is not dict:
        x = plain_row(x)
    while True:
        enter(core)
        try:
            unseen = 0
            if read_dict(core.columns, <dict> x, core.model.row, &unseen) != UNREAD:
                return check(engine.forecast(&core.model, unseen, seconds, out))
        finally:
            release(&core.lock)
        x = plain_row(x)


cdef int learn_in_copy(Core core, dict x, double y, double w, double t) except -1:
    cdef double unseen = 0
    cdef Backup backup = branch(core, core.columns.including(x, core.max_features))
    try:
        read_dict(core.columns, x, core.model.row, &unseen)
        return check(engine.learn(&core.model, y, w, t))
    except BaseException:
        restore(core, backup)
        raise


cdef class Core:
    def __dealloc__(self):
        if self.lock.handover:
            PyThread_free_lock(self.lock.handover)

    cdef int step(self, list names, const double *values, double y, double t,
                  Forecast *out) except -1:
        """Forecast a row of acceptable values, then learn it unless `y` is NaN."""
        cdef double unseen = 0
        cdef Py_ssize_t k
        enter(self)
        try:
            reading = read_named(self.columns, names, values, self.model.row, &unseen)
            check(engine.forecast(&self.model, unseen, t, out))
            if isnan(y):
                return 0
            if reading == READ and not engine.needs_backup(&self.model, 1):
                return check(engine.learn(&self.model, y, 1, t))
            return learn_in_copy(self, {names[k]: values[k] for k in range(len(names))}, y, 1, t)
        finally:
            release(&self.lock)

    cdef double rows_learned(self) noexcept:
        return engine.rows(&self.model)

    def learn_one(self, x, y, w=1.0, t=None):
        """Learn one row. `w` counts rows, and `t` is the row's time, for `half_life`."""
        cdef double target = as_number(y, "the target y"), weight = as_weight(w, "the weight w")
        cdef double unseen = 0, seconds = NO_TIME if t is None else as_seconds(t)
        if type(x) is not dict:
            x = plain_row(x)
        while True:
            enter(self)
            try:
                reading = read_dict(self.columns, <dict> x, self.model.row, &unseen)
                if reading == READ and not engine.needs_backup(&self.model, weight):
                    check(engine.learn(&self.model, target, weight, seconds))
                    return
                if reading != UNREAD:
                    learn_in_copy(self, plain_row(x), target, weight, seconds)
                    return
            finally:
                release(&self.lock)
            x = plain_row(x)

    def predict_one(self, x, with_dist=False, t=None):
        """The expected target or, if `with_dist`, its `Predictive`."""
        cdef Forecast value
        cdef Predictive predictive
        forecast_row(self, x, t, &value)
        if not with_dist:
            return value.mean
        predictive = Predictive.__new__(Predictive)
        predictive.value = value
        return predictive

    def predict_dist_one(self, x, t=None):
        """The `Predictive` distribution of the target."""
        cdef Predictive predictive = Predictive.__new__(Predictive)
        forecast_row(self, x, t, &predictive.value)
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

        enter(self)
        try:
            if batch.y:
                backup = branch(self, self.columns.including(names, self.max_features))
            for k in range(batch.width):
                (<ptrdiff_t *> places.data)[k] = self.columns.index.get(names[k], -1)
            workspace = Memory(engine.workspace(&self.model))
            batch.workspace = workspace.data
            if batch.rows * (self.model.n * self.model.n + 100) < LONG_WORK:
                status = engine.run(&self.model, &batch)
            else:
                with nogil:
                    status = engine.run(&self.model, &batch)
            if status != BAD_VALUE:
                check(status)
            return -1 if status == OK else batch.failed_row
        finally:
            if status != OK and backup is not None:
                restore(self, backup)
            release(&self.lock)

    def _configure(self, str kind, Py_ssize_t max_features, bint intercept=True, bint flat=True,
                   bint robust=False, bint screened=True, double precision=1, double noise=0,
                   double forgetting=1, double half_life=0, double drift=0):
        """Become an empty model."""
        cdef Model model
        cdef Columns columns = Columns([], intercept)
        model.options = Options(
            engine.find_kind(kind.encode()), intercept, flat, robust, screened, precision, noise,
            forgetting, half_life, drift,
        )
        if model.options.kind < 0:
            raise ValueError(f"the kernel has no kind of model named {kind!r}")
        model.n = intercept
        cdef Memory memory = load_model(&model, None)
        acquire(&self.lock)
        self.model, self.memory, self.columns = model, memory, columns
        self.max_features = max_features
        release(&self.lock)

    def _names(self):
        """The features so far. No lock is needed: `Columns` are replaced, never extended."""
        return [] if self.columns is None else list(self.columns.names)

    def _bytes(self, Py_ssize_t features):
        """The memory that such a model takes with this many features."""
        return 8 * measure(resized(self, features)).size

    def _fields(self, Py_ssize_t features):
        """The name and length of each array that such a model stores, in order."""
        return field_sizes(resized(self, features))

    def _dump(self):
        """The feature names, and the stored arrays one after another."""
        enter(self)
        try:
            return list(self.columns.names), dump_model(self.model, self.memory)
        finally:
            release(&self.lock)

    def _load(self, list names, const double[::1] values):
        """Take over what `_dump` gave. With no values, the names start from their prior."""
        cdef Model model
        enter(self)
        try:
            columns = Columns([], self.columns.first).including(names, self.max_features)
            if len(columns.index) != len(names):
                raise ValueError("a feature name is repeated")
            model = resized(self, len(names))
            self.memory = load_model(&model, values)
            self.model, self.columns = model, columns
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

    def _describe(self):
        """The feature names, and the engine's summary."""
        cdef double[::1] values
        enter(self)
        try:
            values = np.empty(4 + 2 * self.model.n)
            if not engine.describe(&self.model, &values[0]):
                raise TypeError("this kind of model has no summary")
            return list(self.columns.names), values.base
        finally:
            release(&self.lock)


cdef Model resized(Core core, Py_ssize_t features) noexcept:
    """For measuring, or for moving into new memory."""
    cdef Model model = core.model
    model.n = model.options.intercept + features
    return model
