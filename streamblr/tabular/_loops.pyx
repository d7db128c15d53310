"""The compiled parts of the tabular models."""

cimport cython
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.math cimport INFINITY, M_PI, NAN, ceil, exp, fabs, isnan, lgamma, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcmp, memcpy, memset

from .._kernel.core cimport Core, current_engine
from .._kernel.engine cimport NO_TIME, Prediction
from .._kernel.tabular cimport (
    COVARIANCE_TILE, DEGREE, TabularEngine, Term, TermFactor, tabular_engine
)

import datetime
from collections.abc import Collection

import numpy as np

from .._kernel.core import as_seconds, make_predictive
from .._types import is_null
from . import tuning

cdef tuple MOMENTS = (datetime.date, np.datetime64)
cdef tuple DURATIONS = (datetime.timedelta, np.timedelta64)


# The model fills a row's first two cells itself: with the sum of the features' separate effects,
# which a product may take as a factor, and with its forecast, by which the noise may go.
cpdef enum:
    SUM_COLUMN, MEAN_COLUMN, FIRST_COLUMN


# The kinds of term.
cpdef enum Kind:
    LINEAR, CURVE, GAP, PRODUCT, BUMP, CONSTANT


cdef inline const TabularEngine *engine() noexcept:
    return tabular_engine(current_engine())


cdef inline double clamped(double value, double bound) noexcept:
    return min(max(value, -bound), bound)


include "_cells.pxi"
include "_groups.pxi"
include "_terms.pxi"
include "_bins.pxi"
include "_search.pxi"
include "_posterior.pxi"
include "_stream.pxi"
include "_numbers.pxi"
include "_labels.pxi"
