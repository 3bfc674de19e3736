"""Reference implementations of the optimised methods. Images are float, with NaN as NoData."""

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import directed_hausdorff
from scipy.stats import entropy
from skimage.morphology import reconstruction


def _dilate(image):
    return ndimage.maximum_filter(np.nan_to_num(image, nan=-np.inf), 3, mode="nearest")


def compute_leveling_path(reference, marker):
    """Return the iterates from `marker` to its leveling of `reference`, both included."""
    path = [marker]
    while True:
        step = np.maximum(np.minimum(reference, _dilate(path[-1])), -_dilate(-path[-1]))
        if np.array_equal(step, path[-1], equal_nan=True):
            return path
        path.append(step)


def reconstruct_leveling(reference, marker):
    """Return the leveling by morphological reconstruction. The images must contain no NaN."""
    by_dilation = reconstruction(np.minimum(reference, _dilate(marker)), reference, "dilation")
    by_erosion = reconstruction(np.maximum(reference, -_dilate(-marker)), reference, "erosion")
    return np.where(marker < reference, by_dilation, by_erosion)


def _compute_mean_squared_error(a, b):
    return np.nanmean((a - b) ** 2)


def _compute_principal_leveling_cost(reference, marker):
    if np.isnan(reference).any():
        limit = compute_leveling_path(reference, marker)[-1]
    else:
        limit = reconstruct_leveling(reference, marker)
    return _compute_mean_squared_error(marker, limit) + _compute_mean_squared_error(
        limit, reference
    )


def _compute_total_leveling_cost(reference, marker):
    path = [*compute_leveling_path(reference, marker), reference]
    return sum(map(_compute_mean_squared_error, path, path[1:]))


def compute_hausdorff_distance(a, b):
    """Return the largest Hausdorff distance between the level sets of `a` and `b`."""
    level_sets = [[np.argwhere(image >= level / 17) for image in (a, b)] for level in range(1, 17)]
    distances = [
        max(directed_hausdorff(p, q)[0], directed_hausdorff(q, p)[0])
        for p, q in level_sets
        if len(p) and len(q)
    ]
    empty_set_distance = np.hypot(*a.shape) if any(map(len, level_sets[0])) else 0
    return max(distances, default=empty_set_distance)


def _simplify_image(image, scale):
    valid_mask = ~np.isnan(image)
    blurred = ndimage.gaussian_filter(np.nan_to_num(image), scale)
    valid_weights = ndimage.gaussian_filter(valid_mask.astype(float), scale)
    return compute_leveling_path(image, blurred / np.where(valid_mask, valid_weights, np.nan))[-1]


def _compute_multiscale_distances(a, b):
    return [
        compute_hausdorff_distance(_simplify_image(a, scale), _simplify_image(b, scale))
        for scale in (0, 1, 2, 4)
    ]


def _create_leveling_distance(compute_cost):
    return lambda a, b: np.sqrt(max(compute_cost(a, b), compute_cost(b, a)))


def _create_histogram_distance(divergence):
    def compute_distance(a, b):
        p, q = (np.histogram(image[~np.isnan(image)], 64, (0, 1))[0] + 0.5 for image in (a, b))
        return np.sqrt(max(divergence(p / p.sum(), q / q.sum()), 0))

    return compute_distance


DISTANCES = {
    "principal-leveling": _create_leveling_distance(_compute_principal_leveling_cost),
    "total-leveling": _create_leveling_distance(_compute_total_leveling_cost),
    "hausdorff": compute_hausdorff_distance,
    "euclidean": lambda a, b: np.sqrt(_compute_mean_squared_error(a, b)),
    "manhattan": lambda a, b: np.nanmean(np.abs(a - b)),
    "kullback-leibler": _create_histogram_distance(
        lambda p, q: (entropy(p, q) + entropy(q, p)) / 2
    ),
    "bhattacharyya": _create_histogram_distance(lambda p, q: -np.log(np.sqrt(p * q).sum())),
    "chi-squared": _create_histogram_distance(lambda p, q: ((p - q) ** 2 / (p + q)).sum() / 2),
    "multiscale-sum": lambda a, b: sum(_compute_multiscale_distances(a, b)),
    "multiscale-max": lambda a, b: max(_compute_multiscale_distances(a, b)),
}


def compute_spatial_context(image, width, passes=9):
    """Return the middle and last of `passes` dilated bilateral filter passes, stacked.

    `width` is the bandwidth of the first pass's range kernel.
    """
    row_count, column_count = image.shape[:2]
    results = [image]
    for index in range(passes):
        dilation = 2 ** (index // 2)
        bandwidth = width * 0.8**index
        current = results[-1]
        padding = ((dilation, dilation), (dilation, dilation), (0, 0))
        padded = np.pad(current, padding, constant_values=np.nan)
        weighted_sums = 0
        weight_sums = 0
        for row, column in np.ndindex(3, 3):
            neighbours = padded[row * dilation :, column * dilation :][:row_count, :column_count]
            squared_distances = ((neighbours - current) ** 2).sum(axis=2, keepdims=True)
            spatial_weight = 0.5 ** (abs(row - 1) + abs(column - 1))
            weights = np.nan_to_num(spatial_weight * np.exp(-squared_distances / bandwidth))
            weighted_sums += weights * np.nan_to_num(neighbours)
            weight_sums += weights
        results.append(weighted_sums / np.where(weight_sums > 0, weight_sums, np.nan))
    return np.dstack([results[passes // 2], results[passes]])


def compute_constrained_abundances(endmembers, spectrum):
    """Return the non-negative least-squares abundances that sum to 1, by exhaustive search."""
    endmember_count = len(endmembers)
    best_candidate = (np.inf, None)
    for subset in range(1, 2**endmember_count):
        first, *others = [index for index in range(endmember_count) if subset >> index & 1]
        edges = endmembers[others] - endmembers[first]
        abundances = np.zeros(endmember_count)
        abundances[others] = np.linalg.lstsq(edges.T, spectrum - endmembers[first], rcond=None)[0]
        abundances[first] = 1 - abundances.sum()
        if abundances.min() >= 0:
            residual = np.linalg.norm(abundances @ endmembers - spectrum)
            best_candidate = min(best_candidate, (residual, tuple(abundances)))
    return np.array(best_candidate[1])
