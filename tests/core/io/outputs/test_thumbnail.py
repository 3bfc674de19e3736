"""`Thumbnail` of a region whose components are far apart."""

import numpy as np
import pytest

from bandfold.core.engine.region import Region
from bandfold.core.io.outputs.thumbnail import Thumbnail
from bandfold.core.model.window import PixelWindow


@pytest.fixture
def thumbnail():
    """A thumbnail of 1,200 pixels of value 1 and 200 distant pixels of value 2."""
    windows = [
        PixelWindow(top=0, bottom=30, left=5, right=45),
        PixelWindow(top=90_000, bottom=90_020, left=70_000, right=70_010),
    ]
    thumbnail = Thumbnail(Region(windows), 1)
    for value, window in enumerate(windows, 1):
        thumbnail.add(window, np.full((*window.shape, 1), value))
    return thumbnail


def test_thumbnail_packs_distant_components(thumbnail):
    assert thumbnail.image.size < 3000
    assert np.nansum(thumbnail.image) == 1200 + 2 * 200


def test_thumbnail_maps_scene_positions_to_packed_image(thumbnail):
    positions = thumbnail.to_image_positions(np.array([[29, 44], [90_000, 70_000]]))
    assert thumbnail.image[tuple(positions.T)].ravel().tolist() == [1, 2]
