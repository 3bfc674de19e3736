"""The QGIS Processing algorithms, which adapt parameters, layers and feedback to `core`."""
