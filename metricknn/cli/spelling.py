"""The library names Python keywords in backticks. Here, and nowhere else, they become the running command's flags."""

import ast
import re
import shlex

import click

_QUOTED = r"""(?<!\w)(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")(?!\w)"""
_KEYWORD = r"(?<![^\s(])`(?P<keyword>\w+)(?:=(?P<value>[^`]+))?`"
_OTHER_NAMES = {"queries": "test", "query_labels": "test_labels"}


def with_flags(message: str) -> str:
    """Turn `k_max` into ``--k-max``, and `backend="cpu"` into ``--backend cpu``.

    Users' own text stays: whatever is in quotes, as labels and column names are, and whatever they typed.
    So does a keyword for which the command has no flag.
    """
    message = message.replace("`check_devices()`", "metricknn info --check")
    context = click.get_current_context(silent=True)
    running = context and context.meta.get("running")
    if not running:
        return message
    message = _with_column_title(message, running.meta.get("column_titles", ()))
    flags = {}
    for option in running.command.params:
        if isinstance(option, click.Option):
            flags[option.name] = option
            flags[option.opts[-1].lstrip("-").replace("-", "_")] = option

    def respell(match: re.Match[str]) -> str:
        keyword = match["keyword"]
        option = flags.get(keyword) or flags.get(_OTHER_NAMES.get(keyword, ""))
        return _as_typed(option, match["value"]) if option else match[0]

    typed = [re.escape(text) for text in running.params.values() if "`" in str(text) and isinstance(text, str)]
    return re.sub("|".join([*typed, _QUOTED, _KEYWORD]), respell, message)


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
