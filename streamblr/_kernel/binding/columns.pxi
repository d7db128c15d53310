# Feature names, and reading a dict into the model's row.

cdef enum Reading:
    READ         # every name has a column
    READ_UNSEEN  # some have none
    UNREAD       # a value must go through `plain_row` first


@cython.final
cdef class Columns:
    """The name-to-column map. It remembers the key objects of the last row in order, so a
    row that brings the same ones needs no hashing."""

    def __cinit__(self, list names, Py_ssize_t first):
        cdef Py_ssize_t i
        self.names, self.first = names, first
        self.index = {name: first + position for position, name in enumerate(names)}
        self.recent = list(names)
        self.recent_columns = <Py_ssize_t *> PyMem_Calloc(len(names) + 1, sizeof(Py_ssize_t))
        if not self.recent_columns:
            raise MemoryError
        for i in range(len(names)):
            self.recent_columns[i] = first + i

    def __dealloc__(self):
        PyMem_Free(self.recent_columns)

    cdef Py_ssize_t find(self, name, Py_ssize_t position) except -2:
        cdef PyObject *found = PyDict_GetItemWithError(self.index, name)
        if not found:
            return -1
        cdef Py_ssize_t column = <object> found
        if position < PyList_GET_SIZE(self.recent):
            self.recent_columns[position] = column
            self.recent[position] = name
        return column

    cdef Columns including(self, names, Py_ssize_t most):
        """These columns and the new ones among `names`."""
        cdef list new = [name for name in names if name not in self.index]
        if not new:
            return self
        if self.first and "intercept" in new:
            raise ValueError(
                "the feature name 'intercept' is taken by the model's own intercept; "
                "rename the feature, or drop it if it is a constant"
            )
        if len(self.names) + len(new) > most:
            raise ValueError(
                f"feature {new[most - len(self.names)]!r} is one more than max_features={most}. "
                "Time and memory grow with the square of the count: if a column of identifiers "
                "is being one-hot encoded, drop or hash it; otherwise raise max_features"
            )
        return Columns(self.names + new, self.first)


cdef inline void clear_row(Columns columns, double *row) noexcept:
    memset(row, 0, (columns.first + PyList_GET_SIZE(columns.names)) * sizeof(double))
    if columns.first:
        row[0] = 1


cdef inline int place(Columns columns, PyObject *name, Py_ssize_t position, double value,
                      double *row, double *unseen) except -1:
    """Returns READ_UNSEEN for a name with no column, and adds its square to `unseen`."""
    cdef Py_ssize_t column
    if (position < PyList_GET_SIZE(columns.recent)
            and name == PyList_GET_ITEM(columns.recent, position)):
        column = columns.recent_columns[position]
    else:
        held = <object> name  # its __eq__ could drop it from the dict
        column = columns.find(held, position)
    if column < 0:
        unseen[0] += value * value
        return READ_UNSEEN
    row[column] = value
    return READ


cdef inline bint read_familiar(Columns columns, dict x, double *row) noexcept:
    """The usual row: floats under all the names, in the order of the last row."""
    cdef Py_ssize_t cursor = 0, position, count = PyList_GET_SIZE(columns.recent)
    cdef PyObject **recent = PySequence_Fast_ITEMS(columns.recent)
    cdef const Py_ssize_t *places = columns.recent_columns
    cdef PyObject *name
    cdef PyObject *item
    cdef double value
    if PyDict_Size(x) != count:
        return False
    for position in range(count):
        PyDict_Next(x, &cursor, &name, &item)
        if name != recent[position] or not PyFloat_CheckExact(<object> item):
            return False
        row[places[position]] = value = PyFloat_AS_DOUBLE(<object> item)
        if not fabs(value) <= LARGEST:
            return False
    if columns.first:
        row[0] = 1
    return True


cdef inline int read_dict(Columns columns, dict x, double *row, double *unseen) except -1:
    """Runs no code of the values'."""
    cdef Py_ssize_t cursor = 0, position = 0, remaining = len(x)
    cdef PyObject *name
    cdef PyObject *item
    cdef double value
    cdef int reading = READ
    if read_familiar(columns, x, row):
        return READ
    clear_row(columns, row)
    while position < remaining and PyDict_Next(x, &cursor, &name, &item):
        if PyFloat_CheckExact(<object> item) or PyFloat_Check(<object> item):
            value = PyFloat_AS_DOUBLE(<object> item)
        elif PyLong_CheckExact(<object> item) or type(<object> item) is bool:
            try:
                value = <object> item
            except OverflowError:
                return UNREAD
        else:
            return UNREAD
        if not fabs(value) <= LARGEST:
            return UNREAD
        reading |= place(columns, name, position, value, row, unseen)
        position += 1
    return reading


cdef int read_named(Columns columns, list names, const double *values, double *row,
                    double *unseen) except -1:
    cdef Py_ssize_t k
    cdef int reading = READ
    clear_row(columns, row)
    for k in range(len(names)):
        reading |= place(columns, PyList_GET_ITEM(names, k), k, values[k], row, unseen)
    return reading
