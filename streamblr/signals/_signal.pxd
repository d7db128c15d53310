# Every member of these structs is a double, or an array or a struct of them. They are saved by
# name, so a member may come, go or move.

cimport cython


cdef extern from "clock.h":
    enum: MOST_SUSPECTS, LATE_STAMP
    const double SILENT_USUALS

    ctypedef struct Clock:
        double now, wait
        double rows, waits, ties, interval, mean_wait
        double since_reading, last_wait, same_waits
        double longest, second_longest
        double is_lenient, was_behind
        double held
        double suspects[MOST_SUSPECTS]

    double clock_usual(const Clock *)
    bint clock_expects(const Clock *, double t)
    void clock_advance(Clock *, double t)
    void clock_count_reading(Clock *)
    bint clock_is_near(const Clock *, double t)
    int clock_hold(Clock *, double t)
    void clock_believe_suspect(Clock *)
    bint clock_release(Clock *)
    bint is_daylight_saving_hour(double wall)
    bint clock_sound(const Clock *)


cpdef enum Kind:
    SAMPLE, HELD, AMOUNT, COUNTER, STATE

# What the unit says of the kind.
cpdef enum Measure:
    UNKNOWN, QUANTITY, LEVEL

# How readings make a step's value.
cpdef enum Gathering:
    AVERAGED, TIME_WEIGHTED, SUMMED, TALLIED, COUNTED

# What the screen makes of a value.
cdef enum Verdict:
    ORDINARY
    FAR  # its row is held back, until later rows agree with it or go back to normal
    LIKELY_CODE  # it is dropped, unless its behaviour shows that it is real
    GLITCH  # it is dropped
    OVERTURNED  # it was odd, and has just proved to be real

cdef enum:  # a reading's flags
    FOR_ROWS = 1  # lags and the regression learn it now
    FOR_SERIES = 2  # the forecaster and the detector do
    LOST = 4  # its target was a glitch
    BELIEVED = 8  # it was far, and has been held back until now
    STAMP_DOUBTED = 16
    AFTER_SILENCE = 32
    APART = 64  # the row has no usable target or time, so the clock ignores it

# Why a learner is given a reading.
cdef enum Turn:
    ARRIVING, RELEASED, REPLAYED, LAST_REPLAYED


cdef struct Reading:
    # As it came. The times are as in time/stamps.py, and `seconds` is NaN for a row with none.
    double number, seconds, offset, clock_offset, flags, y
    # As it is understood.
    double gathering
    double base, scale  # y is base + scale * what the regression learns
    double total  # a counter's count with its resets taken out, or else y
    double wait, value  # time since the series' previous reading; y, or a counter's rate
    double interval, mean_wait  # as the clock has them

cdef enum:
    GIVEN = 6  # the first members of a `Reading`, which come with the row
    ROW_HEAD = 7

cdef inline void as_row(const Reading *reading, double *row) noexcept:
    """What the forecaster needs of a reading, in `ROW_HEAD` numbers."""
    row[0] = reading.seconds
    row[1] = reading.y
    row[2] = reading.total
    row[3] = reading.wait
    row[4] = reading.flags
    row[5] = reading.gathering
    row[6] = reading.interval


# The latest far value on one side of a column's range.
cdef struct FarValue:
    double value, row
    double alike  # how many like it there have been

# One odd value that keeps coming back. A run is a stretch of rows that all have it.
cdef struct Recurrence:
    double value, is_code, runs, is_running, was_blink
    double start, end, period  # times of the latest run, and from the start of the one before
    double routine, company  # the evidence that it is real, as logs of likelihood ratios
    double companion, direction  # a column that moves as runs start, and which way

cdef struct Column:
    double count, moves, last, low, high
    double has_lasted  # a far value has been followed by a long wait
    double glitch, glitch_rows  # its latest glitch, and how many rows in a row have had one
    double real_code  # a value with a code's form that has proved to be real, or 0
    FarValue below, above
    Recurrence recurrence


cdef struct Count:
    double last, seconds, total
    double former, former_total  # before a large fall, in case the count jumps back
    double rises, falls, resets, falling
    double drops  # falls that are neither small nor to zero
    double last_rise, least_rate, most_rate
    double rise, moved_at, rate, change, turns, mean, variance, covariance
    double reset_times[4]  # around the last two resets


cdef struct Habits:
    double rows, first, seconds, last, change, moves, has_other_values
    double waits, ties, uneven, off_grid, on_the_hour
    double repeats, least_change, small_changes, mean_change
    double long_waits, after_jumps
    double mean, variance, wait_mean, wait_variance, covariance


# What has become of the rows so far, to tell whether a replay changes anything.
cdef struct Outcome:
    double for_rows, for_series
    double checksum  # of which cells were dropped, and which rows the series got


cdef struct Memory:
    double kind, gathering
    double rows, keeps_first, is_troubled
    double is_alert  # the last row had an odd value, so the next gets a close look
    double shift  # from a wall clock's time to one that daylight saving does not move
    double turned_back_at, rows_at_turn  # the last wall time before it went back, and the rows by then
    double vouched  # a wait that the next row may have without being doubted
    double unread, total  # the time and a counter's count since the series' latest value
    double late
    Outcome outcome
    Count count
    Habits habits
    Clock clock


# What the screen found in the row in hand.
cdef struct Finding:
    Verdict verdict  # FAR or GLITCH, if any value is
    Py_ssize_t column  # of that value: 0 for the target
    double value  # as it came
    double series_value  # the target's, as the series would have learned it
    bint is_new  # the column's last glitch was another value
    double rows  # in a row, that the column has had a glitch


cdef inline bint is_regular(const Habits *habits) noexcept:
    """Whether readings keep to a grid of times, though some may be missing. Some logger's
    clocks jitter, but a sensor that reports on change is off the grid far more often."""
    return habits.off_grid < 0.15


@cython.final
cdef class Queue:
    cdef double *cells
    cdef Py_ssize_t head, width, count, capacity
    cdef dict labels

    cdef inline double *row(self, Py_ssize_t place) noexcept:
        return self.cells + place * (self.head + self.width)

    cdef int push(self, const Reading *reading, const double *x, labels) except -1
    cdef object fetch(self, Py_ssize_t place, Reading *reading, double *x)
    cdef int remove(self, Py_ssize_t start, Py_ssize_t end) except -1


cdef class Learner:
    cdef int learn(self, Reading *reading, double *x, labels, Turn turn) except -1
    cdef int start_over(self, bint has_turned) except -1


@cython.final
cdef class Signal:
    cdef Memory memory
    cdef Column *columns
    cdef double *scratch
    cdef readonly Py_ssize_t width
    cdef int declared, measure
    cdef double low, high
    cdef bint has_target
    cdef Queue first, doubted, waiting, released
    cdef Py_ssize_t strays  # rows still to come in a replay, whose times are wrong
    cdef bint knew_only_a_code
    cdef Finding finding

    cdef int feed(self, Reading *reading, double *x, labels, Learner learner) except -1
    cdef void glance(self, Reading *reading, double *x) noexcept
    cpdef bint is_sure_code(self, Py_ssize_t column, double value, double written) noexcept
    cpdef widen(self, Py_ssize_t width, double earlier=*)
    cpdef long long size(self) except -1
