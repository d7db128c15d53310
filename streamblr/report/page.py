"""Findings in words and charts."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from .. import __version__
from .._errors import Wording, worded
from .._text import counted, number
from .._types import Json
from ..checkpoint.states import EventState
from ..detection.narrator import Narrator
from ..forecasting.backtesting import Backtest
from ..forecasting.describing import chart_of, total_text
from ..pages.charts import Chart, Span
from ..pages.rendering import render
from ..signals.units import with_unit
from ..time.stamps import TimeForm
from .findings import Findings
from .outlook import Outlook
from .watching import Series

_MOST_EVENTS, _MOST_ROWS, _CLOSER_SPANS = 500, 500, 10
_ALL_POINTS, _MOST_POINTS = 50_000, 6000  # of all charts, and of one
_YOUNG_ROWS = 300
_GAP_WAITS = 10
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
        self._span = Narrator(None, "", "", self._form, None).span
        self._events = findings.events[:_MOST_EVENTS]

    def html(self, title: str, choices: Sequence[str]) -> str:
        findings = self._findings
        return render(
            "report.html",
            title=title,
            version=__version__,
            extent=self.extent(),
            verdict=self.verdict(),
            events=[self._event(rank, event) for rank, event in enumerate(self._events, 1)],
            unlisted_events=len(findings.events) - len(self._events),
            charted=[self._signal(*own) for own in findings.charted],
            uncharted=max(sum(own.varies for own in findings.signals) - len(findings.charted), 0),
            remarks=list(self.remarks()) or ["Every row could be read."],
            table=list(
                map(self._row, islice(chain(findings.signals, self._constants()), _MOST_ROWS))
            ),
            choices=list(map(_sentence, choices)),
        )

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
        ends = min(own.seconds[0] for own in devices), max(own.seconds[-1] for own in devices)
        first, last = map(self._form.in_words, ends)
        return f"{text}, from {first} to {last}" if findings.recording.time else text

    def verdict(self) -> str:
        events = self._findings.events
        if events:
            going = sum(event.end is None for event in events)
            still = f" {going:,} had not ended by the last reading." * bool(going)
            return f"{counted(len(events), 'event')} found.{still}"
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
                last = self._form.in_words(read[-1])
                yield f"There is no reading of {series.title} after {last}."

    def remarks(self) -> Iterator[str]:
        for remark in self._findings.recording.remarks:
            yield _sentence(worded(remark, self._wording))
        yield from islice(self._stopped(), 10)
        if len(self._findings.signals) > _MOST_ROWS:
            yield f"The table has the first {_MOST_ROWS} signals."

    def _event(self, rank: int, event: EventState) -> Json:
        places = (
            k for k, (own, _) in enumerate(self._findings.charted, 1) if _blames(event, own, 1)
        )
        if event.end is None:
            lasted = ", and still going"
        elif self._form.kind == "rows":
            lasted = f", {counted(int(event.end - event.start) + 1, 'row')}"
        else:
            lasted = f", {self._span(event.end - event.start)}" * (event.end > event.start)
        sentence = f"{event.key}: " * (event.key is not None) + event.message + "."
        cause = event.cause.capitalize()
        return {
            "rank": rank,
            "sentence": sentence,
            "cause": cause,
            "lasted": lasted,
            "chart": next(places, 0),
        }

    def _signal(self, series: Series, outlook: Outlook | None) -> Json:
        spans = [
            Span(event.start, series.seconds[-1] if event.end is None else event.end, str(rank))
            for rank, event in enumerate(self._events, 1)
            if _blames(event, series, None if event.cause == "silent" else 1)
        ]
        points = min(_ALL_POINTS // len(self._findings.charted), _MOST_POINTS)
        chart = _chart(series, self._form, spans).thinned(points, spans[:_CLOSER_SPANS])
        about = _KINDS[series.kind] + f" · {counted(len(spans), 'event')}" * bool(spans)
        return {
            "title": with_unit(series.title, series.unit),
            "about": about,
            "chart": chart,
            "ahead": outlook and chart_of(outlook.forecast),
            "outlook": outlook and _outlook_text(outlook),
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


def _blames(event: EventState, series: Series, most: int | None) -> bool:
    return event.key == series.key and series.name in event.signals[:most]


def _gaps(seconds: Any, kind: str) -> Any:
    """The places of the readings that a long wait follows."""
    waits = np.diff(seconds)
    if kind in ("held", "state") or not waits.any():
        return np.empty(0, int)
    return np.flatnonzero(waits > _GAP_WAITS * np.quantile(waits[waits > 0], 0.75))


def _chart(series: Series, form: TimeForm, spans: list[Span]) -> Chart:
    rows = np.flatnonzero(~np.isnan(series.values))
    x, y = series.seconds[rows], series.values[rows]
    lower, upper = y + (np.full((2, 1), np.nan) if series.band is None else series.band[:, rows])
    lower, upper = np.where(np.isnan(lower + upper), np.nan, [lower, upper])
    breaks = _gaps(x, series.kind)
    breaks = breaks[np.argsort(-np.diff(x)[breaks])[:200]]
    y, lower, upper = (np.insert(own, breaks + 1, np.nan) for own in (y, lower, upper))
    x = np.insert(x, breaks + 1, x[breaks])
    return Chart(x, y, y + np.nan, lower, upper, form, spans, series.kind in ("held", "state"))


def _outlook_text(outlook: Outlook) -> str:
    total = (
        total_text(outlook.forecast, 0.95)
        if outlook.forecast.kind != "sample" or outlook.forecast.unit
        else ""
    )
    said = f"Forecast: {total}." if total else "Forecast."
    return f"{said} {_backtest_text(outlook.backtest)}"


def _backtest_text(backtest: Backtest | None) -> str:
    if not backtest:
        return "The readings are too few to test it."
    return (
        f"On the past, it erred by {number(backtest.mae)} on average, against "
        f"{number(backtest.naive_mae)} for repeating the latest readings. "
        f"Its band held {backtest.coverage():.0%} of them."
    )
