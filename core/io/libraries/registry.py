"""The library formats. A file is read by the first whose `can_read` accepts it."""

from . import delimited, ecostress, envi, envi_text, geojson, geopackage

FORMATS = (
    geopackage.FORMAT,
    geojson.FORMAT,
    envi_text.FORMAT,
    ecostress.FORMAT,
    envi.FORMAT,
    delimited.FORMAT,
)
