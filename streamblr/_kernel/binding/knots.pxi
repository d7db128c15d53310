# A step's distribution, as a row of its quantiles at even normal scores.

KNOT_SCORES = np.linspace(-KNOT_REACH, KNOT_REACH, KNOTS)
cdef double[::1] KNOT_MASS = np.exp(-KNOT_SCORES**2 / 2) / np.exp(-KNOT_SCORES**2 / 2).sum()
cdef enum:
    MEDIAN = KNOTS // 2
    SHOULDER = 5  # knots from the median, for a deviation that the tails do not sway


cdef inline double row_mean(const double *knots) noexcept:
    """It is summed about the median, so a constant is exact."""
    cdef double shift = 0
    cdef Py_ssize_t k
    for k in range(KNOTS):
        shift += KNOT_MASS[k] * (knots[k] - knots[MEDIAN])
    return knots[MEDIAN] + shift


cdef inline double row_deviation(const double *knots) noexcept:
    cdef double scores = 2 * SHOULDER * KNOT_REACH / <double> MEDIAN
    return (knots[MEDIAN + SHOULDER] - knots[MEDIAN - SHOULDER]) / scores


cdef double rounded_mean(const double *knots) noexcept:
    """The sum of the probabilities of passing 1/2, 3/2 and so on."""
    cdef double place, edge = NAN if isnan(knots[0]) else max(floor(knots[0] + 0.5), 0)
    cdef double mean = edge
    cdef Py_ssize_t k
    for k in range(KNOTS - 1):
        while edge + 0.5 < min(knots[k + 1], 1e5):
            place = k + (edge + 0.5 - knots[k]) / (knots[k + 1] - knots[k])
            mean += erfc(KNOT_REACH * (place / <double> MEDIAN - 1) / sqrt(2)) / 2
            edge += 1
    return mean


cdef inline double row_quantile(const double *knots, double score, const Support *s) noexcept:
    """Beyond the last knot it carries straight on."""
    cdef double place = (score / KNOT_REACH + 1) * <double> MEDIAN
    cdef int k = <int> min(max(place, 0), KNOTS - 2)
    cdef double value = knots[k] + (place - k) * (knots[k + 1] - knots[k])
    if isnan(knots[0]):
        return value
    value = min(max(score if isinf(score) else value, s.low), s.high)
    return rint(value) if s.is_whole else value


cdef Support support_of(double low, double high, bint is_whole) noexcept:
    return Support(low, high, is_whole and floor(low) == low and floor(high) == high)


cdef inline void hold_within(double *knots, const Support *s) noexcept:
    # Counts keep their knots below a bound of 0, since those place the step up to 1.
    cdef double low = -INFINITY if s.is_whole and s.low == 0 else s.low
    cdef Py_ssize_t k
    for k in range(KNOTS):
        # Rounding may have left a knot just below the one before.
        low = knots[k] = low if knots[k] < low else s.high if knots[k] > s.high else knots[k]


cdef void summarise(double *knots, const Support *s, double score, double *figures) noexcept:
    """A row's mean, and its quantiles at minus and plus this normal score."""
    hold_within(knots, s)
    figures[0] = rounded_mean(knots) if s.is_whole else row_mean(knots)
    figures[1] = row_quantile(knots, -score, s)
    figures[2] = row_quantile(knots, score, s)


def means_of(const double[:, ::1] knots):
    return np.array([row_mean(&knots[i, 0]) for i in range(knots.shape[0])])


def deviations_of(const double[:, ::1] knots):
    return np.array([row_deviation(&knots[i, 0]) for i in range(knots.shape[0])])


@cython.final
cdef class Margins:
    """Each step's own distribution. It takes over a new array of knots, and holds them within the
    bounds. If it `is_whole`, its values are the knots' rounded."""

    cdef readonly object knots
    cdef double *cells
    cdef Py_ssize_t count
    cdef Support support

    def __init__(self, knots, bounds, bint is_whole=False):
        cdef Py_ssize_t i
        self.knots = np.ascontiguousarray(knots, float)
        self.count = self.knots.size // KNOTS
        self.cells = cells_of(self.knots)
        self.support = support_of(bounds[0], bounds[1], is_whole)
        for i in range(self.count):
            hold_within(self.cells + KNOTS * i, &self.support)

    def __reduce__(self):
        return Margins, (self.knots.copy(), self.bounds, self.is_whole)

    @property
    def bounds(self):
        return self.support.low, self.support.high

    @property
    def is_whole(self):
        return self.support.is_whole

    def mean(self):
        means = np.empty(self.count)
        cdef double *out = cells_of(means)
        cdef Py_ssize_t i
        for i in range(self.count):
            if self.support.is_whole:
                out[i] = rounded_mean(self.cells + KNOTS * i)
            else:
                out[i] = row_mean(self.cells + KNOTS * i)
        return means

    def at(self, double score):
        """Each step's quantile at this normal score."""
        quantiles = np.empty(self.count)
        cdef double *out = cells_of(quantiles)
        cdef Py_ssize_t i
        for i in range(self.count):
            out[i] = row_quantile(self.cells + KNOTS * i, score, &self.support)
        return quantiles

    def last_figures(self, double score):
        """The last step's mean, and its quantiles at minus and plus this score."""
        cdef double figures[3]
        summarise(self.cells + KNOTS * (self.count - 1), &self.support, score, figures)
        return figures[0], figures[1], figures[2]

    def paths(self, double[:, ::1] scores):
        """In place: each path's normal scores become its values."""
        cdef Py_ssize_t path, i
        for path in range(scores.shape[0]):
            for i in range(min(self.count, scores.shape[1])):
                scores[path, i] = row_quantile(self.cells + KNOTS * i, scores[path, i], &self.support)
        return scores.base
