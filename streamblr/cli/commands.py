"""The commands. Each imports what it needs when it runs, so that --help is quick."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from .. import __version__
from .options import ForecastOptions, PlotOptions, PredictOptions, RunOptions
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
    name: Literal[
        "water", "tomorrow", "fault", "service", "drift", "cubic", "line", "sine"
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
        raises a cold store's alarms. service sends a plant's to a receiver on this machine.
        drift meets a spike, a shift and a stuck sensor.
        cubic, line and sine show a posterior point by point.
    speed
        Rows a second.
    """
    from ..demos.playing import play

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


@app.command(sort_key=4)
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


@app.command(sort_key=5)
def predict(
    state: Path,
    source: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    options: PredictOptions | None = None,
) -> None:
    """Apply a saved model to rows, which need no target. The state stays as it is.

    Parameters
    ----------
    state
        A file from run --state, from serve, or from a model's save.
    source
        Rows, as run takes them. They are read as the state's were, unless flags say otherwise.
    """
    from .predicting import predict_source

    predict_source(state, source, options or PredictOptions())


@app.command(sort_key=6)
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


@app.command(sort_key=7)
def plot(records: Path, /, *, options: PlotOptions) -> None:
    """Draw a run's readings, forecasts, anomalies and events.

    Parameters
    ----------
    records
        A file from run --output.
    """
    from .plotting import plot_records

    plot_records(records, options)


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
