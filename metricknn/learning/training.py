"""The one mini-batch loop, for built-in losses and users' alike."""

from collections.abc import Iterator
from itertools import islice
from statistics import fmean

import jax
import numpy as np
from jax import Array

from metricknn.data.rows import read
from metricknn.learning.batches import paired_batches, random_batches
from metricknn.learning.schedule import Schedule
from metricknn.learning.step import Stepper
from metricknn.learning.task import Fit, Task

_PATIENCE = 5


def train(task: Task, start: np.ndarray, stepper: Stepper, schedule: Schedule, backend: str) -> Fit:
    """Minimise the loss from the matrix ``start``, and keep the step that held-out rows like best, or the last."""
    rows, width = task.rows.shape
    per_epoch = schedule.steps_per_epoch(rows)
    total, interval = schedule.epoch_count(rows, width) * per_epoch, schedule.check_interval(rows)
    stops_early = schedule.stops_early and task.judge is not None
    task.progress("compiling", 0, 1)
    device = _device(backend)
    steps = _steps(task, jax.device_put(start.astype(np.float32), device), stepper, schedule)
    kept, best, done = start, 0, 0
    checks, scores = [0], [task.scores(start).mean()]
    losses: list[float] = []
    while done < total and not (stops_early and len(checks) - best > _PATIENCE):
        values = []
        for matrix, value in islice(steps, interval):  # noqa: B007, the last matrix is the one checked
            if not done:
                task.progress("compiling", 1, 1)
            done += 1
            values.append(_finite(value, stepper.name, done, per_epoch))
            task.progress(f"training: epoch {-(-done // per_epoch)}, loss {fmean(values):.4g}", done, total)
        losses += [fmean(values)] if losses else [values[0], fmean(values)]
        checks.append(done)
        scores.append(task.scores(np.asarray(matrix)).mean())
        if not stops_early or scores[-1] >= scores[best]:
            kept, best = np.asarray(matrix), len(checks) - 1
    task.progress(f"training: loss {losses[-1]:.4g}", done, done)
    epochs = np.array(checks) / per_epoch
    history = {"epoch": epochs, "loss": np.array(losses)} | ({"validation": np.array(scores)} if task.judge else {})
    note = f"Trained for {epochs[-1]:.3g} epoch{'s' * (done != per_epoch)} on the {device.platform.upper()}"
    if stops_early:
        note += f" and kept {f'epoch {epochs[best]:.3g}' if best else 'the start'}, the best on held-out rows"
    return Fit(kept.astype(np.float64), history, (f"{note}.",))


def _steps(task: Task, matrix: Array, stepper: Stepper, schedule: Schedule) -> Iterator[tuple[Array, Array]]:
    """The matrix after each step, and that step's loss."""
    # Left on no device, the first state would differ in kind from the second, and the step would compile twice.
    state, rate = jax.device_put(stepper.start(matrix), matrix.device), np.float32(schedule.rate(matrix.shape[1]))
    batches = _batches(task, schedule)
    batch = next(batches)
    while batch:
        matrix, state, value = stepper.step(matrix, state, *batch, rate)
        batch = next(batches, ())  # read while the device works
        yield matrix, value


def _batches(task: Task, schedule: Schedule) -> Iterator[tuple[np.ndarray, ...]]:
    rows, draw = len(task.codes), random_batches if schedule.paper else paired_batches
    for _ in range(schedule.epoch_count(*task.rows.shape)):
        for batch in draw(task.codes, schedule.batch_rows(rows), task.rng):
            yield read(task.rows, batch).astype(np.float32), task.codes[batch]


def _finite(value: Array, name: str, step: int, per_epoch: int) -> float:
    loss, matrix_sum = np.asarray(value)
    if np.isfinite(loss) and np.isfinite(matrix_sum):
        return float(loss)
    where = f"at epoch {(step - 1) // per_epoch + 1}, batch {(step - 1) % per_epoch + 1}"
    if np.isfinite(loss):
        raise ValueError(
            f"the loss {name} is finite, but its gradient turned NaN or infinite {where}; a square root or a norm has "
            "no gradient at 0, so use metricknn.losses.distances, or else lower --learning-rate"
        )
    raise ValueError(
        f"the loss {name} turned {'NaN' if np.isnan(loss) else 'infinite'} {where}; lower --learning-rate, or look for "
        "an overflow, a logarithm of 0 or a mean over no pairs (metricknn.losses.masked_mean is safe)"
    )


def _device(backend: str) -> jax.Device:
    device = jax.devices("cpu" if backend == "cpu" else None)[0]
    if backend == "cuda" and device.platform != "gpu":
        raise ValueError(
            "backend is cuda, but JAX finds no GPU; install metricknn[cuda12] or [cuda13], or use --backend auto"
        )
    return device
