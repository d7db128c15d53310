"""A job: a source, a monitor with its model, and where the results go."""

from datetime import timedelta
from pathlib import Path
from typing import Any

from .._errors import OptionError, Phrase, UsageError, option
from . import rules
from .declaring import Config, in_group
from .monitor import ALARMS, COLUMNS, HORIZON, INPUT, OUTPUT, MonitorConfig

MODEL, RUN, SERVICE = "Model (all but --model choose the exact model)", "State and speed", "Service"
GROUPS = COLUMNS, HORIZON, INPUT, OUTPUT, RUN, ALARMS, MODEL  # those that have flags, in order
_input, _output, _alarm, _model, _run, _service = map(
    in_group, [INPUT, OUTPUT, ALARMS, MODEL, RUN, SERVICE]
)
_LONGEST_NAME = 64


class SourceConfig(Config, frozen=True):
    """Where rows come from, and how they are written. Jobs that share a connection share this."""

    source: str = _service(rules.URL, "Required. A file, an MQTT address or a serial port.", "")
    follow: bool = _input(rules.SWITCH, "Keep reading as the file grows or is rotated.", False)
    baud: int = _input(rules.count_from(1, 2**31 - 1), "A serial port's speed.", 9600)
    columns: tuple[str, ...] = _input(rules.HEADER, "Names for input with no header: a,b,c.", ())
    format: str | None = _input(
        rules.one_of("csv", "json", "influx", "pairs"),
        "csv, json, influx or pairs, if the format is not recognised.",
    )
    delimiter: str | None = _input(rules.DELIMITER, "The character between fields, tab or space.")
    encoding: str | None = _input(
        rules.ENCODING, "The text's encoding, if it is not UTF-8, UTF-16 or Windows-1252."
    )
    tag: str | None = _input(rules.TEXT, "The field that names the items of a JSON list.")
    sheet: str | None = _input(rules.TEXT, "A workbook's sheet; by default the largest.")
    others: tuple[str, ...] = ()  # more files, which a command line names after the first


class ModelConfig(Config, frozen=True):
    """Which estimator each key gets. The estimator checks its parameters against each other."""

    model: str | None = _model(
        rules.one_of("adaptive", "tabular", "exact", "logistic", "poisson"),
        "adaptive, the default, needs no tuning. tabular also takes text, gaps, curves and "
        "interactions. exact is least squares. logistic is for a yes or no, and poisson for "
        "counts.",
    )
    alpha: float | None = _model(rules.NUMBER, "Prior precision of each coefficient.")
    beta: float | None = _model(rules.NUMBER, "Noise precision. It is learned if left out.")
    intercept: bool | None = _model(
        rules.SWITCH, "Fit no intercept. In TOML, write intercept = false.", flag="no-intercept"
    )
    solver: str | None = _model(
        rules.one_of("factored", "sherman-morrison", "diagonal"),
        "factored, sherman-morrison or diagonal. The default is factored, unless there is {drift}.",
    )
    forgetting: float | None = _model(rules.NUMBER, "The weight that the past keeps at each row.")
    half_life: float | None = _model(rules.DURATION, "The time in which a row's weight halves.")
    window: int | timedelta | None = _model(
        rules.WINDOW, "Fit exactly the latest rows: a count such as 500, or a time such as 7d."
    )
    drift: float | dict[str, float] | None = _model(
        rules.DRIFT,
        "The coefficients' random-walk variance per row, relative to the noise. Give one number, "
        "or NAME=VARIANCE for each that drifts.",
    )
    drift_per: float | None = _model(rules.DURATION, "The drift is for each span of this long.")
    robust: bool | None = _model(rules.SWITCH, "Ignore spikes.")

    @property
    def params(self) -> dict[str, Any]:
        """Those of the exact model that are given."""
        given = {name: getattr(self, name) for name in self.differences(ModelConfig())}
        given.pop("model", None)
        return ({"solver": "sherman-morrison"} if self.drift else {}) | given

    @property
    def kind(self) -> str | None:
        """None leaves it to a saved state, or else to the default."""
        return self.model or ("exact" if self.params else None)

    def _check(self) -> None:
        if self.model in ("adaptive", "tabular") and self.params:
            complaint = Phrase("is an option of {model:exact}; the {} model has none", self.model)
            raise OptionError(min(self.params), complaint)
        if self.model in ("logistic", "poisson") and (
            foreign := self.params.keys() - {"forgetting"}
        ):
            complaint = Phrase("is an option of {model:exact}; this model has only {forgetting}")
            raise OptionError(min(foreign - {"solver"} or foreign), complaint)


class JobConfig(Config, frozen=True):
    """What `streamblr run` is given, and what a service's `[[watch]]` holds."""

    input: SourceConfig = SourceConfig()
    monitor: MonitorConfig = MonitorConfig()
    estimator: ModelConfig = ModelConfig()

    future: str | None = in_group(HORIZON)(
        rules.URL,
        "A file or an MQTT topic with the features to come, as rows with times. A file is read "
        "again when it changes.",
    )
    output: Path | None = _output(rules.PATH, "Write records here: CSV for .csv, or JSON Lines.")
    events: Path | None = _alarm(
        rules.PATH,
        "Keep a line for each event here: CSV for .csv, or JSON Lines. Implies {alarms}.",
    )

    state: Path | None = _run(rules.PATH, "Save everything here, and resume from it.")
    save_every: float = _run(rules.DURATION, "Seconds between saves.", 30)
    speed: float | None = _run(rules.POSITIVE, "Replay at this many rows a second.")

    name: str = _service(
        rules.TEXT, "Required. It names the state file, the topics and the notices.", ""
    )
    publish: str | None = _service(
        rules.URL, "Send results to this broker, under this prefix: mqtt://HOST/PREFIX."
    )
    discovery: str | bool = _service(
        rules.TOPIC_OR_SWITCH,
        "Home Assistant's discovery prefix, or false. true stands for homeassistant.",
        True,
    )
    notify: tuple[str, ...] = _service(
        rules.each(rules.URL),
        "A list of apprise URLs, which are told of events. Implies {alarms}.",
        (),
    )
    remind: float | None = _service(rules.DURATION, "Repeat an open event this often, until `ack`.")
    buttons: bool = _service(
        rules.SWITCH, "Take answers over MQTT, with Home Assistant buttons.", False
    )
    history: Path | None = _service(
        rules.PATH, "A file of past readings, which a new watch learns first."
    )
    entities: tuple[tuple[str, str], ...] = _service(
        rules.ENTITIES, "A table that gives the key or column for each name in the history.", ()
    )
    listed_keys: int = _service(
        rules.count_from(0),
        "How many keys get their own metrics and Home Assistant entities. The first to come do.",
        100,
    )

    def _with_implied(self, given: dict[str, Any]) -> dict[str, Any]:
        return {"alarms": True} | given if given.get("events") or given.get("notify") else given

    def _check(self) -> None:
        if self.monitor.is_machine and (named := self.estimator.differences(ModelConfig())):
            raise OptionError(named[0], "is for a single target, and a machine has several")
        if self.future and not self.monitor.horizon:
            raise OptionError("future", Phrase("is for a forecast, so it needs {horizon}"))
        if not self.name.isprintable() or len(self.name.encode()) > _LONGEST_NAME:
            raise OptionError("name", f"is printable text of at most {_LONGEST_NAME} bytes")

    def files(self) -> dict[Phrase, Path | None]:
        """Those that it writes."""
        return {option(name): getattr(self, name) for name in ("output", "state", "events")}


def refuse_overwriting(paths: dict[Any, Path | None]) -> None:
    """`paths` are by what an error calls them."""
    seen: dict[object, Any] = {}
    for name, path in paths.items():
        if path is None or path.is_char_device():
            continue
        status = path.stat() if path.is_file() else None
        identity = (status.st_dev, status.st_ino) if status else path.resolve()
        if (first := seen.setdefault(identity, (name, path)))[0] is not name:
            raise UsageError(Phrase("{} and {} are the same file, {}", first[0], name, first[1]))
