"""References beyond the labelled rows: rows without labels, and the classes' names as an encoder embeds them."""

import re
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array, diags_array

from metricknn.data.data import Data
from metricknn.data.joining import joined
from metricknn.labelling.graph import shares_of, spread

_FEW_IN_A_CLASS = 10


@dataclass(frozen=True, eq=False)
class ExtraRows:
    """The labelled rows, then any names, and then any rows without labels.

    Attributes:
        data: All of them. The labels of those that have none are only placeholders.
        names: The numbers of the rows that are classes' names, and ``unlabelled`` those of the rows without labels.
    """

    data: Data
    names: np.ndarray
    unlabelled: np.ndarray

    @classmethod
    def of(cls, training: Data, names: Data | None, unlabelled: Data | None) -> "ExtraRows":
        """From rows that are `Data.aligned` to the ``training`` rows."""
        data = training
        if names:
            data = joined(data, names, "class")
        named = len(data)
        if unlabelled:
            placeholders = training.task.select(np.zeros(len(unlabelled), int))
            data = joined(data, replace(unlabelled, labels=placeholders), "unlabelled")
        return cls(data, np.arange(len(training), named), np.arange(named, len(data)))

    def taught(
        self, teach: np.ndarray, judge: np.ndarray, links: csr_array | None, memory: int | str | None
    ) -> tuple[Data, np.ndarray]:
        """All rows with the labels that those of ``teach`` give them, and the numbers of the rows that have one.

        No other row's label is read. Only the classes of ``teach`` have their names. The rows to ``judge``, and
        their groups, are cut out of the ``links``, as new rows would be.
        """
        task = self.data.task.as_classes()
        known = np.concatenate([teach, self.names[np.isin(task.codes[self.names], task.codes[teach])]])
        codes = np.full(len(self.data), -1, np.int32)
        codes[known] = task.codes[known]
        if links is not None:
            groups = self.data.group_codes
            free = self.unlabelled
            free = free if groups is None else free[~np.isin(groups[free], groups[judge])]
            inside = diags_array(np.bincount(np.r_[known, free], minlength=len(codes)).astype(np.float32))
            shares = shares_of(spread(inside @ links @ inside, codes, memory))[free]
            codes[free] = np.where(shares.any(axis=1), shares.argmax(axis=1), -1)
        labels = replace(task, codes=np.where(codes < 0, task.codes, codes))
        return replace(self.data, labels=labels), np.flatnonzero(codes >= 0)


def class_names(training: Data) -> Data | None:
    """A labelled row for each class's name, if the rows are texts, the labels are few, and the names are words."""
    encoder = training.schema.encoder
    if encoder is None or encoder.takes_images:
        return None
    labels = training.task.as_classes()
    words = [re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).strip() for name in labels.class_names]
    codes = np.flatnonzero([bool(re.search(r"[^\W\d]{2}", text)) for text in words])
    if not len(codes) or np.median(labels.sizes) > _FEW_IN_A_CLASS:
        return None
    names = training.aligned([words[code] for code in codes], name="the classes' names")
    ids = np.array([f"class {labels.class_names[code]}" for code in codes])
    return replace(names, labels=replace(labels, codes=codes.astype(np.int32)), ids=ids)
