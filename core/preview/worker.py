"""The foreground thread's progress in refitting and rendering, which survives cancellation."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..parameters.inputs import VectorFeatures
from ..runtime.errors import BandfoldError, Cancelled
from .events import (
    ActiveTilesChanged,
    EventHandler,
    LabelWarningsChanged,
    PreviewConverged,
    TileRendered,
    ViewportRendered,
)
from .feedback import CancellableFeedback

if TYPE_CHECKING:
    from .classifier import PreviewClassifier
    from .feature_cache import PreviewTile
    from .geometry import Viewport

_FAST_FIT_SECONDS = 0.15  # on a small scene, a full fit this fast needs no draft before it


def have_equal_geometries(first: VectorFeatures, second: VectorFeatures) -> bool:
    """Return whether feature extractors that were fitted near `first` also hold for `second`."""
    if not first.geometries and not second.geometries:
        return True
    return first.geometries == second.geometries and first.crs == second.crs


class PreviewWorker:
    """The refitting and rendering of the newest classifier. Call `set_classifier` first."""

    classifier: PreviewClassifier

    def __init__(self, emit_event: EventHandler) -> None:
        self._emit_event = emit_event
        self._prepared_labels: VectorFeatures | None = None  # near which features were fitted
        self._fitted_labels: VectorFeatures | None = None  # on which the classifier was fitted
        self._labels_version = 0
        self._is_draft = False
        self._full_fit_seconds = float("inf")
        # False if the screen already shows these labels, classified on earlier features.
        self._has_new_labels = True
        self._rendered_tiles: set[PreviewTile] = set()  # with the current fit

    def close(self) -> None:
        """Delete the classifier's scratch files."""
        if self._prepared_labels is not None:
            self.classifier.exit_stack.close()

    def set_classifier(
        self, classifier: PreviewClassifier, prepared_labels: VectorFeatures
    ) -> None:
        """Switch to `classifier`, whose feature extractors were fitted near `prepared_labels`."""
        self.close()
        self.classifier = classifier
        self._prepared_labels = prepared_labels
        self._fitted_labels = None

    def refit(
        self, labels_version: int, labels: VectorFeatures, feedback: CancellableFeedback
    ) -> None:
        """Fit a draft if `labels` have changed, or the full classifier if that is as fast."""
        if labels == self._fitted_labels:
            self._labels_version = labels_version
            return
        self._has_new_labels = labels_version != self._labels_version
        self._labels_version = labels_version
        self._fitted_labels = labels
        self._rendered_tiles = set()
        self._is_draft = False
        with self._report_label_errors(feedback):
            self.classifier.set_labels(labels, feedback)
            self._is_draft = self.classifier.can_fit
        if not self._is_draft:
            return
        is_small_scene = self.classifier.feature_cache.overview_step == 1
        if is_small_scene and self._full_fit_seconds < _FAST_FIT_SECONDS:
            self._fit_full(feedback)
        else:
            self.classifier.fit_draft(feedback)

    @contextmanager
    def _report_label_errors(self, feedback: CancellableFeedback) -> Iterator[None]:
        """Turn an error in the labels into a warning, since the user is still editing them."""
        try:
            yield
        except Cancelled:
            raise
        except BandfoldError as error:
            self.classifier.discard_fit()
            feedback.warn(str(error))
        self._emit_event(LabelWarningsChanged(warnings=tuple(feedback.warnings)))

    def _fit_full(self, feedback: CancellableFeedback) -> None:
        start_time = time.monotonic()
        with self._report_label_errors(feedback):
            self.classifier.fit_full(feedback)
        self._rendered_tiles = set()
        self._is_draft = False
        self._full_fit_seconds = time.monotonic() - start_time

    def render_cached_tiles(
        self, viewport: Viewport | None, feedback: CancellableFeedback
    ) -> list[PreviewTile]:
        """Render the cached tiles of `viewport`, and return its uncached ones.

        If there are any, the overview is rendered as a substitute for them.
        """
        cache = self.classifier.feature_cache
        tiles = cache.set_viewport(viewport)
        active_tiles = [*tiles, *cache.overview_tiles] if self.classifier.is_fitted else []
        self._emit_event(ActiveTilesChanged(tiles=frozenset(active_tiles)))
        uncached_tiles = [tile for tile in tiles if not cache.is_cached(tile)]
        self._render_tiles([tile for tile in tiles if cache.is_cached(tile)], feedback)
        if uncached_tiles and viewport is not None:
            self._render_tiles(cache.select_overview_tiles(viewport), feedback)
        elif self.classifier.is_fitted:
            self._emit_event(ViewportRendered(labels_version=self._labels_version))
        return uncached_tiles

    def _render_tiles(self, tiles: Sequence[PreviewTile], feedback: CancellableFeedback) -> None:
        if self._is_draft and not self._has_new_labels:
            return  # a draft would replace a better image of the same labels
        stale_tiles = [tile for tile in tiles if tile not in self._rendered_tiles]
        for rendered_tile in self.classifier.render_tiles(stale_tiles, feedback):
            self._rendered_tiles.add(rendered_tile.tile)
            self._emit_event(
                TileRendered(labels_version=self._labels_version, rendered_tile=rendered_tile)
            )

    def refine_preview(self, viewport: Viewport | None, feedback: CancellableFeedback) -> None:
        """Do the slow steps: the full fit, the uncached tiles of `viewport`, then the overview."""
        if self._is_draft:
            self._fit_full(feedback)
        uncached_tiles = self.render_cached_tiles(viewport, feedback)
        if uncached_tiles:
            for tile in self.classifier.compute_tiles(uncached_tiles, feedback):
                self._render_tiles([tile], feedback)
            self._emit_event(ViewportRendered(labels_version=self._labels_version))
        overview_tiles = [] if viewport is None else self.classifier.feature_cache.overview_tiles
        self._render_tiles(overview_tiles, feedback)
        if self._fitted_labels is None or self._prepared_labels is None:
            return
        if have_equal_geometries(self._fitted_labels, self._prepared_labels):
            self._emit_event(PreviewConverged(labels_version=self._labels_version))
