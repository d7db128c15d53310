"""`streamblr report`: what it finds, and its page in a browser."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support.browser import DESKTOP, PHONE, fits, opened
from tests.support.command import call

TIMES = pd.date_range("2026-03-02", periods=1500, freq="10min")
NASTY = "</script><img src=x onerror=alert(1)>{{7*7}}"


def pump():
    rng, demand = np.random.default_rng(0), np.sin(np.arange(1500) * np.pi / 72)
    values = np.outer(demand, [20, 2, 5]) + rng.normal(size=(1500, 3)) * [1, 0.1, 0.3] + 100
    values[1000:1040, 1] += 2
    return pd.DataFrame(values.round(3), columns=["flow", "Current (A)", "heat"])


@pytest.fixture
def report(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(frame, *flags, **written):
        frame.to_csv("in.csv", index=False, **written)
        return call(capfd, "report", "in.csv", "--json", "--output", "report.html", *flags)

    return run


@pytest.mark.parametrize(
    "time",
    [
        {"when": TIMES},
        {"stamp": TIMES.tz_localize("UTC").tz_convert("Asia/Tokyo")},
        {"Date": TIMES.strftime("%d.%m.%Y"), "Time": TIMES.strftime("%H.%M.%S")},
        {"day": TIMES.date, "hr": TIMES.hour, "min": TIMES.minute},
        {name: getattr(TIMES, name) for name in ("year", "month", "day", "hour", "minute")},
        {"timestamp": TIMES.as_unit("s").astype(int)},
        {"Date": (TIMES - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)},
        {},
    ],
)
def test_it_finds_the_time_the_signals_and_the_fault(report, time):
    (found,) = report(pump().assign(No=range(1500), label=0, **time)).records
    assert found["time"] == (list(time) if len(time) > 1 else next(iter(time), None))
    signals = [(signal["name"], signal["kind"], signal["unit"]) for signal in found["signals"]]
    assert signals == [
        ("flow", "sample", None),
        ("Current (A)", "sample", "A"),
        ("heat", "sample", None),
    ]
    assert [event["signals"][0] for event in found["events"]] == ["Current (A)"]


def test_every_shape_of_one_export_gives_the_same_events(report):
    wide = pump().assign(time=TIMES)
    expected = report(wide).records[0]["events"]
    overlapping = pd.concat([wide[900:], wide[:1000]])
    long = wide.melt("time", var_name="tag")
    for frame in wide[::-1], wide.sample(frac=1, random_state=0), overlapping, long:
        events = report(frame).records[0]["events"]
        assert [(e["start"], e["signals"][0]) for e in events] == [
            (expected[0]["start"], "Current (A)")
        ]
    assert report(wide, sep=";", decimal=",").records[0]["events"] == expected


def test_devices_are_found_by_their_clashing_times(report):
    healthy = (pump() + 1)[:900].assign(time=TIMES[:900], where="north")
    (found,) = report(pd.concat([pump().assign(time=TIMES, where="south"), healthy])).records
    assert found["key"] == ["where"] and [event["key"] for event in found["events"]] == ["south"]


# The clocks of Paris go back at row 1002, so the pump's fault starts in the hour before.
AUTUMN = pd.date_range(end="2026-10-25 01:00Z", periods=1003, freq="10min")[0] + (TIMES - TIMES[0])


@pytest.mark.parametrize("is_long", [False, True])
def test_a_fault_in_the_hour_that_comes_twice_is_found(report, is_long):
    frame = pump().assign(time=AUTUMN.tz_convert("Europe/Paris").tz_localize(None))
    frame.loc[1000:1039, "Current (A)"] -= 2
    frame.loc[1003:1005, "heat"] += 40
    found = report(frame.melt("time", var_name="tag") if is_long else frame)
    (event,) = found.records[0]["events"]
    assert (event["signals"][0], event["start"]) == ("heat", "2026-10-25T02:10:00")
    assert "Left out" not in found.err


@pytest.mark.parametrize(
    ("written", "flags"), [("Europe/Paris", []), ("UTC", ["--tz", "Europe/Paris"])]
)
def test_times_are_shown_on_the_zone_s_clock(report, written, flags):
    found = report(pump().assign(time=AUTUMN.tz_convert(written)), *flags)
    (event,) = found.records[0]["events"]
    assert pd.Timestamp(event["start"]) == AUTUMN[1000]
    assert "zone: Europe/Paris" in found.err and "02:40 CEST" in event["message"]


def test_codes_counters_and_wrong_stamps_are_understood(report):
    frame = pump().assign(time=TIMES.astype(str))
    frame["energy (kWh)"] = np.random.default_rng(1).uniform(size=1500).cumsum()
    frame.loc[200::50, "flow"], frame.loc[701, "time"] = -200, "2099-01-01 00:00:00"
    (found,) = report(frame).records
    assert found["signals"][-1]["kind"] == "counter" and [
        e["message"][:7] for e in found["events"]
    ] == ["Current"]
    page = Path("report.html").read_text()
    assert "-200 taken for no reading, 26 times" in page and "wrong time: 1 row" in page


def test_refusals(report):
    assert "no column holds readings" in report(pd.DataFrame({"a": TIMES, "b": "y"})).err
    assert "Did you mean 'flow'" in report(pump(), "--target", "flo").err
    assert "no column 'site'" in report(pump(), "--key", "site").err


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE])
def test_an_event_is_a_click_from_its_chart_and_text_stays_text(report, viewport):
    frame = pump().rename(columns={"Current (A)": NASTY}).assign(time=TIMES)
    assert (
        report(pd.concat([frame.assign(device=NASTY), frame[:50].assign(device="b")])).status == 0
    )
    with opened(Path("report.html").resolve().as_uri(), viewport=viewport) as page:
        assert f"{NASTY}: {NASTY} shifted up" in page.inner_text(".events")
        assert fits(page) and not page.locator("img").count()
        mark = page.locator("#signal-1 .marks i").first
        before = mark.bounding_box()["width"]
        page.click("text=see the chart")
        assert mark.bounding_box()["width"] > 2 * before
        page.click("#signal-1 >> text=All")
        assert mark.bounding_box()["width"] == pytest.approx(before)


@pytest.mark.parametrize("rows", [1, 10, 900])
def test_a_short_or_a_calm_file_gets_a_page(report, rows):
    assert report(pump()[:rows].assign(constant=4)).status == 0
    with opened(Path("report.html").resolve().as_uri()) as page:
        assert ("too few" in page.inner_text(".verdict")) == (rows < 300)
        assert "never changes" in page.inner_text("table")


@pytest.mark.parametrize(
    ("name", "time", "count"),
    [
        ("streams/AirQualityUCI.csv", ["Date", "Time"], 13),
        ("streams/bike_hour.csv", ["dteday", "hr"], 8),
        ("loggers/arduino_weather_log.txt", "column 1", 3),
        ("loggers/home_assistant_history.csv", "last_changed", 1),
        ("loggers/influx_bird_migration.line", "time", 2),
        ("loggers/ndbc_46097_historical.txt", ["YY", "MM", "DD", "hh", "mm"], 8),
    ],
)
def test_real_exports(capfd, name, time, count):
    if "STREAMBLR_DATA" not in os.environ:
        pytest.skip("needs STREAMBLR_DATA")
    (found,) = call(capfd, "report", Path(os.environ["STREAMBLR_DATA"], name), "--json").records
    assert (found["time"], len(found["signals"])) == (time, count)


def test_sheets_and_labels_that_take_turns_are_devices(report, capfd):
    faulty, healthy = pump().assign(time=TIMES), (pump() + 1)[:900].assign(time=TIMES[:900])
    with pd.ExcelWriter("in.xlsx") as book:
        faulty.to_excel(book, sheet_name="A", index=False)
        healthy.to_excel(book, sheet_name="B", index=False)
    (found,) = call(capfd, "report", "in.xlsx", "--json").records
    assert [event["key"] for event in found["events"]] == ["A"]
    later = healthy.assign(Anlage="B", time=TIMES[:900] + pd.Timedelta("7s"))
    (found,) = report(pd.concat([faulty.assign(Anlage="A"), later])).records
    assert [event["key"] for event in found["events"]] == ["A"]


def test_an_early_spike_and_a_sensor_that_stops_are_told(report):
    sales = pd.DataFrame(
        {"Year": 2025, "Month": range(1, 13), "sales": [100, 104, 98, 9000] + [99, 103] * 4}
    )
    (found,) = report(sales).records
    assert [event["message"][:33] for event in found["events"]] == [
        "sales spiked up to 9,000 at 2025-"
    ]
    frame = pump()[:900].assign(time=TIMES[:900].strftime("%Y年%m月%d日 %H:%M CET"))
    frame.loc[700:, "heat"] = np.nan
    assert "there is no reading of heat after 2026-03-06 20:30 UTC+01:00" in report(frame).err


def sales(rows=250):
    values = np.random.default_rng(0).integers(20_000, 30_000, rows)
    return pd.DataFrame({"day": pd.date_range("2025-01-01", periods=rows), "sales": values})


@pytest.mark.parametrize("rows", [slice(0, 1), slice(3, 4), slice(51, 52), slice(8, 14)])
def test_a_fault_in_the_first_rows_is_found_in_hindsight(report, rows):
    frame = sales()
    frame.iloc[rows, 1] += 70_000
    (event,) = report(frame).records[0]["events"]
    days = frame["day"][rows].dt.strftime("%Y-%m-%d").tolist()
    assert (event["start"][:10], event["end"][:10]) == (days[0], days[-1])
    assert event["observed"] in frame["sales"][rows].tolist() and " up " in event["message"]


def test_a_run_of_text_among_numbers_is_an_event_for_each_column_that_has_it(report):
    frame = pump().assign(when=TIMES).astype({"flow": object, "heat": object})
    frame.loc[300:307, ["flow", "heat"]] = "ERR"
    frame.loc[700:702, "heat"] = "Low"
    events = [e for e in report(frame).records[0]["events"] if e["cause"] == "silent"]
    assert [(e["signals"], e["start"], e["end"]) for e in events] == [
        (["flow", "heat"], TIMES[300].isoformat(), TIMES[307].isoformat()),
        (["heat"], TIMES[700].isoformat(), TIMES[702].isoformat()),
    ]
    assert "'Low'" in events[1]["message"]


def test_the_grossest_fault_comes_first(report):
    rng, frame = np.random.default_rng(0), pump().assign(when=TIMES)
    frame["rain"] = ((rng.random(1500) < 0.03) * rng.lognormal(0, 1, 1500)).round(2)
    frame.loc[800, "rain"] = 9000
    first, *others = report(frame).records[0]["events"]
    assert (first["signals"], first["observed"]) == (["rain"], 9000)
    assert others and all(event["severity"] < first["severity"] for event in others)


def test_a_file_that_starts_with_a_fault_has_that_one_event(report):
    y = np.random.default_rng(0).normal(20, 0.2, 4000).round(1) + 20 * (np.arange(4000) < 60)
    times = pd.date_range("2026-03-02", periods=4000, freq="min")
    (event,) = report(pd.DataFrame({"t": times, "y": y})).records[0]["events"]
    assert (event["start"], event["end"]) == (times[0].isoformat(), times[59].isoformat())


def test_a_frozen_logger_is_one_event_for_its_counter_too(report):
    frame = pump()[:950].assign(kwh=np.random.default_rng(0).gamma(9, 1, 950).cumsum().round(1))
    frame.iloc[700:760] = frame.iloc[700].to_numpy()
    (event,) = report(frame.assign(when=TIMES[:950])).records[0]["events"]
    assert (event["cause"], len(event["signals"])) == ("stuck", 4)


def test_an_early_fault_does_not_hide_a_later_silence(report):
    frame = pump()[["flow"]].assign(time=TIMES)
    frame.loc[90:104, "flow"] -= 80
    events = report(frame.drop(range(900, 930))).records[0]["events"]
    assert sorted(event["cause"] for event in events) == ["shift", "silent"]
