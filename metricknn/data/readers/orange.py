"""Orange's tables, whose three header lines give each column's name, type and role."""

import re
from itertools import chain
from pathlib import Path

from metricknn.data.readers.lines import text_blocks
from metricknn.data.readers.options import ReadOptions
from metricknn.data.readers.table import Table
from metricknn.data.readers.text import text_table


def open_orange(path: Path, options: ReadOptions) -> Table:
    """The labels are the class. A column that is marked as meta, weight or ignored is no feature."""
    blocks = text_blocks(path, options)
    names, _, roles, rest = next(blocks).split("\n", 3)
    table = text_table(path.name, chain([f"{names}\n\n\n{rest}"], blocks), options, ["\t"])
    for column, role in zip(table.columns, roles.split("\t"), strict=False):
        if re.match(r"c(lass)?\b", role):
            table.usual.setdefault("labels", []).append(column)
        elif re.match(r"[miw](eta|gnore|eight)?\b(?!=)", role):
            column.kind = "index"
    return table
