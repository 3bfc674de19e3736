"""The run record of a report."""

import pytest

from bandfold.core.parameters.inputs import RasterSource, Request
from bandfold.core.reporting.page import Page
from bandfold.core.reporting.run_record import render_report
from bandfold.core.tasks.classification.parameters import CLASSIFY

UNREPEATABLE_INPUTS_NOTE = "INPUT and MORE_SCENES came with"


def render_classification_report(source):
    request = Request(scene=source, more_scenes=[source])
    return render_report(Page(title="", summary=""), CLASSIFY, request, [], needs_project=False)


@pytest.mark.parametrize(
    "overrides",
    [
        {"crs": "x"},
        {"nodata_ranges": {1: [(0, 0)]}},
        {"ignored_nodata_bands": {1}},
        {"open_options": {"A": "B"}},
    ],
)
def test_report_lists_inputs_with_overrides_as_unrepeatable(overrides):
    html = render_classification_report(RasterSource(path="scene.tif", **overrides))
    assert UNREPEATABLE_INPUTS_NOTE in html


def test_report_omits_unrepeatable_note_without_overrides():
    html = render_classification_report(RasterSource(path="scene.tif"))
    assert UNREPEATABLE_INPUTS_NOTE not in html
