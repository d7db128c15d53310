cdef tuple WATCHED_SLOTS = (SILENT_EVENT, LIMIT_EVENT, FAULT_EVENT, SECOND_FAULT_EVENT)


cdef class Watcher(Component):
    """Tells the monitor's log of the events of a key's detector or machine."""

    cdef object shared
    cdef double seconds, offset  # the latest reading's time; events show times in its form

    cdef Event *events(self) noexcept:
        """By slot, or NULL before the first reading."""
        return NULL

    cdef dict with_blame(self, int slot, dict facts, bint has_ended):
        return facts

    cdef int take_blame(self, int slot) except -1:
        """An event has opened in this slot."""
        return 0

    cdef bint opens_silence(self, double waited) except -1:
        return False

    @property
    def form(self):
        return form_of(self.seconds, self.offset)

    cdef int take_form(self, stored) except -1:
        form = TimeForm(*stored)
        self.seconds, self.offset = (NAN, NAN) if form.kind == "rows" else form.stamp(0)[:2]
        return 0

    cpdef bint is_open(self, int slot) except -1:
        cdef Event *events = self.events()
        return events != NULL and events[slot].cause != 0 and not events[slot].is_covered

    def facts(self, int slot):
        return self.with_blame(slot, self.events()[slot], False)

    cdef int report(self, Judgement *judgement, Row row) except -1:
        cdef int slot
        cdef bint has_opened
        if row.is_replayed or not (judgement.opened | judgement.changed | judgement.closed):
            return 0
        note = partial(self.shared.events.note, row.state, self.form, row.number, row.now)
        for slot in WATCHED_SLOTS:
            facts, counts, has_opened = None, False, judgement.opened >> slot & 1
            if judgement.closed >> slot & 1:
                facts = self.with_blame(slot, judgement.ended[slot], True)
                counts = note(slot, facts, True)
            if has_opened:
                self.take_blame(slot)
            if self.is_open(slot) and (has_opened or judgement.changed >> slot & 1):
                facts = self.facts(slot)
                counts = note(slot, facts, False)
            if counts and has_opened:
                row.raise_alarm(facts["cause"])
        return 0

    cdef int close_events(self, tuple slots, Row row) except -1:
        cdef int slot
        note = partial(self.shared.events.note, row.state, self.form, row.number, row.now)
        for slot in slots:
            if self.is_open(slot) and not row.is_replayed:
                note(slot, self.facts(slot), True)
        return 0

    cdef void cover_replayed(self) noexcept:
        """The replayed rows' events have been told before, so any that goes on is silent."""
        cdef Event *events = self.events()
        events[SILENT_EVENT].cause = 0
        events[FAULT_EVENT].is_covered = events[FAULT_EVENT].cause != 0
        events[SECOND_FAULT_EVENT].is_covered = events[SECOND_FAULT_EVENT].cause != 0

    def wait(self, KeyState state, double waited):
        """No row has come for this long, by the clock."""
        if self.events() == NULL or isnan(self.seconds) or isinf(self.offset):
            return
        if self.opens_silence(waited):
            facts = self.facts(SILENT_EVENT)
            now = facts["start"] + round(waited, 3)
            self.shared.events.note(state, self.form, 0, now, SILENT_EVENT, facts, False)
        if self.is_open(SILENT_EVENT):
            state.screening.signal.vouch(waited)
