"""`metricknn.search.cuda.kernels` for a card on which nothing is compiled, and one thread keeps all partial sums."""

from metricknn.search.distances.steps import plain_fold

LANES = 1
fold = plain_fold


def kernel(function, **options):
    return function
