"""A button for each class, showing its shortcut key, colour, name and label count."""

from __future__ import annotations

import html
from collections.abc import Collection, Sequence

from qgis.PyQt.QtCore import QRectF, QSize, Qt, pyqtSignal
from qgis.PyQt.QtGui import QColor, QPainter, QPaintEvent, QPen
from qgis.PyQt.QtWidgets import (
    QAbstractButton,
    QFrame,
    QGridLayout,
    QScrollArea,
    QSizePolicy,
    QWidget,
)

from .shortcuts import CLASS_KEYS
from .state import LabelClass

_MAX_SINGLE_COLUMN_COUNT = 6
_SPACING_PIXELS = 3
_VERTICAL_PADDING_PIXELS = 10
_HIGHLIGHT_ALPHA = 90
_HOVER_ALPHA = 40
_LIGHT_LUMA_THRESHOLD = 0.55


def _select_text_colour(background: QColor) -> QColor:
    luma = 0.3 * background.redF() + 0.6 * background.greenF() + 0.1 * background.blueF()
    return QColor("black" if luma > _LIGHT_LUMA_THRESHOLD else "white")


class ClassButton(QAbstractButton):
    """A custom-painted button, since native ones cannot be coloured on Windows and macOS."""

    def __init__(self, shortcut_key: str) -> None:
        super().__init__()
        self.label_class = LabelClass(value="", name="", colour="#000000")
        self._shortcut_key = shortcut_key
        self._is_highlighted = False
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # the canvas keeps the keyboard focus
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setAttribute(Qt.WidgetAttribute.WA_Hover)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)

    def set_class(self, label_class: LabelClass, *, is_highlighted: bool) -> None:
        """Show `label_class`."""
        self.label_class = label_class
        self._is_highlighted = is_highlighted
        self.setAccessibleName(label_class.name)
        self.setToolTip(f"<p>{html.escape(label_class.name)}</p>")
        self.update()

    def sizeHint(self) -> QSize:
        return QSize(100, self.fontMetrics().height() + _VERTICAL_PADDING_PIXELS)

    def paintEvent(self, event: QPaintEvent) -> None:
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        frame = QRectF(self.rect()).adjusted(1, 1, -1, -1)
        swatch = QRectF(4, 4, self.height() - 8, self.height() - 8)
        self._paint_background(painter, frame)
        self._paint_swatch(painter, swatch)
        self._paint_texts(painter, frame.adjusted(swatch.width() + 8, 0, -5, 0))

    def _paint_background(self, painter: QPainter, frame: QRectF) -> None:
        palette = self.palette()
        tint = QColor(self.label_class.colour)
        if self._is_highlighted:
            painter.setPen(QPen(palette.text(), 2))
            tint.setAlpha(_HIGHLIGHT_ALPHA)
        else:
            painter.setPen(QPen(palette.mid(), 1))
            tint.setAlpha(_HOVER_ALPHA if self.underMouse() else 0)
        painter.setBrush(palette.base())
        painter.drawRoundedRect(frame, 4, 4)
        painter.fillRect(frame.adjusted(1, 1, -1, -1), tint)

    def _paint_swatch(self, painter: QPainter, swatch: QRectF) -> None:
        colour = QColor(self.label_class.colour)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(colour)
        painter.drawRoundedRect(swatch, 3, 3)
        painter.setPen(_select_text_colour(colour))
        painter.drawText(swatch, Qt.AlignmentFlag.AlignCenter, self._shortcut_key)

    def _paint_texts(self, painter: QPainter, area: QRectF) -> None:
        metrics = self.fontMetrics()
        count_text = f" {self.label_class.label_count:,}"
        name_width = int(area.width()) - metrics.horizontalAdvance(count_text)
        name = metrics.elidedText(self.label_class.name, Qt.TextElideMode.ElideMiddle, name_width)
        alignment = Qt.AlignmentFlag.AlignVCenter
        painter.setPen(self.palette().text().color())
        painter.drawText(area, alignment, name)
        painter.setOpacity(0.6)
        painter.drawText(area, alignment | Qt.AlignmentFlag.AlignRight, count_text)


class ClassButtonGrid(QScrollArea):
    """One or two columns of `ClassButton`s. The signals carry a class's index."""

    class_clicked = pyqtSignal(int)
    menu_requested = pyqtSignal(int)

    def __init__(self) -> None:
        super().__init__(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self.buttons: list[ClassButton] = []
        self.setWidget(QWidget())
        self._grid = QGridLayout(self.widget())
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(_SPACING_PIXELS)
        self._grid.setAlignment(Qt.AlignmentFlag.AlignTop)
        self._row_count = 0

    def sizeHint(self) -> QSize:
        row_height = self.fontMetrics().height() + _VERTICAL_PADDING_PIXELS + _SPACING_PIXELS
        return QSize(200, self._row_count * row_height)

    def minimumSizeHint(self) -> QSize:
        return QSize(200, min(self.sizeHint().height(), 60))

    def set_classes(
        self, classes: Sequence[LabelClass], highlighted_indices: Collection[int]
    ) -> None:
        """Show a button for each of `classes`, and highlight those at `highlighted_indices`."""
        if len(classes) != len(self.buttons):
            self._recreate_buttons(len(classes))
        for index, label_class in enumerate(classes):
            self.buttons[index].set_class(label_class, is_highlighted=index in highlighted_indices)

    def _recreate_buttons(self, class_count: int) -> None:
        for button in self.buttons:
            self._grid.removeWidget(button)
            button.hide()
            button.deleteLater()
        if class_count <= _MAX_SINGLE_COLUMN_COUNT:
            self._row_count = class_count
        else:
            self._row_count = (class_count + 1) // 2
        self.buttons = [self._create_button(index) for index in range(class_count)]
        for index, button in enumerate(self.buttons):
            column, row = divmod(index, self._row_count)
            self._grid.addWidget(button, row, column)
        self.updateGeometry()

    def _create_button(self, index: int) -> ClassButton:
        button = ClassButton(CLASS_KEYS[index] if index < len(CLASS_KEYS) else "")
        button.clicked.connect(lambda *_: self.class_clicked.emit(index))
        button.customContextMenuRequested.connect(lambda *_: self.menu_requested.emit(index))
        return button
