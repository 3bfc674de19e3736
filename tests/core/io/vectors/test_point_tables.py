"""Reading points from delimited text, as GPS receivers and spreadsheets export it."""

from pathlib import Path

import pytest

from bandfold import core
from bandfold.core.io.vectors.files import read_vector_features

GEOGRAPHIC_TABLES = {
    "plain": "lon,lat,class\n-13.5,52.25,Grün\n",
    "title": "Plots by lon and lat\n\nlon,lat,class\n-13.5,52.25,Grün\n",
    "excel": "\ufeffsep=;\r\nclass;Latitude (°);Longitude (°);\r\nGrün;52,25;-13,5;\r\n;;;\r\n",
    "tabs": "LNG\tLAT\tclass\n−13.5\t52.25\tGrün\n",
    "quoted": '"lon", "lat", "class"\n"-13,5", "52,25", "Grün"\n',
    "hemispheres": "lon,lat,class\n13.5 W,N52.25,Grün\n",
    "minutes": "lon;lat;class\n13°30'W;52° 14' 60\" N;Grün\n",
    "both pairs": "x,y,lon,lat,class\n400000,5800000,-13.5,52.25,Grün\n",
    "units": "lon,lat,class\n[deg],[deg],-\n-,-,-\n-13.5,52.25,Grün\n",
    "repeated header": "lon,lat,class\nlon,lat,class\n-13.5,52.25,Grün",
}


def read_points_from_text(text, encoding="utf-8"):
    Path("t.csv").write_bytes(text.encode(encoding))
    return read_vector_features("t.csv", "")


@pytest.mark.parametrize("dialect", GEOGRAPHIC_TABLES)
def test_point_table_in_degrees_uses_wgs84(dialect):
    features = read_points_from_text(GEOGRAPHIC_TABLES[dialect])
    assert features.crs == "EPSG:4326"
    assert features.class_values == ["Grün"]
    coordinates = [point["coordinates"] for point in features.geometries]
    assert coordinates == [pytest.approx((-13.5, 52.25))]


@pytest.mark.parametrize("header", ["x;y", "Easting;Northing", "lon;lat"])
def test_point_table_in_metres_uses_scene_crs(header):
    features = read_points_from_text(f"{header};class\n400.000,5;5,800,000.5;soil\nn/a;;soil\n")
    assert features.crs == ""
    assert features.geometries == [{"type": "Point", "coordinates": (400000.5, 5800000.5)}, None]


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        (GEOGRAPHIC_TABLES["plain"], "cp1252", "not in UTF-8"),
        (GEOGRAPHIC_TABLES["plain"], "utf-16", "UTF-8"),
        ("lon,lat,class\n13,5,52,25,soil\n", "utf-8", "Line 2 of t.csv has more values"),
        ("13.5,52.25,soil\n13.6,52.25,soil\n", "utf-8", "header row"),
    ],
)
def test_ambiguous_point_table_is_rejected(text, encoding, message):
    with pytest.raises(core.BandfoldError, match=message):
        read_points_from_text(text, encoding)
