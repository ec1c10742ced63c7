"""Leiden communities of a sparse graph."""

import random
from typing import Any

import numpy as np
from scipy import sparse

ITERATIONS = 2


def leiden(graph: sparse.csr_matrix, resolution: float, seed: int) -> np.ndarray:
    """Communities of high modularity in a symmetric graph."""
    network, weights = seeded_network(graph, seed)
    communities = network.community_leiden(
        "modularity", weights=weights, resolution=resolution, n_iterations=ITERATIONS
    )
    return np.array(communities.membership)


def seeded_network(graph: sparse.csr_matrix, seed: int) -> tuple[Any, list[float]]:
    """The igraph graph and its edge weights. A loop's weight stands twice on the diagonal."""
    import igraph  # late: the dense methods do without it

    edges = sparse.triu(graph)
    network = igraph.Graph(n=graph.shape[0])
    network.add_edges(np.column_stack([edges.row, edges.col]))
    igraph.set_random_number_generator(random.Random(seed))
    return network, np.where(edges.row == edges.col, edges.data / 2, edges.data).tolist()
