# What a value's form says of it. An instrument that has no reading sends a number all the same.

cdef enum Form:
    PLAIN_FORM
    WEAK_FORM  # a code of some instruments, but also a likely set point
    STRONG_FORM  # no process settles on such a value

# Codes are written with up to this many decimals, as 6553.5 and 327.67 are.
cdef enum:
    CODE_DECIMALS = 3
# The least size of any code. It is what a DS18B20 reads when it has just started.
cdef double START_UP_CODE = 85
# Beyond this, and this many times all other readings, a value is a float's way to say "overflow".
cdef double HUGE_CODE = 1e18, HUGE_RATIO = 1e6


cdef inline bint is_close(double a, double b) noexcept:
    """Up to the six digits that a float32, or its text, keeps."""
    return fabs(a - b) <= 5e-6 * b


cdef bint is_type_limit(double size) noexcept:
    """The largest 16, 32 or 64 bit number, with or without a sign, or one of its neighbours."""
    cdef int bits
    for bits in (15, 16, 31, 32, 63, 64):
        if is_close(size, round(size)) and fabs(size - 2.0**bits + 1) <= 1 + 5e-6 * size:
            return True
    return False


cdef inline bint is_all_nines(double size) noexcept:
    return fabs(size + 1 - pow(10, round(log10(size)))) < 0.01


cdef Form form_of(double value) noexcept:
    cdef double size = fabs(value), digits = size
    if not size >= START_UP_CODE:
        return PLAIN_FORM
    # A signed byte's end, an unplugged DS18B20, absolute zero, and a Campbell logger's limits.
    if value in (-128, -127, -273.15) or size in (6999, 7999) or is_close(size, 3.40282e38):
        return STRONG_FORM
    for _ in range(CODE_DECIMALS + 1):
        if is_all_nines(digits):
            return WEAK_FORM if 0 < value < 100 else STRONG_FORM
        if size > 255 and is_type_limit(digits):
            return STRONG_FORM
        digits *= 10
    cdef double leading = size / pow(10, floor(log10(size)))
    cdef bint is_round_negative = value <= -100 and leading == floor(leading)
    return WEAK_FORM if is_round_negative or value in (START_UP_CODE, 255) else PLAIN_FORM


cdef inline bint is_overflow(double value, double usual) noexcept:
    return fabs(value) > max(HUGE_CODE, HUGE_RATIO * usual)


cpdef bint has_code_form(double value) noexcept:
    """Whether the value could be an error code, going by its digits alone."""
    if fabs(value) > HUGE_CODE:
        return True
    # Most readings have more decimals than any code, which is quick to see.
    cdef double digits = value * 10**CODE_DECIMALS
    return fabs(digits - round(digits)) < 0.01 and form_of(value) != PLAIN_FORM
