"""``metricknn export``."""

from pathlib import Path

import click

from metricknn.cli import options
from metricknn.cli.applying import read_mapping, read_model
from metricknn.cli.options import flag
from metricknn.cli.paths import OUTPUT, CheckedCommand
from metricknn.cli.terminal import say, tell


@click.command("export", cls=CheckedCommand)
@click.argument("model_path", metavar="MODEL")
@flag("-o", "--output", type=OUTPUT, metavar="FILE", required=True, help=".onnx, or .faiss for an index.")
@flag("--dtype", metavar="float32|float64", default="float32", help="The type in which ONNX takes and maps rows.")
@options.memory_option
def command(model_path: str, output: str, dtype: str, memory: str | None) -> None:
    """Write a model's transform as ONNX, or the model as a Faiss index.

    The ONNX graph maps raw rows as `transform` does, also for a saved projection. The index holds the references, and
    takes raw rows.
    """
    from metricknn.model.faiss_index import write_index

    suffix = Path(output).suffix.lower()
    if suffix not in (".onnx", ".faiss"):
        raise ValueError(f"cannot write {output}: give -o a name that ends in .onnx or .faiss")
    if suffix == ".faiss" and dtype != "float32":
        raise ValueError("Faiss works in float32 alone; leave out --dtype")
    if suffix == ".faiss":
        model = read_model(model_path, memory)
        write_index(output, model.to_faiss())
        tell(f"Wrote {output}: {model.references.shape[0]:,} references, numbered from 0 in the model's order")
    else:
        saved, like = read_mapping(model_path, memory)
        saved.export(output, dtype=dtype)
        tell(f"Wrote {output}: it maps 'rows' of {like.schema.width:,} features to 'embeddings', in {dtype}")
        say(f"The index must use this distance: {saved.index_distance}")
