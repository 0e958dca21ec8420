import dask.array as da
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from metricknn.data.arrays import column_names, on_gpu, to_numpy
from metricknn.data.labels import Labels
from metricknn.data.rows import read
from metricknn.data.schema import Schema
from metricknn.data.validation import check_choice, check_count


def check_rows(rows, name):
    return Schema.read_plain(rows, name)[1]


X = np.array([[0.5, 1, 0], [-2, 3, 1], [4, 96, 1]])  # exact in bfloat16
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])

KINDS = {
    "lists": X.tolist,
    "list of arrays": lambda: list(X),
    "objects": lambda: X.astype(object),
    "float16": lambda: X.astype(np.float16),
    "bfloat16": lambda: X.astype(ml_dtypes.bfloat16),
    "unmasked": lambda: np.ma.array(X),
    "sparse": lambda: sparse.csr_matrix(X),
    "frame": lambda: FRAME,
    "mixed frame": lambda: FRAME.astype({"a": "Float32", "b": "Int64", "c": bool}),
    "arrow frame": lambda: FRAME.convert_dtypes(dtype_backend="pyarrow"),
    "series of arrays": lambda: pd.Series(list(X)),
    "frame of lists": lambda: pd.DataFrame({"embedding": X.tolist()}),
    "jax": lambda: jnp.asarray(X),
    "jax bfloat16": lambda: jnp.asarray(X.astype(ml_dtypes.bfloat16)),
    "dask": lambda: da.from_array(X, chunks=2),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", KINDS)
def test_arrays_of_any_library_give_their_values(kind):
    rows = read(check_rows(KINDS[kind](), "rows"))
    assert type(rows) is np.ndarray
    assert rows.dtype.kind == "f"
    assert_array_equal(rows, X)


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(X, requires_grad=True)
    for rows in (tensor, tensor.bfloat16(), tensor.half(), tensor.to_sparse(), list(tensor)):
        assert_array_equal(check_rows(rows, "rows"), X)
    assert Labels.encode(torch.tensor([5, 3, 5])).codes.tolist() == [0, 1, 0]
    assert Labels.encode(list(torch.tensor([5, 3, 5]))).codes.tolist() == [0, 1, 0]


class DeviceArray:
    """Behaves as CuPy's does: no implicit copy to the host, and no interface for a type that NumPy lacks."""

    __module__ = "cupy"

    def __init__(self, values):
        self.values, self.shape, self.dtype = values, values.shape, values.dtype

    @property
    def __cuda_array_interface__(self):
        return {"typestr": self.dtype.str, "shape": self.shape}

    def __array__(self, *_, **__):
        raise TypeError("implicit conversion is not allowed")

    def astype(self, dtype):
        return DeviceArray(self.values.astype(dtype))

    def get(self):
        return self.values


def test_a_gpu_array_stays_on_the_gpu():
    single, narrow = DeviceArray(X.astype(np.float32)), DeviceArray(X.astype(ml_dtypes.bfloat16))
    assert check_rows(single, "rows") is single
    assert not on_gpu(narrow)
    assert on_gpu(check_rows(narrow, "rows"))
    assert_array_equal(to_numpy(narrow), X)


def test_a_numpy_array_is_not_copied():
    view = X[::-1]
    assert check_rows(view, "rows") is view


def test_frames_are_matched_by_name():
    names = column_names(FRAME)
    shuffled = FRAME.assign(label="text")[["c", "label", "a", "b"]].rename(columns=str.upper)
    assert_array_equal(Schema(3, names).align(shuffled), X)
    assert column_names(pd.DataFrame(X)) is None
    assert_array_equal(Schema(3, names).align(pd.DataFrame(X)), X)
    with pytest.raises(ValueError, match="lacks 1 of the references' 3 features: 'b'"):
        Schema(3, names).align(FRAME.rename(columns={"b": "d"}))
    with pytest.raises(ValueError, match="used twice"):
        Schema(3, names).align(FRAME[["a", "b", "c", "a"]])


def test_names_that_differ_only_in_case_are_told_apart():
    assert_array_equal(Schema(2, ("a", "A")).align(FRAME.set_axis(["c", "A", "a"], axis=1)), X[:, :0:-1])


@pytest.mark.parametrize("column", ["user_id", "n"])
def test_an_identifier_in_a_frame_is_warned_of(column):
    table = pd.DataFrame({"a": np.linspace(0, 1, 12), column: np.arange(12) if column == "n" else 7})
    with pytest.warns(UserWarning, match=f"'{column}' looks like an identifier"):
        check_rows(table, "references")


@pytest.mark.parametrize(
    ("rows", "error", "message"),
    [
        ([[1, 2], [3]], ValueError, "row 1 of rows has 1 values, but row 0 has 2"),
        ([1, 2], ValueError, r"shape \(2,\)"),
        (None, ValueError, r"shape \(\)"),
        ([], ValueError, "is empty"),
        (np.empty((3, 0)), ValueError, "is empty"),
        ([[1, 2], [3, np.inf]], ValueError, "infinity at row 1, column 1"),
        (np.ma.array(X, mask=X == 96), ValueError, "NaN at row 2, column 1"),
        (FRAME.astype("Float64").replace(96, pd.NA), ValueError, "NaN at row 2, column 1"),
        (FRAME.assign(label="elk"), TypeError, "'elk' at row 0 .* column 'label'"),
        ([[1, None]], TypeError, "None at row 0 .* column 1"),
        (X.astype(complex), TypeError, "complex128"),
        (X.astype(str), TypeError, "real numbers"),
        (sparse.csr_array([[0, 1], [0, np.inf]]), ValueError, "infinity at row 1, column 1"),
        (sparse.csr_array(([1.0], [7], [0, 1]), shape=(1, 2)), ValueError, "is damaged"),
        (sparse.csr_array([[1j]]), TypeError, "real numbers"),
        (da.from_array(X)[da.from_array(X)[:, 0] > 0], ValueError, "compute_chunk_sizes"),
    ],
)
def test_bad_rows(rows, error, message):
    with pytest.raises(error, match=message):
        check_rows(rows, "rows")


def test_rows_outside_memory_are_checked_as_they_are_read():
    rows = check_rows(da.from_array(np.where(X == 96, np.nan, X)), "rows")
    assert_array_equal(read(rows, slice(0, 2)), X[:2])
    with pytest.raises(ValueError, match="NaN at row 2, column 1"):
        read(rows, np.array([2, 0]))


def test_choices_and_counts():
    with pytest.raises(ValueError, match="unknown vote 'x'; choose from a, b"):
        check_choice("vote", "x", "ab")
    assert check_count("k", np.int8(3)) == 3
    for value, error in ((0, ValueError), (2.0, TypeError), (True, TypeError)):
        with pytest.raises(error, match=f"k must .* {value}"):
            check_count("k", value)
