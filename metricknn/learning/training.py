"""The one mini-batch loop, for built-in losses and users' alike."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any

import jax
import numpy as np
from jax import Array

from metricknn.data.rows import read
from metricknn.learning import losses
from metricknn.learning.batches import paired_batches, random_batches
from metricknn.learning.input_space import leading_axes, median_distance
from metricknn.learning.methods import is_built_in
from metricknn.learning.step import Stepper, built_in_stepper
from metricknn.learning.training_set import Solution, TrainingSet

_PATIENCE = 5


def train(data: TrainingSet, loss: Any, settings: dict[str, Any]) -> Solution:
    """Minimise a loss, given as a function or by name. Keep the step that held-out rows like best, or the last."""
    schedule = data.schedule
    if isinstance(loss, str):
        loss = getattr(losses, loss.replace("-", "_"))
    if is_built_in(loss) and schedule.optimizer is None:
        stepper = built_in_stepper(loss, data.cosine, **settings)
    else:
        stepper = Stepper(loss, data.cosine, schedule.optimizer, settings)
    rows, width = data.rows.shape
    per_epoch = schedule.steps_per_epoch(rows)
    total = schedule.epoch_count(rows, width) * per_epoch
    interval = schedule.check_interval(rows)
    stops_early = schedule.stops_early and data.validation is not None
    kept = _start(data)
    data.progress("compiling", 0, 1)
    device = _device(data.engine.backend)
    values = []
    checks = [(0.0, np.nan, data.scores(kept).mean())]  # the epoch, the loss and the score
    best = 0
    for done, (matrix, value) in enumerate(_steps(data, jax.device_put(kept, device), stepper), 1):
        values.append(_finite(value, stepper.name, done, per_epoch))
        if done == 1:
            data.progress("compiling", 1, 1)
        recent = fmean(values[(len(checks) - 1) * interval :])
        data.progress(f"training: epoch {(done - 1) // per_epoch + 1}, loss {recent:.4g}", done, total)
        if done % interval and done < total:
            continue
        score = data.scores(np.asarray(matrix)).mean()
        checks.append((done / per_epoch, recent, score))
        if not stops_early or score >= checks[best][2]:
            kept = np.asarray(matrix)
            best = len(checks) - 1
        if len(checks) - best > _PATIENCE:
            break
    data.progress("training", done, done)
    epochs, curve, scores = np.array(checks).T
    curve[0] = values[0]
    history = {"epoch": epochs, "loss": curve}
    if data.validation:
        history["validation"] = scores
    note = f"Trained for {epochs[-1]:.3g} epoch{'s' * (done != per_epoch)} on the {device.platform.upper()}"
    if stops_early:
        step = f"epoch {epochs[best]:.3g}" if best else "the start"
        note += f" and kept {step}, the best on held-out rows"
    return Solution(kept.astype(np.float64), history, (f"{note}.",))


def _start(data: TrainingSet) -> np.ndarray:
    """The identity, or for a smaller embedding the leading principal axes."""
    if data.dim == data.rows.shape[1]:
        return np.eye(data.dim, dtype=np.float32)
    axes = leading_axes(data.sample, data.dim)
    if not data.schedule.paper:
        axes /= median_distance(data.sample[:1000] @ axes.T)
    return axes.astype(np.float32)


def _steps(data: TrainingSet, matrix: Array, stepper: Stepper) -> Iterator[tuple[Array, Array]]:
    """The matrix after each step, and that step's loss."""
    # Left on no device, the first state would differ in kind from the second, and the step would compile twice.
    state = jax.device_put(stepper.start(matrix), matrix.device)
    rate = np.float32(data.schedule.rate(matrix.shape[1]))
    batches = _batches(data)
    batch = next(batches)
    while batch:
        matrix, state, value = stepper.step(matrix, state, *batch, rate)
        batch = next(batches, ())  # read while the device works
        yield matrix, value


def _batches(data: TrainingSet) -> Iterator[tuple[np.ndarray, ...]]:
    draw = random_batches if data.schedule.paper else paired_batches
    for _ in range(data.schedule.epoch_count(*data.rows.shape)):
        for batch in draw(data.codes, data.schedule.batch_rows(len(data.codes)), data.rng):
            yield read(data.rows, batch).astype(np.float32), data.codes[batch]


def _finite(value: Array, name: str, step: int, per_epoch: int) -> float:
    loss, matrix_sum = np.asarray(value)
    if np.isfinite(loss) and np.isfinite(matrix_sum):
        return float(loss)
    epoch, batch = divmod(step - 1, per_epoch)
    where = f"at epoch {epoch + 1}, batch {batch + 1}"
    if np.isfinite(loss):
        raise ValueError(
            f"the loss {name} is finite, but its gradient turned NaN or infinite {where}; a square root or a norm has "
            "no gradient at 0, so use metricknn.losses.distances, or else lower `learning_rate`"
        )
    raise ValueError(
        f"the loss {name} turned {'NaN' if np.isnan(loss) else 'infinite'} {where}; lower `learning_rate`, or look for "
        "an overflow, a logarithm of 0 or a mean over no pairs (metricknn.losses.masked_mean is safe)"
    )


def _device(backend: str) -> jax.Device:
    device = jax.devices("cpu" if backend == "cpu" else None)[0]
    if backend == "cuda" and device.platform != "gpu":
        raise ValueError('JAX finds no GPU; install metricknn[cuda12] or [cuda13], or use `backend="auto"`')
    return device
