# The predictive distribution of one row.

cdef object special = None

# Models repeat their degrees of freedom and users their levels, and a quantile costs more
# than learning a row.
cdef enum:
    REMEMBERED = 256
cdef double remembered[REMEMBERED][3]


cdef object load_special():
    global special
    if special is None:  # scipy.special takes longer to import than the rest of the package
        from scipy.special import cython_special
        special = cython_special
    return special


cdef double standard_quantile(double df, double p) except? -1:
    cdef double *slot = remembered[<unsigned> (1009 * (p + 1 / (df + 1e-3))) % REMEMBERED]
    cdef double value
    if slot[0] == df and slot[1] == p:
        return slot[2]
    value = load_special().ndtri(p) if df == INFINITY else load_special().stdtrit(df, p)
    slot[0], slot[1], slot[2] = df, p, value
    return value


cdef double standard_cdf(double df, double z) except? -1:
    return 0.5 * erfc(-z * M_SQRT1_2) if df == INFINITY else load_special().stdtr(df, z)


cpdef double checked_level(double level) except -1:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95; got {level}")
    return level


@cython.final
@cython.freelist(16)
cdef class Predictive:
    """What a model expects of one row: Student's t, or a Gaussian when `df` is infinite.

    While the data cannot yet bound it, its variance is `inf`.
    """

    cdef Forecast value

    def __init__(self):
        raise TypeError("a Predictive comes from a model's predict_dist_one")

    def __reduce__(self):
        return make_predictive, (self.mean, self.value.noise, self.value.leverage, self.df)

    def __repr__(self):
        return f"Predictive(mean={self.mean:.6g}, std={self.std:.6g}, df={self.df:.6g})"

    cdef inline double scale(self) noexcept:
        if self.value.leverage == INFINITY:
            return INFINITY
        return sqrt(self.value.noise) * sqrt(1 + self.value.leverage)

    cdef inline double noise(self) noexcept:
        return self.value.noise / (1 - 2 / self.value.df) if self.value.df > 2 else INFINITY

    cdef inline double doubt(self) noexcept:
        cdef double leverage = self.value.leverage
        return leverage if leverage == 0 or leverage == INFINITY else leverage * self.noise()

    cdef double standardised(self, double y) except? -1:
        if isnan(y):
            raise ValueError("y is nan")
        if fabs(y) == INFINITY:
            return y
        return 0 if y == self.value.mean else (y - self.value.mean) / self.scale()

    cdef double offset(self, double p) except? -1:
        if p == 0.5:
            return 0
        if p == 0 or p == 1 or self.scale() == INFINITY:
            return INFINITY if p > 0.5 else -INFINITY
        return self.scale() * standard_quantile(self.value.df, p) if self.scale() else 0

    @property
    def mean(self):
        return self.value.mean

    @property
    def df(self):
        """Degrees of freedom; `inf` for a Gaussian."""
        return self.value.df

    @property
    def noise_variance(self):
        """The part of the variance that more data would not remove."""
        return self.noise()

    @property
    def model_variance(self):
        """The part of the variance that comes from doubt about the coefficients."""
        return self.doubt()

    @property
    def variance(self):
        return self.doubt() + self.noise()

    @property
    def std(self):
        return sqrt(self.doubt() + self.noise())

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
        cdef double half = -self.offset((1 - checked_level(level)) / 2)
        return self.value.mean - half, self.value.mean + half

    def quantile(self, double p):
        if not 0 <= p <= 1:
            raise ValueError(f"p must lie between 0 and 1; got {p}")
        return self.value.mean + self.offset(p)

    def cdf(self, double y):
        cdef double z = self.standardised(y)
        if fabs(z) == INFINITY or self.scale() == 0:
            return float(z >= 0)
        return standard_cdf(self.value.df, z) if z else 0.5

    def _p_value(self, double y):
        """The chance of a target at least this far from the mean, exact in both tails."""
        cdef double z = self.standardised(y)
        return 2 * standard_cdf(self.value.df, -fabs(z)) if z else 1.0

    def logpdf(self, double y):
        cdef double z = self.standardised(y), scale = self.scale(), df = self.value.df
        cdef double shape
        if scale == 0 or scale == INFINITY:
            return INFINITY if scale == 0 and z == 0 else -INFINITY
        if df == INFINITY:
            return -0.5 * (z * z + log(2 * M_PI)) - log(scale)
        if df > 1e4:  # the two log-gammas would cancel
            shape = -0.5 * log(2 * M_PI) - 0.25 / df
        else:
            shape = lgamma((df + 1) / 2) - lgamma(df / 2) - 0.5 * log(df * M_PI)
        return shape - (df + 1) / 2 * log1p(z * z / df) - log(scale)

    def sample(self, n=1, seed=None):
        """An array of `n` draws of the target."""
        if self.scale() == INFINITY:
            raise ValueError("the model has seen too few rows to draw from this forecast")
        rng = np.random.default_rng(seed)
        draws = rng.standard_normal(n) if self.df == INFINITY else rng.standard_t(self.df, n)
        return self.value.mean + self.scale() * draws


def make_predictive(double mean, double noise, double leverage, double df):
    cdef Predictive predictive = Predictive.__new__(Predictive)
    predictive.value = Forecast(mean, noise, leverage, df)
    return predictive
