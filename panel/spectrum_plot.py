"""The plot of a pixel's spectrum and the classes' mean spectra."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from qgis.PyQt.QtCore import QPointF, QRectF, QSize, Qt
from qgis.PyQt.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from qgis.PyQt.QtWidgets import QSizePolicy, QWidget

from ..algorithms.translation import tr
from .label_classes import to_class_key
from .state import LabelClass

if TYPE_CHECKING:
    from ..core.preview.spectra import PlotSpectra

_DIMMED_ALPHA = 110


@dataclass(frozen=True, kw_only=True)
class _Curve:
    values: list[float]
    pen: QPen


class SpectrumPlot(QWidget):
    """A line plot that is painted with Qt alone."""

    def __init__(self) -> None:
        super().__init__()
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.setMinimumHeight(70)
        self.setMaximumHeight(280)
        self.spectra: PlotSpectra | None = None
        self._classes: Sequence[LabelClass] = ()
        self._highlighted_indices: Collection[int] = ()

    def set_data(
        self,
        spectra: PlotSpectra | None,
        classes: Sequence[LabelClass],
        highlighted_indices: Collection[int],
    ) -> None:
        """Plot `spectra` in the colours of `classes`, emphasising `highlighted_indices`."""
        self.spectra = spectra
        self._classes = classes
        self._highlighted_indices = highlighted_indices
        self.update()

    def sizeHint(self) -> QSize:
        return QSize(280, 130)

    def _create_curves(self, spectra: PlotSpectra) -> list[_Curve]:
        """Return the curves in painting order: dimmed classes, other classes, then the pixel."""
        means = {to_class_key(value): mean for value, mean in spectra.class_means.items()}
        is_dimming = bool(self._highlighted_indices and spectra.pixel_spectrum)
        dimmed_curves = []
        curves = []
        for index, label_class in enumerate(self._classes):
            mean = means.get(to_class_key(label_class.value))
            if not mean:
                continue
            colour = QColor(label_class.colour)
            if is_dimming and index not in self._highlighted_indices:
                colour.setAlpha(_DIMMED_ALPHA)
                dimmed_curves.append(_Curve(values=mean, pen=QPen(colour, 1)))
            else:
                curves.append(_Curve(values=mean, pen=QPen(colour, 2)))
        if spectra.pixel_spectrum:
            pen = QPen(self.palette().text(), 1.2)
            curves.append(_Curve(values=spectra.pixel_spectrum, pen=pen))
        return dimmed_curves + curves

    def paintEvent(self, event: QPaintEvent) -> None:
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        palette = self.palette()
        frame = QRectF(self.rect()).adjusted(1, 1, -1, -1)
        painter.setPen(palette.mid().color())
        painter.setBrush(palette.base())
        painter.drawRoundedRect(frame, 4, 4)
        painter.setPen(palette.placeholderText().color())
        area = frame.adjusted(6, 4, -6, -2)
        curves = [] if self.spectra is None else self._create_curves(self.spectra)
        if self.spectra is None or not curves:
            placeholder = tr("The classes' spectra appear here")
            painter.drawText(area, Qt.AlignmentFlag.AlignCenter, placeholder)
            return
        self._paint_axis_labels(painter, area, self.spectra)
        curve_area = area.adjusted(0, 0, 0, -self.fontMetrics().height())
        _paint_curves(painter, curve_area, self.spectra, curves)

    def _paint_axis_labels(self, painter: QPainter, area: QRectF, spectra: PlotSpectra) -> None:
        flags = Qt.AlignmentFlag
        template = "{:,.0f} nm" if spectra.has_wavelengths else tr("band {:.0f}")
        first_label = template.format(min(spectra.band_positions))
        last_label = template.format(max(spectra.band_positions))
        painter.drawText(area, flags.AlignBottom | flags.AlignLeft, first_label)
        painter.drawText(area, flags.AlignBottom | flags.AlignRight, last_label)
        if spectra.pixel_spectrum:
            painter.setPen(self.palette().text().color())
            painter.drawText(area, flags.AlignBottom | flags.AlignHCenter, tr("— this pixel"))


def _paint_curves(
    painter: QPainter, area: QRectF, spectra: PlotSpectra, curves: Sequence[_Curve]
) -> None:
    x_min = min(spectra.band_positions)
    x_max = max(spectra.band_positions)
    y_min = min(min(curve.values) for curve in curves)
    y_max = max(max(curve.values) for curve in curves)
    x_scale = area.width() / (x_max - x_min or 1)
    y_scale = area.height() / (y_max - y_min or 1)
    for curve in curves:
        painter.setPen(curve.pen)
        points = [
            QPointF(area.left() + (x - x_min) * x_scale, area.bottom() - (y - y_min) * y_scale)
            for x, y in zip(spectra.band_positions, curve.values, strict=True)
        ]
        for band_range in spectra.contiguous_ranges:
            painter.drawPolyline(QPolygonF(points[band_range]))
