# The spread of a forecast, for `Predictive` and for the monitor alike.

# Models repeat their degrees of freedom and users their levels, and a quantile costs more
# than learning a row.
cdef enum:
    REMEMBERED = 256
cdef double remembered[REMEMBERED][3]
cdef double last_tails = 0, last_gaussian_bound = 0


cdef double standard_bound(double df, double tails) noexcept:
    global last_tails, last_gaussian_bound
    cdef double *slot = remembered[<unsigned> (1009 * (tails + 1 / (df + 1e-3))) % REMEMBERED]
    if slot[0] != df or slot[1] != tails:
        if tails != last_tails:
            last_tails, last_gaussian_bound = tails, gaussian_bound(tails)
        slot[0], slot[1], slot[2] = df, tails, student_bound(df, tails, last_gaussian_bound)
    return slot[2]


cdef inline double scale_of(const Prediction *forecast) noexcept:
    if forecast.leverage == INFINITY:
        return INFINITY
    return sqrt(forecast.noise) * sqrt(1 + forecast.leverage)


cdef inline double noise_variance(const Prediction *forecast) noexcept:
    return forecast.noise / (1 - 2 / forecast.df) if forecast.df > 2 else INFINITY


cdef inline double model_variance(const Prediction *forecast) noexcept:
    cdef double leverage = forecast.leverage
    if leverage == 0 or leverage == INFINITY:
        return leverage
    return leverage * noise_variance(forecast)


cdef inline double standardised(const Prediction *forecast, double y) noexcept:
    if fabs(y) == INFINITY:
        return y
    return 0 if y == forecast.mean else (y - forecast.mean) / scale_of(forecast)


cdef double deviation(const Prediction *forecast) noexcept:
    return sqrt(model_variance(forecast) + noise_variance(forecast))


cdef double reach(const Prediction *forecast, double tails) noexcept:
    """How far from the mean, either way, the target lies with this probability."""
    cdef double scale = scale_of(forecast)
    if tails == 1:
        return 0
    if tails == 0 or scale == INFINITY:
        return INFINITY
    return scale * standard_bound(forecast.df, tails) if scale else 0


cdef double p_value(const Prediction *forecast, double y) noexcept:
    """The probability of a target at least this far from the mean, exact in both tails."""
    return student_tails(forecast.df, fabs(standardised(forecast, y)))
