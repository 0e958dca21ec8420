"""One slab of queries against all references, tile by tile on all threads."""

from collections.abc import Callable

import numpy as np

from metricknn.data.rows import spans
from metricknn.search.cpu import schedule
from metricknn.search.cpu.candidates import Candidates, SweepJob
from metricknn.search.cpu.panels import ALIGNMENT, rounded_up
from metricknn.search.cpu.schedule import TileTask
from metricknn.search.cpu.totals import Totals, tile_room, transpose
from metricknn.search.cpu.workers import one_blas_thread
from metricknn.search.precision.formats import Format
from metricknn.search.slabs import Advance, Neighbors


class Sweep:
    """Computes every tile of totals, admits each one's candidates, and then decides among them."""

    def __init__(self, job: SweepJob) -> None:
        self._plan = job.plan
        self._k = job.request.k
        self._workers = job.workers
        self._query_count = len(job.queries.packed.errors)
        self._reference_count = len(job.references.packed.errors)
        self._totals = Totals(job.plan.format, job.distance, job.queries.packed, job.references.packed)
        self._candidates = Candidates(job)

    def search(self) -> Neighbors:
        """Every query meets every reference."""
        threads = self._workers.threads
        has_large_k = schedule.wide_tile_columns(self._k, self._reference_count) > 0
        if has_large_k and self._query_count >= threads * ALIGNMENT:
            tasks = schedule.wide_tasks(self._query_count, self._reference_count, self._k)
            return self._run(self._do_wide_task, tasks)
        tasks = schedule.plain_tasks(self._plan, self._query_count, self._reference_count, threads)
        return self._run(self._do_plain_task, tasks)

    def search_symmetrically(self, advance: Advance) -> Neighbors:
        """The queries are the references, and the distance is symmetric: each tile serves its columns too."""
        tasks = schedule.symmetric_tasks(self._query_count)
        queries_per_task = self._query_count / len(tasks)
        return self._run(self._do_symmetric_task, tasks, lambda: advance(queries_per_task))

    def _run(
        self, work: Callable[[TileTask], None], tasks: list[TileTask], done: Callable[[], None] = lambda: None
    ) -> Neighbors:
        if self._plan.format is Format.BLAS:
            with one_blas_thread():
                self._workers.run(work, tasks, done)
        else:
            self._workers.run(work, tasks, done)
        return self._candidates.neighbors()

    def _do_plain_task(self, task: TileTask) -> None:
        scratch = self._candidates.scratch()
        room = tile_room(_length(task.rows), _length(task.columns[0]))
        for columns in task.columns:
            self._workers.check()
            totals = self._totals.compute(task.rows, columns, room)
            self._candidates.admit(totals, task.rows, columns, scratch)

    def _do_symmetric_task(self, task: TileTask) -> None:
        scratch = self._candidates.scratch()
        room = tile_room(schedule.BLOCK, schedule.BLOCK)
        transposed_room = tile_room(schedule.BLOCK, schedule.BLOCK)
        for columns in task.columns:
            self._workers.check()
            totals = self._totals.compute(task.rows, columns, room)
            self._candidates.admit(totals, task.rows, columns, scratch)
            if columns != task.rows:
                transposed = transposed_room[: totals.size].reshape(totals.shape[::-1])
                transpose(totals, transposed)
                self._candidates.admit(transposed[: _length(columns)], columns, task.rows, scratch)

    def _do_wide_task(self, task: TileTask) -> None:
        """A wide tile is put together from ordinary ones, and gives its queries a ceiling before it is admitted."""
        scratch = self._candidates.scratch()
        height = _length(task.rows)
        width = schedule.tile_width(self._plan, height)
        room = tile_room(height, width)
        wide = np.empty((height, rounded_up(_length(task.columns[0]), ALIGNMENT)), np.float32)
        for columns in task.columns:
            for part in spans(columns.start, columns.stop, width):
                self._workers.check()
                totals = self._totals.compute(task.rows, part, room)
                at = part.start - columns.start
                wide[:, at : at + totals.shape[1]] = totals
            self._candidates.lower_ceilings(wide, task.rows, columns)
            self._candidates.admit(wide, task.rows, columns, scratch)


def _length(span: slice) -> int:
    return span.stop - span.start
