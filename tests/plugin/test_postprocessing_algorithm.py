"""Post-processing in QGIS: the `finishmap` algorithm, and MERGE in `assessaccuracy`."""

from pathlib import Path

import numpy as np
import pytest
from qgis.core import (
    QgsFeature,
    QgsFeatureRequest,
    QgsGeometry,
    QgsPalettedRasterRenderer,
    QgsRasterLayer,
    QgsRasterRange,
    QgsRectangle,
    QgsVectorLayer,
    edit,
)
from qgis.PyQt.QtGui import QColor

from helpers import read_raster, write_raster
from processing_helpers import assert_algorithm_fails, run_algorithm

EXPECTED_LEGEND = [("Forest", "#008000"), ('Lake "A"', "#0000ff")]


@pytest.fixture
def postprocessed_outputs(farm):
    """Post-process a layer with a custom legend and NoData into classes.tif and polygons.gpkg."""
    classes = farm.ground_truth.copy()
    classes[5, 5] = 3
    layer = QgsRasterLayer(write_raster("map.tif", classes))
    legend = [
        QgsPalettedRasterRenderer.Class(1, QColor("#008000"), "Oak"),
        QgsPalettedRasterRenderer.Class(2, QColor("#00c000"), "Beech"),
        QgsPalettedRasterRenderer.Class(3, QColor("#0000ff"), 'Lake "A"'),
    ]
    layer.setRenderer(QgsPalettedRasterRenderer(layer.dataProvider(), 1, legend))
    layer.dataProvider().setUserNoDataValue(1, [QgsRasterRange(4, 4)])
    Path("merge.csv").write_text("Oak;Forest\nBeech;Forest\n")
    return run_algorithm(
        "finishmap",
        INPUT=layer,
        MERGE="merge.csv",
        MIN_AREA=200,
        CLASSES="classes.tif",
        POLYGONS="polygons.gpkg",
    )


@pytest.fixture
def assessment_parameters(farm):
    Path("merge.csv").write_text("2,1\n")
    return {
        "INPUT": write_raster("map.tif", farm.ground_truth),
        "MERGE": "merge.csv",
        "REPORT": "report.html",
        "REFERENCE_RASTER": farm.labels_path,
    }


def test_finish_map_uses_layer_legend_and_nodata(farm, postprocessed_outputs):
    expected = np.array([0, 1, 1, 3, 0])[farm.ground_truth]
    np.testing.assert_array_equal(read_raster("classes.tif"), expected)


def test_finish_map_outputs_keep_layer_colours(postprocessed_outputs):
    raster_layer = QgsRasterLayer("classes.tif")
    entries = raster_layer.renderer().classes()
    assert [(entry.label, entry.color.name()) for entry in entries] == EXPECTED_LEGEND

    polygon_layer = QgsVectorLayer("polygons.gpkg")
    categories = polygon_layer.renderer().categories()
    actual = [(category.value(), category.symbol().color().name()) for category in categories]
    assert actual == EXPECTED_LEGEND


def test_finish_map_polygons_match_raster_geometry(postprocessed_outputs):
    raster_layer = QgsRasterLayer("classes.tif")
    polygon_layer = QgsVectorLayer("polygons.gpkg")
    assert polygon_layer.crs() == raster_layer.crs()
    assert polygon_layer.extent() == raster_layer.extent()
    for feature in polygon_layer.getFeatures():
        assert feature.geometry().isGeosValid()
        assert feature["area_m2"] == feature.geometry().area()
        assert feature["area_m2"] == 100 * feature["pixels"]


def test_finish_map_polygon_edits_update_count_and_spatial_index(postprocessed_outputs):
    layer = QgsVectorLayer("polygons.gpkg")
    initial_count = layer.featureCount()
    distant_extent = QgsRectangle(0, 0, 5, 5)
    with edit(layer):
        feature = QgsFeature(layer.fields())
        feature.setGeometry(QgsGeometry.fromRect(distant_extent))
        layer.addFeature(feature)
        layer.deleteFeatures([1, 2])
    assert layer.featureCount() == initial_count - 1
    assert len(list(layer.getFeatures(QgsFeatureRequest(distant_extent)))) == 1


def test_assess_accuracy_output_onto_merge_table_fails(assessment_parameters):
    assert_algorithm_fails(
        "assessaccuracy",
        "would overwrite the input merge.csv",
        TABLE="merge.csv",
        **assessment_parameters,
    )


def test_assess_accuracy_report_records_merge_table_path(assessment_parameters):
    run_algorithm("assessaccuracy", **assessment_parameters)
    assert f"MERGE={Path('merge.csv').absolute()}" in Path("report.html").read_text("utf-8")
