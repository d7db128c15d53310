# The engine's memory.

cdef enum:
    # From here on numpy asks for huge pages, which make scattered reads quicker.
    HUGE_DOUBLES = 1 << 19


@cython.final
@cython.no_gc
cdef class Memory:
    """Zeroed doubles, aligned to a cache line."""

    def __cinit__(self, size_t size):
        self.size = size
        cdef size_t start
        if size >= HUGE_DOUBLES:
            self.array = np.zeros(size + 8)
            start = self.array.ctypes.data
        else:
            self.block = PyMem_Calloc(size + 8, sizeof(double))
            start = <size_t> self.block
        if not start:
            raise MemoryError
        self.data = <double *> ((start + 63) & ~(<size_t> 63))

    def __dealloc__(self):
        PyMem_Free(self.block)

    def __sizeof__(self):
        return (self.size + 8) * sizeof(double)


# For every call that holds the GIL. A batch that lets go of that brings its own.
cdef Memory spare = Memory(0)
cdef double *spare_cells = spare.data


cdef Layout measure(Model model) noexcept:
    cdef Layout layout
    layout.memory = NULL
    engine.lay_out(&model, &layout)
    return layout


cdef Memory move_in(Model *model, Layout *layout):
    """Give the model fresh memory for its `n` columns."""
    cdef Memory memory = Memory(measure(model[0]).size)
    global spare, spare_cells
    if engine.spare(model) > spare.size:
        spare = Memory(engine.spare(model))
        spare_cells = spare.data
    layout.memory, model.spare = memory.data, &spare_cells
    engine.lay_out(model, layout)
    return memory


cdef Memory copy_model(Model *model, Memory source, Py_ssize_t n, Py_ssize_t room):
    """Move the model to a copy of its memory with no fewer columns, and room for its rows."""
    cdef Layout old = measure(model[0]), new
    cdef Model grown = model[0]
    cdef size_t count, tiles
    cdef int k
    engine.settle(model)
    grown.n, grown.options.room = n, room
    cdef Memory memory = move_in(&grown, &new)
    for k in range(old.count):
        count = 0 if old.fields[k].moved else old.fields[k].count
        if old.fields[k].tiled:
            tiles = (count + 7) // 8
            count = 32 * tiles * (tiles + 1)
        memcpy(memory.data + new.fields[k].offset, source.data + old.fields[k].offset, 8 * count)
    engine.open(&grown, model.n)
    engine.move(&grown, model)
    model[0] = grown
    return memory


cdef Model resized(Core core, Py_ssize_t features, Py_ssize_t room) except *:
    """For measuring, or for moving into new memory. A `room` of 0 leaves that as it is."""
    cdef Model model = core.model
    model.n = model.options.intercept + features
    if room and model.options.room:
        if room & (room - 1) or not LEAST_ROOM <= room <= MOST_ROOM:
            raise ValueError("its rows have no possible size")
        model.options.room = room
    return model
