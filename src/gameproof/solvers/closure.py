"""The heaviest set of nodes that is closed under implications, by one minimum cut."""

import numpy as np

from gameproof.data.table import Array


def heaviest_closure(values: Array, causes: Array, effects: Array) -> Array:
    """Which nodes to take, if taking `causes[k]` means taking `effects[k]`.

    Values are rounded to 2⁻⁶⁰ of their total size, which is finer than their sum can show. SciPy's
    maximum flow has only 32 bits, which miss the best set under unequal weights, and is slower.
    """
    from ortools.graph.python.max_flow import SimpleMaxFlow

    source, sink = len(values), len(values) + 1
    capacities = np.rint(np.abs(values) * (2.0**60 / (np.abs(values).sum() or 1))).astype(np.int64)
    wanted, unwanted = np.flatnonzero(values > 0), np.flatnonzero(values < 0)
    network = SimpleMaxFlow()
    network.add_arc_with_capacity(source, sink, 0)  # both must exist, whatever else does
    network.add_arcs_with_capacity(np.full_like(wanted, source), wanted, capacities[wanted])
    network.add_arcs_with_capacity(unwanted, np.full_like(unwanted, sink), capacities[unwanted])
    network.add_arcs_with_capacity(causes, effects, np.full(len(causes), 2**61))
    if (status := network.solve(source, sink)) != network.OPTIMAL:
        raise RuntimeError(f"The minimum cut failed: {status}.")
    taken = np.zeros(len(values) + 2, bool)
    taken[network.get_source_side_min_cut()] = True
    return taken[:-2]
