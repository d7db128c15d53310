# cython: embedsignature=True, embedsignature.format=clinic
"""The binding: checks what Python hands over, calls the engine, and raises.

One extension module, so that a row's whole path is inlined into a single call.
"""

cimport cython
from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.dict cimport PyDict_Copy, PyDict_Next
from cpython.float cimport PyFloat_AsDouble, PyFloat_Check, PyFloat_CheckExact
from cpython.list cimport PyList_GET_ITEM, PyList_SetItem
from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_CheckExact
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport (
    Py_EQ, PyObject, PyObject_GenericSetAttr, PyObject_Hash, PyObject_RichCompareBool, PyTypeObject,
)
from cpython.pythread cimport (
    WAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock, PyThread_free_lock,
    PyThread_get_thread_ident, PyThread_release_lock,
)
from cpython.ref cimport Py_INCREF
from cpython.unicode cimport PyUnicode_CheckExact
from libc.math cimport INFINITY, M_PI, cos, fabs, floor, isnan, log, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memmove, memset

from .engine cimport *

import datetime
from functools import partial

import numpy as np

include "binding/values.pxi"
include "binding/student.pxi"
include "binding/predictive.pxi"
include "binding/families.pxi"
include "binding/columns.pxi"
include "binding/reading.pxi"
include "binding/engines.pxi"
include "binding/memory.pxi"
include "binding/stored.pxi"
include "binding/lock.pxi"
include "binding/absence.pxi"
include "binding/learning.pxi"
include "binding/batches.pxi"
include "binding/estimator.pxi"
include "binding/row_calls.pxi"
include "binding/targets.pxi"
include "binding/arms.pxi"

MOST_CLASSES = MOST_TARGETS
LONGEST_WINDOW = MOST_ROOM
SUMMARY_FACTS = FACTS
LEAST_USABLE_DF = USABLE_DOF
ROUNDING_SHARE = RANK_TOLERANCE
