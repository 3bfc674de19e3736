"""Parsing wavelengths and bad-band flags from raster metadata."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...model.bands import DECIMAL_PATTERN, get_nanometres_per_unit
from .files import read_vrt_description

Tags = Mapping[str, str]

_WAVELENGTH_WITH_UNIT = re.compile(rf"{DECIMAL_PATTERN}\s*(nm|nanomet\w*|[uμ]m|micro\w*)\b")
_DESCRIPTION_KEY = ""
_MAX_TAG_MAGNITUDE = 1e12
_MIN_WAVELENGTH = 1e-9  # in the file's unit
_MAX_WAVELENGTH_MICROMETRES = 100  # wavelengths without a unit are micrometres if all are smaller
_NANOMETRES_PER_MICROMETRE = 1e3
_NANOMETRES_PER_CENTIMETRE = 1e7


@dataclass(frozen=True, kw_only=True)
class BandTags:
    """A raster's tags, with lower-case keys, merged from the default, ENVI and IMAGERY domains."""

    dataset_tags: Tags
    band_tags: Sequence[Tags]

    @classmethod
    def from_dataset(cls, dataset: Any) -> BandTags:
        """Return the tags of `dataset`. Each band's description is stored under the empty key."""
        descriptions = _read_band_descriptions(dataset)
        return cls(
            dataset_tags=_read_merged_tags(dataset, band_number=0),
            band_tags=[
                _read_merged_tags(dataset, band_number) | {_DESCRIPTION_KEY: description}
                for band_number, description in zip(dataset.indexes, descriptions, strict=True)
            ],
        )

    def parse_band_values(self, key: str) -> np.ndarray | None:
        """Return the (bands,) values of `key`, from the band tags or else the dataset's list.

        Return None unless one of the two gives a number for every band.
        """
        band_texts = [tags.get(key, "") for tags in self.band_tags]
        list_text = self.dataset_tags.get(key, "").strip("{}[] \t\r\n,")
        dataset_texts = list_text.replace(",", " ").split()
        for texts in (band_texts, dataset_texts):
            values = _parse_floats(texts)
            if values is not None and len(values) == len(self.band_tags):
                return values
        return None


def _read_merged_tags(dataset: Any, band_number: int) -> dict[str, str]:
    """Return the tags of a band, or of the dataset if `band_number` is 0."""
    merged_tags = {}
    for domain in ("IMAGERY", "ENVI", None):
        for key, value in dataset.tags(band_number, ns=domain).items():
            merged_tags[key.strip().lower().replace(" ", "_")] = value
    return merged_tags


def _read_band_descriptions(dataset: Any) -> list[str]:
    try:
        return [description or "" for description in dataset.descriptions]
    except UnicodeDecodeError:  # a header uses the code page of the system that wrote it
        bands = read_vrt_description(dataset).findall("VRTRasterBand")
        return [re.sub("\ufffd+m", "um", band.findtext("Description", "")) for band in bands]


def _parse_floats(texts: Sequence[str]) -> np.ndarray | None:
    """Return `texts` as floats; None if any is not a number of plausible magnitude."""
    try:
        values = np.array([float(text) for text in texts])
    except ValueError:
        return None
    return values if (np.abs(values) < _MAX_TAG_MAGNITUDE).all() else None


def parse_wavelengths(tags: BandTags) -> np.ndarray | None:
    """Return the (bands,) centre wavelengths in nanometres; None unless every band has one."""
    values = tags.parse_band_values("wavelength")
    default_unit = tags.dataset_tags.get("wavelength_units", "")
    units = [band.get("wavelength_units", default_unit) for band in tags.band_tags]
    if values is None:
        values = tags.parse_band_values("central_wavelength_um")
        units = ["um"] * len(units)
    if values is None:
        descriptions = [band.get(_DESCRIPTION_KEY, "").casefold() for band in tags.band_tags]
        matches = [_WAVELENGTH_WITH_UNIT.search(description) for description in descriptions]
        if not all(matches):
            return None
        values = _parse_floats([match[1] for match in matches if match])
        units = [match[2] for match in matches if match]
    if values is None or not values.size or values.min() < _MIN_WAVELENGTH:
        return None
    return _convert_to_nanometres(values, units)


def _convert_to_nanometres(values: np.ndarray, units: Sequence[str]) -> np.ndarray | None:
    first_unit = units[0].strip().casefold()
    if first_unit == "index":
        return None
    if first_unit.startswith("wavenumber"):
        return _NANOMETRES_PER_CENTIMETRE / values
    default_factor = _NANOMETRES_PER_MICROMETRE if values.max() < _MAX_WAVELENGTH_MICROMETRES else 1
    return values * [get_nanometres_per_unit(unit) or default_factor for unit in units]


def parse_bad_band_mask(tags: BandTags) -> np.ndarray:
    """Return a (bands,) mask, true where the bad-band list (bbl) is 0. Untagged bands are good."""
    good_flags = tags.parse_band_values("bbl")
    if good_flags is None:
        good_flags = _parse_floats([band.get("bbl", "1") for band in tags.band_tags])
    if good_flags is None:
        return np.zeros(len(tags.band_tags), bool)
    return good_flags == 0
