"""The disk space check before a scene is copied to a temporary file."""

import gzip
import shutil
from pathlib import Path

import pytest

from bandfold import core
from bandfold.core.io.products import scenes
from tools.stand_ins import SyntheticScene, write_enmap, write_neon

from helpers import snapshot_directory, write_envi


def write_gzipped_envi(cube):
    path = Path(write_envi("scene.bsq", cube, file_compression=1))
    path.write_bytes(gzip.compress(path.read_bytes()))
    return path


def write_zipped_product(cube):
    Path("product").mkdir()
    write_enmap(Path("product"), SyntheticScene(cube))
    return shutil.make_archive("product", "zip", "product")


def write_band_chunked_product(cube):
    return write_neon(Path(), SyntheticScene(cube))


@pytest.mark.parametrize(
    "write_scene", [write_gzipped_envi, write_zipped_product, write_band_chunked_product]
)
def test_copy_without_enough_disk_space_fails_before_writing(farm, monkeypatch, write_scene):
    monkeypatch.setattr(scenes, "_MAX_CHUNK_BYTES", 1000)
    scene_path = write_scene(farm.cube)
    expected = snapshot_directory()
    usage = shutil.disk_usage(".")._replace(free=farm.cube.nbytes - 1)
    monkeypatch.setattr(shutil, "disk_usage", lambda directory: usage)
    with pytest.raises(core.BandfoldError, match=r"must be copied .*out, and only 0 MB is free"):
        core.explore_bands(scene_path, table="out/bands.csv")
    assert snapshot_directory() == expected
