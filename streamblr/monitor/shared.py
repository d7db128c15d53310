"""What the components of all a monitor's keys have in common."""

from collections.abc import Callable
from operator import is_
from typing import Any, TypeVar

from .._errors import OptionError, Phrase
from .._kernel.series import DetectorCore, MachineCore
from .._loading import model_from
from .._types import open_ended
from ..checkpoint.model import TABULAR, ModelState
from ..checkpoint.states import Schema
from ..config.monitor import MonitorConfig
from ..config.rules import MOST_SENSORS, rate_of
from ..regression.estimator import Estimator
from ..regression.parameters import in_seconds
from ..signals.signal import SignalFacts
from ..signals.units import unit_in_name
from ..time.durations import shown_duration
from ..time.holidays import holidays_of
from ._loop import FeatureBuilder
from .events import EventLog

_NAME_BYTES = 150  # of each feature's name
_MOST_COMPLAINTS = 5
_Result = TypeVar("_Result")


class Shared:
    """The config, the makers of new models, and the places where events and notices are left."""

    def __init__(
        self,
        config: MonitorConfig,
        template: Estimator,
        notices: list[str],
        learns: bool,
        sorts: bool,
    ) -> None:
        self.config, self.template, self._notices = config, template, notices
        self.bounds, self.events = open_ended(config.bounds), EventLog(config)
        self.delay: int = getattr(template, "delay", 0)  # in rows, after which a target arrives
        self.takes_raw_rows = template._kind == TABULAR
        self.builder = FeatureBuilder(config, (), (), self.delay, self.takes_raw_rows)
        self.unit = config.unit or unit_in_name(config.target_name)
        self.learns = learns  # if not, a target is only scored
        self.sorts = sorts  # the rows may be in any order, and only the last forecast is wanted
        self.is_live = False
        self.forecaster_bytes = 0  # size of the latest forecaster with a known step
        self.holidays = holidays_of(config.holidays) if config.holidays else None
        self.sensors: tuple[str, ...] = ()  # those of a machine that records show
        self.several: Any = None  # the model to clone for a machine's records, if one was given
        self.future: Any = None  # the features to come, once the monitor has been given any
        self.zone: str | None = None  # of the frames' times
        self.failure: ValueError | None = None  # to be raised after the block
        self.passed_limits: dict[str | None, bytes] = {}  # open events of keys with no room
        self.told: set[str] = set()
        self._results, self._sizes = dict[Any, Any](), dict[int, int]()
        self._empty, self._familiar = template._state(), list[Any]()
        self.detector_bytes = self.new_detector()._nbytes if config.alarms else 0

    def use(self, schema: Schema) -> None:
        self.zone, self.unit = schema.zone, self.config.unit or schema.unit or self.unit
        if self.config.is_machine:
            self.sensors = self.config.targets or schema.features or ()

    def has_news(self) -> bool:
        """Whether rows have left anything here."""
        return bool(self._notices or self.failure or self.events.noted or self.events.excused)

    def once(self, work: Callable[[Any], _Result], argument: Any) -> _Result:
        """Cache `work(argument)`, for a result that is the same for every key."""
        if (work, argument) not in self._results:
            self._results[work, argument] = work(argument)
        result: _Result = self._results[work, argument]
        return result

    def tell(self, topic: str, notice: str) -> None:
        """Once for each topic."""
        if topic not in self.told:
            self.told.add(topic)
            self._notices.append(notice)

    def complain(self, key: str | None, loss: str, error: ValueError) -> None:
        """Report a key's error. With keys or a live feed it is only a notice, so that one device
        cannot stop the rest. Otherwise it is raised after the block."""
        if key is None and not self.is_live:
            self.failure = self.failure or error
        elif len(self.told) < _MOST_COMPLAINTS:
            whose = f" for {key}" * (key is not None)
            self.tell(str(error), Phrase("{}{}: {}", loss, whose, error))

    def tell_of_others(self, column: str) -> None:
        finding = f"{column} has more than {self.config.max_categories:,} values"
        advice = "{}, so the later ones share one coefficient; {max_categories} sets that limit"
        self.tell(finding, Phrase(advice, finding))

    def tell_kind(self, key: str | None, finding: str) -> None:
        if not self.sorts:
            whose = self.config.target_name + f" of {key}" * (key is not None)
            self.tell(finding, Phrase("{} {}; if that is wrong, give {kind}", whose, finding))

    def check_spans(self, key: str | None, facts: SignalFacts) -> None:
        """A span that is shorter than one reading was probably meant in other units."""
        spans = {"seasons": self.config.seasons[0] if self.config.seasons else None}
        spans["half_life"] = in_seconds(getattr(self.template, "half_life", None))
        for name, span in spans.items() if facts.is_regular else ():
            # A half-life of a tenth of the interval leaves a thousandth of the last reading.
            if span and span < facts.interval / (10 if name == "half_life" else 1):
                fault = f"has {shown_duration(span)}, but readings come every "
                fault += (
                    f"{shown_duration(float(f'{facts.interval:.3g}'))}; a bare number is seconds"
                )
                loss = "a season is of no use" if name == "seasons" else "nothing is remembered"
                self.complain(key, loss, OptionError(name, fault))

    def model_bytes(self, features: int) -> int:
        """A model refuses a row that would take it past its own limit."""
        if features not in self._sizes:
            most = min(features, self.template.max_features)
            self._sizes[features] = self.template._bytes(most) + _NAME_BYTES * features
        return self._sizes[features]

    def new_model(self, state: ModelState | None = None) -> Estimator:
        """A new or restored model. If its parameters and layout match the template's, it is made
        with `_twin`, which is far quicker."""
        template, state = self.template, state or self._empty
        if (shape := [state.fields, len(state.names), *state[:2]]) != self._familiar:
            if (
                self.takes_raw_rows
                or state[:2] != self._empty[:2]
                or not template._stores_as(state)
            ):
                model: Estimator = model_from(state)
                return model
            self._familiar = shape
        return template._twin(state)

    def state_of(self, model: Estimator) -> ModelState:
        """The model's state. Twins reuse the template's plain parameters, which are slow to get."""
        attributes, shared = vars(model).values(), vars(self.template).values()
        if len(attributes) != len(shared) or not all(map(is_, attributes, shared)):
            return model._state()
        names, values, fields = model._dump()
        return ModelState(*self._empty[:2], names, fields, values)

    def new_machine(self, columns: int) -> MachineCore:
        watched = min(columns, len(self.sensors))
        return MachineCore(columns, watched, rate_of(self.config.event_rate))

    def machine_bytes(self) -> int:
        columns = len(self.sensors) + len(self.config.features or ())
        return self.once(_bytes_of_machine, min(columns, MOST_SENSORS)) if columns else 0

    def new_detector(self) -> DetectorCore:
        config, detector = self.config, DetectorCore()
        detector._configure(config.cycle, rate_of(config.event_rate))
        return detector


def _bytes_of_machine(columns: int) -> int:
    return MachineCore(columns, columns)._nbytes
