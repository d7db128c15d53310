# The bank of Kalman filters, and the knots of a count.

cdef enum:
    COUNTERS = 4  # before the arrays of BankScores
    SCORES = COUNTERS + 4 * BANK_SCALES * BANK_MEMBERS

MEMBER_COUNT = BANK_MEMBERS


@cython.final
cdef class BankCore:
    """`dynamics` has the members' noise, damping and fading. `prior` and `drift` have a row of
    variances for each term."""

    cdef KalmanBank bank
    cdef object dynamics, drift, state

    def __init__(self, dynamics, prior, drift, Py_ssize_t horizon, bint is_robust,
                 marks=(0, 0), state=None):
        cdef Py_ssize_t terms = len(drift), triangle = terms * (terms + 1) // 2
        cdef Py_ssize_t rows = triangle + (BANK_COPIES * BANK_SCALES + 1) * terms
        if dynamics.shape != (3, BANK_MEMBERS) or drift.shape != (terms, BANK_MEMBERS) or (
            terms < MOVING_TERMS or horizon < 1
        ):
            raise ValueError("the bank's arrays do not fit its members")
        self.dynamics = np.array(dynamics, float, order="C")
        self.drift = np.array(drift, float, order="C")
        # Aligned, since the loops would otherwise straddle cache lines.
        block = np.empty(rows * BANK_MEMBERS + SCORES + 8)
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
            self.dynamics, None, self.drift, b.horizon, b.is_robust, b.marks, self.state
        )
        copy.bank.has_logs = b.has_logs
        return copy

    cdef const double *rows_of(self, const double[:, ::1] x) except NULL:
        if x.shape[1] != self.bank.terms - MOVING_TERMS:
            raise ValueError("the rows do not fit the bank's terms")
        return &x[0, 0] if x.shape[0] and x.shape[1] else self.bank.work

    def learn(self, const double[:, ::1] x, const double[:] values, double centre, double unit):
        """Both scales have the same slope at the centre, so their evidence can be compared. Once a
        value has no log, that scale is given up."""
        cdef double y[BANK_SCALES]
        cdef const double *rows = self.rows_of(x)
        cdef Py_ssize_t r
        if values.shape[0] != x.shape[0]:
            raise ValueError("each row needs its value")
        for r in range(values.shape[0]):
            self.bank.has_logs &= isnan(values[r]) or (values[r] > 0 and centre > 0)
            y[0] = y[1] = NAN
            if not isnan(values[r]):
                y[0] = min(max((values[r] - centre) / unit, -1e30), 1e30)
                y[1] = min(max(log(values[r] / centre), -70), 70) if self.bank.has_logs else 0
            current_engine().forecaster.learn_bank(&self.bank, 1, rows + r * x.shape[1], y)

    @property
    def seen(self):
        return self.bank.scores.seen

    @property
    def scored(self):
        """The errors ahead that its losses are of."""
        return self.bank.scores.scored

    def scores(self):
        """For each scale that is in use, the members' costs and losses."""
        arrays = self.state[len(self.state) - SCORES + COUNTERS:]
        return arrays.reshape(-1, BANK_SCALES, BANK_MEMBERS)[:2, :1 + self.bank.has_logs]

    def forecast(self, Py_ssize_t first, const double[:, ::1] x, const double[::1] log_priors,
                 tuple powers, double centre, double unit, bint with_parts):
        """For each lead from `first`, its knots; and each term's part, or None. `powers` are those
        of the evidence and of the loss in a member's weight."""
        if log_priors.shape[0] != BANK_MEMBERS or first < 1:
            raise ValueError("each member needs a prior")
        cdef BankChoice choice
        choice.evidence_power, choice.loss_power = powers
        choice.centre, choice.unit, choice.log_priors = centre, unit, &log_priors[0]
        knots = np.empty((x.shape[0], KNOTS))
        parts = np.empty((x.shape[0], self.bank.terms)) if with_parts else None
        current_engine().forecaster.forecast_bank(
            &self.bank, &choice, first, x.shape[0], self.rows_of(x), cells_of(knots),
            cells_of(parts) if with_parts else NULL,
        )
        return knots, parts


def count_knots(const double[::1] means, const double[::1] variances):
    """Of negative binomials. The knots pass k + 1/2 at the normal score of the chance of k or less,
    so that rounding gives the count."""
    knots = np.empty((means.shape[0], KNOTS))
    cdef double *out = cells_of(knots)
    cdef double mean, size, odds, chance, below, count, score, before, wanted
    cdef Py_ssize_t i, k
    for i in range(means.shape[0]):
        mean = max(means[i], 1e-9)
        size = mean * mean / max(variances[i] - mean, 1e-6 * mean)
        odds = mean / (size + mean)
        count, chance = 0, max(pow(1 - odds, size), 1e-300)
        below, score = chance, normal_score(chance)
        before = min(score, 0) - 2 * KNOT_REACH
        for k in range(KNOTS):
            wanted = KNOT_REACH * (2.0 * k / (KNOTS - 1) - 1)
            while score < wanted and count < 1e4:
                chance *= odds * (count + size) / (count + 1)
                count, below = count + 1, below + chance
                before, score = score, normal_score(below)
            if not count and score < KNOT_REACH:  # the slope of the next count, so there is no kink
                before = 2 * score - normal_score(below * (1 + odds * size))
            wanted = count + 0.5 - (score - wanted) / max(score - before, 1e-9)
            out[KNOTS * i + k] = min(wanted, count + 0.5)
    return knots


cdef inline double normal_score(double chance) noexcept:
    chance = min(max(chance, 1e-15), 1 - 1e-15)
    return gaussian_bound(2 * min(chance, 1 - chance)) * (1 if chance > 0.5 else -1)
