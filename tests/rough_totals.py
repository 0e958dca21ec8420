"""The rough totals of packed rows, for the tests of their bounds."""

import numpy as np

from metricknn.search.cpu.panels import STRIPE
from metricknn.search.cpu.schedule import Chunk
from metricknn.search.cpu.table import Table
from metricknn.search.cpu.workers import Workers
from metricknn.search.shards.ladder import Attempt
from metricknn.search.slabs import Request


def all_totals(distance, plan, queries, references):
    """Those of packed queries and at most a stripe of packed references."""
    rows, columns = (np.zeros((len(side.errors), 1)) for side in (queries, references))
    request = Request.exact(1, np.ones(len(rows), int), np.zeros(len(columns), int))
    table = Table(distance, rows, queries, columns, Attempt(plan, references, request, 0), Workers(1))
    [tile] = table.tiles(Chunk(slice(0, len(rows)), slice(0, len(columns)), STRIPE))
    return tile.totals
