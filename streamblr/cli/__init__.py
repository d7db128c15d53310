"""The command line: flags in, a job or a report out."""

import os
import sys
from typing import NoReturn

from cyclopts import CycloptsError, MissingArgumentError

from .._errors import EXPECTED, UsageError, worded
from .._log import showing_notices
from ..tui.messages import say
from .commands import app
from .flags import as_flag


def main() -> NoReturn:
    """Exit 0 on success, 2 on a usage error and 1 otherwise, never with a traceback."""
    status = 1
    if hasattr(sys.stdout, "reconfigure"):  # a name must not stop a run on an ASCII terminal
        sys.stdout.reconfigure(errors="replace")
    try:
        with showing_notices(say, as_flag):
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
    except EXPECTED as error:
        say(f"error: {worded(error, as_flag)}")
        status = 2 if isinstance(error, UsageError) else 1
    except Exception as error:
        if os.environ.get("STREAMBLR_DEBUG"):
            raise
        say(f"{worded(error, as_flag)} (STREAMBLR_DEBUG=1 shows where)")
    sys.exit(status)
