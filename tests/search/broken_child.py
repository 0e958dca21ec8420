"""The self-test's child process, with the fault that the variable BROKEN names."""

import os

from metricknn.search.precision.formats import Format
from metricknn.search.selftest import child

fault, _, name = os.environ["BROKEN"].partition(" ")
check_format = child.Cases.check_format


def with_fault(self, format, k):
    if format.name == name and fault == "crash":
        os.abort()
    check_format(self, format, k)


child.Cases.check_format = with_fault
if name == "ridge":
    from metricknn.search.cuda import ridge

    weigh = ridge.weigh
    ridge.weigh = lambda card, distance, rows, budget, indices, *rest: weigh(
        card, distance, rows, budget, indices[:, ::-1], *rest
    )
elif fault in ("wrong", "stray"):
    from metricknn.search.compiling.jit import kernel_helper
    from metricknn.search.cuda import multipliers, tiles

    def broken_multiplier(format, distance, capability):
        multiplier = multipliers.multiplier_for(format, distance, capability)
        if format is not Format[name]:
            return multiplier
        add_stage = multiplier.add_stage
        # Either the next row's operands, or ones far outside shared memory.
        offset = 20 if fault == "wrong" else 1 << 20
        return multiplier._replace(
            add_stage=kernel_helper(
                lambda sums, stage, query_at, reference_at, lane, words: add_stage(
                    sums, stage, query_at + offset, reference_at, lane, words
                )
            )
        )

    tiles.multiplier_for = broken_multiplier

child.main()
