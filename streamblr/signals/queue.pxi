@cython.final
cdef class Queue:
    """Rows in order: each one's first `head` members of a `Reading`, and then its features."""

    def __cinit__(self, Py_ssize_t head):
        self.head = head

    def __dealloc__(self):
        PyMem_Free(self.cells)

    cdef int push(self, const Reading *reading, const double *x, labels) except -1:
        if self.count == self.capacity:
            reserve(self, self.count + self.count // 2 + 8)
        memcpy(self.row(self.count), reading, self.head * sizeof(double))
        memcpy(self.row(self.count) + self.head, x, self.width * sizeof(double))
        if labels is not None:
            self.labels = self.labels or {}
            self.labels[self.count] = labels
        self.count += 1
        return 0

    cdef object fetch(self, Py_ssize_t place, Reading *reading, double *x):
        """Returns the row's labels."""
        memcpy(reading, self.row(place), self.head * sizeof(double))
        memcpy(x, self.row(place) + self.head, self.width * sizeof(double))
        return self.labels.get(place) if self.labels else None

    cdef int remove(self, Py_ssize_t start, Py_ssize_t end) except -1:
        if start >= end:
            return 0
        memmove(self.row(start), self.row(end), (self.row(self.count) - self.row(end)) * 8)
        self.count -= end - start
        if self.labels:
            self.labels = {
                place - (end - start) * (place >= end): own
                for place, own in self.labels.items() if not start <= place < end
            }
        if not self.count and self.capacity > 8:
            reserve(self, 0)
        return 0


cdef int reserve(Queue queue, Py_ssize_t rows) except -1:
    cdef void *grown = PyMem_Realloc(queue.cells, rows * (queue.head + queue.width) * 8)
    if not grown:
        raise MemoryError
    queue.cells, queue.capacity = <double *> grown, rows
    return 0


cdef object table_of(Queue queue):
    table = np.empty((queue.count, queue.head + queue.width))
    memcpy(cells_of(table), queue.cells, table.nbytes if queue.count else 0)
    return table


cdef int fill(Queue queue, const double[:, ::1] table, Py_ssize_t width) except -1:
    """Features that the table lacks are 0."""
    cdef Py_ssize_t k, given = min(table.shape[1], queue.head + width)
    queue.width, queue.count = width, table.shape[0]
    reserve(queue, queue.count)
    for k in range(queue.count):
        memset(queue.row(k), 0, (queue.head + width) * sizeof(double))
        memcpy(queue.row(k), &table[k, 0], given * sizeof(double))
    return 0
