# Terms as arrays: a term is DEGREE factors, and a factor is six numbers, as in tabular.h.

cdef const Term *as_terms(const double[:, :, ::1] terms, Py_ssize_t width) except? NULL:
    """After checking that they use only so many columns."""
    cdef Py_ssize_t k, j
    if terms.shape[1] != DEGREE or terms.shape[2] * sizeof(double) != sizeof(TermFactor):
        raise ValueError("its terms have the wrong shape")
    for k in range(terms.shape[0]):
        for j in range(DEGREE):
            if not terms[k, j, 0] < width:
                raise ValueError("its terms use a column that it lacks")
    return <const Term *> &terms[0, 0, 0] if terms.shape[0] else NULL


def evaluate(terms, const double[:, ::1] cells):
    """Each term's value in each row. `cells` has a line for each column."""
    cdef const double[:, :, ::1] plain = np.ascontiguousarray(terms)
    cdef float[:, ::1] values = np.empty((plain.shape[0], cells.shape[1]), np.float32)
    if values.shape[0] and values.shape[1]:
        engine().terms_of_rows(
            as_terms(plain, cells.shape[0]), plain.shape[0], &cells[0, 0], cells.shape[1],
            &values[0, 0],
        )
    return values.base


def evaluate_bumps(const float[:, ::1] points, const float[:, ::1] centres):
    """Each bump's value at each point. Both have a line for each dimension."""
    cdef float[:, ::1] values = np.empty((centres.shape[1], points.shape[1]), np.float32)
    cdef const float[:, ::1] by_bump = np.ascontiguousarray(np.asarray(centres).T)
    cdef Py_ssize_t k
    if points.shape[0] != centres.shape[0]:
        raise ValueError("its bumps have the wrong shape")
    for k in range(values.shape[0] if points.shape[1] else 0):
        engine().bumps(
            &points[0, 0], points.shape[1], points.shape[0], &by_bump[k, 0], &values[k, 0]
        )
    return values.base
