"""Errors, cancellation and reruns must not corrupt inputs, previous outputs or other files."""

import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import processing
import pytest
import rasterio
import rasterio.shutil
from qgis.core import QgsProcessingException, QgsProject, QgsRasterLayer

from bandfold import core
from tools import headless

from helpers import (
    create_synthetic_scene,
    read_raster,
    snapshot_directory,
    write_geojson,
    write_raster,
)
from processing_helpers import (
    RecordingQgisFeedback,
    assert_algorithm_fails,
    compute_class_map,
    compute_features,
    run_algorithm,
)

OUTPUTS = {"CLASSES": "c.tif", "FEATURES": "f.tif", "REPORT": "r.html", "MODEL": "m.bandfold"}


class CancellingFeedback(RecordingQgisFeedback):
    """Cancels at the first phase whose name starts with `phase_prefix`."""

    def __init__(self, phase_prefix):
        super().__init__()
        self.phase_prefix = phase_prefix
        self.phases = []

    def setProgressText(self, text):
        self.phases.append(text)
        if text.startswith(self.phase_prefix):
            self.cancel()


def wait_for_partial_output(process):
    while not list(Path().glob("*.partial")):
        assert process.poll() is None


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"CLASSES": "scene.tif"}, "would overwrite the input scene.tif"),
        ({"CLASSES": "link.tif"}, "would overwrite the input"),
        ({"CLASSES": "scene.tif", "INPUT": "scene.vrt"}, "would overwrite the input"),
        ({"CLASSES": "new/c.tif", "FEATURES": "{cwd}/labels.tif"}, "FEATURES would overwrite"),
        ({"CLASSES": "c.tif", "FEATURES": "./c.tif"}, "the same file"),
        ({"CLASSES": "new/c.tif", "FEATURES": "scene.tif/f.tif"}, "FEATURES cannot be written"),
        ({"CLASSES": "directory.tif"}, "CLASSES cannot be written"),
        ({"CLASSES": "c.png"}, "must be a .tif file"),
        ({"CLASSES": "c.tif", "REPORT": "labels.dbf"}, "must be a .html file"),
    ],
)
def test_invalid_output_path_fails(farm, parameters, message):
    scene_path = write_raster("scene.tif", farm.cube)
    labels_path = write_raster("labels.tif", farm.training_labels)
    Path("link.tif").symlink_to(scene_path)
    Path("directory.tif").mkdir()
    rasterio.shutil.copy(scene_path, "scene.vrt", driver="VRT")
    inputs = {"INPUT": scene_path, "TRAINING_RASTER": labels_path}
    paths = {name: path.format(cwd=Path.cwd()) for name, path in parameters.items()}
    assert_algorithm_fails("reduceandclassify", message, **(inputs | paths))


@pytest.mark.parametrize("training_name", ["classes.geojson", "other.geojson"])
def test_style_file_of_other_layer_is_preserved(farm, training_name):
    Path("classes.qml").write_text("user style")
    training_path = write_geojson(training_name, farm.training_features)
    compute_class_map(farm.scene_path, TRAINING=training_path)
    assert Path("classes.qml").read_text() == "user style"


def test_output_with_style_file_conflict_loads_with_class_legend(farm):
    write_raster("site.img", farm.ground_truth, driver="HFA")
    QgsRasterLayer("site.img").saveNamedStyle("site.qml")
    parameters = {"INPUT": farm.scene_path, "CLASSES": os.path.abspath("site.tif"), "CLUSTERS": 3}
    log = RecordingQgisFeedback()
    processing.runAndLoadResults("bandfold:classify", parameters, feedback=log)
    (layer,) = QgsProject.instance().mapLayers().values()
    labels = [entry.label for entry in layer.renderer().classes()]
    assert labels == ["Cluster 1", "Cluster 2", "Cluster 3"]
    assert "site.qml belongs to another layer" in log.info_text


def test_rerun_replaces_style_statistics_and_overviews(farm):
    large_cube, _ = create_synthetic_scene(520, 20)
    compute_class_map(write_raster("large.tif", large_cube), CLUSTERS=7)
    Path("classes.tif.aux.xml").write_text(
        '<PAMDataset><Metadata><MDI key="STALE">1</MDI></Metadata></PAMDataset>'
    )
    assert Path("classes.tif.ovr").exists()
    compute_class_map(farm.scene_path, TRAINING=farm.polygons_path)
    with rasterio.open("classes.tif") as output:
        assert "STALE" not in output.tags()
        assert not output.overviews(1)
    layer = QgsRasterLayer("classes.tif")
    assert len(layer.renderer().classes()) == 4


@pytest.mark.parametrize(
    "phase",
    [
        "Opening",
        "Sampling",
        "Comparing",
        "Ordering",
        "Reading",
        "Training",
        "Computing the outputs",
        "Writing",
    ],
)
def test_cancellation_stops_in_current_phase_and_preserves_outputs(farm, phase):
    run_algorithm("reduceandclassify", INPUT=farm.scene_path, **OUTPUTS)
    snapshot = snapshot_directory()
    feedback = CancellingFeedback(phase)
    with pytest.raises(QgsProcessingException):
        run_algorithm(
            "reduceandclassify",
            feedback,
            INPUT=farm.scene_path,
            TRAINING=farm.polygons_path,
            **OUTPUTS,
        )
    assert snapshot_directory() == snapshot
    assert feedback.phases[-1].startswith(phase)


@pytest.mark.parametrize("deletion_phase", ["Comparing", "Computing the outputs"])
def test_input_deleted_during_run_preserves_output(farm, deletion_phase):
    class InputDeletingFeedback(core.Feedback):
        def progress(self, fraction, phase):
            if phase.startswith(deletion_phase):
                Path("scene.tif").unlink(missing_ok=True)

    compute_features(farm.scene_path)
    snapshot = snapshot_directory()
    scene_path = write_raster("scene.tif", farm.cube)
    with pytest.raises(core.BandfoldError, match=r"scene\.tif"):
        core.embed_bands(scene_path, features="features.tif", feedback=InputDeletingFeedback())
    assert snapshot_directory() == snapshot


@pytest.mark.parametrize("writable_fraction", [0.3, 0.999])
def test_full_disk_preserves_output(farm, writable_fraction):
    parameters = {"INPUT": farm.scene_path, "FEATURES": "features.tif"}
    headless.run_qgis_process(os.environ, "embedbands", **parameters)
    snapshot = snapshot_directory()
    max_bytes = int(writable_fraction * Path("features.tif").stat().st_size)

    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))

    command = headless.build_command("embedbands", **parameters)
    process = subprocess.run(command, preexec_fn=limit_file_size, capture_output=True, text=True)
    assert process.returncode == 1
    assert "free some disk space" in process.stderr
    assert "Traceback" not in process.stderr
    assert snapshot_directory() == snapshot


@pytest.mark.parametrize(
    "stop_signal", [signal.SIGINT, signal.SIGKILL], ids=lambda stop_signal: stop_signal.name
)
def test_signal_exits_nonzero_and_preserves_output(farm, pines, stop_signal):
    previous_features = compute_features(farm.scene_path)
    command = headless.build_command(
        "embedbands", INPUT=pines / "scene.tif", DISTANCE=1, FEATURES="features.tif"
    )
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        wait_for_partial_output(process)
        process.send_signal(stop_signal)
    assert process.returncode != 0
    assert (read_raster("features.tif") == previous_features).all()


def test_sigint_during_kernel_compilation_removes_partial_output(farm, tmp_path):
    command = headless.build_command("embedbands", INPUT=farm.scene_path, FEATURES="features.tif")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "empty")}
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        wait_for_partial_output(process)
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == 1
    assert not list(Path().glob("features*"))


@pytest.mark.parametrize("method", ["loadAlgorithms", "initAlgorithm", "checkParameterValues"])
def test_sigint_before_qgis_process_installs_handler_terminates(farm, tmp_path, method):
    Path("features.tif").write_text("previous output")
    Path("sitecustomize.py").write_text(
        "import signal, sys\n"
        "def raise_sigint(frame, event, argument):\n"
        f"    if frame.f_code.co_name == {method!r} and 'bandfold' in frame.f_code.co_filename:\n"
        "        sys.setprofile(None)\n"
        "        signal.raise_signal(signal.SIGINT)\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "sys.setprofile(raise_sigint)\n"
    )
    command = headless.build_command("embedbands", INPUT=farm.scene_path, FEATURES="features.tif")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    process = subprocess.run(command, env=environment, capture_output=True)
    assert process.returncode == -signal.SIGINT
    assert Path("features.tif").read_bytes() == b"previous output"


def test_plugin_reload_does_not_change_result(farm):
    script = f"""
import os, sys
import qgis.utils
qgis.utils.showException = lambda *args, **kwargs: sys.__excepthook__(*args[:3])
from qgis.core import QgsApplication
application = QgsApplication([], False, os.environ["QGIS_CUSTOM_CONFIG_PATH"])
application.initQgis()
sys.path.append(QgsApplication.pkgDataPath() + "/python/plugins")
import processing
processing.core.Processing.Processing.initialize()
qgis.utils.plugin_paths = [os.environ["QGIS_PLUGINPATH"]]
qgis.utils.updateAvailablePlugins()
for confidence_path in ("a.tif", "b.tif"):
    assert qgis.utils.loadPlugin("bandfold")
    assert qgis.utils.startPlugin("bandfold")
    outputs = dict(CLASSES="c.tif", CONFIDENCE=confidence_path, MODEL="m.bandfold")
    inputs = dict(INPUT={farm.scene_path!r}, TRAINING={farm.polygons_path!r})
    processing.run("bandfold:reduceandclassify", inputs | outputs)
    assert qgis.utils.unloadPlugin("bandfold")
    sys.modules["bandfold.core.parameters.choices"] = sys  # a stale module of an older release
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert (read_raster("a.tif") == read_raster("b.tif")).all()
