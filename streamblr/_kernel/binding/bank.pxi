# The bank of Kalman filters.

MEMBER_COUNT = BANK_MEMBERS


@cython.final
cdef class BankCore:
    """`dynamics` has the members' noise, damping and fading. `prior` and `drift` have a row of
    variances for each term. A value is learned as its distance from the `centre` in the `unit`, and
    as the log of its ratio to that centre."""

    def __init__(self, dynamics, prior, drift, Py_ssize_t horizon, bint is_robust,
                 double centre=0, double unit=1, marks=(0, 0), state=None):
        cdef Py_ssize_t terms = len(drift), triangle = terms * (terms + 1) // 2
        cdef Py_ssize_t rows = triangle + (BANK_COPIES * BANK_SCALES + 1) * terms
        if dynamics.shape != (3, BANK_MEMBERS) or drift.shape != (terms, BANK_MEMBERS) or (
            terms < MOVING_TERMS or horizon < 1
        ):
            raise ValueError("the bank's arrays do not fit its members")
        self.centre, self.unit = centre, unit
        self.dynamics = np.array(dynamics, float, order="C")
        self.drift = np.array(drift, float, order="C")
        # Aligned, since the loops would otherwise straddle cache lines.
        block = np.empty(rows * BANK_MEMBERS + sizeof(BankScores) // sizeof(double) + 8)
        self.state = block[(8 - <size_t> cells_of(block) // 8 % 8) % 8:][:len(block) - 8]
        self.state[:] = 0 if state is None else state
        if state is None:
            diagonal = np.arange(1, terms + 1).cumsum() - 1
            self.state[:triangle * BANK_MEMBERS].reshape(triangle, -1)[diagonal] = prior
        cdef KalmanBank *b = &self.bank
        b.terms, b.horizon, b.is_robust, b.has_logs = terms, horizon, is_robust, is_robust
        b.marks[0], b.marks[1] = max(marks[0], 0), min(marks[1], terms - MOVING_TERMS)
        b.noise, b.drift = cells_of(self.dynamics), cells_of(self.drift)
        b.damping, b.fading = b.noise + BANK_MEMBERS, b.noise + 2 * BANK_MEMBERS
        b.covariance = cells_of(self.state)
        b.means = b.covariance + triangle * BANK_MEMBERS
        b.work = b.covariance + (rows - terms) * BANK_MEMBERS
        b.scores = <BankScores *> (b.covariance + rows * BANK_MEMBERS)

    @property
    def nbytes(self):
        return self.state.nbytes + self.drift.nbytes

    def copy(self):
        cdef KalmanBank *b = &self.bank
        cdef BankCore copy = BankCore(
            self.dynamics, None, self.drift, b.horizon, b.is_robust, self.centre, self.unit,
            b.marks, self.state,
        )
        copy.bank.has_logs = b.has_logs
        return copy

    cdef const double *rows_of(self, const double[:, ::1] x) except NULL:
        if x.shape[1] != self.bank.terms - MOVING_TERMS:
            raise ValueError("the rows do not fit the bank's terms")
        return &x[0, 0] if x.shape[0] and x.shape[1] else self.bank.work

    cdef void learn_step(self, const double *x, double value) noexcept:
        """Both scales have the same slope at the centre, so their evidence can be compared. Once a
        value has no log, that scale is given up."""
        cdef double y[BANK_SCALES]
        self.bank.has_logs &= isnan(value) or (value > 0 and self.centre > 0)
        y[0] = y[1] = NAN
        if not isnan(value):
            y[0] = min(max((value - self.centre) / self.unit, -1e30), 1e30)
            y[1] = min(max(log(value / self.centre), -70), 70) if self.bank.has_logs else 0
        current_engine().forecaster.learn_bank(&self.bank, 1, x, y)

    def learn(self, const double[:, ::1] x, const double[:] values):
        cdef const double *rows = self.rows_of(x)
        cdef Py_ssize_t r
        if values.shape[0] != x.shape[0]:
            raise ValueError("each row needs its value")
        for r in range(values.shape[0]):
            self.learn_step(rows + r * x.shape[1], values[r])

    @property
    def seen(self):
        return self.bank.scores.seen

    def merits(self, bint is_sparse):
        """For each scale that is in use, the log of each member's weight before its prior."""
        merits = np.empty((1 + self.bank.has_logs, BANK_MEMBERS))
        current_engine().forecaster.judge_bank(&self.bank, is_sparse, cells_of(merits))
        return merits

    cdef void fill(self, Py_ssize_t first, Py_ssize_t count, const double *x,
                   const double *log_priors, bint is_sparse, double *knots,
                   double *parts) noexcept:
        cdef BankChoice choice = BankChoice(log_priors, is_sparse, self.centre, self.unit)
        current_engine().forecaster.forecast_bank(&self.bank, &choice, first, count, x, knots, parts)

    def forecast(self, Py_ssize_t first, const double[:, ::1] x, const double[::1] log_priors,
                 bint is_sparse, bint with_parts):
        """For each lead from `first`, its knots; and each term's part, or None."""
        if log_priors.shape[0] != BANK_MEMBERS or first < 1:
            raise ValueError("each member needs a prior")
        knots = np.empty((x.shape[0], KNOTS))
        parts = np.empty((x.shape[0], self.bank.terms)) if with_parts else None
        self.fill(first, x.shape[0], self.rows_of(x), &log_priors[0], is_sparse, cells_of(knots),
                  cells_of(parts) if with_parts else NULL)
        return knots, parts
