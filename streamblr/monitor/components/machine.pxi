# Where only their relations show a fault, sensors with this share of the worst blame are named.
cdef double BLAMED_SHARE = 0.4
# Two sensors with so high a correlation, given the others, nearly copy each other.
cdef double TWIN_LIKENESS = 0.8
# A code that lasts is shown for so many rows. It is then stuck, and the others stand in for it.
cdef int SHOWN_GLITCHES = 6

cdef struct SensorRecord:
    double y, mean, lower, upper


cdef list at_fault(list parts):
    """The sensors' numbers, worst first."""
    order = np.argsort([-part["blame"] for part in parts], kind="stable").tolist()
    worst = parts[order[0]]
    least = INFINITY if worst["is_off"] else BLAMED_SHARE * worst["blame"]
    return [order[0], *[k for k in order[1:] if parts[k]["is_off"] or parts[k]["blame"] > least]]


@cython.final
cdef class Machine(Watcher):
    """A key's sensors, watched as one. It takes the place of the regression and the detector."""

    name, may_park = MODEL, True
    cdef MachineCore core  # None until the first row
    cdef readonly tuple sensors
    cdef readonly object model  # a regression of the targets on the features, if one was given
    # An interval's half-width in deviations; the score above which a row is an anomaly.
    cdef double reach, strange
    cdef list silent  # the sensors of the open dropout

    def __init__(self, shared):
        self.shared, self.silent = shared, []
        self.reach = normal_score((1 + shared.config.level) / 2)
        self.strange = -log(shared.config.alarm_rate)
        self.model = shared.several and shared.several.clone()

    @staticmethod
    def is_wanted(config):
        return config.is_machine

    cpdef update(self, Row row):
        """A machine takes a row's values when they arrive, and its wait once its time is sure."""
        cdef Observation seen
        cdef Judgement judgement
        cdef Reading *reading = &row.reading
        if row.problem is not None or isnan(reading.y):
            return
        if self.core is None or len(self.sensors) < len(row.built.features):
            self.take_sensors(row.built.features)
        self.seconds, self.offset = reading.seconds, reading.offset
        observe(reading, NULL, &seen)
        seen.stamp = reading.number if isnan(reading.seconds) else reading.seconds
        if <int> reading.flags & FOR_SERIES:
            current_engine().machine.wait(&self.core.model, seen.wait, &seen, &judgement)
            if self.shared.config.alarms:
                self.report(&judgement, row)
        if row.signal is not None:
            self.watch(row, &seen)
        elif row.is_replayed and <int> reading.flags & FOR_ROWS:
            seen.use = PLAIN_ROW
            current_engine().machine.learn(&self.core.model, row.x, &seen, &judgement)
            self.cover_replayed()

    cdef int take_sensors(self, list sensors) except -1:
        cdef MachineCore core = self.shared.new_machine(len(sensors))
        if self.core is not None:
            current_engine().machine.take_over(&core.model, &self.core.model)
        self.core, self.sensors = core, tuple(sensors)
        return 0

    cdef int watch(self, Row row, Observation *seen) except -1:
        cdef Judgement judgement
        cdef const Finding *finding = &row.signal.finding
        cdef bint is_news = finding.is_new or 0 <= finding.rows - LASTING_GLITCH < SHOWN_GLITCHES
        cdef bint shows_glitch = finding.verdict == GLITCH and is_news and self.has_read(finding)
        if not self.shared.learns:
            seen.use = WAITING_ROW
        elif self.shared.holidays and self.shared.holidays(int(seen.clock // 86400)):
            seen.use = HOLIDAY_ROW
        else:
            seen.use = DOUBTED_ROW if shows_glitch or finding.verdict == FAR else PLAIN_ROW
        if shows_glitch:
            row.x[finding.column - 1] = finding.value
        current_engine().machine.learn(&self.core.model, row.x, seen, &judgement)
        if shows_glitch:
            row.x[finding.column - 1] = NAN
        self.write(row, judgement.score)
        return self.report(&judgement, row)

    cdef inline bint has_read(self, const Finding *finding) noexcept:
        """Whether the sensor is known well enough for its glitch to be an event."""
        return not isnan(self.core.model.deviations[finding.column - 1])

    cpdef start_over(self, Row row):
        if self.shared.learns:
            self.close_events(WATCHED_SLOTS * self.shared.config.alarms, row)
            self.core = None

    cdef int write(self, Row row, double score) except -1:
        cdef SensorRecord *records = <SensorRecord *> (row.record + <int> COLUMNS)
        cdef Py_ssize_t k, count = self.core.model.watched
        cdef double mean, margin
        for k in range(count):
            mean = self.core.model.means[k]
            margin = self.reach * self.core.model.deviations[k]
            records[k].y, records[k].mean = row.built.cells[FIRST + k, row.index], mean
            records[k].lower, records[k].upper = mean - margin, mean + margin
        row.record[<int> SCORE] = score
        row.record[<int> OUTCOME] = <int> (ANOMALY if score > self.strange else LEARNED)
        if self.model is not None:
            self.regress(row, count)
        return 0

    cdef int regress(self, Row row, Py_ssize_t count) except -1:
        """Overwrite the record's forecasts with `model`'s, which use only the features. Then let
        `model` learn the row."""
        cdef SensorRecord *records = <SensorRecord *> (row.record + <int> COLUMNS)
        cdef Py_ssize_t k
        x = {self.sensors[k]: row.x[k] for k in range(count, len(self.sensors))}
        is_whole = not np.isnan(list(x.values())).any()
        joint = self.model.predict_dist_one(x) if is_whole else {}
        for k in range(count):
            made = joint.get(self.sensors[k])
            ends = made.interval(self.shared.config.level) if made else (NAN, NAN)
            records[k].mean = made.mean if made else NAN
            records[k].lower, records[k].upper = ends if ends[1] < INFINITY else (NAN, NAN)
        if is_whole and row.signal.finding.verdict == ORDINARY:
            self.model.learn_one(x, {self.sensors[k]: row.x[k] for k in range(count)})
        return 0

    cdef Event *events(self) noexcept:
        return NULL if self.core is None else self.core.model.events

    cdef dict with_blame(self, int slot, dict facts, bint has_ended):
        names = self.sensors[:self.core.model.watched]
        if slot == SILENT_EVENT:
            return facts | {"subject": "reading", "signals": names}
        parts = self.core.blame(slot, has_ended)
        if slot == LIMIT_EVENT:
            silent = [k for k, part in enumerate(parts) if part["is_off"]]
            self.silent = silent or self.silent or [0]
            first, *others = self.silent
        else:
            first, *others = at_fault(parts)
            is_twin = others and parts[others[0]]["likeness"] > TWIN_LIKENESS
            facts["has_twin"] = is_twin and not parts[first]["is_off"]
        return facts | {
            "subject": names[first],
            "signals": [names[k] for k in (first, *others)],
            "others": [parts[k] | {"subject": names[k]} for k in others],
        }

    cdef bint opens_silence(self, double waited) except -1:
        cdef Judgement judgement
        current_engine().machine.wait(&self.core.model, waited, NULL, &judgement)
        return judgement.opened != 0

    cpdef long long size(self) except -1:
        return self.shared.machine_bytes() if self.core is None else 8 * self.core.memory.size

    def state(self):
        if self.core is None:
            return None
        params = {"form": self.form, "silent": self.silent}
        state = ModelState(MACHINE, params, self.sensors, *self.core._dump())
        return state if self.model is None else with_part(state, "regression", self.model._state())

    def load(self, state):
        self.take_form(state.params["form"])
        self.sensors, self.silent = tuple(state.names), list(state.params["silent"])
        self.core = self.shared.new_machine(len(self.sensors))
        self.core._load(state.arrays())
        if self.model is not None:
            self.model = self.model._from_state(part_of(state, "regression"))
