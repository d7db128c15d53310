"""The commands. Each imports what it needs when it runs, so that --help is quick."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Group, Parameter

from .. import __version__
from ..config import rules
from ..config.declaring import in_group
from ..config.job import GROUPS, SourceConfig
from ..config.monitor import COLUMNS, HORIZON, INPUT, OUTPUT, MonitorConfig
from .flags import Flags, job_options

_ahead, _output = in_group(HORIZON), in_group(OUTPUT)
_RUN = Flags(job_options(*GROUPS))
_PREDICT = Flags(job_options(COLUMNS, INPUT, OUTPUT, without=["lags", "alarm_rate"]))
_FORECAST = Flags(
    job_options(COLUMNS, HORIZON, INPUT, OUTPUT, without=["lags", "alarm_rate", "follow", "baud"])
    | {
        "future": _ahead(
            rules.PATH, "The features to come: rows with times, or one for each step."
        ),
        "above": _ahead(rules.NUMBER, "Also give the probability that any step is above this."),
        "below": _ahead(rules.NUMBER, "Also give the probability that any step is below this."),
        "backtest": _ahead(rules.SWITCH, "Also score it on the file's second half."),
        "only": _output(rules.TEXT, "Forecast only this key. For a state, {key} does the same."),
        "output": _output(rules.PATH, "Write it here: .png, .svg, .pdf, .csv, or else JSON Lines."),
    }
)
_READING = {"target", "time", "time_format", "tz", "key", "missing", "decimal"}
_READING |= {"holidays", "event_rate"}
_REPORT = Flags(
    {name: option for name, option in job_options(*GROUPS).items() if name in _READING}
    | {
        name: option
        for name, option in SourceConfig.declared.items()
        if name not in ("source", "follow", "baud")
    }
    | {
        "target": in_group(COLUMNS)(rules.TARGETS, "A signal to report on; by default all."),
        "horizon": MonitorConfig.declared["horizon"]._replace(help="How far ahead to forecast."),
        "output": _output(rules.PATH, "The page to write; by default report.html."),
        "json": _output(rules.SWITCH, "Print the time, the signals and the events as JSON."),
    }
)
_ANSWERING = Group("Commands for a service")
_Source = Annotated[str, Parameter(allow_leading_hyphen=True)]
_Text = Annotated[str | None, Parameter(allow_leading_hyphen=True)]

app = App(
    name="streamblr",
    help="Forecasts, intervals and alarms for a stream, by Bayesian linear regression.",
    version=__version__,
    help_format="markdown",
    suppress_keyboard_interrupt=False,
)


@app.command(sort_key=0)
def report(
    *file: _Source,
    flags: _REPORT.type = None,  # type: ignore[name-defined]
) -> None:
    """Write one page that says what went wrong in an export. It needs no flags.

    Parameters
    ----------
    file
        CSV, JSON, a workbook, Parquet or a zip; or several, a folder or a glob.
    """
    from .reporting import report_files

    report_files(file, _REPORT.given(flags))


@app.command(sort_key=1)
def demo(
    name: Literal[
        "water", "race", "tomorrow", "fault", "machine", "service", "drift", "cubic", "line", "sine"
    ] = "water",
    /,
    *,
    speed: float | None = None,
) -> None:
    """Play a demonstration in the terminal, offline.

    Parameters
    ----------
    name
        water replays a real flow meter. tomorrow forecasts a building's next day, and fault
        raises a cold store's alarms. machine finds a pump's faulty sensor. service sends a
        plant's alarms to a local receiver.
        race sets the tabular model against river's forests.
        drift meets a spike, a shift and a stuck sensor.
        cubic, line and sine show a posterior point by point.
    speed
        Rows a second.
    """
    from ..demos.playing import play

    play(name, None if speed is None else rules.POSITIVE.check("speed", speed))


@app.command(sort_key=2)
def run(
    *source: _Source,
    flags: _RUN.type = None,  # type: ignore[name-defined]
) -> None:
    """Forecast each row of a feed, then learn it.

    On a terminal it shows a dashboard. Piped, or with --output, it writes a record for each row.

    Parameters
    ----------
    source
        Files, a folder, a glob, - for stdin, mqtt[s]://[user@]host[:port]/topic, or a serial port.
    """
    from .running import run_source

    run_source(source, _RUN.given(flags))


@app.command(sort_key=3)
def serve(config: Path, /, *, check: Annotated[bool, Parameter(negative=())] = False) -> None:
    """Run many watches as a service, with MQTT, metrics and notifications.

    SIGTERM saves and exits. SIGHUP reloads the file.

    Parameters
    ----------
    config
        A TOML file with a watch table for each signal.
    check
        Only check the file, and that it fits the saved states.
    """
    from .serving import serve_file

    serve_file(config, check)


@app.command(group=_ANSWERING, sort_key=1)
def status(config: Path, /, *, json: Annotated[bool, Parameter(negative=())] = False) -> None:
    """Show what is down, each key with its open events, and a link that signs in to the page."""
    from .answering import show_status

    show_status(config, json)


def _answering(verb: str, order: int, help: str, flag: str = "") -> None:
    def with_time(
        config: Path,
        watch: str,
        key: str | None = None,
        /,
        *,
        time: Annotated[str | None, Parameter(name=flag or None)] = None,
    ) -> None:
        from .answering import send

        send(config, verb, watch, key, time)

    def plain(config: Path, watch: str, key: str | None = None, /) -> None:
        with_time(config, watch, key)

    app.command(
        with_time if flag else plain, name=verb, help=help, group=_ANSWERING, sort_key=order
    )


_answering("ack", 2, "Say that the open events are known, so that they are not repeated.")
_answering("mute", 3, "Send no notices of a key or a watch for a day, or --for so long.", "--for")
_answering("unmute", 4, "Send its notices again.")
_answering("fine", 5, "Say that the latest event, or the one --at a time, was no fault.", "--at")
_answering("undo", 6, "Take back the latest ack or fine, or that of the event --at a time.", "--at")
_answering("replaced", 7, "Say that the part is new, so that the key is learned afresh.")
_answering(
    "withdraw",
    8,
    "Take the latest event's readings, or those --at a time, out of the forecast.",
    "--at",
)


@app.command(sort_key=4)
def forecast(
    *source: _Source,
    flags: _FORECAST.type = None,  # type: ignore[name-defined]
) -> None:
    """Forecast the horizon after a file's last row, or from a saved state.

    On a terminal it draws a fan chart with the total. Piped, it writes a line for each step,
    with its time, key, mean, lower and upper. A file needs --target and --horizon.

    Parameters
    ----------
    source
        Files of rows, - for stdin, or a state from run --horizon --state.
    """
    from .forecasting import forecast_source

    forecast_source(source, _FORECAST.given(flags))


@app.command(sort_key=5)
def predict(
    state: Path,
    /,
    *source: _Source,
    flags: _PREDICT.type = None,  # type: ignore[name-defined]
) -> None:
    """Apply a saved model to rows, which need no target. The state stays as it is.

    It raises no events, and skips a key that has no model.

    Parameters
    ----------
    state
        A file from run --state, from serve, or from a model's save.
    source
        Rows, as run takes them. They are read as the state's were, unless flags say otherwise.
    """
    from .running import predict_source

    predict_source(state, source, _PREDICT.given(flags))


@app.command(sort_key=6)
def inspect(state: Path, /, *, json: Annotated[bool, Parameter(negative=())] = False) -> None:
    """Show the models, scores and position in a state file.

    Parameters
    ----------
    state
        A file from run --state, or from a model's save.
    json
        Print JSON, which adds each model's covariance.
    """
    from .states import show

    show(state, json)


@app.command(sort_key=7)
def plot(
    records: Path,
    /,
    *,
    output: Path,
    key: Annotated[list[str] | None, Parameter(negative=(), allow_leading_hyphen=True)] = None,
    since: _Text = None,
    until: _Text = None,
    events: Path | None = None,
    title: _Text = None,
    xlabel: _Text = None,
    ylabel: _Text = "value",
) -> None:
    """Draw a run's readings, forecasts, anomalies and events.

    Parameters
    ----------
    records
        A file from run --output.
    output
        The figure: .png, .svg or .pdf.
    key
        Draw this key. Repeat it for up to 24 panels. By default, the first six.
    since
        Draw from this time or row, such as 2026-03-01T06:00.
    until
        Draw up to this time or row. A date includes its whole day.
    events
        A file from run --events. Without it, events are drawn as the records show them.
    title
        By default, the name of the records' file.
    xlabel
        By default, time or row.
    ylabel
        Such as the target's name and unit.
    """
    from .plotting import PlotOptions, plot_records

    plot_records(
        records, PlotOptions(output, key or [], since, until, events, title, xlabel, ylabel or "")
    )


@app.command(sort_key=8)
def merge(*states: Path, output: Path) -> None:
    """Combine exact models into the one that a single pass over all their rows would give.

    Parameters
    ----------
    states
        Two or more state files. Models are merged key by key.
    output
        The state file to write.
    """
    from .states import merge_files

    merge_files(states, output)
