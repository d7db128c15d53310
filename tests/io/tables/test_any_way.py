"""One table gives the same records in any format, layout and split, and in any number of goes."""

import gzip
import json
import os
import random
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from streamblr.io.tables import spool
from tests.support.command import call, records_in

SEEDS = range(int(os.environ.get("STREAMBLR_SEEDS", 24)))
FLAGS = "--target", "y", "--feature", "x", "--lag", 1, "--time", "t", "--key", "device"


def table(rng):
    """Rain-like readings, so that many rows differ only in their time."""
    numbers, count = np.random.default_rng(rng.randrange(1000)), rng.randint(40, 90)
    steps = numbers.choice([1, 1, 1, 1, 1, 1, 1, 30], count) if rng.random() < 0.5 else [1] * count
    times = pd.Timestamp("2026-01-13") + pd.to_timedelta(np.cumsum(steps), "h")
    devices = ["a", "b", "007"][: rng.randint(1, 3)]
    frame = pd.DataFrame({"t": times.repeat(len(devices)), "device": devices * count})
    for name in "xy":
        frame[name] = (numbers.random(len(frame)) < 0.6) * numbers.gamma(2, 3, len(frame)).round(3)
    return frame


def as_csv(frame, path, rng):
    style = rng.choice([{}, {"sep": ";", "decimal": ","}, {"sep": "\t"}, {"float_format": "%.5f"}])
    dates = rng.choice([None, "%d.%m.%Y %H:%M", "%Y%m%d%H"])
    text = rng.choice(["", "A logger's export\n\n"]) + frame.to_csv(
        index=False, date_format=dates, **style
    )
    content = text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
    if rng.random() < 0.3:
        return path.with_suffix(".csv.gz").write_bytes(gzip.compress(content))
    return path.with_suffix(".csv").write_bytes(content)


def as_workbook(frame, path, rng):
    frame.to_excel(path.with_suffix(".xlsx"), index=False, startrow=rng.choice([0, 2]))


def as_parquet(frame, path, rng):
    frame.to_parquet(path.with_suffix(".parquet"), index=rng.random() < 0.5)


def as_partitions(frame, path, rng):
    for device, rows in frame.groupby("device"):
        (folder := path / f"device={device}").mkdir(parents=True)
        rows.drop(columns="device").to_parquet(folder / "part.0.parquet", index=False)


def as_json(frame, path, rng):
    frame = frame.astype({"t": str})
    devices = [(name, rows.drop(columns="device")) for name, rows in frame.groupby("device")]
    document = rng.choice(
        [
            frame.to_dict("records"),
            {"result": frame.to_dict("list")},
            frame.to_dict("split", index=False),
            [{"device": name, "rows": rows.to_dict("records")} for name, rows in devices],
            {"all": [{"device": name} | rows.to_dict("list") for name, rows in devices]},
        ]
    )
    path.with_suffix(".json").write_text(json.dumps(document, indent=rng.choice([None, 1])))


def as_json_lines(frame, path, rng):
    frame.to_json(path.with_suffix(".jsonl"), orient="records", lines=True, date_format="iso")


def as_zip(frame, path, rng):
    (inner := path.parent.with_name(f"{path.parent.name}-{path.name}")).mkdir()
    rng.choice(WRITERS[:-1])(frame, inner / "rows", rng)
    with zipfile.ZipFile(path.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as archive:
        for file in inner.rglob("*.*"):
            archive.write(file, file.relative_to(inner))


WRITERS = as_csv, as_csv, as_workbook, as_parquet, as_partitions, as_json, as_json_lines, as_zip


def pieces(frame, rng):
    """They cover the frame, in time order, and may overlap."""
    times = frame["t"].unique()
    cuts = [0, *sorted(rng.sample(range(6, len(times) - 6, 6), rng.randint(0, 3))), len(times)]
    for start, stop in zip(cuts, cuts[1:], strict=False):  # noqa: RUF007
        yield frame[frame["t"].isin(times[max(start - rng.choice([0, 0, 1, 9, 99]), 0) : stop])]


def write(frame, folder, name, rng, is_long):
    folder.mkdir(exist_ok=True)
    is_apart = rng.random() < 0.3
    for k, rows in enumerate([r for _, r in frame.groupby("device")] if is_apart else [frame]):
        if is_long:
            rows = rows.melt(["t", "device"], var_name="quantity")
        rows = rng.choice([rows, rows, rows[::-1], rows.sample(frac=1, random_state=0)])
        rows = rows[rng.sample(list(rows.columns), len(rows.columns))]
        rng.choice(WRITERS)(rows, folder / f"{name}-{k}", rng)


def by_device(records):
    """A record's number and reason say where its row was, which is not the same in every way."""
    found = [{**record, "row": 0, "reason": bool(record["reason"])} for record in records]
    return sorted(found, key=lambda record: record["key"])


@pytest.fixture
def case(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def made(seed):
        rng = random.Random(seed)
        monkeypatch.setattr(spool, "_CELLS_IN_MEMORY", rng.choice([300, 10**6]))
        (frame := table(rng)).to_csv("plain.csv", index=False)
        return rng, frame, by_device(call(capfd, "run", "plain.csv", *FLAGS).records)

    return made


@pytest.mark.parametrize("seed", SEEDS)
def test_any_files_give_the_plain_file_s_records_and_report(case, capfd, seed):
    rng, frame, expected = case(seed)
    for piece in pieces(frame, rng):
        write(piece, Path("in"), rng.randrange(10**6), rng, is_long=seed % 3 == 0)
    found = call(capfd, "run", "in", *FLAGS).records
    assert by_device(found) == expected

    def report(source):
        (found,) = call(capfd, "report", source, "--json").records
        return found["time"], sorted(
            (signal["key"] or "", signal["name"]) for signal in found["signals"]
        )

    assert report("in") == report("plain.csv")


@pytest.mark.parametrize("seed", SEEDS)
def test_any_goes_learn_each_row_once(case, capfd, seed):
    rng, frame, expected = case(1000 + seed)
    grows, sources = rng.random() < 0.5, []
    for number, piece in enumerate(pieces(frame, rng)):
        sources.append(Path("in" if grows else f"go{number}"))
        write(piece, sources[-1], f"{rng.randrange(10**6)}", rng, is_long=seed % 3 == 0)
        for source in sources[-1], *rng.sample(sources, rng.randint(0, 1)):
            done = call(capfd, "run", source, *FLAGS, "--state", "state", "--output", "out.jsonl")
            assert done.status == 0, done.err
    assert by_device(records_in(Path("out.jsonl"))) == expected
