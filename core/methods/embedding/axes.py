"""What all spectral embeddings share: their input and output records, and the eigensolver."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...kernels.pairwise import compute_positive_median
from ...runtime.execution import Runtime

MAX_DENSE_SOLVER_SIZE = 400  # up to this size, a full eigendecomposition is as fast as a partial
_MIN_ITEMS_PER_EIGENPAIR = 8  # for the iterative solver
_EIGENVALUE_TOLERANCE = 1e-9  # relative to the largest eigenvalue
_SIGN_TIE_TOLERANCE = 1e-4  # relative to the largest entry, so that rounding cannot break a tie
_RELATIVE_SHIFT = 1e-10  # of the spectrum, relative to the largest diagonal entry
_MIN_DIAGONAL_SCALE = 1e-10
_LANCZOS_TOLERANCE = 1e-8


@dataclass(frozen=True)
class Dissimilarities:
    """The input of an embedding: the distances between n items, which are bands or pixels."""

    squared_distances: np.ndarray  # (n, n)
    neighbour_count: int
    axis_count: int | None = None  # to compute; None for all, including those without variance
    precomputed_kernel: np.ndarray | None = None  # (n, n), replaces the heat kernel

    @property
    def heat_bandwidth(self) -> float:
        """Twice the median of the positive squared distances."""
        return 2 * compute_positive_median(self.squared_distances)

    def compute_kernel(self) -> np.ndarray:
        """Return `precomputed_kernel`, or else the (n, n) heat kernel exp(-d² / heat_bandwidth)."""
        if self.precomputed_kernel is not None:
            return self.precomputed_kernel
        return np.exp(-self.squared_distances / self.heat_bandwidth)


@dataclass(frozen=True)
class EmbeddingAxes:
    """An embedding of n items."""

    eigenvectors: np.ndarray  # (n, axes), of unit length, the most important first
    eigenvalues: np.ndarray  # (axes,)
    scales: np.ndarray  # (axes,): the factors from eigenvectors to coordinates
    has_variance: bool = True  # whether the eigenvalues measure variance
    geodesic_distances: np.ndarray | None = None  # (n, n), for Isomap only

    @property
    def coordinates(self) -> np.ndarray:
        """The items' (n, axes) coordinates."""
        return self.eigenvectors * self.scales

    @property
    def usable_axis_count(self) -> int:
        """The number of leading axes with positive variance; all axes unless `has_variance`."""
        if not self.has_variance:
            return len(self.eigenvalues)
        threshold = _EIGENVALUE_TOLERANCE * max(self.eigenvalues.max(), _EIGENVALUE_TOLERANCE)
        return int(np.sum(self.eigenvalues > threshold))

    @property
    def explained_variance_ratios(self) -> np.ndarray:
        """Each usable axis's proportion of the variance. Valid if all axes were computed."""
        variances = self.eigenvalues[: self.usable_axis_count]
        return variances / variances.sum()

    @property
    def negative_eigenvalue_fraction(self) -> float:
        """The negative eigenvalues' proportion of Σ|λ|; above 0 for non-Euclidean distances."""
        absolute_sum = np.abs(self.eigenvalues).sum()
        if not absolute_sum:
            return 0.0
        return float(-self.eigenvalues[self.eigenvalues < 0].sum() / absolute_sum)

    def count_axes_for_variance(self, variance_fraction: float) -> int:
        """Return the number of leading axes that explain `variance_fraction` (0 to 1)."""
        cumulative_ratios = np.cumsum(self.explained_variance_ratios)
        axis_count = int(np.searchsorted(cumulative_ratios, variance_fraction)) + 1
        return min(axis_count, self.usable_axis_count)

    def select_leading_axes(self, max_count: int) -> EmbeddingAxes:
        """Return the embedding with only its first `max_count` axes."""
        return replace(
            self,
            eigenvectors=self.eigenvectors[:, :max_count],
            eigenvalues=self.eigenvalues[:max_count],
            scales=self.scales[:max_count],
        )


def compute_column_signs(vectors: np.ndarray) -> np.ndarray:
    """Return the sign (±1) of the entry of largest magnitude in each column of `vectors`.

    An eigenvector's sign is arbitrary. Fixing it makes the output reproducible.
    """
    magnitudes = np.abs(vectors)
    is_largest = magnitudes >= magnitudes.max(axis=0) * (1 - _SIGN_TIE_TOLERANCE)
    largest_entries = vectors[is_largest.argmax(axis=0), np.arange(vectors.shape[1])]
    return np.where(largest_entries < 0, -1, 1)


def normalise_signs(vectors: np.ndarray) -> np.ndarray:
    """Return `vectors` with each column's entry of largest magnitude made positive."""
    return vectors * compute_column_signs(vectors)


def normalise_columns(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns of `vectors` at unit length with normalised signs, and their norms."""
    norms = np.linalg.norm(vectors, axis=0)
    return normalise_signs(vectors / norms), norms


def compute_eigenpairs(
    matrix: np.ndarray, trivial_vector: np.ndarray, count: int | None, *, smallest: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return `count` eigenvalues and (n, count) eigenvectors of the symmetric (n, n) `matrix`.

    They are the largest, or the `smallest`, in the subspace orthogonal to `trivial_vector`. A
    `count` of None means all n - 1. Unlike dropping one solution afterwards, this is correct when
    the trivial eigenvalue is repeated, as it is with duplicate bands.
    """
    size = len(matrix)
    count = size - 1 if count is None else min(count, size - 1)
    trivial_vector = trivial_vector / np.linalg.norm(trivial_vector)
    if size > MAX_DENSE_SOLVER_SIZE and _MIN_ITEMS_PER_EIGENPAIR * count < size:
        eigenvalues, eigenvectors = _compute_lanczos_eigenpairs(
            matrix, trivial_vector, count, smallest=smallest
        )
    else:
        eigenvalues, eigenvectors = _compute_dense_eigenpairs(matrix, trivial_vector)
    sort_keys = eigenvalues if smallest else -eigenvalues
    order = np.argsort(sort_keys, kind="stable")[:count]
    return eigenvalues[order], normalise_signs(eigenvectors[:, order])


def _compute_dense_eigenpairs(
    matrix: np.ndarray, trivial_vector: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    # The Householder reflection I - normal normalᵀ maps `trivial_vector` onto the first axis,
    # whose row and column are then removed.
    normal = trivial_vector.copy()
    normal[0] += 1
    normal /= np.sqrt(normal[0])
    reflected = matrix - np.outer(normal, normal @ matrix)
    reflected -= np.outer(reflected @ normal, normal)
    eigenvalues, subspace_vectors = np.linalg.eigh(reflected[1:, 1:])
    padded_vectors = np.vstack([np.zeros(len(matrix) - 1), subspace_vectors])
    eigenvectors = padded_vectors - np.outer(normal, normal[1:] @ subspace_vectors)
    return eigenvalues, eigenvectors


def _compute_lanczos_eigenpairs(
    matrix: np.ndarray, trivial_vector: np.ndarray, count: int, *, smallest: bool
) -> tuple[np.ndarray, np.ndarray]:
    from scipy import sparse
    from scipy.sparse import linalg

    shift = _RELATIVE_SHIFT * max(np.abs(matrix.diagonal()).max(), _MIN_DIAGONAL_SCALE)
    if smallest:
        # Shift-invert mode separates the smallest eigenvalues. These matrices come from sparse
        # graphs, so their factorisation is cheap.
        factorisation = linalg.splu(
            sparse.csc_matrix(matrix) + shift * sparse.identity(len(matrix))
        )
        apply_matrix = factorisation.solve
    else:

        def apply_matrix(vector: np.ndarray) -> np.ndarray:
            return matrix @ vector + shift * vector

    def project_to_subspace(vector: np.ndarray) -> np.ndarray:
        return vector - trivial_vector * (trivial_vector @ vector)

    def apply_in_subspace(vector: np.ndarray) -> np.ndarray:
        return project_to_subspace(apply_matrix(project_to_subspace(vector)))

    operator = linalg.LinearOperator(matrix.shape, matvec=apply_in_subspace, dtype=float)
    start_vector = np.random.default_rng(0).normal(size=len(matrix))
    eigenvalues, eigenvectors = linalg.eigsh(
        operator, k=count, which="LA", v0=start_vector, tol=_LANCZOS_TOLERANCE
    )
    if smallest:
        eigenvalues = 1 / eigenvalues
    return eigenvalues - shift, eigenvectors


def compute_kernel_axes(
    kernel: np.ndarray, axis_count: int | None, runtime: Runtime
) -> EmbeddingAxes:
    """Return the `axis_count` leading axes (None for all) of the centred (n, n) `kernel`."""
    constant_vector = np.ones(len(kernel))  # excluding it is equivalent to double centring
    eigenvalues, eigenvectors = runtime.call(
        compute_eigenpairs, kernel, constant_vector, axis_count
    )
    return EmbeddingAxes(
        eigenvectors=eigenvectors,
        eigenvalues=eigenvalues,
        scales=np.sqrt(np.maximum(eigenvalues, 0)),
    )


def compute_nystroem_weights(
    kernel: np.ndarray, axes: EmbeddingAxes
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n, axes) weights and (axes,) offset from a row of `kernel` to coordinates."""
    weights = axes.eigenvectors / axes.scales
    offset = -kernel.mean(axis=0) @ weights
    return weights, offset
