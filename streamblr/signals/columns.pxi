# One column's range, and the verdict on a value outside it. `judge` is the only place where a
# reading is found odd. Only other readings can overturn its verdict: far values that agree, below,
# or a recurrence's behaviour.

cdef enum:
    FEWEST_JUDGED = 8  # values, before their range says anything
    FEWEST_ALIKE = 3  # far values, before they are believed: two may be one garbled packet
    MOST_DOUBTED = 12  # rows in a run that are held back
# Real bursts reach a few ranges beyond all that came before, and few go this far.
cdef double FAR_RANGES = 8
cdef double YOUNG_MOVES = 8  # after this many moves, a range is taken to be half of what it will be
cdef double RANGE_MOVES = 5000  # a range fades over this many
# Far values are alike if they come within so many rows, and their distances within this factor.
cdef double ALIKE_ROWS = 20000, ALIKE_RATIO = 10
# A column that moves less often than this, or than three times in all, may be a set point.
cdef double LIVELY_SHARE = 0.1
# With no range to judge by, only a strong form of this size is a code. A pressure may be 999.9.
cdef double SURE_CODE = 1000


cdef inline double away_from(const Column *column, double value) noexcept:
    return max(column.low - value, value - column.high)


cdef inline double range_of(const Column *column) noexcept:
    """The column's range, widened while there are few moves, since it may still grow."""
    return (column.high - column.low) * (1 + YOUNG_MOVES / max(column.moves, 1))


cdef inline bint is_lively(const Column *column) noexcept:
    return column.moves >= max(<double> FEWEST_ALIKE, LIVELY_SHARE * column.count)


cdef inline Verdict judge(const Column *column, double value, double written,
                          bint is_allowed) noexcept:
    """For a counter, `value` is the rise and `written` is the count. Otherwise they are equal. A
    value that the user's bounds allow is never a code."""
    if not away_from(column, value) > 0:
        return ORDINARY
    return judge_outside(column, value, written, is_allowed)


cdef Verdict judge_outside(const Column *column, double value, double written,
                           bint is_allowed) noexcept:
    if not column.count:
        if fabs(written) > SURE_CODE and not is_allowed and form_of(written) == STRONG_FORM:
            return GLITCH
        return ORDINARY
    cdef double away = away_from(column, value), reach = range_of(column)
    cdef bint is_apart = away > (reach or fabs(column.last)) or written < 0 <= column.low
    cdef Form form
    if is_apart and not is_allowed:
        form = form_of(written)
        if form == STRONG_FORM or is_overflow(value, max(reach, fabs(column.last))):
            return GLITCH
        if form == WEAK_FORM and is_lively(column):
            return LIKELY_CODE
    if reach and column.count >= FEWEST_JUDGED and away > FAR_RANGES * reach:
        return FAR
    return ORDINARY


cdef inline bint is_allowed_by(const Column *column, double value, double low,
                               double high) noexcept:
    """Whether the value lies within the bounds, and the one on its side of the column is given."""
    return low <= value <= high and not isinf(high if value > column.last else low)


cdef inline bint is_out_of_bounds(const Column *column, double value, double low,
                                  double high) noexcept:
    """Whether the value passes a bound by more than the bounds' width. A value that looks like an
    error code only has to pass the bound."""
    if not (value < low or value > high):
        return False
    cdef double width = high - low
    cdef double bound = low if value < low else high
    if isinf(width):  # the readings give the other end
        if column.count < FEWEST_JUDGED or away_from(column, value) <= range_of(column):
            return False
        width = max(fabs(column.high - bound), fabs(column.low - bound))
    return fabs(value - bound) > width or has_code_form(value)


cdef bint has_shown_only_a_code(const Column *column, double value) noexcept:
    """Whether `value` reveals that the column's one value so far was an error code."""
    if column.moves or not column.count or not fabs(column.last) > 2 * fabs(value):
        return False
    if has_code_form(value):
        return False
    return form_of(column.last) == STRONG_FORM or is_overflow(column.last, fabs(value))


cdef inline void follow_value(Column *column, double value) noexcept:
    if isnan(value):
        return
    if not column.count:
        column.low = column.high = column.last = value
    column.count += 1
    if value != column.last:
        column.last = value
        column.moves += 1
        column.low = min(value, column.low + (value - column.low) * (1 / RANGE_MOVES))
        column.high = max(value, column.high + (value - column.high) * (1 / RANGE_MOVES))


cdef inline void reach_to(Column *column, double value) noexcept:
    column.low = min(column.low, value)
    column.high = max(column.high, value)


cdef bint finds_agreement(Column *column, double value, double row, bint is_allowed) noexcept:
    """Count a far value. Returns whether there have now been enough like it.

    A code repeats itself exactly, so a repeat counts only if it comes in the very next row.
    """
    cdef FarValue *latest = &column.above if value > column.high else &column.below
    cdef double away = away_from(column, value), gap = row - latest.row
    cdef double ratio = away / fabs(away_from(column, latest.value))
    cdef bint is_alike = gap < ALIKE_ROWS and 1 / ALIKE_RATIO < ratio < ALIKE_RATIO
    cdef bint is_new = value != latest.value or is_allowed
    latest.alike = latest.alike + 1 if gap == 1 or (is_alike and is_new) else 1
    latest.value, latest.row = value, row
    # A new level gives different values in consecutive rows. Any other far value needs one more
    # confirmation for each factor of ten in its distance.
    if latest.alike < FEWEST_ALIKE:
        return False
    if is_alike and is_new and gap == 1:
        return True
    return latest.alike >= min(1 + log10(away / range_of(column)), MOST_DOUBTED - 1.0)
