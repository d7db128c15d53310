"""What every sink offers."""

from ...checkpoint.position import Position
from ...detection.events import EventUpdate
from ..formats.readings import Readings
from ..records import RecordBatch


class Sink:
    """Takes records, events or both. It changes neither."""

    reader_left = False  # nobody wants more, so the run ends quietly
    shows_figures = False  # it shows open events' figures, so gets updates before each save

    def expect_many(self) -> None:
        """A hint, before it is opened: records will come as fast as they can be made."""

    def open(self) -> None:
        """Called only once the first rows fit the options, so a typo never overwrites a file."""

    def first_clash(self, batch: RecordBatch) -> tuple[int, int] | None:
        """If the sink already has a different row under a record's number: the index of the first
        such record, and the first free row number."""
        return None

    def write(self, batch: RecordBatch) -> None:
        pass

    def keep(self, batch: RecordBatch, readings: Readings, names: list[str]) -> None:
        """After `write`, with the rows as they were read. The names are the target's, which a
        machine leaves empty, and the features'."""

    def report(self, updates: list[EventUpdate]) -> None:
        pass

    def position(self, others: Position) -> Position:
        """`others`, updated with the position from which this sink would resume."""
        return others

    def sync(self) -> None:
        """Put what was written on disk. It may be called from another thread."""

    def is_moved(self) -> bool:
        """Whether its file has been rotated away."""
        return False

    def close(self) -> None:
        pass
