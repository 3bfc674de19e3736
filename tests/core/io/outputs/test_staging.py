"""Output staging: a run replaces all of its outputs or none, and no other file."""

import os
import shutil
from pathlib import Path

import pytest

from bandfold import core

from helpers import snapshot_directory, write_raster

OUTPUT_PATHS = {"classes": "c.tif", "features": "f.tif", "table": "t.csv"}
OTHER_LAYER_STYLE = "<qgis><rasterrenderer/></qgis>"


@pytest.mark.parametrize("error", [PermissionError(13, "Permission denied"), KeyboardInterrupt()])
@pytest.mark.parametrize("failing_name", ["c.tif", "t.csv", "f.qml", "c.tif.aux.xml"])
def test_failed_rename_restores_previous_outputs(farm, monkeypatch, failing_name, error):
    core.reduce_and_classify(farm.scene_path, clusters=3, **OUTPUT_PATHS)
    Path("c.tif.ovr").write_text("the user's overviews")
    expected = snapshot_directory()
    original_replace = Path.replace

    def replace_or_raise(source, target):
        if source.suffix == ".partial" and target.name == failing_name:
            raise error
        return original_replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_or_raise)
    with pytest.raises((core.BandfoldError, KeyboardInterrupt)) as error_info:
        core.reduce_and_classify(
            farm.scene_path, training=farm.labels_path, confidence="k.tif", **OUTPUT_PATHS
        )
    assert snapshot_directory() == expected
    assert "disk space" not in str(error_info.value)


@pytest.fixture(params=["site.img", "site.vrt", "site"])
def other_layer_path(request, farm):
    """A raster that shares the style file name site.qml with the output site.tif."""
    return Path(write_raster(request.param, farm.ground_truth))


@pytest.mark.usefixtures("other_layer_path")
def test_rerun_preserves_style_of_layer_with_same_stem(farm):
    Path("site.qml").write_text(OTHER_LAYER_STYLE)
    for cluster_count in (2, 3):
        core.classify(farm.scene_path, clusters=cluster_count, classes="site.tif")
        assert Path("site.qml").read_text() == OTHER_LAYER_STYLE
        assert Path("site.tif.qml").read_text().count("<paletteEntry") == cluster_count


def test_style_uses_stem_only_after_other_layer_is_deleted(farm, other_layer_path):
    core.classify(farm.scene_path, classes="site.tif")
    assert not Path("site.qml").exists()
    assert Path("site.tif.qml").exists()

    other_layer_path.unlink()
    core.classify(farm.scene_path, classes="site.tif")
    assert Path("site.qml").exists()
    assert not Path("site.tif.qml").exists()


@pytest.mark.skipif(os.name == "nt", reason="Windows has no /dev/full")
@pytest.mark.parametrize(
    ("output_name", "suffix"), [("table", "csv"), ("model", "bandfold"), ("confidence", "tif")]
)
def test_disk_full_error_names_affected_directory(farm, output_name, suffix):
    class DiskFullFeedback(core.Feedback):
        """Redirects the staged files in the directory "second" to /dev/full."""

        def progress(self, fraction, phase):
            for staged_path in Path("second").glob("*.partial"):
                if not staged_path.is_symlink() and phase.startswith("Training"):
                    staged_path.unlink()
                    staged_path.symlink_to("/dev/full")

    with pytest.raises(core.BandfoldError, match=r"second failed .*free some disk space"):
        core.classify(
            farm.scene_path,
            training=farm.labels_path,
            classes="first/c.tif",
            feedback=DiskFullFeedback(),
            **{output_name: f"second/x.{suffix}"},
        )
    assert not os.listdir()


def test_deleted_output_directory_is_not_reported_as_disk_full(farm):
    class DeletingFeedback(core.Feedback):
        def progress(self, fraction, phase):
            shutil.rmtree("second", ignore_errors=True)

    with pytest.raises(core.BandfoldError, match=r"second failed .*check the drive"):
        core.classify(
            farm.scene_path,
            classes="first/c.tif",
            table="second/t.csv",
            feedback=DeletingFeedback(),
        )
