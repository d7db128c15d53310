# Finding the products that would explain most of the residuals.

cdef struct Sums:
    double pull, weight  # of parent * residual, and of parent squared


cdef inline double rough_gain(double pull, double first, double second, Sums whole,
                              double least) noexcept:
    """Of a factor f, from the sums of f * pull, f * weight and f * f * weight. Only the parent's
    own part in the product is allowed for."""
    pull -= first * whole.pull / whole.weight
    return pull * pull / (1.001 * second - first * first / whole.weight + least)


cdef struct Best:
    double gain
    Py_ssize_t edge, shape


cdef enum:
    STRAIGHT, STEP_UP, STEP_DOWN, HINGE_UP, HINGE_DOWN, EQUAL


cdef inline void consider(Best *best, double gain, Py_ssize_t edge, Py_ssize_t shape) noexcept:
    if gain > best.gain:
        best[0] = Best(gain, edge, shape)


cdef Best best_for_text(const Binned *column, const Sums *bins, Sums whole, double least) noexcept:
    cdef Best best = Best(0, 0, EQUAL)
    cdef Py_ssize_t k
    for k in range(column.bins):
        gain = rough_gain(bins[k].pull, bins[k].weight, bins[k].weight, whole, least)
        consider(&best, gain, k, EQUAL)
    return best


cdef Best best_for_number(
    const Binned *column, const Sums *bins, Sums whole, double least
) noexcept:
    cdef Best best = Best(0, 0, STRAIGHT)
    cdef double pull, pull_x, weight, weight_x, weight_xx, x, knot, reach, gain
    cdef Py_ssize_t turn, k, edge
    cdef int rises
    for rises in range(2):
        pull = pull_x = weight = weight_x = weight_xx = 0
        for turn in range(column.bins):
            k = column.bins - 1 - turn if rises else turn
            x, edge = column.centres[k], k if rises else k + 1
            pull, pull_x = pull + bins[k].pull, pull_x + x * bins[k].pull
            weight, weight_x = weight + bins[k].weight, weight_x + x * bins[k].weight
            weight_xx += x * x * bins[k].weight
            if turn == column.bins - 1:
                break
            gain = rough_gain(pull, weight, weight, whole, least)
            consider(&best, gain, edge, STEP_UP if rises else STEP_DOWN)
            knot = column.last[edge - 1] if rises else column.first[edge]
            knot = (knot - column.mean) / column.deviation
            reach = column.centres[column.bins - 1 if rises else 0] - knot
            gain = rough_gain(
                pull_x - knot * pull, weight_x - knot * weight,
                weight_xx - 2 * knot * weight_x + knot * knot * weight,
                whole, least * reach * reach,
            )
            consider(&best, gain, edge, HINGE_UP if rises else HINGE_DOWN)
    # A straight line has no knot to choose, so less of its gain is luck.
    gain = 1.3 * rough_gain(pull_x, weight_x, weight_xx, whole, least)
    consider(&best, gain, 0, STRAIGHT)
    return best


cdef TermFactor factor_of(const Binned *column, Py_ssize_t number, Best best) noexcept:
    if best.shape == EQUAL:
        return indicator(number, column.first[best.edge])
    if best.shape == STRAIGHT:
        return linear_factor(column, number, 0)
    cdef bint rises = best.shape == STEP_UP or best.shape == HINGE_UP
    if best.shape == STEP_UP or best.shape == STEP_DOWN:
        return step(column, number, best.edge, rises)
    return hinge(column, number, best.edge, rises, 0)


def best_factors(Bins bins, const Py_ssize_t[::1] numbers, const float[:, ::1] by_row):
    """For each of these columns and each parent: the rough gain of the best factor to multiply the
    parent by; and that factor. `by_row` has each row's parents times its
    residual, and then their squares."""
    cdef Py_ssize_t i, j, k, parents = by_row.shape[1] // 2
    cdef double[:, ::1] gains = np.empty((numbers.shape[0], parents))
    cdef double[:, :, ::1] factors = np.empty((numbers.shape[0], parents, 6))
    cdef float[:, ::1] sums = np.empty((MOST_BINS + 1, 2 * parents), np.float32)
    cdef Sums of_bins[MOST_BINS + 1]
    cdef Sums whole
    cdef const Binned *column
    cdef Best best
    for i in range(numbers.shape[0]):
        column = bins.columns + numbers[i]
        sums[:, :] = 0
        engine().histogram(
            &bins.of_rows[numbers[i], 0], bins.rows, &by_row[0, 0], 2 * parents, &sums[0, 0]
        )
        for j in range(parents):
            whole = Sums(0, 1e-9)
            for k in range(MOST_BINS + 1):
                of_bins[k] = Sums(sums[k, j], sums[k, parents + j])
                whole = Sums(whole.pull + of_bins[k].pull, whole.weight + of_bins[k].weight)
            if column.is_text:
                best = best_for_text(column, of_bins, whole, whole.weight / bins.rows)
            else:
                best = best_for_number(column, of_bins, whole, whole.weight / bins.rows)
            gains[i, j] = best.gain
            (<TermFactor *> &factors[i, j, 0])[0] = factor_of(column, numbers[i], best)
    return gains.base, factors.base


def pick_greedily(double[:, ::1] gram, double[:, ::1] pulls, const double[::1] ridges,
                  const double[::1] noises, double threshold, Py_ssize_t most):
    """The candidates that pass the threshold, each given those before it; and a prior variance for
    each, in units of its noise. The arrays are of what the basis leaves of them, and are used up.
    """
    cdef Py_ssize_t i, j, k, best, count = gram.shape[0]
    cdef double gain, best_gain, variance, pivot, share
    cdef double[::1] column = np.empty(count)
    cdef unsigned char[::1] is_picked = np.zeros(count, np.uint8)
    picks, variances = [], []
    while len(picks) < most:
        best, best_gain = -1, threshold
        for i in range(count):
            gain = 0
            for k in range(pulls.shape[1]):
                gain += pulls[i, k] * pulls[i, k]
            gain /= (max(gram[i, i], 0) + ridges[i]) * noises[i]
            if gain > best_gain and not is_picked[i]:
                best, best_gain = i, gain
        if best < 0:
            break
        variance = (best_gain - 1) / (max(gram[best, best], 0) + ridges[best])
        pivot = max(gram[best, best], 0) + 1 / variance
        column[:] = gram[best]
        is_picked[best] = True
        for i in range(count):
            share = column[i] / pivot
            for j in range(count):
                gram[i, j] -= share * column[j]
            for k in range(pulls.shape[1] if i != best else 0):
                pulls[i, k] -= share * pulls[best, k]
        picks.append(best)
        variances.append(variance)
    return picks, variances
