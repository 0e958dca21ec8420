"""Which columns of a table hold the labels, the identifiers, the groups and the times. The rest may be features."""

from pathlib import Path

from metricknn.data.items import is_prose, joined
from metricknn.data.labels import NoLabels
from metricknn.data.names import LABEL_NAMES, fold, is_identifier, listing, places_of
from metricknn.data.readers.contents import Dataset, dataset_of
from metricknn.data.readers.features import feature_columns, feature_names, note_left_out, settle_kinds, text_columns
from metricknn.data.readers.items import embedded_dataset
from metricknn.data.readers.options import KEYWORDS, ReadOptions
from metricknn.data.readers.table import Table
from metricknn.data.tables import Column


def read_columns(table: Table, options: ReadOptions, path: Path) -> Dataset:
    """Give each column its role, or list the candidates and the keyword where the file leaves that open."""
    settle_kinds(table.columns, options)
    roles, free = _assign_roles(table, options)
    texts = text_columns(table, free, options)
    features, text = (texts, ()) if texts else feature_columns(table, free, options)
    roles = {role: columns for role, columns in roles.items() if options.reads(role)}
    if not (options.labelled or options.by_name):
        roles.pop("labels", None)
    vectors = {role: table.values(roles[role][0], role == "ids") for role in roles.keys() - {"labels"}}
    if "labels" in roles:
        vectors["labels"] = table.labels(roles["labels"], options)
    sources = {role: tuple(column.name for column in columns) for role, columns in roles.items() if columns[0].name}
    if texts:
        items = joined(texts)
        for row in (items == "").nonzero()[0][:1]:
            raise table.refusal(row, texts[0], "is empty; fill it in or delete the row")
        titles = tuple(column.name for column in texts if column.name)
        return embedded_dataset(path, items, titles, options, vectors, sources).noting(*table.notes)
    if features[0].kind == "list":
        rows = table.embeddings(features[0], options)
        return dataset_of(table.name, rows, options, vectors, columns=sources).noting(*table.notes)
    names = feature_names(features)
    if options.like and not set(map(fold, options.schema.names or [""])) <= set(map(fold, names or ())):
        names = None  # they were matched by position
    return dataset_of(
        table.name,
        table.numbers(features, options, text),
        options,
        vectors,
        names=names,
        text=text,
        columns=sources,
        places=[column.place for column in features],
        kept=[column.place for column in features if column.kept],
    ).noting(*table.notes)


def _assign_roles(table: Table, options: ReadOptions) -> tuple[dict[str, list[Column]], list[Column]]:
    """The columns of each role, and those that remain."""
    names = table.names

    def named(given: list[str], keyword: str) -> list[Column]:
        """Queries may lack a column that only the references had."""
        return [table.column(name, keyword) for name in given if not options.like or places_of(name, names)]

    for column in named(list(options.keep), "`keep`"):
        column.kept = True
    roles = {"ids": table.usual["ids"]} if "ids" in table.usual else {}
    for role, given in options.roles_in(lambda name: places_of(name, names)).items():
        roles[role] = [table.column(name, KEYWORDS[role]) for name in given]
    # One of the references' features stays one in any other role, unless it is to give the labels.
    features = set(options.schema.names or ())
    taken = {column for columns in roles.values() for column in columns if column.name not in features}
    taken.update(roles.get("labels", ()) if options.labelled else ())
    taken.update(named(list(options.drop), "`drop`"))
    taken.update(table.column(name, "`text_column`") for name in options.text_columns)
    free = [column for column in table.columns if column not in taken]
    like_labels = _named_as_labels(free, options)
    found = {"labels": _label_columns(table, free, like_labels, options)} if "labels" not in roles else {}
    if options.by_name:
        like_ids = [c for c in free if is_identifier(c.name) and c.kind in ("text", "whole") and not c.kept]
        candidates = {"labels": like_labels, "ids": [column for column in like_ids if not column.repeats]}
        found |= {role: columns for role, columns in candidates.items() if len(columns) == 1}
    roles = {role: columns for role, columns in (found | roles).items() if columns}
    free = [column for column in free if not any(column in columns for columns in roles.values())]
    if len(usual := table.usual.get("labels", [])) > 1 and set(usual) >= set(roles.get("labels", ())):
        like_labels += [column for column in usual if not column.kept and column.name not in features]
    if not options.like:  # a second column of classes would give the answer away
        note_left_out(table, [column for column in like_labels if column in free], "labels")
    return roles, [column for column in free if column not in like_labels]


def _named_as_labels(columns: list[Column], options: ReadOptions) -> list[Column]:
    names = set(LABEL_NAMES) - set(map(fold, options.schema.names or ()))
    named = [column for column in columns if fold(column.name) in names and not column.kept]
    if options.kind.takes_several_columns:
        return named
    named = [column for column in named if column.kind != "list"]
    # A column y of fractions is a coordinate, unless it repeats and nothing else can be the labels.
    alone = len(named) == 1 and options.labelled and not options.label_column
    return [c for c in named if fold(c.name) != "y" or c.kind != "real" or (alone and c.repeats)]


def _label_columns(table: Table, columns: list[Column], named: list[Column], options: ReadOptions) -> list[Column]:
    """The labels that nobody has named."""
    headed = any(table.names)
    # Queries need no labels, but without names a column of them would be one feature too many.
    surplus = not headed and 0 < options.schema.width < sum(column.holds_numbers for column in columns)
    usual = [column for column in table.usual.get("labels", ()) if column in columns]
    if not (options.labelled or surplus or len(usual) > 1):
        return []
    if len(named) == 1 and not usual:
        return named
    features = set(map(fold, options.schema.names or ())) - {""}
    columns = [column for column in columns if fold(column.name) not in features]
    possible = [c for c in columns if c.kind in ("text", "whole") and not (is_identifier(c.name) or is_prose(c))]
    candidates = named or [column for column in possible if column.repeats] or possible
    if options.kind.of_numbers:
        candidates = named or [column for column in columns if column.holds_numbers]
    if not headed:
        candidates = [column for column in candidates if column.kind == "text"] or candidates
    match candidates:
        case [only] if only.kind == "text" or (only.repeats and not headed):
            usual = usual or candidates
    if len(usual) > 1 and options.labelled and not options.kind.takes_several_columns:
        raise ValueError(f'{table.name} has several labels a row; give `task="multilabel"`, or name one `label_column`')
    if usual:
        table.notes.append(f"{table.name}: took {listing(usual)} for the labels; `label_column` picks another.")
    elif options.labelled and all(column.kind == "list" or is_prose(column) for column in columns):
        raise NoLabels(f"{table.name} holds no labels; give a file of them with `labels`")
    elif options.labelled:
        raise (ValueError if named else NoLabels)(
            f"cannot tell which column of {table.name} holds the labels; candidates: {listing(candidates or columns)}. "
            "Give its name or number with `label_column`, or a file of labels with `labels`"
        )
    return usual
