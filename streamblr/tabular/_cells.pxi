# A raw row as cells: a number as it is, a text as a code, and NaN for a gap.

cdef enum:
    MOST_NAMED_VALUES = 1024  # of one text column
cdef double WILDEST = 1e100  # so that sums of squares stay finite


cdef inline uint64_t mixed(uint64_t bits) noexcept:
    bits = (bits ^ (bits >> 30)) * <uint64_t> 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * <uint64_t> 0x94D049BB133111EB
    return bits ^ (bits >> 31)


cpdef double code_of(str text) noexcept:
    """A whole number above 0 that is the same in any process. States store these."""
    cdef uint64_t bits = 0xCBF29CE484222325
    cdef Py_UCS4 character
    for character in text:
        bits = (bits ^ <uint64_t> character) * <uint64_t> 0x100000001B3
    return <double> (mixed(bits) >> 12 | 1)


cpdef object plain_value(name, value):
    """As a str, a float or a time."""
    cdef int overflow = 1
    cdef long long whole = 0
    if type(value) is int:
        whole = PyLong_AsLongLongAndOverflow(value, &overflow)
    if not overflow:
        return <double> whole
    if isinstance(value, str):
        return "".join(value)
    if is_null(value):
        return NAN
    if isinstance(value, MOMENTS):
        return value
    if isinstance(value, DURATIONS):
        return as_seconds(value)
    if isinstance(value, datetime.time):
        return 3600.0 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6
    if isinstance(value, (Collection, complex, np.complexfloating)):
        kind = type(value).__name__
        raise TypeError(f"feature {name!r} is a {kind}, not a number, a text or a time")
    try:
        return float(value)
    except OverflowError:
        return WILDEST if value > 0 else -WILDEST
    except (TypeError, ValueError):  # such as an enum's member, or one of pandas' intervals
        return str(value)


cpdef object spelt_value(str text):
    """The number or the ISO date that a text spells, or else None."""
    if not text or not (text[0].isdigit() or text[0] in "+-.") or "_" in text:
        return None
    try:
        return datetime.datetime.fromisoformat(text) if text[4:5] == "-" else float(text)
    except ValueError:
        return None


@cython.final
cdef class CellColumns:
    """A feature that has both numbers and texts gets a column for each. A text of digits may be
    an id or an amount, so it fills both."""

    cdef readonly list names  # from FIRST_COLUMN on
    cdef readonly list codes  # for each of those: None for numbers, or some of its texts' codes
    cdef readonly set dated  # the names whose numbers have come from dates
    cdef dict of_numbers, of_texts

    def __init__(self):
        self.names, self.codes, self.of_numbers, self.of_texts = [], [], {}, {}
        self.dated = set()

    def __len__(self):
        return FIRST_COLUMN + len(self.names)

    def add(self, name, bint is_text):
        (self.of_texts if is_text else self.of_numbers)[name] = len(self)
        self.names.append(name)
        self.codes.append({} if is_text else None)

    cdef list read(self, dict row, double *cells, bint keeps_names):
        """Returns the name and the kind of each value that has no column."""
        cdef Py_ssize_t column
        cdef list new = []
        for column in range(FIRST_COLUMN + len(self.names)):
            cells[column] = NAN
        for name, value in row.items():
            if type(value) is not float and type(value) is not str:
                value = plain_value(name, value)
            if type(value) is str:
                value = self.read_text(name, value, cells, keeps_names, new)
            if value is not None:
                self.read_number(name, value, cells, keeps_names, new)
        return new

    cdef inline object read_text(self, name, str text, double *cells, bint keeps_names, list new):
        """Returns the number or the date that it spells, or None."""
        spelt = spelt_value(text)
        if spelt is None or text.isdigit():
            place = self.of_texts.get(name)
            if place is None:
                new.append((name, True))
            else:
                cells[<Py_ssize_t> place] = self.code(place, text, keeps_names)
        return spelt

    cdef inline int read_number(self, name, value, double *cells, bint keeps_names,
                                list new) except -1:
        cdef double number = value if type(value) is float else as_seconds(value)
        if not fabs(number) < INFINITY:
            return 0
        place = self.of_numbers.get(name)
        if place is None:
            new.append((name, False))
            return 0
        cells[<Py_ssize_t> place] = clamped(number, WILDEST)
        if keeps_names and type(value) is not float:
            self.dated.add(name)
        return 0

    cdef double code(self, Py_ssize_t column, str text, bint keeps_names) except -1:
        cdef dict codes = self.codes[column - FIRST_COLUMN]
        known = codes.get(text)
        if known is not None:
            return known
        cdef double code = code_of(text)
        if keeps_names and len(codes) < MOST_NAMED_VALUES:
            codes[text] = code
        return code
