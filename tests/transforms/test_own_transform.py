"""A transform of one's own is one class and one line."""

from dataclasses import dataclass

import naive_evaluation as naive
import numpy as np
import pytest

import metricknn as mk


@dataclass(frozen=True, eq=False)
class Squash(mk.Transform):
    """Takes each column through tanh, in units of its median size."""

    unit: np.ndarray | None = None

    def fitted_to(self, training):
        return Squash(np.median(np.abs(np.asarray(training.rows)), axis=0))

    def apply(self, block):
        return np.tanh(block / self.unit)


def test_it_survives_tune_save_and_load(tmp_path, monkeypatch):
    monkeypatch.setitem(mk.TRANSFORMS, "squash", Squash)
    rows, labels, queries, truth = naive.split(300, gap=3)
    rows[:, 2:] *= 100
    queries[:, 2:] *= 100
    tuning = mk.tune(rows, labels, queries, truth, norms=["squash"], metrics=["euclidean"], methods=(), probe=False)
    assert tuning.winner.name.startswith("euclidean, norm squash")
    tuning.model.save(tmp_path / "model.npz")
    loaded = mk.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.transform(queries), np.tanh(queries / np.median(np.abs(rows), axis=0)))
    assert (loaded.predict(queries) == truth).mean() == tuning.winner.test_accuracy
    monkeypatch.delitem(mk.TRANSFORMS, "squash")
    with pytest.raises(ValueError, match="needs the part 'squash'"):
        mk.load(tmp_path / "model.npz")


def test_it_goes_by_its_key_in_the_table(monkeypatch):
    monkeypatch.setitem(mk.TRANSFORMS, "soft", Squash)
    monkeypatch.delitem(mk.TRANSFORMS, "squash", raising=False)
    assert mk.Pipeline("soft+l2").name == "euclidean, norm soft+l2"


def test_a_newcomers_slips_are_explained():
    class Half(mk.Transform):
        def apply(self, block):
            return block[:, :2]

    with pytest.raises(ValueError, match=r"define its width\(features\)"):
        mk.evaluate(np.eye(4), [0, 0, 1, 1], pipeline=mk.Pipeline(Half(), k=1))
    with pytest.raises(TypeError, match=r"give a transform as metricknn.Pipeline"):
        mk.evaluate(np.eye(4), [0, 0, 1, 1], norm=Half())
