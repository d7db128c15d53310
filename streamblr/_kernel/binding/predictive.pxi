# The predictive distribution of one row.

cpdef double checked_level(double level) except -1:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95; got {level}")
    return level


cdef double checked_error(const Prediction *forecast, double y) except? -1:
    if isnan(y):
        raise ValueError("y is nan")
    return standardised(forecast, y)


@cython.freelist(4)
cdef class Predictive:
    """What a model expects of one row: Student's t, or a Gaussian when `df` is infinite.

    While the data cannot yet bound it, its variance is `inf`.
    """

    cdef Prediction value

    def __init__(self):
        raise TypeError("a Predictive comes from a model's predict_dist_one")

    def __reduce__(self):
        return make_predictive, (self.mean, self.value.noise, self.value.leverage, self.df)

    def __repr__(self):
        return f"Predictive(mean={self.mean:.6g}, std={self.std:.6g}, df={self.df:.6g})"

    @property
    def mean(self):
        """The expected target."""
        return self.value.mean

    @property
    def df(self):
        """Degrees of freedom; `inf` for a Gaussian."""
        return self.value.df

    @property
    def noise_variance(self):
        """The part of the variance that more data would not remove."""
        return noise_variance(&self.value)

    @property
    def model_variance(self):
        """The part of the variance that comes from uncertainty about the coefficients."""
        return model_variance(&self.value)

    @property
    def variance(self):
        """The sum of `model_variance` and `noise_variance`."""
        return model_variance(&self.value) + noise_variance(&self.value)

    @property
    def std(self):
        """The standard deviation."""
        return deviation(&self.value)

    @property
    def mu(self):
        """river's name for `mean`."""
        return self.mean

    @property
    def sigma(self):
        """river's name for `std`."""
        return self.std

    def interval(self, double level=0.95):
        """The central interval that holds the target with probability `level`."""
        cdef double half = reach(&self.value, 1 - checked_level(level))
        return self.value.mean - half, self.value.mean + half

    def quantile(self, p):
        """The value that the target stays under with probability `p`. It also takes an array."""
        if not isinstance(p, float) and np.ndim(p):
            return np.array([self.quantile(each) for each in p])
        if not 0 <= p <= 1:
            raise ValueError(f"p must lie between 0 and 1; got {p}")
        return self._quantile(p)

    def _quantile(self, double p):
        if p < 0.5:
            return self.value.mean - reach(&self.value, 2 * p)
        return self.value.mean + reach(&self.value, 2 * (1 - p))

    def cdf(self, double y):
        """The probability of a target of at most `y`."""
        cdef double z = checked_error(&self.value, y)
        if fabs(z) == INFINITY or scale_of(&self.value) == 0:
            return float(z >= 0)
        cdef double tail = p_value(&self.value, y) / 2
        return tail if z < 0 else 1 - tail

    def logpdf(self, double y):
        """The log of the density at `y`."""
        cdef double z = checked_error(&self.value, y), scale = scale_of(&self.value)
        if scale == 0 or scale == INFINITY:
            return INFINITY if scale == 0 and z == 0 else -INFINITY
        return student_log_density(self.value.df, z) - log(scale)

    def sample(self, n=1, seed=None):
        """An array of `n` draws of the target. `seed` is a number or a numpy `Generator`."""
        if scale_of(&self.value) == INFINITY:
            raise ValueError("the model has seen too few rows to draw from this forecast")
        return self._draws(np.random.default_rng(seed), n)

    def _draws(self, rng, n):
        draws = rng.standard_normal(n) if self.df == INFINITY else rng.standard_t(self.df, n)
        return self.value.mean + scale_of(&self.value) * draws


def make_predictive(double mean, double noise, double leverage, double df):
    cdef Predictive predictive = Predictive.__new__(Predictive)
    predictive.value = Prediction(mean, noise, leverage, df)
    return predictive
