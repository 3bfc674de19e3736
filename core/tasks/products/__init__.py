"""Opening sensor products, and the sample scene."""
