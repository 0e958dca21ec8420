"""The separator of a text table, judged from its first lines."""

from collections.abc import Sequence

from metricknn.data.cell_values import is_number
from metricknn.data.names import LABEL_NAMES, fold
from metricknn.data.readers.cells import WHITESPACE, Record, is_list, is_numeric, records
from metricknn.data.readers.embeddings import is_bracketed, printed_items
from metricknn.data.readers.header import usual_width
from metricknn.data.readers.options import ReadOptions

SEPARATORS = ("\t", ";", ",", "|", WHITESPACE)

_WHOLE_LINES = "\x1f"
_USUAL_NAMES = (*LABEL_NAMES, "embedding", "text")
_TOP_ROWS = 20
_SAMPLE_ROWS = 200


def find_separator(text: str, separators: Sequence[str], options: ReadOptions) -> tuple[str, list[Record]]:
    """The best of these separators for a file that starts with this text, and the first rows as it splits them."""
    lines = 5000 if '"' in text else 2 * _SAMPLE_ROWS  # a quoted cell may take many lines
    sample = text[: len(text) - len(text.split("\n", lines)[-1])]
    if options.is_table and len(separators) > 1:
        separators = (*separators, _WHOLE_LINES)
    splits = {separator: records(sample, separator)[:_SAMPLE_ROWS] for separator in separators}

    def merit(separator: str) -> tuple[float, ...]:
        rows = splits[separator]
        if options.is_table and rows:
            return options.is_table([row.cells for row in rows], separator), separator == _WHOLE_LINES
        is_punctuation = separator == WHITESPACE or sample.count(separator) == sample.count(f"{separator} ")
        return _merit(rows, separator, options.column_names, options.expects_items and is_punctuation)

    best = max(splits, key=merit)
    is_one_column = fold(text.partition("\n")[0].strip()) == "text"  # its texts may happen to have equally many words
    if not options.is_table and len(separators) > 1 and splits[best] and (is_one_column or not any(merit(best))):
        return _WHOLE_LINES, records(sample, _WHOLE_LINES)  # a text on each line
    return best, splits[best]


def _merit(rows: list[Record], separator: str, named: list[str], is_in_texts: bool) -> tuple[float, ...]:
    """The best separator fits a header, keeps embeddings whole, and gives columns that are mostly numbers, or even."""
    tail = rows[-5:]
    if not tail:
        return ()
    width = usual_width(tail)
    several = width > 1
    regular = several and all(row.width == width for row in tail)
    # Any of these may be the header, since a title can stand above it.
    headers = [row for row in rows[:_TOP_ROWS] if regular and row.width == width and _holds_no_numbers(row)]
    cells = [cell for row in tail for cell in row.cells if cell]
    lists = set(filter(is_list, cells))
    # Without brackets, a list is told from the rest of a row by a header that has one name for it, or by a word.
    after_a_word = regular and not separator.isspace() and all(_is_word(row.cell(width - 2)) for row in tail)
    set_apart = bool(headers) or after_a_word
    whole = {cell for cell in lists if set_apart or is_bracketed(cell)}
    items = [item for cell in cells for item in (printed_items(cell) if cell in whole else [cell])]
    share = sum(map(is_number, items)) / len(items)
    # Sentences hold separators and numbers too, but seldom equally many.
    lengths = {len(row.cells) for row in rows[-9:][len(rows) > 2 :]}
    even = several and (len(lengths) == 1 or sum(row.width == width for row in rows) > 0.8 * len(rows))
    if share <= 0.5 and (is_in_texts or not even):
        share = even = False
    names = {fold(cell) for row in headers for cell in row.cells}
    known_names = separator != WHITESPACE and not names.isdisjoint(map(fold, (*_USUAL_NAMES, *named)))
    return known_names, bool(whole) and several, several and share > 0, share, even


def _is_word(cell: str) -> bool:
    return not is_numeric(cell) and not any(separator in cell for separator in SEPARATORS)


def _holds_no_numbers(row: Record) -> bool:
    return not any(map(is_numeric, row.cells[1:]))
