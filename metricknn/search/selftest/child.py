"""The child process of the self-test. It runs the checks that its argument names, and reports each on a line."""

import json
import math
import sys

from metricknn.search.compiling import account
from metricknn.search.cpu.device import cpu
from metricknn.search.cpu.sweep_shard import SweepShard
from metricknn.search.cuda.faults import CardFull, first_line
from metricknn.search.distances.metric import Metric
from metricknn.search.engine import Engine
from metricknn.search.selftest.cases import Cases
from metricknn.search.selftest.verdict import FAILED, REPORT, UNTESTED, Check
from metricknn.search.shards.ladder import LadderShard
from metricknn.search.shards.shard import Device


def main() -> None:
    card_number, checks = json.loads(sys.argv[1])
    place = _device_and_shard(card_number)
    _report("")
    for check in checks:
        _report(_verdict(Check(*check), *place))


def _device_and_shard(card_number: int | None) -> tuple[Device, type[LadderShard]]:
    if card_number is None:
        account.lost = math.inf  # the kernels are to be tested, so no job may do without them
        return cpu(Engine()), SweepShard
    from metricknn.search.cuda.card import card_numbered
    from metricknn.search.cuda.shard import CudaShard, gpu

    card = card_numbered(card_number)
    card.is_trusted = True
    return gpu(card, Engine()), CudaShard


def _verdict(check: Check, device: Device, kind: type[LadderShard]) -> str:
    try:
        Cases(Metric(check.metric, check.p), device, kind).run(check)
    except (CardFull, MemoryError):
        return UNTESTED + "out of memory"
    except Exception as error:  # a compiler or a driver can fail in any way
        return FAILED + (getattr(error, "cause", None) or first_line(error))
    return ""


def _report(verdict: str) -> None:
    sys.stdout.write(f"\n{REPORT}{json.dumps(verdict)}\n")
    sys.stdout.flush()


if __name__ == "__main__":
    main()
