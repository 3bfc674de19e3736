"""`make demo`: Reduce and classify on Indian Pines, through qgis_process."""

import tempfile
from pathlib import Path

from bandfold.core.io.sample_scene import ATTRIBUTION, write_sample_dataset

from . import ROOT
from .headless import create_profile, run_qgis_process


def main() -> None:
    demo_directory = ROOT / "demo"
    write_sample_dataset(demo_directory)
    print(ATTRIBUTION)
    training_path = demo_directory / "training.geojson"
    classes_path = demo_directory / "classes.tif"
    with tempfile.TemporaryDirectory() as profile_directory:
        environment = create_profile(Path(profile_directory))
        run_qgis_process(
            environment,
            "reduceandclassify",
            INPUT=demo_directory / "scene.tif",
            TRAINING=training_path,
            CLASS_FIELD="class",
            CLASSES=classes_path,
            FEATURES=demo_directory / "features.tif",
            REPORT=demo_directory / "report.html",
        )
        assessment = run_qgis_process(
            environment,
            "assessaccuracy",
            INPUT=classes_path,
            REFERENCE=demo_directory / "reference.geojson",
            CLASS_FIELD="class",
            TRAINING=training_path,
            REPORT=demo_directory / "assessment.html",
        )
    print("Wrote demo/classes.tif, demo/features.tif, demo/report.html and demo/assessment.html.")
    print(f"Overall accuracy on the labels not used for training: {assessment['ACCURACY']:.1%}")


if __name__ == "__main__":
    main()
