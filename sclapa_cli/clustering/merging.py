"""Merging the pieces of an over-clustered graph until every remaining border is a real one."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse

from sclapa_cli.clustering.louvain import pool
from sclapa_cli.clustering.valleys import valley_between

# The more alike two clusters are, the deeper the valley must be that keeps them apart: its depth
# times their `contrast` must reach LEAST_DISTINCTION. A sure fivefold valley always suffices.
LEAST_DISTINCTION = 0.55
SUFFICIENT_DEPTH = np.log(5)
SURE_Z = 4
NO_DEPTH = 0.05  # valleys shallower than this count as equal
LEAST_CELLS = 5
ENOUGH_CELLS = 2000  # of the smaller cluster, to measure a valley
BORDER_SHARE = 0.5  # of a cluster's strongest link: a weaker one passes through a third cluster


@dataclass(frozen=True, eq=False)
class _Cluster:
    cells: np.ndarray
    centre: np.ndarray
    spread: float  # the variance of its pieces' centres, less their sampling error

    @classmethod
    def of_piece(cls, cells: np.ndarray, points: np.ndarray) -> "_Cluster":
        own = points[cells]
        return cls(cells, own.mean(axis=0), -float(own.var(axis=0).sum()) / len(cells))

    def square_to(self, other: "_Cluster") -> float:
        return float(np.square(self.centre - other.centre).sum())

    def contrast(self, other: "_Cluster") -> float:
        """The mean squared distance from its pieces' centres to those of the other."""
        return max(self.square_to(other) + self.spread + other.spread, np.finfo(float).eps)

    def ward_cost(self, other: "_Cluster") -> float:
        return self.square_to(other) / (1 / len(self.cells) + 1 / len(other.cells))

    def joined(self, other: "_Cluster") -> "_Cluster":
        cells = np.concatenate([self.cells, other.cells])
        own, rest = len(self.cells) / len(cells), len(other.cells) / len(cells)
        spread = own * self.spread + rest * other.spread + own * rest * self.square_to(other)
        return _Cluster(cells, own * self.centre + rest * other.centre, spread)


def merge_pieces(
    pieces: np.ndarray, graph: sparse.csr_matrix, points: np.ndarray, wanted: int | None = None
) -> np.ndarray:
    """Join neighbouring pieces that no valley parts, the least distinct first.

    With `wanted`, stop at that many clusters, or go on to it by Ward's criterion.
    """
    clusters = [_Cluster.of_piece(cells, points) for cells in members_of(pieces)]
    links = pool(graph, pieces)

    @cache
    def rank(first: _Cluster, second: _Cluster) -> tuple[bool, float]:
        distinct, distinction = _judge(first, second, points)
        return distinct, first.ward_cost(second) if distinct else distinction

    while len(clusters) > (wanted or 1):
        borders = _borders(links, clusters)
        (distinct, _), kept, gone = min((rank(clusters[i], clusters[j]), i, j) for i, j in borders)
        if distinct and wanted is None:
            break
        clusters[kept] = clusters[kept].joined(clusters.pop(gone))
        links[kept] += links[gone]
        links[:, kept] += links[:, gone]
        links = np.delete(np.delete(links, gone, 0), gone, 1)
    labels = np.empty_like(pieces)
    for number, cluster in enumerate(clusters):
        labels[cluster.cells] = number
    return labels


def _judge(first: _Cluster, second: _Cluster, points: np.ndarray) -> tuple[bool, float]:
    """Whether two clusters are distinct, and their valley's depth times their contrast."""
    contrast, smaller = first.contrast(second), min(len(first.cells), len(second.cells))
    if smaller < LEAST_CELLS:
        return False, NO_DEPTH * contrast
    step = max(1, smaller // ENOUGH_CELLS)
    valley = valley_between(points[first.cells[::step]], points[second.cells[::step]])
    distinction = max(valley.depth, NO_DEPTH) * contrast
    sufficient = valley.z >= SURE_Z and valley.depth >= SUFFICIENT_DEPTH
    return sufficient or (valley.is_real and distinction >= LEAST_DISTINCTION), distinction


def _borders(links: np.ndarray, clusters: list[_Cluster]) -> list[tuple[int, int]]:
    """The pairs that adjoin in the graph. A cluster with no link adjoins the nearest one."""
    volumes = np.maximum(links.sum(axis=1), np.finfo(float).tiny)
    shares = links / np.minimum.outer(volumes, volumes)
    np.fill_diagonal(shares, 0)
    strongest = shares.max(axis=1)
    adjoin = (shares > 0) & (shares >= BORDER_SHARE * np.minimum.outer(strongest, strongest))
    centres = np.array([cluster.centre for cluster in clusters])
    for alone in np.flatnonzero(strongest == 0):
        squares = np.square(centres - centres[alone]).sum(axis=1)
        squares[alone] = np.inf
        adjoin[alone, squares.argmin()] = True
    return [(i, j) for i, j in np.argwhere(np.triu(adjoin | adjoin.T)).tolist()]


def members_of(labels: np.ndarray) -> list[np.ndarray]:
    """The positions of each label, for labels 0, 1, …"""
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
