"""A monitor's working parts: blocks in, results out. `Monitor` is its public face."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._errors import UsageError
from .._estimator import Estimator
from .._types import INTERCEPT
from ..features.builder import FeatureBuilder
from ..formats.block import Block
from ..formats.inference import SchemaInference
from ..formats.labels import category_identity, key_identity
from ..formats.readings import TARGET, ColumnReader
from ..formats.schema import Origin, Schema
from ._loop import Results, run
from .fleet import Fleet
from .records import Scores
from .spec import Spec

# Models that take this share of the memory allowed are worth a look at the rest of a file.
_LOOK_AHEAD_SHARE = 1 / 50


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
        self._features: tuple[str, ...] | None = None
        self._looked_ahead = False
        self._check_names(spec.named_features() or ())

    def study(self, block: Block) -> None:
        """Settle what these rows show of the schema. Raises if they do not fit the spec."""
        self.inference.study(block)
        features = self.inference.schema.features
        if features is not None and features is not self._features:
            self._check_names(features)
            self._builder = FeatureBuilder(self.spec.feature_spec(), features)
            self._features = features

    def handle(self, block: Block) -> Results:
        """For rows that have been studied."""
        spec, origin = self.spec, self.inference.origin
        stops = origin.attended and not origin.live
        if stops and not self._looked_ahead:
            self._check_memory(origin)
        results = run(
            self.reader.read(block),
            self._builder,
            self.fleet,
            self.scores,
            self.last_row + 1,
            spec.level,
            spec.alarm_rate,
            stops,
            time.monotonic(),
        )
        self.last_row += results.size
        return results

    def _check_names(self, features: Iterable[str]) -> None:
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

    def _check_memory(self, origin: Origin) -> None:
        """Keys times categories can take an hour to fill the memory. A file shows it at once."""
        schema, fleet = self.inference.schema, self.fleet
        if fleet.memory < _LOOK_AHEAD_SHARE * self.spec.max_memory:
            return
        self._looked_ahead = True
        if not (origin.look_ahead and self.spec.key and any(schema.is_text.values())):
            return
        inference = SchemaInference(self.inference.selection, schema)
        reader, categories = ColumnReader(inference), Counter[str]()
        numeric = len(schema.features or ()) - sum(schema.is_text.values())
        numeric += len(self.spec.feature_spec().derived_names())
        seen: set[int] = set()
        for block in origin.look_ahead():
            inference.study(block)
            readings = reader.read(block)
            keys, rows = readings.keys or [], np.flatnonzero(~np.isnan(readings.values[TARGET]))
            for column, labels in enumerate(readings.labels):
                pairs = {(keys[i], labels[i]) for i in rows.tolist()} if labels else set()
                for key, text in pairs:
                    if key and text:
                        key = key_identity(key)
                        if (mark := hash((key, column, category_identity(text)))) not in seen:
                            seen.add(mark)
                            categories[key] += 1
            most = self.spec.max_categories * sum(schema.is_text.values())
            if len(categories) > self.spec.max_keys or max(categories.values(), default=0) > most:
                return  # another limit comes first, at its own row
            needed = sum(fleet.bytes_for(numeric + count) for count in categories.values())
            if needed > self.spec.max_memory:
                raise ValueError(str(fleet.too_large))
