"""`Runtime`: cancellation, duration estimates and progress reporting."""

import threading
import time
from types import SimpleNamespace

import pytest

from bandfold.core.runtime import execution
from bandfold.core.runtime.errors import Cancelled
from bandfold.core.runtime.execution import Runtime
from bandfold.core.runtime.feedback import Feedback, Phase


def test_cancellation_does_not_wait_for_running_task():
    task_started = threading.Event()
    task_released = threading.Event()

    class CancellingFeedback(Feedback):
        def cancelled(self):
            return task_started.is_set()

    def block_until_released():
        task_started.set()
        task_released.wait(timeout=60)

    runtime = Runtime.from_feedback(CancellingFeedback())
    with pytest.raises(Cancelled):
        runtime.call(block_until_released)
    task_released.set()
    assert runtime.cancellation.flag[0] == 1


def test_long_phase_logs_duration_estimate(monkeypatch, caplog):
    timestamps = iter(range(0, 10_000, 4))
    monkeypatch.setattr(execution, "time", SimpleNamespace(monotonic=lambda: next(timestamps)))
    with caplog.at_level("INFO", "bandfold"):
        runtime = Runtime.from_feedback(thread_count=1).start_phase(Phase.WRITING_OUTPUTS)
        list(runtime.map(time.sleep, [0] * 60))
    assert caplog.messages == ["Computing the outputs will take about 8 min."]


@pytest.fixture
def progress_updates():
    """The (fraction, label) updates of a run with an unexpected phase and a repeated phase."""
    updates = []

    class ProgressFeedback(Feedback):
        def progress(self, fraction, phase):
            updates.append((fraction, phase))

    runtime = Runtime.from_feedback(
        ProgressFeedback(),
        thread_count=1,
        expected_phases=[Phase.SAMPLING_SCENE, Phase.WRITING_OUTPUTS],
    )
    phases = (Phase.SAMPLING_SCENE, Phase.TRAINING, Phase.SAMPLING_SCENE, Phase.WRITING_OUTPUTS)
    for phase in phases:
        phase_runtime = runtime.start_phase(phase)
        list(phase_runtime.map(abs, range(3)))
        phase_runtime.call(abs, 1)
    return updates


def test_progress_increases_monotonically_to_one(progress_updates):
    fractions = [fraction for fraction, _ in progress_updates]
    assert fractions == sorted(fractions)
    assert fractions[-1] == pytest.approx(1)


def test_progress_of_unexpected_phase_starts_at_end_of_previous_phase(progress_updates):
    fractions = [fraction for fraction, label in progress_updates if label.startswith("Training")]
    assert fractions[0] == 7 / 47
