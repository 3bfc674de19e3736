"""Reading vector files and point tables, and rasterizing their features."""
