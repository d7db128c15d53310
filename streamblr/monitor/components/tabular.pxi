@cython.final
cdef class RawRegression(Regression):
    """A key's `TabularRegression`, which takes a row's texts and gaps as they are."""

    cdef object tabular
    cdef long long nbytes

    cdef use(self, model):
        self.tabular, self.nbytes = model, model._raw_memory_usage

    @property
    def estimator(self):
        return self.tabular

    cpdef prepare(self, Row row):
        pass

    cpdef update(self, Row row):
        if not self.is_own and row.state.counted:
            self.use(self.shared.new_model())
            self.is_own, self.reserved = True, self.shared.model_bytes(len(row.built.numeric_names))
        if row.problem is not None or (row.signal is None and not is_for_rows(row)):
            return
        cdef Prediction prediction
        stream, x = self.tabular._stream, row.built.raw
        cdef bint was_empty = not stream.rows
        try:
            moments = stream.distribution(x)
            prediction.mean, prediction.noise, prediction.leverage, prediction.df = moments
            has_floor = stream.has_floor
            if self.learns and is_for_rows(row) and not isnan(row.built.y):
                self.tabular.learn_one(x, row.built.y)
                self.nbytes = stream.nbytes
        except ValueError as error:
            row.problem = Problem("refused by the model", str(error))
            return
        if row.signal is not None:
            write_forecast(self, row, NUMBERS, &prediction, was_empty)
            if has_floor and row.record[<int> LOWER] < row.base:
                row.record[<int> LOWER] = row.base

    cpdef start_over(self, Row row):
        if self.is_own and self.learns and (row.learns_rate or not row.has_turned):
            self.use(self.shared.new_model())

    cpdef long long size(self) except -1:
        return max(self.reserved, self.nbytes)

    def state(self):
        return self.tabular._state() if self.is_own else None

    def load(self, state):
        self.use(self.shared.new_model(state))
        self.is_own, self.reserved = True, self.shared.model_bytes(len(state.names))
