"""Charts as image files."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path

from metricknn.data.files import FilePath, atomic_output
from metricknn.exhibits.charts import Chart, figure

# Each format's metadata leaves out the date, so that one result gives one file.
_FORMATS: dict[str, dict[str, None]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


def check_plot_path(path: FilePath) -> str:
    """The format that the file's name asks for."""
    kind = Path(path).suffix.lower().lstrip(".")
    if kind not in _FORMATS:
        raise ValueError(f"cannot tell which kind of picture {path} should be; end its name in .png, .svg or .pdf")
    return kind


def write_plot(charts: Sequence[Chart], path: FilePath) -> None:
    """Write the charts as one PNG, SVG or PDF figure, atomically."""
    image = render(charts, check_plot_path(path))
    with atomic_output(path) as draft:
        draft.write_bytes(image)


def render(charts: Sequence[Chart], kind: str) -> bytes:
    """The charts as one image. In an SVG, text stays text, so the viewer's fonts can show any script."""
    import matplotlib

    image = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "metricknn"}), warnings.catch_warnings():
        if kind == "svg":
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure(charts).savefig(image, format=kind, dpi=150, metadata=_FORMATS[kind])
    return image.getvalue()
