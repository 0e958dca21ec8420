"""The CUDA back end. Only this folder imports `numba.cuda`."""
