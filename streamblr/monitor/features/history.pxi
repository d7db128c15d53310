@cython.final
cdef class Lags(Component):
    """What a key remembers of earlier rows to build features: lags, held values and categories."""

    name = "history"
    # The latest targets, in a ring that grows to `depth`. NaN is a row that had none.
    cdef double *ring
    cdef Py_ssize_t depth, capacity, count, newest
    # `gaps` counts the rows with no target since the latest target. `asked` maps the identity of
    # each such row, up to MOST_ASKED, to its place and time.
    cdef Py_ssize_t gaps
    cdef dict asked
    cdef TimedTargets timed  # None without lags in time
    cdef dict held  # by feature: its value and time
    cdef dict latest  # each late feature's value, which stands in when a row lacks it
    cdef HeldValues earlier  # None without a hold
    cdef tuple waiting  # a held target that no row has used yet, and its time
    cdef dict categories  # by column, then by `category_identity`: the feature's name

    def __init__(self, shared):
        cdef FeatureBuilder builder = shared.builder
        # One more than the longest lag, for a held target. A horizon counts the gaps too.
        self.depth = max(builder.lags, default=0 if shared.config.horizon else -1) + 1
        if builder.time_lags:  # with room for a tolerance, and for a change of the clock
            self.timed = TimedTargets(max(builder.time_lags) * 1.5, builder.delay)
        if not isnan(builder.hold):
            self.earlier = HeldValues()
        self.asked, self.held, self.latest, self.categories = {}, {}, {}, {}

    def __dealloc__(self):
        PyMem_Free(self.ring)

    @staticmethod
    def merge(states, respell):
        """Only the categories carry over."""
        categories = {}
        for state in states:
            for column, names in state.params.get("categories", {}).items():
                categories.setdefault(respell(column), []).extend(map(respell, names))
        return ModelState("history", {"categories": categories})

    @staticmethod
    def is_wanted(config):
        return not config.is_machine

    cpdef prepare(self, Row row):
        row.problem = row.built.build(self, row)

    cpdef update(self, Row row):
        """If the row was of no use to the model, its target still serves later lags."""
        row.built.commit(self, row)

    cpdef start_over(self, Row row):
        if row.learns_rate or not row.has_turned:
            self.count, self.gaps, self.asked, self.waiting = 0, 0, {}, None
            self.latest = {}
            self.capacity = 0  # so that the ring starts at its beginning
            self.timed = self.timed and TimedTargets(self.timed.span, self.timed.delay)

    cpdef long long size(self) except -1:
        cdef long long size = 8 * self.depth
        size += 0 if self.timed is None else self.timed.capacity * sizeof(Timed)
        return size + (0 if self.earlier is None else self.earlier.count * HELD_BYTES)

    def state(self):
        targets = [target_before(self, back) for back in reversed(range(self.count))]
        parts = {
            "targets": [None if isnan(target) else target for target in targets],
            "timed": self.timed and self.timed.dump(),
            "gaps": self.gaps,
            "asked": dict(self.asked),
            "held": dict(self.held),
            "latest": dict(self.latest),
            "earlier": self.earlier and self.earlier.dump(),
            "waiting": self.waiting,
            "categories": {name: list(known.values()) for name, known in self.categories.items()},
        }
        return ModelState(self.name, {name: part for name, part in parts.items() if part})

    def load(self, state):
        saved = state.params
        for target in saved.get("targets", ()) if self.depth else ():
            push(self, NAN if target is None else target)
        for time, offset, target in saved.get("timed", ()) if self.timed is not None else ():
            keep_timed(self.timed, Timed(time, offset, target))
        self.gaps = max(saved.get("gaps", 0), 0)
        for name, (place, then) in saved.get("asked", {}).items():
            self.asked[name] = max(place, 0), then
        for name, (value, then) in saved.get("held", {}).items():
            self.held[name] = value, float(then)
        self.latest = {name: float(value) for name, value in saved.get("latest", {}).items()}
        if self.earlier is not None:
            self.earlier.load(saved.get("earlier", {}))
        self.waiting = tuple(saved.get("waiting") or ()) or None
        self.categories = {
            column: {category_of(column, name): name for name in names}
            for column, names in saved.get("categories", {}).items()
        }


cdef inline double target_before(Lags history, Py_ssize_t back) noexcept:
    """0 is the latest."""
    if not 0 <= back < history.count:
        return NAN
    return history.ring[history.newest - back + (history.capacity if back > history.newest else 0)]


cdef int push(Lags history, double target) except -1:
    cdef Py_ssize_t capacity
    cdef void *grown
    if history.count == history.capacity < history.depth:  # it has not wrapped yet
        capacity = min(2 * history.capacity + 8, history.depth)
        grown = PyMem_Realloc(history.ring, capacity * sizeof(double))
        if not grown:
            raise MemoryError
        history.ring, history.capacity = <double *> grown, capacity
    history.newest = (history.newest + 1) % history.capacity if history.count else 0
    history.ring[history.newest] = target
    history.count += history.count < history.capacity
    return 0


cdef int take_place(Lags history, double target, Py_ssize_t gaps, tuple identity) except -1:
    """Put a row this many gaps after the latest target."""
    if not isnan(target):
        for _ in range(min(gaps, history.depth)):
            push(history, NAN)
        push(history, target)
        if history.gaps:
            history.gaps, history.asked = 0, {}
    elif gaps == history.gaps:
        history.gaps += 1
        if identity[0] is not None and len(history.asked) < MOST_ASKED:
            history.asked[identity[0]] = gaps, identity[1]
    return 0
