"""The command line: flags in, a pipeline or a report out."""

from __future__ import annotations

import os
import sys
from typing import NoReturn

from cyclopts import CycloptsError, MissingArgumentError

from .._errors import UsageError, explained
from .commands import app
from .report import say


def main() -> NoReturn:
    """Exit 0 on success, 2 on a usage error and 1 otherwise, never with a traceback."""
    status = 1
    if hasattr(sys.stdout, "reconfigure"):  # a name must not stop a run on an ASCII terminal
        sys.stdout.reconfigure(errors="replace")
    try:
        app(sys.argv[1:], exit_on_error=False, print_error=False, result_action="return_value")
        sys.stdout.flush()
        status = 0
    except MissingArgumentError as error:
        say(
            f"error: {error.argument.name} is needed, with a value"
            if error.argument
            else str(error)
        )
        status = 2
    except CycloptsError as error:
        say(f"error: {error}")
        status = 2
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    except KeyboardInterrupt:
        say("interrupted")
    except (MemoryError, OSError, ValueError, ArithmeticError, ImportError) as error:
        say(f"error: {explained(error)}")
        status = 2 if isinstance(error, UsageError) else 1
    except Exception as error:
        if os.environ.get("STREAMBLR_DEBUG"):
            raise
        say(f"{explained(error)} (STREAMBLR_DEBUG=1 shows where)")
    sys.exit(status)
