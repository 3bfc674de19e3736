"""Timing of processes and function calls, and Markdown tables of the results."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

_LOG_TAIL_CHARACTERS = 2000
# Starts the command from a small process, because a child inherits its parent's peak memory.
_MEASUREMENT_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
completed = subprocess.run(sys.argv[1:], stdout=sys.stderr)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(completed.returncode)
"""


@dataclass(frozen=True, kw_only=True)
class Timing:
    """The wall time and the peak resident memory of a run."""

    seconds: float
    peak_megabytes: float = 0  # 0 if it was not measured

    def __str__(self) -> str:
        if self.peak_megabytes:
            return f"{self.seconds:.3g} s, {self.peak_megabytes:,.0f} MB"
        return f"{self.seconds:.3g} s"


Timer = Callable[[], Timing]  # runs a task once and measures it


def time_commands(environment: Mapping[str, str], *commands: Sequence[object]) -> Timing:
    """Run `commands` in sequence; return their total time and their highest peak memory."""
    total_seconds = 0.0
    peak_megabytes = 0.0
    for command in commands:
        with tempfile.TemporaryFile("w+") as log_file:
            completed = subprocess.run(
                [sys.executable, "-S", "-c", _MEASUREMENT_SCRIPT, *map(str, command)],
                env=environment,
                stdout=subprocess.PIPE,
                stderr=log_file,
            )
            if completed.returncode:
                log_file.seek(0)
                raise SystemExit(f"{command[0]} failed:\n{log_file.read()[-_LOG_TAIL_CHARACTERS:]}")
        seconds, kibibytes = map(float, completed.stdout.split())
        total_seconds += seconds
        peak_megabytes = max(peak_megabytes, kibibytes * 1024 / 1e6)
    os.sync()  # so that this run's pending writes do not slow the next run
    return Timing(seconds=total_seconds, peak_megabytes=peak_megabytes)


def time_call(function: Callable[[], object], scale: float = 1) -> Timing:
    """Return the wall time of `function()`, times `scale` to extrapolate from a sample."""
    start = time.perf_counter()
    function()
    return Timing(seconds=(time.perf_counter() - start) * scale)


def measure_medians(repeat_count: int, *timers: Timer) -> list[Timing]:
    """Return each timer's median time and highest peak memory over `repeat_count` runs.

    The runs are interleaved, so that a temporary slowdown of the machine affects all timers alike.
    """
    timings_by_timer: list[list[Timing]] = [[] for _ in timers]
    for _ in range(repeat_count):
        for timer, timings in zip(timers, timings_by_timer, strict=True):
            timings.append(timer())
    return [
        Timing(
            seconds=statistics.median(timing.seconds for timing in timings),
            peak_megabytes=max(timing.peak_megabytes for timing in timings),
        )
        for timings in timings_by_timer
    ]


def print_header(*column_names: str) -> None:
    """Start a Markdown table."""
    print()
    print_row(*column_names)
    print("|" + "---|" * len(column_names))


def print_row(*cells: object) -> None:
    """Print one row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_comparison_header() -> None:
    """Start a table for `print_comparison`."""
    print_header("Task", "Bandfold", "Baseline", "Baseline's time", "Speed-up", "Target")


def print_comparison(
    task: str, timing: Timing, baseline_name: str, baseline: Timing, *, target_speedup: float | None
) -> None:
    """Print a table row that compares Bandfold's `timing` with `baseline`."""
    speedup = f"{baseline.seconds / timing.seconds:.1f}×"
    target = f"{target_speedup:g}×" if target_speedup else ""
    print_row(task, timing, baseline_name, baseline, speedup, target)
