"""Writes api.md, cli.md and config.md from the docstrings and the options' declarations.

python docs/tools/reference.py [FOLDER]
"""

import importlib
import inspect
import os
import re
import sys
from pathlib import Path
from unittest import mock

from docstring_parser import DocstringStyle, parse

from streamblr._errors import Phrase, worded
from streamblr.cli.commands import app
from streamblr.config.job import GROUPS, SERVICE, JobConfig
from streamblr.config.service import ServiceConfig, as_key, watch_keys

NOTICE = "<!-- Written by docs/tools/reference.py. Edit the source, and run `make reference`. -->"
MAIN_NAMES = {
    "Regressions": "BayesianLinearRegression AdaptiveRegression BayesianLogisticRegression "
    "BayesianPoissonRegression MultiTargetRegression",
    "Raw rows": "TabularRegression TabularClassifier",
    "Their results": "Predictive Predictions JointPredictive Posterior Prior Trust",
    "Monitors": "Monitor Record Event AnomalyDetector",
    "Forecasts": "Forecaster Forecast backtest Backtest",
    "Saved models": "load ModelsByKey",
}
MODULES = "bandit", "bases", "hyperparameters", "plot", "sklearn", "dask", "spark"
# Users get these from calls, and never make them.
RETURNED = "Backtest Draws Event Forecast JointPredictive ModelsByKey Posterior Predictions "
RETURNED = (RETURNED + "Predictive Record Trust Tuned").split()
EXIT_STATUS = (
    "Messages go to stderr. The exit status is 0 on success or a clean stop, 2 on a usage error, "
    "and 1 otherwise. `STREAMBLR_DEBUG=1` shows where an unexpected error came from.\n\n"
    "A flag marked … may be repeated. A span of time is written like `500ms`, `30s`, `5m`, `12h`, "
    "`1d`, `1w` or `1y`. A bare number is seconds, except where the flag takes a count."
)


def table(heading, rows):
    cells = ([" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in rows)
    lines = [f"| {' | '.join(row)} |" for row in cells]
    return "\n".join([f"| {' | '.join(heading)} |", "|---" * len(heading) + "|", *lines]) * bool(
        rows
    )


def quoted(names):
    return ", ".join(f"`{name}`" for name in names)


def prose(thing):
    """A docstring without its sections and examples."""
    if not (text := inspect.getdoc(thing)):
        raise ValueError(f"{thing} is public, so it needs a docstring")
    return re.split(r"\n\n(?:\w+\n-+\n|>>>)", text)[0]


def call(name, function):
    parameters = inspect.signature(function).parameters.values()
    plain = [
        parameter.replace(annotation=parameter.empty)
        for parameter in parameters
        if parameter.name != "self"
    ]
    return f"`{name}{inspect.Signature(plain)}`".replace("'", '"')


def own_members(kind):
    """The public methods and properties that streamblr defines, its base classes' first."""
    members = {}
    for base in reversed(kind.__mro__):
        if not base.__module__.startswith("streamblr"):
            continue
        fields = inspect.get_annotations(base)
        for name, member in vars(base).items():
            is_documentable = inspect.isroutine(member) or inspect.isdatadescriptor(member)
            is_field = inspect.ismemberdescriptor(member) or name in fields
            if is_documentable and not (name[0] == "_" or name.endswith("_request") or is_field):
                members[name] = member
    return members


def class_section(name, kind):
    entries = parse(inspect.getdoc(kind), DocstringStyle.NUMPYDOC).params
    parameters, fields, rows = [], [], []
    for entry in entries:
        names = entry.arg_name.split(", ")
        if entry.args[0] == "attribute":
            fields.append((quoted(names), entry.description))
            continue
        default = inspect.signature(kind).parameters[names[0]].default
        parameters.append((quoted(names), f"`{default!r}`".replace("'", '"'), entry.description))
    for member_name, member in own_members(kind).items():
        bound = getattr(kind, member_name)
        row = call(member_name, bound) if callable(bound) else f"`{member_name}`", prose(member)
        if not row[1].startswith("Always refused"):
            rows.append(row)
    if parameters and len(parameters) < len(inspect.signature(kind).parameters) - 1:
        raise ValueError(f"{name}'s docstring lacks some of its parameters")
    return [
        "" if parameters or name in RETURNED else call(name, kind),
        prose(kind),
        table(["parameter", "default", "meaning"], parameters),
        table(["member", "meaning"], fields + rows),
    ]


def sections(module, names):
    for name in names:
        thing = getattr(module, name)
        yield f"### `{name}`"
        if inspect.isclass(thing):
            yield from class_section(name, thing)
        else:
            yield from (call(name, thing), prose(thing))


def imported(name):
    """Spark's names can be read without Spark."""
    absent = {module: mock.MagicMock() for module in ("pyspark", "pyspark.sql")}
    sys.modules.update(absent)
    with mock.patch.dict(os.environ, SPARK_HOME="."):
        return importlib.import_module(name)


def api_page():
    yield "# Python API"
    yield "Everything public is on this page. Other modules and `_names` may change."
    for heading, names in MAIN_NAMES.items():
        yield f"## {heading}"
        yield from sections(imported("streamblr"), names.split())
    for module in (imported(f"streamblr.{name}") for name in MODULES):
        yield from (f"## `{module.__name__}`", prose(module))
        yield from sections(module, module.__all__)


def flag_row(argument):
    is_repeated = "list" in str(argument.hint) or argument.is_var_positional()
    return f"`{argument.name}`" + " …" * is_repeated, argument.parameter.help


def cli_page():
    yield from ("# Command line", EXIT_STATUS)
    commands = sorted((name for name in app if name[0] != "-"), key=lambda name: name != "run")
    answers = [name for name in commands if app[name].group]
    of_run = set()
    for name in (name for name in commands if name not in answers):
        arguments = app[name].assemble_argument_collection(parse_docstring=True)
        shown = [argument for argument in arguments if argument.show]
        yield from (f"## `{name}`", prose(app[name].default_command))
        if name == "run":
            of_run = set(map(flag_row, shown))
            for heading in "Parameters", "Arguments", *GROUPS:
                of_group = [each for each in shown if each.parameter.group[0].name == heading]
                yield table([heading, "meaning"], list(map(flag_row, of_group)))
            continue
        rows = list(map(flag_row, shown))
        yield table(["argument", "meaning"], [row for row in rows if row not in of_run])
        if borrowed := [row[0].removesuffix(" …") for row in rows if row in of_run]:
            yield f"It also takes these flags of `run`: {', '.join(borrowed)}."
    yield "## Commands for a service"
    rows = []
    for name in answers:
        arguments = app[name].assemble_argument_collection()
        usage = (
            argument.name if argument.required else f"[{argument.name}]" for argument in arguments
        )
        rows.append((f"`streamblr {name} {' '.join(usage)}`", app[name].help))
    yield table(["command", "meaning"], rows)


def key_rows(options):
    def shown(default):
        if isinstance(default, bool):
            return f"`{str(default).lower()}`"
        return f"`{default}`" if default else ""

    return [
        (f"`{name}`", shown(option.default), worded(Phrase(option.help), as_key))
        for name, option in options.items()
    ]


def config_page():
    options, heading = JobConfig.options(), ["key", "default", "meaning"]
    of_service = {name: options[name] for name in watch_keys() if options[name].group == SERVICE}
    others = [name for name in watch_keys() if name not in of_service]
    respelt = [
        f"`{n}` is `--{options[n].flag.replace(' ', '` and `--')}`"
        for n in others
        if options[n].flag
    ]
    yield "# The service's file"
    yield "These are the keys of [`streamblr serve`](service.md). Paths are relative to the file."
    yield from ("## At the top", table(heading, key_rows(ServiceConfig.declared)))
    yield "A `[defaults]` table gives keys to every watch that does not set them itself."
    yield from ("## In a `[[watch]]`", table(heading, key_rows(of_service)))
    yield f"These keys mean the same as the [flags of `run`](cli.md#run): {quoted(others)}."
    yield f"A repeated flag is a list. Some are spelt otherwise: {'; '.join(respelt)}."
    yield "An open end of `bounds` is `inf` or `-inf`. A watch needs `target`, or `all = true`."


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1]
    for name, page in {"api": api_page, "cli": cli_page, "config": config_page}.items():
        text = "\n\n".join(filter(None, [NOTICE, *page()]))
        (folder / f"{name}.md").write_text(text + "\n", encoding="utf-8")
