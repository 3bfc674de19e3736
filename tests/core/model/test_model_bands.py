"""`parse_excluded_bands`: the syntax of the SKIP parameter."""

import numpy as np
import pytest

from bandfold.core.model.bands import format_band_ranges, parse_excluded_bands
from bandfold.core.runtime.errors import BandfoldError

WAVELENGTHS = np.arange(400, 900, 100.0)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1-2, 5", "1-2, 5"),
        (" 1 – 2 ; 5 ", "1-2, 5"),
        ("1 3", "1, 3"),
        ("500-700nm", "2-4"),
        ("0.5 - 0.7 µm", "2-4"),
        ("500nm-0.7um,1", "1-4"),
        ("610 NM", "3"),
        ("1340-1450nm", ""),
    ],
)
def test_parse_excluded_bands_accepts_numbers_and_wavelengths(text, expected):
    excluded_mask = parse_excluded_bands(text, len(WAVELENGTHS), WAVELENGTHS)
    assert format_band_ranges(np.flatnonzero(excluded_mask) + 1) == expected


@pytest.mark.parametrize(
    "text", ["0", "3-1", "500-700", "1.5", "0,5-0,7um", "one", "1-2-3", "2000nm"]
)
def test_parse_excluded_bands_rejects_invalid_text(text):
    with pytest.raises(BandfoldError, match="SKIP has"):
        parse_excluded_bands(text, len(WAVELENGTHS), WAVELENGTHS)
