"""Rows identified by their content: a fingerprint for each, and the groups of exact copies."""

from math import ceil

import numpy as np

from metricknn.data.rows import Rows, Selected, block_rows, blocks, read
from metricknn.data.sparse import read_sparse, stays_sparse

_SAMPLED_COLUMNS = 32
_FEW_VALUES = 10
_MOST_REPEATS = 0.25
_MOST_KEYS = 32


def fingerprints(rows: Rows, column_step: int = 1, dtype: type = np.float64) -> np.ndarray:
    """A 64-bit hash of each row's values as ``dtype``, whatever their own type and the row's position. -0.0 equals 0.0.

    The hash is the same on every machine, and model files store it, so it must never change.
    With a ``column_step``, only every such column counts.
    """
    keys = _column_keys(rows.shape[1])
    if stays_sparse(rows):  # a zero adds nothing to a hash
        matrix = read_sparse(rows)
        keys = keys[matrix.indices]
        terms = np.where(matrix.indices % column_step, 0, _mixed(matrix.data, keys, dtype) * keys)
        return np.diff(np.insert(terms.cumsum(), 0, 0)[matrix.indptr])
    keys = keys[::column_step]
    hashes = np.empty(rows.shape[0], np.uint64)
    for start, block in blocks(rows):
        hashes[start : start + len(block)] = np.einsum("ij,j->i", _mixed(block[:, ::column_step], keys, dtype), keys)
    return hashes


def outlines(rows: Rows) -> np.ndarray:
    """A hash of where each row rises from one column to the next. It outlasts scaling, and mostly rounding too.

    Model files store it, so it must never change.
    """
    return np.concatenate([fingerprints(np.packbits(part[:, 1:] > part[:, :-1], axis=1)) for _, part in blocks(rows)])


@np.errstate(over="ignore")
def _mixed(values: np.ndarray, keys: np.ndarray, dtype: type) -> np.ndarray:
    # Adding 0.0 gives -0.0 the bits of 0.0.
    bits = np.add(values, 0.0, dtype=dtype).astype(np.float64, copy=False).view(np.uint64)
    bits ^= bits >> 32
    bits *= keys
    bits ^= bits >> 29
    return bits


def copy_groups(rows: Rows) -> np.ndarray | None:
    """For each row, the number of the first row that equals it; or None if no row has a copy."""
    # A few columns rule out most rows before any is hashed whole.
    column_step = ceil(rows.shape[1] / _SAMPLED_COLUMNS)
    _, kinds, sizes = np.unique(fingerprints(rows, column_step), return_inverse=True, return_counts=True)
    suspects = np.flatnonzero(sizes[kinds] > 1)
    _, firsts, kinds = np.unique(fingerprints(Selected(rows, suspects)), return_index=True, return_inverse=True)
    if len(firsts) == len(suspects):
        return None
    groups = np.arange(rows.shape[0])
    groups[suspects] = suspects[firsts[kinds]]
    return groups


def copied_rows(references: Rows, queries: Rows) -> np.ndarray:
    """The numbers of the queries that equal a reference. A few columns rule out most before any is hashed whole."""
    step = ceil(queries.shape[1] / _SAMPLED_COLUMNS)
    known = fingerprints(references, step)
    asked = fingerprints(queries, step)
    suspects = np.flatnonzero(np.isin(asked, known))
    originals = Selected(references, np.flatnonzero(np.isin(known, asked)))
    return suspects[np.isin(fingerprints(Selected(queries, suspects)), fingerprints(originals))]


def count_distinct(hashes: np.ndarray) -> int:
    """How many different hashes there are."""
    return len(np.unique(hashes, return_counts=True)[1])  # for counts NumPy sorts, which is faster here


def is_in(hashes: np.ndarray, known: np.ndarray) -> np.ndarray:
    """`numpy.isin` by one sort, which for hashes is many times faster."""
    known = np.sort(known, axis=None)
    return np.searchsorted(known, hashes, "right") > np.searchsorted(known, hashes)


def chance_matches(known: np.ndarray, count: int, discrete: bool) -> float:
    """The most of ``count`` new rows that chance would make equal to rows with the ``known`` fingerprints.

    New rows repeat the known ones about as often as those repeat each other. But rows that nearly all have copies,
    and are not ``discrete``, have been copied on purpose.
    """
    sizes = np.unique(known, return_counts=True)[1]
    expected = count * min(sizes[sizes > 1].sum() / max(len(known), 1), 1 if discrete else _MOST_REPEATS)
    return 1.5 * expected + 3 * expected**0.5


def are_discrete(rows: Rows, copies: np.ndarray) -> bool:
    """Whether the rows repeat because their columns have few values, so that new rows will repeat them too.

    Two rows of such a table are equal about as often as they would be if each column were shuffled on its own.
    Measurements that were merely copied are equal far more often than that. Bytes may be packed bits, which are then
    the columns. ``copies`` is from `copy_groups`.
    """
    originals, sizes = np.unique(copies, return_counts=True)
    some = slice(block_rows(rows.shape[1]))
    shares = sizes[some] / sizes[some].sum()
    columns = read(rows, originals[some]).T
    columns = columns[(columns != columns[:, :1]).any(axis=1)]
    if len(columns) == 1 and len(shares) > _FEW_VALUES and (columns % 1).any():
        return False
    least = 0.1 * np.square(sizes / len(copies)).sum()
    if _repeat_by_chance(columns, shares, least):
        return True
    return rows.dtype == np.uint8 and _repeat_by_chance(np.unpackbits(columns.astype(np.uint8), axis=0), shares, least)


def _repeat_by_chance(columns: np.ndarray, shares: np.ndarray, least: float) -> bool:
    """Whether two rows with these shares have the ``least`` chance to be equal, were each column shuffled on its own.

    A column that follows from earlier ones is left out. The keys that it may follow from are each earlier column, and
    all of them up to there.
    """
    keys: list[np.ndarray] = []
    together = np.zeros(len(shares), int)
    chance = 1.0
    for codes in sorted(map(_codes, columns), key=np.max, reverse=True):
        if any(_follows_from(key, codes) for key in keys[:_MOST_KEYS]):
            continue
        chance *= np.square(np.bincount(codes, shares)).sum()
        if chance < least:
            return False
        together = _codes(together * len(shares) + codes)
        keys += [codes, together]
    return True


def _follows_from(key: np.ndarray, codes: np.ndarray) -> bool:
    """Whether rows of one key always have one code, and are too many for that to be luck."""
    kinds = key.max() + 1
    luck = np.square(np.bincount(codes) / len(codes)).sum() ** (len(codes) - kinds)
    code_of = np.empty(kinds, int)
    code_of[key] = codes
    return bool(3 * kinds <= len(codes) and luck < 0.01 and np.array_equal(code_of[key], codes))


def _codes(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _column_keys(width: int) -> np.ndarray:
    """An odd 64-bit multiplier for each column, from the SplitMix64 sequence."""
    keys = np.arange(1, width + 1, dtype=np.uint64) * 0x9E3779B97F4A7C15
    keys = (keys ^ (keys >> 30)) * 0xBF58476D1CE4E5B9
    keys = (keys ^ (keys >> 27)) * 0x94D049BB133111EB
    return (keys ^ (keys >> 31)) | 1
