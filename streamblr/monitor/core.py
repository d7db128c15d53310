"""A monitor's working parts: blocks in, results out. `Monitor` is its public face."""

from __future__ import annotations

import time
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from .._errors import SpecError, UsageError
from .._types import INTERCEPT
from ..forecasting.forecast import Forecast
from ..io.formats.block import Block
from ..io.formats.inference import SchemaInference
from ..io.formats.readings import ColumnReader
from ..io.formats.schema import Schema
from ..regression.estimator import Estimator
from ._loop import Results, Rules, run
from .alarms import Alarms, Change
from .features.builder import FeatureBuilder
from .fleet import Fleet
from .future import future_features
from .horizon import Horizon, likely_bytes
from .memory import check_memory, may_run_short
from .records import Scores
from .spec import Spec

_MOST_COMPLAINTS = 5


class MonitorCore:
    def __init__(self, spec: Spec, template: Estimator, schema: Schema | None = None) -> None:
        self.spec, self.fleet, self.scores = spec, Fleet(spec, template), Scores()
        self.inference = SchemaInference(spec.selection(template), schema or Schema())
        self.reader = ColumnReader(self.inference)
        self.run: dict[str, Any] | None = None  # a pipeline's place in its source and its sinks
        self.last_row = 0  # ahead of the scores if a crash cost the models some rows
        self.inherited = False  # its models may know rows that its scores do not count
        self.time_unknown = False  # it was saved by a release that did not keep that name
        self._builder = FeatureBuilder(spec.feature_spec(), ())
        self.horizon, self._told = None, set[str]()
        if settings := spec.forecasting():
            self.horizon = Horizon(spec, settings, self.fleet.resize, self.inference.notify)
            self.fleet.resident_bytes = likely_bytes(settings)
        self.alarms = Alarms(spec, self.fleet) if spec.alarms else None
        self.changes: list[Change] = []  # to events, by the latest block or wait
        if self.alarms:
            self.fleet.resident_bytes += self.alarms.new_detector()._nbytes
        self._rules = Rules(spec, self.horizon, self.alarms)
        self._features: tuple[str, ...] | None = None
        self._looked_ahead = False
        self.check_names(spec.named_features() or ())

    def freeze(self) -> None:
        """From now on it only forecasts, with the models as they are. Rows need no target."""
        self.fleet.is_frozen = self._rules.is_frozen = True
        self.scores, self.last_row, self.run = Scores(), 0, None
        # Without times, values that came apart are only left unjoined.
        needs_time = replace(self.spec, hold=None, dedupe=None).needing_time(self.fleet.template)
        self.inference.optional = {self.spec.target, *(() if needs_time else self.spec.time)}

    def study(self, block: Block) -> None:
        """Settle what these rows show of the schema. Raises if they do not fit the spec."""
        self.inference.study(block)
        features = self.inference.schema.features
        if features is not None and features is not self._features:
            self.check_names(features)
            self._builder = FeatureBuilder(self.spec.feature_spec(), features)
            self._features = features

    def handle(self, block: Block) -> Results:
        """For rows that have been studied."""
        spec, origin = self.spec, self.inference.origin
        stops = origin.attended and not origin.live
        readings = self.reader.read(block)
        if spec.tz is not None:
            readings.use_zone(spec.tz)
        if stops and not self._looked_ahead and may_run_short(self.fleet, readings, spec):
            self._looked_ahead = True
            check_memory(self.fleet, self.inference, spec)
        if spec.hold:
            self._builder.most_held = self.fleet.most_held(len(self._features or ()))
        results = run(
            readings,
            self._builder,
            self.fleet,
            self.scores,
            self.last_row + 1,
            self._rules,
            stops,
            time.monotonic(),
        )
        self.last_row += results.size
        if self.alarms:
            self.changes = self.alarms.settle(self.scores)
        if self.horizon and self.horizon.complaints:
            self._complain(self.horizon.complaints)
        return results

    def wait(self, awake_since: float) -> None:
        """On a live feed, between rows."""
        if self.alarms:
            if not self.fleet.snapshot:  # or a key would change before it is copied
                self.alarms.wait(time.monotonic(), awake_since)
            self.changes = self.alarms.settle(self.scores)

    def _complain(self, complaints: dict[str | None, ValueError]) -> None:
        """One device that does not fit the horizon must not stop a fleet, or a live feed."""
        (key, error), *_ = complaints.items()
        complaints.clear()
        if key is None and not self.inference.origin.live:
            raise error
        if str(error) not in self._told and len(self._told) < _MOST_COMPLAINTS:
            self._told.add(str(error))
            self.inference.notify(f"no forecast{f' for {key}' * (key is not None)}: {error}")

    def forecast(
        self, key: Any, future: Iterable[Block] | None = None, horizon: Any = None
    ) -> Forecast:
        if not self.horizon:
            raise SpecError("horizon", "was not given, so the monitor has learned no forecast")
        series = self.fleet.known(key)
        if not series.forecaster:
            raise ValueError("there is no reading to forecast from since the horizon was given")
        own = series.forecaster.ready()
        count = own.count_of(horizon)
        if future is None:
            return own.forecast(count, None)
        return own.forecast(count, future_features(future, self.inference, series, own, count))

    def check_names(self, features: Iterable[str]) -> None:
        template, features = self.fleet.template, set(features)
        taken = self.spec.feature_spec().derived_names()
        count = len(features) + len(taken)
        taken += [INTERCEPT] * getattr(template, "intercept", True)
        if clash := features.intersection(taken):
            raise UsageError(
                f"the column {min(clash)!r} has a name that streamblr uses itself; "
                "rename it, or choose other columns with --feature"
            )
        if count > template.max_features:
            raise UsageError(
                f"there are {count:,} features, and the model's max_features is "
                f"{template.max_features:,}; choose fewer with --feature"
            )
