"""How long to wait before trying again."""

import time


class Backoff:
    """Each failure in a row doubles the `wait`, which is 0 while all is well."""

    def __init__(self, first: float, longest: float) -> None:
        self._first, self._longest = first, longest
        self.wait = self._failed_at = 0.0

    def fail(self, is_lasting: bool = False) -> bool:
        """Returns whether it is the first failure in a row, which is the one worth reporting."""
        is_first, self._failed_at = not self.wait, time.monotonic()
        self.wait = (
            self._longest if is_lasting else min(2 * self.wait or self._first, self._longest)
        )
        return is_first

    def succeed(self) -> bool:
        """Returns whether that ends a run of failures."""
        was_failing, self.wait = bool(self.wait), 0.0
        return was_failing

    def is_due(self) -> bool:
        return time.monotonic() >= self._failed_at + self.wait
