"""The Processing provider: it registers the algorithms and the example models."""

from __future__ import annotations

from qgis.core import QgsApplication, QgsProcessingModelAlgorithm, QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from ..core.runtime.version import VERSION
from .apply_model import ApplyModel
from .assess_accuracy import AssessAccuracy
from .base import ICON_DIRECTORY
from .classify import Classify
from .compare_methods import CompareMethods
from .cover_fractions import CoverFractions
from .embed_bands import EmbedBands
from .embed_pixels import EmbedPixels
from .explore_bands import ExploreBands
from .finish_map import FinishMap
from .load_sample import LoadSample
from .map_quantity import MapQuantity
from .open_product import OpenProduct
from .reduce_and_classify import ReduceAndClassify
from .sample_points import SamplePoints
from .select_bands import SelectBands
from .spatial_context import SpatialContext
from .translation import tr

_MODEL_DIRECTORY = ICON_DIRECTORY.parent / "models"

# In the order of docs/reference.md, which explains a shared parameter where it first appears.
ALGORITHMS = (
    OpenProduct,
    LoadSample,
    ReduceAndClassify,
    Classify,
    ApplyModel,
    CoverFractions,
    MapQuantity,
    ExploreBands,
    SelectBands,
    EmbedBands,
    EmbedPixels,
    SpatialContext,
    SamplePoints,
    AssessAccuracy,
    CompareMethods,
    FinishMap,
)


class BandfoldProvider(QgsProcessingProvider):
    """The provider of the algorithms whose IDs start with `bandfold:`."""

    def id(self) -> str:
        return "bandfold"

    def name(self) -> str:
        return "Bandfold"

    def longName(self) -> str:
        return tr("Bandfold: classification and analysis of hyperspectral scenes")

    def versionInfo(self) -> str:
        return VERSION

    def svgIconPath(self) -> str:
        return str(ICON_DIRECTORY / "bandfold.svg")

    def icon(self) -> QIcon:
        return QIcon(self.svgIconPath())

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return ["tif"]

    def supportedOutputRasterLayerFormatAndExtensions(self) -> list[tuple[str, str]]:
        """Return the raster formats for QGIS 4, which calls this in place of the method above."""
        return [("GTiff", "tif")]

    def supportedOutputVectorLayerExtensions(self) -> list[str]:
        return ["gpkg", "geojson"]

    def loadAlgorithms(self) -> None:
        for algorithm_class in ALGORITHMS:
            self.addAlgorithm(algorithm_class())
        if QgsApplication.processingRegistry().providerById(self.id()) is None:
            return  # a model can resolve its child algorithms only after the provider is registered
        for path in sorted(_MODEL_DIRECTORY.glob("*.model3")):
            model = QgsProcessingModelAlgorithm()
            if model.fromFile(str(path)):
                self.addAlgorithm(model)
