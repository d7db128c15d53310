"""The command line: flags in, a pipeline or a report out."""

from __future__ import annotations

import os
import sys
from typing import NoReturn

from cyclopts import CycloptsError

from .._errors import SpecError, UsageError, flag_of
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
    except SpecError as error:
        say(f"error: {flag_of(error.argument)} {error.complaint}")
        status = 2
    except (CycloptsError, UsageError) as error:
        say(f"error: {error}")
        status = 2
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    except KeyboardInterrupt:
        say("interrupted")
    except MemoryError:
        say("error: out of memory; --max-memory can keep the models within what there is")
    except OSError as error:
        say(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except (ValueError, ArithmeticError, ImportError) as error:
        say(f"error: {error}")
    except Exception as error:
        if os.environ.get("STREAMBLR_DEBUG"):
            raise
        say(f"unexpected {type(error).__name__}: {error} (STREAMBLR_DEBUG=1 shows where)")
    sys.exit(status)
