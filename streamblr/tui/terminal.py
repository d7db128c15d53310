"""Taking over the terminal, and giving it back."""

import os
import select
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from rich.console import Console, RenderableType
from rich.text import Text

from .._text import printable
from .painter import Show, painting

# Composing a frame holds the GIL, so it is kept to this share of the time, or to a frame a second.
_DRAWING_SHARE = 0.01
_FRAME_SECONDS = 0.2
_HANDOVER_SECONDS = 5e-5


@contextmanager
def _keyboard() -> Iterator[int | None]:
    """The terminal's own descriptor, since standard input may be the feed."""
    try:
        import termios
        import tty

        descriptor = os.open("/dev/tty", os.O_RDONLY)
    except (ImportError, OSError):
        yield None
        return
    settings = termios.tcgetattr(descriptor)
    try:
        tty.setcbreak(descriptor)
        yield descriptor
    finally:
        with suppress(termios.error):  # the terminal may have been closed
            termios.tcsetattr(descriptor, termios.TCSAFLUSH, settings)
        os.close(descriptor)


@contextmanager
def full_screen(
    draw: Callable[[int, int], RenderableType], press: Callable[[str], None]
) -> Iterator[Callable[[], None]]:
    """Redraw from a thread of its own, so a slow terminal never holds up the caller.

    `draw` gets the width and height. The last frame stays in the scrollback.
    A caller that never sleeps must call the yielded function every few milliseconds.
    """
    console, done, composing = Console(), threading.Event(), threading.Lock()
    failures: list[Exception] = []

    def give_way() -> None:
        # A thread that often drops the GIL and retakes it at once starves the others for seconds.
        time.sleep(_HANDOVER_SECONDS)
        with composing:
            pass

    def compose() -> RenderableType:
        with composing:
            try:
                return draw(*console.size)
            except Exception as error:  # the feed matters more than its picture
                failures[:] = [error]
                return Text(printable(f"cannot draw: {error}; q quits"))

    def redraw(show: Show, keyboard: int | None) -> None:
        due = 0.0
        while not done.is_set():
            if keyboard is None:
                done.wait(0.05)
            elif select.select([keyboard], [], [], 0.05)[0]:
                for key in os.read(keyboard, 64).decode(errors="ignore"):
                    press(key)
                    due = 0.0
            if time.monotonic() >= due and not done.is_set():
                began, start = time.monotonic(), time.thread_time()
                with suppress(OSError):  # the keys outlast the terminal's picture
                    show(compose(), None)  # may block, so the lock is free by now
                spent = time.thread_time() - start
                due = began + min(max(_FRAME_SECONDS, spent / _DRAWING_SHARE), 1)

    with _keyboard() as keyboard, painting() as show:
        thread = threading.Thread(target=redraw, args=(show, keyboard), daemon=True)
        thread.start()
        try:
            yield give_way
        finally:
            done.set()
            thread.join()
        if failures:
            raise failures[0]
        height = max(console.height - 5, min(console.height, 19))
        show(draw(console.width, height), height)
