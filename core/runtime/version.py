"""The package version, read from metadata.txt, which is its only source."""

from configparser import ConfigParser
from pathlib import Path

_metadata = ConfigParser()
_metadata.read(Path(__file__).parents[2] / "metadata.txt", encoding="utf-8")
VERSION = _metadata["general"]["version"]
