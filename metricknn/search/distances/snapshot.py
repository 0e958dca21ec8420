"""A user's function with the values that it reads from outside, which Numba takes for constants."""

import inspect
from copy import copy
from dataclasses import dataclass, field
from numbers import Number
from types import CellType, FunctionType
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Snapshot:
    """Kernels are compiled when they are first needed, and then kept. This keeps them all to one set of values.

    Attributes:
        key: It differs once anything that the function reads has changed.
        values: The numbers, tuples and arrays among that, by name.
    """

    function: FunctionType
    key: str
    values: dict[str, Any] = field(compare=False)

    @classmethod
    def of(cls, function: Any) -> Any:
        """The snapshot of a Python or Numba function. Anything else is returned as it is."""
        function = getattr(function, "py_func", function)
        if not isinstance(function, FunctionType):
            return function
        found = inspect.getclosurevars(function)
        read = {**found.globals, **found.nonlocals}
        modules = filter(inspect.ismodule, read.values())
        attributes = [vars(module).get(name) for module in modules for name in function.__code__.co_names]
        key = [value.tolist() if isinstance(value, np.ndarray) else value for value in (*read.values(), *attributes)]
        values = {name: copy(value) for name, value in read.items() if isinstance(value, Number | tuple | np.ndarray)}
        return cls(function, repr(key), values)

    @property
    def py_func(self) -> FunctionType:
        """The function as it reads these values."""
        source = self.function
        cells = zip(source.__code__.co_freevars, source.__closure__ or (), strict=True)
        closure = tuple(CellType(self.values.get(name, cell.cell_contents)) for name, cell in cells)
        return FunctionType(source.__code__, source.__globals__ | self.values, None, source.__defaults__, closure)
