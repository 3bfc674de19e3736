"""Parsing wavelengths and bad bands from raster tags."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bandfold import core
from bandfold.core.io.rasters import metadata
from bandfold.core.io.rasters.scene import read_scene
from bandfold.core.model.bands import parse_excluded_bands
from bandfold.core.parameters.inputs import RasterSource

from helpers import write_raster

WAVELENGTH_TAGS = {
    "band tags": {
        "band_tags": [
            (None, {"wavelength": nm, "wavelength_units": "Nanometers"}) for nm in (450, 2200)
        ]
    },
    "band tags, ENVI": {"band_tags": [("ENVI", {"wavelength": um}) for um in (0.45, 2.2)]},
    "imagery": {"band_tags": [("IMAGERY", {"CENTRAL_WAVELENGTH_UM": um}) for um in (0.45, 2.2)]},
    "list": {
        "tags": {"ENVI": {"wavelength": "{ 0.45 ,\n 2.2 }", "wavelength_units": "Micrometers"}}
    },
    "bare list": {"tags": {"ENVI": {"wavelength": "450,2200", "wavelength units": "Unknown"}}},
    "wavenumbers": {
        "tags": {"ENVI": {"wavelength": "22222.222, 4545.4545", "wavelength_units": "Wavenumber"}}
    },
}
TAG_TOKENS = [*"0123456789.,-;{} e", "nm", "µm", "nan", "inf", "1e999", "٣", "wavenumber"]
TAG_TEXTS = st.lists(st.sampled_from(TAG_TOKENS), max_size=9).map("".join)


@pytest.mark.parametrize("convention", WAVELENGTH_TAGS)
def test_read_scene_converts_wavelength_tags_to_nanometres(farm, convention):
    path = write_raster("scene.tif", farm.cube[..., :2], **WAVELENGTH_TAGS[convention])
    scene, _ = read_scene(RasterSource(path=path))
    np.testing.assert_allclose(scene.wavelengths, [450, 2200])


@settings(max_examples=400)
@given(TAG_TEXTS, TAG_TEXTS, TAG_TEXTS | st.text())
def test_band_parsers_return_valid_result_or_reject_arbitrary_text(values, unit, text):
    tags = metadata.BandTags(
        dataset_tags={"wavelength": values, "wavelength_units": unit, "bbl": values},
        band_tags=[{"": text}, {"": text, "bbl": unit}],
    )
    wavelengths = metadata.parse_wavelengths(tags)
    if wavelengths is not None:
        assert wavelengths.shape == (2,)
        assert np.isfinite(wavelengths).all()
        assert wavelengths.min() > 0
    assert metadata.parse_bad_band_mask(tags).shape == (2,)
    try:
        assert parse_excluded_bands(text, 2, wavelengths).shape == (2,)
    except core.BandfoldError as error:
        assert "SKIP" in str(error)
