"""Column names: how they are compared, and which of them mark labels or identifiers."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain

LABEL_NAMES = ("label", "labels", "class", "target", "y")

_IDENTIFIER = re.compile(
    r"#|ids?|idx|index|rows?|row[ _.]?(id|index|no|num|number|names?)|(no|nr|num)\.?|key|uu?id|level_0"
    r"|unnamed: \d+(\.\d+)?|__index_level_\d+__|.*[ _.-](ids?|idx)|id[ _.-].*"
)


def fold(name: str) -> str:
    """The name without what people do not notice: letter case, outer spaces and the form of its accents."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def is_identifier(name: str) -> bool:
    """Whether it is a name such as ``id``, ``row``, ``user_id``, ``PassengerId`` or ``Unnamed: 0``."""
    return bool(_IDENTIFIER.fullmatch(fold(name)) or re.search(r"[a-z]I[Dd]$", name))


def places_of(name: str, names: Sequence[str]) -> list[int]:
    """The columns that a user's ``name`` means: as it is written, or folded, or as a number from 1 or from -1."""
    exact = [place for place, other in enumerate(names) if other == name]
    named = exact or [place for place, other in enumerate(names) if fold(other) == fold(name)]
    number = int(name) if name.removeprefix("-").isdecimal() else 0
    return named if named or not 0 < abs(number) <= len(names) else [(number - (number > 0)) % len(names)]


def place_of(name: str, names: Sequence[str], file: str, keyword: str) -> int:
    """The one column that ``name`` means, or an error that says what ``keyword`` could be given."""
    places = places_of(name, names)
    if len(places) > 1:
        numbers = listing(place + 1 for place in places)
        raise ValueError(f"{file} has several columns named {name!r}; give {keyword} one of their numbers: {numbers}")
    if not places:
        choices = f", or one of {listing(map(repr, filter(None, names)))}" if any(names) else ""
        raise ValueError(f"{file} has no column {name!r}; give {keyword} a number from 1 to {len(names)}{choices}")
    return places[0]


def match_columns(names: Sequence[str], wanted: Sequence[str], owner: str) -> list[int]:
    """The place among ``names`` of each wanted column, or an error that says which ones ``owner`` lacks."""
    if list(names) == list(wanted):
        return list(range(len(names)))
    taken = set(wanted)
    exact = defaultdict(list)
    folded = defaultdict(list)
    for place, name in enumerate(names):
        exact[name].append(place)
        if name not in taken:
            folded[fold(name)].append(place)
    found = [exact[name] or folded[fold(name)] for name in wanted]
    if missing := [name for name, places in zip(wanted, found, strict=True) if not places]:
        raise ValueError(
            f"{owner} lacks {len(missing):,} of the references' {len(wanted):,} features: {listing(map(repr, missing))}"
            f"; its {len(names):,} columns are {listing(map(repr, names))}. Columns are matched by name"
        )
    places = list(chain(*found))
    if not len(places) == len(set(places)) == len(wanted):
        raise ValueError(f"the columns of {owner} cannot be matched by name, since a name is used twice; rename them")
    return places


def check_positions(names: Sequence[str] | None, owner: str) -> None:
    """Refuse to match columns by position if their ``names`` are those positions in another order."""
    positions = list(map(str, range(len(names or ()))))
    if names and set(names) == set(positions) and list(names) != positions:
        raise ValueError(
            f"the columns of {owner} are numbered out of order ({listing(names)}), and the references' have no names; "
            "sort them by number, or give the columns names on both sides"
        )


def listing(items: Iterable[object]) -> str:
    """The items with commas between them. Of a long list, the ends."""
    texts = list(map(str, items))
    if len(texts) > 9:
        texts[4:-4] = [f"... ({len(texts) - 8:,} more)"]
    return ", ".join(texts) or "none"


def plain_number(value: float) -> str:
    """Four digits, as ``4,208,000`` or ``0.07``. Only the tiny and the astronomical get an exponent."""
    return f"{float(f'{value:.4g}'):,.15g}"
