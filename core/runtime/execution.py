"""Parallel loops that report progress and respond to cancellation."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, wait
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from .cancellation import CancellationToken
from .feedback import Feedback, Phase
from .logger import Logger
from .progress import ProgressBar, ProgressRange
from .threads import open_thread_pool, resolve_thread_count

Item = TypeVar("Item")
Value = TypeVar("Value")

_POLL_INTERVAL_SECONDS = 0.1
_MIN_MEASURED_SECONDS = 3  # before a loop's duration is extrapolated
_MIN_LOGGED_DURATION_SECONDS = 30


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """What a long computation needs: a log, a range of the progress bar, a token and threads.

    A function that only logs takes a `Logger` instead.
    """

    logger: Logger
    progress_bar: ProgressBar
    progress_range: ProgressRange
    cancellation: CancellationToken
    is_cancel_requested: Callable[[], bool]  # polled on the thread that started the run only
    thread_count: int
    allocates_phases: bool = True

    @classmethod
    def from_feedback(
        cls,
        feedback: Feedback | None = None,
        *,
        thread_count: int = 0,
        expected_phases: Sequence[Phase] = (),
    ) -> Runtime:
        """Return the runtime of a new run. A `thread_count` of 0 means all cores."""
        feedback = feedback or Feedback()
        return cls(
            logger=Logger(feedback),
            progress_bar=ProgressBar(feedback, expected_phases),
            progress_range=ProgressRange(),
            cancellation=CancellationToken(),
            is_cancel_requested=feedback.cancelled,
            thread_count=resolve_thread_count(thread_count),
        )

    def start_phase(self, phase: Phase, detail: object = "") -> Runtime:
        """Return a runtime on the next range of the bar, labelled with `phase` and `detail`."""
        if not self.allocates_phases:
            return self
        label = f"{phase.label} ({detail})" if detail else phase.label
        return replace(self, progress_range=self.progress_bar.allocate_range(phase, label))

    def split(self, count: int) -> list[Runtime]:
        """Return `count` runtimes, on equal subranges of this one's progress range."""
        subranges = self.progress_range.split(count)
        return [replace(self, progress_range=subrange) for subrange in subranges]

    def without_progress(self) -> Runtime:
        """Return a runtime that does not advance the bar, for an auxiliary computation."""
        return replace(self, progress_range=replace(self.progress_range, size=0))

    def without_logging(self) -> Runtime:
        """Return a runtime with no log and no phases of its own, for fits that are repeated."""
        return replace(self, logger=Logger(), allocates_phases=False)

    def create_worker_runtime(self) -> Runtime:
        """Return a runtime for use inside a task: one thread, and only this run's token."""
        runtime = Runtime.from_feedback(thread_count=1).without_logging()
        return replace(runtime, cancellation=self.cancellation)

    def report_progress(self, fraction: float = 0) -> None:
        """Report `fraction` (0 to 1) of the range as complete; raise `Cancelled` if requested."""
        self.progress_bar.report_progress(self.progress_range, fraction)
        if self.is_cancel_requested():
            self.cancellation.cancel()
        self.cancellation.raise_if_cancelled()

    def iterate(self, items: Sequence[Item]) -> Iterator[tuple[Item, Runtime]]:
        """Yield each of `items` with a runtime on an equal subrange."""
        runtimes = self.split(len(items))
        for index in self._count_with_estimate(len(items), warm_up_count=1):
            yield items[index], runtimes[index]

    def map(
        self,
        task: Callable[[Item], Value],
        items: Sequence[Item],
        executor: Executor | None = None,
        in_flight: int = 0,
    ) -> Iterator[Value]:
        """Yield `task(item)` for each of `items` in order, computed on `executor` or a new pool.

        At most `in_flight` results are pending at a time; 0 means twice the thread count.
        """
        max_pending_count = in_flight or 2 * self.thread_count
        pending: deque[Future[Value]] = deque()
        submitted_count = 0
        with nullcontext(executor) if executor else open_thread_pool(self.thread_count) as pool:
            try:
                for index in self._count_with_estimate(len(items), self.thread_count):
                    while submitted_count < min(len(items), index + max_pending_count):
                        pending.append(pool.submit(task, items[submitted_count]))
                        submitted_count += 1
                    self.report_progress(index / len(items))
                    while not wait([pending[0]], _POLL_INTERVAL_SECONDS).done:
                        self.report_progress(index / len(items))
                    yield pending.popleft().result()
            finally:
                for future in pending:
                    future.cancel()
        self.report_progress(1)

    def call(self, task: Callable[..., Value], /, *arguments: Any, **keywords: Any) -> Value:
        """Return `task(*arguments, **keywords)`, computed on a thread so that Cancel responds."""
        (result,) = self.without_progress().map(lambda _: task(*arguments, **keywords), [None])
        return result

    def _count_with_estimate(self, count: int, warm_up_count: int) -> Iterator[int]:
        """Yield `range(count)`, and log the extrapolated duration once if it is long."""
        start_time = time.monotonic()
        has_estimate = False
        for index in range(count):
            elapsed_seconds = time.monotonic() - start_time
            is_measurable = elapsed_seconds > _MIN_MEASURED_SECONDS and index >= warm_up_count
            if is_measurable and not has_estimate:
                has_estimate = True
                total_seconds = elapsed_seconds * count / index
                if total_seconds > _MIN_LOGGED_DURATION_SECONDS:
                    minutes = max(round(total_seconds / 60), 1)
                    self.logger.info(f"{self.progress_range.label} will take about {minutes} min.")
            yield index
