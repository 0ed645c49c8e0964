"""The kernels as array expressions, for a GPU, for autodiff and without numba."""
