"""The `bandfold` command in `core.cli`."""

import os
import shutil
import signal
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from bandfold import core
from bandfold.core.cli import COMMANDS, main
from bandfold.core.tasks.registry import TASKS
from tools import ROOT

from helpers import (
    CLASS_NAMES,
    create_rectangle,
    read_raster,
    write_geojson,
    write_raster,
)

COMMAND = [sys.executable, "-m", "bandfold.core.cli"]


def assert_command_prints(capsys, arguments, expected):
    """Assert exit code 0, and that stdout contains `expected` and no raster as an array."""
    assert main(arguments) == 0
    stdout = capsys.readouterr().out
    assert expected in stdout
    assert "[[" not in stdout


def test_apply_reproduces_map_without_its_mask(farm, capsys):
    mask_path = write_geojson("mask.geojson", [(create_rectangle(0, 0, 48, 48), "")])
    arguments = ["map", farm.scene_path, "--mask", mask_path]
    arguments += ["--training", farm.polygons_path, "--class-field", "class"]
    arguments += ["--distance", "hausdorff", "--no-denoise", "--bands", "1,5,9,20"]
    arguments += ["--classes", "a.tif", "--model", "m.bandfold"]
    assert_command_prints(capsys, arguments, "accuracy: 0.9")
    assert main(["apply", farm.scene_path, "--model", "m.bandfold", "--classes", "b.tif"]) == 0
    masked_map = read_raster("a.tif")
    applied_map = read_raster("b.tif")
    np.testing.assert_array_equal(applied_map[:, :48], masked_map[:, :48])
    assert not masked_map[:, 48:].any()
    assert np.mean(applied_map == farm.ground_truth) > 0.99


def test_main_missing_scene_returns_1(capsys):
    assert main(["map", "nowhere.tif", "--classes", "c.tif"]) == 1
    assert "cannot be read" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("map", ["--classes", "c.tif", "--distance", "far"], "one of principal-leveling"),
        ("map", ["--classes", "c.tif", "--training", "broken.geojson"], "as a vector file"),
        ("apply", ["--model", "m.bandfold"], "No output"),
    ],
    ids=["unknown choice", "malformed training", "no output"],
)
def test_main_invalid_options_return_1(farm, capsys, command, options, message):
    Path("broken.geojson").write_text("{")
    assert main([command, farm.scene_path, *options]) == 1
    assert message in capsys.readouterr().err


def test_main_missing_required_option_exits_with_2(farm):
    with pytest.raises(SystemExit) as exit_info:
        main(["map", farm.scene_path])
    assert exit_info.value.code == 2


@pytest.mark.parametrize("arguments", [["map", "--help"], ["--version"]], ids=["help", "version"])
def test_main_informational_option_exits_with_0(arguments):
    with pytest.raises(SystemExit) as exit_info:
        main(arguments)
    assert exit_info.value.code == 0


@pytest.mark.skipif(os.name == "nt", reason="Python has no pseudo-terminal on Windows")
def test_sigint_during_progress_bar_exits_with_130_and_no_files(pines):
    import fcntl
    import termios

    master_fd, slave_fd = os.openpty()
    fcntl.ioctl(slave_fd, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    command = [*COMMAND, "map", str(pines / "scene.tif"), "--distance", "1", "--classes", "c.tif"]
    with subprocess.Popen(command, stderr=slave_fd) as process:
        os.close(slave_fd)
        stderr = b""
        while b"Comparing bands" not in stderr:
            stderr += os.read(master_fd, 1000)
        process.send_signal(signal.SIGINT)
    os.close(master_fd)
    assert b"% |" in stderr
    assert process.returncode == 130
    assert not os.listdir()


def test_piped_stdout_prints_path_outside_code_page_as_utf8(farm):
    command = [*COMMAND, "map", farm.scene_path, "--training", farm.labels_path]
    command += ["--classes", "Łąka 田.tif"]
    stdout = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "classes: Łąka 田.tif" in stdout.decode("utf-8")


def test_demo_classifies_sample_scene(capsys):
    assert main(["demo", "output"]) == 0
    accuracy_percent = float(capsys.readouterr().out.split()[-1].rstrip("%"))
    assert accuracy_percent > 85
    assert read_raster("output/classes.tif").shape == (145, 145)


def test_wheel_installs_working_command(farm, tmp_path):
    Path("source").mkdir()
    shutil.copytree(ROOT / "core", "source/core", ignore=shutil.ignore_patterns("__pycache__"))
    for name in (
        "__init__.py",
        "plugin.py",
        "metadata.txt",
        "pyproject.toml",
        "README.md",
        "LICENSE",
    ):
        shutil.copy(ROOT / name, "source")
    pip_command = [sys.executable, "-m", "pip", "install", "--quiet"]
    pip_command += ["--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip_command, "--target", "site", "./source"], check=True)
    assert Path(f"site/bandfold-{core.VERSION}.dist-info").is_dir()

    # `assess` writes a report and compiles few kernels. test_zip.py classifies with an empty cache.
    map_path = write_raster("map.tif", farm.ground_truth)
    command = [shutil.which("bandfold", path="site/bin"), "assess", map_path]
    command += ["--reference", "map.tif", "--report", "r.html"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")}, check=True)
    assert "100.0%" in Path("r.html").read_text("utf-8")


def test_commands_cover_every_task():
    expected = {task.name for task in TASKS} - {"load_sample"}
    assert {task.name for task, _ in COMMANDS.values()} == expected


def test_load_sample_prints_output_path(capsys):
    arguments = ["load-sample", "pines.tif", "--training", "pines.gpkg"]
    assert_command_prints(capsys, arguments, "training: pines.gpkg")


def test_explore_prints_dimension(farm, capsys):
    assert_command_prints(capsys, ["explore", farm.scene_path], "dimension: ")


def test_select_prints_selected_bands(farm, capsys):
    arguments = ["select", farm.scene_path, "--count", "3", "--table", "bands.csv"]
    assert_command_prints(capsys, arguments, "selected: ")


def test_compare_prints_table_path(farm, capsys):
    arguments = ["compare", farm.scene_path, "--training", farm.polygons_path, "--table", "t.csv"]
    arguments += ["--repeats", "2", "--embeddings", "pca", "--dimensions", "3,4"]
    assert_command_prints(capsys, arguments, "t.csv")


def test_chained_commands_read_previous_outputs(farm, capsys):
    arguments = ["embed-bands", farm.scene_path, "--features", "bands.tif"]
    assert_command_prints(capsys, arguments, "features: bands.tif")
    arguments = ["embed-pixels", "bands.tif", "--landmarks", "50", "--features", "p.tif"]
    assert_command_prints(capsys, arguments, "p.tif")
    arguments = ["context", "bands.tif", "--features", "smooth.tif"]
    assert_command_prints(capsys, arguments, "smooth.tif")
    arguments = ["classify", "smooth.tif", "--training", farm.polygons_path, "--classes", "map.tif"]
    assert_command_prints(capsys, arguments, "accuracy: ")
    arguments = ["finish", "map.tif", "--min-area", "500", "--polygons", "map.gpkg"]
    assert_command_prints(capsys, arguments, "map.gpkg")
    assert np.mean(read_raster("map.tif") == farm.ground_truth) > 0.95


def test_repeated_skip_keeps_every_value(farm, capsys):
    arguments = ["--skip", "1-3", "--skip", "10", "--classes", "c.tif"]
    assert main(["classify", farm.scene_path, *arguments]) == 0
    assert "Using 20 of 24 bands" in capsys.readouterr().err


def test_repeated_training_keeps_every_file(farm):
    arguments = ["--classes", "c.tif"]
    for class_name in CLASS_NAMES:
        features = [feature for feature in farm.training_features if feature[1] == class_name]
        arguments += ["--training", write_geojson(f"{class_name}.geojson", features)]
    assert main(["classify", farm.scene_path, *arguments]) == 0
    np.testing.assert_array_equal(read_raster("c.tif"), farm.ground_truth)


@pytest.mark.parametrize("option", ["--mask", "--library", "--classes"])
def test_repeated_single_file_option_exits_with_2(farm, capsys, option):
    with pytest.raises(SystemExit, match="2"):
        main(["classify", farm.scene_path, option, "a.tif", option, "b.tif"])
    assert f"{option} is given twice" in capsys.readouterr().err
