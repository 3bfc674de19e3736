"""The progress bar of one run, and its division into phases and subranges."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .feedback import Feedback, Phase


@dataclass(frozen=True, kw_only=True)
class ProgressRange:
    """An interval of the progress bar, as fractions of its length."""

    start: float = 0.0
    size: float = 1.0
    label: str = ""

    def split(self, count: int) -> list[ProgressRange]:
        """Return `count` consecutive subranges of equal size."""
        size = self.size / max(count, 1)
        return [replace(self, start=self.start + index * size, size=size) for index in range(count)]


class ProgressBar:
    """Reports a fraction that never decreases to `feedback`.

    `expected_phases` are those that the run usually enters; their weights reserve space in the bar.
    """

    def __init__(self, feedback: Feedback, expected_phases: Sequence[Phase] = ()) -> None:
        self._feedback = feedback
        self._expected_phases = expected_phases
        self._allocated_fraction = 0.0
        self._reported_fraction = 0.0

    def allocate_range(self, phase: Phase, label: str) -> ProgressRange:
        """Return the next range. `phase` divides the remainder with the later expected phases."""
        phases = list(Phase)
        later_phases = phases[phases.index(phase) + 1 :]
        later_weight = sum(later.weight for later in later_phases if later in self._expected_phases)
        start = self._allocated_fraction
        size = (1 - start) * phase.weight / (phase.weight + later_weight)
        self._allocated_fraction += size
        return ProgressRange(start=start, size=size, label=label)

    def report_progress(self, progress_range: ProgressRange, fraction: float) -> None:
        """Report that `fraction` (0 to 1) of `progress_range` is complete."""
        position = progress_range.start + fraction * progress_range.size
        self._reported_fraction = min(max(self._reported_fraction, position), 1)
        self._feedback.progress(self._reported_fraction, progress_range.label)
