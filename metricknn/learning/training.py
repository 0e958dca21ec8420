"""The one mini-batch loop, for built-in losses and users' alike."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from statistics import fmean
from typing import Any

import jax
import numpy as np
import optax
from jax import Array

from metricknn.data.rows import read
from metricknn.learning import losses
from metricknn.learning.methods import is_built_in
from metricknn.learning.scatter import class_means
from metricknn.learning.start import HELD_VALUES, read_float32
from metricknn.learning.step import Stepper, built_in_stepper
from metricknn.learning.supervision import Batch
from metricknn.learning.targets import rows_per_anchor, target_batches
from metricknn.learning.training_set import Solution, TrainingSet
from metricknn.learning.weights import Weights, as_solution, feature_spread, first_weights

_PATIENCE = 5
_NOISE = 0.1
_FEW_STEPS = 50
_FEW_ROWS = 400
_running_mean = jax.jit(optax.incremental_update)


@dataclass(frozen=True)
class _Check:
    """The state of training at one look at the held-out rows."""

    epoch: float
    loss: float
    scores: np.ndarray


@dataclass(frozen=True)
class _Variant:
    """One way to train. Given ``target_neighbors``, each batch holds anchors with their targets from the whole set."""

    data: TrainingSet
    stepper: Stepper
    target_neighbors: int = 0
    notes: tuple[str, ...] = ()


def train(data: TrainingSet, loss: Any, settings: dict[str, Any], smoother: dict[str, Any]) -> Solution:
    """Minimise a loss, given as a function or by name. Where there are several ways, held-out rows choose.

    On a tiny set, the ``smoother`` settings are tried in the place of any that the caller left at their defaults.
    """
    if isinstance(loss, str):
        loss = getattr(losses, loss.replace("-", "_"))
    if math.prod(data.rows.shape) <= HELD_VALUES:
        data = replace(data, rows=read_float32(data.rows))
    usual, *others = _variants(data, loss, settings, smoother)
    best = _minimize(usual)
    for variant in others if data.validation else ():
        solution = _minimize(variant)
        if data.prefers(data.scores(solution), data.scores(best)):
            best = solution
    return best


def _variants(data: TrainingSet, loss: Any, settings: dict[str, Any], smoother: dict[str, Any]) -> Iterator[_Variant]:
    """The ways to train on this loss, the usual one first."""
    stepper = _stepper(data, loss, settings)
    if data.supervision.kind in ("classes", "numbers") and not data.schedule.paper:
        tiny = data.cannot_overfit and data.supervision.size <= _FEW_ROWS
        if tiny and data.validation and not smoother.keys() <= settings.keys():
            changes = ", ".join(f"{key} {value:g}" for key, value in smoother.items())
            note = f"With so few rows and features, {changes} took the default's place."
            yield _Variant(data, _stepper(data, loss, smoother | settings), notes=(note,))
        count = stepper.target_neighbors if data.supervision.kind == "classes" else 0
        # A batch of all the rows holds the whole set's targets already.
        if count and rows_per_anchor(count) <= data.schedule.batch_rows(data.supervision.size) < data.supervision.size:
            yield _Variant(data, stepper, count, ("The targets were the nearest rows of the whole set.",))
    for reading in data.supervision.readings():
        yield _Variant(replace(data, supervision=reading), stepper, notes=reading.notes)


def _stepper(data: TrainingSet, loss: Any, settings: dict[str, Any]) -> Stepper:
    if is_built_in(loss) and data.schedule.optimizer is None:
        return built_in_stepper(loss, data.cosine, **settings)
    return Stepper(loss, data.cosine, data.schedule.optimizer, settings)


def _minimize(variant: _Variant) -> Solution:
    """Keep the step that held-out rows like best, or the last."""
    data = variant.data
    schedule = data.schedule
    rows = data.supervision.size
    per_epoch = schedule.steps_per_epoch(rows)
    total = schedule.epoch_count(rows, data.rows.shape[1]) * per_epoch
    interval = schedule.check_interval(rows)
    stops_early = schedule.stops_early and data.validation is not None
    start = first_weights(data)
    first = kept = replace(as_solution(start), parameters=data.parameters)
    data.progress("compiling", 0, 1)
    device = _device(data.engine.backend)
    values = []
    checks = [_Check(0.0, np.nan, data.scores(kept))]
    kept_at = 0
    for done, (weights, parameters, value) in enumerate(_steps(variant, start, total, device), 1):
        values.append(_finite(value, variant.stepper.name, done, per_epoch))
        if done == 1:
            data.progress("compiling", 1, 1)
        recent = fmean(values[(len(checks) - 1) * interval :])
        data.progress(f"training: epoch {(done - 1) // per_epoch + 1}, loss {recent:.4g}", done, total)
        if done % interval and done < total:
            continue
        solution = replace(
            as_solution(weights), parameters={name: np.array(parameters[name]) for name in data.parameters}
        )
        checks.append(_Check(done / per_epoch, recent, data.scores(solution)))
        best = max((check.scores for check in checks), key=np.mean)
        if not (stops_early and data.prefers(best, checks[-1].scores)):
            kept = solution
            kept_at = len(checks) - 1
        if len(checks) - kept_at > _PATIENCE:
            break
    data.progress("training", done, done)
    note = f"Trained for {checks[-1].epoch:.3g} epoch{'s' * (done != per_epoch)} on the {device.platform.upper()}"
    if stops_early:
        step = f"epoch {checks[kept_at].epoch:.3g}" if kept_at else "the start"
        note += f" and kept {step}, as held-out rows chose"
    notes = (*variant.notes, f"{note}.")
    if total < _FEW_STEPS:
        notes += (f"That is only {total} step{'s' * (total > 1)}, which may be too few to learn much; raise `epochs`.",)
    return replace(kept, history=_history(checks, values[0]), notes=notes, start=first if stops_early else None)


def _history(checks: list[_Check], first_loss: float) -> dict[str, np.ndarray]:
    history = {
        "epoch": np.array([check.epoch for check in checks]),
        "loss": np.array([first_loss] + [check.loss for check in checks[1:]]),
    }
    scores = np.array([check.scores.mean() for check in checks])
    return history if np.isnan(scores).all() else history | {"validation": scores}


def _steps(
    variant: _Variant, start: Weights, total: int, device: jax.Device
) -> Iterator[tuple[Weights, dict[str, Array], Array]]:
    """The weights and the loss's parameters after each step, and that step's loss.

    The steps of a network, and those on LMNN's few anchors, are noisy. There it gives the weights' running mean.
    """
    data = variant.data
    stepper = variant.stepper
    targets = variant.target_neighbors
    needs_proxies = stepper.wants_proxies and "proxies" not in data.parameters
    proxies = {"proxies": _first_proxies(data, start)} if needs_proxies else {}
    trained = jax.device_put((start, proxies | data.parameters), device)
    # Left on no device, the first state would differ in kind from the second, and the step would compile twice.
    state = jax.device_put(stepper.start(trained), device)
    mean = jax.device_put(start, device)
    batches = ((_inputs(data, rows), labels) for rows, labels in islice(_batches(data, targets), total))
    batch = next(batches)
    for done in range(total):
        rate = np.float32(data.schedule.rate(data.rows.shape[1], done))
        rates = rate, dict.fromkeys(trained[1], rate) | data.schedule.rates_of(data.parameters)
        trained, state, value = stepper.step(trained, state, *batch, rates)
        batch = next(batches, batch)  # read while the device works
        weights, parameters = trained
        if data.hidden or targets:
            mean = _running_mean(weights, mean, np.float32(8 / (done + 8)))
            weights = mean
        yield weights, parameters, value


def _inputs(data: TrainingSet, rows: np.ndarray) -> np.ndarray:
    """A batch in float32. A network's is blurred a little, so that it cannot learn the rows by heart."""
    inputs = read(data.rows, rows).astype(np.float32, copy=False)
    if data.hidden:
        inputs += _NOISE * feature_spread(inputs.shape[1]) * data.rng.standard_normal(inputs.shape, np.float32)
    return inputs


def _batches(data: TrainingSet, target_neighbors: int) -> Iterator[Batch]:
    """Batches without end."""
    size = data.schedule.batch_rows(data.supervision.size)
    if target_neighbors:
        yield from target_batches(data, size, target_neighbors)
    while True:
        yield from data.supervision.batches(size, data.rng, paper=data.schedule.paper)


def _first_proxies(data: TrainingSet, start: Weights) -> np.ndarray:
    """Each class's mean embedding."""
    if data.supervision.kind != "classes":
        raise ValueError(f"a loss that takes proxies needs class labels, but was given {data.supervision.kind}")
    _, codes = data.supervision.chunks()
    return as_solution(start).embed(class_means(data.rows, codes).astype(np.float32))


def _finite(value: Array, name: str, step: int, per_epoch: int) -> float:
    loss, weight_sum = np.asarray(value)
    if np.isfinite(loss) and np.isfinite(weight_sum):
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
        message = 'JAX finds no GPU, so training runs on the CPU; pip install "jax[cuda13]", or "jax[cuda12]"'
        warnings.warn(message, stacklevel=2)
    return device
