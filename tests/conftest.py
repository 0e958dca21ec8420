import os

# Before Numba loads. Set it to 0 to run the CUDA tests on a GPU.
os.environ.setdefault("NUMBA_ENABLE_CUDASIM", "1")
