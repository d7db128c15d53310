# A sample's columns, each cut into bins that hold about as many rows.

cdef enum:
    MOST_BINS = 32
    GAP_BIN = MOST_BINS  # which also takes a text's rare values
cdef double WILD_SPANS = 2  # a number that is further beyond nearly all others is drawn in


cdef struct Binned:
    Py_ssize_t bins, rows  # that have a value
    bint is_text, has_rare_values
    double low, high, mean, deviation  # of its numbers, with the wildest drawn in
    double first[MOST_BINS]  # each bin's least value, or its text's code
    double last[MOST_BINS]
    double centres[MOST_BINS]  # each bin's mean, in deviations from the column's
    Py_ssize_t counts[MOST_BINS]


cpdef (double, double) tame_range(const double[::1] rising, double spans) noexcept:
    """The range of sorted values, but no more than so many `spans` beyond that of nearly all."""
    cdef Py_ssize_t count = rising.shape[0], trimmed = min(1 + count // 200, (count - 1) // 2)
    cdef double low = rising[trimmed], high = rising[count - 1 - trimmed]
    if not low < high:
        return rising[0], rising[count - 1]
    cdef double reach = spans * (high - low)
    return max(rising[0], low - reach), min(rising[count - 1], high + reach)


cdef inline Py_ssize_t run_end(const double *rising, Py_ssize_t start, Py_ssize_t count) noexcept:
    cdef Py_ssize_t end = start + 1
    while end < count and rising[end] == rising[start]:
        end += 1
    return end


cdef Py_ssize_t count_runs(const double *rising, Py_ssize_t count, Py_ssize_t least) noexcept:
    """Of at least this length, counted only until they are too many for the bins."""
    cdef Py_ssize_t end, start = 0, runs = 0
    while start < count and runs <= MOST_BINS:
        end = run_end(rising, start, count)
        runs += end - start >= least
        start = end
    return runs


cdef void bin_texts(Binned *column, const double *rising) noexcept:
    cdef Py_ssize_t end, start = 0, least = 1
    while count_runs(rising, column.rows, least) > MOST_BINS:
        least += 1 + least // 2
    column.has_rare_values = least > 1
    while start < column.rows:
        end = run_end(rising, start, column.rows)
        if end - start >= least:
            column.first[column.bins] = column.last[column.bins] = rising[start]
            column.counts[column.bins] = end - start
            column.bins += 1
        start = end


cdef void bin_numbers(Binned *column, double *rising, double phase) noexcept:
    """`phase` moves the edges, so that each choice tries other thresholds."""
    cdef Py_ssize_t i, start = 0, end = 0, rows = column.rows
    cdef double total = 0, squares = 0, wanted
    for i in range(rows):
        rising[i] = min(max(rising[i], column.low), column.high)
        total += rising[i] - column.low
    column.mean = column.low + total / rows
    for i in range(rows):
        squares += (rising[i] - column.mean) * (rising[i] - column.mean)
    column.deviation = sqrt(squares / rows)
    if not column.deviation > 0:
        return
    cdef bint are_few = count_runs(rising, rows, 1) <= MOST_BINS
    while start < rows:
        wanted = 1 if are_few else (rows - start) / <double> (MOST_BINS - column.bins)
        wanted *= 1 if start else phase
        end = run_end(rising, min(start + <Py_ssize_t> ceil(wanted), rows) - 1, rows)
        total = 0
        for i in range(start, end):
            total += rising[i] - column.mean
        column.first[column.bins], column.last[column.bins] = rising[start], rising[end - 1]
        column.centres[column.bins] = total / (end - start) / column.deviation
        column.counts[column.bins] = end - start
        column.bins += 1
        start = end


cdef void assign_bins(const Binned *column, const double *cells, Py_ssize_t rows,
                      unsigned char *bins) noexcept:
    cdef double edges[MOST_BINS]
    cdef Py_ssize_t i, step, place
    for i in range(MOST_BINS):
        edges[i] = column.first[i] if i < column.bins else INFINITY
    for i in range(rows):
        place, step = 0, MOST_BINS // 2
        while step:
            place += step * (cells[i] >= edges[place + step])
            step >>= 1
        is_gap = isnan(cells[i]) or (column.is_text and cells[i] != edges[place])
        bins[i] = GAP_BIN if is_gap else place


cdef inline TermFactor linear_factor(
    const Binned *column, Py_ssize_t number, double margin
) noexcept:
    cdef double slope = 1 / column.deviation, reach = margin * (column.high - column.low)
    cdef double low = column.low - reach - column.mean, high = column.high + reach - column.mean
    return TermFactor(number, column.mean, slope, slope * low, slope * high, 0)


cdef inline TermFactor hinge(const Binned *column, Py_ssize_t number, Py_ssize_t edge, bint rises,
                         double margin) noexcept:
    """It is 0 on one side of the edge below this bin, and grows away from there."""
    cdef double knot = column.last[edge - 1] if rises else column.first[edge]
    cdef double length = column.high - knot if rises else knot - column.low
    length += margin * (column.high - column.low)
    cdef double slope = (1 if rises else -1) / column.deviation
    return TermFactor(number, knot, slope, 0, length / column.deviation, 0)


cdef inline TermFactor step(
    const Binned *column, Py_ssize_t number, Py_ssize_t edge, bint rises
) noexcept:
    cdef double below = column.last[edge - 1], above = column.first[edge]
    cdef double slope = min(1 / (above - below), WILDEST)
    return TermFactor(number, below if rises else above, slope if rises else -slope, 0, 1, 0)


cdef inline TermFactor indicator(Py_ssize_t number, double code) noexcept:
    return TermFactor(number, code, 0, 0, 1, 0)


cdef inline TermFactor gap_flag(Py_ssize_t number) noexcept:
    return TermFactor(number, 2 * WILDEST, 0, 0, 1, 1)


@cython.final
cdef class Bins:
    """Of all the columns. The first two, which the model fills itself, start with none."""

    cdef Binned *columns
    cdef unsigned char[:, ::1] of_rows
    cdef readonly Py_ssize_t width, rows
    cdef double phase

    def __cinit__(self, const double[:, ::1] cells, is_text, double phase):
        cdef Py_ssize_t number
        self.width, self.rows, self.phase = cells.shape[0], cells.shape[1], phase
        self.columns = <Binned *> PyMem_Calloc(self.width, sizeof(Binned))
        if not self.columns:
            raise MemoryError
        self.of_rows = np.empty((self.width, self.rows), np.uint8)
        cdef double[:, ::1] rising = np.sort(cells, axis=1)
        for number in range(FIRST_COLUMN, self.width):
            self.fill(number, cells[number], rising[number], is_text[number])

    def __dealloc__(self):
        PyMem_Free(self.columns)

    def add(self, Py_ssize_t number, const double[::1] cells):
        self.fill(number, cells, np.sort(cells), False)

    cdef fill(self, Py_ssize_t number, const double[::1] cells, double[::1] rising, bint is_text):
        cdef Binned *column = self.columns + number
        column.is_text, column.rows, column.bins = is_text, self.rows, 0
        while column.rows and isnan(rising[column.rows - 1]):
            column.rows -= 1
        if column.rows and is_text:
            bin_texts(column, &rising[0])
        elif column.rows:
            column.low, column.high = tame_range(rising[: column.rows], WILD_SPANS)
            bin_numbers(column, &rising[0], self.phase)
        assign_bins(column, &cells[0], self.rows, &self.of_rows[number, 0])

    def keep_grouped(self, numbers):
        """A later sample may hold fewer of a text's values, but their groups still count."""
        for number in numbers:
            self.columns[int(number)].has_rare_values = True

    def grouped(self):
        """The texts that have too many values for a term each."""
        return [k for k in range(self.width) if self.columns[k].has_rare_values]

    def varied(self):
        """The columns that have more than one bin."""
        return np.array([k for k in range(self.width) if self.columns[k].bins > 1], np.intp)

    def ranges(self, double margin):
        """For each column, the least and the greatest cell that is nothing new."""
        cdef double[:, ::1] found = np.empty((self.width, 2))
        cdef const Binned *column
        cdef Py_ssize_t k
        for k in range(self.width):
            column = self.columns + k
            found[k, 0] = column.low - margin * (column.high - column.low)
            found[k, 1] = column.high + margin * (column.high - column.low)
            if k < FIRST_COLUMN or column.is_text:
                found[k, 0], found[k, 1] = -2 * WILDEST, 2 * WILDEST
        return found.base

    def linear(self, const Py_ssize_t[::1] numbers, double margin):
        """A factor for each of these columns: its number in deviations, or its commonest text."""
        cdef double[:, ::1] factors = np.empty((numbers.shape[0], 6))
        cdef const Binned *column
        cdef Py_ssize_t k
        for k in range(numbers.shape[0]):
            column = self.columns + numbers[k]
            if column.is_text:
                (<TermFactor *> &factors[k, 0])[0] = indicator(numbers[k], column.first[0])
            else:
                (<TermFactor *> &factors[k, 0])[0] = linear_factor(column, numbers[k], margin)
        return factors.base

    def additive(self, Py_ssize_t knots, double margin):
        """The factors of each column's own effect, and the kind of each."""
        cdef Py_ssize_t number, count = 0, most = self.width * (MOST_BINS + 2)
        cdef double[:, ::1] room = np.empty((most, 6))
        cdef Py_ssize_t[::1] kinds = np.empty(most, np.intp)
        for number in range(FIRST_COLUMN, self.width):
            count += list_additive(
                self.columns + number, number, self.rows, knots, margin,
                <TermFactor *> &room[count, 0], &kinds[count],
            )
        return room.base[:count], kinds.base[:count]


cdef Py_ssize_t list_additive(const Binned *column, Py_ssize_t number, Py_ssize_t rows,
                              Py_ssize_t knots, double margin, TermFactor *factors,
                              Py_ssize_t *kinds) noexcept:
    cdef Py_ssize_t k, count = 0, below = 0, placed = 0
    cdef bint has_gaps = 0 < column.rows < rows, rises
    if column.is_text:
        if column.has_rare_values or column.bins + has_gaps < 2:
            return 0
        count = 1 if column.bins + has_gaps == 2 else column.bins
        for k in range(count):
            factors[k], kinds[k] = indicator(number, column.first[k]), LINEAR
    elif column.bins > 1:
        factors[0], kinds[0], count = linear_factor(column, number, margin), LINEAR, 1
        for k in range(1, column.bins - 1):
            below += column.counts[k - 1]
            # A knot lies in each bin that holds a quantile, or in every bin if they are few.
            is_due = (below + column.counts[k]) * (knots + 1) > (placed + 1) * column.rows
            if is_due or column.bins <= knots + 2:
                placed = (below + column.counts[k]) * (knots + 1) // column.rows
                rises = 2 * below + column.counts[k] >= column.rows
                factors[count] = hinge(column, number, k + rises, rises, margin)
                kinds[count] = CURVE
                count += 1
    if has_gaps and not (column.is_text and column.bins == 1):
        factors[count], kinds[count] = gap_flag(number), GAP
        count += 1
    return count
