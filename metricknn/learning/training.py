"""The one mini-batch loop, for built-in losses and users' alike."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice
from statistics import fmean

import jax
import numpy as np
import optax

from metricknn.data.rows import read
from metricknn.learning.methods import Method
from metricknn.learning.scatter import class_means
from metricknn.learning.start import read_float32
from metricknn.learning.step import Stepper
from metricknn.learning.supervision import Batch
from metricknn.learning.targets import rows_per_anchor, target_batches
from metricknn.learning.training_set import Solution, TrainingSet
from metricknn.learning.weights import Weights, feature_spread, first_weights

_PATIENCE = 5
_NOISE = 0.1
_PARAMETER_RATE = 0.003
_FEW_STEPS = 50
_FEW_ROWS = 400
_HELD_VALUES = 1 << 24
"""Rows of up to this many values in all are prepared once, and not for each batch."""
_running_mean = jax.jit(optax.incremental_update)
_kept_stepper = lru_cache(32)(Stepper)
"""Built-in losses keep their compiled steps. A user's may read a global that has changed, so it does not."""


def train(data: TrainingSet, method: Method) -> Solution:
    """Minimise a method's loss. Where there are several ways, held-out rows choose."""
    if math.prod(data.rows.shape) <= _HELD_VALUES:
        data = replace(data, rows=read_float32(data.rows))
    solutions = _each_way(data, method)
    best = next(solutions)
    for solution in solutions if data.validates else ():
        if data.prefers(data.scores(solution), data.scores(best)):
            best = solution
    return best


def _each_way(data: TrainingSet, method: Method) -> Iterator[Solution]:
    """Train in each of the ways that suit this loss and these rows, the usual one first."""
    schedule = data.schedule
    teacher = data.supervision
    is_labelled = teacher.kind in ("classes", "numbers")
    settings = (method.paper if schedule.paper else {}) | ({} if is_labelled else method.unlabelled) | method.given
    make = Stepper if method.own_loss or schedule.optimizer else _kept_stepper
    bind = partial(make, method.loss, data.cosine, schedule.optimizer)
    stepper = bind(**settings)
    if is_labelled and not schedule.paper:
        is_tiny = data.cannot_overfit and teacher.size <= _FEW_ROWS
        if is_tiny and data.validates and method.smoother.keys() - settings:
            changes = ", ".join(f"{key} {value:g}" for key, value in method.smoother.items())
            note = f"With so few rows and features, {changes} took the default's place."
            yield _minimize(data, bind(**method.smoother | settings), method.parameters, (note,))
        if teacher.kind == "classes" and {"inputs", "target_neighbors"} <= stepper.declared.keys():
            targets = stepper.declared["target_neighbors"].default
            # A batch of all the rows holds the whole set's targets already.
            if targets and rows_per_anchor(targets) <= schedule.batch_rows(teacher.size) < teacher.size:
                note = "The targets were the nearest rows of the whole set."
                yield _minimize(data, stepper, method.parameters, (note,), targets)
    for reading in teacher.readings():
        yield _minimize(replace(data, supervision=reading), stepper, method.parameters, reading.notes)


def _minimize(
    data: TrainingSet, stepper: Stepper, parameters: dict[str, np.ndarray], notes: tuple[str, ...], targets: int = 0
) -> Solution:
    """Keep the step that held-out rows like best, or the last.

    Given a number of ``targets``, each batch holds anchors with that many target neighbours from the whole set.
    """
    per_epoch = data.schedule.steps_per_epoch(data.supervision.size)
    total, interval = data.schedule.steps(per_epoch, data.width)
    stops_early = data.schedule.stops_early and data.validates
    start = first_weights(data, parameters)
    first = kept = start.solution()
    data.progress("compiling", 0, 1)
    device = _device(data.engine.backend)
    losses = []
    checked_at = [0]
    scores = [data.scores(first)]
    kept_at = 0
    for done, (weights, outcome) in enumerate(_steps(data, stepper, start, targets, total, device), 1):
        epoch, batch = divmod(done - 1, per_epoch)
        losses.append(_finite(outcome, stepper.name, f"at epoch {epoch + 1}, batch {batch + 1}"))
        if done == 1:
            data.progress("compiling", 1, 1)
        data.progress(f"training: epoch {epoch + 1}, loss {fmean(losses[checked_at[-1] :]):.4g}", done, total)
        if done % interval and done < total:
            continue
        solution = weights.solution()
        checked_at.append(done)
        scores.append(data.scores(solution))
        if not (stops_early and data.prefers(max(scores, key=np.mean), scores[-1])):
            kept = solution
            kept_at = done
        if done - kept_at >= _PATIENCE * interval:
            break
    data.progress("training", done, done)

    note = f"Trained for {done / per_epoch:.3g} epoch{'s' * (done != per_epoch)} on the {device.platform.upper()}"
    if stops_early:
        step = f"epoch {kept_at / per_epoch:.3g}" if kept_at else "the start"
        note += f" and kept {step}, as held-out rows chose"
    notes += (f"{note}.",)
    if total < _FEW_STEPS:
        notes += (f"That is only {total} step{'s' * (total > 1)}, which may be too few to learn much; raise `epochs`.",)
    between_checks = map(fmean, np.split(losses, checked_at[1:-1]))
    history = {"epoch": np.divide(checked_at, per_epoch), "loss": np.array([losses[0], *between_checks])}
    if data.validates:
        history["validation"] = np.mean(scores, axis=1)
    return replace(kept, notes=notes, history=history, start=first if stops_early else None)


def _steps(
    data: TrainingSet, stepper: Stepper, start: Weights, targets: int, total: int, device: jax.Device
) -> Iterator[tuple[Weights, jax.Array]]:
    """The weights after each step, and that step's loss beside the sum of the weights.

    The steps of a network, and those on LMNN's few anchors, are noisy. There it gives the weights' running mean.
    """
    schedule = data.schedule
    # Under RMSProp a parameter's rate follows its own size, whatever the matrix's.
    sized = start.parameters if schedule.optimizer is None else {}
    own_rates = {name: _PARAMETER_RATE * (float(abs(value).mean()) or 1) for name, value in sized.items()}
    if "proxies" in stepper.declared and "proxies" not in start.parameters:
        start = start._replace(parameters={"proxies": _first_proxies(data, start), **start.parameters})
    weights = mean = jax.device_put(start, device)
    # Left on no device, the first state would differ in kind from the second, and the step would compile twice.
    state = jax.device_put(stepper.start(weights), device)
    batches = islice(_batches(data, targets), total)
    batch = next(batches)
    for done in range(total):
        rate = np.float32(schedule.rate(data.width, done))
        rates = Weights._make([rate, rate, rate, dict.fromkeys(start.parameters, rate) | own_rates])
        weights, state, outcome = stepper.step(weights, state, *batch, rates)
        batch = next(batches, batch)  # read while the device works
        mean = _running_mean(weights, mean, np.float32(8 / (done + 8))) if schedule.hidden or targets else weights
        yield mean._replace(parameters=weights.parameters), outcome


def _batches(data: TrainingSet, targets: int) -> Iterator[Batch]:
    """Float32 inputs with their labels, without end. A network's are blurred, so that it cannot learn them by heart."""
    schedule = data.schedule
    size = schedule.batch_rows(data.supervision.size)
    while True:
        if targets:
            drawn = target_batches(data, size, targets)
        else:
            drawn = data.supervision.batches(size, data.rng, schedule.paper)
        for rows, labels in drawn:
            inputs = read(data.rows, rows).astype(np.float32, copy=False)
            if schedule.hidden:
                inputs += _NOISE * feature_spread(data.width) * data.rng.standard_normal(inputs.shape, np.float32)
            yield inputs, labels


def _first_proxies(data: TrainingSet, start: Weights) -> np.ndarray:
    """Each class's mean embedding."""
    if data.supervision.kind != "classes":
        raise ValueError(f"a loss that takes proxies needs class labels, but was given {data.supervision.kind}")
    means = class_means(data.rows, data.supervision.codes).astype(np.float32)
    return start.solution().embed(means)


def _finite(outcome: jax.Array, name: str, where: str) -> float:
    """A step's loss, if it and the weights are finite."""
    loss, weight_sum = np.asarray(outcome).tolist()
    if not math.isfinite(loss):
        raise ValueError(
            f"the loss {name} turned {'NaN' if math.isnan(loss) else 'infinite'} {where}; lower `learning_rate`, or "
            "look for an overflow, a logarithm of 0 or a mean over no pairs (metricknn.losses.masked_mean is safe)"
        )
    if not math.isfinite(weight_sum):
        raise ValueError(
            f"the loss {name} is finite, but its gradient turned NaN or infinite {where}; a square root or a norm has "
            "no gradient at 0, so use metricknn.losses.distances, or else lower `learning_rate`"
        )
    return loss


def _device(backend: str) -> jax.Device:
    device = jax.devices("cpu" if backend == "cpu" else None)[0]
    if backend == "cuda" and device.platform != "gpu":
        message = 'JAX finds no GPU, so training runs on the CPU; pip install "jax[cuda13]", or "jax[cuda12]"'
        warnings.warn(message, stacklevel=2)
    return device
