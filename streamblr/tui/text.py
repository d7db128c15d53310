"""Numbers, names and times as the terminal shows them."""

from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Table
from rich.text import Text

from .._text import printable
from ..runner.controls import Controls


def line(*parts: str | tuple[str, str]) -> Text:
    return Text.assemble(*parts, no_wrap=True, overflow="ellipsis")


class Squeezed:
    """A name that loses its middle when space is short, since names differ at their ends."""

    def __init__(self, name: str) -> None:
        self._name = printable(name)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        name, room = self._name, options.max_width
        tail = min(room // 2, 8)
        yield line(
            name if len(name) <= room else f"{name[: room - tail - 1]}…{name[len(name) - tail :]}"
        )


def grid(header: list[str], rows: list[list[str]]) -> Table:
    """Cells are text, never markup. The first column gives way when space is short."""
    table = Table(box=None, padding=(0, 1, 0, 0), expand=True, header_style="bold")
    table.add_column(line(header[0]), no_wrap=True, ratio=1)
    for title in header[1:]:
        table.add_column(line(title), justify="right", no_wrap=True)
    for name, *cells in rows:
        table.add_row(Squeezed(name), *map(line, cells))
    return table


def key_help(controls: Controls, more: str = "") -> Text:
    pace = f" ({controls.speed:g}/s)" if controls.speed else ""
    state = ("PAUSED  ", "bold reverse") if controls.paused else ""
    return line(state, (f"space pause  +/- speed{pace}{more}  q quit", "dim"))
