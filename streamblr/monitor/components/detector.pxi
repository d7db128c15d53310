cdef enum:
    MOST_BLAMED = 16  # features
    NOISE = 4  # causes
    STUCK = 5


@cython.final
cdef class Detector(Component):
    """Scores each of a key's readings, and tells the monitor's log of its events."""

    name = DETECTOR
    cdef object shared
    cdef DetectorCore core  # None until the first reading
    cdef double seconds, offset  # the latest reading's time; events show times in its form
    cdef bint has_limits  # this key's limits have been copied into `core`
    cdef MachineCore sensors  # if there are features
    # `[feature, expected, observed]`, for a new event and for the open event.
    cdef list blamed, told_blame

    def __init__(self, shared):
        self.shared = shared

    @staticmethod
    def is_wanted(config):
        return config.alarms and not config.is_machine

    @staticmethod
    def check_change(former, config):
        if not config.alarms:
            raise UsageError(Phrase("has learned its alarms; give {alarms}, or {afresh}"))
        if former.cycle != config.cycle:
            fault = f"has learned its alarms on a cycle of {shown_duration(former.cycle)}"
            raise UsageError(Phrase("{}, so {seasons} must start with that; or {afresh}", fault))

    cpdef update(self, Row row):
        self.watch(row)
        # The replayed rows' events have been told before, so one that is still open is let go.
        if row.is_last_replayed and self.core is not None:
            self.core.model.events[BEHAVIOUR_EVENT].cause = 0
            self.core.model.events[SILENT_EVENT].cause = 0

    cdef inline watch(self, Row row):
        cdef Observation seen
        cdef Judgement judgement
        cdef FeatureBuilder built = row.built
        cdef Py_ssize_t count = len(built.features)
        cdef Reading reading = row.reading
        if not (comes_again(row, &reading) or <int> reading.flags & FOR_SERIES):
            if row.signal is None or isnan(row.given):
                return
            if <int> reading.flags & APART:
                return self.watch_limits_alone(row)
        cdef const Finding *finding = NULL if row.signal is None else &row.signal.finding
        observe(&reading, finding, &seen)
        if finding:  # limits see every reading as it came, and only then
            seen.read = reading.y if isnan(row.given) else row.given
        if not self.has_limits:
            self.set_up(row)
        self.seconds, self.offset = reading.seconds, reading.offset
        seen.stamp = reading.number if isnan(reading.seconds) else reading.seconds
        seen.is_whole = row.problem is None or built.has_features or not count
        if finding and finding.verdict and finding.column:
            seen.is_whole = False
        elif count and built.has_features:
            self.core.use_features(built.numeric_names, built.values, count, built.derived)
        elif count and seen.is_whole:
            self.core.use_features(built.names, built.values, len(built.names), built.derived)
        if self.shared.holidays is not None and not isnan(seen.clock) and seen.use != WAITING_ROW:
            seen.use = HOLIDAY_ROW if self.shared.holidays(int(seen.clock // 86400)) else seen.use
        self.core.learn(&seen, &judgement)
        if 0 < count <= MOST_BLAMED and built.has_features and seen.use <= DOUBTED_ROW:
            self.weigh_features(row, &seen, &judgement)
        row.record[<int> SCORE] = judgement.score
        if judgement.opened | judgement.changed | judgement.closed and not row.is_replayed:
            self.report(&judgement, row)

    cdef int set_up(self, Row row) except -1:
        if self.core is None:
            self.core = self.shared.new_detector()
        self.core.model.below, self.core.model.above = self.shared.config.limits(row.state.key)
        self.has_limits = True
        return 0

    cdef watch_limits_alone(self, Row row):
        """A reading whose time cannot be read is taken to have come with the one before."""
        cdef Observation seen
        cdef Judgement judgement
        if self.core is None or not isnan(row.reading.seconds):
            return
        self.set_up(row)
        row.now = self.seconds = row.state.screening.latest_time(self.seconds)
        seen.use, seen.is_whole, seen.wait = WAITING_ROW, False, 0
        seen.y = seen.read = row.given
        seen.time = seen.clock = seen.stamp = row.now
        self.core.learn(&seen, &judgement)
        self.report(&judgement, row)

    cdef int weigh_features(self, Row row, Observation *seen, Judgement *judgement) except -1:
        """Model the target and features as a machine's sensors, to find which caused an event."""
        cdef double values[MOST_BLAMED + 1]
        cdef Judgement unused
        cdef Py_ssize_t count = len(row.built.features)
        if self.sensors is None or self.sensors.model.sensors != count + 1:
            self.sensors = MachineCore(count + 1, count + 1)
        values[0] = seen.y
        memcpy(values + 1, row.built.values, count * sizeof(double))
        is_calm = not self.is_open(BEHAVIOUR_EVENT) and judgement.score < self.core.model.threshold
        seen.use = PLAIN_ROW if is_calm else WAITING_ROW
        current_engine().machine.learn(&self.sensors.model, values, seen, &unused)
        if judgement.opened >> BEHAVIOUR_EVENT & 1:
            blame, self.blamed = self.sensors.blame(True), None
            worst = int(blame[:, 0].argmax())
            if worst and self.core.model.events[BEHAVIOUR_EVENT].cause != STUCK:
                self.blamed = [row.built.features[worst - 1], *blame[worst, 1:3].tolist()]
        return 0

    cdef dict with_blame(self, int slot, dict facts):
        if slot != BEHAVIOUR_EVENT or not self.told_blame or facts["cause"] == STUCK:
            return facts
        name, expected, observed = self.told_blame
        figures = {} if facts["cause"] == NOISE else {"expected": expected, "observed": observed}
        signals = [name, self.shared.config.target_name]
        return facts | figures | {"subject": name, "signals": signals, "moved": 0}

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
        self.sensors = None

    cdef report(self, Judgement *judgement, Row row):
        cdef int slot
        note = partial(self.shared.events.note, row.state, self.form, row.number, row.now)
        for slot in (SILENT_EVENT, LIMIT_EVENT, BEHAVIOUR_EVENT):
            facts, counts = None, False
            if judgement.closed >> slot & 1:
                if judgement.opened >> slot & 1 and not self.is_open(slot):
                    self.told_blame = self.blamed
                facts = self.with_blame(slot, judgement.ended[slot])
                counts = note(slot, facts, True)
            if slot == BEHAVIOUR_EVENT and judgement.opened >> slot & 1:
                self.told_blame, self.blamed = self.blamed, None
            if self.is_open(slot) and (judgement.opened | judgement.changed) >> slot & 1:
                facts = self.facts(slot)
                counts = note(slot, facts, False)
            if counts and judgement.opened >> slot & 1:
                row.raise_alarm(facts["cause"])

    @property
    def form(self):
        return form_of(self.seconds, self.offset)

    cpdef bint is_open(self, int slot) except -1:
        return self.core is not None and self.core.model.events[slot].cause != 0

    def facts(self, int slot):
        return self.with_blame(slot, self.core.model.events[slot])

    def wait(self, KeyState state, double waited):
        """No row has come for this long, by the clock."""
        is_dated = not (self.core is None or isnan(self.seconds) or isinf(self.offset))
        if is_dated and self.core._wait(waited):
            facts = self.facts(SILENT_EVENT)
            now = facts["start"] + round(waited, 3)
            self.shared.events.note(state, self.form, 0, now, SILENT_EVENT, facts, False)
        if is_dated and self.is_open(SILENT_EVENT):
            state.screening.signal.vouch(waited)

    cpdef long long size(self) except -1:
        if self.core is None:
            return self.shared.detector_bytes
        cdef long long sensors = 0 if self.sensors is None else self.sensors.memory.size
        return 8 * (self.core.memory.size + sensors)

    def state(self):
        if self.core is None:
            return None
        params = {"form": self.form} | ({"blamed": self.told_blame} if self.told_blame else {})
        state = ModelState(DETECTOR, params, self.core._names(), *self.core._dump())
        if self.sensors is None:
            return state
        size = {"sensors": self.sensors.model.sensors}
        return with_part(state, "blame", ModelState(MACHINE, size, (), *self.sensors._dump()))

    def load(self, state):
        form = TimeForm(*state.params["form"])
        self.seconds, self.offset = (NAN, NAN) if form.kind == "rows" else form.stamp(0)[:2]
        self.core = self.shared.new_detector()
        self.core._take(list(state.names), state.arrays())
        self.told_blame = state.params.get("blamed")
        if "blame" in state.params:
            part = part_of(state, "blame")
            self.sensors = MachineCore(part.params["sensors"], part.params["sensors"])
            self.sensors._load(part.arrays())
