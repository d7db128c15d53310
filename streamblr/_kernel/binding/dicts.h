/* What CPython's dicts hold beyond its API, for the versions that the tests have been run on.
 * Any other version gets the same results by the API alone. */
#pragma once
#include <Python.h>

#include "engine.h"

#if PY_VERSION_HEX < 0x030F0000 && !defined(Py_GIL_DISABLED) && !defined(PYPY_VERSION)
#define KNOWS_DICTS 1
#else
#define KNOWS_DICTS 0
#endif

/* No two dicts share it, and any change renews it. Python 3.14 has none, and an object's
 * attributes may change without it. */
static inline uint64_t dict_version(PyObject *x)
{
#if KNOWS_DICTS && PY_VERSION_HEX < 0x030E0000
    _Py_COMP_DIAG_PUSH
    _Py_COMP_DIAG_IGNORE_DEPR_DECLS
    return ((PyDictObject *)x)->ma_values ? 0 : ((PyDictObject *)x)->ma_version_tag;
    _Py_COMP_DIAG_POP
#else
    return 0;
#endif
}

/* Each key is followed by its value, and the next key is `stride` places on. */
typedef struct {
    PyObject **pairs;
    Py_ssize_t stride;
} DictItems;

/* `PyDict_Next` would take a quarter of a step's time. `pairs` is NULL if an item has ever been
 * deleted, or if the dict holds an object's attributes. */
static inline DictItems dict_items(PyObject *x)
{
#if KNOWS_DICTS
    const PyDictObject *dict = (PyDictObject *)x;
    /* The head of `PyDictKeysObject`. Its table of indices comes next, and then its entries. */
    struct Keys {
        Py_ssize_t references;
        uint8_t log2_size, log2_index_bytes, kind;
        uint32_t version;
        Py_ssize_t usable, entries;
    } *keys = (struct Keys *)dict->ma_keys;
    if (!dict->ma_values && keys->entries == dict->ma_used) {
        const size_t index_bytes = (size_t)1 << keys->log2_index_bytes;
        PyObject **entries = (PyObject **)((char *)(keys + 1) + index_bytes);
        const int has_hashes = keys->kind == 0; /* unless every key is a string */
        return (DictItems){entries + has_hashes, 2 + has_hashes};
    }
#endif
    return (DictItems){NULL, 0};
}

/* A wide row's table and values lie all over memory. Asking for all at once saves a wait for each. */
static inline void fetch_items(DictItems items, Py_ssize_t count)
{
    if (!items.pairs) return;
    PyObject **end = items.pairs + count * items.stride;
    for (PyObject **line = items.pairs; line < end; line += 8) PREFETCH_NEAR(line);
    for (PyObject **pair = items.pairs; pair < end; pair += items.stride) PREFETCH_NEAR(pair[1]);
}
