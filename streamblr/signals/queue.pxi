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
                place if place < start else place - (end - start): labels
                for place, labels in self.labels.items() if not start <= place < end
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


cdef int widen_queue(Queue queue, Py_ssize_t width, double earlier) except -1:
    """Its rows get `earlier` for the features that they lack."""
    cdef Py_ssize_t kept = queue.head + min(width, queue.width)
    if not queue.capacity:
        queue.width = width
        return 0
    former = np.empty((queue.count, queue.head + queue.width))
    table = np.full((queue.count, queue.head + width), earlier)
    if queue.count:
        memcpy(cells_of(former), queue.cells, former.nbytes)
        table[:, :kept] = former[:, :kept]
    queue.width = width
    reserve(queue, queue.count)
    if queue.count:
        memcpy(queue.cells, cells_of(table), table.nbytes)
    return 0
