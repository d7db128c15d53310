# One mapping at a time into the same `Readings`, for a stream whose columns are all known.

cdef object NO_CELL = object()


@cython.final
cdef class RowReader:
    """`names` has a column's name, or None, for each row of the readings' values. Keys and
    categories must be among those that have been `known` before. With `settled` names, a value
    under any other name may begin a late column. The last `late` features may be absent. With no
    target's name, the rows are a machine's."""

    cdef readonly object readings
    cdef double[:, :] values
    cdef list names, labels, keys, rows
    cdef dict known_keys, known_categories
    cdef set settled
    cdef tuple key_names
    cdef dict joined_keys  # of several columns, by their cells
    cdef object time
    cdef char mark
    cdef PlainReader times
    cdef Py_ssize_t columns, most_columns, first_time, first_late

    def __init__(self, readings, list rows, list names, tuple key_names, time, tuple known,
                 PlainReader times, bint comma, Py_ssize_t first_time, Py_ssize_t most_columns,
                 set settled, Py_ssize_t late):
        self.settled = settled
        self.first_late = len(names) - late
        self.readings, self.rows, self.names = readings, rows, names
        self.key_names, self.time = key_names, time
        self.values, self.labels, self.keys = readings.values, readings.labels, readings.keys
        self.known_keys, self.joined_keys, self.known_categories = known
        self.times = times
        self.mark, self.first_time = c',' if comma else c'.', first_time
        self.columns = len({*names[:self.first_late], *key_names, time} - {None})
        self.most_columns = most_columns
        if len(names) != self.values.shape[0] or self.values.shape[1] != 1:
            raise ValueError("the names do not fit the array")

    def read(self, row):
        """Returns whether the row was plain. If not, the readings are of no use."""
        if type(row) is not dict or not is_flat(<dict> row, self.most_columns):
            return False
        cdef dict cells = <dict> row
        cdef Py_ssize_t k, first = len(self.names) - len(self.labels)
        cdef double value
        for k in range(first, len(self.names)):
            cell, labels = cells.get(self.names[k]), self.labels[k - first]
            if labels is None:
                self.values[k, 0] = value = number_of(cell, self.mark)
                if not (fabs(value) <= LARGEST or (cell is None and k >= self.first_late)):
                    return False
            elif not recall(cell, self.known_categories, <list> labels):
                return False
        if self.key_names and not self.read_key(cells):
            return False
        if self.settled is not None and len(cells) > self.columns and self.has_new_column(cells):
            return False
        self.rows[0] = cells
        return self.read_target(cells) and (self.time is None or self.read_time(cells))

    cdef bint read_key(self, dict cells) except -1:
        cdef list parts = []
        for name in self.key_names:
            if not recall(cells.get(name), self.known_keys, self.keys):
                return False
            parts.append(self.keys[0])
        if len(parts) > 1:
            self.keys[0] = self.joined_keys.get(tuple(parts))
        return self.keys[0] is not None

    cdef bint has_new_column(self, dict cells) except -1:
        for name, cell in cells.items():
            if name not in self.settled and cell is not None:
                if not (type(cell) is float and cell != cell):
                    return True
        return False

    cdef bint read_target(self, dict cells) except -1:
        if self.names[0] is None:
            self.values[0, 0] = 0
            return self.first_late > self.first_time + 3  # so some sensor has a reading
        cell = cells.get(self.names[0], NO_CELL)
        cdef double value = number_of(cell, self.mark)
        self.values[0, 0] = value
        if cell is NO_CELL:  # another name may be another spelling of it
            return self.labels and len(cells) == self.columns - 1
        return fabs(value) <= LARGEST or cell is None or (type(cell) is float and value != value)

    cdef bint read_time(self, dict cells) except -1:
        cdef Stamp stamp
        cell = cells.get(self.time)
        if self.times.takes_counts and type(cell) is str:
            cell = number_of(cell, c'.')
        if not self.times.read_cell(cell, &stamp):
            return False
        self.values[self.first_time, 0] = stamp.seconds
        self.values[self.first_time + 1, 0] = stamp.offset
        self.values[self.first_time + 2, 0] = stamp.nanoseconds
        return True


cdef inline bint recall(cell, dict known, list out) except -1:
    if type(cell) is str or type(cell) is int:
        out[0] = known.get(cell)
        return out[0] is not None and out[0] != ""
    return False


cpdef bint is_flat(dict cells, Py_ssize_t most) noexcept:
    """Its names are text, and it has nothing nested."""
    cdef Py_ssize_t cursor = 0
    cdef PyObject *name
    cdef PyObject *cell
    while PyDict_Next(cells, &cursor, &name, &cell):
        if type(<object> name) is not str or isinstance(<object> cell, (dict, list)):
            return False
    return len(cells) <= most
