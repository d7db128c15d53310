"""Findings in words and charts."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from .. import __version__
from .._errors import Wording, worded
from .._text import counted, number
from .._types import Json
from ..charts.axis import TimeAxis
from ..charts.data import ChartData, Span, gaps_after
from ..detection.narrator import Narrator
from ..forecasting.backtesting import Backtest
from ..forecasting.describing import chart_of, forecast_text
from ..pages.rendering import render
from ..signals.units import with_unit
from ..time.durations import DAY
from .events import EventList, blames, unraised_bursts
from .findings import Findings
from .outlook import ScoredForecast
from .watching import Series

_MOST_EVENTS, _MOST_ROWS = 2000, 500
_ALL_POINTS = 750_000  # of all charts together, which take about 8 bytes each
_LEVEL = 0.95
_YOUNG_ROWS, _FEWEST_BURSTS = 300, 2
_HELD = "held", "state"
_NOUNS = {"silent": "silence", "stuck": "stuck reading"}
_KINDS = {
    "sample": "measurement",
    "held": "sent on change",
    "amount": "amount",
    "counter": "running count",
    "state": "on or off",
}


class Page:
    """The values for the report's template."""

    def __init__(self, findings: Findings, wording: Wording) -> None:
        self._wording = wording
        self._findings, self._form = findings, findings.recording.form
        self._axis = TimeAxis.of(self._form, findings.zone)
        self._span = Narrator(None, "", "", self._form, None).span
        self._events = EventList(findings, self._axis)

    def html(self, title: str, choices: Sequence[str]) -> str:
        findings = self._findings
        counts = [int((~np.isnan(series.values)).sum()) for series, _ in findings.charted]
        charts = zip(findings.charted, _shares_of_points(counts), strict=True)
        varying = sum(series.varies for series in findings.signals)
        rows = islice(chain(findings.signals, self._constants()), _MOST_ROWS)
        return render(
            "report.html",
            title=title,
            version=__version__,
            extent=self.extent(),
            zone=self._axis.zone_name,
            verdict=self.verdict(),
            lanes=self._events.lanes(),
            dates=self._dates(),
            groups=self._events.groups(_MOST_EVENTS),
            unlisted_events=max(len(findings.events) - _MOST_EVENTS, 0),
            level=_LEVEL,
            charted=[self._signal(*charted, points) for charted, points in charts],
            uncharted=max(varying - len(findings.charted), 0),
            remarks=list(self.remarks()) or ["Every row could be read."],
            table=list(map(self._row, rows)),
            choices=list(map(_sentence, choices)),
        )

    def _dates(self) -> list[str]:
        """Below the timeline: its ends and its middle."""
        first, last = self._events.first, self._events.last
        words = [self._axis.in_words(round(time)) for time in (first, (first + last) / 2, last)]
        is_long = self._axis.has_dates and last - first > 10 * DAY
        return [text[:10] for text in words] if is_long else words

    def _constants(self) -> Iterator[Series]:
        """They are no signals, but one may be a sensor that was stuck throughout."""
        for title, values in self._findings.recording.constants.items():
            yield Series(title, None, "", np.zeros(len(values)), values)

    def extent(self) -> str:
        findings, devices = self._findings, self._findings.recording.devices
        rows = counted(findings.recording.rows, "row")
        text = f"{rows} of {counted(len(findings.signals), 'signal')}"
        if keys := sum(device.key is not None for device in devices):
            text += f" from {counted(keys, 'device')}"
        ends = (
            min(device.seconds[0] for device in devices),
            max(device.seconds[-1] for device in devices),
        )
        first, last = map(self._axis.in_words, ends)
        return f"{text}, from {first} to {last}" if findings.recording.time else text

    def verdict(self) -> str:
        events, charted = self._findings.events, self._findings.charted
        bursts = ((unraised_bursts(series, events), series.title) for series, _ in charted)
        count, title = max(bursts, default=(0, ""))
        if count < _FEWEST_BURSTS:
            return self._events_found()
        found = self._events_found() if events else "No events found."
        return (
            f"{found} {title} {'also ' * bool(events)}has {count:,} bursts far outside its band, "
            "which the alarms took for normal."
        )

    def _events_found(self) -> str:
        events, signals = self._findings.events, self._findings.signals
        if events:
            going = sum(event.end is None for event in events)
            still = f" {going:,} had not ended by the last reading." * bool(going)
            blamed = {(event.key, event.signals[0]) for event in events}
            where = f" in {len(blamed):,} of {len(signals):,} signals" * (len(signals) > 1)
            worst = events[0]
            what = f"the {_NOUNS.get(worst.cause, worst.cause)} of "
            what += f"{worst.key}: " * (worst.key is not None) + worst.signals[0]
            which = f"The worst is {what}" if len(events) > 1 else f"It is {what}"
            when = self._axis.in_words(worst.start)
            return f"{counted(len(events), 'event')} found{where}. {which} at {when}.{still}"
        if max(len(device.seconds) for device in self._findings.recording.devices) < _YOUNG_ROWS:
            return "No events found, but the readings are too few to show any but a gross fault."
        if stopped := list(self._stopped()):
            return f"No events found, but {stopped[0][0].lower()}{stopped[0][1:]}"
        return "No events found. The signals kept to their usual behaviour."

    def _stopped(self) -> Iterator[str]:
        for series in self._findings.signals:
            read = series.seconds[~np.isnan(series.values)]
            ends = np.append(read, series.seconds[-1])
            if len(read) - 1 in _gaps(ends, series.kind)[-1:] and len(read) > 20:
                last = self._axis.in_words(read[-1])
                yield f"There is no reading of {series.title} after {last}."

    def remarks(self) -> Iterator[str]:
        for remark in self._findings.recording.remarks:
            yield _sentence(worded(remark, self._wording))
        yield from islice(self._stopped(), 10)
        if len(self._findings.signals) > _MOST_ROWS:
            yield f"The table has the first {_MOST_ROWS} signals."

    def _signal(self, series: Series, outlook: ScoredForecast | None, points: int) -> Json:
        spans = [
            Span(event.start, np.inf if event.end is None else event.end, str(rank))
            for rank, event in zip(self._events.ranks, self._findings.events, strict=True)
            if blames(event, series)
        ]
        band = np.full((2, 1), np.nan) if series.band is None else series.band
        lower, upper = series.values + band
        details = {"unit": series.unit, "is_held": series.kind in _HELD}
        chart = ChartData.of(self._axis, series.seconds, series.values, lower, upper, **details)
        return {
            "title": with_unit(series.title, series.unit),
            "about": _KINDS[series.kind] + f" · {counted(len(spans), 'event')}" * bool(spans),
            "chart": chart.with_spans(spans[:_MOST_EVENTS]),
            "points": points,
            "ahead": outlook and chart_of(outlook.forecast, [_LEVEL]),
            "forecast": outlook and forecast_text(outlook.forecast, _LEVEL),
            "backtest": outlook and _backtest_text(outlook.backtest),
        }

    def _row(self, series: Series) -> Json:
        is_read = ~np.isnan(series.values)
        values, remarks = series.values[is_read], []
        if not series.varies:
            remarks.append("never changes")
        if len(gaps := _gaps(series.seconds[is_read], series.kind)):
            longest = np.diff(series.seconds[is_read])[gaps].max()
            length = self._span(longest) if self._form.kind != "rows" else f"{longest:,.0f} rows"
            remarks.append(f"{counted(len(gaps), 'gap')}, up to {length}")
        remarks += [
            f"{code:g} taken for no reading, {n:,} times" for code, n in series.codes.items()
        ]
        least, low, median, high, most = np.quantile(values, [0, 0.01, 0.5, 0.99, 1])
        if high > low and (wild := int((np.abs(values - median) > 8 * (high - low)).sum())):
            remarks.append(f"{counted(wild, 'reading')} far from all others")
        figures = (
            f"{len(values):,}",
            f"{1 - is_read.mean():.1%}",
            *map(number, (least, median, most)),
        )
        title = with_unit(series.title, series.unit)
        return {
            "title": title,
            "kind": _KINDS[series.kind],
            "figures": figures,
            "remark": "; ".join(remarks),
        }


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def _gaps(seconds: Any, kind: str) -> Any:
    return np.empty(0, int) if kind in _HELD else gaps_after(seconds)


def _shares_of_points(counts: list[int]) -> list[int]:
    """What a chart does not need of its share goes to those with more readings."""
    left, shares = _ALL_POINTS, [0] * len(counts)
    for done, k in enumerate(np.argsort(counts).tolist()):
        shares[k] = left // (len(counts) - done)
        left -= min(counts[k], shares[k])
    return shares


def _backtest_text(backtest: Backtest | None) -> str:
    if not backtest:
        return "The readings are too few to test it."
    return (
        f"On the past, it erred by {number(backtest.mae)} on average, against "
        f"{number(backtest.naive_mae)} for repeating the latest readings. "
        f"Its band held {backtest.coverage():.0%} of them."
    )
