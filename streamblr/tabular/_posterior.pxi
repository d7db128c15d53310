# A basis with its posterior, which forecasts a row and then learns it exactly.

@cython.final
cdef class TermPosterior:
    """Made from a `Fit`, in whose units it works."""

    cdef readonly object fit
    cdef Py_ssize_t width, outputs, size  # of the cells; of the means; of the padded terms
    cdef const Term *sum_terms
    cdef const Term *terms
    cdef const Term *bump_inputs
    cdef const Term *noise_terms
    cdef Py_ssize_t term_count
    cdef bint has_chosen  # or else it is a constant, which has had the first rows
    cdef const double[::1] sum_weights, noise_weights
    cdef const float[:, ::1] centres
    cdef const double[:, ::1] grouped, ranges
    cdef Groups familiar  # only its keys are used
    cdef double[:, ::1] means
    cdef double[::1] covariance
    cdef double[::1] change  # whose outer product has yet to be subtracted from the covariance
    cdef double centre, scale, noise, lowest, highest, df, mean_size, bound_of_90

    # Of the row in hand.
    cdef double[::1] values, gain, scratch, forecasts, effects
    cdef float[::1] point, heights
    cdef double leverage  # or NaN, until it is needed
    cdef double group_leverage

    def __init__(self, fit, Py_ssize_t width):
        self.fit, basis = fit, fit.basis
        self.sum_terms, self.terms = as_terms(basis.sum_terms, width), as_terms(basis.terms, width)
        self.bump_inputs = as_terms(basis.bump_inputs, width)
        self.noise_terms = as_terms(fit.noise_terms, width)
        self.sum_weights, self.noise_weights = basis.sum_weights, fit.noise_weights
        self.centres, self.grouped, self.ranges = basis.centres, fit.grouped, fit.ranges
        self.familiar = Groups(np.column_stack([fit.familiar, np.ones(len(fit.familiar))]))
        self.term_count, count = len(basis.terms), len(basis)
        self.has_chosen = len(fit.ranges) > 0
        fit.check(width)
        self.outputs, self.size = len(fit.means), count + -count % int(COVARIANCE_TILE)
        self.means = np.pad(fit.means, ((0, 0), (0, self.size - count)))
        self.covariance = tiled(fit.covariance, self.size)
        self.fit = fit._replace(means=None, covariance=None)
        self.centre, self.scale, self.noise, self.lowest, self.highest, self.df = fit.facts
        self.mean_size = student_mean_size(self.df)
        self.bound_of_90 = make_predictive(0, 1, 0, self.df).interval(0.9)[1]
        self.change, self.values, self.gain = np.zeros((3, self.size))
        longest = max(len(basis.sum_terms), len(basis.bump_inputs), len(fit.noise_terms))
        self.scratch = np.zeros(1 + longest)
        self.forecasts = np.zeros(self.outputs)
        self.effects = np.zeros(self.outputs * len(fit.grouped) + 1)
        self.point = np.zeros(len(basis.bump_inputs) + 1, np.float32)
        self.heights = np.zeros(self.centres.shape[1] + 1, np.float32)

    def current(self):
        """The fit, with all that has been learned since."""
        self.apply_change()
        count = len(self.fit.basis)
        means = np.array(self.means[:, :count])
        return self.fit._replace(means=means, covariance=untiled(self.covariance, self.size, count))

    cdef void apply_change(self) noexcept:
        engine().sweep(
            &self.covariance[0], self.size, &self.change[0], &self.values[0], &self.gain[0]
        )
        memset(&self.change[0], 0, self.size * sizeof(double))

    cdef double weighted_sum(
        self, const Term *terms, const double[::1] weights, double *cells
    ) noexcept:
        if not weights.shape[0]:
            return 0
        engine().terms_of_row(terms, weights.shape[0], cells, &self.scratch[0])
        return dot(&self.scratch[0], &weights[0], weights.shape[0])

    cdef void make_terms(self, double *cells) noexcept:
        cdef Py_ssize_t k, inputs = self.centres.shape[0], bumps = self.centres.shape[1]
        cells[SUM_COLUMN] = self.weighted_sum(self.sum_terms, self.sum_weights, cells)
        engine().terms_of_row(self.terms, self.term_count, cells, &self.values[0])
        if not bumps:
            return
        engine().terms_of_row(self.bump_inputs, inputs, cells, &self.scratch[0])
        for k in range(inputs):
            self.point[k] = self.scratch[k]
        engine().bumps(&self.centres[0, 0], bumps, inputs, &self.point[0], &self.heights[0])
        for k in range(bumps):
            self.values[self.term_count + k] = self.heights[k]

    cdef void forecast(self, double *cells, Groups groups) noexcept:
        cdef Py_ssize_t g, k
        cdef const double *slot
        cdef double share
        self.make_terms(cells)
        for k in range(self.outputs):
            self.forecasts[k] = dot(&self.means[k, 0], &self.values[0], self.size)
        self.leverage, self.group_leverage = NAN, 0
        for g in range(self.grouped.shape[0]):
            slot = groups.slot(self.key(g, cells))
            share = 1 / (slot[1] + self.grouped[g, 1])
            self.group_leverage += share
            for k in range(self.outputs):
                self.effects[g * self.outputs + k] = share * slot[2 + k] / self.scale
                self.forecasts[k] += self.effects[g * self.outputs + k]

    cdef inline double key(self, Py_ssize_t g, const double *cells) noexcept:
        return group_key(self.grouped[g, 0], cells[<Py_ssize_t> self.grouped[g, 0]])

    cdef inline double find_leverage(self) noexcept:
        if isnan(self.leverage):
            self.apply_change()
            self.leverage = max(dot(&self.gain[0], &self.values[0], self.size), 0)
        return self.leverage

    cdef double noise_deviation(self, double *cells) noexcept:
        """As a multiple of the usual."""
        cells[MEAN_COLUMN] = self.forecasts[0]
        return exp(min(max(self.weighted_sum(self.noise_terms, self.noise_weights, cells), -3), 3))

    cdef inline bint is_unknown(self, Py_ssize_t column, double cell, bint is_text) noexcept:
        """Whether it is a gap or a text of which the terms know nothing."""
        cdef Py_ssize_t g
        if column >= self.ranges.shape[0] or not (is_text or isnan(cell)):
            return False
        if self.familiar.slot(group_key(column, cell))[0]:
            return False
        for g in range(self.grouped.shape[0]):
            if self.grouped[g, 0] == column:
                return False
        return True

    cdef bint is_novel(self, const double *cells, Py_ssize_t width) noexcept:
        cdef Py_ssize_t k
        for k in range(FIRST_COLUMN, width):
            if k >= self.ranges.shape[0]:
                if not isnan(cells[k]):
                    return True
            elif cells[k] < self.ranges[k, 0] or cells[k] > self.ranges[k, 1]:
                return True
        return False

    cdef int learn(self, const double *cells, Groups groups, const double *gradient,
                   double weight) except -1:
        """The row in hand, by the slope and the curvature of its log likelihood."""
        cdef Py_ssize_t g, j, k
        cdef double *slot
        cdef double *means
        cdef double step, spread = 1 + weight * self.find_leverage()
        cdef const double *gain = &self.gain[0]
        for k in range(self.outputs):
            means, step = &self.means[k, 0], gradient[k] / spread
            for j in range(self.size):
                means[j] += step * gain[j]
        step = sqrt(weight / spread)
        for j in range(self.size):
            self.change[j] = step * gain[j]
        for g in range(self.grouped.shape[0]):
            slot = groups.claim(self.key(g, cells))
            slot[1] += weight
            for k in range(self.outputs):
                residual = gradient[k] + weight * self.effects[g * self.outputs + k]
                slot[2 + k] += self.scale * residual
        return 0


cdef inline double dot(const double *a, const double *b, Py_ssize_t count) noexcept:
    cdef double first = 0, second = 0, third = 0, fourth = 0
    cdef Py_ssize_t k, whole = count & -4
    for k in range(0, whole, 4):
        first += a[k] * b[k]
        second += a[k + 1] * b[k + 1]
        third += a[k + 2] * b[k + 2]
        fourth += a[k + 3] * b[k + 3]
    for k in range(whole, count):
        first += a[k] * b[k]
    return (first + second) + (third + fourth)


cdef double student_mean_size(double df) noexcept:
    """The mean absolute value of Student's t."""
    return 2 * sqrt(df / M_PI) / (df - 1) * exp(lgamma((df + 1) / 2) - lgamma(df / 2))


cdef inline Py_ssize_t tiled_place(Py_ssize_t row, Py_ssize_t column) noexcept:
    """For an entry in a tile on or below the diagonal."""
    cdef Py_ssize_t side = COVARIANCE_TILE, top = row // side, left = column // side
    return (top * (top + 1) // 2 + left) * side * side + row % side * side + column % side


cdef object tiled(const double[:, ::1] matrix, Py_ssize_t size):
    cdef double[::1] tiles = np.zeros(size * (size + COVARIANCE_TILE) // 2)
    cdef Py_ssize_t row, column, count = matrix.shape[0]
    for row in range(count):
        for column in range(min((row | (COVARIANCE_TILE - 1)) + 1, count)):
            tiles[tiled_place(row, column)] = matrix[max(row, column), min(row, column)]
    return tiles


cdef object untiled(const double[::1] tiles, Py_ssize_t size, Py_ssize_t count):
    cdef double[:, ::1] matrix = np.empty((count, count))
    cdef Py_ssize_t row, column
    for row in range(count):
        for column in range(row + 1):
            matrix[row, column] = matrix[column, row] = tiles[tiled_place(row, column)]
    return matrix.base
