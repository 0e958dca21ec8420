"""Which character parts the cells of a text table, judged from its first rows."""

from collections.abc import Iterable, Sequence
from statistics import mode

from metricknn.data.cell_values import is_number, looks_numeric
from metricknn.data.names import LABEL_NAMES, fold
from metricknn.data.readers.cell_vectors import is_bracketed, printed_items
from metricknn.data.readers.cells import WHITESPACE, Record, records
from metricknn.data.readers.embeddings import list_kind
from metricknn.data.readers.source import Source

SEPARATORS = ("\t", ";", ",", "|", WHITESPACE)
_WHOLE_LINES = "\x1f"
TOP_ROWS = 20
_SAMPLE_ROWS = 200


def find_separator(source: Source, text: str, separators: Sequence[str]) -> tuple[str, list[Record]]:
    """The best of these separators for a file that starts with this text, and the first rows as it splits them."""
    lines = 5000 if '"' in text else 2 * _SAMPLE_ROWS  # a quoted cell may take many lines
    sample = text.removesuffix(text.split("\n", lines)[-1])
    splits = {separator: records(sample, separator)[:_SAMPLE_ROWS] for separator in separators}

    def merit(separator: str) -> tuple[float, ...]:
        rows = splits[separator]
        if not rows:
            return ()
        if source.is_table:
            return (source.is_table([row.cells for row in rows], separator),)
        is_punctuation = separator == WHITESPACE or sample.count(separator) == sample.count(f"{separator} ")
        may_be_texts = source.expects_items or (not (source.labelled or source.like) and _are_clauses(rows))
        judged = _merit(rows, separator, source.column_names, may_be_texts and is_punctuation)
        return source.schema.width > 1 and names_features(source, rows[0]), *judged

    best = max(splits, key=merit)
    if len(separators) > 1 and (_is_one_column(source, sample.splitlines()) or not any(merit(best))):
        return _WHOLE_LINES, records(sample, _WHOLE_LINES)
    return best, splits[best]


def _is_one_column(source: Source, lines: list[str]) -> bool:
    """Whether each line is one text or one number, although all may hold equally many spaces or commas."""
    if source.is_table or not lines:
        return False
    heading, *below = lines
    takes_commas = source.decimal == "," and source.schema.width < 2 and (is_number(heading) or "," not in heading)
    is_expected = takes_commas or has_any([heading.strip('"')], source.schema.names or ())
    return fold(heading) == "text" or (is_expected and all(map(is_number, filter(None, below))))


def _are_clauses(rows: list[Record]) -> bool:
    """Whether most rows open with several words of their own, and none holds a number."""
    openings = {row.cells[0] for row in rows if " " in row.cells[0]}
    return 2 * len(openings) > len(rows) and not any(is_number(cell) for row in rows for cell in row.cells)


def _merit(rows: list[Record], separator: str, named: list[str], is_in_texts: bool) -> tuple[float, ...]:
    """The best separator fits a header, keeps embeddings whole, and gives columns that are mostly numbers, or even."""
    tail = rows[-5:]
    width = usual_width(tail)
    regular = width > 1 and all(row.width == width for row in tail)
    # Any of these may be the header, since a title can stand above it. The last rows may end in empty cells.
    fitting = [top for top in rows[:TOP_ROWS] if all(top.width in (row.width, len(row.cells)) for row in tail)]
    headers = [row for row in fitting if row.width > 1 and not any(map(is_numeric, row.cells[1:]))]
    several = width > 1 or bool(headers)
    cells = [cell for row in tail for cell in row.cells if cell]
    # Without brackets, a list is told from the rest of a row by a header that has one name for it, or by a word.
    after_a_word = regular and not separator.isspace() and all(_is_word(row.cell(width - 2)) for row in tail)
    lists = {cell for cell in cells if (headers or after_a_word or is_bracketed(cell)) and _is_list(cell)}
    items = [item for cell in cells for item in (printed_items(cell) if cell in lists else [cell])]
    share = sum(map(is_number, items)) / len(items)
    # Sentences hold separators and numbers too, but seldom equally many.
    lengths = {len(row.cells) for row in rows[-9:][len(rows) > 2 :]}
    even = several and (len(lengths) == 1 or sum(row.width == width for row in rows) > 0.8 * len(rows))
    if share <= 0.5 and (is_in_texts or not even):
        share = even = False
    known = [*LABEL_NAMES, "embedding", "text", *named]
    known_names = separator != WHITESPACE and any(has_any(row.cells, known) for row in headers)
    return known_names, bool(lists) and several, several and share > 0, share, even


def usual_width(rows: list[Record]) -> int:
    """The commonest width among the rows; of equally common ones, the latest."""
    return mode(row.width for row in reversed(rows))


def names_features(source: Source, row: Record) -> bool:
    """Whether the row holds the name of each of the references' features."""
    return set(row.cells).issuperset(source.schema.names or [None])


def has_any(cells: Iterable[str], names: Iterable[str]) -> bool:
    """Whether any cell that is no number is one of these names, once both are folded."""
    return not all(map(is_number, set(map(fold, names)).intersection(map(fold, cells))))


def _is_list(cell: str) -> bool:
    return len(cell) > 4 and bool(list_kind("", [cell]))


def is_numeric(cell: str) -> bool:
    """Whether it is a number, one with a unit, or a list of numbers."""
    return looks_numeric(cell) or _is_list(cell)


def _is_word(cell: str) -> bool:
    return not is_numeric(cell) and set(cell).isdisjoint(SEPARATORS)
