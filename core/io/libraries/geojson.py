"""EnMAP-Box spectral libraries in GeoJSON files."""

from __future__ import annotations

import json
from pathlib import Path

from .format import LibraryContents, LibraryFormat, read_text
from .profiles import parse_profile_records


def _can_read(path: Path) -> bool:
    return path.suffix.lower() in (".geojson", ".json")


def _read_library(path: Path) -> LibraryContents:
    features = json.loads(read_text(path))["features"]
    attribute_rows = [feature.get("properties") or {} for feature in features]
    return LibraryContents(records=parse_profile_records(attribute_rows))


FORMAT = LibraryFormat(can_read=_can_read, read=_read_library)
