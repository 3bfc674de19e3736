"""The plugin's ZIP: the rules of the QGIS plugin repository, and a run from the extracted files."""

import zipfile

import pytest

from bandfold import core
from tools import headless
from tools.make_zip import make_zip

from helpers import read_raster


@pytest.fixture(scope="module")
def zip_path(tmp_path_factory):
    return make_zip(tmp_path_factory.mktemp("zip"))


@pytest.fixture
def archive(zip_path):
    with zipfile.ZipFile(zip_path) as zip_file:
        yield zip_file


def test_zip_name_has_version(zip_path):
    assert zip_path.name == f"bandfold-{core.VERSION}.zip"


def test_zip_size_below_repository_limit(zip_path):
    assert zip_path.stat().st_size < 25_000_000


def test_zip_contains_required_files(archive):
    required_names = {"bandfold/LICENSE", "bandfold/metadata.txt", "bandfold/sample/CREDIT.txt"}
    assert required_names < set(archive.namelist())


def test_zip_excludes_hidden_and_compiled_files(archive):
    names = archive.namelist()
    assert not [name for name in names if "/." in name]
    assert not [name for name in names if name.endswith((".pyc", ".so", ".nbi"))]


@pytest.mark.parametrize("construct", [b"import pickle", b"exec(", b"eval(", b" assert "])
def test_zip_source_excludes_forbidden_construct(archive, construct):
    source_names = [name for name in archive.namelist() if name.endswith(".py")]
    assert not [name for name in source_names if construct in archive.read(name)]


def test_zip_extracted_plugin_classifies_sample(archive, tmp_path):
    archive.extractall("extracted")
    environment = headless.create_profile(tmp_path / "profile", tmp_path / "extracted" / "bandfold")
    headless.run_qgis_process(
        environment, "loadsample", SCENE="scene.tif", TRAINING="training.geojson"
    )
    headless.run_qgis_process(
        environment,
        "reduceandclassify",
        INPUT="scene.tif",
        TRAINING="training.geojson",
        CLASSES="classes.tif",
    )
    expected = core.reduce_and_classify("scene.tif", training="training.geojson")["classes"]
    assert (read_raster("classes.tif") == expected).all()
