# A row's way into its key's detector and forecaster. A row that lacks a lag or a feature is of no
# use to the regression, but still has a reading for them.

SILENT_SLOT, LIMIT_SLOT, FORECAST_SLOT = SILENT_EVENT, LIMIT_EVENT, EVENT_SLOTS


cdef inline double reading_of(FeatureBuilder builder, Results results, Py_ssize_t i,
                              bint is_whole) noexcept:
    """NaN if it has none. A held target counts again when its features come."""
    if builder.is_duplicate or (results.times is not None and isnan(builder.seconds)):
        return NAN
    return builder.y if is_whole else builder.own_target


cdef inline double stamp_of(FeatureBuilder builder, Results results, Py_ssize_t i) noexcept:
    return results.first_row + i if isnan(builder.seconds) else builder.seconds


cdef inline int detect(Rules rules, FeatureBuilder builder, Series series, fleet, Results results,
                       Py_ssize_t i, bint is_whole) except -1:
    cdef Observation row
    cdef Judgement judgement
    cdef Py_ssize_t count = len(builder.features), before
    row.y = reading_of(builder, results, i, is_whole)
    if isnan(row.y):
        return 0
    if series.detector is None:
        series.detector = rules.alarms.new_detector()
        fleet.resize(series)
    row.time, row.clock = builder.seconds, builder.seconds + builder.offset
    row.stamp = stamp_of(builder, results, i)
    row.is_whole = is_whole or builder.has_features or not count
    if row.is_whole and count:
        before = series.detector.model.features
        if builder.has_features:
            names = builder.numeric_names
        else:
            names, count = builder.names, len(builder.names)
        series.detector.use_features(names, builder.values, count, rules.derived)
        if series.detector.model.features != before:
            fleet.resize(series)
    series.detector.learn(&row, &judgement)
    series.last_time = None if results.times is None else results.times[i]
    results.score_values[i] = judgement.score
    if judgement.opened | judgement.changed | judgement.closed:
        report(rules.alarms, series, &judgement, results, i)
    return 0


cdef int report(alarms, Series series, Judgement *judgement, Results results,
                Py_ssize_t i) except -1:
    """If a row opens several events, its alarm is the first in this order."""
    cdef int slot
    row = results.first_row + i
    for slot in (SILENT_EVENT, LIMIT_EVENT, BEHAVIOUR_EVENT):
        facts = None
        if judgement.closed >> slot & 1:
            facts = judgement.ended[slot]
            alarms.note(series, slot, facts, True, row)
        is_open = series.detector.model.events[slot].cause != 0
        if is_open and (judgement.opened | judgement.changed) >> slot & 1:
            facts = series.detector.model.events[slot]
            alarms.note(series, slot, facts, False, row)
        if judgement.opened >> slot & 1:
            results.alarms.setdefault(i, CAUSES[int(facts["cause"])])
    return 0


cdef int look_ahead(Rules rules, FeatureBuilder builder, Series series, Results results,
                    Py_ssize_t i, bint is_whole) except -1:
    cdef Py_ssize_t k
    cdef double y = reading_of(builder, results, i, is_whole)
    if not isnan(y):
        x = {}
        for k in range(len(builder.names) if is_whole and builder.features else 0):
            if builder.names[k] not in rules.derived:
                x[builder.names[k]] = builder.values[k]
        shown = None if results.times is None else results.times[i]
        step = series.forecaster.step() if rules.foresees and series.forecaster else None
        rules.horizon.learn(series, y, x, builder.seconds, shown, builder.gaps)
        if step is not None and step != series.forecaster.step():
            if rules.alarms.foresee(series, stamp_of(builder, results, i), results.first_row + i):
                results.alarms.setdefault(i, "forecast")
    if is_whole or not isnan(y):
        results.ahead[i] = rules.horizon.end(series)
    return 0
