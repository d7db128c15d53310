cdef object DUPLICATE = Problem("a duplicate")
cdef object UNTIMED = Problem("no time")
cdef object LATE = Problem("late", "its key has had a later reading")
cdef double SPAN_CHECK_ROWS = 16  # by then the sampling interval is known
cdef tuple KIND_NOTICES = (
    None,
    "comes when it changes, so each value is held until the next",
    None,
    "never falls except to start again, so it is taken for a running count",
    None,
)


@cython.final
cdef class Screening(Component):
    """Gives each of a key's rows to its `Signal`, which screens them for all the components.

    A row that the signal holds back passes through the components twice: on arrival, to be forecast
    and scored, and on release, to be learned.
    """

    name = SIGNAL
    cdef object shared
    cdef readonly Signal signal
    cdef readonly str unit  # the target's
    cdef list features  # the names of the signal's feature columns
    cdef KeyUnits units
    cdef tuple previous  # the last reading and its time, to tell a duplicate
    # Whether the regression learns a counter's rate instead of its count. With features or another
    # model than the default, the user may want the count.
    cdef bint learns_rate

    def __init__(self, shared):
        config = shared.config
        self.shared = shared
        self.unit = shared.unit
        self.units = KeyUnits(shared, {})
        if config.is_machine:
            self.signal = new_signal("sample", None, has_target=False)
        else:
            self.signal = new_signal(config.kind, shared.unit, config.bounds)

    @staticmethod
    def merge(states, respell):
        return states[0] if len(states) == 1 else ModelState(SIGNAL, {})

    cdef inline int take(self, Row row, Learner loop) except -1:
        """Take the row in hand through the signal, and so through the components."""
        cdef FeatureBuilder built = row.built
        cdef Reading *reading = &row.reading
        cdef Signal signal = self.signal
        if self.features is not built.features:
            self.use_features(built.features)
        built.read(row)
        if self.units.may_differ(built):
            self.units.apply(row)
            self.use_unit()
        reading.y = row.target
        reading.flags = APART if isnan(row.target) or (row.is_timed and isnan(reading.seconds)) else 0
        row.signal = signal
        signal.finding.verdict = ORDINARY
        if self.is_passed_over(row):
            reading.flags, reading.gathering = APART, 0
            return loop.learn(reading, row.x, row.texts, ARRIVING)
        if isnan(row.target) and isnan(built.hold):
            signal.glance(reading, row.x)
            return loop.learn(reading, row.x, row.texts, ARRIVING)
        if built.has_arrivals and row.index in built.readings.arrived:
            signal.memory.vouched = LARGEST
        cdef double kind = signal.memory.kind
        signal.feed(reading, row.x, row.texts, loop)
        if kind != signal.memory.kind and KIND_NOTICES[signal.kind]:
            self.shared.tell_kind(row.state.key, KIND_NOTICES[signal.kind])
        if signal.memory.rows == SPAN_CHECK_ROWS:
            self.shared.check_spans(row.state.key, facts_of(signal, self.unit))
        return 0

    cdef inline bint is_passed_over(self, Row row) except -1:
        if not isnan(row.built.dedupe) and self.repeats(row):
            row.problem = DUPLICATE
            return True
        if row.built.skips_late and is_late(self.signal, row.reading.seconds):
            row.problem = LATE
            return True
        return False

    cpdef prepare(self, Row row):
        if row.signal is None:
            express_target(row, row.reading.y, self.learns_rate)
            return
        if self.signal.finding.verdict == GLITCH and self.signal.has_target:
            self.report_glitch(row)
        if self.signal.memory.late and not isnan(row.target):
            self.report_step_back(row)
        express_target(row, row.target, self.learns_rate)

    cpdef start_over(self, Row row):
        row.learns_rate = self.learns_rate

    cdef use_features(self, list features):
        config = self.shared.config
        if self.features is not None and self.features != features[:len(self.features)]:
            self.signal.renew_features()
        self.features = features
        is_plain = len(features) == len(self.shared.builder.late)
        is_default = is_plain and self.shared.template._kind == "adaptive"
        self.learns_rate = not config.hold and (config.kind == "counter" or is_default)
        self.signal.widen(len(features), NAN)

    cdef use_unit(self):
        config = self.shared.config
        unit = config.unit or self.units.by_column.get(config.target_name, self.unit)
        if unit != self.unit:
            self.unit = unit
            self.signal.use_measure(measure_of(unit))

    cdef bint repeats(self, Row row) except -1:
        cdef Py_ssize_t k
        cdef double seconds = row.reading.seconds
        if isnan(row.target) or isnan(seconds):
            return False
        reading = [row.target]
        for k in range(len(self.features) if row.built.are_named else 0):
            reading.append(row.texts and row.texts[k] or (None if isnan(row.x[k]) else row.x[k]))
        if self.previous is not None and not row.built.readings.time_is_unsure(row.index):
            if reading == self.previous[0] and fabs(seconds - self.previous[1]) <= row.built.dedupe:
                return True
        self.previous = reading, seconds
        return False

    cdef report_glitch(self, Row row):
        cdef Py_ssize_t column = self.signal.finding.column
        name = self.features[column - 1] if column else self.shared.config.target_name
        problem = Problem(f"{name} is a glitch", f"{self.signal.finding.value:.15g}")
        if column:
            row.problem = row.problem or problem
        else:
            row.glitch = problem

    cdef report_step_back(self, Row row):
        if "late" not in self.shared.told and not (self.shared.config.hold or self.shared.sorts):
            shown = form_of(row.seconds, row.offset).show(row.seconds)
            loss = "; such rows are left out of forecasts and alarms until later times confirm them"
            is_lost = self.shared.config.alarms or self.shared.config.horizon
            self.shared.tell("late", f"time steps back at {shown}{loss if is_lost else ''}")

    def latest_time(self, double otherwise):
        cdef const Clock *clock = &self.signal.memory.clock
        return clock.now - self.signal.memory.shift if clock.rows else otherwise

    def reach(self):
        """The latest time that the clock has confirmed, how many rows had it, and the times that
        are still in doubt. None if it has had no time."""
        cdef const Clock *clock = &self.signal.memory.clock
        cdef double shift = self.signal.memory.shift
        if not clock.rows:
            return None
        suspects = [clock.suspects[k] - shift for k in range(<int> clock.held)]
        cdef double turned_back_at = self.signal.memory.turned_back_at
        if 0 <= turned_back_at - (clock.now - shift) < HOUR:
            # Rows of the hour that comes twice are placed with the last one before it.
            return turned_back_at, 1 + clock.rows - self.signal.memory.rows_at_turn, suspects
        return clock.now - shift, clock.ties or INFINITY, suspects

    cpdef long long size(self) except -1:
        return self.signal.size()

    def state(self):
        state = signal_state(self.signal)
        params = {"units": dict(self.units.by_column), "previous": self.previous}
        state.params.update({name: value for name, value in params.items() if value})
        return state._replace(names=self.features or ())

    def load(self, state):
        load_signal(self.signal, state)
        self.units = KeyUnits(self.shared, dict(state.params.get("units", {})))
        self.use_unit()
        self.previous = tuple(state.params.get("previous") or ()) or None
        self.features = list(state.names) if state.fields else None
        if not self.shared.learns:
            self.signal.declared = <int> self.signal.memory.kind


cdef inline bint is_late(Signal signal, double seconds) noexcept:
    """Whether this time is before the key's latest reading. A time long before the key's first row does
    not count as late, since the key's clock may be what is wrong."""
    cdef const Clock *clock = &signal.memory.clock
    cdef double age = INFINITY
    if clock.interval or clock.rows < 2:
        age = 2 * clock.rows * clock.interval
    return clock.now - age <= seconds + signal.memory.shift < clock.now


cdef inline void express_target(Row row, double y, bint learns_rate) noexcept:
    """Set `row.target` to what the lags and the regression learn: `y`, or a counter's rate."""
    if learns_rate and row.reading.gathering == <int> COUNTED:
        row.base, row.scale = row.reading.base, row.reading.scale
        row.target = (y - row.base) / row.scale
    else:
        row.base, row.scale, row.target = 0, 1, y
