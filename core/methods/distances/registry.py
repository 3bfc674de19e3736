"""The function that implements each `Distance`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ...parameters.choices import Distance
from ...runtime.execution import Runtime
from . import hausdorff, histogram, leveling, pixelwise
from .masked_window import MaskedWindow

DISTANCES: dict[Distance, Callable[[Sequence[MaskedWindow], Runtime], np.ndarray]] = {
    Distance.PRINCIPAL_LEVELING: leveling.compute_principal_leveling_distances,
    Distance.TOTAL_LEVELING: leveling.compute_total_leveling_distances,
    Distance.HAUSDORFF: hausdorff.compute_hausdorff_distances,
    Distance.EUCLIDEAN: pixelwise.compute_euclidean_distances,
    Distance.MANHATTAN: pixelwise.compute_manhattan_distances,
    Distance.KULLBACK_LEIBLER: histogram.compute_kl_distances,
    Distance.BHATTACHARYYA: histogram.compute_bhattacharyya_distances,
    Distance.CHI_SQUARED: histogram.compute_chi_squared_distances,
    Distance.MULTISCALE_SUM: hausdorff.compute_multiscale_sum_distances,
    Distance.MULTISCALE_MAX: hausdorff.compute_multiscale_max_distances,
}
