# Raw rows through a posterior, and into the sample from which the next basis is chosen.

cdef Py_ssize_t IMPUTATIONS = 32  # sampled rows that stand in for a row's unknown cells
cdef double SORTED_ROWS = 20, SORTED_SHARE = 0.2  # that a run of sorted targets must pass
cdef Py_ssize_t TERM_BYTES = 400  # of a term's factors, means and working room


cdef struct Memory:
    double rows, until_choice
    double last_target, rising_run, falling_run  # the rows since a target fell, and since one rose
    # Of numbers.
    double least_target, greatest_target
    double errors, error_size  # how many have been scored, and their mean size
    double last_forecast, last_error
    double agreement, agreement_squares, correction_squares  # of the errors with their corrections
    double leaps, leap_squares, corrected_leap_squares  # of the errors in rows that had leapt
    # The log of what the intervals' widths, or else the labels' scores, are multiplied by.
    double adjustment
    double curvature  # of the labels' loss in that


cdef class TabularStream:
    """It is for one thread at a time."""

    cdef readonly CellColumns columns
    cdef readonly Groups groups
    cdef readonly TermPosterior posterior
    cdef double[:, ::1] sample  # a row's target takes the place of its first cell
    cdef Memory memory
    cdef Py_ssize_t max_features, most_rows, young_rows
    cdef double novelty
    cdef double[::1] cells, given, imputed, gradient
    cdef double imputed_leverage  # or NaN, if the row in hand has no unknown cell
    cdef bint is_forecast  # the posterior has the row in `cells` in hand

    def __init__(self, Py_ssize_t max_features):
        self.max_features, self.most_rows = max_features, tuning.SAMPLE_ROWS
        self.young_rows, self.novelty = tuning.YOUNG_ROWS, tuning.NOVELTY
        self.columns, self.sample = CellColumns(), np.empty((8, FIRST_COLUMN))
        self.cells, self.given, self.imputed = np.zeros((3, FIRST_COLUMN))
        self.memory.least_target, self.memory.greatest_target = 2 * WILDEST, -2 * WILDEST
        self.memory.error_size = 1

    @property
    def rows(self):
        return int(self.memory.rows)

    def sampled(self):
        """A copy of the sample's rows."""
        return np.array(self.sample[: min(<Py_ssize_t> self.memory.rows, self.most_rows)])

    def facts(self):
        return self.memory

    @property
    def nbytes(self):
        arrays = self.sample.size + self.groups.slots.size + self.posterior.covariance.size
        return 8 * arrays + TERM_BYTES * self.posterior.size

    def restore(self, dict facts, sample):
        defaults = TabularStream.facts(self)
        self.memory = {name: facts.get(name, value) for name, value in defaults.items()}
        if sample.shape != (min(self.memory.rows, self.most_rows), len(self.columns)):
            raise ValueError("its sample does not fit its rows")
        self.sample = np.empty((0, len(self.columns)))
        self.resize(max(len(sample), 8))
        np.asarray(self.sample)[: len(sample)] = sample

    def adopt(self, fit, entries, double wait):
        """Go on with this fit and these groups, until so many more rows call for a new one."""
        posterior, groups = TermPosterior(fit, len(self.columns)), Groups(entries)
        if entries.shape[1] != 2 + posterior.outputs:
            raise ValueError("its groups do not fit its outputs")
        self.gradient = np.zeros(posterior.outputs)
        self.posterior, self.groups, self.is_forecast = posterior, groups, False
        self.memory.until_choice = wait

    cdef resize(self, Py_ssize_t rows):
        sample = np.full((rows, len(self.columns)), np.nan)
        sample[: self.sample.shape[0], : self.sample.shape[1]] = self.sample
        self.cells, self.given, self.imputed = np.zeros((3, len(self.columns)))
        self.sample, self.is_forecast = sample, False

    def check(self, x):
        """Raise if the row cannot be learned."""
        self.read(x, True)

    cdef int read(self, x, bint learns) except -1:
        """Put the row in hand. A row that is learned gets columns for its new features."""
        if type(x) is not dict and not hasattr(x, "items"):
            raise TypeError(f"a row maps feature names to values; got {type(x).__name__}")
        cdef dict row = x if type(x) is dict else dict(x.items())
        cdef Py_ssize_t width = self.given.shape[0]
        cdef list new = self.columns.read(row, &self.given[0], learns)
        if new and learns:
            self.widen(new)
            return self.read(row, learns)
        cdef size_t size = (width - FIRST_COLUMN) * sizeof(double)
        cdef const double *in_hand = &self.cells[0] + FIRST_COLUMN
        if not self.is_forecast or memcmp(in_hand, &self.given[0] + FIRST_COLUMN, size):
            memcpy(&self.cells[0], &self.given[0], width * sizeof(double))
            self.is_forecast = False
            self.forecast()
            self.is_forecast = True
        return 0

    cdef widen(self, list new):
        if len(self.columns.names) + len(new) > self.max_features:
            raise ValueError(
                f"the feature {new[0][0]!r} would pass max_features={self.max_features}; "
                "give a text as one feature, not as a name for each of its values"
            )
        for name, is_text in sorted(new, key=repr):  # so that a dict's order does not matter
            self.columns.add(name, is_text)
        self.resize(self.sample.shape[0])

    cdef int forecast(self) except -1:
        cdef Py_ssize_t column
        cdef list unknown = None
        for column in range(FIRST_COLUMN, self.cells.shape[0]):
            is_text = self.columns.codes[column - FIRST_COLUMN] is not None
            if self.posterior.is_unknown(column, self.cells[column], is_text):
                unknown = [*(unknown or ()), column]
        self.imputed_leverage = NAN
        if unknown:
            return self.impute(unknown)
        self.posterior.forecast(&self.cells[0], self.groups)
        return 0

    cdef int impute(self, list unknown) except -1:
        """Average the forecasts over some sampled rows' cells in these columns."""
        cdef TermPosterior posterior = self.posterior
        cdef Py_ssize_t draw, k, column, rows = min(<Py_ssize_t> self.memory.rows, self.most_rows)
        cdef Py_ssize_t draws = min(rows, IMPUTATIONS)
        cdef double[::1] means, squares
        cdef double change
        means, squares = np.zeros((2, posterior.outputs))
        self.imputed[:] = self.cells
        for draw in range(draws):
            for column in unknown:
                self.imputed[column] = self.sample[(2 * draw + 1) * rows // (2 * draws), column]
            posterior.forecast(&self.imputed[0], self.groups)
            for k in range(posterior.outputs):
                change = posterior.forecasts[k] - means[k]
                means[k] += change / (draw + 1)
                squares[k] += change * (posterior.forecasts[k] - means[k])
        posterior.forecasts[:] = means
        self.cells[SUM_COLUMN] = self.imputed[SUM_COLUMN]
        self.imputed_leverage = max(squares) / draws / posterior.noise
        return 0

    cdef inline double leverage(self) noexcept:
        """The variance of the row's forecast, relative to the noise."""
        cdef double known = self.posterior.find_leverage() + self.posterior.group_leverage
        return known if isnan(self.imputed_leverage) else known + self.imputed_leverage

    cdef inline bint is_sorted(self) noexcept:
        """If so, the latest rows are no fair sample, and their errors tell nothing of a new row."""
        cdef double run = max(self.memory.rising_run, self.memory.falling_run)
        return run > max(SORTED_ROWS, SORTED_SHARE * self.memory.rows)

    cdef int update(self, double weight) except -1:
        """By the `gradient`. A row with unknown cells waits for the next choice."""
        if isnan(self.imputed_leverage):
            self.posterior.learn(&self.cells[0], self.groups, &self.gradient[0], weight)
        return 0

    cdef bint keep(self, double target, bint is_surprising) except -1:
        """Give the row in hand the same chance to be in the sample as any other. Returns whether
        it is time for a new basis."""
        cdef Py_ssize_t rows = <Py_ssize_t> self.memory.rows, width = self.cells.shape[0]
        cdef Py_ssize_t place = rows
        if rows >= self.most_rows:
            place = mixed(rows) % <uint64_t> (rows + 1)
        self.is_forecast = False
        if place < self.most_rows:
            if place == self.sample.shape[0]:
                cells = self.cells
                self.resize(min(2 * place, self.most_rows))
                self.cells = cells
            memcpy(&self.sample[place, 0], &self.cells[0], width * sizeof(double))
            self.sample[place, 0], self.sample[place, 1] = target, 0
        cdef Memory *memory = &self.memory
        memory.rows += 1
        memory.rising_run = memory.rising_run + 1 if target >= memory.last_target else 0
        memory.falling_run = memory.falling_run + 1 if target <= memory.last_target else 0
        memory.last_target = target
        is_surprising = is_surprising or self.is_sorted() or not isnan(self.imputed_leverage)
        is_surprising = is_surprising or self.posterior.is_novel(&self.cells[0], width)
        self.memory.until_choice -= self.novelty if is_surprising and rows > self.young_rows else 1
        return self.memory.until_choice <= 0

    def cells_of(self, rows):
        """Of these raw rows, with a line for each column."""
        found = []
        for row in rows:
            self.read(row, False)
            found.append(np.array(self.cells))
        return np.ascontiguousarray(np.reshape(found, (-1, self.cells.shape[0])).T)
