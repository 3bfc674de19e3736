"""Formatting a product as a GDAL VRT that references its pixels and holds its band metadata."""

from __future__ import annotations

from pathlib import Path

from rasterio.dtypes import dtype_rev, typename_fwd

from ..safe_xml import Element, SubElement, indent, tostring
from .product import BandSource, BandStack, Product


def format_vrt(product: Product, band_stack: BandStack, vrt_directory: Path | None = None) -> str:
    """Return the VRT XML of `product`, with its pixels read from `band_stack`.

    Files under `vrt_directory`, where the VRT will be written, are referenced by relative paths.
    """
    grid = product.grid
    root = Element("VRTDataset", rasterXSize=str(grid.width), rasterYSize=str(grid.height))
    if grid.crs:
        _add_text_elements(root, SRS=grid.crs.to_wkt())
    _add_text_elements(root, GeoTransform=", ".join(map(str, grid.transform.to_gdal())))
    data_type = typename_fwd[dtype_rev[band_stack.dtype.name]]
    bands_and_sources = zip(product.bands, band_stack.band_sources, strict=True)
    for band_number, (band, band_source) in enumerate(bands_and_sources, start=1):
        band_element = SubElement(root, "VRTRasterBand", dataType=data_type, band=str(band_number))
        _add_text_elements(band_element, Description=band.name, NoDataValue=f"{product.nodata:g}")
        _add_text_elements(band_element, Scale=band.scale, Offset=band.offset)
        metadata_element = SubElement(band_element, "Metadata")
        for key, value in band.to_tags().items():
            SubElement(metadata_element, "MDI", key=key).text = value
        _add_source(band_element, "SimpleSource", band_source, vrt_directory)
    if band_stack.cloud_sources:
        _add_mask_band(root, product, band_stack, vrt_directory)
    indent(root)
    return tostring(root, encoding="unicode")


def _add_text_elements(parent: Element, **values_by_tag: object) -> None:
    for tag, value in values_by_tag.items():
        SubElement(parent, tag).text = str(value)


def _add_source(
    band_element: Element, source_tag: str, band_source: BandSource, vrt_directory: Path | None
) -> Element:
    source_element = SubElement(band_element, source_tag)
    path = Path(band_source.path)
    if vrt_directory is not None and path.is_relative_to(vrt_directory):
        relative_path = path.relative_to(vrt_directory).as_posix()
        SubElement(source_element, "SourceFilename", relativeToVRT="1").text = relative_path
    else:
        SubElement(source_element, "SourceFilename", relativeToVRT="0").text = band_source.path
    if path.suffix.lower() in (".tif", ".tiff"):  # parsing its CRS takes longer than reading a tile
        open_options = SubElement(source_element, "OpenOptions")
        SubElement(open_options, "OOI", key="GEOREF_SOURCES").text = "NONE"
    _add_text_elements(source_element, SourceBand=band_source.band_number)
    return source_element


def _add_mask_band(
    root: Element, product: Product, band_stack: BandStack, vrt_directory: Path | None
) -> None:
    """Add one per-dataset cloud mask; a cloud overlay on each band would slow every read."""
    mask_element = SubElement(SubElement(root, "MaskBand"), "VRTRasterBand", dataType="Byte")
    # GDAL ignores NoData values if there is a mask, so the mask must also exclude the fill.
    good_sources = [
        band_source
        for band_source, band in zip(band_stack.band_sources, product.bands, strict=True)
        if band.is_good
    ]
    reference_source = good_sources[len(good_sources) // 4]
    # The mask is 255 where the reference band has data, and is then set to 0 at clouds.
    data_element = _add_source(mask_element, "ComplexSource", reference_source, vrt_directory)
    _add_text_elements(data_element, NODATA=f"{product.nodata:g}", ScaleOffset=255, ScaleRatio=0)
    for cloud_source in band_stack.cloud_sources:
        cloud_element = _add_source(mask_element, "ComplexSource", cloud_source, vrt_directory)
        _add_text_elements(cloud_element, NODATA=0, LUT="0:0,255:0")
