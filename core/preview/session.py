"""Two threads that keep a preview up to date with the labels, without blocking the caller.

The background thread computes the scene's features. Their extractors are fitted near the labels,
so it recomputes them when labelling pauses. The foreground thread refits the classifier, renders
tiles and responds to requests. The background thread imports the numerical libraries, so
importing this module loads none.
"""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from ..parameters.inputs import PointTransformFactory, RasterSource, VectorFeatures
from ..runtime.errors import BandfoldError, Cancelled
from .events import (
    EventHandler,
    PreparationFinished,
    PreparationProgressed,
    PreviewFailed,
    QueryPointSelected,
    SceneOpened,
    SpectraComputed,
)
from .feedback import CancellableFeedback
from .worker import PreviewWorker, have_equal_geometries

if TYPE_CHECKING:
    from .classifier import PreviewClassifier
    from .geometry import Pixel, Viewport

# Called on the session's threads, so that converting the features does not block the caller.
FeatureLoader = Callable[[], VectorFeatures]

# The features are recomputed once the labels have been unchanged for the longer of these times.
# The second keeps a large scene from being read continuously.
_MIN_DEBOUNCE_SECONDS = 1.0
_DEBOUNCE_FRACTION = 0.25  # of the last preparation's duration


def load_no_features() -> VectorFeatures:
    """Return an empty set of features: the `FeatureLoader` of a scene without labels."""
    return VectorFeatures(geometries=[])


@dataclass(frozen=True, kw_only=True)
class _LabelsRequest:
    version: int
    load_labels: FeatureLoader


@dataclass(frozen=True, kw_only=True)
class _QueryPointRequest:
    request_id: int
    skipped_pixels: tuple[Pixel, ...]
    load_candidate_area: FeatureLoader | None


@dataclass(frozen=True, kw_only=True)
class _SpectraRequest:
    pixel: Pixel | None


@dataclass(frozen=True, kw_only=True)
class _RequestSnapshot:
    """The newest request of each kind, when `request_count` requests had been submitted."""

    request_count: int
    labels: _LabelsRequest
    viewport: Viewport | None
    query_point: _QueryPointRequest | None
    spectra: _SpectraRequest | None


@dataclass(frozen=True, kw_only=True)
class _PreparedClassifier:
    classifier: PreviewClassifier
    labels: VectorFeatures  # near which its feature extractors were fitted


class PreviewSession:
    """The preview of one scene. A request returns at once, and supersedes the last of its kind."""

    def __init__(
        self,
        source: RasterSource,
        scratch_directory: Path,
        emit_event: EventHandler,
        *,
        thread_count: int = 0,
        transform_factory: PointTransformFactory | None = None,
    ) -> None:
        """Create the threads, without starting them. Both will call `emit_event`."""
        self._source = source
        self._scratch_directory = scratch_directory
        self._emit_event = emit_event
        self._thread_count = thread_count
        self._transform_factory = transform_factory

        self._condition = threading.Condition()  # guards writes to the attributes below
        self._is_stopped = False
        self._is_foreground_busy = False
        self._request_count = 0
        self._labels_request = _LabelsRequest(version=0, load_labels=load_no_features)
        self._labels_change_time = 0.0
        self._viewport: Viewport | None = None
        self._query_point_request: _QueryPointRequest | None = None
        self._spectra_request: _SpectraRequest | None = None
        self._prepared: _PreparedClassifier | None = None  # until the foreground thread takes it

        self._foreground_thread = threading.Thread(
            target=self._run_foreground, name="bandfold-foreground", daemon=True
        )
        self._background_thread = threading.Thread(
            target=self._run_background, name="bandfold-background", daemon=True
        )

    def start(self) -> None:
        """Start the threads. If there are labels, call `set_labels` first."""
        self._foreground_thread.start()
        self._background_thread.start()

    @contextmanager
    def _submit_request(self) -> Iterator[None]:
        """Run the block under the lock, then wake both threads."""
        with self._condition:
            yield
            self._request_count += 1
            self._condition.notify_all()

    def set_labels(self, load_labels: FeatureLoader) -> int:
        """Request a refit on the result of `load_labels`, and return the labels' version."""
        with self._submit_request():
            version = self._labels_request.version + 1
            self._labels_request = _LabelsRequest(version=version, load_labels=cache(load_labels))
            self._labels_change_time = time.monotonic()
        return version

    def set_viewport(self, viewport: Viewport | None) -> None:
        """Request the tiles of `viewport`; None means that the scene is not visible."""
        with self._submit_request():
            self._viewport = viewport

    def request_query_point(
        self,
        request_id: int,
        skipped_pixels: Sequence[Pixel],
        load_candidate_area: FeatureLoader | None,
    ) -> None:
        """Request a `QueryPointSelected` event with `request_id`, for the newest labels."""
        with self._submit_request():
            self._query_point_request = _QueryPointRequest(
                request_id=request_id,
                skipped_pixels=tuple(skipped_pixels),
                load_candidate_area=load_candidate_area,
            )

    def request_spectra(self, pixel: Pixel | None) -> None:
        """Request a `SpectraComputed` event with the spectra of the classes and of `pixel`."""
        with self._submit_request():
            self._spectra_request = _SpectraRequest(pixel=pixel)

    def stop(self) -> None:
        """Request that the threads end and delete their scratch files."""
        with self._submit_request():
            self._is_stopped = True

    def join(self, timeout: float | None = None) -> bool:
        """Wait up to `timeout` seconds after `stop`, and return whether the threads have ended."""
        self._background_thread.join(timeout)  # it joins the foreground thread before it ends
        return not self._background_thread.is_alive()

    @contextmanager
    def _stop_on_exit(self) -> Iterator[None]:
        """Stop the session when the block ends, and emit any error as `PreviewFailed`."""
        try:
            yield
        except Cancelled:
            pass
        except BandfoldError as error:
            self._emit_event(PreviewFailed(message=str(error) or type(error).__name__))
        except Exception as error:  # this thread has no caller to propagate it to
            if not isinstance(error, OSError | ImportError):
                logging.getLogger("bandfold").exception("The preview failed.")
            cause = str(error) or type(error).__name__
            self._emit_event(PreviewFailed(message=f"The preview cannot be computed ({cause})."))
        finally:
            self.stop()

    # The background thread

    def _run_background(self) -> None:
        scene_files = ExitStack()
        with ExitStack() as exit_stack, self._stop_on_exit():
            exit_stack.callback(self._release_files, scene_files)
            from ..engine.executor import Workspace
            from ..engine.resources import process_resource_limits
            from .scene import PreviewScene

            feedback = CancellableFeedback(self._wait_for_foreground_idle, self._emit_progress)
            with process_resource_limits():
                scene = PreviewScene(
                    self._source,
                    Workspace(scratch_directory=self._scratch_directory, exit_stack=scene_files),
                    feedback,
                    thread_count=self._thread_count,
                    transform_factory=self._transform_factory,
                )
            self._emit_event(SceneOpened(geometry=scene.geometry))
            while not self._is_stopped:
                start_time = time.monotonic()
                labels = self._labels_request.load_labels()
                with process_resource_limits():
                    classifier = scene.prepare_classifier(labels, feedback)
                with self._submit_request():
                    self._discard_prepared_classifier()
                    self._prepared = _PreparedClassifier(classifier=classifier, labels=labels)
                del classifier  # so that its memory is freed when the foreground thread drops it
                self._emit_event(PreparationFinished())
                duration = time.monotonic() - start_time
                debounce_seconds = max(_MIN_DEBOUNCE_SECONDS, _DEBOUNCE_FRACTION * duration)
                self._wait_for_new_geometries(labels, debounce_seconds)

    def _emit_progress(self, fraction: float, phase: str) -> None:
        self._emit_event(PreparationProgressed(fraction=fraction, phase=phase))

    def _discard_prepared_classifier(self) -> None:
        if self._prepared is not None:
            self._prepared.classifier.exit_stack.close()
        self._prepared = None

    def _release_files(self, scene_files: ExitStack) -> None:
        self._foreground_thread.join()
        self._discard_prepared_classifier()
        scene_files.close()

    def _wait_for_foreground_idle(self) -> bool:
        """Block while the user waits for the foreground thread; return whether to cancel."""
        with self._condition:
            self._condition.wait_for(lambda: self._is_stopped or not self._is_foreground_busy)
        return self._is_stopped

    def _wait_for_new_geometries(
        self, prepared_labels: VectorFeatures, debounce_seconds: float
    ) -> None:
        """Block until the geometries differ from `prepared_labels` and have stopped changing."""
        while not self._is_stopped:
            request = self._labels_request
            remaining_seconds = self._labels_change_time + debounce_seconds - time.monotonic()
            is_debounced = remaining_seconds <= 0
            if is_debounced and not have_equal_geometries(request.load_labels(), prepared_labels):
                return
            with self._condition:
                if request is self._labels_request and not self._is_stopped:
                    self._condition.wait(None if is_debounced else remaining_seconds)

    # The foreground thread

    def _run_foreground(self) -> None:
        with self._condition:
            self._condition.wait_for(lambda: self._is_stopped or self._prepared is not None)
        if self._is_stopped:
            return
        from ..engine.resources import process_resource_limits

        with self._stop_on_exit(), closing(PreviewWorker(self._emit_event)) as worker:
            while not self._is_stopped:
                requests = self._receive_requests(worker)
                with process_resource_limits(), suppress(Cancelled):
                    self._process_requests(worker, requests)
                self._set_foreground_busy(is_busy=False)
                self._wait_for_request(requests.request_count)

    def _receive_requests(self, worker: PreviewWorker) -> _RequestSnapshot:
        """Return the pending requests, and pass any newly prepared classifier to `worker`."""
        with self._condition:
            requests = _RequestSnapshot(
                request_count=self._request_count,
                labels=self._labels_request,
                viewport=self._viewport,
                query_point=self._query_point_request,
                spectra=self._spectra_request,
            )
            prepared = self._prepared
            self._prepared = None
        if prepared is not None:
            worker.set_classifier(prepared.classifier, prepared.labels)
        return requests

    def _wait_for_request(self, received_count: int) -> None:
        with self._condition:
            self._condition.wait_for(lambda: self._request_count != received_count)

    def _set_foreground_busy(self, *, is_busy: bool) -> None:
        with self._condition:
            self._is_foreground_busy = is_busy
            self._condition.notify_all()

    def _process_requests(self, worker: PreviewWorker, requests: _RequestSnapshot) -> None:
        """Process `requests` by priority. A newer request cancels this; `worker` then resumes."""
        self._set_foreground_busy(is_busy=True)
        # New requests do not cancel the first fit, or rapid clicking would never render anything.
        refit_feedback = CancellableFeedback(lambda: self._is_stopped)
        worker.refit(requests.labels.version, requests.labels.load_labels(), refit_feedback)
        feedback = CancellableFeedback(lambda: self._request_count != requests.request_count)
        worker.render_cached_tiles(requests.viewport, feedback)
        if requests.query_point is not None:
            self._respond_with_query_point(worker.classifier, requests.query_point, feedback)
        if requests.spectra is not None:
            self._respond_with_spectra(worker.classifier, requests.spectra, feedback)
        self._set_foreground_busy(is_busy=False)
        worker.refine_preview(requests.viewport, feedback)

    def _respond_with_query_point(
        self,
        classifier: PreviewClassifier,
        request: _QueryPointRequest,
        feedback: CancellableFeedback,
    ) -> None:
        candidate_area = None
        if request.load_candidate_area is not None:
            candidate_area = request.load_candidate_area()
        query_point = classifier.select_query_point(
            feedback, skipped_pixels=request.skipped_pixels, candidate_area=candidate_area
        )
        with self._condition:
            if self._query_point_request is request:
                self._query_point_request = None
        self._emit_event(QueryPointSelected(request_id=request.request_id, query_point=query_point))

    def _respond_with_spectra(
        self, classifier: PreviewClassifier, request: _SpectraRequest, feedback: CancellableFeedback
    ) -> None:
        spectra = classifier.compute_spectra(request.pixel, feedback)
        with self._condition:
            if self._spectra_request is request:
                self._spectra_request = None
        self._emit_event(SpectraComputed(pixel=request.pixel, spectra=spectra))
