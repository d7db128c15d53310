"""The jobs of one source: keeping each one's failure to itself, and saving them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeAlias, TypeVar

from ..checkpoint.position import Position
from ..io.sources.base import Source
from .job import Job, Saving

OnFailure: TypeAlias = Callable[[Job, Exception], None]
_Result = TypeVar("_Result")


class JobGroup:
    """`position` adds the source's place to a job's. With `on_failure`, a job that raises is
    dropped, and the others go on."""

    def __init__(
        self,
        source: Source,
        position: Callable[[Position], Position],
        jobs: Sequence[Job],
        on_failure: OnFailure | None,
    ) -> None:
        self._source, self._position, self._on_failure = source, position, on_failure
        self._saving: Saving | None = None
        self._due: list[Job] = []
        self.jobs: list[Job] = []
        self.replace(jobs)

    def replace(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            job.is_ahead = self._source.is_behind(job.position)
        self.jobs = list(jobs)

    def current(self) -> list[Job]:
        """The jobs that are not ahead of the source."""
        for job in self.jobs:
            job.is_ahead = job.is_ahead and self._source.is_behind(job.position)
        return [job for job in self.jobs if not job.is_ahead]

    def each(
        self, action: Callable[[Job], _Result], jobs: list[Job] | None = None
    ) -> list[_Result]:
        """Run `action` on `jobs`, by default all. Returns the results of the jobs that succeed."""
        jobs = self.jobs if jobs is None else jobs
        if not self._on_failure:
            return list(map(action, jobs))
        results = []
        for job in jobs:
            try:
                result = action(job)
                if job.refusal:
                    raise ValueError(job.refusal)
                results.append(result)
            except Exception as error:
                self._drop(job)
                self._on_failure(job, error)
        return results

    def _drop(self, job: Job) -> None:
        """Drop a failed job without saving, since its models may be ahead of its sinks. It will
        resume from its last save."""
        self._stop_saving()
        self.jobs = [other for other in self.jobs if other is not job]
        self._source.keep_from(job.position)
        with suppress(OSError):
            job.close()

    def save(self) -> None:
        """All at once, while the feed waits."""
        self._stop_saving()
        self._due = []
        self.each(lambda job: job.save(self._position), self.current())
        self._trim()

    def begin_saving(self) -> None:
        """Save the jobs one by one in the background, each at its position when its turn comes."""
        self._due = self.current()
        self.is_saving()

    def is_saving(self) -> bool:
        """Raises once for each save that fails."""
        if self._saving and self._saving.is_alive():
            return True
        saving, self._saving = self._saving, None
        if saving and saving.error:
            raise saving.error
        while self._due and not self._saving:
            if (job := self._due.pop(0)) in self.jobs:
                begun = self.each(lambda due: due.save(self._position, True), [job])
                self._saving = next(iter(begun), None)
        if saving and not self._saving:
            self._trim()
        return self._saving is not None

    def _trim(self) -> None:
        if positions := [job.position for job in self.jobs if job.config.state]:
            self._source.saved(positions)

    def _stop_saving(self) -> None:
        """Wait for the background save. Its error is ignored, since the last good state remains."""
        if self._saving:
            self._saving.finish()
        self._saving = None

    def close(self) -> None:
        self._stop_saving()
        for job in self.jobs:
            job.close()
