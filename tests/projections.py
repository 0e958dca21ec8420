"""Projections for tests to start from."""

import numpy as np

import metricknn as mk
from metricknn.data.copies import fingerprints
from metricknn.data.schema import Schema
from metricknn.transforms.chain import Lesson
from metricknn.transforms.linear import Linear


def fitted(rows, norm="none", pca=None):
    """The normalisation, and any PCA after it, as fitted on these rows."""
    return mk.Pipeline.of(norm=norm, pca=pca, k=1).fit(rows, np.zeros(len(rows), int)).projection


def learned(matrix, rows=None, held_out=0, method="lda", mean=None):
    """A matrix that counts as learned from these rows, less the first ``held_out`` of them."""
    held = np.arange(held_out)
    lessons = () if rows is None else (Lesson.of(0, fingerprints(rows), held),)
    return mk.Projection(Schema(matrix.shape[1]), (Linear(matrix, mean),), lessons, method, range(1), held_out=held)


def norm_of(projection):
    """The chain before the learner, as ``l2+center``."""
    return mk.Pipeline(projection).norm


def last_steps(projection):
    """The names of the steps after the learner's matrix or network."""
    return [step.name for step in projection.steps[projection.learned.start + 1 :]]
