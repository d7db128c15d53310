"""However an export is packed or ordered, it gives the records of the plain, sorted file."""

import json
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from tests.support.command import call

TIMES = pd.date_range("2026-10-20", periods=240, freq="h")
FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(240, 2)).round(4), columns=["x", "y"])
FRAME.insert(0, "t", TIMES)
FLAGS = "--target", "y", "--time", "t", "--feature", "x", "--lag", "1"


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", tempfile.mkdtemp(dir=tmp_path))
    FRAME.to_csv("plain.txt", index=False)
    yield lambda *words, flags=FLAGS: call(capfd, "run", *words, *flags)
    assert not list(Path(tempfile.gettempdir()).iterdir()), "nothing is left behind"


def days(folder):
    Path(folder).mkdir(exist_ok=True)
    for k in range(10):  # named out of order, overlapping, and with the columns moved
        FRAME[24 * k : 24 * k + 30][["t", *["yx", "xy"][k % 2]]].to_csv(
            f"{folder}/{7 * k % 10}.csv", index=False
        )
    Path(folder, "README.txt").write_text("exported on Monday")
    return sorted(Path(folder).glob("*.csv"))


def zipped():
    with zipfile.ZipFile("in.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in days("days"):
            archive.write(path)
    return ["in.zip"]


def sheets(name):
    with pd.ExcelWriter(name) as book:
        pd.DataFrame({"note": ["hello"]}).to_excel(book, sheet_name="about")
        FRAME[100:].to_excel(book, sheet_name="late", index=False)
        FRAME[:100].to_excel(book, sheet_name="early", index=False)
    return [name]


def written(name, text):
    Path(name).write_text(text)
    return [name]


ROWS = FRAME.astype({"t": str}).to_dict("records")
SHAPES = {
    "files": lambda: days("days"),
    "folder": lambda: days("days") and ["days"],
    "glob": lambda: days("days") and ["days/*.csv"],
    "zip": zipped,
    "xlsx": lambda: sheets("in.xlsx"),
    "ods": lambda: sheets("in.ods"),
    "parquet": lambda: FRAME.to_parquet("in.parquet") or ["in.parquet"],
    "newest first": lambda: written("in.csv", FRAME[::-1].to_csv(index=False)),
    "shuffled": lambda: written("in.csv", FRAME.sample(frac=1, random_state=0).to_csv(index=False)),
    "pasted": lambda: written("in.csv", "".join(path.read_text() for path in days("days"))),
    "json array": lambda: written("in.json", json.dumps(ROWS[::-1], indent=1)),
    "json lines": lambda: written("in.json", "\n".join(map(json.dumps, ROWS[::-1]))),
    "nested json": lambda: written("in.json", json.dumps({"a": {"unit": "W", "rows": ROWS}})),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_it_gives_the_plain_files_records(run, shape):
    # The first has a reason, with its line.
    assert run(*SHAPES[shape]()).records[1:] == run("plain.txt").records[1:]


def test_a_newest_first_export_that_has_grown_is_resumed(run):
    for rows in 100, 240:
        FRAME[:rows][::-1].to_csv("in.csv", index=False)
        records = run("in.csv", "--state", "state").records
    assert records == run("plain.txt").records[100:]


def test_wrong_stamps_and_the_repeated_hour_keep_their_places(run):
    times = pd.date_range("2026-10-24", periods=240, freq="15min", tz="Europe/Paris").tz_localize(
        None
    )
    frame = FRAME.assign(t=times)
    frame.loc[[50, 180], "t"] = pd.Timestamp("2099"), times[20]
    frame.to_csv("in.csv", index=False)
    assert run("in.csv").column("y") == FRAME["y"].tolist()


def test_entities_may_be_the_target_and_a_feature(run):
    long = FRAME.melt("t", var_name="entity_id", value_name="state")
    long.loc[long["entity_id"] == "x", "t"] -= pd.Timedelta("5min")
    long.to_csv("in.csv", index=False)
    assert run("in.csv").records == run("plain.txt").records


def test_the_parts_of_a_date_are_the_time(run):
    parts = {name: getattr(TIMES, name) for name in ("year", "month", "day", "hour")}
    FRAME.drop(columns="t").assign(**parts).to_csv("in.csv", index=False)
    assert run("in.csv", flags=FLAGS[:2]).records == run("plain.txt", flags=FLAGS[:4]).records


def test_a_repeated_name_and_a_dotted_clock(run):
    written("in.csv", "t,use,use\n" + "".join(f"2026-01-05 10.{m},0,{m}\n" for m in range(30, 50)))
    first = run("in.csv", flags=["--target", "use#3", "--time", "t"]).records[0]
    assert (first["time"], first["y"]) == ("2026-01-05T10:30:00", 30)


def test_refusals(run):
    with zipfile.ZipFile("large.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", "0" * 70_000_000)
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = 1
    book.save("sparse.xlsx")
    Path("empty").mkdir()
    for words, cause in [
        (["large.zip"], "expands more than 300 times"),
        (["sparse.xlsx"], "limit"),
        (["empty"], "has no file of readings"),
        (written("in.xml", '<?xml version="1.0"?><feed/>'), "is XML"),
        (written("cut.parquet", "PAR1 and no more"), "damaged Parquet"),
        ([*sheets("in.xlsx"), "--sheet", "May"], "which has 'about', 'late', 'early'"),
    ]:
        assert cause in run(*words).err


def test_a_newest_first_file_is_turned_round_though_its_time_is_not_named(run):
    flags = "--target", "y", "--lag", 1
    assert run(*SHAPES["newest first"](), flags=flags).column("y") == FRAME["y"].tolist()


def test_entities_as_a_machine_may_be_unavailable(run):
    long = FRAME.astype(str).melt("t", var_name="entity_id", value_name="state")
    long.loc[20, "state"] = "unavailable"
    long.to_csv("in.csv", index=False)
    wide = FRAME.copy()
    wide.loc[20, "x"] = np.nan
    wide.to_csv("plain.txt", index=False)
    flags = "--target", "x", "--target", "y", "--time", "t"
    assert run("in.csv", flags=flags).records == run("plain.txt", flags=flags).records


def test_a_file_for_each_device_is_not_taken_for_one_series(cli, tmp_path):
    for name, level in ("a", 10), ("b", 50):
        rows = "".join(f"2026-03-02 {hour:02}:00,{name},{level + hour}\n" for hour in range(24))
        (tmp_path / f"{name}.csv").write_text("time,id,y\n" + rows)
    command = "run", tmp_path / "a.csv", tmp_path / "b.csv", "--target", "y", "--time", "time"
    refused = cli(*command)
    assert (refused.status, refused.out) == (2, "")
    assert "different readings for the same times" in refused.err
    assert len(cli(*command, "--key", "id").records) == 48
