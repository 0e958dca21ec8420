"""Compiles every CUDA kernel to PTX without a GPU, and prints the PTX as JSON. test_ptx.py runs it.

The real host code runs on NumPy arrays, and each launch compiles its kernel for the arguments that it was given.
"""

import json
import math
import sys
from types import SimpleNamespace

import numba
import numpy as np
from numba import cuda
from numba.cuda import dispatcher

import metricknn as mk
from metricknn.data.labels import Labels
from metricknn.search import Engine, Metric, Vote
from metricknn.search.cuda import probe, runtime

CAPABILITY = (9, 0)
compiled = {}


class DeviceArray(np.ndarray):
    @property
    def __cuda_array_interface__(self):
        return self.__array_interface__

    def copy_to_host(self):
        return np.array(self)


def compile_for(kernel, blocks, threads, *arguments):
    signature = tuple(numba.typeof(argument) for argument in arguments)
    name = f"{kernel.py_func.__module__}.{kernel.py_func.__name__}"
    if (kernel, signature) not in compiled:
        ptx = cuda.compile_ptx(kernel.py_func, signature, cc=CAPABILITY)[0]
        compiled[kernel, signature] = {"kernel": name, "case": case, "ptx": ptx}


dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=CAPABILITY)
probe.obstacle = lambda: None
runtime.launch, runtime.empty, runtime.to_device, runtime.to_host = compile_for, np.zeros, np.array, np.array
runtime.copy_in, runtime.finish, runtime.free_memory = np.copyto, lambda: None, lambda: 1e9
runtime.describe = lambda: ("compiler", CAPABILITY)
runtime.view = lambda array: np.asarray(array) if isinstance(array, DeviceArray) else None

rows = np.random.default_rng(0).random((400, 40), np.float32)
cases = {name: (rows, name, "auto") for name in ("euclidean", "chebyshev", "correlation", "kl", "mahalanobis")}
cases |= {
    "minkowski": (rows, Metric.of("minkowski", p=2.7), "auto"),
    "custom": (rows, mk.distance(lambda total, a, b: total + abs(a - b) / (1 + a), lambda t: math.sqrt(t)), "auto"),
    "tensor": (rows, "euclidean", "integer"),
    "in place": (rows.astype(np.float16).view(DeviceArray), "manhattan", "auto"),
}
labels = Labels.encode(np.arange(400) % 3)
for case, (references, metric, precision) in cases.items():  # noqa: B007 (compile_for reads it)
    index = mk.Index(references, metric, Engine("cuda", precision=precision))
    index.tally(labels, k_max=2, k=1, vote=Vote("softmax"), per_class=True)
json.dump(list(compiled.values()), sys.stdout)
