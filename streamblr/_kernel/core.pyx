# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: binding=False, embedsignature=True, embedsignature.format=clinic, auto_pickle=False
"""The binding: checks what Python hands over, calls the engine, and raises.

One extension module, so that a row's whole path is inlined into a single call.
"""

cimport cython
from cpython.dict cimport PyDict_GetItemWithError, PyDict_Next
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_AsDouble, PyFloat_Check, PyFloat_CheckExact
from cpython.list cimport PyList_GET_ITEM, PyList_GET_SIZE
from cpython.long cimport PyLong_CheckExact
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport PyObject
from cpython.pythread cimport PyThread_get_thread_ident
from libc.math cimport INFINITY, M_PI, M_SQRT1_2, erfc, fabs, isnan, lgamma, log, log1p, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from .engine cimport *

cdef extern from "stamp.h":
    uint64_t dict_stamp(object)

import datetime
import time

import numpy as np

include "values.pxi"
include "predictive.pxi"
include "columns.pxi"
include "memory.pxi"
include "estimator.pxi"
