"""Leiden communities of a sparse graph."""

import random

import igraph
import numpy as np
from scipy import sparse

ITERATIONS = 2


def leiden(graph: sparse.csr_matrix, resolution: float, seed: int) -> np.ndarray:
    """Communities of high modularity in a symmetric graph. Loops are ignored."""
    edges = sparse.triu(graph, 1)
    network = igraph.Graph(n=graph.shape[0])
    network.add_edges(np.column_stack([edges.row, edges.col]))
    igraph.set_random_number_generator(random.Random(seed))
    communities = network.community_leiden(
        "modularity", weights=edges.data.tolist(), resolution=resolution, n_iterations=ITERATIONS
    )
    return np.array(communities.membership)
