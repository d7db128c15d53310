cdef double BLAMED_SHARE = 0.4  # of the worst sensor's blame, for another to be named

cdef struct SensorRecord:
    double y, mean, lower, upper


@cython.final
cdef class Machine(Component):
    """A key's sensors, watched as one. It takes the place of the regression and the detector."""

    name, may_park = MODEL, True
    cdef object shared
    cdef MachineCore core  # None until the first row
    cdef readonly tuple sensors
    cdef readonly object model  # a regression of the targets on the features, if one was given
    cdef double seconds, offset  # of the latest row, whose form its events' times have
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
            self.report(&judgement, row)
        if row.signal is not None:
            self.watch(row, &seen)
        elif row.is_replayed and <int> reading.flags & FOR_ROWS:
            seen.use = PLAIN_ROW
            current_engine().machine.learn(&self.core.model, row.x, &seen, &judgement)
            self.core.model.events[BEHAVIOUR_EVENT].cause = 0

    cdef int take_sensors(self, list sensors) except -1:
        cdef MachineCore core = self.shared.new_machine(len(sensors))
        if self.core is not None:
            current_engine().machine.take_over(&core.model, &self.core.model)
        self.core, self.sensors = core, tuple(sensors)
        return 0

    cdef int watch(self, Row row, Observation *seen) except -1:
        cdef Judgement judgement
        cdef const Finding *finding = &row.signal.finding
        cdef bint is_news = finding.is_new or finding.rows == LASTING_GLITCH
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
        cdef Judgement judgement
        cdef int slot
        if self.core is None or not self.shared.learns:
            return
        judgement.opened = judgement.changed = judgement.closed = 0
        for slot in SILENT_EVENT, LIMIT_EVENT, BEHAVIOUR_EVENT:
            judgement.ended[slot] = self.core.model.events[slot]
            judgement.closed |= self.is_open(slot) << slot
        self.report(&judgement, row)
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

    cdef int report(self, Judgement *judgement, Row row) except -1:
        cdef int slot
        if not (judgement.opened | judgement.changed | judgement.closed):
            return 0
        if row.is_replayed or not self.shared.config.alarms:
            return 0
        note = partial(self.shared.events.note, row.state, self.form, row.number, row.now)
        for slot in (SILENT_EVENT, LIMIT_EVENT, BEHAVIOUR_EVENT):
            if judgement.closed >> slot & 1:
                counts = note(slot, facts := self.with_blame(slot, judgement.ended[slot]), True)
            elif (judgement.opened | judgement.changed) >> slot & 1:
                counts = note(slot, facts := self.facts(slot), False)
            if judgement.opened >> slot & 1 and counts:
                row.raise_alarm(facts["cause"])
        return 0

    cdef dict with_blame(self, int slot, dict facts):
        blame, names = self.core.blame(), self.sensors[:self.core.model.watched]
        if slot == SILENT_EVENT:
            return facts | {"subject": "reading", "signals": names}
        if slot == LIMIT_EVENT:
            self.silent = np.flatnonzero(blame[:, 3]).tolist() or self.silent or [0]
            order = self.silent
        else:
            order = np.argsort(-blame[:, 0], kind="stable").tolist()
            order = [k for k in order if blame[k, 0] >= BLAMED_SHARE * blame[order[0], 0]]
        return facts | {
            "subject": names[order[0]],
            "signals": [names[k] for k in order],
            "others": [(names[k], *blame[k, 1:3].tolist()) for k in order[1:]],
        }

    @property
    def form(self):
        return form_of(self.seconds, self.offset)

    def is_open(self, int slot):
        return self.core is not None and self.core.model.events[slot].cause != 0

    def facts(self, int slot):
        return self.with_blame(slot, self.core.model.events[slot])

    def wait(self, KeyState state, double waited):
        """No row has come for this long, by the clock."""
        cdef Judgement judgement
        if self.core is None or isnan(self.seconds) or isinf(self.offset):
            return
        current_engine().machine.wait(&self.core.model, waited, NULL, &judgement)
        if judgement.opened:
            facts = self.facts(SILENT_EVENT)
            now = facts["start"] + round(waited, 3)
            self.shared.events.note(state, self.form, 0, now, SILENT_EVENT, facts, False)
        if self.core.model.events[SILENT_EVENT].cause:
            state.screening.signal.vouch(waited)

    cpdef long long size(self) except -1:
        return self.shared.machine_bytes() if self.core is None else 8 * self.core.memory.size

    def state(self):
        if self.core is None:
            return None
        params = {"form": self.form, "silent": self.silent}
        state = ModelState(MACHINE, params, self.sensors, *self.core._dump())
        return state if self.model is None else with_part(state, "regression", self.model._state())

    def load(self, state):
        form = TimeForm(*state.params["form"])
        self.seconds, self.offset = (NAN, NAN) if form.kind == "rows" else form.stamp(0)[:2]
        self.sensors, self.silent = tuple(state.names), list(state.params["silent"])
        self.core = self.shared.new_machine(len(self.sensors))
        self.core._load(state.arrays())
        if self.model is not None:
            self.model = self.model._from_state(part_of(state, "regression"))
