"""The Processing algorithm `bandfold:openproduct`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..core.parameters.inputs import RasterSource
from ..core.tasks.products.parameters import OPEN_PRODUCT
from .base import BandfoldAlgorithm, ToolboxGroup
from .parameters import ParameterText, create_product_parameter


class OpenProduct(BandfoldAlgorithm):
    """Import of a sensor product as a georeferenced raster layer."""

    spec = OPEN_PRODUCT
    toolbox_group = ToolboxGroup.OPEN
    title = "Open a product"
    search_tags = (
        "hyperspectral",
        "import",
        "satellite",
        "emit",
        "enmap",
        "prisma",
        "neon",
        "tanager",
        "desis",
        "hyperion",
        "netcdf",
        "hdf5",
    )
    help_text = """
        Opens an EMIT, EnMAP, PRISMA, NEON, Tanager, DESIS or Hyperion product as a georeferenced
        layer in true colour. The layer has the product's wavelengths, scale factors, NoData value
        and bad band list.

        Select EMIT's L2A_RFL .nc file, PRISMA's L2D .he5, the reflectance .h5 of NEON or Tanager,
        or any file of an EnMAP L2A, DESIS L2A or Hyperion L1T product. The ZIP archive or the
        directory is also accepted.

        The other algorithms also accept a product directly, and mask its clouds. Open it first to
        view it, to digitise training samples on it, or to keep the clouds.
    """
    scene_input_text = ParameterText(
        label="Product", help="Its main file, a sidecar file, its directory or its ZIP archive."
    )
    basic_options = ("mask_clouds",)

    def import_task(self) -> Callable[..., Any]:
        from ..core.tasks.products.open_product import run_task

        return run_task

    def create_scene_parameter(self, text: ParameterText) -> Any:
        return create_product_parameter(text)

    def read_scene_source(self, parameters: Any, context: Any) -> RasterSource:
        return RasterSource(path=self.parameterAsFile(parameters, "INPUT", context))

    def processAlgorithm(self, parameters: Any, context: Any, feedback: Any) -> dict[str, Any]:
        results = super().processAlgorithm(parameters, context, feedback)
        for path in context.layersToLoadOnCompletion():
            if Path(path) == Path(results["CUBE"]):
                # QGIS uses this name for the layer if the output is temporary.
                details = context.layerToLoadOnCompletionDetails(path)
                details.name = Path(self._inputs["scene"].path).stem
        return results
