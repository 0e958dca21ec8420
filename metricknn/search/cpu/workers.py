"""Threads for kernels that release the GIL.

Each call makes its own, which is safe beside other callers and across a fork; Numba's threading layers are not.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any

from metricknn.data.limits import cores
from metricknn.data.rows import spans

_CHUNK_NANOSECONDS = 1 << 19
_BLAS_LOCK = threading.Lock()  # the BLAS thread count belongs to the process
_stays_on_one_thread = ContextVar("stays_on_one_thread", default=False)


class Workers:
    """Runs chunks until all are done, one fails or the caller is interrupted. Long chunks call `check` as they go."""

    def __init__(self, threads: int | None) -> None:
        self.threads = threads or cores()
        self._is_stopped = False

    def check(self) -> None:
        if self._is_stopped:
            raise CancelledError

    def run(self, work: Callable[[Any], Any], chunks: Sequence[Any], done: Callable[[], None] = lambda: None) -> None:
        """Do each chunk, calling ``done`` on the caller's thread after each. Work inside a chunk starts no threads."""
        threads = 1 if _stays_on_one_thread.get() else self.threads
        if threads == 1 or len(chunks) <= 1:
            context = copy_context()
            context.run(_stays_on_one_thread.set, threads == 1)
            for chunk in chunks:
                context.run(work, chunk)
                done()
            return
        pool = ThreadPoolExecutor(min(threads, len(chunks)), initializer=_stays_on_one_thread.set, initargs=(True,))
        try:
            for future in as_completed([pool.submit(work, chunk) for chunk in chunks]):
                future.result()
                done()
        except BaseException:
            self._is_stopped = True
            raise
        finally:
            pool.shutdown(cancel_futures=True)

    def split(self, work: Callable[[slice], Any], count: int, cost: float, multiple: int = 1) -> None:
        """Run ``work`` on consecutive spans of ``count`` rows, where one row takes about ``cost`` nanoseconds."""
        if count == 1 < self.threads:  # there is nothing to share, and a lone query should not wait
            work(slice(0, 1))
            return
        rows_per_chunk = int(_CHUNK_NANOSECONDS / cost)
        self.run(work, spans(0, count, max(rows_per_chunk // multiple, 1) * multiple))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Let our own threads each call NumPy's BLAS, without its threads."""
    with _BLAS_LOCK, _thread_pools().limit(limits=1, user_api="blas"):
        yield


@cache  # finding the libraries takes milliseconds
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
