cdef enum:
    MOST_BLAMED = 16  # features
cdef object FULL_OF_FEATURES = Phrase(
    "alarms use only the first {} features; choose those with {features}", MOST_DETECTOR_FEATURES
)


@cython.final
cdef class Detector(Watcher):
    """Scores each of a key's readings."""

    name = DETECTOR
    cdef DetectorCore core  # None until the first reading
    cdef bint has_limits  # this key's limits have been copied into `core`
    cdef MachineCore sensors  # if there are features
    # The facts of the feature that is to blame, or None: for a new event, and for each open fault.
    cdef dict blamed
    cdef list told_blame

    def __init__(self, shared):
        self.shared, self.told_blame = shared, [None, None]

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
        if row.is_last_replayed and self.core is not None:
            self.cover_replayed()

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
        if self.core.model.features == MOST_DETECTOR_FEATURES < len(built.names):
            self.shared.tell("alarm features", FULL_OF_FEATURES)
        if self.shared.holidays is not None and not isnan(seen.clock) and seen.use != WAITING_ROW:
            seen.use = HOLIDAY_ROW if self.shared.holidays(int(seen.clock // 86400)) else seen.use
        self.core.learn(&seen, &judgement)
        if 0 < count <= MOST_BLAMED and built.has_features and seen.use <= DOUBTED_ROW:
            self.weigh_features(row, &seen, &judgement)
        row.record[<int> SCORE] = judgement.score
        self.report(&judgement, row)

    cdef int set_up(self, Row row) except -1:
        if self.core is None:
            self.core = self.shared.new_detector()
        self.core.model.below, self.core.model.above = self.shared.config.limits(row.state.key)
        self.has_limits = True
        cdef bytes passed = self.shared.passed_limits.pop(row.state.key, None)
        if passed is not None:  # while there was no room for the key
            memcpy(&self.core.model.events[<int> LIMIT_EVENT], <char *> passed, sizeof(Event))
        return 0

    cdef watch_limits_alone(self, Row row):
        """A reading whose time cannot be read is taken to have come with the one before."""
        if self.core is not None and isnan(row.reading.seconds):
            row.now = self.seconds = row.state.screening.latest_time(self.seconds)
            self.watch_limits(row)

    cdef watch_limits(self, Row row):
        """It learns nothing of the reading."""
        cdef Observation seen
        cdef Judgement judgement
        if self.core is None or not isnan(row.reading.seconds):
            self.seconds, self.offset = row.reading.seconds, row.reading.offset
        self.set_up(row)
        seen.use, seen.is_whole, seen.wait, seen.mean_wait = WAITING_ROW, False, 0, 0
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
        is_calm = judgement.score < self.core.model.threshold
        is_calm = is_calm and not (self.is_open(FAULT_EVENT) or self.is_open(SECOND_FAULT_EVENT))
        seen.use = PLAIN_ROW if is_calm else WAITING_ROW
        current_engine().machine.learn(&self.sensors.model, values, seen, &unused)
        if judgement.opened:
            parts = self.sensors.blame()
            worst = int(np.argmax([part["blame"] for part in parts]))
            figures = {name: parts[worst][name] for name in ("expected", "observed", "quantum")}
            figures["observed_at"] = seen.stamp
            figures["moved"] = figures["observed"] - figures["expected"]
            self.blamed = figures | {"subject": row.built.features[worst - 1]} if worst else None
        return 0

    cdef Event *events(self) noexcept:
        return NULL if self.core is None else self.core.model.events

    cdef int take_blame(self, int slot) except -1:
        if slot == FAULT_EVENT or slot == SECOND_FAULT_EVENT:
            self.told_blame[slot == SECOND_FAULT_EVENT], self.blamed = self.blamed, None
        return 0

    cdef dict with_blame(self, int slot, dict facts, bint has_ended):
        blamed = self.told_blame[slot == SECOND_FAULT_EVENT]
        if not blamed or slot in (SILENT_EVENT, LIMIT_EVENT) or facts["cause"] == STUCK_CAUSE:
            return facts
        subject = blamed["subject"]
        facts |= {"subject": subject, "signals": [subject, self.shared.config.target_name]}
        return facts if facts["cause"] == NOISE_CAUSE else facts | blamed

    cdef bint opens_silence(self, double waited) except -1:
        return self.core._wait(waited)

    cpdef start_over(self, Row row):
        if self.core is None:
            return
        self.close_events((SILENT_EVENT, FAULT_EVENT, SECOND_FAULT_EVENT), row)
        self.core.start_over()
        self.sensors = None

    cpdef long long size(self) except -1:
        if self.core is None:
            return self.shared.detector_bytes
        cdef long long sensors = 0 if self.sensors is None else self.sensors.memory.size
        return 8 * (self.core.memory.size + sensors)

    def state(self):
        if self.core is None:
            return None
        params = {"form": self.form, "blamed": list(self.told_blame)}
        state = ModelState(DETECTOR, params, self.core._names(), *self.core._dump())
        if self.sensors is None:
            return state
        size = {"sensors": self.sensors.model.sensors}
        return with_part(state, "blame", ModelState(MACHINE, size, (), *self.sensors._dump()))

    def load(self, state):
        self.take_form(state.params["form"])
        self.core = self.shared.new_detector()
        self.core._take(list(state.names), state.arrays())
        self.told_blame = list(state.params["blamed"])
        if "blame" in state.params:
            part = part_of(state, "blame")
            self.sensors = MachineCore(part.params["sensors"], part.params["sensors"])
            self.sensors._load(part.arrays())
