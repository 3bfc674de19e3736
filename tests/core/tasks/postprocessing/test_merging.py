"""Class merging in `tasks.postprocessing.merging`: MERGE tables, and accuracy after merging."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import rasterio

from bandfold import core

from helpers import (
    RecordingFeedback,
    create_rectangle,
    pixel_to_coordinates,
    read_csv_rows,
    read_raster,
    write_geojson,
    write_raster,
)

CLASS_NAMES = ("Oak", "Beech", "Wheat, winter", "Maïs", "Water")
DETAILED_MAP = np.arange(1, 6, dtype="u1").repeat(4)[:, None].repeat(20, axis=1)
NAME_TABLE = 'Oak,Forest\nBeech,Forest\n"Wheat, winter",Crops\nMaïs,Crops\n'
VALUE_TABLE = "1,Forest\n2,Forest\n3,Crops\n4,Crops\n"
RECODING_TABLE = "1,1\n2,1\n3,2\n4,2\n5,3\n"


def write_named_map(class_map=DETAILED_MAP, class_names=CLASS_NAMES):
    legend = [[value, name, "#123456"] for value, name in enumerate(class_names, 1)]
    return write_raster("map.tif", class_map, {None: {"BANDFOLD_CLASSES": json.dumps(legend)}})


def write_merge_table(content):
    Path("t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return "t.csv"


def merge_classes(table, *, feedback=None, map_path=None):
    """Return the merged (value, name) of each class of DETAILED_MAP."""
    core.finish_map(
        map_path or write_named_map(),
        merge=write_merge_table(table),
        classes="merged.tif",
        feedback=feedback,
    )
    with rasterio.open("merged.tif") as dataset:
        legend = json.loads(dataset.tags()["BANDFOLD_CLASSES"])
    names_by_value = {value: name for value, name, _ in legend}
    return [(value, names_by_value[value]) for value in read_raster("merged.tif")[::4, 0].tolist()]


@pytest.mark.parametrize(
    "table",
    [
        NAME_TABLE,
        f"class,parent\n{NAME_TABLE}",
        NAME_TABLE.replace('"', ""),
        f"Classe,Agrégat\n{NAME_TABLE}Classe,Agrégat\nWater,\n",
        "\ufeffsep=;\r\nMy classes;\r\n;\r\nvon;nach\r\nOak;Forest\r\nBeech;Forest\r\n"
        "Wheat, winter;Crops\r\nMaïs;Crops",
        " oak \tForest\nBEECH\tforest\nWheat,\u00a0winter\tCrops\nMai\u0308s\tCrops\n5\tWater\n",
        "1,Forest\n2.0,Forest\n3.00E+00,Crops\n4,Crops\n",
        ",1,Forest,\n,2,Forest,\n,3,Crops,\n,4,Crops,\n",
        "value,class,area,Parent class\n1,Oak,8,Forest\n2,Beech,8,Forest\n"
        '3,"Wheat, winter",8,Crops\n4,Maïs,8,Crops\n5,Water,8,\n',
        "parent,name\nForest,1\nForest,2\nCrops,3\nCrops,4\n",
        "Broadleaf,Forest\nOak,Broadleaf\nBeech,Oak\n3,Crops,a remark\n4,Crops\n",
    ],
)
def test_merge_accepts_table_variants(table):
    log = RecordingFeedback()
    actual = merge_classes(table, feedback=log)
    assert actual == [(2, "Forest"), (2, "Forest"), (1, "Crops"), (1, "Crops"), (5, "Water")]
    assert "Check" not in log.text


def test_merge_into_existing_class_keeps_its_value_and_name():
    actual = merge_classes("Oak,beech\n4,5\n")
    assert actual == [(2, "Beech"), (2, "Beech"), (3, "Wheat, winter"), (5, "Water"), (5, "Water")]


def test_recoding_unnamed_map_gives_numbered_names():
    log = RecordingFeedback()
    map_path = write_raster("unnamed.tif", DETAILED_MAP)
    actual = merge_classes(RECODING_TABLE, feedback=log, map_path=map_path)
    assert actual == [(value, f"Class {value}") for value in (1, 1, 2, 2, 3)]
    assert "applies once" not in log.text


def test_recoding_named_map_joins_names():
    log = RecordingFeedback()
    actual = merge_classes(RECODING_TABLE, feedback=log)
    assert actual[0] == (1, "Oak + Beech")
    assert actual[4] == (3, "Water")
    assert "applies once" not in log.text


def test_recoding_is_not_transitive():
    log = RecordingFeedback()
    actual = merge_classes("3,2\n2,1\n", feedback=log)
    assert [value for value, _ in actual] == [1, 1, 2, 4, 5]
    assert "applies once" in log.warning_text


def test_merge_misspelled_class_warns():
    log = RecordingFeedback()
    assert merge_classes("Oak,Forest\nBeach,Forest\n", feedback=log)[1] == (2, "Beech")
    assert "lists Beach, which no class is called, and leaves out Beech" in log.warning_text


def test_merge_similar_parent_names_warn():
    log = RecordingFeedback()
    merge_classes("Oak,Forest\nBeech,Forest.\n", feedback=log)
    assert "'Forest.' and 'Forest' are two parents" in log.warning_text


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("Oak,Beech\nBeech,Trees\nTrees,Oak\n", "each other's parents: Oak; Beech; Trees"),
        (
            "Oak,Forest\n\noak,Park\n",
            "line 1 maps 'Oak' to 'Forest', but line 3 maps it to 'Park'",
        ),
        ("Oak,Forest\n1,Park\n", "line 2 maps it to 'Park'"),
        ("Forest,Oak\n", "swap its columns"),
        ("Pine,Forest\n", "names none of the classes, which are Oak; Beech"),
        ("Forest,Oak\nForest,Beech\n", "put a class in the first column"),
        ("1,Oak,Forest\n2,Beech,Forest\n", "calls the right columns 'class' and 'parent'"),
        ("Oak\nBeech\n", "no line with a class and its parent"),
        ("", "no line with a class and its parent"),
        ("1;2.000\n", "Line 1 of t.csv has '2.000'"),
        ("Oak,Forest\nBeech,#N/A\n", "Line 2 of t.csv has '#N/A'"),
        ("Oak,99999999999\n", "too large"),
        (NAME_TABLE.encode("cp1252"), "save it as CSV in UTF-8"),
        (b"Oak,Forest\n" * 100_000, "over 1 MB"),
    ],
    ids=range(14),
)
def test_merge_invalid_table_raises_without_output(table, message):
    with pytest.raises(core.BandfoldError, match=message):
        merge_classes(table)
    assert not Path("merged.tif").exists()


# The mapped oak is beech, and the mapped maize is water: the accuracy is 0.6, or 0.8 after merging.
REFERENCE_MAP = np.array([0, 2, 2, 3, 5, 5], "u1")[DETAILED_MAP]
REFERENCE_LABELS = {
    "names": ["Beech", "Beech", "Wheat, winter", "Water", "Water"],
    "codes": [2, 2, 3, 5, 5],
    "parents": ["Forest", "forest", "Crops", "Water", "Water"],
    "both levels": ["Forest", "2", "Wheat, winter", "Water", "5"],
    "new codes": [1, 1, 2, 3, 3],
}
MERGE_TABLES = {"names": NAME_TABLE, "values": VALUE_TABLE, "recoding": RECODING_TABLE}


def write_reference_polygons(labels):
    """Write one polygon for each class of DETAILED_MAP, with its entry of `labels`."""
    features = [
        (create_rectangle(4 * index, 0, 4, 20), label) for index, label in enumerate(labels)
    ]
    return write_geojson("reference.geojson", features)


def write_reference(kind):
    if kind == "raster":
        return write_raster("reference.tif", REFERENCE_MAP)
    return write_reference_polygons(REFERENCE_LABELS[kind])


@pytest.mark.parametrize(
    ("map_kind", "table_kind", "reference_kind"),
    [
        *product(
            ["detailed"],
            ["names", "values"],
            ["names", "codes", "raster", "parents", "both levels"],
        ),
        *product(["detailed"], ["recoding"], ["names", "raster", "new codes"]),
        *product(["merged"], ["names"], ["names", "parents"]),
        *product(["merged"], ["values"], ["codes", "raster", "parents"]),
        *product(["merged"], ["recoding"], ["codes", "new codes"]),
    ],
)
def test_assess_accuracy_merge_accepts_detailed_or_merged_inputs(
    map_kind, table_kind, reference_kind
):
    map_path = write_named_map()
    table_path = write_merge_table(MERGE_TABLES[table_kind])
    if map_kind == "merged":
        map_path = core.finish_map(map_path, merge=table_path, classes="merged.tif")["classes"]
    result = core.assess_accuracy(
        map_path, reference=write_reference(reference_kind), merge=table_path, table="areas.csv"
    )
    assert result["accuracy"] == pytest.approx(0.8)
    areas = [float(row["mapped_area_ha"]) for row in read_csv_rows("areas.csv")]
    assert sorted(areas) == [0.8, 1.6, 1.6]


def test_assess_accuracy_merge_distinguishes_unmapped_code_from_new_parent():
    result = core.assess_accuracy(
        write_raster("map.tif", np.maximum(DETAILED_MAP, 2)),
        reference=write_reference_polygons([1, 2, 3, 4, 5]),
        merge=write_merge_table("2,Forest\n3,Forest\n"),
    )
    assert result["accuracy"] == pytest.approx(0.8)


def write_stratified_sample(*, has_design_fields):
    """Write 10 points in each of the rows 5, 85 and 95."""
    features = []
    for row, class_name, weight in ((5, "Oak", 400), (85, "Water", 50), (95, "Water", 50)):
        properties = {"class": class_name}
        if has_design_fields:
            properties |= {"stratum": row, "weight": weight, "drawn": 10}
        for column in range(0, 40, 4):
            coordinates = pixel_to_coordinates(row + 0.5, column + 0.5)
            geometry = {"type": "Point", "coordinates": coordinates}
            features.append({"type": "Feature", "geometry": geometry, "properties": properties})
    crs = {"type": "name", "properties": {"name": "EPSG:32633"}}
    collection = {"type": "FeatureCollection", "crs": crs, "features": features}
    Path("points.geojson").write_text(json.dumps(collection))
    return "points.geojson"


@pytest.mark.parametrize("has_design_fields", [True, False])
def test_assess_accuracy_merge_preserves_strata(has_design_fields):
    """Oak has 8 times the area of beech, which is misclassified, but the same sample size."""
    class_map = np.repeat([1, 2, 3], [80, 10, 10])[:, None].repeat(50, axis=1).astype("u1")
    result = core.assess_accuracy(
        write_named_map(class_map, ("Oak", "Beech", "Water")),
        reference=write_stratified_sample(has_design_fields=has_design_fields),
        merge=write_merge_table("Oak,Forest\nBeech,Forest\n"),
        sampling="random",
        table="areas.csv",
    )
    assert result["accuracy"] == pytest.approx(0.9)  # pooling the two strata would give 0.55
    areas = {row["class"]: float(row["estimated_area_ha"]) for row in read_csv_rows("areas.csv")}
    assert areas == pytest.approx({"Forest": 40, "Water": 10})


def test_merge_accepts_exported_table_with_formula_like_names(farm):
    new_names = {"forest": "+tall", "grass": "-short", "soil": "=bare;@dry", "water": "@open"}
    features = [(geometry, new_names[name]) for geometry, name in farm.training_features]
    training_path = write_geojson("training.geojson", features)
    core.classify(farm.scene_path, training=training_path, classes="map.tif", table="table.csv")
    header, *rows = Path("table.csv").read_text("utf-8").splitlines()
    Path("merge.csv").write_text("\n".join([f"{header},parent", *(f"{row},All" for row in rows)]))
    assert len(np.unique(core.finish_map("map.tif", merge="merge.csv")["classes"])) == 1
