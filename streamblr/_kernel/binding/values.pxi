# Python values as doubles, or an error that names them.

cdef object EPOCH = datetime.datetime(1970, 1, 1)


cdef double checked(value, what) except? -1:
    """May run the value's own code."""
    cdef double number
    if value is None or isinstance(value, (str, bytes, complex, np.complexfloating)):
        raise TypeError(f"{what} is {value!r}, not a real number")
    try:
        number = PyFloat_AsDouble(value)
    except TypeError:
        raise TypeError(f"{what} is {value!r}, not a real number") from None
    except OverflowError:
        number = 2 * LARGEST
    if isnan(number) or fabs(number) == INFINITY:
        raise ValueError(f"{what} is {number}; values must be finite")
    if fabs(number) > LARGEST:
        raise ValueError(f"{what} is too large: beyond {LARGEST:g}, sums of squares overflow")
    return number


cdef inline double as_number(value, what) except? -1:
    cdef double number = float_value(value) if PyFloat_CheckExact(value) else INFINITY
    return number if fabs(number) <= LARGEST else checked(value, what)


cdef inline double as_weight(value, what) except? -1:
    cdef double weight = as_number(value, what)
    if weight < 0:
        raise ValueError(f"{what} is {weight}; a weight cannot be negative")
    return weight


cpdef double as_seconds(t) except? -1:
    """A number as it is, a duration in seconds, and a time since 1970, in UTC if it has no zone."""
    if PyFloat_CheckExact(t):
        pass
    elif isinstance(t, datetime.datetime):
        t = (t - EPOCH).total_seconds() if t.tzinfo is None else t.timestamp()
    elif isinstance(t, datetime.date):
        t = (t - EPOCH.date()).total_seconds()
    elif isinstance(t, np.datetime64):
        t = (t - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    elif isinstance(t, np.timedelta64):
        t = t / np.timedelta64(1, "s")
    elif isinstance(t, datetime.timedelta):
        t = t.total_seconds()
    return as_number(t, "the time t")


cpdef dict plain_row(x):
    """Any mapping as a dict of acceptable floats."""
    if not hasattr(x, "items"):
        raise TypeError(f"a row maps feature names to numbers; got {type(x).__name__}")
    cdef dict row = {}
    for name, value in list(x.items()):
        if PyFloat_CheckExact(value) and fabs(float_value(value)) <= LARGEST:
            row[name] = value
        else:
            row[name] = checked(value, FeatureLabel(name))
    return row


@cython.final
cdef class FeatureLabel:
    """Puts off the cost of `repr` until there is an error to report."""

    cdef object name

    def __cinit__(self, name):
        self.name = name

    def __str__(self):
        return f"feature {self.name!r}"


def checked_number(value, what):
    return as_number(value, what)


def check_row(x, y, w):
    """Raise for the first unacceptable value."""
    plain_row(x)
    as_number(y, "the target y")
    as_weight(w, "the weight w")


cdef inline int check(Status status) except -1:
    return 0 if status == OK else fail(status)


cdef int fail(Status status) except -1:
    if status == NEEDS_TIME:
        raise ValueError("window is a span of time, so each row needs its time: pass t")
    if status == LOST_DIGITS:
        raise FloatingPointError(
            "the 'sherman-morrison' solver has lost its digits on ill-conditioned data; "
            "use solver='factored', or scale the features or raise alpha"
        )
    raise ValueError(
        "this row is too large beside its weight, or beside the rows learned so far: "
        "the arithmetic would overflow"
    )
