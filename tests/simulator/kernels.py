"""`metricknn.search.cuda.kernels` for a card on which nothing is compiled, and one thread keeps all partial sums."""

from metricknn.search.distances.steps import PARTIAL_SUMS, dense_walk

LANES = 1


def fold(step, merge):
    run = dense_walk(step)

    def total_of(a, b):
        tail = len(a) - len(a) % PARTIAL_SUMS
        sums = [run(0.0, a[lane:tail:PARTIAL_SUMS], b[lane:tail:PARTIAL_SUMS]) for lane in range(PARTIAL_SUMS)]
        while half := len(sums) // 2:
            sums = list(map(merge, sums[:half], sums[half:]))
        return run(sums[0], a[tail:], b[tail:])

    return total_of


def kernel(function, **options):
    return function
