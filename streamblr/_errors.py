"""Errors that the command line tells apart."""

import importlib
from types import ModuleType


class UsageError(ValueError):
    """The flags do not fit each other or the input."""


class SpecError(UsageError):
    """An argument of a monitor is wrong. The command line words it with the argument's flag."""

    def __init__(self, argument: str, complaint: str) -> None:
        super().__init__(argument, complaint)
        self.argument, self.complaint = argument, complaint

    def __str__(self) -> str:
        return f"{self.argument} {self.complaint}"


def flag_of(argument: str) -> str:
    singular = {"features": "feature", "categories": "category", "lags": "lag", "seasons": "season"}
    if argument == "bounds":
        return "--min and --max"
    return "--" + singular.get(argument, argument).replace("_", "-")


def explained(error: Exception) -> str:
    """One line for the user."""
    if isinstance(error, SpecError):
        return f"{flag_of(error.argument)} {error.complaint}"
    if isinstance(error, MemoryError):
        return "out of memory; --max-memory can keep the models within what there is"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, OSError | ValueError | ArithmeticError | ImportError):
        return str(error)
    return f"unexpected {type(error).__name__}: {error}"


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this needs the '{extra}' extra ({error}). Install it with: "
            f"pip install 'streamblr[{extra}]', or in a checkout: pip install '.[{extra}]'"
        ) from None
