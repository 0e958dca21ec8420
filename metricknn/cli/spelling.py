"""The library names Python keywords in backticks. Here, and nowhere else, they become the running command's flags."""

import ast
import re
import shlex

import click

_QUOTED = r"""(?<!\w)(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")(?!\w)"""
_KEYWORD = r"(?<![^\s(])`(?P<keyword>\w+)(?:=(?P<value>[^`]+))?`"
_OTHER_NAMES = {"queries": "test", "query_labels": "test_labels", "triplets": "triplets_file"}

# A flag that the running command lacks is marked as \0keyword. These remove the part of the advice that holds it.
_WORDS = r"(?:(?!, or |, and |\. |\.$)[^;\n])*"
_REMOVALS = (
    (r",? (or|and) \0\w+|\0\w+ or (?=--)| \([^()]*\0[^()]*\)", ""),
    (rf"; {_WORDS}\0{_WORDS}, (or|and) ", "; "),
    (rf"(;|, or|, and) {_WORDS}\0{_WORDS}", ""),
)


def with_flags(message: str) -> str:
    """Turn `k_max` into ``--k-max``, and `backend="cpu"` into ``--backend cpu``.

    Users' own text stays: whatever is in quotes, as labels and column names are, and whatever they typed.
    Advice to use a flag that only other commands have is left out.
    """
    message = message.replace("`check_devices()`", "metricknn info --check")
    context = click.get_current_context(silent=True)
    running = context and context.meta.get("running")
    if not running:
        return message
    message = _with_column_title(message, running.meta.get("column_titles", ()))
    flags = _flags(running.command)
    if running.params.get("pairs_file"):
        flags["pairs"] = flags["pairs_file"]
    group = running.find_root().command

    def respell(match: re.Match[str]) -> str:
        keyword = match["keyword"]
        if keyword not in flags:
            keyword = _OTHER_NAMES.get(keyword, keyword)
        if keyword in flags:
            return _as_typed(flags[keyword], match["value"])
        others = (group.get_command(running, name) for name in group.list_commands(running))
        return f"\0{keyword}" if keyword and any(keyword in _flags(other) for other in others) else match[0]

    typed = [re.escape(text) for text in running.params.values() if "`" in str(text) and isinstance(text, str)]
    spelled = re.sub("|".join([*typed, _QUOTED, _KEYWORD]), respell, message)
    for pattern, replacement in _REMOVALS:
        spelled = re.sub(pattern, replacement, spelled)
    return spelled.replace("\0", "")


def _flags(command: click.Command) -> dict[str | None, click.Option]:
    """The command's flags by the keywords that stand for them."""
    options = [option for option in command.params if isinstance(option, click.Option)]
    return {key: option for option in options for key in (option.name, option.opts[-1][2:].replace("-", "_"))}


def _with_column_title(message: str, titles: tuple[str, ...]) -> str:
    """The library counts the columns of an array. The user knows them as their file has them."""
    match = re.match(r"column (\d+) of the features", message)
    if match and int(match[1]) <= len(titles):
        return titles[int(match[1]) - 1] + message[match.end() :]
    return message


def _as_typed(option: click.Option, source: str | None) -> str:
    """The flag with a value that is written in Python, or with a placeholder such as NAME."""
    flag = option.opts[-1]
    if source is None or source == "True":
        return flag
    if source == "False":
        return option.secondary_opts[0] if option.secondary_opts else f"no {flag}"
    try:
        value = ast.literal_eval(source)
    except (ValueError, SyntaxError):
        return f"{flag} {source}"
    if value in (None, (), []):
        return f"{flag} none"
    items = value if option.multiple and isinstance(value, list | tuple) else [value]
    return " ".join(f"{flag} {shlex.quote(str(item))}" for item in items)
