"""The kernels compiled by numba, for NumPy's arrays."""
