"""Starts a headless QGIS in a temporary profile. Without QGIS, collection fails."""

import pytest
from qgis.core import QgsProject

from tools import headless

_QGIS = headless.start_qgis()
pytest.register_assert_rewrite("processing_helpers")


@pytest.fixture(autouse=True)
def empty_project():
    """Clear the QGIS project after each test."""
    yield
    QgsProject.instance().clear()
