# What one key's earlier rows leave for its later ones.

@cython.final
cdef class History:
    def __cinit__(self, spec):
        # One more than the longest lag, for a held target.
        self.depth = max(spec.lags, default=int(spec.counts_gaps) - 1) + 1
        if spec.time_lags:  # with room for a tolerance, and for a change of the clock
            self.timed = TimedTargets(max(spec.time_lags) * 1.5)
        if spec.hold:
            self.earlier = HeldValues()
        self.asked, self.held, self.categories, self.units = {}, {}, {}, {}

    def __dealloc__(self):
        PyMem_Free(self.ring)

    def unit_of(self, column):
        return self.units.get(column, "")

    def dump(self):
        """As JSON, without what is empty."""
        targets = [target_before(self, back) for back in reversed(range(self.count))]
        parts = {
            "targets": [None if isnan(target) else target for target in targets],
            "timed": self.timed and self.timed.dump(),
            "gaps": self.gaps,
            "asked": dict(self.asked),
            "held": dict(self.held),
            "earlier": self.earlier and self.earlier.dump(),
            "waiting": self.waiting,
            "previous": self.previous,
            "categories": {name: list(known.values()) for name, known in self.categories.items()},
            "units": self.units,
        }
        return {name: part for name, part in parts.items() if part}

    def load(self, dict saved):
        for target in saved.get("targets", ()) if self.depth else ():
            push(self, NAN if target is None else target)
        for time, offset, target in saved.get("timed", ()) if self.timed is not None else ():
            keep_timed(self.timed, Timed(time, offset, target))
        self.gaps = max(saved.get("gaps", 0), 0)
        for name, (place, then) in saved.get("asked", {}).items():
            self.asked[name] = max(place, 0), then
        for name, (value, then) in saved.get("held", {}).items():
            self.held[name] = value, float(then)
        if self.earlier is not None:
            self.earlier.load(saved.get("earlier", {}))
        self.waiting = tuple(saved.get("waiting") or ()) or None
        self.previous = tuple(saved.get("previous") or ()) or None
        self.units = dict(saved.get("units", {}))
        self.categories = {
            column: {category_of(column, name): name for name in names}
            for column, names in saved.get("categories", {}).items()
        }


cdef inline double target_before(History history, Py_ssize_t back) noexcept:
    """0 is the latest."""
    if not 0 <= back < history.count:
        return NAN
    return history.ring[history.newest - back + (history.capacity if back > history.newest else 0)]


cdef int push(History history, double target) except -1:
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


cdef int take_place(History history, double target, Py_ssize_t gaps, tuple identity) except -1:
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
