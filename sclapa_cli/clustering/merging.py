"""Merging the pieces of an over-clustered graph until every remaining border is a real one."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse

from sclapa_cli.clustering.louvain import pool
from sclapa_cli.clustering.valleys import LEAST_DEPTH, valley_between
from sclapa_cli.similarity.geometry import Geometry

# The more alike two clusters are, the deeper the valley must be that keeps them apart: its depth
# times their `contrast` must reach LEAST_DISTINCTION. A tenfold valley always suffices.
LEAST_DISTINCTION = 0.55
SUFFICIENT_DEPTH = np.log(10)
LEAST_CELLS = 5
BORDER_SHARE = 0.5  # of a cluster's strongest link: a weaker one passes through a third cluster


@dataclass(frozen=True, eq=False)
class _Cluster:
    cells: np.ndarray
    centre: np.ndarray  # of the cells' directions
    uncertainty: float  # the centre's expected squared error

    @classmethod
    def of(cls, cells: np.ndarray, geometry: Geometry) -> "_Cluster":
        points = geometry.directions[cells]
        return cls(cells, points.mean(axis=0), float(points.var(axis=0).sum()) / len(cells))

    def contrast(self, other: "_Cluster") -> float:
        """The squared distance between the centres: 2 for unrelated, tight clusters."""
        square = float(np.square(self.centre - other.centre).sum())
        return max(square - self.uncertainty - other.uncertainty, np.finfo(float).eps)

    def ward_cost(self, other: "_Cluster") -> float:
        return self.contrast(other) / (1 / len(self.cells) + 1 / len(other.cells))


def merge_pieces(
    pieces: np.ndarray, graph: sparse.csr_matrix, geometry: Geometry, wanted: int | None = None
) -> np.ndarray:
    """Join neighbouring pieces that no valley parts, the most alike first.

    With `wanted`, stop at that many clusters, or go on to it by Ward's criterion.
    """
    clusters = [_Cluster.of(cells, geometry) for cells in members_of(pieces)]
    links = pool(graph, pieces)

    @cache
    def distinct(first: _Cluster, second: _Cluster) -> bool:
        if min(len(first.cells), len(second.cells)) < LEAST_CELLS:
            return False
        needed = np.clip(LEAST_DISTINCTION / first.contrast(second), LEAST_DEPTH, SUFFICIENT_DEPTH)
        valley = valley_between(geometry.positions[first.cells], geometry.positions[second.cells])
        return valley.reaches(needed)

    while len(clusters) > (wanted or 1):
        borders = _borders(links, clusters)
        borders.sort(key=lambda pair: clusters[pair[0]].contrast(clusters[pair[1]]))
        false = next(((i, j) for i, j in borders if not distinct(clusters[i], clusters[j])), None)
        if false is None and wanted is None:
            break
        kept, gone = false or min(borders, key=lambda x: clusters[x[0]].ward_cost(clusters[x[1]]))
        cells = np.concatenate([clusters[kept].cells, clusters.pop(gone).cells])
        clusters[kept] = _Cluster.of(cells, geometry)
        links[kept] += links[gone]
        links[:, kept] += links[:, gone]
        links = np.delete(np.delete(links, gone, 0), gone, 1)
    labels = np.empty_like(pieces)
    for number, cluster in enumerate(clusters):
        labels[cluster.cells] = number
    return labels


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
