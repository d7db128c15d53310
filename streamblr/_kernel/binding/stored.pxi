# A model's learned state as named arrays of doubles, laid end to end.

cdef size_t transfer(Layout *layout, double *stored, bint loading) noexcept:
    """Copy the learned state to or from its stored form. With NULL, only count it."""
    cdef size_t count = 0
    cdef int k
    for k in range(layout.count):
        count += engine.transfer(
            &layout.fields[k], layout.memory, stored + count if stored else NULL, loading
        )
    return count


cdef dict field_sizes(Model model):
    cdef Layout layout = measure(model)
    return stored_sizes(&layout)


cdef enum:
    MOST_SHAPES = 256
cdef dict sizes_by_shape = {}


cdef dict stored_sizes(Layout *layout):
    """Models of one shape share the result, so it must not be changed."""
    cdef size_t marks[3 * MAX_FIELDS]
    cdef int k
    for k in range(layout.count):
        marks[3 * k], marks[3 * k + 1] = <size_t> layout.fields[k].name, layout.fields[k].count
        marks[3 * k + 2] = <size_t> layout.fields[k].prefix
    shape = (<char *> marks)[:3 * layout.count * sizeof(size_t)]
    if shape not in sizes_by_shape:
        if len(sizes_by_shape) >= MOST_SHAPES:
            sizes_by_shape.clear()
        sizes_by_shape[shape] = named_sizes(layout)
    return sizes_by_shape[shape]


cdef dict named_sizes(Layout *layout):
    cdef const Member *member
    cdef Field *field
    cdef int k
    sizes = {}
    for k in range(layout.count):
        field = &layout.fields[k]
        name, member = field.prefix.decode() + field.name.decode(), field.members
        if not member:
            sizes[name] = engine.transfer(field, NULL, NULL, False)
        while member and member.name:
            sizes[f"{name}.{member.name.decode()}"] = field.count // field.stride * member.count
            member += 1
    return sizes


cdef object dump_model(Model model, Memory memory):
    cdef Layout layout = measure(model)
    engine.settle(&model)
    layout.memory = memory.data
    cdef double[::1] values = np.empty(transfer(&layout, NULL, False))
    transfer(&layout, &values[0], False)
    return values.base


cdef Memory load_model(Model *model, const double[::1] values):
    """Give the model fresh memory that holds these values or, with None, its prior."""
    cdef Layout layout = measure(model[0])
    cdef Py_ssize_t k
    if values is not None and <size_t> values.shape[0] != transfer(&layout, NULL, True):
        raise ValueError("the number of values does not fit the features")
    cdef Memory memory = move_in(model, &layout)
    if values is None:
        engine.start(model)
        engine.open(model, 0)
        return memory
    transfer(&layout, <double *> &values[0], True)
    cdef bint sound = engine.sound(model)
    for k in range(values.shape[0]):
        sound &= fabs(values[k]) < INFINITY
    if not sound:
        raise ValueError("it holds values that no model can have")
    return memory
