"""The commands. Each imports what it needs when it runs, so that --help is quick."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from .. import __version__
from .options import ForecastOptions, RunOptions
from .report import say

app = App(
    name="streamblr",
    help="Forecasts, intervals and alarms for a stream, by Bayesian linear regression.",
    version=__version__,
    help_format="markdown",
    suppress_keyboard_interrupt=False,
)


@app.command(sort_key=1)
def demo(
    name: Literal["water", "tomorrow", "fault", "drift", "cubic", "line", "sine"] = "water",
    /,
    *,
    speed: float | None = None,
) -> None:
    """Play a demonstration in the terminal, offline.

    Parameters
    ----------
    name
        water replays a real flow meter. tomorrow forecasts a building's next day, and fault
        raises a cold store's alarms. drift meets a spike, a shift and a stuck sensor.
        cubic, line and sine show a posterior point by point.
    speed
        Rows a second.
    """
    from .demos import play

    play(name, speed)


@app.command(sort_key=2)
def run(
    source: Annotated[str, Parameter(allow_leading_hyphen=True)], /, *, options: RunOptions
) -> None:
    """Forecast each row of a feed, then learn it.

    On a terminal it shows a dashboard. Piped, or with --output, it writes a record for each row.

    Parameters
    ----------
    source
        A file (gzip too), - for stdin, mqtt[s]://[user@]host[:port]/topic, or a serial port.
    """
    from .running import run_feed

    run_feed(source, options, say)


@app.command(sort_key=3)
def forecast(
    source: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    options: ForecastOptions | None = None,
) -> None:
    """Forecast the horizon after a file's last row, or from a saved state.

    On a terminal it draws a fan chart with the total. Piped, it writes a line for each step.

    Parameters
    ----------
    source
        A file of rows, - for stdin, or a state from run --horizon --state.
    """
    from .forecasting import forecast_source

    forecast_source(source, options or ForecastOptions())


@app.command(sort_key=4)
def inspect(state: Path, /, *, json: Annotated[bool, Parameter(negative=())] = False) -> None:
    """Show the models, scores and position in a state file.

    Parameters
    ----------
    state
        A file from run --state, or from a model's save.
    json
        Print JSON.
    """
    from .states import show

    show(state, json)


@app.command(sort_key=5)
def plot(
    records: Path, /, *, output: Path, key: str | None = None, events: Path | None = None
) -> None:
    """Draw a run's readings, forecasts, anomalies and events.

    Parameters
    ----------
    records
        A file from run --output.
    output
        The figure: .png, .svg or .pdf.
    key
        Draw only this key.
    events
        A file from run --events. Without it, events are drawn as the records show them.
    """
    from ..sinks.encoding import read_records
    from ..sinks.events import read_events
    from .figures import save_figure
    from .setup import refuse_overwriting

    refuse_overwriting({"RECORDS": records, "--events": events, "--output": output})
    chosen = [record for record in read_records(records) if key in (None, record.key)]
    if key is not None and not chosen:
        raise ValueError(f"{records} has no record with the key {key!r}")
    if left_out := save_figure(chosen, list(read_events(events)) if events else None, output):
        say(f"{left_out:,} more keys are not drawn; choose one with --key")


@app.command(sort_key=6)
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
