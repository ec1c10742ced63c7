"""Louvain: igraph's on a sparse graph, and the same method on a dense matrix.

igraph needs tens of bytes for an edge, and a complete graph of 20,000 cells has 200 million.
"""

import numpy as np
from scipy import sparse

from sclapa_cli.clustering.leiden import seeded_network
from sclapa_cli.similarity.square import Matrix

LEAST_GAIN = 1e-9  # of a node's degree: smaller gains are rounding error


def louvain(weights: Matrix, resolution: float, seed: int) -> np.ndarray:
    """Communities of high modularity. A loop's weight stands twice on the diagonal."""
    if isinstance(weights, np.ndarray):
        return _dense_louvain(weights, resolution, seed)
    network, edge_weights = seeded_network(weights, seed)
    return np.array(network.community_multilevel(edge_weights, resolution=resolution).membership)


def _dense_louvain(weights: np.ndarray, resolution: float, seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    labels = np.arange(len(weights))
    while True:
        communities = _move_nodes(weights, resolution, rng)
        if communities.max() + 1 == len(weights):
            return labels
        labels = communities[labels]
        weights = pool(weights, communities)


def pool(weights: Matrix, labels: np.ndarray) -> np.ndarray:
    """The total weight between each pair of clusters."""
    ones = np.ones(len(labels), weights.dtype)
    members = sparse.csr_matrix((ones, (labels, np.arange(len(labels)))))
    pooled = (members @ weights).astype(np.float64) @ members.T
    pooled = pooled if isinstance(pooled, np.ndarray) else pooled.toarray()
    return (pooled + pooled.T) / 2


def _move_nodes(weights: np.ndarray, resolution: float, rng: np.random.Generator) -> np.ndarray:
    """Move each node to the community that gains most, until none moves."""
    degrees = weights.sum(axis=1, dtype=np.float64)
    pulls = resolution * degrees / degrees.sum()
    labels, order = np.arange(len(weights)), rng.permutation(len(weights))
    moved = True
    while moved:
        moved = False
        volumes = np.bincount(labels, degrees)
        for node in order.tolist():
            own, degree = labels[node], degrees[node]
            gains = np.bincount(labels, weights[node], len(volumes)) - pulls[node] * volumes
            gains[own] += (pulls[node] + LEAST_GAIN) * degree - weights[node, node]
            best = gains.argmax()
            if best != own:
                labels[node], moved = best, True
                volumes[own] -= degree
                volumes[best] += degree
        labels = np.unique(labels, return_inverse=True)[1]
    return labels
