"""Compiling one Python function for both devices, under a disk cache that is never stale.

Numba takes longer to import than most jobs take to run, so helpers wait for it until the first kernel is defined.
"""

import hashlib
import re
import sys
import threading
import uuid
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from types import FunctionType
from typing import Any

from metricknn.search.compiling.cache import keep_on_disk

Function = Callable[..., Any]

_ROOT = Path(__file__).parents[3]
_IMPORT = re.compile(r"^from (metricknn\.search\S*) import (\([^)]*\)|.*)", re.MULTILINE)
_LOWERING = "metricknn.search.compiling.lowering"

_waiting: list[Function] = []
_lock = threading.Lock()


def kernel_helper(function: Any) -> Any:
    """Let CPU and CUDA kernels call ``function``. It stays a plain function, which Python can call too."""
    _waiting.append(function)
    if _LOWERING in sys.modules:
        _register_helpers()
    return function


def _register_helpers() -> None:
    """Name the helpers that wait, each after those that it closes over, and make them known to Numba."""
    from numba.extending import register_jitable

    with _lock:
        while _waiting:
            register_jitable(_name(_waiting.pop(0)))


def adopted(function: Function, role: str, arity: int) -> Function:
    """A user's function of floats, made callable from kernels. Nothing that calls it is cached on disk."""
    import numba
    from numba.core.errors import NumbaError
    from numba.extending import register_jitable

    source = getattr(function, "py_func", function)
    if not isinstance(source, FunctionType):
        raise TypeError(f"{role} must be a plain Python function that Numba can compile, but is {function!r}")
    copy: Any = FunctionType(source.__code__, source.__globals__, None, source.__defaults__, source.__closure__)
    copy.__qualname__ = f"adopted_{uuid.uuid4().hex}"
    copy.cacheable = False
    try:
        numba.njit(numba.float64(*[numba.float64] * arity))(copy)
    except (NumbaError, TypeError) as error:
        reason = next(line for line in str(error).splitlines() if line.strip() and not line.startswith("Failed in"))
        raise TypeError(f"Numba cannot compile {role} as a function from {arity} floats to one: {reason}") from error
    return register_jitable(copy)


def cpu_kernel(function: Any) -> Any:
    """Compile ``function`` for the CPU on first use. It releases the GIL, inlines its helpers and cannot allocate."""
    import numba
    from numba.core.caching import FunctionCache

    kernel = numba.njit(named(function), nogil=True, error_model="numpy", forceinline=True, _nrt=False)
    if function.cacheable:
        keep_on_disk(kernel, FunctionCache)
    return kernel


def named(function: Any) -> Any:
    """Make ``function`` ready to be compiled as a kernel, with all the helpers that it may call."""
    import_module(_LOWERING)
    _register_helpers()
    return _name(function)


def _name(function: Any) -> Any:
    """Give ``function`` a name that stands for its code and for all that it closes over.

    Numba keys its cache by a kernel's name and by a pickle of its closure. Publishing each function under that name
    makes the pickle a reference, which is the same in every process.
    """
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    parts = [
        source_digest(function.__module__),
        function.__code__.co_firstlineno,
        *(getattr(cell, "__qualname__", cell) for cell in cells),
    ]
    function.__qualname__ = f"{function.__name__}_{hashlib.sha256(repr(parts).encode()).hexdigest()[:12]}"
    function.cacheable = all(getattr(cell, "cacheable", True) for cell in cells)
    if function.cacheable:
        setattr(sys.modules[function.__module__], function.__qualname__, function)
    return function


@cache
def source_digest(module: str) -> str:
    """A digest of a module and of all that it imports from the search, whose helpers are compiled into its kernels."""
    reached = [module, _LOWERING]
    for name in reached:
        reached += [imported for imported in _imports(name) if imported not in reached]
    return hashlib.sha256("".join([module, *map(_source, reached)]).encode()).hexdigest()


@cache
def _imports(module: str) -> list[str]:
    """Each name that is imported from a package may be a module too."""
    found = []
    for origin, names in _IMPORT.findall(_source(module)):
        found += [origin, *(f"{origin}.{name}" for name in re.findall(r"\w+", names))]
    return [name for name in dict.fromkeys(found) if _source(name)]


@cache
def _source(module: str) -> str:
    path = _ROOT.joinpath(*module.split(".")).with_suffix(".py")
    return path.read_text("utf-8") if path.is_file() else ""
