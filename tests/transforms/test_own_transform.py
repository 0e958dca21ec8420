"""A transform of one's own is one class and one line."""

from dataclasses import dataclass, replace

import naive_evaluation as naive
import numpy as np
import pytest
from sklearn.feature_selection import SelectKBest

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


@dataclass(frozen=True, eq=False)
class Selection(mk.Transform):
    """Fits the selector that it holds, in place, as scikit-learn's estimators are fitted."""

    selector: SelectKBest

    def fitted_to(self, training):
        self.selector.fit(np.asarray(training.rows), training.labels.values)
        return self

    def width(self, features):
        return self.selector.k

    def apply(self, block):
        return block[:, self.selector.get_support()]


class Delegating(mk.Transform):
    """Hands another transform a changed copy of what it was shown."""

    def fitted_to(self, training):
        return Selection(SelectKBest(k=20)).fitted_to(replace(training, rows=2 * np.asarray(training.rows)))


@pytest.mark.parametrize("transform", [Selection(SelectKBest(k=20)), Delegating()])
def test_however_it_reads_the_labels_noise_validates_at_chance(transform):
    rows, labels = np.random.default_rng(0).normal(size=(100, 1000)), np.arange(100) % 2
    result = mk.evaluate(rows, labels, pipeline=mk.Pipeline(transform), cv=5)
    assert result.validation.curve.max() < 0.7
    chosen = SelectKBest(k=20).fit(rows, labels).get_support()
    np.testing.assert_array_equal(result.model.transform(rows), rows[:, chosen])


def test_it_cannot_write_to_the_callers_rows():
    class Careless(mk.Transform):
        def fitted_to(self, training):
            np.asarray(training.rows)[:] = 0
            return self

    with pytest.raises(ValueError, match="read-only"):
        mk.Pipeline(Careless(), k=1).fit(np.eye(4), [0, 0, 1, 1])


def test_a_forgotten_return_and_a_class_without_a_hash_are_explained():
    @dataclass
    class Forgetful(mk.Transform):
        def fitted_to(self, training):
            pass

    with pytest.raises(TypeError, match="fitted_to must return"):
        mk.Pipeline(Forgetful(), k=1).fit(np.eye(4), [0, 0, 1, 1])
    with pytest.raises(TypeError, match="frozen=True, eq=False"):
        mk.tune(np.eye(4), [0, 0, 1, 1], pipelines=[mk.Pipeline(Forgetful())])
