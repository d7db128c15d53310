# Reading a dict, or names with their values, into the model's row.

cdef extern from "binding/dicts.h":
    ctypedef struct DictItems:
        PyObject **pairs
        Py_ssize_t stride

    DictItems dict_items(x) noexcept
    uint64_t dict_version(x) noexcept
    void fetch_items(DictItems items, Py_ssize_t count) noexcept


cdef enum:
    FEW_NAMES = 24  # the processor fetches as many ahead by itself
    MOST_FETCHED = 256

cdef enum Reading:
    READ         # every name has a column
    READ_UNSEEN  # some have none
    UNREAD       # a value must go through `plain_row` first


cdef inline void next_item(x, DictItems *items, Py_ssize_t *cursor, PyObject **name,
                           PyObject **item) noexcept:
    """There must be one, and no Python code may run between calls."""
    cdef Py_ssize_t place
    cdef PyObject *found[2]
    if items.pairs:
        name[0], item[0] = items.pairs[0], items.pairs[1]
        items.pairs += items.stride
    else:  # by way of copies, so that the caller's variables can stay in registers
        place = cursor[0]
        PyDict_Next(x, &place, found, found + 1)
        cursor[0], name[0], item[0] = place, found[0], found[1]


cdef inline double plain_value(PyObject *item) noexcept:
    """Infinite, unless it is a number that can be read without running its code."""
    cdef int overflow
    cdef long long whole
    if PyFloat_CheckExact(<object> item) or PyFloat_Check(<object> item):
        return float_value(<object> item)
    if PyLong_CheckExact(<object> item) or type(<object> item) is bool:
        whole = PyLong_AsLongLongAndOverflow(<object> item, &overflow)
        return INFINITY if overflow else whole
    return INFINITY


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


cdef inline bint is_read(Core core, x) noexcept:
    """Whether the model's row is still this dict's, from its forecast."""
    return core.read_version and type(x) is dict and dict_version(x) == core.read_version


cdef inline bint read_usual_row(Core core, x) noexcept:
    """A dict of floats under all the names, in the order of the last row, while no thread is in
    the model. No Python code runs here or in the engine, so the GIL is lock enough."""
    if type(x) is not dict or core.lock.owner or core.columns is None or core.model.columns:
        return False
    cdef DictItems items = dict_items(x)
    cdef Py_ssize_t cursor = 0
    cdef const Recent *recent = core.columns.recent
    cdef const Recent *end = recent + core.columns.recent_count
    cdef PyObject *name
    cdef PyObject *item
    cdef double value
    cdef double *row = core.model.row
    if len(<dict> x) != end - recent:
        return False
    core.read_version = 0
    if end - recent > FEW_NAMES:
        fetch_items(items, end - recent)
    while recent != end:
        next_item(x, &items, &cursor, &name, &item)
        if name != recent.name or not PyFloat_CheckExact(<object> item):
            return False
        row[recent.column] = value = float_value(<object> item)
        if not fabs(value) <= LARGEST:
            return False
        recent += 1
    if core.model.options.intercept:
        row[0] = 1
    return True


cdef int read_sparse(Columns columns, dict x, Model *model, double *unseen, list new) except -1:
    """Among many names every step waits on memory, so each is begun for all names at once.

    It takes only plain numbers under plain names, for which no Python code runs. Others are UNREAD.
    Names with no column are added to `new`, unless that is None.
    """
    cdef PyObject *names[MOST_FETCHED]
    cdef PyObject *items[MOST_FETCHED]
    cdef uint32_t hashes[MOST_FETCHED]
    cdef Py_ssize_t k, cursor = 0, count = len(x), used = 0
    cdef const Slot *slot
    cdef double value, squares = 0
    cdef int reading = READ
    if count > MOST_FETCHED or not columns.are_plain:
        return UNREAD
    cdef DictItems pairs = dict_items(x)
    fetch_items(pairs, count)
    for k in range(count):
        next_item(x, &pairs, &cursor, names + k, items + k)
        PREFETCH(<char *> names[k] + sizeof(PyObject))
    for k in range(count):
        if not is_plain_name(<object> names[k]):
            return UNREAD
        hashes[k] = mixed_hash(<object> names[k])
        PREFETCH(columns.slots + (hashes[k] & columns.mask))
    for k in range(count):
        slot, value = columns.slot_for(<object> names[k], hashes[k]), plain_value(items[k])
        if not fabs(value) <= LARGEST:
            return UNREAD
        if not slot.name:
            squares, reading = squares + value * value, READ_UNSEEN
            if new is not None:
                new.append(<object> names[k])
        elif value != 0:
            PREFETCH(model.lines + 8 * <size_t> slot.column)
            model.columns[used], model.row[used] = slot.column, value
            used += 1
    model.count, unseen[0] = used, squares
    return reading


cdef int read_dict(Columns columns, dict x, Model *model, double *unseen) except -1:
    """Runs no code of the values'."""
    cdef Py_ssize_t cursor = 0, position = 0, remaining = len(x)
    cdef PyObject *name
    cdef PyObject *item
    cdef double value
    cdef int reading = READ
    clear_row(model)
    while position < remaining and PyDict_Next(x, &cursor, &name, &item):
        value = plain_value(item)
        if not fabs(value) <= LARGEST:
            return UNREAD
        reading |= place(columns, name, position, value, model, unseen)
        position += 1
    return reading


cdef inline int read_any_dict(Core core, dict x, double *unseen) except -1:
    cdef int reading = UNREAD
    if core.model.columns:
        reading = read_sparse(core.columns, x, &core.model, unseen, None)
    return read_dict(core.columns, x, &core.model, unseen) if reading == UNREAD else reading


cdef int read_named(Columns columns, list names, const double *values, Model *model,
                    double *unseen) except -1:
    cdef Py_ssize_t k
    cdef int reading = READ
    clear_row(model)
    for k in range(len(names)):
        reading |= place(columns, PyList_GET_ITEM(names, k), k, values[k], model, unseen)
    return reading
