"""``metricknn export``."""

from pathlib import Path

from metricknn.cli import flags, reading
from metricknn.cli.flags import flag, output_flag
from metricknn.cli.run import Run
from metricknn.cli.subcommand import subcommand
from metricknn.cli.terminal import say, tell


@subcommand(
    "export",
    flags.MODEL,
    output_flag("-o --output", "FILE", ".onnx, or .faiss for an index.", required=True),
    flag("--dtype", "float32|float64", "The type in which ONNX takes and maps rows.", default="float32"),
    flags.MEMORY,
)
def command(run: Run, model_path: str, output: str, dtype: str) -> None:
    """Write a model's transform as ONNX, or the model as a Faiss index.

    The ONNX graph maps raw rows as `transform` does, also for a saved projection. The index holds the references, and
    takes raw rows.
    """
    from metricknn.model.faiss_index import write_index

    suffix = Path(output).suffix.lower()
    if suffix == ".onnx":
        saved, like = reading.read_mapping(run, model_path)
        saved.export(output, dtype=dtype)
        tell(f"Wrote {output}: it maps 'rows' of {like.schema.width:,} features to 'embeddings', in {dtype}")
        say(f"The index must use this distance: {saved.index_distance}")
    elif suffix != ".faiss":
        raise ValueError(f"cannot write {output}: give -o a name that ends in .onnx or .faiss")
    elif dtype != "float32":
        raise ValueError("Faiss works in float32 alone; leave out --dtype")
    else:
        model = reading.read_model(run, model_path)
        write_index(output, model.to_faiss())
        tell(f"Wrote {output}: {len(model.data):,} references, numbered from 0 in the model's order")
