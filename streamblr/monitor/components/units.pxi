@cython.final
cdef class KeyUnits:
    """Each of a key's columns has one unit. A reading in another is converted or refused."""

    cdef object shared
    cdef readonly dict by_column
    cdef dict agreed  # a block's units, if they have needed no conversion

    def __init__(self, shared, dict by_column):
        self.shared = shared
        self.by_column = by_column

    cdef inline bint may_differ(self, FeatureBuilder built) noexcept:
        return built.has_cell_units or built.block_units is not self.agreed

    cdef int apply(self, Row row) except -1:
        cdef FeatureBuilder built = row.built
        cdef dict stated = built.block_units or {}
        cdef bint all_agree = True
        for column, unit in (stated | dict(built.cell_units.get(row.index, ()))).items():
            if self.by_column.get(column) != unit:
                all_agree = False
                self.convert(row, column, unit)
        if all_agree and not built.has_cell_units:
            self.agreed = built.block_units
        return 0

    cdef int convert(self, Row row, str column, str unit) except -1:
        cdef FeatureBuilder built = row.built
        cdef bint is_target = column == self.shared.config.target_name
        cdef Py_ssize_t k = -1 if is_target else built.features.index(column)
        cdef double value = row.target if is_target else row.x[k]
        if isnan(value):
            return 0
        if column not in self.by_column:
            if row.problem is not None:  # a garbled row must not set the unit
                return 0
            is_preferred = is_target and conversion(unit, self.shared.unit)
            self.by_column[column] = self.shared.unit if is_preferred else unit
        if found := conversion(unit, self.by_column[column]):
            # An error code has no unit, and the screen knows it only as it was sent.
            if not row.state.screening.signal.is_sure_code(k + 1, found[0] * value + found[1], value):
                value = found[0] * value + found[1]
        else:
            value = NAN
            self.refuse(row, column, unit)
        built.cells[TARGET if is_target else FIRST + k, row.index] = value
        if is_target:
            row.target = row.given = row.record[<int> Y] = value
        else:
            row.x[k] = value
        return 0

    cdef int refuse(self, Row row, str column, str unit) except -1:
        problem = Problem(f"{column} mixes units", f"{unit} after {self.by_column[column]}")
        if self.shared.config.is_machine:  # the other sensors keep their row
            self.shared.tell(problem.kind, f"{problem.reason()}; such readings are left out")
        elif row.problem is None:
            row.problem = problem
        return 0
