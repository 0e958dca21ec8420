"""Which of a table's columns hold the labels, identifiers, groups and times."""

from itertools import chain, pairwise

from metricknn.data.cell_values import category_code
from metricknn.data.items import is_prose
from metricknn.data.labels import NoLabels
from metricknn.data.names import LABEL_NAMES, fold, is_identifier, listing, places_of
from metricknn.data.readers.options import KEYWORDS
from metricknn.data.readers.table import Table
from metricknn.data.tables import Column


def assign_roles(table: Table) -> tuple[dict[str, list[Column]], list[Column]]:
    """The columns of each role, and those that remain."""
    source = table.source
    names = table.names
    for place in source.places("keep", names):
        table.columns[place].kept = True
    roles = {"ids": table.usual["ids"]} if "ids" in table.usual else {}
    for role, given in source.roles_in(lambda name: places_of(name, names)).items():
        roles[role] = [table.column(name, KEYWORDS[role]) for name in given]
    # One of the references' features stays one in any other role, unless it is to give the labels.
    features = set(source.schema.names or ())
    taken = {column for column in chain(*roles.values()) if column.name not in features}
    taken.update(roles.get("labels", ()) if source.labelled else ())
    taken.update(table.columns[place] for place in source.places("drop", names))
    taken.update(table.column(name, "`text_column`") for name in source.text_column)
    free = [column for column in table.columns if column not in taken]
    like_labels = _named_as_labels(table, free, roles.get("labels", []))
    if (last := table.usual.get("last")) and len(like_labels) < 2:
        table.usual["labels"] = without(like_labels, last) or last
    if "labels" not in roles:
        labels = _label_columns(table, free, like_labels)
        roles["labels"] = like_labels if source.by_name and len(like_labels) == 1 else labels
    if source.by_name:
        like_ids = [c for c in free if is_identifier(c.name) and c.kind in ("text", "whole") and not c.kept]
        distinct = [column for column in like_ids if not column.repeats]
        roles.setdefault("ids", distinct if len(distinct) == 1 else [])
    roles = {role: columns for role, columns in roles.items() if columns}
    free = without(free, [*chain(*roles.values())])
    usual = table.usual.get("labels", [])
    if (len(usual) > 1 or not source.like) and set(usual) >= set(roles.get("labels", ())):
        like_labels += [c for c in without(usual, like_labels) if not c.kept and c.name not in features]
    if not source.like:  # a second column of classes would give the answer away
        table.note_left_out([column for column in like_labels if column in free], "labels")
    return roles, without(free, like_labels)


def without(columns: list[Column], others: list[Column]) -> list[Column]:
    """The columns that are not among the others, in their order."""
    unwanted = set(others)
    return [column for column in columns if column not in unwanted]


def _named_as_labels(table: Table, columns: list[Column], labels: list[Column]) -> list[Column]:
    """Those of the free ``columns`` that are named as labels are. ``labels`` are any that the user has named."""
    source = table.source
    names = set(LABEL_NAMES) - set(map(fold, source.schema.names or ()))
    named = [column for column in columns if fold(column.name) in names and not column.kept]
    if not source.kind.takes_several_columns:
        named = [column for column in named if column.kind != "list"]
    else:
        measured = {column for column in (*columns, *labels) if column.holds_numbers and not is_identifier(column.name)}
        inner = [column for column in table.columns if column in measured][:-1]
        named = without(named, [y for x, y in pairwise(inner) if fold(x.name + y.name) == "xy"])  # coordinates
        if not source.label_column:
            return named
    # A column y of fractions is a coordinate, unless it repeats and nothing else can be the labels.
    alone = len(named) == 1 and source.labelled and not source.label_column
    return [c for c in named if fold(c.name) != "y" or c.kind != "real" or (alone and c.repeats)]


def _label_columns(table: Table, columns: list[Column], named: list[Column]) -> list[Column]:
    """The labels that nobody has named."""
    source = table.source
    headed = any(table.names)
    # Queries need no labels, but without names a column of them would be one feature too many.
    left_out = source.like.columns.get("left_out", ()) if source.like else ()
    numbers, all_numbers = (sum(column.holds_numbers for column in some) for some in (columns, table.columns))
    surplus = not headed and 0 < source.schema.width < min(numbers, all_numbers - len(left_out))
    usual = [column for column in table.usual.get("labels", ()) if column in columns]
    if not (source.labelled or surplus):
        return []
    if len(named) == 1 and not usual:
        return named
    features = set(map(fold, source.schema.names or ())) - {""}
    columns = [column for column in columns if fold(column.name) not in features]
    possible = [c for c in columns if c.kind in ("text", "whole") and not (is_identifier(c.name) or is_prose(c))]
    candidates = named or [column for column in possible if column.repeats] or possible
    if source.kind.of_numbers:
        candidates = named or [column for column in columns if column.holds_numbers]
    if not headed:
        candidates = [column for column in candidates if column.kind == "text"] or candidates
    match candidates:
        case [only] if only.kind == "text" or (only.repeats and not headed and _may_be_labels(table, only)):
            usual = usual or candidates
    if len(usual) > 1 and not source.kind.takes_several_columns:
        raise ValueError(f'{table.name} has several labels a row; give `task="multilabel"`, or name one `label_column`')
    if usual:
        table.notes.append(f"{table.name}: took {listing(usual)} for the labels; `label_column` picks another.")
    elif source.labelled and all(column.kind == "list" or is_prose(column) for column in columns):
        raise NoLabels(f"{table.name} holds no labels; give a file of them with `labels`")
    elif source.labelled:
        raise (ValueError if named else NoLabels)(
            f"cannot tell which column of {table.name} holds the labels; candidates: {listing(candidates or columns)}. "
            "Give its name or number with `label_column`, or a file of labels with `labels`"
        )
    return usual


def _may_be_labels(table: Table, column: Column) -> bool:
    """Whether the file must have labels, or else the column holds some class of the references."""
    source = table.source
    if source.labelled or not (source.like and source.like.labels):
        return True
    classes = set(map(category_code, source.like.labels.class_names))
    return not classes.isdisjoint(map(category_code, column.distinct[0]))
