# An estimator's calls for one row.
#
# Declared by hand, so that each estimator class can have them as its own: see `add_row_calls`.

cdef extern from "Python.h":
    ctypedef void *PyCFunction

    ctypedef struct PyMethodDef:
        const char *ml_name
        PyCFunction ml_meth
        int ml_flags
        const char *ml_doc

    enum:
        METH_FASTCALL
        METH_KEYWORDS
        METH_METHOD

    object PyDescr_NewMethod(PyTypeObject *owner, PyMethodDef *method)


cdef object ONE = 1.0, NO = False
cdef tuple LEARN = ("x", "y", "w", "t")
cdef tuple PREDICT = ("x", "with_dist", "t"), PREDICT_DIST = ("x", "t")


cdef int bind(const char *method, tuple names, PyObject **values, PyObject **given,
              Py_ssize_t count, PyObject *keywords) except -1:
    """`values` comes with the defaults, and with NULL where there is none."""
    cdef Py_ssize_t k, place, size = len(names)
    if count > size:
        raise TypeError(f"{method.decode()}() takes at most {size} arguments ({count} given)")
    memcpy(values, given, count * sizeof(PyObject *))
    for k in range(len(<tuple> keywords) if keywords else 0):
        name, place = (<tuple> keywords)[k], count
        while place < size and name is not names[place] and name != names[place]:
            place += 1
        if place == size:
            problem = "multiple values for" if name in names else "an unexpected keyword"
            raise TypeError(f"{method.decode()}() got {problem} argument {name!r}")
        values[place] = given[count + k]
    for k in range(size):
        if not values[k]:
            raise TypeError(f"{method.decode()}() is missing the argument {names[k]!r}")
    return 0


cdef object learn_one(Core core, PyTypeObject *owner, PyObject **given,
                      Py_ssize_t count, PyObject *keywords):
    cdef PyObject *values[4]
    cdef double weight = 1, seconds = NO_TIME
    if count != 2 or keywords:
        values[:] = [NULL, NULL, <PyObject *> ONE, <PyObject *> None]
        bind("learn_one", LEARN, values, given, count, keywords)
        given, weight = values, as_weight(<object> values[2], "the weight w")
        seconds = time_of(<object> values[3])
    cdef PyObject *x = given[0]
    cdef PyObject *y = given[1]
    if core.family == YES_OR_NO and (core._labels is not None or not 0 <= plain_value(y) <= 1):
        return (<object> core)._learn_label(<object> x, <object> y, weight)
    learn_row(core, <object> x, as_number(<object> y, "the target y"), weight, seconds)


cdef object predict_one(Core core, PyTypeObject *owner, PyObject **given,
                        Py_ssize_t count, PyObject *keywords):
    cdef PyObject *values[3]
    cdef Prediction forecast
    if count == 1 and not keywords:
        forecast_row(core, <object> given[0], NO_TIME, &forecast)
        return forecast.mean
    values[:] = [NULL, <PyObject *> NO, <PyObject *> None]
    bind("predict_one", PREDICT, values, given, count, keywords)
    forecast_row(core, <object> values[0], time_of(<object> values[2]), &forecast)
    return predictive_of(core, &forecast) if <object> values[1] else forecast.mean


cdef object predict_dist_one(Core core, PyTypeObject *owner, PyObject **given,
                             Py_ssize_t count, PyObject *keywords):
    cdef PyObject *values[2]
    cdef Prediction forecast
    cdef double seconds = NO_TIME
    if count != 1 or keywords:
        values[:] = [NULL, <PyObject *> None]
        bind("predict_dist_one", PREDICT_DIST, values, given, count, keywords)
        given, seconds = values, time_of(<object> values[1])
    cdef PyObject *x = given[0]
    forecast_row(core, <object> x, seconds, &forecast)
    return predictive_of(core, &forecast)


cdef object predict_proba_one(Core core, PyTypeObject *owner, PyObject **given,
                              Py_ssize_t count, PyObject *keywords):
    cdef PyObject *values[2]
    cdef Prediction forecast
    if count != 1 or keywords:
        values[:] = [NULL, <PyObject *> None]
        bind("predict_proba_one", PREDICT_DIST, values, given, count, keywords)
        given = values
    cdef PyObject *x = given[0]
    if core._labels is not None:
        return (<object> core)._probabilities_by_label(<object> x)
    forecast_row(core, <object> x, NO_TIME, &forecast)
    return {False: 1 - forecast.mean, True: forecast.mean}


cdef inline double time_of(t) except? -1:
    return NO_TIME if t is None else as_seconds(t)


cdef inline Predictive predictive_of(Core core, const Prediction *forecast):
    cdef Predictive predictive
    if core.family == COUNTS:
        predictive = CountPredictive.__new__(CountPredictive)
    else:
        predictive = Predictive.__new__(Predictive)
    predictive.value = forecast[0]
    return predictive


cdef PyMethodDef method_of(const char *name, void *function, const char *doc) noexcept:
    # river's pipelines keep bound methods. Without METH_METHOD, `deepcopy` would take those for
    # constants, and the copy of a pipeline would teach the original's model.
    cdef int flags = METH_METHOD | METH_FASTCALL | METH_KEYWORDS
    return PyMethodDef(name, <PyCFunction> function, flags, doc)


cdef PyMethodDef ROW_CALLS[4]
ROW_CALLS[0] = method_of(
    "learn_one", <void *> learn_one,
    "learn_one($self, /, x, y, w=1.0, t=None)\n--\n\n"
    "Learn one row. `w` is its weight. `t` is its time: a number, a duration, a date or a\n"
    "datetime. A time with no zone counts as UTC.",
)
ROW_CALLS[1] = method_of(
    "predict_one", <void *> predict_one,
    "predict_one($self, /, x, with_dist=False, t=None)\n--\n\n"
    "The expected target or, if `with_dist`, its `Predictive`.",
)
ROW_CALLS[2] = method_of(
    "predict_dist_one", <void *> predict_dist_one,
    "predict_dist_one($self, /, x, t=None)\n--\n\n"
    "The `Predictive` distribution of the target.",
)
ROW_CALLS[3] = method_of(
    "predict_proba_one", <void *> predict_proba_one,
    "predict_proba_one($self, /, x, t=None)\n--\n\n"
    "Each class's probability, averaged over the posterior.",
)


def add_class_calls(owner):
    """To a classifier."""
    owner.predict_proba_one = PyDescr_NewMethod(<PyTypeObject *> owner, &ROW_CALLS[3])


def add_row_calls(owner):
    """To a subclass of `Core`. Python calls a method quickest on its owner's own instances."""
    if not issubclass(owner, Core):
        raise TypeError(f"{owner!r} is no estimator")
    for k in range(3):
        method = PyDescr_NewMethod(<PyTypeObject *> owner, &ROW_CALLS[k])
        if method.__name__ not in vars(owner):
            setattr(owner, method.__name__, method)
