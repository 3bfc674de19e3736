"""The enumerations behind the parameters that take one of several choices.

Scripts and models store a member's position, and scripts also its key or label. So only append
members, and never rename one. QGIS lists the algorithms before the dependencies are checked, so
this module uses the standard library only.
"""

from __future__ import annotations

from enum import Enum
from typing import TypeVar

_Choice = TypeVar("_Choice", bound="Choice")


class Choice(Enum):
    """The base class of these enumerations. A member's value is its label."""

    @property
    def label(self) -> str:
        """The spelling in dialogs and reports."""
        return self.value

    def __str__(self) -> str:
        return self.label

    @property
    def key(self) -> str:
        """The spelling on the command line and in Python."""
        return self.name.lower().replace("_", "-")

    @property
    def position(self) -> int:
        """The zero-based index in the enumeration."""
        return list(type(self)).index(self)

    @classmethod
    def parse(cls: type[_Choice], value: object) -> _Choice:
        """Return the member for `value`, which is a member, a position, a key or a label.

        Raises ValueError, whose message lists the valid keys.
        """
        text = str(value).casefold()
        for member in cls:
            if text in (str(member.position), member.key, member.label.casefold()):
                return member
        raise ValueError(f"one of {', '.join(member.key for member in cls)}")


class Distance(Choice):
    """The dissimilarity measure between two bands."""

    PRINCIPAL_LEVELING = "Principal leveling"
    TOTAL_LEVELING = "Total leveling"
    HAUSDORFF = "Hausdorff"
    EUCLIDEAN = "Euclidean"
    MANHATTAN = "Manhattan"
    KULLBACK_LEIBLER = "Kullback–Leibler"
    BHATTACHARYYA = "Bhattacharyya"
    CHI_SQUARED = "Chi-squared"
    MULTISCALE_SUM = "Multi-scale Hausdorff (sum)"
    MULTISCALE_MAX = "Multi-scale Hausdorff (max)"


class Embedding(Choice):
    """The dimensionality reduction method."""

    KERNEL_PCA = "Kernel PCA"
    ISOMAP = "Isomap"
    MDS = "MDS"
    LAPLACIAN_EIGENMAPS = "Laplacian eigenmaps"
    LLE = "LLE"
    DIFFUSION_MAPS = "Diffusion maps"
    PCA = "PCA"
    MNF = "MNF"
    ICA = "ICA"

    @property
    def is_linear(self) -> bool:
        """Whether it is a linear transform of the spectra, which uses no distance matrix."""
        return self in (Embedding.PCA, Embedding.MNF, Embedding.ICA)


class Classifier(Choice):
    """The supervised classification method."""

    AUTOMATIC = "Automatic"
    SVM = "Support vector machine"
    NEAREST_NEIGHBOUR = "Nearest neighbour"
    RANDOM_FOREST = "Random forest"
    SPECTRAL_ANGLE = "Spectral angle"
    MAXIMUM_LIKELIHOOD = "Maximum likelihood"


class UnmixingMethod(Choice):
    """The spectral unmixing method."""

    AUTOMATIC = "Automatic"
    LINEAR_UNMIXING = "Linear unmixing"


class EmbeddingTarget(Choice):
    """The items that Reduce and classify embeds."""

    BANDS = "Bands"
    PIXELS = "Pixels"
    SPATIAL_PIXELS = "Pixels with spatial proximity"


class ContextMode(Choice):
    """Whether a classifier uses spatial context features."""

    AUTOMATIC = "Automatic"
    OFF = "Off"
    ON = "On"


class Scaling(Choice):
    """The normalisation of bands to the range from 0 to 1."""

    PER_BAND = "Per band"
    SHARED = "Shared"


class Correction(Choice):
    """An automatic correction of a scene."""

    DESTRIPING = "Destriping"
    INVALID_VALUES = "Invalid values"
    BLACK_BORDER = "Black border"
    RADIOMETRIC_NORMALISATION = "Radiometric normalisation"


class SplitStrategy(Choice):
    """Whether test pixels come from other training regions than the training pixels."""

    DISJOINT = "Disjoint patches"
    COLLOCATED = "Collocated"


class SamplingDesign(Choice):
    """The sampling design of reference data."""

    AUTOMATIC = "Automatic"
    RANDOM = "Random"
    BY_HAND = "Chosen by hand"


class BandSelectionMethod(Choice):
    """The band selection method."""

    AUTOMATIC = "Automatic"
    BAND_DISTANCE = "Band distance"


class Perturbation(Choice):
    """The simulated noise or misregistration that Compare methods applies to contiguous bands."""

    NONE = "None"
    NOISE = "Noise"
    SHIFTS = "Shifts"


class Codec(Choice):
    """The compression codec of the feature raster."""

    DEFLATE = "Deflate"
    ZSTANDARD = "Zstandard"
    NONE = "None"
