"""Inputs in another datum are reprojected with the project's datum transformation."""

from pathlib import Path

import numpy as np
import processing
import pytest
import rasterio
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsProcessingContext,
    QgsProject,
)
from rasterio import Affine

from helpers import (
    CRS,
    TRANSFORM,
    assert_allclose_scaled,
    create_rectangle,
    pixel_to_coordinates,
    read_raster,
    write_geojson,
    write_raster,
)
from processing_helpers import RecordingQgisFeedback

ED50 = "EPSG:23033"
# The default shift from ED50 to WGS 84 is (-87, -98, -121) m; this one differs by several pixels.
DATUM_SHIFT = (
    "+proj=pipeline +step +inv +proj=utm +zone=33 +ellps=intl +step +proj=cart +ellps=intl "
    "+step +proj=helmert +x=-87 +y=-138 +z=-91 +step +inv +proj=cart +ellps=WGS84 "
)
OPERATIONS_BY_PROJECT_CRS = {
    CRS: DATUM_SHIFT + "+step +proj=utm +zone=33 +ellps=WGS84",
    "EPSG:3857": DATUM_SHIFT + "+step +proj=webmerc +ellps=WGS84",
}


class CustomDatumProject:
    """A project with a custom coordinate operation from ED50 to `project_crs_id`."""

    def __init__(self, project_crs_id):
        scene_crs = QgsCoordinateReferenceSystem(CRS)
        ed50_crs = QgsCoordinateReferenceSystem(ED50)
        project_crs = QgsCoordinateReferenceSystem(project_crs_id)
        self.project = QgsProject()
        transform_context = self.project.transformContext()
        transform_context.addCoordinateOperation(
            ed50_crs, project_crs, OPERATIONS_BY_PROJECT_CRS[project_crs_id]
        )
        self.project.setTransformContext(transform_context)
        self.project.setCrs(project_crs)
        self.context = QgsProcessingContext()
        self.context.setProject(self.project)
        self.scene_to_project = QgsCoordinateTransform(scene_crs, project_crs, transform_context)
        self.project_to_ed50 = QgsCoordinateTransform(project_crs, ed50_crs, transform_context)

    def transform_to_ed50(self, point):
        return list(self.project_to_ed50.transform(self.scene_to_project.transform(*point)))

    def write_ed50_polygons(self, path, features):
        ed50_features = []
        for polygon, class_name in features:
            ring = [self.transform_to_ed50(point) for point in polygon["coordinates"][0]]
            ed50_features.append((polygon | {"coordinates": [ring]}, class_name))
        return write_geojson(path, ed50_features, ED50)

    def write_ed50_raster(self, path, values, column_offset=0):
        origin = self.transform_to_ed50(pixel_to_coordinates(0, column_offset))
        translation = Affine.translation(*np.subtract(origin, pixel_to_coordinates(0, 0)))
        return write_raster(path, values, crs=ED50, transform=translation * TRANSFORM)

    def classify_scene(self, **parameters):
        processing.run(
            "bandfold:reduceandclassify",
            parameters,
            feedback=RecordingQgisFeedback(),
            context=self.context,
        )


@pytest.mark.parametrize("project_crs_id", OPERATIONS_BY_PROJECT_CRS)
@pytest.mark.parametrize("parameter_name", ["TRAINING", "TRAINING_RASTER", "MORE_TRAINING"])
def test_training_and_mask_use_project_transform(farm, parameter_name, project_crs_id):
    project = CustomDatumProject(project_crs_id)
    polygons_path = project.write_ed50_polygons("t.geojson", farm.training_features)
    training_inputs = {
        "TRAINING": polygons_path,
        "TRAINING_RASTER": project.write_ed50_raster("t.tif", farm.training_labels),
        "MORE_TRAINING": [polygons_path],
    }
    project.classify_scene(
        INPUT=farm.scene_path,
        MASK=project.write_ed50_polygons("m.geojson", [(create_rectangle(0, 0, 48, 60), 1)]),
        CLASSES="c.tif",
        CONFIDENCE="confidence.tif",
        **{parameter_name: training_inputs[parameter_name]},
    )
    assert_allclose_scaled(read_raster("confidence.tif"), farm.confidence)


@pytest.mark.parametrize("is_ed50", [True, False], ids=["other datum", "same datum"])
def test_additional_scene_is_aligned_and_report_names_required_project(farm, is_ed50):
    project = CustomDatumProject(CRS)
    if is_ed50:
        additional_path = project.write_ed50_raster("b.tif", farm.cube, column_offset=60)
    else:
        transform = TRANSFORM * Affine.translation(60, 0)
        additional_path = write_raster("b.tif", farm.cube, transform=transform)
    project.classify_scene(
        INPUT=farm.scene_path,
        MORE_SCENES=[additional_path],
        TRAINING=farm.polygons_path,
        CLASSES="c.tif",
        REPORT="r.html",
    )
    with rasterio.open("c.tif") as mosaic:
        top, left = mosaic.index(*pixel_to_coordinates(0.5, 60.5))
    class_map = read_raster("c.tif")[top : top + 48, left : left + 60]
    assert np.mean(class_map == farm.ground_truth) > 0.99
    assert ("--project_path=" in Path("r.html").read_text("utf-8")) == is_ed50
