"""Real streams whose faults were labelled by those who ran or published them."""

import json
from typing import NamedTuple

import numpy as np
import pandas as pd

# Labelled rows that are no further apart than this are one incident.
APART = 30


class Stream(NamedTuple):
    group: str
    values: np.ndarray  # a column for each sensor
    step: float  # in seconds
    faults: list  # the first and last row of each
    judged_from: int = 0
    start: float = 1_704_067_200.0
    is_aside: bool = False  # so it is scored, and never fitted on
    kind: str = ""  # of a fault that was put in
    joins: tuple = ()  # rows at which another simulation begins


def spans(rows):
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > APART) + 1)
    return [(run[0], run[-1]) for run in runs if len(run)]


def with_every_third_aside(streams):
    places = {}
    for stream in streams:
        places[stream.group] = places.get(stream.group, 0) + 1
        yield stream._replace(is_aside=places[stream.group] % 3 == 0)


def incidents(data):
    for path in sorted((data / "incidents").glob("*.npz")):
        stored = np.load(path)
        values = stored["values"].astype(float).reshape(len(stored["labels"]), -1)
        faults = spans(np.flatnonzero(stored["labels"]))
        timing = int(stored["judged_from"]), float(stored["start"])
        yield Stream(path.name.split()[0], values, float(stored["step"]), faults, *timing)


def nab(data):
    for name, windows in json.loads((data / "nab" / "windows.json").read_text()).items():
        frame = pd.read_csv(data / "nab" / name, parse_dates=["timestamp"])
        times = frame["timestamp"]
        faults = [tuple(times.eq(end).idxmax() for end in window) for window in windows]
        step, judged_from = times.diff().median().total_seconds(), min(len(frame) * 15 // 100, 750)
        values = frame[["value"]].to_numpy(float)
        yield Stream("NAB", values, step, faults, judged_from, times[0].timestamp())


def plants(data):
    history = pd.read_csv(data / "plants" / "eastman-history.csv.gz").assign(fault=0)
    for path in sorted((data / "plants").glob("[cp]*")):
        group, frame = path.name.split()[0], pd.read_csv(path)
        if group == "chemical":
            frame = pd.concat([history, frame], ignore_index=True)
        values = frame.drop(columns=["time", "fault"], errors="ignore").to_numpy(float)
        faults = spans(np.flatnonzero(frame["fault"]))
        step, joins = (180, (500, 1460)) if group == "chemical" else (1, ())
        yield Stream(group, values, step, faults, 400, joins=joins)


def backwards(stream):
    last = len(stream.values) - 1
    faults = [(last - end, last - first) for first, end in stream.faults]
    return stream._replace(group="NAB backwards", values=stream.values[::-1], faults=faults)


def labelled(data):
    """NAB has few faults to learn from, so its streams are also played backwards."""
    streams = list(with_every_third_aside([*incidents(data), *nab(data), *plants(data)]))
    return streams + [backwards(s) for s in streams if s.group == "NAB" and not s.is_aside]
