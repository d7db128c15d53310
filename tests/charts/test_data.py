"""What a chart is given, and what a page is given of that."""

import zoneinfo
from datetime import datetime

import numpy as np
import pytest

from streamblr.charts.axis import TimeAxis
from streamblr.charts.data import ChartData, Span
from streamblr.charts.html import Points, chart_json
from streamblr.time.stamps import NUMBERS


@pytest.mark.parametrize("seed", range(20))
def test_merged_stretches_cover_every_reading_and_lose_no_extreme(seed):
    rng = np.random.default_rng(seed)
    count, most = rng.integers(1, 50_000), rng.integers(600, 5000)
    x, y = np.cumsum(rng.pareto(2, count)), rng.standard_cauchy(count)
    event = rng.integers(count)
    data = ChartData.of(TimeAxis(NUMBERS), x[::-1], y[::-1], spans=[Span(x[event], x[event], "")])
    points = Points.of(data, most)
    stretches = np.split(y, np.cumsum(points.counts)[:-1])
    assert points.counts.sum() == count and len(stretches) <= 1.2 * most
    assert points.least.tolist() == [stretch.min() for stretch in stretches]
    assert points.greatest.tolist() == [stretch.max() for stretch in stretches]
    assert x[event] in points.x[points.counts == 1] or event == count - 1
    assert count > most or (points.counts == 1).all()


@pytest.mark.parametrize("zone", ["Europe/Paris", "Australia/Lord_Howe", "Asia/Kathmandu"])
def test_a_page_is_given_the_offset_of_every_reading_in_the_named_zone(zone):
    axis = TimeAxis.of_shown(["2026-01-01T00:00:00+00:00"], zone)
    x = 1_767_225_600.0 + 1800 * np.arange(20_000)
    made = chart_json(ChartData.of(axis, x, np.zeros(len(x))), len(x))
    times = made["start"] + made["tick"] * np.cumsum(made["ticks"])
    starts, offsets = np.transpose(made["offsets"])
    clock = zoneinfo.ZoneInfo(zone)
    expected = [datetime.fromtimestamp(time, clock).utcoffset().total_seconds() for time in x]
    assert (made["zone"], times.tolist()) == (zone, x.tolist())
    assert offsets[starts.searchsorted(times, "right") - 1].tolist() == expected
