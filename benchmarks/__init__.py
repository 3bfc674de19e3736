"""Speed and accuracy benchmarks against other software. Run them as modules, from the root."""

import tools  # noqa: F401  # makes the checkout importable as bandfold
