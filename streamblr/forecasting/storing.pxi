# Structs of doubles as named arrays.

cdef dict under(str prefix, dict members):
    return {f"{prefix}.{name}": size for name, size in members.items()}


cdef dict arrays_of(const void *struct, dict members):
    values = np.empty(sum(members.values()))
    memcpy(cells_of(values), struct, values.nbytes)
    return named_arrays(members, values)


cdef int fill_struct(void *struct, dict members, dict arrays) except -1:
    values = joined(arrays, members)
    if not (np.isnan(values) | (np.abs(values) <= 1e300)).all():
        raise ValueError("it holds values that no model can have")
    memcpy(struct, cells_of(values), values.nbytes)
    return 0
