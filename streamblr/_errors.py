"""Errors that the command line tells apart."""

import importlib
from types import ModuleType


class UsageError(ValueError):
    """The flags do not fit each other or the input."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this needs the '{extra}' extra ({error}). Install it with: "
            f"pip install 'streamblr[{extra}]', or in a checkout: pip install '.[{extra}]'"
        ) from None
