# The knots of a count.

cdef double RATE_DOUBT = 0.3  # of a sparse series, as a share of its mean
cdef double LEAST_DISPERSION = 0.6  # counts that vary less than this times their mean are no Poisson


def fit_counts(knots, double unit, double largest, double dispersion=0):
    """In place: each row of a new array becomes a negative binomial, in this unit, with the same
    mean and variance. A row whose mean passes `largest`, or that no count could have, stays. A
    sparse series gives its `dispersion`, since its latest errors say only whether it has had a
    value lately."""
    cdef double *row = cells_of(knots)
    cdef double mean, variance
    cdef Py_ssize_t k
    for _ in range(len(knots)):
        mean = max(row_mean(row) / unit, 0)
        variance = (row_deviation(row) / unit) ** 2
        if dispersion:
            variance = mean * max(dispersion / unit, 1) + (mean * RATE_DOUBT) ** 2
        if mean < largest and (dispersion or variance > LEAST_DISPERSION * mean):
            fill_count(row, mean, variance)
            for k in range(KNOTS):
                row[k] *= unit
        row += KNOTS
    return knots


cdef void fill_count(double *knots, double mean, double variance) noexcept:
    """The knots pass k + 1/2 at the normal score of the probability of k or less, so that rounding
    gives the count."""
    mean = max(mean, 1e-9)
    cdef double size = mean * mean / max(variance - mean, 1e-6 * mean)
    cdef double odds = mean / (size + mean)
    cdef double probability = max(pow(1 - odds, size), 1e-300)
    cdef double count = 0, below = probability, score = normal_score(probability)
    cdef double wanted, before = min(score, 0) - 2 * KNOT_REACH
    cdef Py_ssize_t k
    for k in range(KNOTS):
        wanted = KNOT_REACH * (2.0 * k / (KNOTS - 1) - 1)
        while score < wanted and count < 1e4:
            probability *= odds * (count + size) / (count + 1)
            count += 1
            below += probability
            before, score = score, normal_score(below)
        if not count and score < KNOT_REACH:  # the slope of the next count, so there is no kink
            before = 2 * score - normal_score(below * (1 + odds * size))
        knots[k] = count + 0.5 - max((score - wanted) / max(score - before, 1e-9), 0)


cdef inline double normal_score(double probability) noexcept:
    probability = min(max(probability, 1e-15), 1 - 1e-15)
    cdef double size = gaussian_bound(2 * min(probability, 1 - probability))
    return size if probability > 0.5 else -size
