"""The events that a `PreviewSession` emits from its threads.

A `labels_version` is the number that `PreviewSession.set_labels` returned for those labels.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the panel imports this module, and must load without NumPy
    from .classifier import QueryPoint
    from .feature_cache import PreviewTile
    from .geometry import Pixel, SceneGeometry
    from .rendering import RenderedTile
    from .spectra import PlotSpectra


class PreviewEvent:
    """The base class of all events."""


EventHandler = Callable[[PreviewEvent], None]


@dataclass(frozen=True, kw_only=True)
class SceneOpened(PreviewEvent):
    """The scene is open, so map coordinates can be converted to pixels."""

    geometry: SceneGeometry


@dataclass(frozen=True, kw_only=True)
class PreparationProgressed(PreviewEvent):
    """The background thread has advanced in opening the scene or computing its features."""

    fraction: float
    phase: str


@dataclass(frozen=True, kw_only=True)
class PreparationFinished(PreviewEvent):
    """The background thread has computed the features."""


@dataclass(frozen=True, kw_only=True)
class ActiveTilesChanged(PreviewEvent):
    """Rendered tiles other than `tiles` are obsolete. It is empty while there is no classifier."""

    tiles: frozenset[PreviewTile]


@dataclass(frozen=True, kw_only=True)
class TileRendered(PreviewEvent):
    """One tile has been classified and coloured."""

    labels_version: int
    rendered_tile: RenderedTile


@dataclass(frozen=True, kw_only=True)
class ViewportRendered(PreviewEvent):
    """Every tile of the viewport has been rendered for `labels_version`."""

    labels_version: int


@dataclass(frozen=True, kw_only=True)
class QueryPointSelected(PreviewEvent):
    """The response to `request_query_point`. `query_point` is None if no candidate is left."""

    request_id: int
    query_point: QueryPoint | None


@dataclass(frozen=True, kw_only=True)
class SpectraComputed(PreviewEvent):
    """The response to `request_spectra` for `pixel`."""

    pixel: Pixel | None
    spectra: PlotSpectra


@dataclass(frozen=True, kw_only=True)
class LabelWarningsChanged(PreviewEvent):
    """The latest fit's warnings about labels that it could not use."""

    warnings: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class PreviewConverged(PreviewEvent):
    """The preview equals the map that Reduce and classify would make from `labels_version`."""

    labels_version: int


@dataclass(frozen=True, kw_only=True)
class PreviewFailed(PreviewEvent):
    """The session has stopped because of an error."""

    message: str
