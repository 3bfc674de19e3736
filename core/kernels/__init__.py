"""The numba kernels that several methods share, and the SIMD primitives that they use."""
