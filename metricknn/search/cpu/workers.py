"""Threads for kernels that release the GIL.

Each call makes its own, which is safe beside other callers and across a fork; Numba's threading layers are not.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextvars import ContextVar
from typing import Any

from metricknn.data.rows import spans
from metricknn.search.engine import cores

_TASK_NANOSECONDS = 1 << 19
_confined = ContextVar("confined", default=False)


class Workers:
    """Runs tasks until all are done, one fails or the caller is interrupted. Long tasks call `check` as they go."""

    def __init__(self, threads: int | None) -> None:
        self.threads = threads or cores()
        self._stopped = threading.Event()

    def check(self) -> None:
        if self._stopped.is_set():
            raise CancelledError

    def run(self, work: Callable[[Any], Any], tasks: Sequence[Any], done: Callable[[], None] = lambda: None) -> None:
        """Do each task, calling ``done`` on the caller's thread after each. Work inside a task starts no threads."""
        if len(tasks) == 1 or self.threads == 1 or _confined.get():
            token = _confined.set(_confined.get() or self.threads == 1)
            try:
                for task in tasks:
                    work(task)
                    done()
            finally:
                _confined.reset(token)
            return
        pool = ThreadPoolExecutor(min(self.threads, len(tasks)), initializer=_confined.set, initargs=(True,))
        try:
            for future in as_completed([pool.submit(work, task) for task in tasks]):
                future.result()
                done()
        except BaseException:
            self._stopped.set()
            raise
        finally:
            pool.shutdown(cancel_futures=True)

    def split(self, work: Callable[[slice], Any], count: int, cost: float, multiple: int = 1) -> None:
        """Run ``work`` on consecutive spans of ``count`` rows, where one row takes about ``cost`` nanoseconds."""
        size = max(int(_TASK_NANOSECONDS / cost) // multiple, 1) * multiple
        self.run(work, spans(0, count, size))
