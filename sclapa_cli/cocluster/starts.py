"""The cell clusters that every fit starts from, and the criterion that fits are judged by."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from sclapa_cli.cocluster.embedding import Components, directions_only
from sclapa_cli.cocluster.features import USUAL_CEILING, cluster_features
from sclapa_cli.cocluster.guidance import better_matched, confirmed_splits, merged_to
from sclapa_cli.cocluster.matching import centroids
from sclapa_cli.cocluster.objective import Clusters, Matrices, Objective, Weights
from sclapa_cli.cocluster.options import Coclustering
from sclapa_cli.cocluster.partitions import Partitions
from sclapa_cli.cocluster.shares import Shares
from sclapa_cli.cocluster.updates import fit
from sclapa_cli.parallel import thread_map

OTHER_SIDE = {"target": "source", "source": "target"}


@dataclass(frozen=True)
class Start:
    clusters: Clusters  # of the cells only
    rivals: list[Clusters]  # other starts, with as many clusters
    points: np.ndarray  # the target's cells
    search: dict[str, Any]  # by parameter, the score of each value tried


@dataclass(frozen=True)
class _Side:
    """One side's cells, clustered without regard to the other's clusters."""

    clusters: np.ndarray
    rivals: list[np.ndarray]
    scores: dict[int, float]  # by number of clusters, if that was open


def start_cells(
    matrices: Matrices, options: Coclustering, source_types: np.ndarray | None, seed: int
) -> Start:
    """Cluster each side's points. `source_types`, if given, are the source's clusters already."""
    points = _points(matrices, options, source_types is None, seed)
    found = thread_map(
        lambda side: _partition(side, points[side], matrices[side], options, seed), points
    )
    sides = dict(zip(points, found, strict=True))
    cells = {side: found.clusters for side, found in sides.items()}
    if source_types is not None:
        cells["source"] = source_types
    rivals: dict[str, list[np.ndarray]] = {side: [] for side in cells}
    for side in sides if _source_has_a_say(matrices, options) else ():
        evidence = matrices[side], centroids(matrices[OTHER_SIDE[side]], cells[OTHER_SIDE[side]])
        finer = confirmed_splits(points[side], cells[side], *evidence)
        if count := _given(side, options):
            others = [merged_to(count, points[side], finer, *evidence), *sides[side].rivals]
            rivals[side] = better_matched(cells[side], others, *evidence)
        elif options.selection == "silhouette":
            cells[side] = finer
    first, *rest = _combinations(cells, rivals)[: options.starts]
    search = {f"{side}_clusters": found.scores for side, found in sides.items() if found.scores}
    return Start(first, rest, points["target"], search)


def calinski_harabasz(matrix: Shares, clusters: np.ndarray) -> float:
    """The variance between clusters over that within them, each by its degrees of freedom."""
    sizes, cells = np.bincount(clusters), len(clusters)
    if not 1 < len(sizes) < cells:
        return 0.0
    sums = matrix.feature_profiles(clusters) * matrix.total
    explained = (np.square(sums).sum(0) / sizes).sum()
    between = explained - np.square(sums.sum(1)).sum() / cells
    within = max(matrix.squares - explained, 1e-30)
    return float(between / (len(sizes) - 1) / (within / (cells - len(sizes))))


def _given(side: str, options: Coclustering) -> int | None:
    return options.target_clusters if side == "target" else options.source_clusters


def _partition(
    side: str, points: np.ndarray, matrix: Shares, options: Coclustering, seed: int
) -> _Side:
    partitions = Partitions(points)
    if count := _given(side, options):
        return _Side(partitions.of_size(count), partitions.rivals(count), {})
    if options.selection == "silhouette":
        count, scores = partitions.best_size(), partitions.scores
    else:
        scores = _indices_by_size(matrix, partitions, options.starts, seed)
        count = max(scores, key=scores.__getitem__)
    count = min(max(count, options.matched_clusters or 0), len(points))
    return _Side(partitions.of_size(count), [], scores)


def _combinations(
    cells: dict[str, np.ndarray], rivals: dict[str, list[np.ndarray]]
) -> list[Clusters]:
    """Every way to take one clustering from each side, those of the best ranks first."""
    ranked = [list(enumerate([cells[side], *rivals[side]])) for side in cells]
    ways = sorted(product(*ranked), key=lambda way: sum(rank for rank, _ in way))
    return [
        {f"{side}_cells": clusters for side, (_, clusters) in zip(cells, way, strict=True)}
        for way in ways
    ]


def _source_has_a_say(matrices: Matrices, options: Coclustering) -> bool:
    return "source" in matrices and options.source_weight != 0


def _points(
    matrices: Matrices, options: Coclustering, with_source: bool, seed: int
) -> dict[str, np.ndarray]:
    """Each side's cells as points. A matrix whose weight is set to zero adds nothing."""
    found = thread_map(lambda matrix: Components(matrix, seed), matrices.values())
    components = dict(zip(matrices, found, strict=True))
    known = components["source"].directions if _source_has_a_say(matrices, options) else None
    scores = {"target": components["target"].scores(known, (options.target_clusters or 1) - 1)}
    if "unlinked" in matrices and options.unlinked_weight != 0:
        scores["target"] = np.hstack([scores["target"], components["unlinked"].scores()])
    if "source" in matrices and with_source:
        scores["source"] = components["source"].scores(least=(options.source_clusters or 1) - 1)
    return {side: directions_only(points) for side, points in scores.items()}


def _indices_by_size(
    matrix: Shares, partitions: Partitions, starts: int, seed: int
) -> dict[int, float]:
    """The Calinski-Harabasz index of plain co-clustering at each number of cell clusters."""
    cells, features = matrix.values.shape
    objective, scores = Objective({"target": matrix}, Weights()), {}
    for count in range(min(2, cells), min(USUAL_CEILING, cells) + 1):
        start = partitions.of_size(count)
        profiles = [(1.0, matrix.feature_profiles(start))]
        groups = cluster_features(profiles, min(USUAL_CEILING, features), starts, seed)
        fitted = fit(objective, {"target_cells": start, "linked_features": groups})
        scores[count] = calinski_harabasz(matrix, fitted.clusters["target_cells"])
    return scores
