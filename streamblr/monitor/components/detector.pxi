@cython.final
cdef class Detector(Component):
    """Scores each of a key's readings, and tells the monitor's log of its events."""

    name = DETECTOR
    cdef object shared
    cdef DetectorCore core  # None until the first reading
    cdef double seconds, offset  # of the latest, whose form its events' times have

    def __init__(self, shared):
        self.shared = shared

    @staticmethod
    def is_wanted(config):
        return config.alarms

    @staticmethod
    def check_change(former, config):
        if not config.alarms:
            raise UsageError(Phrase("has learned its alarms; give {alarms}, or {afresh}"))
        if former.cycle != config.cycle:
            fault = f"has learned its alarms on a cycle of {shown_duration(former.cycle)}"
            raise UsageError(Phrase("{}, so {seasons} must start with that; or {afresh}", fault))

    cpdef update(self, Row row):
        cdef Observation seen
        cdef Judgement judgement
        cdef FeatureBuilder built = row.built
        cdef Py_ssize_t count = len(built.features)
        cdef Reading reading = row.reading
        if not (comes_again(row, &reading) or <int> reading.flags & FOR_SERIES):
            if row.signal is None or isnan(row.given) or <int> reading.flags & APART:
                return
        observe(&reading, row.signal, &seen)
        if self.core is None:
            self.core = self.shared.new_detector()
        self.seconds, self.offset = reading.seconds, reading.offset
        seen.stamp = reading.number if isnan(reading.seconds) else reading.seconds
        seen.is_whole = row.problem is None or built.has_features or not count
        if row.signal is not None and row.signal.verdict and row.signal.blamed:
            seen.is_whole = False
        elif count and built.has_features:
            self.core.use_features(built.numeric_names, built.values, count, built.derived)
        elif count and seen.is_whole:
            self.core.use_features(built.names, built.values, len(built.names), built.derived)
        self.core.learn(&seen, &judgement)
        row.record[<int> SCORE] = judgement.score
        if row.is_replayed:
            self.core.model.events[BEHAVIOUR_EVENT].cause = 0
            self.core.model.events[SILENT_EVENT].cause = 0
        elif judgement.opened | judgement.changed | judgement.closed:
            self.report(&judgement, row)

    cpdef start_over(self, Row row):
        cdef Judgement judgement
        cdef int slot
        if self.core is None:
            return
        judgement.opened = judgement.changed = judgement.closed = 0
        for slot in SILENT_EVENT, BEHAVIOUR_EVENT:
            judgement.ended[slot] = self.core.model.events[slot]
            if self.is_open(slot) and not judgement.ended[slot].is_covered:
                judgement.closed |= 1 << slot
        self.report(&judgement, row)
        self.core.start_over()

    cdef report(self, Judgement *judgement, Row row):
        cdef int slot
        note = partial(self.shared.events.note, row.state, self.form, row.number, row.now)
        for slot in (SILENT_EVENT, LIMIT_EVENT, BEHAVIOUR_EVENT):
            facts = None
            if judgement.closed >> slot & 1:
                facts = judgement.ended[slot]
                note(slot, facts, True)
            if self.is_open(slot) and (judgement.opened | judgement.changed) >> slot & 1:
                facts = self.facts(slot)
                note(slot, facts, False)
            if judgement.opened >> slot & 1:
                row.raise_alarm(facts["cause"])

    @property
    def form(self):
        return form_of(self.seconds, self.offset)

    cpdef bint is_open(self, int slot) except -1:
        return self.core is not None and self.core.model.events[slot].cause != 0

    def facts(self, int slot):
        return self.core.model.events[slot]

    def wait(self, KeyState state, double waited):
        """No row has come for this long, by the clock."""
        is_dated = not (self.core is None or isnan(self.seconds) or isinf(self.offset))
        if is_dated and self.core._wait(waited):
            facts = self.facts(SILENT_EVENT)
            now = facts["start"] + round(waited, 3)
            self.shared.events.note(state, self.form, 0, now, SILENT_EVENT, facts, False)
        if is_dated and self.is_open(SILENT_EVENT):
            state.part(Screening).signal.vouch(waited)

    cpdef long long size(self) except -1:
        return self.shared.detector_bytes if self.core is None else 8 * self.core.memory.size

    def state(self):
        if self.core is not None:
            return ModelState(DETECTOR, {"form": self.form}, self.core._names(), *self.core._dump())

    def load(self, state):
        form = TimeForm(*state.params["form"])
        self.seconds, self.offset = (NAN, NAN) if form.kind == "rows" else form.stamp(0)[:2]
        self.core = self.shared.new_detector()
        self.core._take(list(state.names), state.arrays())
