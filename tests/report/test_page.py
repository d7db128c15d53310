"""The report's page in a real browser, as its reader meets it."""

import re
import subprocess
import sys
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from streamblr.report import page as report_page
from tests.support.browser import PHONE, fits, opened
from tests.support.command import call

HOURS = pd.date_range("2020-01-01", "2026-01-01", freq="h", tz="Europe/Paris", inclusive="left")
SPIKES = 3000 + 3500 * np.arange(12)
CHART = "#signal-1 .chart"
A4 = {"width": 688, "height": 1000}  # inside the margins, in pixels


def site():
    rng, day = np.random.default_rng(0), np.sin(HOURS.hour.to_numpy() * np.pi / 12)
    power = (50 + 15 * day + rng.normal(0, 2, len(HOURS))).round(1)
    power[SPIKES] += 60
    return pd.DataFrame({"time": HOURS, "Power (kW)": power})


@contextmanager
def shown(folder, **options):
    with opened((folder / "report.html").as_uri(), **options) as page:
        page.evaluate("drawn")
        yield page


@pytest.fixture(scope="module")
def six_years(tmp_path_factory):
    site().to_csv((folder := tmp_path_factory.mktemp("site")) / "in.csv", index=False)
    command = "report", "in.csv", "--tz", "Europe/Paris", "--output", "report.html"
    subprocess.run([sys.executable, "-m", "streamblr", *command], cwd=folder, check=True)
    return folder


@pytest.fixture
def report(capfd, tmp_path):
    def run(frame, output="report.html"):
        frame.to_csv(tmp_path / "in.csv", index=False)
        return call(capfd, "report", tmp_path / "in.csv", "--output", tmp_path / output)

    return run


def said(page, part):
    return page.locator(f"{CHART} .{part}").first.inner_text()


def type_day(page, month_day_year):
    page.focus(f"{CHART} [type=date]")
    page.keyboard.type(month_day_year)


def test_the_keyboard_reaches_each_real_reading_of_a_day_that_has_23(six_years):
    day = site().set_index("time").loc["2023-03-26", "Power (kW)"]
    with shown(six_years, locale="en-US") as page:
        type_day(page, "03262023")
        assert said(page, "range") == "2023-03-26 00:00 to 2023-03-27 00:00, Europe/Paris"
        assert page.locator(f"{CHART} .dots").first.get_attribute("d").count("M") >= len(day) == 23
        page.focus(f"{CHART} .plot")
        for time, value in day.items():
            page.keyboard.press("ArrowRight")
            assert said(page, "readout").startswith(f"{time:%Y-%m-%d %H:%M}: {value:g} kW")


def test_the_caption_is_always_the_views_own(six_years):
    with shown(six_years, locale="en-US") as page:
        whole = said(page, "range")
        assert whole == "2020-01-01 to 2025-12-31, Europe/Paris"
        type_day(page, "07042024")
        page.click(f"{CHART} [title=Later]")
        assert said(page, "range").startswith("2024-07-04 12:00 to 2024-07-05 12:00")
        page.click(f"{CHART} .plot")
        page.click(f"{CHART} [title=Later]", click_count=3)
        assert not said(page, "readout")
        page.click(f"{CHART} >> text=All")
        assert said(page, "range") == whole


def test_readings_that_the_page_cannot_hold_are_a_labelled_band(report, tmp_path, monkeypatch):
    monkeypatch.setattr(report_page, "_ALL_POINTS", 8000)
    frame = site()
    report(frame.assign(time=HOURS.tz_convert(None)))
    with shown(tmp_path, locale="en-US") as page:
        type_day(page, "07042024")
        assert "cannot hold every reading: grey is the least to the greatest" in said(page, "range")
        assert not page.locator(f"{CHART} .reading").first.get_attribute("d")
        page.click(f"{CHART} .plot")
        pattern = r"(.+): between (\S+) and (\S+) kW, until (.+)"
        first, least, greatest, last = re.fullmatch(pattern, said(page, "readout")).groups()
        stretch = frame["Power (kW)"][frame.time.between(f"{first}Z", f"{last}Z")]
        assert [float(least), float(greatest)] == [stretch.min(), stretch.max()]
        # The readings around an event are always the real ones.
        page.click("text=see the chart")
        page.wait_for_function("() => document.activeElement.matches('.plot')")
        assert "cannot hold" not in said(page, "range")


def test_the_first_screen_has_the_verdict_the_timeline_and_one_line_for_twelve_repeats(six_years):
    with shown(six_years, viewport={"width": 1280, "height": 600}) as page:
        assert page.inner_text(".verdict").startswith("12 events")
        assert page.locator(".events > li").count() == 1
        assert page.locator(".events").bounding_box()["y"] < 400
        lane = page.locator(".lane").bounding_box()
        places = sorted(mark.bounding_box()["x"] for mark in page.locator(".lane a").all())
        assert places == pytest.approx(lane["x"] + lane["width"] * SPIKES / len(HOURS), abs=4)
        assert not page.locator(".repeats li").first.is_visible()
        page.press(".events summary", "Enter")
        repeats = page.locator(".repeats li").all_inner_texts()
        for text, time in zip(repeats, HOURS[SPIKES], strict=True):
            assert f"{time:%Y-%m-%d %H:%M}" in text


def test_a_forecast_has_its_day_figure_unit_and_interval(six_years):
    with shown(six_years) as page:
        words = page.inner_text(".forecast").replace(",", "")
    pattern = r"2026-01-01.* total about (\d+) kWh \(95% interval: (\d+) to (\d+) kWh\)"
    mean, lower, upper = map(float, re.search(pattern, words).groups())
    assert lower < 24 * 50 < upper < 1.05 * mean


def test_a_finger_reads_a_value_on_a_phone(six_years):
    with shown(six_years, viewport=PHONE, has_touch=True, is_mobile=True) as page:
        page.tap(f"{CHART} [title='Zoom in']")
        page.tap(f"{CHART} .plot")
        time, value = re.match(r"(.+): ([\d.]+) kW", said(page, "readout")).groups()
        assert site().set_index("time").loc[time, "Power (kW)"] == float(value)
        assert fits(page)


def test_it_prints_every_event_and_column_and_no_dates_overlap(report, tmp_path):
    values = np.random.default_rng(0).normal(size=(2000, 14))
    values[600 + 90 * np.arange(14), np.arange(14)] += 40
    names = [f"the_outlet_temperature_of_the_boiler_{k}" for k in range(14)]
    report(pd.DataFrame(values.round(2), columns=names).assign(time=HOURS[:2000]))
    with shown(tmp_path, viewport=A4) as page:
        events = page.locator(".events > li").all()
        assert len(events) >= 14 and not events[-1].is_visible()
        page.emulate_media(media="print")
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert all(event.is_visible() for event in events)
        assert fits(page) and page.locator(".wide").evaluate("e => e.scrollWidth <= e.clientWidth")
        boxes = "e => [...e.children].map(label => label.getBoundingClientRect().toJSON())"
        for axis in page.locator(".x-axis, .dates").all():
            labels = axis.evaluate(boxes)
            assert labels
            assert all(a["right"] < b["left"] for a, b in pairwise(labels))


def test_a_missing_folder_is_refused_before_the_file_is_read(report):
    result = report(pd.DataFrame({"only text": ["a", "b"]}), "absent/report.html")
    assert result.status and "absent" in result.err and "only text" not in result.err


@pytest.mark.parametrize("apart", [70, 150, 400])
def test_each_gross_burst_is_an_event_or_is_counted_in_the_verdict(report, apart):
    frame, starts = site()[:2000].copy(), range(400, 1900, apart)
    for start in starts:
        frame.loc[start : start + 3, "Power (kW)"] += 80
    verdict = report(frame).err
    counts = re.findall(r"(\d+) (?:events? found|bursts)", verdict)
    assert len(starts) - 1 <= sum(map(int, counts)) <= len(starts)


def test_a_counters_rise_is_from_its_last_reading(report, tmp_path):
    counts = np.random.default_rng(0).normal(10, 0.1, 200).cumsum().round(2)
    days = pd.date_range("2024-01-01", periods=200)
    report(pd.DataFrame({"date": days, "meter (kWh)": counts}))
    with shown(tmp_path) as page:
        pattern = r"From (\S+) to (\S+), it should rise by about ([\d.]+)"
        first, last, rise = re.search(pattern, page.inner_text(".forecast")).groups()
    assert first == "2024-07-18"
    assert float(rise) == pytest.approx(10 * (pd.Timestamp(last) - days[-1]).days, rel=0.02)
