import re
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import naive_learning as naive
import numpy as np
import optax
import pytest

from metricknn import Learner, Pipeline, learn, load, losses
from metricknn.learning.step import Stepper
from metricknn.learning.weights import Weights

pytestmark = pytest.mark.slow

ROWS, LABELS = naive.noisy_blobs()


def pull(embeddings, labels, weight=1.0):
    return weight * losses.masked_mean(losses.squared_distances(embeddings), losses.pair_masks(labels)[0])


def test_the_documented_example_runs_and_helps():
    page = (Path(__file__).parents[2] / "docs" / "custom-losses.md").read_text()
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    scores = names["projection"].history["validation"]
    assert scores.max() > scores[0]


def test_a_built_in_loss_uses_no_door_that_a_users_cannot():
    def mine(embeddings, labels, inputs):
        assert labels.dtype == jnp.int32 and embeddings.shape == inputs.shape == (120, 10)
        return losses.lmnn(embeddings, labels, inputs=inputs)

    projection = learn(ROWS, LABELS, mine, epochs=20)
    assert projection.method == "mine"
    assert np.array_equal(projection.matrix, learn(ROWS, LABELS, "lmnn", epochs=20).matrix)


def test_a_built_in_loss_passed_as_a_function_keeps_its_unit_rows():
    projection = learn(ROWS, LABELS, partial(losses.cosine_nca), epochs=1)
    assert (projection.method, projection.steps[-1].name) == ("cosine-nca", "l2")


def test_cosine_gives_the_loss_and_the_user_unit_rows():
    projection = learn(ROWS, LABELS, lambda embeddings, _: (embeddings**2).sum(axis=1).mean(), cosine=True, epochs=1)
    assert projection.history["loss"][0] == pytest.approx(1)
    np.testing.assert_allclose(np.linalg.norm(projection.transform(ROWS), axis=1), 1)


def test_an_optimiser_takes_its_own_steps_on_a_loss_with_its_own_settings():
    rows, labels = naive.blobs(12, d=2)
    found = learn(rows, labels, pull, weight=3.0, optimizer=optax.sgd(0.01), recipe="paper", epochs=1).matrix

    def slow(matrix):
        return 3 * naive.mean([naive.squares(rows @ matrix.T)[pair] for pair in naive.pairs(labels, True)])

    np.testing.assert_allclose(found, np.eye(2) - 0.01 * naive.gradient(slow, np.eye(2)), atol=1e-6)


@pytest.mark.parametrize("optimizer", [optax.adamw(0.01), optax.polyak_sgd(1.0)], ids=["the matrix", "the loss"])
def test_optimisers_that_need_more_than_the_gradient(optimizer):
    curve = learn(ROWS, LABELS, pull, optimizer=optimizer, epochs=12, early_stopping=False).history["loss"]
    assert curve[-1] < 0.9 * curve[0]


def aiming(embeddings, labels, scale, aims):
    return losses.nca(embeddings, labels) + (scale - 11) ** 2 + ((aims - jnp.array([0.2, -0.1])) ** 2).sum()


def test_a_losss_own_parameters_are_trained_and_kept(tmp_path):
    first = {"scale": 10, "aims": np.zeros(2)}
    projection = learn(ROWS, LABELS, aiming, parameters=first, early_stopping=False)
    projection.save(tmp_path / "projection.npz")
    for found in (projection.parameters, load(tmp_path / "projection.npz").parameters):
        assert found["scale"] == pytest.approx(11, abs=0.05)
        np.testing.assert_allclose(found["aims"], [0.2, -0.1], atol=0.01)
    assert not first["aims"].any()


def test_an_optimiser_takes_its_own_steps_on_parameters_too():
    learner = Learner(
        aiming, parameters={"scale": 10, "aims": np.zeros(2)}, optimizer=optax.sgd(0.1), holdout=0, epochs=1
    )
    (pipeline,) = {Pipeline(learner, k=1)}
    found = pipeline.fit(ROWS, LABELS).projection.parameters
    assert [found["scale"], *found["aims"]] == pytest.approx([10.2, 0.04, -0.02])


def test_no_product_of_a_step_is_left_to_a_gpus_lower_precision():
    stepper = Stepper(losses.cosine_nca, True, None)
    weights, rates = Weights(jnp.eye(10), [], [], {}), Weights(0.1, 0.1, 0.1, {})
    program = str(jax.make_jaxpr(stepper.step)(weights, stepper.start(weights), ROWS, LABELS, rates))
    assert program.count("dot_general") == program.count("precision=(Precision.HIGHEST, Precision.HIGHEST)") >= 4


def test_a_loss_that_reads_a_changed_variable_is_compiled_again():
    weights = [1.0]

    def loss(embeddings, labels):
        return weights[0] * (embeddings**2).mean()

    first = learn(ROWS, LABELS, loss, epochs=1).history["loss"][0]
    weights[0] = 2.0
    assert learn(ROWS, LABELS, loss, epochs=1).history["loss"][0] == pytest.approx(2 * first)


def per_row(embeddings, labels):
    return embeddings.sum(axis=1)


def no_return(embeddings, labels):
    embeddings.sum()


def branches(embeddings, labels):
    return embeddings.sum() if labels[0] else 0.0


def bare_root(embeddings, labels):
    return jnp.linalg.norm(embeddings[:, None] - embeddings, axis=2).mean()


def negative_log(embeddings, labels):
    return jnp.log((embeddings**2).sum(axis=1).mean() - 0.3)


@pytest.mark.parametrize(
    ("loss", "error", "message"),
    [
        (per_row, TypeError, r"per_row must return one .* scalar, but returned float32 of shape \(120,\)"),
        (no_return, TypeError, "no_return must return .* but returned NoneType"),
        (
            branches,
            TypeError,
            rf"failed at .*test_custom_losses.py, line {branches.__code__.co_firstlineno + 1}.*where",
        ),
        (lambda embeddings: 0, TypeError, r"cannot be called as loss\(embeddings, labels"),
        (bare_root, ValueError, "bare_root is finite, but its gradient turned NaN .* at epoch 1, batch 1"),
        (negative_log, ValueError, "negative_log turned NaN at epoch [2-9], batch 1"),
    ],
)
def test_a_faulty_loss_gets_an_error_that_says_where(loss, error, message):
    with pytest.raises(error, match=message):
        learn(ROWS, LABELS, loss)


def test_a_faulty_optimiser_is_named():
    with pytest.raises(TypeError, match="`optimizer` must be an optax optimiser"):
        learn(ROWS, LABELS, pull, optimizer=optax.adam)
    with pytest.raises(ValueError, match="give the rate to your optimizer"):
        learn(ROWS, LABELS, pull, optimizer=optax.adam(1e-3), learning_rate=1e-3)


def test_a_users_copy_of_lmnn_learns_what_the_built_in_one_does():
    def my_lmnn(embeddings, labels, *, inputs, target_neighbors=4):
        return losses.lmnn(embeddings, labels, inputs=inputs, target_neighbors=target_neighbors)

    random = np.random.default_rng(0)
    labels = np.arange(600) % 3
    rows = random.normal(size=(600, 6)) + labels[:, None]
    ours, theirs = (learn(rows, labels, loss, batch_size=100, epochs=3, holdout=0) for loss in ("lmnn", my_lmnn))
    assert "nearest rows of the whole set" in " ".join(theirs.notes)
    np.testing.assert_allclose(theirs.matrix, ours.matrix, rtol=1e-4, atol=1e-6)
