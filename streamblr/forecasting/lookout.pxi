# A monitor's quick way with a series: learn a reading, and forecast the horizon's last step.

# What an `Outlook` and its engine go by, beside the survey. A change of any ends a lookout.
cdef struct Circumstances:
    double edits, capacity, kind, measure
    double is_young, has_fractions, is_negative, has_many_zeros


@cython.final
cdef class Lookout:
    """An outlook's choices, kept for the rows that follow while they hold. With a `run` it
    forecasts by that bank, and otherwise by the direct regressions."""

    cdef Steps steps
    cdef Signal signal
    cdef BankRun run
    cdef TermCursor terms
    cdef const double[::1] log_priors
    cdef object as_counts, label
    cdef Support support
    cdef Circumstances known
    cdef double horizon, score, first_step, end_step, young_steps
    cdef bint was_sparse, is_sparse

    def __init__(self, Steps steps, Signal signal, *, double horizon, double score, bounds,
                 bint is_whole, span, double young_steps, bint was_sparse, bint is_sparse,
                 BankRun run, log_priors, as_counts, label):
        """The survey holds for the steps of `span`. `as_counts` turns knots into those of counts,
        and `label` names the step at a lead. Either may be None."""
        self.steps, self.signal, self.horizon, self.score = steps, signal, horizon, score
        self.support = support_of(bounds[0], bounds[1], is_whole)
        self.first_step, self.end_step = span
        self.young_steps, self.was_sparse, self.is_sparse = young_steps, was_sparse, is_sparse
        self.run, self.log_priors, self.as_counts, self.label = run, log_priors, as_counts, label
        self.terms = None if run is None else TermCursor(run.design)
        self.known = self.circumstances()

    cdef Circumstances circumstances(self) noexcept:
        cdef const Recorded *seen = &self.steps.history.seen
        cdef Circumstances now
        now.edits, now.capacity = seen.edits, seen.capacity
        now.kind, now.measure = self.signal.memory.kind, self.signal.measure
        now.is_young = seen.steps <= self.young_steps
        now.has_fractions = seen.has_fractions
        now.is_negative = (seen.least < 0) + 2 * (self.signal.memory.count.last < 0)
        now.has_many_zeros = self.was_sparse and self.steps.history.has_many_zeros()
        return now

    cdef bint holds(self, Steps steps, Signal signal) except -1:
        if steps is not self.steps or signal is not self.signal:
            return False
        cdef Circumstances now = self.circumstances()
        if memcmp(&now, &self.known, sizeof(Circumstances)):
            return False
        if signal.doubted.count or signal.waiting.count or is_disordered(signal):
            return False
        if steps.is_too_short() or steps.skips_days() or steps.is_closed(self.horizon):
            return False
        return self.first_step <= steps.history.seen.newest < self.end_step

    cdef bint fill_by_bank(self, double *knots) except -1:
        cdef History history = self.steps.history
        cdef bint is_early = self.steps.is_early()
        cdef BankCore core = self.run.caught_up(history, is_early, history.has_single_readings())
        if core is None:
            return False
        cdef const double *x = self.terms.at(history.seen.newest + self.horizon)
        core.fill(<Py_ssize_t> self.horizon + is_early, 1, x, &self.log_priors[0], self.is_sparse,
                  knots, NULL)
        if self.as_counts is not None:
            row = np.empty((1, KNOTS))
            memcpy(cells_of(row), knots, 8 * KNOTS)
            row = self.as_counts(row)
            memcpy(knots, cells_of(row), 8 * KNOTS)
        return True

    def end(self, Steps steps, Signal signal):
        """As `Outlook.end` gives it, or None if that has to be asked."""
        cdef double knots[KNOTS]
        cdef double parts[PARTS]
        cdef double figures[3]
        cdef double scratch[3]
        if not self.holds(steps, signal):
            return None
        if self.run is None:
            steps.fill(steps.plain, self.horizon, 1, NULL, scratch, knots, parts)
        elif not self.fill_by_bank(knots):
            return None
        summarise(knots, &self.support, self.score, figures)
        if self.label is None:
            seconds = steps.start_of(steps.history.seen.newest + self.horizon)
        else:
            seconds = self.label(steps, int(self.horizon))
        return seconds, figures[0], figures[1], figures[2]


cpdef bint is_disordered(Signal signal) noexcept:
    """Whether most of its readings came before those ahead of them."""
    return signal.memory.rows >= SETTLING and signal.memory.late > 0.75 * signal.memory.rows
