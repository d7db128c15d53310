# A bandit's rounds. All its models have the same columns, so a context is read once.

# A draw is centred this many deviations above an arm's mean, and has this share of its deviation.
# Plain draws spend half their rounds on pessimism, which explores nothing.
cdef double OPTIMISM = 1.1, DRAW_WIDTH = 0.25


@cython.final
cdef class Arm:
    cdef public Core record  # least squares on its own rounds
    cdef public Core belief  # the same under the shared prior, in units of the noise
    cdef public long long pulls

    def __init__(self, Core record, Core belief, long long pulls):
        self.record, self.belief, self.pulls = record, belief, pulls


cdef class BanditCore:
    cdef public dict _arms
    cdef public Core _untried  # the belief about an arm with no rounds
    cdef public object _ranges  # each column's least and greatest value
    cdef public double _deviation  # of the noise
    cdef public double _weight, _growth  # of the next round, and its gain on the one before
    cdef public long long _rounds, _due
    cdef public uint64_t _random
    cdef public dict _awaiting  # the arms that have been pulled since their last reward
    cdef Lock lock

    def __dealloc__(self):
        if self.lock.handover:
            PyThread_free_lock(self.lock.handover)

    def _locked(self, work):
        acquire(&self.lock)
        try:
            return work()
        finally:
            release(&self.lock)

    cdef double uniform(self) noexcept:
        """SplitMix64, strictly between 0 and 1."""
        self._random += 0x9E3779B97F4A7C15ULL
        cdef uint64_t bits = (self._random ^ (self._random >> 30)) * 0xBF58476D1CE4E5B9ULL
        bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
        return (((bits ^ (bits >> 31)) >> 12) + 0.5) / 4503599627370496.0

    cdef int read(self, context) except -1:
        cdef double unseen = 0
        cdef Core reader = self._untried
        if reader is None:
            raise RuntimeError("the policy's __init__ has not run")
        if read_usual_row(reader, context):
            return READ
        if type(context) is dict:
            reading = read_dict(reader.columns, <dict> context, &reader.model, &unseen)
            if reading != UNREAD:
                return reading
        context = {} if context is None else plain_row(context)
        return read_dict(reader.columns, context, &reader.model, &unseen)

    cdef Model *given_context(self, Core core) except NULL:
        if core is None or core.model.n != self._untried.model.n:
            raise ValueError("its arms do not fit its features")
        core.read_version = 0
        memmove(core.model.row, self._untried.model.row, core.model.n * sizeof(double))
        return &core.model

    def pull(self, arm_ids, context=None):
        """The arm to play in this context. One that has never been pulled comes first."""
        cdef double draw, best = -INFINITY, untried = 0
        acquire(&self.lock)
        try:
            self.read(context)
            for name in arm_ids:
                arm, awaits = self._arms.get(name), name in self._awaiting
                if arm is None and not awaits:
                    untried += 1
                    if self.uniform() * untried < 1:
                        chosen = name
                elif not untried:
                    draw = self.draw(self._untried if arm is None else (<Arm?> arm).belief, awaits)
                    if not draw <= best:
                        chosen, best = name, draw
            if not untried and best == -INFINITY:
                raise ValueError("arm_ids is empty, so there is no arm to pull")
            self._awaiting[chosen] = None
            return chosen
        finally:
            release(&self.lock)

    cdef double draw(self, Core belief, bint awaits) except? -1:
        """Optimism pays only if the reward comes before the next round. Until it does, the arm gets
        plain draws, and so a share of the rounds that goes by its probability of being best."""
        cdef Prediction reward
        check(engine.forecast(self.given_context(belief), 0, NO_TIME, False, &reward))
        cdef double score = sqrt(-2 * log(self.uniform())) * cos(2 * M_PI * self.uniform())
        if not awaits:
            score = OPTIMISM + DRAW_WIDTH * score
        return reward.mean + score * self._deviation * sqrt(reward.leverage)

    def update(self, arm_id, context, reward):
        """Learn what an arm paid in this context: a number, or True or False."""
        cdef double y = as_number(reward, "the reward")
        acquire(&self.lock)
        try:
            self.learn(arm_id, context, y)
        finally:
            release(&self.lock)

    cdef int learn(self, name, context, double y) except -1:
        cdef Arm arm = self._arms.get(name)
        if self.read(context) != READ:
            self._widen(list(context := plain_row(context)))
            self.read(context)
        if arm is None:
            arm = self._new_arm()
        check(engine.learn(self.given_context(arm.record), y, self._weight, NO_TIME))
        if engine.learn(self.given_context(arm.belief), y, self._weight, NO_TIME) != OK:
            self._due = 0
        if not arm.pulls:
            self._arms[name] = arm
        self._awaiting.pop(name, None)
        widen_ranges(self._ranges, &self._untried.model)
        arm.pulls, self._rounds = arm.pulls + 1, self._rounds + 1
        if self._rounds >= self._due:
            self._refit()
        self._weight *= self._growth
        return 0


cdef int widen_ranges(ranges, const Model *model) except -1:
    cdef Py_buffer view
    cdef Py_ssize_t j
    PyObject_GetBuffer(ranges, &view, PyBUF_WRITABLE)
    cdef double *ends = <double *> view.buf
    for j in range(min(model.n, view.len // 16)):
        ends[2 * j] = min(ends[2 * j], model.row[j])
        ends[2 * j + 1] = max(ends[2 * j + 1], model.row[j])
    PyBuffer_Release(&view)
    return 0
