# Arrays through a model.

cdef enum:
    # Arithmetic in a batch worth letting other threads run for.
    LONG_WORK = 200_000


cdef const double *address(const double[::1] values, Py_ssize_t rows) except? NULL:
    if values is None:
        return NULL
    if values.shape[0] != rows:
        raise ValueError(f"X has {rows} rows, but y, w or t has {values.shape[0]}")
    return &values[0]


cdef int point_at(Batch *batch, const double[:, :] x, const double[::1] y, const double[::1] w,
                  const double[::1] t) except -1:
    batch.rows, batch.width = x.shape[0], x.shape[1]
    batch.x, batch.y = &x[0, 0], address(y, batch.rows)
    batch.w, batch.t = address(w, batch.rows), address(t, batch.rows)
    batch.row_stride, batch.column_stride = x.strides[0] // 8, x.strides[1] // 8
    return 0


def gram_matrix(const double[:, :] x, const double[::1] y, const double[::1] w,
                const double[::1] centres):
    """Of the columns [x - centres, 1, y - the last centre], with these weights if any."""
    cdef Batch batch
    cdef Py_ssize_t i, j, size = x.shape[1] + 2, side = (size + 7) & -8
    point_at(&batch, x, y, w, None)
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
    cdef bint describes = batch.summaries or (batch.means_only and 2 * batch.rows >= core.model.n)
    cdef Memory workspace = Memory(engine.workspace(&core.model, describes))
    batch.workspace = workspace.data
    if batch.rows * (core.model.n * core.model.n + 100) < LONG_WORK:
        return engine.run(&core.model, batch)
    cdef Memory unshared = Memory(engine.spare(&core.model))
    core.model.spare = &unshared.data
    with nogil:
        status = engine.run(&core.model, batch)
    core.model.spare = &spare_cells
    return status
