# A stream of numbers: its forecasts' spread, and their correction where rows come in time order.

cdef double ERROR_MEMORY = 300, ORDER_MEMORY = 1000  # in rows
cdef double SURPRISE = 8  # an error of so many mean sizes
cdef double SURE = 3  # standard errors, for the errors to count as corrected
cdef double LEAP = 10  # a change in a feature of so many times its usual one
cdef enum:
    MOST_CORRECTING = 16  # of the corrector's features


@cython.final
cdef class NumberStream(TabularStream):
    """An adaptive regression forecasts the target from the basis's forecast and the first few
    numbers. It counts as far as it has helped, which it does only for rows in time order."""

    cdef public Core corrector
    cdef list correcting  # the columns that it takes. That of the mean stands for the forecast
    cdef public double[::1] last_cells, usual_changes  # for each column. A gap changes neither
    cdef double weight_power, wild_spans
    # Of the row in hand.
    cdef double inputs[MOST_CORRECTING]
    cdef double mean, correction, deviation

    def __init__(self, Py_ssize_t max_features):
        super().__init__(max_features)
        self.weight_power, self.wild_spans = tuning.WEIGHT_POWER, tuning.WILD_TARGET_SPANS
        self.correcting = [MEAN_COLUMN]
        self.last_cells, self.usual_changes = np.zeros((2, FIRST_COLUMN))

    cdef resize(self, Py_ssize_t rows):
        TabularStream.resize(self, rows)
        numeric = [k for k, codes in enumerate(self.columns.codes, FIRST_COLUMN) if codes is None]
        self.correcting = [MEAN_COLUMN, *numeric][:MOST_CORRECTING]
        added = len(self.columns) - len(self.last_cells)
        self.last_cells = np.append(self.last_cells, np.full(added, np.nan))
        self.usual_changes = np.append(self.usual_changes, np.zeros(added))

    cdef int forecast(self) except -1:
        cdef TermPosterior posterior = self.posterior
        TabularStream.forecast(self)
        self.mean = posterior.centre + posterior.scale * posterior.forecasts[0]
        self.mean = max(self.mean, min(posterior.lowest, self.memory.least_target))
        self.mean = min(self.mean, max(posterior.highest, self.memory.greatest_target))
        self.deviation = posterior.noise_deviation(&self.cells[0])
        self.correction = self.find_correction() if posterior.has_chosen else 0
        return 0

    cdef double find_correction(self) except? -1:
        cdef Prediction corrected
        cdef Py_ssize_t k, column
        cdef double cell
        self.inputs[0] = self.mean
        for k in range(1, len(self.correcting)):
            column = self.correcting[k]
            cell = self.last_cells[column] if isnan(self.cells[column]) else self.cells[column]
            self.inputs[k] = 0 if isnan(cell) else cell
        try:
            self.corrector.step(self.correcting, self.inputs, NAN, NO_TIME, &corrected)
        except ValueError:  # a wild value would overflow it
            return 0
        if corrected.leverage == INFINITY:
            return 0
        cdef double reach = 2 * fabs(self.memory.last_error) + SURE * self.unit()
        reach += fabs(self.mean - self.memory.last_forecast)
        return clamped(corrected.mean - self.mean, reach)

    cdef inline double change_in(self, Py_ssize_t column) noexcept:
        """From the last row that had the feature. A change of text counts as 1, and a gap as 0."""
        cdef double change = fabs(self.cells[column] - self.last_cells[column])
        if isnan(change):
            return 0
        return change if self.columns.codes[column - FIRST_COLUMN] is None else change > 0

    cdef bint has_leapt(self) noexcept:
        cdef Py_ssize_t column
        for column in range(FIRST_COLUMN, self.cells.shape[0]):
            if self.change_in(column) > LEAP * self.usual_changes[column]:
                return True
        return False

    cdef void follow_changes(self) noexcept:
        cdef double rows = min(self.memory.errors, ERROR_MEMORY)
        cdef Py_ssize_t column
        for column in range(FIRST_COLUMN, self.cells.shape[0]):
            excess = self.change_in(column) - self.usual_changes[column]
            self.usual_changes[column] += excess / rows
            if not isnan(self.cells[column]):
                self.last_cells[column] = self.cells[column]

    cdef double trust(self) noexcept:
        """In the correction: the slope of the errors on their corrections, as far as that is beyond
        doubt. A row that has leapt may have nothing to do with the last, so there it counts only by
        the share of the expected squared error that it has removed in such rows."""
        cdef const Memory *memory = &self.memory
        if not self.correction or memory.agreement <= 0 or self.is_sorted():
            return 0
        cdef double doubt = SURE * SURE * memory.agreement_squares / memory.agreement**2
        cdef double slope = min(memory.agreement / memory.correction_squares, 1)
        if self.has_leapt():
            squares = memory.leaps * (self.unit() ** 2 * (1 + self.doubt()) + memory.last_error**2)
            squares = min(squares, memory.leap_squares)
            slope *= max(1 - memory.corrected_leap_squares / squares, 0) if squares else 0
        return slope * max(1 - doubt * doubt, 0)

    cdef inline double expected(self, bint is_next) noexcept:
        cdef double mean = self.mean + (self.trust() * self.correction if is_next else 0)
        return max(mean, 0) if self.memory.least_target >= 0 else mean

    cdef inline double doubt(self) noexcept:
        """The part of the variance that more rows would remove, relative to the noise."""
        return self.leverage() / self.deviation**2

    cdef inline double unit(self) noexcept:
        """The deviation that the fit expects of the row's noise."""
        return self.posterior.scale * sqrt(self.posterior.noise) * self.deviation

    cdef inline double student_scale(self) noexcept:
        cdef double size = self.memory.error_size * exp(self.memory.adjustment)
        return self.unit() * size / self.posterior.mean_size

    def predict(self, x):
        self.read(x, False)
        return self.expected(True)

    def distribution(self, x, bint is_next=True):
        """Student's t, as its mean, noise, leverage and df."""
        self.read(x, False)
        if not self.posterior.has_chosen:
            return self.expected(is_next), 1.0, INFINITY, 0.0
        cdef double scale = self.student_scale()
        if self.is_sorted():
            scale = self.unit()
        elif not is_next and self.trust():  # its errors were those of corrected forecasts
            scale = max(scale, self.unit())
        return self.expected(is_next), scale * scale, self.doubt(), self.posterior.df

    @property
    def has_floor(self):
        """Whether it has had targets, and none below 0."""
        return self.memory.least_target >= 0 and self.memory.rows > 0

    def learn(self, x, double y):
        """Returns whether it is time for a new basis."""
        self.read(x, True)
        cdef TermPosterior posterior = self.posterior
        cdef bint is_surprising = False
        y = clamped(y, WILDEST)
        cdef double reach = posterior.highest - posterior.lowest
        if posterior.has_chosen:
            # A correction may hide that the basis is stale, so this error has none.
            is_surprising = fabs(y - self.mean) > SURPRISE * self.unit() * sqrt(1 + self.doubt())
            self.calibrate(y - self.expected(True))
            self.teach_corrector(y, y - self.mean)
            self.follow_changes()
            self.memory.last_error = y - self.mean
        self.memory.last_forecast = self.mean
        self.memory.least_target = min(self.memory.least_target, y)
        self.memory.greatest_target = max(self.memory.greatest_target, y)
        cdef double error = y - posterior.centre - posterior.scale * posterior.forecasts[0]
        cdef double weight = self.deviation ** -self.weight_power
        if fabs(error) > self.wild_spans * reach:  # it waits for the next choice to judge it
            return self.keep(y, True)
        self.gradient[0] = weight * clamped(error, reach) / posterior.scale
        self.update(weight)
        return self.keep(y, is_surprising)

    cdef void calibrate(self, double error) noexcept:
        """Follow the size of errors that were made before learning, and keep one in ten of them
        outside the 90% interval."""
        cdef Memory *memory = &self.memory
        cdef double spread = sqrt(1 + self.doubt())
        cdef double size = fabs(error) / (self.unit() * spread)
        cdef double bound = self.posterior.bound_of_90 * self.student_scale() * spread
        cdef double most = SURPRISE * memory.error_size
        memory.errors += 1
        cdef double rows = min(2 + memory.errors / 4, ERROR_MEMORY)
        memory.error_size += (min(size, most) - memory.error_size) / rows
        memory.error_size = max(memory.error_size, 1e-3)
        cdef double pace = max(6 / (memory.errors + 40), 0.03)
        memory.adjustment = clamped(memory.adjustment + pace * ((fabs(error) > bound) - 0.1), 3)

    cdef int teach_corrector(self, double y, double error) except -1:
        cdef Memory *memory = &self.memory
        cdef Prediction ignored
        cdef double keeps = 1 - 1 / ORDER_MEMORY
        try:
            self.corrector.step(self.correcting, self.inputs, y, NO_TIME, &ignored)
        except ValueError:  # a wild value would overflow it
            return 0
        cdef double error_share = error / self.unit(), share = self.correction / self.unit()
        cdef double agreement = clamped(error_share * share, SURPRISE)
        memory.agreement = keeps * memory.agreement + agreement
        memory.agreement_squares = keeps * keeps * memory.agreement_squares + agreement * agreement
        memory.correction_squares = keeps * memory.correction_squares + min(share * share, SURPRISE)
        if self.has_leapt():
            memory.leaps = keeps * memory.leaps + 1
            memory.leap_squares = keeps * memory.leap_squares + error**2
            memory.corrected_leap_squares *= keeps
            memory.corrected_leap_squares += (error - self.correction) ** 2
        return 0
