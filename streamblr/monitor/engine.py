"""The engine behind a monitor, which is what the rest of streamblr calls."""

import math
import threading
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from itertools import islice
from typing import Any, Self

from msgspec.structs import replace

from .._errors import OptionError, Phrase
from .._loading import model_from
from .._locks import guarded
from .._log import log
from ..checkpoint import archive
from ..checkpoint.model import TARGETS, ModelState
from ..checkpoint.saveable import ModelsByKey
from ..checkpoint.states import Checkpoint, EventState, MonitorState
from ..config.monitor import MonitorConfig
from ..detection.events import LIMIT_SLOT, EventUpdate
from ..forecasting.backtesting import Backtest
from ..forecasting.forecast import Forecast
from ..io.formats.block import BLOCK_ROWS, Block
from ..io.formats.labels import key_identity
from ..io.formats.readings import Readings
from ..io.formats.schema import SourceTraits
from ..io.records import Record, RecordBatch, machine_record, record_type, shown_fields
from ..regression import AdaptiveRegression, MultiTargetRegression
from ..regression.estimator import Estimator
from ..signals.signal import facts_of
from ..time.stamps import form_of
from ._loop import Counts, Machine, RawRegression, Regression, Stepper, run
from .components import COMPONENTS, Forecasting
from .events import Frames
from .fleet import Fleet
from .frames import record_columns, write_frame
from .future import Future
from .intake import Intake
from .results import HandledBlock, KeyView, Picture, Reach, Summary
from .shared import Shared
from .snapshot import Snapshot
from .upkeep import EventUpkeep


def empty_checkpoint(config: MonitorConfig, template: Any) -> Checkpoint:
    model = template._kind, template._plain_params()
    return Checkpoint([], MonitorState(config, model, has_learned=False))


class Engine:
    """Rows in; records, events and notices out.

    Each method holds the lock, and returns nothing that later rows change. The checkpoint that it
    is made from is emptied of its keys. With `learns` off, rows need no target. With `sorts`, rows
    may come in any order, and only the final forecast is of use.
    """

    def __init__(
        self,
        saved: Checkpoint,
        *,
        learns: bool = True,
        sorts: bool = False,
        template: Estimator | None = None,
    ) -> None:
        state = saved.monitor
        assert state
        kind, params = state.model
        with archive.blaming(saved.name):
            several = MultiTargetRegression(**params) if kind == TARGETS else None
            if template is None:
                template = AdaptiveRegression() if several else model_from(ModelState(kind, params))
        self.config = state.config
        self.template = template
        self.learns = learns
        self.position = saved.position
        self.frames = Frames()  # the kind of frame that its latest rows came in
        self._saved = state
        self._scores = state.scores._copy()
        self._last_row = state.last_row
        self._lock = guarded(self, threading.RLock())
        self._intake = Intake(state.config, state.schema, template, learns)
        self._shared = Shared(state.config, template, self._intake.notices, learns, sorts)
        self._shared.use(state.schema)
        self._shared.several = several
        self._log = self._shared.events
        self._regression = RawRegression if self._shared.takes_raw_rows else Regression
        kinds = [self._regression if kind is Regression else kind for kind in COMPONENTS]
        self._fleet = Fleet(self._shared, kinds)
        self._upkeep = EventUpkeep(self._log, self._fleet)
        self._stepper: Stepper | None = None
        with archive.blaming(saved.name):
            self._log.load(state.events)
            self._log.unwatched = state.unwatched
            self._log.history_end = max(state.unwatched, default=-math.inf)
            for key in saved.take_keys():
                self._fleet.add(key)
            for (name, slot), event in self._log.open.items():
                if slot == LIMIT_SLOT and self._fleet.overflow and name not in self._fleet.states:
                    self._fleet.overflow.resume(event)
            if state.future and state.config.horizon:
                self.expect([self._intake.of_future(state.future)], keeps=True)

    @classmethod
    def empty(cls, config: MonitorConfig, model: Any = None, sorts: bool = False) -> Self:
        """An engine that has seen no row. The model is cloned for each key."""
        model = AdaptiveRegression() if model is None else model
        template = model if isinstance(model, Estimator) else None
        return cls(empty_checkpoint(config, model), sorts=sorts, template=template)

    @property
    def record_type(self) -> Any:
        if self.config.is_machine:
            return machine_record(self._shared.sensors, self.config.alarms)
        return record_type(self.config.alarms, bool(self.config.horizon))

    # Rows from Python.

    def step(self, row: Mapping[str, Any]) -> Record:
        with self._lock:
            stepper = self._stepper
            record: Record | None = stepper.step(row, self._last_row + 1) if stepper else None
            if record is None:
                return self._step_any(row)
            self._last_row += 1
            if self._shared.has_news():
                self._settle()
                self._log_notices()
            return record

    def _step_any(self, row: Mapping[str, Any]) -> Record:
        """The general path of `step`. It also sets up a `Stepper`, the fast path for later rows,
        which is valid until the schema changes."""
        stepper, schema = self._stepper, self._intake.schema
        record = self._handle_python(self._intake.of_row(row))[0].records[0]
        if stepper and schema is self._intake.schema:
            self._stepper = stepper
        elif reader := self._intake.for_single_rows():
            self._stepper = Stepper(
                reader, self._fleet, self._shared, self._scores, self.record_type
            )
        return record

    def process(self, frame: Any) -> Any:
        with self._lock:
            like, table = self._intake.of_frame(frame)
            batches = self._handle_python(table)
            sources = self._intake.sources_in(like)
            self.frames = Frames.like(like, sources.get("key"))
            fields = shown_fields(self.record_type)
        return write_frame(like, record_columns(batches, fields, "key" not in sources), sources)

    def _handle_python(self, block: Block) -> list[RecordBatch]:
        if self._saved.lacks_time:
            raise ValueError(
                "this state does not say how its rows are timed; give the run's options again, "
                "as in Monitor.load(path, time='time', hold='5m')"
            )
        self._stepper = None
        if block.size:
            self._intake.study_python(block, is_first=not self._scores.rows)
        if block.size > 1 and not self._shared.sorts:
            self._intake.refuse_shuffled(block)
        batches = []
        for start in range(0, block.size, BLOCK_ROWS):
            handled = self.handle(block.part(start, start + BLOCK_ROWS))
            batches.append(handled.batch)
            for notice in handled.notices:
                log.info(notice)
        return batches

    def _log_notices(self) -> None:
        for notice in self._intake.take_notices():
            log.info(notice)

    # Rows from a source.

    def study(self, block: Block, new_source: SourceTraits | None = None) -> list[str]:
        """Settle what these rows show of the schema. Raises if they do not fit the config."""
        with self._lock:
            if new_source:
                if new_source.live and not self._shared.is_live:  # earlier silences went unwatched
                    self._log.unwatched += (new_source.since,)
                self._shared.is_live = new_source.live
            self._stepper = None
            self._intake.study(block, new_source)
            return self._intake.take_notices()

    def read(self, block: Block) -> Readings:
        """Rows that have been studied, as typed columns."""
        with self._lock:
            return self._intake.peek(block)

    def handle(self, block: Block, skips_late: bool = False) -> HandledBlock:
        """For rows that have been studied. It may skip those older than their key's latest."""
        with self._lock:
            shared, fleet, intake = self._shared, self._fleet, self._intake
            readings = intake.read(block, shared, fleet)
            numbers, problems, refusal = run(
                readings, fleet, shared, self._scores, self._last_row + 1, intake.stops, skips_late
            )
            self._last_row += len(numbers)
            reasons = {i: str(problem.reason()) for i, problem in problems.items()}
            batch = RecordBatch(self.record_type, numbers, readings.keys, reasons)
            updates = self._settle()
            return HandledBlock(batch, problems, updates, intake.take_notices(), refusal, readings)

    def _settle(self) -> list[EventUpdate]:
        """After rows: log their events, and raise any error that a component deferred."""
        self._upkeep.review_excused(self._last_row)
        updates = self._log.settle(self._scores)
        if failure := self._shared.failure:
            self._shared.failure = None
            raise failure
        return updates

    def count(self, headings: int = 0, last_row: int = 0) -> None:
        """Add to the count of heading lines, and number later rows after `last_row`."""
        with self._lock:
            self._scores.headings += headings
            self._last_row = max(self._last_row, last_row)

    # Events.

    def wait(self, awake_since: float) -> list[EventUpdate]:
        """Raise silences by the wall clock, for a source that has been read since then."""
        with self._lock:
            is_saving = self._fleet.snapshot and self._fleet.snapshot.uncopied
            if self.config.alarms and not is_saving:
                has_times = self._shared.is_live or bool(self._intake.inference.time_columns)
                self._upkeep.raise_silences(awake_since, self._last_row, has_times)
            return self._log.settle(self._scores)

    def open_events(self, unless_many: bool = False) -> list[EventUpdate]:
        """With their latest figures."""
        with self._lock:
            return self._upkeep.refreshed(unless_many)

    def some_open_events(self) -> list[EventUpdate]:
        """A few hundred with their latest figures, and others at each call."""
        with self._lock:
            return self._upkeep.refreshed_in_turn()

    def close_orphans(self) -> list[EventUpdate]:
        """Close the open events that the models no longer track, as after relearning."""
        with self._lock:
            return self._upkeep.close_orphans()

    def events(self) -> list[EventState]:
        """Oldest first, with the open ones' latest figures."""
        with self._lock:
            self._upkeep.refreshed()
            return self._log.dump()

    def events_of(self, key: str | None) -> list[EventState]:
        with self._lock:
            return list(map(replace, self._log.of_keys({key})))

    def excuse(self, *events: EventState) -> list[EventUpdate]:
        """Mark the events as fine: close them, and suppress similar ones."""
        with self._lock:
            return self._upkeep.excuse(events)

    def unexcuse(self, *events: EventState) -> list[EventUpdate]:
        """Take that back. A fault that still goes on is raised again."""
        with self._lock:
            for event in events:
                self._log.unexcuse(event)
            return self._settle()

    # Keys.

    def summary(self) -> Summary:
        with self._lock:
            inference = self._intake.inference
            return Summary(
                self._scores._copy(),
                inference.schema,
                len(self._fleet.states),
                self._has_learned(),
                inference.lacks_a_column(),
                self._fleet.shortage,
                self._last_row,
            )

    def _has_learned(self) -> bool:
        return self._saved.has_learned or self._scores.learned > 0

    def missing_column(self) -> str | None:
        """The error text for a configured column that no row has had, or None."""
        with self._lock:
            return self._intake.inference.never_seen()

    def keys(self, most: int | None = None) -> list[str | None]:
        """The keys that have a model, in order of arrival."""
        with self._lock:
            return list(islice(self._fleet.states, most))

    def key(self, spelt: Any) -> str | None:
        """A key as records show it, from any of its spellings."""
        with self._lock:
            return self._fleet.known(spelt).key

    def reaches(self) -> dict[str | None, Reach]:
        """How far each key has got in time, by the key's identity."""
        with self._lock:
            found = {}
            for state in self._fleet.states.values():
                if reach := state.screening.reach():
                    found[state.text and key_identity(state.text)] = Reach(*reach)
            return found

    def has_times(self) -> bool | None:
        """Whether its rows have had times. None if it has learned nothing."""
        with self._lock:
            if not self._has_learned():
                return None
            return any(state.screening.reach() for state in self._fleet.states.values())

    def needs_time(self) -> str | None:
        """An option that goes by each row's time."""
        return self._intake.inference.needs_time

    def view(self, key: str | None) -> KeyView | None:
        with self._lock:
            if not (state := self._fleet.states.get(key)):
                return None
            counts = self._fleet.part(state, Counts)
            facts = facts_of(state.screening.signal, state.screening.unit)
            form = form_of(counts.seconds, counts.offset)
            return KeyView(
                counts.learned, counts.anomalies, facts, counts.latest, counts.seconds, form
            )

    def views(self, keys: Iterable[str | None]) -> list[KeyView | None]:
        """For a thread that would otherwise wait for the feed once for each."""
        with self._lock:
            return list(map(self.view, keys))

    def models(self) -> ModelsByKey:
        """The live models, which later rows do change."""
        with self._lock:
            models = ModelsByKey()
            for key, state in self._fleet.states.items():
                if not self.config.is_machine:
                    models[key] = self._fleet.part(state, self._regression).estimator
                elif (machine := self._fleet.part(state, Machine).model) is not None:
                    models[key] = machine
            return models

    def picture(self, key: str | None) -> Picture:
        with self._lock:
            if self.config.is_machine:
                return Picture(None, None, self._log.dump())
            state = self._fleet.states.get(key)
            model = self._fleet.part(state, self._regression).estimator if state else self.template
            forecast = None
            with suppress(ValueError):
                forecast = self.forecast(key)
            return Picture(self._shared.new_model(model._state()), forecast, self._log.dump())

    def renew(self, key: str | None) -> list[EventUpdate]:
        """Forget all that the key has learned, because its physical part was replaced."""
        with self._lock:
            view = self.view(key)
            now = view.seconds if view and not math.isnan(view.seconds) else 0.0
            updates = self._upkeep.forget(key, now)
            self._fleet.renew(self._fleet.states[key])
            self._leave_out(key, (-1e300, now))
            return updates

    def take_forecaster(
        self, key: str | None, saved: ModelState, without: tuple[float, float]
    ) -> None:
        """Replace the key's forecaster by one that has not learned this span of time."""
        with self._lock:
            state = self._fleet.states[key]
            self._fleet.before_change(state)
            if problem := self._fleet.wake(state):
                raise ValueError(problem.reason())
            self._fleet.part(state, Forecasting).load(saved)
            self._leave_out(key, without)

    def _leave_out(self, key: str | None, span: tuple[float, float]) -> None:
        self._saved = replace(self._saved, left_out=(*self._saved.left_out, (key, *span)))

    # Forecasts.

    def future_rows(self, future: Any) -> list[Block] | None:
        """Future features as Python gives them, in the form that the other methods take."""
        with self._lock:
            return None if future is None else [self._intake.of_future(future)]

    def forecast(
        self, key: Any, future: list[Block] | None = None, horizon: Any = None
    ) -> Forecast:
        with self._lock:
            if not self.config.horizon:
                raise OptionError("horizon", "was not given, so no forecast has been learned")
            state = self._fleet.known(key)
            self._fleet.before_change(state)
            forecaster = self._fleet.part(state, Forecasting)
            outlook = forecaster.outlook(state)
            self._log_notices()
            leads = outlook.leads(horizon)
            if future:
                xs = Future(self._intake.inference, future).features(state.text, outlook, leads)
            else:
                xs = forecaster.expected(outlook, state)
                xs = xs and xs[: len(leads.shown)]
            return outlook.forecast(leads, xs)

    def forecasts(
        self, future: list[Block] | None, horizon: Any = None, only: Any = None
    ) -> tuple[dict[str | None, Forecast], dict[str | None, ValueError]]:
        """Each key's forecast, or why it has none. It raises if no key has one."""
        made, errors = {}, {}
        with self._lock:
            keys = [self.key(only)] if only else self.keys()
            for key in keys or [None]:
                try:
                    made[key] = self.forecast(key, future, horizon)
                except ValueError as error:
                    errors[key] = error
        if not made:
            raise next(iter(errors.values()))
        return made, errors

    def backtest(self, key: Any, origins: int) -> Backtest:
        with self._lock:
            state = self._fleet.known(key)
            return self._fleet.part(state, Forecasting).backtest(state, origins)

    def expect(self, blocks: list[Block], keeps: bool = False) -> None:
        """Take these future features. With `keeps`, they are also saved with the state."""
        with self._lock:
            if not self.config.horizon:
                raise OptionError("future", Phrase("is for a forecast, so it needs {horizon}"))
            if self._shared.future is None:
                self._shared.future = Future(self._intake.inference)
            self._shared.future.add(blocks, keeps)

    # Saving.

    def snapshot(self) -> Snapshot:
        """Any thread may then write it, and must close it."""
        with self._lock:
            self._upkeep.refreshed(unless_many=True)
            state = replace(
                self._saved,
                schema=self._intake.schema,
                scores=self._scores._copy(),
                last_row=self._last_row,
                has_learned=self._has_learned(),
                future=self._shared.future.kept_rows() if self._shared.future else (),
                events=self._log.dump(),
            )
            return Snapshot(self._fleet, state)

    def checkpoint(self, *keys: str | None) -> Checkpoint:
        """Of these keys alone, if any are given."""
        if keys:
            with self._lock:
                chosen = [self._fleet.saved(self._fleet.states[key], 0) for key in keys]
                return Checkpoint(chosen, replace(self._saved, last_row=self._last_row))
        with closing(self.snapshot()) as snapshot:
            return Checkpoint(list(snapshot), snapshot.monitor, self.position)
