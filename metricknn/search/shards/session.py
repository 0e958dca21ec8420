"""Getting work and rows to a Dask cluster's workers, and waiting for them."""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from metricknn.data.extras import import_extra
from metricknn.data.rows import Mapped, Rows, Selected, read, row_numbers
from metricknn.data.sparse import read_as_stored
from metricknn.data.validation import Checked, check_finite

_WAIT_SECONDS = 5  # for the scheduler, and again for its first worker
PATIENCE_SECONDS = 60
"""How long a search waits for a new worker once all have gone. A worker that is restarted is back sooner."""


class Session:
    """One job's use of a Dask client. All data reaches the workers as tasks, so Dask can make again what one loses."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self.submit = partial(client.submit, pure=False)
        self._views: dict[Mapped, Any] = {}
        self._await_workers(_WAIT_SECONDS, "has no workers")

    def send(self, value: Any) -> Any:
        """A future of ``value``. The closure hides it from Dask, which would look for tasks and keys inside it."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.submit(lambda: value)

    def rows(self, rows: Rows, index: slice | np.ndarray) -> Any:
        """A future of some rows. A Dask array is never gathered, and the workers normalise and project."""
        if isinstance(rows, Selected):
            return self.rows(rows.source, rows.indices[index])
        if isinstance(rows, Mapped):
            if rows not in self._views:
                self._views[rows] = self.send(replace(rows, source=np.empty(0)))
            return self.submit(_mapped, self._views[rows], self.rows(rows.source, index))
        if isinstance(rows, Checked):
            return self.submit(_checked, self.rows(rows.source, index), rows.name, row_numbers(rows, index))
        if hasattr(rows, "dask"):
            return self.client.compute(rows[index])
        return self.send(read_as_stored(rows, index))

    def wait_for(self, blocking: Callable[[], Any]) -> Any:
        """The result of a call that waits for the workers, or an error once all have gone and none has come in time.

        After that error, the caller must cancel what the call waits for.
        """
        waiter = ThreadPoolExecutor(1)
        outcome = waiter.submit(blocking)
        waiter.shutdown(wait=False)
        while not wait([outcome], timeout=1).done:
            self._await_workers(PATIENCE_SECONDS, f"lost all its workers, and none came in {PATIENCE_SECONDS:g} s")
        return outcome.result()

    def _await_workers(self, seconds: float, trouble: str) -> None:
        try:
            self.client.wait_for_workers(1, timeout=seconds)
        except TimeoutError:
            raise ValueError(f'the Dask scheduler {trouble}; start some with "dask worker ADDRESS"') from None


def _mapped(view: Mapped, block: Rows) -> Rows:
    return read_as_stored(replace(view, source=block))


def _checked(block: Rows, name: str, numbers: np.ndarray) -> np.ndarray:
    block = read(block)
    check_finite(block, name, numbers)
    return block


@contextmanager
def connect(scheduler: Any) -> Iterator[Session]:
    """A session with the caller's client, or with one for the address that is closed afterwards."""
    distributed = import_extra("distributed", "distributed", "`scheduler`")
    if not isinstance(scheduler, str | distributed.Client):
        raise TypeError(f"`scheduler` must be an address or a Dask client, but is {scheduler!r}")
    with ExitStack() as stack:
        client = scheduler
        if isinstance(scheduler, str):
            try:
                client = stack.enter_context(distributed.Client(scheduler, timeout=_WAIT_SECONDS, set_as_default=False))
            except (OSError, ValueError) as error:
                raise ValueError(
                    f"cannot reach a Dask scheduler at {scheduler} ({error}); "
                    'start one with the command "dask scheduler", or check `scheduler`'
                ) from None
        yield Session(client)
