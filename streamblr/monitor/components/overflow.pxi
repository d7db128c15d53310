# Beyond so many keys with no model that are past a limit at once, the key column is no device's.
cdef Py_ssize_t MOST_PASSED = 100_000


@cython.final
cdef class Overflow:
    """Watches the limits of keys that there is no room for. They take turns with one spare
    detector, and take memory only while they are past a limit."""

    cdef object shared
    cdef KeyState spare
    cdef Detector detector

    def __init__(self, shared):
        self.shared, self.detector = shared, Detector(shared)
        self.spare = KeyState(None, None, [Screening(shared), self.detector])

    def resume(self, event):
        """Take up an open event from the log."""
        cdef Event passed
        memset(&passed, 0, sizeof(Event))
        passed.cause, passed.start, passed.end = LIMIT_CAUSE, event.start, event.start + event.lasted
        passed.expected, passed.observed, passed.size = event.expected, event.observed, event.size
        passed.severity = event.severity
        self.shared.passed_limits[event.key] = (<char *> &passed)[:sizeof(Event)]

    cdef watch(self, Row row, key, KeyState parked):
        """A key whose models are on disk still has its own detector."""
        cdef dict passed = self.shared.passed_limits
        if parked is not None:
            row.fleet.before_change(parked)
            row.state = parked
            return (<Detector?> parked[Detector]).watch_limits(row)
        if key not in passed:
            low, high = self.shared.config.limits(key)
            if low <= row.given <= high or len(passed) >= MOST_PASSED:
                return
        self.spare.key, row.state = key, self.spare
        self.detector.watch_limits(row)
        cdef Event *event = &self.detector.core.model.events[<int> LIMIT_EVENT]
        if event.cause:
            passed[key] = (<char *> event)[:sizeof(Event)]
        memset(event, 0, sizeof(Event))
