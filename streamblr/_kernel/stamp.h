/* A number that tells whether a dict is the very one, unchanged, that was seen before.
 *
 * Up to Python 3.13 every change to a dict gives it a new, process-wide unique tag (PEP 509).
 * 0 means that nothing is known, and the dict is simply read again.
 */
#pragma once
#include <Python.h>

static inline uint64_t dict_stamp(PyObject *dict)
{
#if PY_VERSION_HEX < 0x030E0000 && defined(__GNUC__) && !defined(Py_GIL_DISABLED) && \
    !defined(PYPY_VERSION)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    /* An object's __dict__ can change behind the tag's back. */
    return ((PyDictObject *)dict)->ma_values ? 0 : ((PyDictObject *)dict)->ma_version_tag;
#pragma GCC diagnostic pop
#else
    return 0;
#endif
}
