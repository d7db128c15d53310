"""Columns of numbers as records, whose times are text."""

from libc.math cimport isnan

from ..time._text cimport show_time

from ..detection.events import CAUSES

STATUSES = "skipped", "predicted", "learned", "learned", "skipped"  # by outcome


cdef inline object or_none(double value):
    return None if isnan(value) else value


cdef inline object time_at(const double *time):
    return show_time(time[0], time[1], time[2])


def make_records(kind, const double[:, ::1] numbers, list keys, dict reasons):
    cdef list records = []
    cdef tuple statuses = STATUSES, fields = kind.__struct_fields__
    cdef bint has_alarms = "alarm" in fields, has_horizon = "ahead_time" in fields
    cdef const double *row
    cdef tuple sensor_fields = fields[len(fields) - (numbers.shape[1] - <int> COLUMNS):]
    cdef Py_ssize_t i, k
    for i in range(numbers.shape[0]):
        row = &numbers[i, 0]
        record = kind(
            <long long> row[<int> ROW],
            time_at(row + <int> TIME),
            None if keys is None else keys[i],
            or_none(row[<int> Y]),
            or_none(row[<int> MEAN]),
            or_none(row[<int> STD]),
            or_none(row[<int> LOWER]),
            or_none(row[<int> UPPER]),
            or_none(row[<int> P_VALUE]),
            <int> row[<int> OUTCOME] >= ANOMALY,
            statuses[<int> row[<int> OUTCOME]],
            reasons[i] if <int> row[<int> OUTCOME] in (SKIPPED, UNLEARNED) else None,
        )
        if has_alarms:
            record.score = or_none(row[<int> SCORE])
            record.alarm = None if isnan(row[<int> ALARM]) else CAUSES[<int> row[<int> ALARM]]
        if has_horizon and not isnan(row[<int> AHEAD_MEAN]):
            record.ahead_time = time_at(row + <int> AHEAD_TIME)
            record.ahead_mean = row[<int> AHEAD_MEAN]
            record.ahead_lower, record.ahead_upper = row[<int> AHEAD_LOWER], row[<int> AHEAD_UPPER]
        if sensor_fields:
            record.y = None
            for k in range(len(sensor_fields)):
                setattr(record, sensor_fields[k], or_none(row[<int> COLUMNS + k]))
        records.append(record)
    return records
