"""EnMAP-Box spectral profiles: JSON objects with x, y, xUnit and bbl, in a vector field."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from .format import SpectrumRecord, convert_to_nanometres, replace_missing_with_nan

Profile = Mapping[str, Any]  # decoded JSON

_DEFAULT_PROFILE_FIELD = "profiles"


def _parse_profile(value: object) -> Profile | None:
    if isinstance(value, str | bytes) and value.lstrip()[:1] in ("{", b"{"):
        try:
            value = json.loads(value)
        except ValueError:  # ordinary text that starts with a brace
            return None
    if isinstance(value, dict) and value.get("y"):
        return value
    return None


def _parse_profiles_by_field(attributes: Mapping[str, object]) -> dict[str, Profile]:
    profiles = {}
    for field, value in attributes.items():
        profile = _parse_profile(value)
        if profile is not None:
            profiles[field] = profile
    return profiles


def parse_profile_records(attribute_rows: Sequence[Mapping[str, object]]) -> list[SpectrumRecord]:
    """Return a record for each of `attribute_rows` that has a profile.

    If several fields contain profiles, the one with the most is read.
    """
    profile_rows = [_parse_profiles_by_field(attributes) for attributes in attribute_rows]
    profile_counts = Counter(field for profiles in profile_rows for field in profiles)
    profile_field = max(
        profile_counts,
        key=lambda field: (profile_counts[field], field == _DEFAULT_PROFILE_FIELD),
        default="",
    )
    records = []
    for attributes, profiles in zip(attribute_rows, profile_rows, strict=True):
        profile = profiles.get(profile_field)
        if profile is None:
            continue
        scalar_attributes = {
            field: value
            for field, value in attributes.items()
            if field not in profile_counts and not isinstance(value, bytes | dict | list)
        }
        wavelengths = convert_to_nanometres(profile.get("x") or (), profile.get("xUnit") or "")
        values = replace_missing_with_nan(profile["y"], good_band_flags=profile.get("bbl"))
        records.append(
            SpectrumRecord(wavelengths=wavelengths, values=values, attributes=scalar_attributes)
        )
    return records
