from .engine cimport Engine


cdef extern from "tabular.h" nogil:
    enum:
        DEGREE
        COVARIANCE_TILE

    ctypedef struct TermFactor:
        double column, centre, slope, low, high, gap

    ctypedef struct Term:
        TermFactor factors[DEGREE]

    ctypedef struct TabularEngine:
        void (*terms_of_row)(
            const Term *, Py_ssize_t count, const double *cells, double *values
        ) noexcept
        void (*terms_of_rows)(const Term *, Py_ssize_t count, const double *cells, Py_ssize_t rows,
                              float *values) noexcept
        void (*bumps)(const float *others, Py_ssize_t count, Py_ssize_t dimensions,
                      const float *point, float *values) noexcept
        void (*sweep)(double *covariance, Py_ssize_t size, const double *change, const double *x,
                      double *product) noexcept
        void (*histogram)(const unsigned char *bins, Py_ssize_t rows, const float *values,
                          Py_ssize_t width, float *sums) noexcept

    const TabularEngine *tabular_engine(const Engine *)
