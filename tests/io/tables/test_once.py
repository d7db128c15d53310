"""Each row of several files is learned once, or the files are refused."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from streamblr import load

TIMES = pd.date_range("2026-01-01", periods=300, freq="h")
FRAME = pd.DataFrame({"t": TIMES, "y": np.random.default_rng(0).normal(20, 1, 300).round(2)})
Y = FRAME["y"].tolist()
TIMED = "--target", "y", "--time", "t", "--lag", 1
RESUMED = "--state", "state"


def files(**frames):
    Path("in").mkdir(exist_ok=True)
    for name, frame in frames.items():
        frame.to_csv(f"in/{name}.csv", index=False)
    return "in"


def test_rows_whose_cells_are_the_same_in_another_order_are_no_copies(here):
    days = pd.date_range("2025-01-01", "2025-03-31")
    rain = pd.DataFrame({"year": 2025, "month": days.month, "day": days.day, "y": 0})
    months = {f"{days[rows.index[0]]:%b}": rows for _, rows in rain.groupby("month")}
    found = here("run", files(**months), "--target", "y")
    assert found.column("time") == [day.isoformat() for day in days]


def test_a_later_export_revises_a_last_row_but_not_a_third_of_them(here):
    partial = FRAME[:200].assign(y=[*Y[:199], 0.5])
    found = here("run", files(a=partial, b=FRAME[190:]), *TIMED)
    assert found.column("y") == Y and "1 row came again with other values" in found.err
    refused = here("run", files(a=FRAME, b=FRAME[200:].assign(y=1)), *TIMED)
    assert refused.status == 2 and "in/a.csv and in/b.csv have different readings" in refused.err
    assert here("run", "in", *TIMED, "--key", "file").column("key").count("b.csv") == 100


def test_exports_may_differ_in_their_columns_names_and_units(here):
    early = FRAME[:200].set_axis(["t", "Power (kW)"], axis=1).reset_index()
    late = pd.DataFrame({"when": TIMES, "power (W)": FRAME["y"] * 1000, "more": 1})[200:]
    found = here("run", files(a=early, b=late), "--target", "Power (kW)", "--time", "t", "--lag", 1)
    assert found.column("y") == pytest.approx(Y) and "in/b.csv has its time in 'when'" in found.err


def test_one_file_settles_the_order_of_day_and_month_for_the_others(here):
    dated = FRAME.assign(t=TIMES.strftime("%d/%m/%Y %H:%M"))
    found = here("run", files(a=dated[:100], b=dated[100:]), *TIMED)
    assert found.column("time") == [time.isoformat() for time in TIMES]


def test_a_skipped_row_is_told_by_its_own_file_and_line(here):
    late = FRAME[100:].astype(str)
    late.iloc[7, 1] = "broken"
    found = here("run", files(a=late, b=FRAME[:100]), *TIMED)
    assert found.records[107]["reason"] == "line 9 of in/a.csv: y is not a number: 'broken'"


def test_what_a_folder_or_a_zip_has_besides_is_named(here):
    files(license_server=FRAME, devices=pd.DataFrame({"id": [1, 2], "site": ["a", "b"]}))
    Path("in/README.txt").write_text("Made on a Monday")
    Path("in/photo.png").write_bytes(b"\x89PNG")
    with zipfile.ZipFile("in.zip", "w") as archive:
        for path in Path("in").iterdir():
            archive.writestr(f"./{path.name}", path.read_bytes())
    for source in "in", "in.zip":
        found = here("run", source, *TIMED)
        assert found.column("y") == Y
        assert all(name in found.err for name in ("devices.csv", "README.txt", "photo.png"))


def test_untimed_parts_go_by_their_numbers_and_resume_by_their_content(here):
    Path("in").mkdir()

    def write(part, rows):
        pd.DataFrame({"y": Y[20 * part : 20 * part + rows]}).to_parquet(f"in/part.{part}.parquet")

    for part in range(12):
        write(part, 20 if part < 11 else 5)
    assert here("run", "in", "--target", "y", *RESUMED).column("y") == Y[:225]
    write(11, 20), write(12, 20)
    assert here("run", "in", "--target", "y", *RESUMED).column("y") == Y[225:260]


@pytest.mark.parametrize("cut", range(140, 152))
def test_rolling_exports_are_learned_once_through_ties_gaps_and_wrong_times(here, cut):
    times = pd.Series(TIMES[:100].repeat(3))
    times[144:] += pd.Timedelta(days=9)
    times[[130, 200]] = pd.Timestamp("2099-01-01"), pd.Timestamp("1999-01-01")
    frame, seen = FRAME.assign(t=times), []
    for rows in frame[:cut], frame[120:250], frame[:100], frame[120:]:
        rows.to_csv("in.csv", index=False)
        seen += here("run", "in.csv", *TIMED, *RESUMED).column("y")
    assert seen == Y


def test_a_file_that_grows_past_another_is_learned_once(here):
    seen = []
    for name, rows in ("a", 100), ("b", 200), ("a", 150), ("a", 300):
        FRAME[10 * (name == "b") : rows].to_csv(f"{name}.csv", index=False)
        seen += here("run", f"{name}.csv", *TIMED, *RESUMED).column("y")
    assert seen == Y


def test_elapsed_seconds_start_again_in_each_file(here):
    for values in Y[:50], Y[50:90]:
        pd.DataFrame({"t": range(len(values)), "y": values}).to_csv("in.csv", index=False)
        assert here("run", "in.csv", *TIMED, *RESUMED).column("y") == values


@pytest.mark.parametrize("cut", range(6, 18))
def test_dry_rows_of_the_hour_that_comes_twice_are_all_learned(here, cut):
    night = pd.date_range("2026-10-25", periods=30, freq="15min", tz="Europe/Paris")
    frame, seen = pd.DataFrame({"t": night.tz_localize(None), "y": 0}), []
    for rows in cut, 30:
        frame[:rows].to_parquet("in.parquet")
        seen += here("run", "in.parquet", *TIMED, *RESUMED).column("time")
    assert seen == [time.isoformat() for time in frame["t"]]


def test_a_history_teaches_its_text_features_and_its_source_does_not_repeat_it(here):
    shifts = FRAME.assign(shift=np.where(TIMES.hour < 12, "early", "late"))
    shifts[:250].to_csv("history.csv", index=False)
    shifts.to_csv("log.csv", index=False)
    watch = 'name = "a"\nsource = "log.csv"\nhistory = "history.csv"\ntarget = "y"\ntime = "t"\n'
    Path("plan.toml").write_text(f'[[watch]]\n{watch}features = ["shift"]\nmodel = "exact"\n')
    assert here("serve", "plan.toml").status == 0
    posterior = load("state/a.state").posterior
    assert posterior.n == 300 and "shift=late" in posterior.names


def test_a_later_export_fills_in_the_hours_that_an_earlier_one_left_blank(here):
    padded = FRAME[:200].assign(y=[*Y[:170], *[None] * 30])
    assert here("run", files(a=padded, b=FRAME[160:]), *TIMED).column("y") == Y


def test_a_state_finds_the_time_and_keeps_the_order_of_day_and_month(here):
    days = pd.date_range("2026-01-28", periods=300, freq="h")
    frame, seen = FRAME.assign(t=days.strftime("%d/%m/%Y %H:%M")), []
    for rows in frame[:150][::-1], frame[120:200], frame[190:][::-1]:
        rows.to_csv("in.csv", index=False)
        seen += here("run", "in.csv", "--target", "y", *RESUMED).column("time")
    assert seen == [time.isoformat() for time in days]


@pytest.mark.parametrize("cut", range(9, 18))
def test_a_rolling_export_may_end_in_the_hour_that_comes_twice(here, cut):
    night = pd.date_range("2026-10-24 18:00", periods=60, freq="15min", tz="Europe/Paris")
    frame, seen = pd.DataFrame({"t": night.tz_localize(None), "y": Y[:60]}), []
    for rows in frame[: 24 + cut], frame[10:]:
        rows.to_csv("in.csv", index=False)
        seen += here("run", "in.csv", *TIMED, *RESUMED).column("y")
    assert seen == Y[:60]


def test_a_file_for_each_signal_is_joined_by_time(here):
    FRAME.assign(x=Y[::-1]).to_csv("plain.csv", index=False)
    folder = files(y=FRAME, x=pd.DataFrame({"t": TIMES, "x": Y[::-1]}))
    flags = *TIMED, "--feature", "x"
    assert here("run", folder, *flags).records == here("run", "plain.csv", *flags).records
    (found,) = here("report", folder, "--json").records
    assert [(signal["key"], signal["name"]) for signal in found["signals"]] == [
        (None, "x"),
        (None, "y"),
    ]


def test_devices_with_their_own_clocks_are_not_interleaved_but_partitions_are(here):
    later = FRAME.assign(t=TIMES + pd.Timedelta("13s"))
    assert "by different clocks" in here("run", files(a=FRAME, b=later), *TIMED).err
    assert here("run", files(a=FRAME[::2], b=FRAME[1::2]), *TIMED).column("y") == Y


def test_times_with_and_without_a_zone_need_the_zone(here):
    zoned = FRAME.assign(t=TIMES.tz_localize("Asia/Tokyo").tz_convert("UTC"))
    folder = files(a=FRAME[:200], b=zoned[150:])
    assert "give their zone with --tz" in here("run", folder, *TIMED).err
    assert here("run", folder, *TIMED, "--tz", "Asia/Tokyo").column("y") == Y


def test_a_file_with_no_rows_is_refused_in_words(here):
    assert "there are no rows" in here("report", files(a=FRAME[:0]), "--json").err
