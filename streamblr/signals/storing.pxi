# A signal as named arrays: one for each member of its structs, with a value for each column or for
# each row that it holds.

cdef Memory A_MEMORY
cdef Column A_COLUMN
cdef Reading A_READING
cdef dict MEMORY_MEMBERS = members_of(<Memory[:1]> &A_MEMORY)
cdef list COLUMN_MEMBERS = list(members_of(<Column[:1]> &A_COLUMN))
cdef list READING_MEMBERS = list(members_of(<Reading[:1]> &A_READING))
cdef tuple QUEUES = ("first", "doubted", "waiting")
cdef enum:
    MOST_SHAPES = 1024
cdef dict fields_by_shape = {}


cdef dict fields_of(Py_ssize_t width, tuple counts):
    """For queues of these lengths. Signals of one shape share the result, so it must not change."""
    cdef dict fields = fields_by_shape.get((width, counts))
    if fields is not None:
        return fields
    if len(fields_by_shape) >= MOST_SHAPES:
        fields_by_shape.clear()
    fields = MEMORY_MEMBERS | {f"columns.{name}": width + 1 for name in COLUMN_MEMBERS}
    for queue, count, head in zip(QUEUES, counts, (GIVEN, GIVEN, MEMBERS)):
        if count:
            fields |= {f"{queue}.{name}": count for name in READING_MEMBERS[:head]}
        if count and width:
            fields[f"{queue}.x"] = count * width
    fields_by_shape[width, counts] = fields
    return fields


cdef double *transfer(double *live, Py_ssize_t rows, Py_ssize_t members, double *stored,
                      bint loading) noexcept:
    """Between structs in a row and their members one after another. Returns where the next go."""
    cdef Py_ssize_t row, k
    for k in range(members):
        for row in range(rows):
            if loading:
                live[row * members + k] = stored[0]
            else:
                stored[0] = live[row * members + k]
            stored += 1
    return stored


cdef void transfer_signal(Signal self, double *stored, bint loading) noexcept:
    cdef Queue queue
    stored = transfer(<double *> &self.memory, 1, sizeof(Memory) // 8, stored, loading)
    stored = transfer(<double *> self.columns, self.width + 1, sizeof(Column) // 8, stored, loading)
    for queue in self.first, self.doubted, self.waiting:
        stored = transfer(queue.cells, queue.count, queue.head + queue.width, stored, loading)


cdef tuple dump_signal(Signal self):
    cdef Queue queue
    cdef Py_ssize_t size = (sizeof(Memory) + (self.width + 1) * sizeof(Column)) // 8
    labels = {}
    for name, queue in zip(QUEUES, (self.first, self.doubted, self.waiting)):
        size += queue.count * (queue.head + queue.width)
        if queue.labels:
            labels[name] = list(queue.labels.items())
    values = np.empty(size)
    transfer_signal(self, cells_of(values), False)
    counts = self.first.count, self.doubted.count, self.waiting.count
    return labels, fields_of(self.width, counts), values


cdef int load_signal(Signal self, fields, values, dict labels) except -1:
    cdef Queue queue
    counts = fields.get("first.y", 0), fields.get("doubted.y", 0), fields.get("waiting.y", 0)
    cdef const double[::1] stored = rearranged(fields, values, fields_of(self.width, counts))
    for name, count, queue in zip(QUEUES, counts, (self.first, self.doubted, self.waiting)):
        reserve(queue, count)
        queue.count = count
        queue.labels = dict(labels.get(name, ()))
    transfer_signal(self, <double *> &stored[0], True)
    cdef const Memory *memory = &self.memory
    cdef bint fits = self.waiting.count == memory.clock.held and self.first.count < MOST_KEPT
    if not (fits and clock_sound(&memory.clock) and 0 <= memory.kind <= <int> STATE):
        raise ValueError("its signal holds impossible values")
    return 0
