# Rows through a model.
#
# A call that raises changes nothing. Usually the engine sees to that by checking before it
# writes. Calls that add names or take several steps work on a copy of the memory instead,
# and keep it only if they succeed.

cdef enum:
    AWAITED_ROWS = 32  # for the names that are to drift


@cython.final
cdef class Backup:
    cdef Model model
    cdef Memory memory
    cdef Columns columns
    cdef list awaited


cdef inline int enter(Core core) except -1:
    if core.columns is None:
        raise RuntimeError("the model's __init__ has not run")
    acquire(&core.lock)
    core.read_version = 0
    return 0


cdef Backup switch_to_copy(Core core, Columns columns, Py_ssize_t room):
    """Carry on in a copy that has these columns, and this room for a window's rows."""
    cdef Backup backup = Backup.__new__(Backup)
    backup.model, backup.memory, backup.columns = core.model, core.memory, core.columns
    backup.awaited = core.awaited
    if room > MOST_ROOM:
        raise ValueError(f"a window or a batch holds at most {MOST_ROOM:,} rows")
    core.memory = copy_model(&core.model, core.memory, columns.first + len(columns.names), room)
    core.columns = columns
    if core.drifts is not None:
        set_drifts(core)
    return backup


cdef int set_drifts(Core core) except -1:
    core.awaited = None
    if core.drifts is not None:
        names = ["intercept"] * core.columns.first + core.columns.names
        for column, name in enumerate(names):
            engine.set_drift(&core.model, column, core.drifts.get(name, 0.0))
        if engine.rows(&core.model) < AWAITED_ROWS:
            core.awaited = [name for name in core.drifts if name not in names] or None
    return 0


cdef int check_awaited(Core core) except -1:
    """After learning in a copy. A misspelt name would otherwise just not drift."""
    if core.awaited and engine.rows(&core.model) >= AWAITED_ROWS:
        raise ValueError(
            f"drift names {core.awaited[0]!r}, which none of the first {AWAITED_ROWS} rows has; "
            f"they have {core.columns.names[:8]}. If it comes later, give it as 0 until then"
        )
    return 0


cdef void restore(Core core, Backup backup) noexcept:
    core.model, core.memory, core.columns = backup.model, backup.memory, backup.columns
    core.awaited = backup.awaited


cdef inline int forecast_row(Core core, x, double t, Prediction *out) except -1:
    if read_usual_row(core, x):
        core.read_version = dict_version(x)
        return check(engine.forecast(&core.model, 0, t, False, out))
    return forecast_any_row(core, x, t, out)


cdef inline int learn_row(Core core, x, double y, double w, double t) except -1:
    if (is_read(core, x) or read_usual_row(core, x)) and learn_in_place(core, y, w, t):
        return 0
    return learn_any_row(core, x, y, w, t)


cdef int forecast_any_row(Core core, x, double t, Prediction *out) except -1:
    cdef list absent = forecast_as_given(core, x, 0, t, out, NULL)
    if absent and (unknown := unknown_among(core, absent, (<object> core)._measured)):
        forecast = (<object> core)._forecast_without(unknown, x, 0.0, t)
        out.mean, out.noise, out.leverage, out.df = forecast
    return 0


cdef list forecast_as_given(Core core, x, double w, double t, Prediction *out,
                            double *probabilities):
    """With 0 for each name that it lacks. `w` is its weight if it is about to be learned, and
    otherwise 0. Returns its `absent_names`."""
    cdef double unseen
    cdef list absent
    if type(x) is not dict:
        x = plain_row(x)
    while True:
        enter(core)
        try:
            unseen = 0
            version = dict_version(x)
            reading = read_any_dict(core, <dict> x, &unseen)
            if reading != UNREAD:
                if probabilities:
                    check(engine.classify(&core.model, unseen, probabilities))
                else:
                    check(engine.forecast(&core.model, unseen, t, w > 0, out))
                if w > 0 and core.model.options.precise:
                    engine.weigh(&core.model, w, out)
                absent = absent_names(core, <dict> x, reading)
                core.read_version = version if reading == READ and absent is None else 0
                return absent
        finally:
            release(&core.lock)
        x = plain_row(x)


cdef int learn_any_row(Core core, x, double y, double w, double t) except -1:
    # One label says too little of a measurement to tell whether it was 0.
    cdef list absent = learn_as_given(core, x, y, w, t, w and core.family != YES_OR_NO)
    if absent is None:
        return 0
    unknown, evidence = unknown_among(core, absent, (<object> core)._measured), 0.0
    if unknown:
        given = plain_row(x), [y], w, dropout_odds(core, unknown)
        is_precision = core.model.options.precise
        x, (y,), w, evidence = (<object> core)._as_learned(unknown, given, t, is_precision)
    learn_as_given(core, x, y, w, t, False)
    return add_dropout_odds(core, unknown, evidence)


cdef list learn_as_given(Core core, x, double y, double w, double t, bint must_be_whole):
    """With 0 for each name that it lacks. If it `must_be_whole` but has `absent_names`, those are
    returned, and nothing is learned."""
    cdef double unseen = 0
    cdef list absent, new
    if type(x) is not dict:
        x = plain_row(x)
    while True:
        enter(core)
        try:
            reading, new = UNREAD, None
            if core.model.columns:
                new = []
                reading = read_sparse(core.columns, <dict> x, &core.model, &unseen, new)
            if reading == UNREAD:
                reading, new = read_dict(core.columns, <dict> x, &core.model, &unseen), None
            if reading != UNREAD:
                if must_be_whole and (absent := absent_names(core, x, reading)) is not None:
                    return absent
                if reading != READ or not learn_in_place(core, y, w, t):
                    if new is None:
                        learn_widening(core, PyDict_Copy(x), y, w, t)
                    else:
                        learn_growing(core, new_names(core, new), <dict> x, y, w, t)
                if w:
                    note_absences(core, x)
                return None
        finally:
            release(&core.lock)
        x = plain_row(x)


cdef list new_names(Core core, names):
    return core.columns.new_among(names, core.max_features, core.model.columns != NULL)


cdef int learn_widening(Core core, dict x, double y, double w, double t) except -1:
    """A row that no other code can change, whatever it needs."""
    cdef list new = new_names(core, x)
    if core.model.columns:
        return learn_growing(core, new, x, y, w, t)
    return learn_in_copy(core, core.columns.including(new), x, y, w, t)


cdef int learn_growing(Core core, list new, dict x, double y, double w, double t) except -1:
    """For a sparse model, whose memory mostly has room for the new names."""
    cdef double unseen = 0
    cdef Model before = core.model
    cdef Memory memory = core.memory
    cdef Py_ssize_t column, n = before.n + len(new)
    cdef Status status = BAD_VALUE
    try:
        core.columns.extend(new)
        if n > sparse_room(before.n):
            core.memory = copy_model(&core.model, memory, n, 0)
        else:
            core.model.n = n
            engine.open(&core.model, before.n)
        if read_any_dict(core, x, &unseen) == READ:
            status = engine.learn(&core.model, y, w, t)
    finally:
        if status != OK:
            for column in range(before.n, min(n, before.noted)):
                before.complete[column] = 0
            core.model, core.memory = before, memory
            core.columns.keep_first(before.n - core.columns.first)
    return check(status)


cdef int learn_in_copy(Core core, Columns columns, dict x, double y, double w, double t) except -1:
    cdef double unseen = 0
    cdef Py_ssize_t room = core.model.options.room
    cdef Status status = NO_ROOM
    while status == NO_ROOM:
        backup, room, status = switch_to_copy(core, columns, room), 2 * room, BAD_VALUE
        try:
            if read_dict(core.columns, x, &core.model, &unseen) == READ:
                learned = engine.learn(&core.model, y, w, t)
                check_awaited(core)
                status = learned
        finally:
            if status != OK:
                restore(core, backup)
    return check_learned(core, status, y)


cdef inline bint learn_in_place(Core core, double y, double w, double t) except -1:
    """Learn the row that has been read, unless that takes a copy."""
    core.read_version = 0
    if core.awaited is not None or engine.needs_backup(&core.model, w):
        return False
    cdef Status status = engine.learn(&core.model, y, w, t)
    return status == OK or (status != NO_ROOM and check_learned(core, status, y) == 0)


cdef int check_learned(Core core, Status status, double y, str place="") except -1:
    if status == BAD_TARGET:
        objection = engine.objection(&core.model, y).decode()
        raise ValueError(f"{place}the target y is {y:g}, but {objection}")
    return check(status)
