"""`Region`: the pixel count and the partitions of a union of windows."""

import pytest

from bandfold.core.engine.region import Region
from bandfold.core.fitting.sampling import iterate_region_windows

from pixel_windows import count_covering_windows, create_random_windows

PARTITION_FUNCTIONS = {
    "tiles": lambda region, seed: region.split_into_tiles(64, 100),
    "strips": lambda region, seed: region.split_into_strips(),
    "sampling windows": iterate_region_windows,
}


@pytest.mark.parametrize("seed", range(4))
def test_region_counts_overlapping_pixels_once(seed):
    windows = create_random_windows(seed)
    assert Region(windows).pixel_count == (count_covering_windows(windows) > 0).sum()


@pytest.mark.parametrize("partition", PARTITION_FUNCTIONS)
@pytest.mark.parametrize("seed", range(4))
def test_region_partition_covers_each_pixel_once(seed, partition):
    windows = create_random_windows(seed)
    region_mask = count_covering_windows(windows) > 0
    counts = count_covering_windows(PARTITION_FUNCTIONS[partition](Region(windows), seed))
    assert (counts[region_mask] == 1).all()
    assert counts.max() == 1
    assert counts.mean() < 0.5
