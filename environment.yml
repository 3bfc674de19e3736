name: bandfold
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - qgis=3.44
  - sqlite>=3.51  # QGIS does not start with an older one
  - jinja2
  - matplotlib-base
  - numba
  - numpy
  - rasterio
  - scikit-learn
  - scipy
  - threadpoolctl
  # The command, clusters and the sample scene
  - h5py
  - pyogrio
  - shapely
  - tqdm
  - distributed
  - tensorly
  # Tests and checks
  - bandit
  - hypothesis
  - mypy
  - pip
  - pytest
  - pytest-cov
  - pytest-xdist
  - ruff
  - scikit-image
  - setuptools>=77
