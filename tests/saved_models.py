"""Model files of earlier releases, and functions to write modified copies."""

import io
import zipfile
from pathlib import Path

import numpy as np

FORMAT_1_DIRECTORY = Path(__file__).parent / "models" / "format-1"
SAVED_MODEL_PATHS = sorted(FORMAT_1_DIRECTORY.parent.rglob("*.bandfold"))

# The parameters that each format 1 model was fitted with, by file stem.
MODEL_PARAMETERS = {
    "automatic": {"context": "on"},
    "svm": {"classifier": "svm", "context": "off", "min_confidence": 0.6},
    "forest": {"classifier": "random-forest"},
    "kernel-pca": {"embed": 2, "gain": 3, "patch": 3, "classifier": "nearest-neighbour"},
    "isomap": {"embed": 1, "embedding": "isomap", "classifier": "nearest-neighbour"},
    "laplacian": {"embed": 1, "embedding": "laplacian-eigenmaps", "classifier": "svm"},
    "lle": {"embed": 1, "embedding": "lle", "classifier": "svm"},
    "diffusion-clusters": {
        "embed": 1,
        "embedding": "diffusion-maps",
        "training": None,
        "clusters": 3,
    },
}


def read_archive_members(path):
    """Return the bytes of each member of the ZIP archive at `path`, by name."""
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_model_archive(members):
    """Write `members`, a mapping of names to contents, as a model file; return its path."""
    path = Path("altered.bandfold")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def serialise_array(array):
    """Return `array` as the bytes of a .npy file."""
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()
