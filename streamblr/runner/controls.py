"""Pause, pace and stop: set by keys and signals, obeyed by whatever is playing."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

_LONGEST_WAIT = 0.05


@dataclass
class Controls:
    """Any thread may set them."""

    speed: float | None = None  # rows a second; None is as fast as they come
    paused: bool = False
    stopped: bool = False
    _credit: float = field(default=1.0, init=False)
    _checked: float = field(default_factory=time.monotonic, init=False)

    def press(self, key: str, rate: float = 0) -> None:
        """`rate` is the pace now, from which an unpaced run slows down."""
        if key in ("q", "Q"):
            self.stopped = True
        elif key in (" ", "p"):
            self.paused = not self.paused
        elif key in ("+", "=") and self.speed:
            self.speed = 2 * self.speed if self.speed < 50_000 else None
        elif key in ("-", "_"):
            self.speed = max((self.speed or min(round(rate), 20_000)) / 2, 0.25)

    def allowance(self, ready: int) -> int:
        """How many of the ready rows may go now. If none may, it waits a little first."""
        speed, now = self.speed, time.monotonic()
        elapsed, self._checked = now - self._checked, now
        if not ready or not (self.paused or speed):
            return ready
        if self.paused or not speed:
            time.sleep(_LONGEST_WAIT)
            return 0
        self._credit = min(self._credit + elapsed * speed, 1 + speed * 2 * _LONGEST_WAIT)
        count = min(int(self._credit), ready)
        self._credit -= count
        if not count:
            time.sleep(min(max((1 - self._credit) / speed, 0.005), _LONGEST_WAIT))
        return count


@contextmanager
def stopping_on_signals(controls: Controls) -> Iterator[None]:
    """The loop stops between rows, where the state is whole. Ctrl-C twice does not wait."""
    interrupts = 0

    def stop(number: int, _frame: object) -> None:
        nonlocal interrupts
        interrupts += number == signal.SIGINT
        if interrupts > 1:
            raise KeyboardInterrupt
        controls.stopped = True

    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)
    handlers = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
