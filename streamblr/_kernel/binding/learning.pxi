# Rows and batches through a model.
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


cdef inline int forecast_row(Core core, x, double t, Forecast *out) except -1:
    if read_usual_row(core, x):
        return check(engine.forecast(&core.model, 0, t, False, out))
    return forecast_any_row(core, x, t, out)


cdef inline int learn_row(Core core, x, double y, double w, double t) except -1:
    if read_usual_row(core, x) and learn_in_place(core, y, w, t):
        return 0
    return learn_any_row(core, x, y, w, t)


cdef int forecast_any_row(Core core, x, double t, Forecast *out) except -1:
    cdef double unseen
    if type(x) is not dict:
        x = plain_row(x)
    while True:
        enter(core)
        try:
            unseen = 0
            if core.model.columns:
                core.columns.fetch_ahead(<dict> x, core.model.lines)
                core.fetched = <void *> x
            if read_dict(core.columns, <dict> x, &core.model, &unseen) != UNREAD:
                return check(engine.forecast(&core.model, unseen, t, False, out))
        finally:
            release(&core.lock)
        x = plain_row(x)


cdef int learn_any_row(Core core, x, double y, double w, double t) except -1:
    cdef double unseen = 0
    if type(x) is not dict:
        x = plain_row(x)
    while True:
        enter(core)
        try:
            if core.model.columns and core.fetched != <void *> x:
                core.columns.fetch_ahead(<dict> x, core.model.lines)
            core.fetched = NULL
            reading = read_dict(core.columns, <dict> x, &core.model, &unseen)
            if reading == READ and learn_in_place(core, y, w, t):
                return 0
            if reading != UNREAD:
                return learn_widening(core, PyDict_Copy(x), y, w, t)
        finally:
            release(&core.lock)
        x = plain_row(x)


cdef list new_names(Core core, names):
    return core.columns.new_among(names, core.max_features, core.model.columns != NULL)


cdef int learn_widening(Core core, dict x, double y, double w, double t) except -1:
    """A row that no other code can change, whatever it needs."""
    cdef list new = new_names(core, x)
    if core.model.columns:
        return learn_growing(core, new, x, y, w, t)
    return learn_in_copy(core, core.columns.including(new), x, y, w, t)


cdef int learn_growing(Core core, list new, dict x, double y, double w, double t) except -1:
    """For a sparse model, whose memory mostly has room for the new names."""
    cdef double unseen = 0
    cdef Model before = core.model
    cdef Memory memory = core.memory
    cdef Py_ssize_t n = before.n + len(new)
    cdef Status status = BAD_VALUE
    try:
        core.columns.extend(new)
        if len(x) > core.columns.recent_count:
            core.columns.expect(len(x))
        if n > sparse_room(before.n):
            core.memory = copy_model(&core.model, memory, n, 0)
        else:
            core.model.n = n
            engine.open(&core.model, before.n)
        if read_dict(core.columns, x, &core.model, &unseen) == READ:
            status = engine.learn(&core.model, y, w, t)
    finally:
        if status != OK:
            core.model, core.memory = before, memory
            core.columns.keep_first(before.n - core.columns.first)
    return check(status)


cdef int learn_in_copy(Core core, Columns columns, dict x, double y, double w, double t) except -1:
    cdef double unseen = 0
    cdef Py_ssize_t room = core.model.options.room
    cdef Status status = NO_ROOM
    while status == NO_ROOM:
        backup, room, status = branch(core, columns, room), 2 * room, BAD_VALUE
        try:
            if read_dict(core.columns, x, &core.model, &unseen) == READ:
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


cdef int point_at(Batch *batch, const double[:, :] x, const double[::1] y, const double[::1] w,
                  const double[::1] t) except -1:
    batch.rows, batch.width = x.shape[0], x.shape[1]
    batch.x, batch.y = &x[0, 0], address(y, batch.rows)
    batch.w, batch.t = address(w, batch.rows), address(t, batch.rows)
    batch.row_stride, batch.column_stride = x.strides[0] // 8, x.strides[1] // 8
    return 0


def gram_matrix(const double[:, :] x, const double[::1] y, const double[::1] centres):
    """Of the columns [x - centres, 1, y - the last centre]."""
    cdef Batch batch
    cdef Py_ssize_t i, j, size = x.shape[1] + 2, side = (size + 7) & -8
    point_at(&batch, x, y, None, None)
    address(centres, size - 1)
    cdef Memory panels = Memory(side * GRAM_ROWS), sums = Memory(side * side)
    cdef double[:, ::1] gram = np.empty((size, size))
    batch.workspace = panels.data
    with nogil:
        engine.add_gram(&batch, &centres[0], sums.data)
        for i in range(size):
            for j in range(i, size):
                gram[i, j] = gram[j, i] = sums.data[i * side + j]
    return gram.base


cdef Status run_batch(Core core, Batch *batch, list names, Py_ssize_t *places) except *:
    cdef Py_ssize_t k
    for k in range(batch.width):
        places[k] = core.columns.column_of(names[k])
    cdef Memory workspace = Memory(engine.workspace(&core.model, batch.summaries != NULL))
    batch.workspace = workspace.data
    if batch.rows * (core.model.n * core.model.n + 100) < LONG_WORK:
        return engine.run(&core.model, batch)
    with nogil:
        return engine.run(&core.model, batch)


cdef Model resized(Core core, Py_ssize_t features, Py_ssize_t room) except *:
    """For measuring, or for moving into new memory. A `room` of 0 leaves that as it is."""
    cdef Model model = core.model
    model.n = model.options.intercept + features
    if room and model.options.room:
        if room & (room - 1) or not WINDOW_LEAST_ROOM <= room <= WINDOW_MOST_ROOM:
            raise ValueError("its window has no possible size")
        model.options.room = room
    return model
