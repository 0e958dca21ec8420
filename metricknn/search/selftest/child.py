"""The child process of the self-test. It runs the checks that its argument names, and reports each on a line."""

import json
import math
import sys

from metricknn.search.compiling import account
from metricknn.search.cpu.device import cpu
from metricknn.search.cpu.sweep_shard import SweepShard
from metricknn.search.cuda.faults import CardFull
from metricknn.search.distances.metric import Metric
from metricknn.search.engine import Engine
from metricknn.search.precision.formats import Format
from metricknn.search.selftest.cases import Cases
from metricknn.search.selftest.verdict import FULL, REPORT
from metricknn.search.shards.ladder import LadderShard
from metricknn.search.shards.shard import Device


def main() -> None:
    job = json.loads(sys.argv[1])
    try:
        place = _device_and_shard(job["card"])
        cases = Cases(Metric(job["metric"], job["p"]), *place)
        _report("")
        for name, format in job["checks"]:
            _report(_failure(cases, Cases(Metric("euclidean"), *place), name, Format[format]))
    except CardFull:
        _report(FULL)


def _device_and_shard(card_number: int | None) -> tuple[Device, type[LadderShard]]:
    if card_number is None:
        account.lost = math.inf  # the kernels are to be tested, so no job may do without them
        return cpu(Engine()), SweepShard
    from metricknn.search.cuda.card import Gpu, card_numbered
    from metricknn.search.cuda.shard import CudaShard

    return Gpu("GPU", frozenset(), card_numbered(card_number)), CudaShard


def _failure(cases: Cases, euclidean_cases: Cases, name: str, format: Format) -> str:
    """Why the check failed, or nothing."""
    checks = {"search": cases.check_format, "votes": cases.check_votes, "transforms": euclidean_cases.check_transforms}
    try:
        checks[name](format)
    except CardFull:
        raise
    except Exception as error:  # a compiler or a driver can fail in any way
        cause = getattr(error, "cause", None) or str(error).strip().partition("\n")[0] or type(error).__name__
        return cause[:300]
    return ""


def _report(failure: str) -> None:
    sys.stdout.write(f"\n{REPORT}{json.dumps(failure)}\n")
    sys.stdout.flush()


if __name__ == "__main__":
    main()
