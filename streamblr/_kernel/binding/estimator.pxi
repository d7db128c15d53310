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


cdef Backup branch(Core core, Columns columns, Py_ssize_t room):
    """Carry on in a copy that has these columns, and this room for a window's rows."""
    cdef Backup backup = Backup.__new__(Backup)
    backup.model, backup.memory, backup.columns = core.model, core.memory, core.columns
    if room > WINDOW_MOST_ROOM:
        raise ValueError(f"a window holds at most {WINDOW_MOST_ROOM:,} rows")
    core.memory = copy_model(&core.model, core.memory, columns.first + len(columns.names), room)
    core.columns = columns
    if columns is not backup.columns:
        set_drifts(core)
    return backup


cdef int set_drifts(Core core) except -1:
    if core.drifts is not None:
        for column, name in enumerate(["intercept"] * core.columns.first + core.columns.names):
            engine.set_drift(&core.model, column, core.drifts.get(name, 0.0))
    return 0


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
                return check(engine.forecast(&core.model, unseen, seconds, False, out))
        finally:
            release(&core.lock)
        x = plain_row(x)


cdef int learn_in_copy(Core core, dict x, double y, double w, double t) except -1:
    cdef double unseen = 0
    cdef Columns columns = core.columns.including(x, core.max_features)
    cdef Py_ssize_t room = core.model.options.room
    cdef Status status = NO_ROOM
    while status == NO_ROOM:
        backup, room, status = branch(core, columns, room), 2 * room, BAD_VALUE
        try:
            read_dict(core.columns, x, core.model.row, &unseen)
            status = engine.learn(&core.model, y, w, t)
        finally:
            if status != OK:
                restore(core, backup)
    return check(status)


cdef inline bint learn_in_place(Core core, double y, double w, double t) except -1:
    """Learn the row that has been read, unless that takes a copy."""
    if engine.needs_backup(&core.model, w):
        return False
    cdef Status status = engine.learn(&core.model, y, w, t)
    return status != NO_ROOM and check(status) == 0


cdef Status run_batch(Core core, Batch *batch, list names, Py_ssize_t *places) except *:
    cdef Py_ssize_t k
    for k in range(batch.width):
        places[k] = core.columns.index.get(names[k], -1)
    cdef Memory workspace = Memory(engine.workspace(&core.model, batch.summaries != NULL))
    batch.workspace = workspace.data
    if batch.rows * (core.model.n * core.model.n + 100) < LONG_WORK:
        return engine.run(&core.model, batch)
    with nogil:
        return engine.run(&core.model, batch)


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
            check(engine.forecast(&self.model, unseen, t, not isnan(y), out))
            if isnan(y):
                return 0
            if reading == READ and learn_in_place(self, y, 1, t):
                return 0
            return learn_in_copy(self, {names[k]: values[k] for k in range(len(names))}, y, 1, t)
        finally:
            release(&self.lock)

    cdef double rows_learned(self) noexcept:
        return engine.rows(&self.model)

    def learn_one(self, x, y, w=1.0, t=None):
        """Learn one row. `w` is its weight, and `t` its time."""
        cdef double target = as_number(y, "the target y"), weight = as_weight(w, "the weight w")
        cdef double unseen = 0, seconds = NO_TIME if t is None else as_seconds(t)
        if type(x) is not dict:
            x = plain_row(x)
        while True:
            enter(self)
            try:
                reading = read_dict(self.columns, <dict> x, self.model.row, &unseen)
                if reading == READ and learn_in_place(self, target, weight, seconds):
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
             const double[::1] t, double[:, ::1] forecasts, bint describing, bint skips_missing):
        """Forecast each row if there is room for it, then learn it if there is `y`.

        Returns the index of a row with an unacceptable value, or -1; and if `describing`, the
        model's feature names and its summary after each row.
        """
        cdef Batch batch
        cdef Backup backup
        cdef Status status = NO_ROOM
        cdef double[:, ::1] summaries = None
        batch.rows, batch.width = x.shape[0], x.shape[1]
        batch.y = address(y, batch.rows)
        batch.w = address(w, batch.rows)
        batch.t = address(t, batch.rows)
        batch.forecasts = NULL if forecasts is None else &forecasts[0, 0]
        batch.means_only = forecasts is not None and forecasts.shape[0] == 1
        batch.skips_missing, batch.summaries = skips_missing and y is not None, NULL
        batch.x = &x[0, 0]
        batch.row_stride, batch.column_stride = x.strides[0] // 8, x.strides[1] // 8
        cdef Memory places = Memory(batch.width)
        batch.columns = <ptrdiff_t *> places.data

        enter(self)
        try:
            columns, room = self.columns, self.model.options.room
            if y is not None and batch.rows:
                columns = columns.including(names, self.max_features)
            if describing:
                summaries = np.empty((batch.rows, FACTS + 2 * (columns.first + len(columns.names))))
                batch.summaries = &summaries[0, 0]
            while batch.rows and status == NO_ROOM:
                backup = None if y is None else branch(self, columns, room)
                room, status = 2 * room, BAD_VALUE
                try:
                    status = run_batch(self, &batch, names, <Py_ssize_t *> places.data)
                finally:
                    if status != OK and backup is not None:
                        restore(self, backup)
            if status == BAD_VALUE:
                return batch.failed_row, None
            check(status if batch.rows else OK)
            return -1, (list(columns.names), summaries.base) if describing else None
        finally:
            release(&self.lock)

    def _configure(self, str kind, Py_ssize_t max_features, *, bint intercept=True, bint flat=True,
                   bint diffuse=False, bint precise=False, bint robust=False, bint screened=True,
                   double precision=1, double noise=0, double forgetting=1, double half_life=0,
                   drift=0, double drift_per=0, double window=0, double duration=0,
                   Py_ssize_t delay=0):
        """Become an empty model."""
        cdef Model model
        cdef Columns columns = Columns([], intercept)
        drifts = dict(drift) if isinstance(drift, dict) else None
        model.options = Options(
            engine.find_kind(kind.encode()), intercept, flat, diffuse, precise, robust, screened,
            precision, noise, forgetting, half_life,
            drift if drifts is None else max(drifts.values(), default=0), drift_per,
            window, duration, delay, WINDOW_LEAST_ROOM if window or duration else 0,
        )
        if model.options.kind < 0:
            raise ValueError(f"the kernel has no kind of model named {kind!r}")
        model.n = intercept
        cdef Memory memory = load_model(&model, None)
        acquire(&self.lock)
        try:
            self.model, self.memory, self.columns = model, memory, columns
            self.max_features, self.drifts = max_features, drifts
            set_drifts(self)
        finally:
            release(&self.lock)

    def _configure_like(self, Core other):
        """For a new model, which `_load` must then give its memory."""
        self.model.options, self.columns = other.model.options, other.columns
        self.max_features, self.drifts = other.max_features, other.drifts

    def _names(self):
        """The features so far. No lock is needed: `Columns` are replaced, never extended."""
        return [] if self.columns is None else list(self.columns.names)

    def _bytes(self, Py_ssize_t features):
        """The memory that such a model takes with this many features, and its window full."""
        cdef Py_ssize_t room = WINDOW_LEAST_ROOM
        while room < min(self.model.options.window, <double> WINDOW_MOST_ROOM):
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
            columns = Columns([], self.columns.first).including(names, self.max_features)
            if len(columns.index) != len(names):
                raise ValueError("a feature name is repeated")
            model = resized(self, len(names), room)
            self.memory = load_model(&model, values)
            self.model, self.columns = model, columns
            set_drifts(self)
        finally:
            release(&self.lock)

    def _widen(self, list names):
        """Give these names columns, which start from their prior."""
        enter(self)
        try:
            branch(self, self.columns.including(names, self.max_features), self.model.options.room)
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
            values = np.empty(FACTS + 2 * self.model.n)
            workspace = Memory(engine.workspace(&self.model, True))
            if not engine.describe(&self.model, &values[0], workspace.data):
                raise TypeError("this kind of model has no summary")
            return list(self.columns.names), values.base
        finally:
            release(&self.lock)


cdef Model resized(Core core, Py_ssize_t features, Py_ssize_t room) except *:
    """For measuring, or for moving into new memory. A `room` of 0 leaves that as it is."""
    cdef Model model = core.model
    model.n = model.options.intercept + features
    if room and model.options.room:
        if room & (room - 1) or not WINDOW_LEAST_ROOM <= room <= WINDOW_MOST_ROOM:
            raise ValueError("its window has no possible size")
        model.options.room = room
    return model
