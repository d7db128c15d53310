"""Flags, made from the config's declarations."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import field, make_dataclass
from typing import Annotated, Any

from cyclopts import Group, Parameter

from .._errors import Phrase, worded
from ..config.declaring import Option
from ..config.job import GROUPS, JobConfig
from ..config.rules import SIZE

_OPTIONS = JobConfig.options()


def as_flag(name: str, value: str) -> str:
    if name == "afresh":
        return "use another --state"
    return f"{' and '.join(_flags(name, _OPTIONS.get(name)))} {value}".rstrip()


def _flags(name: str, option: Option | None) -> list[str]:
    """An option with several takes their values as a tuple."""
    return [f"--{flag}" for flag in ((option and option.flag) or name.replace("_", "-")).split()]


def job_options(*groups: str, without: Collection[str] = ()) -> dict[str, Option]:
    return {
        n: option for n, option in _OPTIONS.items() if option.group in groups and n not in without
    }


class Flags:
    """A command's flags, as the dataclass that cyclopts fills."""

    def __init__(self, options: Mapping[str, Option]) -> None:
        self._options = options
        fields = [
            field_of_option
            for name, option in options.items()
            for field_of_option in _fields(name, option)
        ]
        parsed = make_dataclass("Flags", fields, kw_only=True)
        parsed.__module__ = __name__  # cyclopts looks into no class of the standard library
        self.type: Any = Annotated[parsed | None, Parameter(name="*")]

    def given(self, parsed: Any) -> dict[str, Any]:
        """By the options' names."""
        given = {}
        for name, option in self._options.items():
            flags = _flags(name, option)
            values = [getattr(parsed, _field_of(flag), None) for flag in flags]
            if any(value is not None for value in values):
                value = tuple(values) if len(flags) > 1 else values[0]
                given[name] = not value if flags[0].startswith("--no-") else value
        return given


_GROUPS = {name: Group.create_ordered(name) for name in GROUPS}


def _field_of(flag: str) -> str:
    return flag[2:].replace("-", "_")


def _fields(name: str, option: Option) -> Iterator[tuple[str, Any, Any]]:
    help, default = worded(Phrase(option.help), as_flag), option.default
    if type(default) in (int, float):
        shown = f"{default / 1e9:g}GB" if option.rule is SIZE else f"{default:g}"
        help = f"{help.removesuffix('.')} (default {shown})."
    for flag in _flags(name, option):
        parameter = Parameter(
            help=help,
            group=_GROUPS[option.group],
            negative=(),
            allow_leading_hyphen=True,
            show_default=False,
        )
        yield (
            _field_of(flag),
            Annotated[option.rule.flag_type | None, parameter],
            field(default=None),
        )
