# A stream of labels: each class has a score, and the softmax of those gives its probability.

cdef double SHARPNESS_MEMORY = 500  # in rows
cdef double FIRST_CURVATURE = 5  # which keeps the sharpness near 1 while the rows are few
cdef double SURPRISING_PROBABILITY = 0.002


@cython.final
cdef class LabelStream(TabularStream):
    """Classes share one covariance, which shrinks the scores of unlikely ones too far. So all are
    multiplied by a sharpness, which is learned from forecasts that were made before learning."""

    cdef double least_curvature
    cdef double sharpness  # for the row in hand

    def __init__(self, Py_ssize_t max_features):
        super().__init__(max_features)
        self.least_curvature = tuning.LEAST_CURVATURE

    cdef void find_probabilities(self) noexcept:
        """They are left in `gradient`. MacKay's approximation averages them over the posterior."""
        cdef TermPosterior posterior = self.posterior
        cdef Py_ssize_t k
        cdef double top = -INFINITY, total = 0
        self.sharpness = exp(self.memory.adjustment) / sqrt(1 + M_PI * self.leverage() / 4)
        for k in range(posterior.outputs):
            top = max(top, posterior.forecasts[k])
        for k in range(posterior.outputs):
            self.gradient[k] = exp(self.sharpness * (posterior.forecasts[k] - top))
            total += self.gradient[k]
        for k in range(posterior.outputs):
            self.gradient[k] /= total

    def probabilities(self, x):
        self.read(x, False)
        self.find_probabilities()
        return [self.gradient[k] for k in range(self.gradient.shape[0])]

    def learn(self, x, Py_ssize_t label):
        """Returns whether it is time for a new basis."""
        cdef Py_ssize_t k
        cdef double curvature = self.least_curvature
        self.read(x, True)
        if not 0 <= label < self.gradient.shape[0]:
            raise ValueError("the label has no output")
        self.find_probabilities()
        if self.is_sorted():
            self.memory.adjustment = 0
        else:
            self.calibrate(label)
        cdef bint is_surprising = self.gradient[label] < SURPRISING_PROBABILITY
        for k in range(self.gradient.shape[0]):
            curvature = max(curvature, 2 * self.gradient[k] * (1 - self.gradient[k]))
            self.gradient[k] = (k == label) - self.gradient[k]
        self.update(curvature)
        return self.keep(label, is_surprising)

    cdef void calibrate(self, Py_ssize_t label) noexcept:
        """A Newton step of the log sharpness, down the loss."""
        cdef Memory *memory = &self.memory
        cdef Py_ssize_t k
        cdef double lead, slope = 0, square = 0
        for k in range(self.gradient.shape[0]):
            lead = self.sharpness * (self.posterior.forecasts[k] - self.posterior.forecasts[label])
            slope += self.gradient[k] * lead
            square += self.gradient[k] * lead * lead
        memory.curvature += square - slope * slope - memory.curvature / SHARPNESS_MEMORY
        memory.adjustment -= min(slope, 3) / (FIRST_CURVATURE + memory.curvature)
        memory.adjustment = clamped(memory.adjustment, 1.5)
