"""`streamblr report`: from any export to a page, or to JSON."""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace
from rich.console import Console
from rich.progress import Progress

from .._errors import UsageError, worded
from ..checkpoint.files import naming
from ..config.job import refuse_overwriting
from ..config.monitor import MonitorConfig
from ..detection.events import show_event
from ..io.sources.opening import is_connection
from ..report import findings
from ..report.events import told
from ..report.page import Page
from ..tui.messages import say
from .flags import as_flag
from .running import job_of

_MOST_TOLD = 3


def report_files(sources: Sequence[str], given: dict[str, Any]) -> None:
    as_json, output = given.pop("json", False), given.pop("output", None)
    horizon = given.pop("horizon", None)
    config = job_of("report", sources, given | {"all": "target" not in given})
    if horizon:  # which a machine would refuse
        horizon = MonitorConfig.declared["horizon"].rule.check("horizon", horizon)
        config = replace(config, monitor=replace(config.monitor, horizon=horizon))
    output = output or (None if as_json else Path("report.html"))
    for source in sources:
        if is_connection(source):
            raise UsageError(f"a report is of finished files, and {source} is none")
        refuse_overwriting({"FILE": Path(source), "--output": output})
    if output and output.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"--output is a page, so its name ends in .html; got {output}")
    if output:
        _check_writable(output)
    with _progress_bar() as progress:
        found = findings.study(config, progress, forecasts=bool(output))
    page, choices = Page(found, as_flag), [worded(choice, as_flag) for choice in found.choices()]
    for line in *choices, page.extent(), *page.remarks(), page.verdict():
        say(line)
    if as_json:
        sys.stdout.buffer.write(msgspec.json.encode(_as_json(found)) + b"\n")
    if output:
        for event in found.events[:_MOST_TOLD]:
            say(told(event))
        title = Path(sources[0]).resolve().name + f" and {len(sources) - 1} more" * (
            len(sources) > 1
        )
        output.write_text(page.html(title, choices), "utf-8")
        say(f"wrote {output}")


def _check_writable(output: Path) -> None:
    """Before the analysis, which may take minutes."""
    with naming(output):
        if output.exists():
            output.open("a").close()
        else:
            tempfile.TemporaryFile(dir=output.parent).close()


def _as_json(found: findings.Findings) -> dict[str, Any]:
    time = found.recording.time
    return {
        "time": list(time) if len(time) > 1 else next(iter(time), None),
        "key": found.recording.key,
        "signals": [
            {
                "name": series.name,
                "key": series.key,
                "kind": series.kind,
                "unit": series.unit or None,
            }
            for series in found.signals
        ],
        "events": list(map(show_event, found.events)),
    }


@contextmanager
def _progress_bar() -> Iterator[findings.Progress]:
    with Progress(
        console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task("reading", total=1)
        yield lambda stage, share: bar.update(task, description=stage, completed=min(share, 0.999))
