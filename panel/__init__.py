"""The labelling panel. It needs only Qt and QGIS, so it loads without the numerical libraries.

`controller.py` owns a `PanelState`, `state.py` derives a `ViewState` from it, and `view.py` sets
the widgets from that. All computation is in `core/preview`.
"""
