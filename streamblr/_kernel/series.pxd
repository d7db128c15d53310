cimport cython
from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer

from .core cimport Memory
from .engine cimport (
    Detector, Forecaster, Judgement, KalmanBank, Layout, Leads, Machine, Observation, StepValue,
)


cdef inline double *cells_of(array) except NULL:
    """Of a new array of doubles. A typed memoryview costs more than a short forecast's loop."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_WRITABLE)
    cdef double *cells = <double *> view.buf
    PyBuffer_Release(&view)
    return cells


# The values that a forecast may take.
cdef struct Support:
    double low, high
    bint is_whole

cdef Support support_of(double low, double high, bint is_whole) noexcept
cdef void summarise(double *knots, const Support *s, double score, double *figures) noexcept


@cython.final
cdef class BankCore:
    cdef KalmanBank bank
    cdef double centre, unit
    cdef object dynamics, drift, state

    cdef const double *rows_of(self, const double[:, ::1] x) except NULL
    cdef void learn_step(self, const double *x, double value) noexcept
    cdef void fill(self, Py_ssize_t first, Py_ssize_t count, const double *x,
                   const double *log_priors, bint is_sparse, double *knots, double *parts) noexcept


cdef class SeriesModel:
    cdef Memory memory

    cdef void lay_out(self, Layout *layout) noexcept
    cdef bint is_sound(self) noexcept
    cdef Layout placed(self) noexcept
    cdef int allocate(self) except -1


@cython.final
cdef class ForecastCore(SeriesModel):
    cdef Forecaster model

    cdef void take(self, const StepValue *value) noexcept
    cdef void fill(self, const Leads *leads, double *quantiles, double *parts) noexcept


@cython.final
cdef class MachineCore(SeriesModel):
    cdef Machine model


cdef class DetectorCore(SeriesModel):
    cdef Detector model
    cdef dict columns  # by name
    cdef bint counts_rows
    cdef list in_order  # names that are known to start with its columns, in their order

    cdef int add_names(self, names) except -1
    cdef int read_features(self, x, bint learning) except -1
    cdef int start_over(self) except -1
    cdef int use_features(self, list names, const double *values, Py_ssize_t count,
                          set left_out) except -1
    cdef void learn(self, const Observation *row, Judgement *judgement) noexcept
