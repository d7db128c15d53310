# A name that a row lacks is 0, as a category or a word is. But a measurement that every learned row
# has had is unknown. Python forecasts such a row in regression/absence.py, and learns it in
# dropouts.py. A feature's entry in `complete` is 0, or 1 more than the log odds that it drops out.

cdef int note_absences(Core core, present) except -1:
    """After rows with these names have been learned."""
    cdef double *complete = core.model.complete
    cdef Py_ssize_t j, first = core.columns.first
    if complete and len(present) < core.model.n - first:
        for j in range(first, min(core.model.n, core.model.noted)):
            if complete[j] and core.columns.names[j - first] not in present:
                complete[j] = 0
    return 0


cdef list absent_names(Core core, x, int reading):
    """Those that every learned row has had, or None."""
    cdef const double *complete = core.model.complete
    cdef Py_ssize_t j, first = core.columns.first
    cdef list absent = None
    if complete and (reading != READ or len(x) < core.model.n - first):
        for j in range(first, min(core.model.n, core.model.noted)):
            if complete[j] and core.columns.names[j - first] not in x:
                absent = absent or []
                absent.append(core.columns.names[j - first])
    return absent


cdef list unknown_among(Core core, list absent, find_measured):
    """Without those that have only been 0 or 1. Finding them is slow, so the answer is kept."""
    if core.measured is None or core.measured_rows != core.rows_learned():
        core.measured_rows = core.rows_learned()
        core.measured = set(find_measured()) if core.measured_rows else set()
    return [name for name in absent if name in core.measured]


cdef double dropout_odds(Core core, list unknown) except -1:
    """The highest log odds that these measurements have."""
    cdef double highest = 1
    enter(core)
    try:
        for name in unknown:
            highest = max(highest, core.model.complete[core.columns.column_of(name)])
        return highest - 1
    finally:
        release(&core.lock)


cdef int add_dropout_odds(Core core, list unknown, double evidence) except -1:
    """After the row has been learned. If that was with a 0, the question is closed."""
    cdef double *entry
    enter(core)
    try:
        for name in unknown:
            entry = core.model.complete + core.columns.column_of(name)
            if entry[0]:
                entry[0] = max(entry[0] + evidence, 1)
        return 0
    finally:
        release(&core.lock)
