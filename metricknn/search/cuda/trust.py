"""Which kernels a card may run. Each is tested just before its first use, and the verdict is kept on disk."""

from __future__ import annotations

import threading
from functools import cache
from typing import TYPE_CHECKING

from metricknn.search.cuda.faults import PLEA, CardFault, say_once
from metricknn.search.selftest.verdict import UNTESTED, Check, remember, remembered, run_checks

if TYPE_CHECKING:
    from metricknn.search.cuda.card import Card

_ONE_TEST_AT_A_TIME = threading.Lock()
_untestable: dict[Card, str] = {}
"""Why no child could test a card, as when it admits one process at a time. No other child is then started."""


def passes(card: Card, check: Check, *, is_plain: bool = False) -> bool:
    """Whether the check's kernels may run. Nothing can replace plain ones, so their failure is a `CardFault`."""
    with _ONE_TEST_AT_A_TIME:
        verdict = "" if card.is_trusted else _verdict(card, check)
    if verdict.startswith(UNTESTED):
        say_once(f"only plain kernels run on the {card.label}, since no child process could test it ({verdict})")
        return is_plain  # every search still checks its bounds
    if verdict:
        cause = f"the {card.label} did not pass its test ({check.label}: {verdict})"
        if is_plain:
            raise CardFault(cause, f"use `backend='cpu'`, and {PLEA}")
        say_once(f"{cause}, so a plainer kernel or the CPU does that part; {PLEA}")
    return not verdict


def renew_verdicts(card: Card, checks: list[Check]) -> dict[Check, str]:
    """Run these checks and all that are remembered of the card, and keep the new verdicts."""
    earlier = [check for tested, check in remembered() if tested == card.description]
    verdicts = run_checks(list(dict.fromkeys(checks + earlier)), card.number)
    remember(card.description, verdicts)
    _verdict.cache_clear()
    return verdicts


@cache
def _verdict(card: Card, check: Check) -> str:
    verdict = remembered().get((card.description, check), _untestable.get(card))
    if verdict is None:
        verdict = run_checks([check], card.number)[check]
        remember(card.description, {check: verdict})
    if verdict.startswith(UNTESTED):
        _untestable[card] = verdict
    return verdict
