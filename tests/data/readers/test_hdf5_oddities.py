"""HDF5 files whose arrays lie elsewhere, or have attributes that other programs give a meaning."""

from pathlib import Path

import numpy as np
import pytest
from small_set import X, codes

import metricknn as mk

h5py = pytest.importorskip("h5py")
pytestmark = pytest.mark.usefixtures("folder")


def test_rows_in_another_file_are_not_replaced_in_silence():
    with h5py.File("part.h5", "w") as file:
        file["X"] = X
    layout = h5py.VirtualLayout(X.shape, X.dtype)
    layout[:] = h5py.VirtualSource("part.h5", "X", X.shape)
    with h5py.File("virtual.h5", "w") as file:
        file.create_virtual_dataset("X", layout)
        file["y"] = codes
    with h5py.File("linked.h5", "w") as file:
        file.update({"X": h5py.ExternalLink("part.h5", "X"), "coords": X[:, :2], "y": codes})
    np.testing.assert_array_equal(mk.load_dataset("virtual.h5", split=False).references, X)
    with pytest.raises(ValueError, match="link to another file"):
        mk.load_dataset("linked.h5")
    Path("part.h5").unlink()
    with pytest.raises(ValueError, match=r"part\.h5, which is missing"):
        mk.load_dataset("virtual.h5")


def test_an_attribute_that_lists_the_categories():
    with h5py.File("a.h5", "w") as file:
        file.update({"X": X, "y": codes})
        file["y"].attrs["categories"] = ["ash", "elm", "oak"]
    np.testing.assert_array_equal(mk.load_dataset("a.h5", split=False).labels, codes)


def test_an_empty_cell_of_matlab_is_no_label():
    with h5py.File("a.mat", "w", userblock_size=512) as file:
        file["X"] = X[:4].T
        cells = [file.create_dataset(f"#refs#/{at}", data=[97 + at], dtype="u2") for at in range(4)]
        for cell in cells:
            cell.attrs["MATLAB_class"] = "char"
        cells[3].attrs["MATLAB_empty"] = 1
        file.create_dataset("y", data=[[cell.ref for cell in cells]], dtype=h5py.ref_dtype)
    with open("a.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert mk.load_dataset("a.mat", partly_labelled=True, samples="rows").labels.tolist() == ["a", "b", "c"]
