"""Vector outputs into a GeoPackage, which add or replace one layer and keep the other tables."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import processing
import pytest
from osgeo import gdal
from qgis.core import (
    QgsApplication,
    QgsProcessingOutputLayerDefinition,
    QgsProject,
    QgsRasterLayer,
    QgsRectangle,
    QgsVectorLayer,
    edit,
)

from bandfold import core

from helpers import read_raster, snapshot_directory, write_raster
from processing_helpers import assert_algorithm_fails, run_algorithm

POLYGONS_URI = "project.gpkg|layername=polygons"
SURVEY_URI = "project.gpkg|layername=survey"
CUSTOM_CRS_TEMPLATE = "+proj=tmerc +lon_0={} +x_0=500000 +ellps=GRS80 +units=m"


@pytest.fixture(autouse=True)
def project_geopackage(farm, change_to_temporary_directory):
    """Write map.tif, and project.gpkg with a raster, a vector layer and a non-spatial table."""
    write_raster("map.tif", farm.ground_truth)
    gdal.Translate("project.gpkg", "map.tif", creationOptions=["RASTER_TABLE=ortho"]).FlushCache()
    add_layer(farm.polygons_path, "survey")
    with closing(sqlite3.connect("project.gpkg")) as connection:
        connection.executescript(
            "CREATE TABLE notes (note TEXT); INSERT INTO notes VALUES ('keep')"
        )


def add_layer(source, name, **options):
    gdal.VectorTranslate(
        "project.gpkg", source, layerName=name, accessMode="update", **options
    ).FlushCache()


def run_query(statement, path="project.gpkg"):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(statement).fetchall()


def read_user_tables():
    return [run_query(f"SELECT * FROM {table}") for table in ("ortho", "survey", "notes")]


def format_destination(layer_name, path="project.gpkg"):
    """Return the destination string that QGIS's menu entry Save to GeoPackage produces."""
    return f"ogr:dbname='{Path(path).absolute()}' table=\"{layer_name}\" (geom)"


def label_first_point(uri):
    layer = QgsVectorLayer(uri)
    feature_id = next(layer.getFeatures()).id()
    with edit(layer):
        layer.changeAttributeValue(feature_id, layer.fields().indexOf("class"), "a")


def test_geopackage_output_keeps_other_tables(farm):
    expected = read_user_tables()
    result = run_algorithm("finishmap", INPUT="map.tif", POLYGONS="project.gpkg")
    assert result["POLYGONS"].endswith(POLYGONS_URI)
    assert read_user_tables() == expected
    assert np.array_equal(read_raster("GPKG:project.gpkg:ortho"), farm.ground_truth)
    assert QgsRasterLayer("GPKG:project.gpkg:ortho").isValid()
    assert run_query("PRAGMA integrity_check") == [("ok",)]
    assert run_query("PRAGMA foreign_key_check") == []


def test_geopackage_output_equals_standalone_layer():
    run_algorithm("finishmap", INPUT="map.tif", POLYGONS="project.gpkg")
    run_algorithm("finishmap", INPUT="map.tif", POLYGONS="standalone.gpkg")
    assert run_query("SELECT * FROM polygons") == run_query(
        "SELECT * FROM polygons", "standalone.gpkg"
    )
    assert QgsVectorLayer(POLYGONS_URI).crs().authid() == "EPSG:32633"


def test_geopackage_output_spatial_index_supports_queries_and_edits():
    run_algorithm("finishmap", INPUT="map.tif", POLYGONS="project.gpkg")
    layer = QgsVectorLayer(POLYGONS_URI)
    pixel_extent = QgsRectangle(400_010, 5_799_980, 400_020, 5_799_990)
    assert len(list(layer.getFeatures(pixel_extent))) == 1
    with edit(layer):
        layer.deleteFeature(1)
    assert run_query("SELECT count(*) FROM rtree_polygons_geom") == [(layer.featureCount(),)]


def test_geopackage_output_rerun_replaces_its_layer():
    core.finish_map("map.tif", polygons="project.gpkg")
    expected = read_user_tables()
    core.finish_map(write_raster("one.tif", np.ones((4, 4), "uint8")), polygons="project.gpkg")
    assert QgsVectorLayer(POLYGONS_URI).featureCount() == 1
    assert read_user_tables() == expected
    assert run_query("SELECT count(*) FROM layer_styles") == [(1,)]


def test_geopackage_output_into_raster_only_file(farm):
    gdal.Translate("ortho.gpkg", "map.tif").FlushCache()
    result = core.sample_points("map.tif", points="ortho.gpkg", count=100)
    assert QgsVectorLayer(result["points"]).featureCount() == 100
    assert np.array_equal(read_raster("ortho.gpkg"), farm.ground_truth)


@pytest.mark.parametrize("path", ["project.gpkg", "new.gpkg"])
@pytest.mark.parametrize("layer_name", ["land cover", "Wälder; DROP TABLE 'x'"])
def test_save_to_geopackage_loads_styled_layer(path, layer_name):
    destination = QgsProcessingOutputLayerDefinition(
        format_destination(layer_name, path), QgsProject.instance()
    )
    processing.runAndLoadResults(
        "bandfold:finishmap", {"INPUT": "map.tif", "POLYGONS": destination}
    )
    (layer,) = QgsProject.instance().mapLayers().values()
    assert layer.source().endswith(f"{path}|layername={layer_name}")
    assert len(layer.renderer().categories()) == 4
    assert len(QgsVectorLayer(layer.source()).renderer().categories()) == 4
    assert not list(Path().glob("*.qml"))


def test_vector_parameter_offers_save_to_geopackage():
    algorithm = QgsApplication.processingRegistry().createAlgorithmById("bandfold:finishmap")
    parameter = algorithm.parameterDefinition("POLYGONS")
    assert parameter.type() == "sink"
    assert parameter.supportsNonFileBasedOutput()


def test_geopackage_output_with_quote_in_layer_name():
    core.finish_map("map.tif", polygons='project.gpkg|layername=a "b"')
    assert run_query('SELECT count(*) FROM "a ""b"""')[0][0] > 4


def test_geopackage_output_custom_crs_gets_separate_srs_id(farm):
    add_layer(farm.polygons_path, "custom", dstSRS=CUSTOM_CRS_TEMPLATE.format(14.5))
    expected_crs = QgsVectorLayer("project.gpkg|layername=custom").crs().toProj()
    core.finish_map(
        write_raster("m.tif", farm.ground_truth, crs=CUSTOM_CRS_TEMPLATE.format(16.5)),
        polygons=POLYGONS_URI,
    )
    assert QgsVectorLayer("project.gpkg|layername=custom").crs().toProj() == expected_crs
    assert "lon_0=16.5" in QgsVectorLayer(POLYGONS_URI).crs().toProj()
    ((srs_id,),) = run_query("SELECT srs_id FROM gpkg_contents WHERE table_name = 'polygons'")
    ((geometry,),) = run_query("SELECT geom FROM polygons LIMIT 1")
    assert int.from_bytes(geometry[4:8], "little") == srs_id


def test_geopackage_output_keeps_pending_edits_of_other_layer():
    survey_layer = QgsVectorLayer(SURVEY_URI)
    survey_layer.startEditing()
    survey_layer.changeAttributeValue(1, 1, "edited")
    result = run_algorithm(
        "samplepoints", INPUT="map.tif", TRAINING=survey_layer, POINTS="project.gpkg", COUNT=90
    )
    assert survey_layer.commitChanges()
    assert QgsVectorLayer(result["POINTS"]).featureCount() == 90
    assert run_query("SELECT class FROM survey WHERE fid = 1") == [("edited",)]


@pytest.mark.parametrize("cancel_fraction", [0.3, 1])
def test_geopackage_output_cancel_changes_nothing(cancel_fraction):
    class CancellingFeedback(core.Feedback):
        fraction = 0

        def progress(self, fraction, phase):
            self.fraction = fraction

        def cancelled(self):
            return self.fraction >= cancel_fraction

    core.finish_map("map.tif", polygons="project.gpkg")
    expected = snapshot_directory()
    with pytest.raises(core.BandfoldError, match="Cancelled"):
        core.finish_map("map.tif", polygons="project.gpkg", feedback=CancellingFeedback())
    assert snapshot_directory() == expected


def test_geopackage_output_rolls_back_if_other_output_fails():
    class BlockingFeedback(core.Feedback):
        def progress(self, fraction, phase):
            Path("report.html").mkdir(exist_ok=True)

    core.finish_map("map.tif", polygons="project.gpkg")
    expected = Path("project.gpkg").read_bytes()
    with pytest.raises(core.BandfoldError, match="cannot be replaced"):
        core.finish_map(
            write_raster("one.tif", np.ones((4, 4), "uint8")),
            polygons="project.gpkg",
            report="report.html",
            feedback=BlockingFeedback(),
        )
    assert Path("project.gpkg").read_bytes() == expected


def test_geopackage_output_locked_file_keeps_existing_outputs():
    core.finish_map("map.tif", classes="finished.tif")
    expected = snapshot_directory()
    with closing(sqlite3.connect("project.gpkg")) as reader:
        reader.executescript("BEGIN; SELECT * FROM survey")
        with pytest.raises(core.BandfoldError, match="locked"):
            core.finish_map(
                "map.tif", min_area=20_000, classes="finished.tif", polygons=POLYGONS_URI
            )
    assert snapshot_directory() == expected


def test_default_layer_name_never_replaces_user_layer(farm):
    add_layer(farm.polygons_path, "Polygons")
    assert_algorithm_fails(
        "finishmap", "Bandfold did not write", INPUT="map.tif", POLYGONS="project.gpkg"
    )


def test_explicit_layer_name_replaces_user_layer():
    core.finish_map("map.tif", polygons=SURVEY_URI)
    assert "area_m2" in QgsVectorLayer(SURVEY_URI).fields().names()


@pytest.mark.parametrize("layer_name", ["ortho", "notes", "gpkg_contents", "layer_styles"])
def test_vector_output_never_replaces_non_vector_table(layer_name):
    assert_algorithm_fails(
        "finishmap", layer_name, INPUT="map.tif", POLYGONS=format_destination(layer_name)
    )


def test_vector_output_never_replaces_input_layer(farm):
    assert_algorithm_fails(
        "classify",
        "would overwrite the input",
        INPUT=farm.scene_path,
        TRAINING=SURVEY_URI,
        CLASSES="classes.tif",
        PLACES=format_destination("Survey"),
    )


@pytest.mark.parametrize(
    ("algorithm", "output_name"), [("samplepoints", "POINTS"), ("finishmap", "POLYGONS")]
)
@pytest.mark.parametrize("uri", ["project.gpkg|layername=points", "points.geojson"])
def test_vector_output_onto_labelled_points_fails(uri, algorithm, output_name):
    core.sample_points("map.tif", points=uri)
    label_first_point(uri)
    assert_algorithm_fails(algorithm, "has answers", INPUT="map.tif", **{output_name: uri})


def test_geopackage_output_keeps_labelled_points_in_same_file():
    core.sample_points("map.tif", points="points.gpkg")
    label_first_point("points.gpkg")
    expected = run_query("SELECT * FROM points", "points.gpkg")
    core.finish_map("map.tif", polygons="points.gpkg")
    assert run_query("SELECT * FROM points", "points.gpkg") == expected


@pytest.mark.parametrize(
    ("destination", "cause"),
    [
        ("postgres://dbname='x' table=\"y\" (geom)", "GeoPackage or GeoJSON"),
        ("map.geojson|layername=a", "Only a GeoPackage"),
    ],
)
def test_unsupported_vector_destination_fails(destination, cause):
    assert_algorithm_fails("finishmap", cause, INPUT="map.tif", POLYGONS=destination)
