"""Upper bounds on inputs and parameters, which limit run time and memory use on a laptop."""

MAX_BANDS = 2000
MAX_ANCILLARY_BANDS = 100
MAX_GRID_PIXELS = 500_000**2  # a GeoTIFF lists every block, even an omitted one
MAX_CLASSES = 500
MAX_REGRESSED_CLASSES = 50  # for regression-based unmixing; linear unmixing has no such limit
MAX_LANDMARKS = 10_000
MAX_DIMENSIONS = 500
MAX_NEIGHBOURS = 200
MAX_PATCH_SIZE = 9
MAX_CONTEXT_PASSES = 12
MAX_SELECTED_BANDS = 100
MAX_NOISE_LAG = 4  # the distance in pixels over which resampling may have correlated the noise
MAX_VALIDATION_POINTS = 100_000
MAX_MINIMUM_POINTS_PER_CLASS = MAX_VALIDATION_POINTS // 100
MAX_QUERY_POINTS = 1000
MAX_SAMPLE_VALUES = 256_000_000  # pixels times bands: 1 GB as float32
MAX_COVARIANCE_VALUES = 20_000_000  # classes times bands squared, for Maximum likelihood
MAX_LIBRARY_SPECTRA = 20_000
MAX_LIBRARY_BYTES = 200_000_000
MAX_MODEL_BYTES = 1_000_000_000
