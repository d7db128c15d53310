# Reading a dict, or names with their values, into the model's row.

cdef enum Reading:
    READ         # every name has a column
    READ_UNSEEN  # some have none
    UNREAD       # a value must go through `plain_row` first


cdef inline void clear_row(Model *model) noexcept:
    if model.columns:
        model.count = 0
        return
    memset(model.row, 0, model.n * sizeof(double))
    if model.options.intercept:
        model.row[0] = 1


cdef inline int place(Columns columns, PyObject *name, Py_ssize_t position, double value,
                      Model *model, double *unseen) except -1:
    """Returns READ_UNSEEN for a name with no column, and adds its square to `unseen`."""
    cdef Py_ssize_t column
    if position < columns.recent_count and name == columns.recent[position].name:
        column = columns.recent[position].column
    else:
        held = <object> name  # its __eq__ could drop it from the dict
        column = columns.find(held, position)
    if column < 0:
        unseen[0] += value * value
        return READ_UNSEEN
    if not model.columns:
        model.row[column] = value
    elif value != 0 and model.count < model.n:  # keys that differ may yet equal one name
        model.columns[model.count], model.row[model.count] = column, value
        model.count += 1
    return READ


cdef inline bint read_usual_row(Core core, x) noexcept:
    """A dict of floats under all the names, in the order of the last row, while no thread is in
    the model. No Python code runs here or in the engine, so the GIL is lock enough."""
    if type(x) is not dict or core.lock.owner or core.columns is None or core.model.columns:
        return False
    cdef Py_ssize_t cursor = 0
    cdef const Recent *recent = core.columns.recent
    cdef const Recent *end = recent + core.columns.recent_count
    cdef PyObject *name
    cdef PyObject *item
    cdef double value
    cdef double *row = core.model.row
    if PyDict_Size(x) != end - recent:
        return False
    while recent != end:
        PyDict_Next(x, &cursor, &name, &item)
        if name != recent.name or not PyFloat_CheckExact(<object> item):
            return False
        row[recent.column] = value = float_value(<object> item)
        if not fabs(value) <= LARGEST:
            return False
        recent += 1
    if core.model.options.intercept:
        row[0] = 1
    return True


cdef int read_dict(Columns columns, dict x, Model *model, double *unseen) except -1:
    """Runs no code of the values'."""
    cdef Py_ssize_t cursor = 0, position = 0, remaining = len(x)
    cdef PyObject *name
    cdef PyObject *item
    cdef double value
    cdef int reading = READ
    clear_row(model)
    while position < remaining and PyDict_Next(x, &cursor, &name, &item):
        if PyFloat_CheckExact(<object> item) or PyFloat_Check(<object> item):
            value = float_value(<object> item)
        elif PyLong_CheckExact(<object> item) or type(<object> item) is bool:
            try:
                value = <object> item
            except OverflowError:
                return UNREAD
        else:
            return UNREAD
        if not fabs(value) <= LARGEST:
            return UNREAD
        reading |= place(columns, name, position, value, model, unseen)
        position += 1
    return reading


cdef int read_named(Columns columns, list names, const double *values, Model *model,
                    double *unseen) except -1:
    cdef Py_ssize_t k
    cdef int reading = READ
    clear_row(model)
    for k in range(len(names)):
        reading |= place(columns, PyList_GetItem(names, k), k, values[k], model, unseen)
    return reading
