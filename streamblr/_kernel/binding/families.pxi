# The spread of a forecast of any family.

cdef double count_bound(const Prediction *forecast, double p) noexcept:
    if forecast.df == 0:
        return 0 if p < 0.5 else INFINITY if p > 0.5 else floor(forecast.mean)
    return count_quantile(forecast.mean, forecast.noise * (1 + forecast.leverage), p)


cdef (double, double) interval_of(Family family, const Prediction *forecast, double tails) noexcept:
    """The central one that the target misses with at most this probability."""
    cdef double mean = forecast.mean, half
    if family == YES_OR_NO:
        return 1 - mean <= tails / 2, mean > tails / 2
    if family == COUNTS:
        return count_bound(forecast, tails / 2), count_bound(forecast, 1 - tails / 2)
    half = reach(forecast, tails)
    return mean - half, mean + half


cdef double chance_of(Family family, const Prediction *forecast, double y) noexcept:
    """Of a target at least as surprising as this one."""
    if family == NUMBERS:
        return p_value(forecast, y)
    cdef double mean = forecast.mean, variance = forecast.noise * (1 + forecast.leverage), chance
    if family == YES_OR_NO:
        chance = mean if y > 0.5 else 1 - mean
        return chance if chance < 0.5 else 1
    y = floor(y + 0.5)
    return min(2 * count_tail(mean, variance, y - (y > mean), y > mean), 1)


@cython.final
cdef class CountPredictive(Predictive):
    """What a model expects of a count: a negative binomial with this mean and variance."""

    def __reduce__(self):
        return make_count_predictive, (self.mean, self.value.noise, self.value.leverage, self.df)

    def __repr__(self):
        return f"CountPredictive(mean={self.mean:.6g}, std={self.std:.6g})"

    def interval(self, double level=0.95):
        """The central whole numbers that hold the count with a probability of at least `level`."""
        lower, upper = interval_of(COUNTS, &self.value, 1 - checked_level(level))
        return whole(lower), whole(upper)

    def _quantile(self, double p):
        return whole(count_bound(&self.value, p))

    def cdf(self, double y):
        checked_error(&self.value, y)
        if self.df == 0:
            return 0.5 * (y >= 0)
        return count_tail(self.value.mean, self.variance, floor(y), False)

    def logpdf(self, double y):
        """The log of the count's probability."""
        checked_error(&self.value, y)
        if self.df == 0 or y < 0 or y != floor(y) or y == INFINITY:
            return -INFINITY
        return count_log_chance(self.value.mean, self.variance, y)

    def _draws(self, rng, n):
        size = count_size(self.value.mean, self.variance)
        return rng.poisson(np.minimum(rng.gamma(size, self.value.mean / size, n), 1e18))


cdef object whole(double count):
    return count if count == INFINITY else int(count)


def make_count_predictive(double mean, double noise, double leverage, double df):
    cdef CountPredictive predictive = CountPredictive.__new__(CountPredictive)
    predictive.value = Prediction(mean, noise, leverage, df)
    return predictive


def count_intervals(const double[:, :] forecasts, double level):
    """The lower and upper ends, for columns of mean, noise, leverage and df."""
    cdef double[:, ::1] ends = np.full((2, forecasts.shape[1]), np.nan)
    cdef double tails = 1 - checked_level(level)
    cdef Prediction forecast
    cdef Py_ssize_t r
    for r in range(forecasts.shape[1]):
        forecast = Prediction(forecasts[0, r], forecasts[1, r], forecasts[2, r], forecasts[3, r])
        if not isnan(forecast.mean):
            ends[0, r], ends[1, r] = interval_of(COUNTS, &forecast, tails)
    return tuple(ends.base)


@cython.final
cdef class FlooredPredictive(Predictive):
    """Student's t for a target that is never negative. What would lie below 0 lies at 0."""

    def __reduce__(self):
        return make_floored_predictive, (self.mean, self.value.noise, self.value.leverage, self.df)

    def interval(self, double level=0.95):
        cdef double half = reach(&self.value, 1 - checked_level(level))
        return max(self.value.mean - half, 0), self.value.mean + half

    def _quantile(self, double p):
        return max(Predictive._quantile(self, p), 0.0)

    def cdf(self, double y):
        return 0.0 if y < 0 else Predictive.cdf(self, y)

    def _draws(self, rng, n):
        return np.maximum(Predictive._draws(self, rng, n), 0)


def make_floored_predictive(double mean, double noise, double leverage, double df):
    cdef FlooredPredictive predictive = FlooredPredictive.__new__(FlooredPredictive)
    predictive.value = Prediction(mean, noise, leverage, df)
    return predictive
