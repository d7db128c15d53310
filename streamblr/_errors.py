"""Errors, and text that names options, which each front end words its own way."""

import importlib
from collections.abc import Callable
from string import Formatter
from types import ModuleType
from typing import Any, Self, TypeAlias

# How a front end shows an option, given its name and a value for it, which may be empty.
Wording: TypeAlias = Callable[[str, str], str]


def as_argument(name: str, value: str) -> str:
    if name == "afresh":
        return "make a new Monitor"
    return f"{name}={value if value.isdigit() else repr(value)}" if value else name


class Phrase(str):
    """Text that names options. As a plain string it names Python's arguments.

    In the template, `{}` takes the next value, `{name}` is an option, and `{name:value}` is one
    with a value. `{afresh}` says how to start with nothing learned. Users' text goes in the values.

    >>> Phrase("{} is unclear; give {time_format:dmy}", "1/2/26")
    "1/2/26 is unclear; give time_format='dmy'"
    """

    template: str
    values: tuple[Any, ...]

    def __new__(cls, template: str, *values: Any) -> Self:
        phrase = super().__new__(cls, _filled(template, values, as_argument))
        phrase.template, phrase.values = template, values
        return phrase

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.template, *self.values


def _filled(template: str, values: tuple[Any, ...], wording: Wording) -> str:
    parts, remaining = [], iter(values)
    for text, name, value, _ in Formatter().parse(template):
        parts.append(text)
        if name is not None:
            parts.append(wording(name, value or "") if name else worded(next(remaining), wording))
    return "".join(parts)


def option(name: str, value: str = "") -> Phrase:
    """For a name that is known only at run time."""
    return Phrase(f"{{{name}:{value}}}")


def worded(message: object, wording: Wording) -> str:
    """A message, or an error as one line, for this front end."""
    if isinstance(message, Phrase):
        return _filled(message.template, message.values, wording)
    if isinstance(message, MemoryError):
        return f"out of memory; {wording('max_memory', '')} keeps the models within what there is"
    if isinstance(message, OSError) and message.filename:
        return f"{message.filename}: {message.strerror}"
    if isinstance(message, Exception) and message.args and isinstance(message.args[0], Phrase):
        return worded(message.args[0], wording)
    if isinstance(message, Exception) and not isinstance(message, EXPECTED):
        return f"unexpected {type(message).__name__}: {message}"
    return str(message)


# What bad input or a bad machine can cause. Any other error is a fault in streamblr.
EXPECTED = MemoryError, OSError, ValueError, ArithmeticError, ImportError


class UsageError(ValueError):
    """The options do not fit each other or the input."""


class OptionError(UsageError):
    """One option, `field`, is wrong. `complaint` follows its name."""

    def __init__(self, field: str, complaint: str) -> None:
        super().__init__(Phrase("{} {}", option(field), complaint))
        self.field, self.complaint = field, complaint

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.field, self.complaint)


class CellError(ValueError):
    """What is wrong with a cell, and perhaps which option would help."""

    def __init__(self, fault: str, advice: str = "") -> None:
        super().__init__(fault)
        self.advice = advice


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this needs the '{extra}' extra ({error}). Install it with: "
            f"pip install 'streamblr[{extra}]', or in a checkout: pip install '.[{extra}]'"
        ) from None
