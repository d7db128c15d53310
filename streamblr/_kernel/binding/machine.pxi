# A machine: several sensors that are watched as one.

LARGEST_MACHINE = MOST_SENSORS


@cython.final
cdef class MachineCore(SeriesModel):
    """With no `rate` it raises no events, and only says which sensor has been strange."""

    def __cinit__(self, Py_ssize_t sensors, Py_ssize_t watched, tuple rate=None):
        if not 0 < watched <= sensors <= MOST_SENSORS:
            raise ValueError(f"a machine has from 1 to {MOST_SENSORS} sensors")
        self.model.sensors, self.model.watched = sensors, watched
        self.model.raises_events = rate is not None
        self.model.threshold, self.model.rarity = (-log(rate[0]), rate[1]) if rate else (1, 0)
        self.allocate()
        current_engine().machine.start(&self.model)

    cdef void lay_out(self, Layout *layout) noexcept:
        current_engine().machine.lay_out(&self.model, layout)

    cdef bint is_sound(self) noexcept:
        return current_engine().machine.sound(&self.model)

    def blame(self, int slot=EVENT_SLOTS, bint has_ended=False):
        """Each watched sensor's part in an event, or by default in the latest row."""
        cdef Blame parts[MOST_SENSORS]
        current_engine().machine.blame(&self.model, slot, has_ended, parts)
        return [parts[k] for k in range(self.model.watched)]
