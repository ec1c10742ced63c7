"""The cell clusters that every fit starts from, and the criterion that fits are judged by."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sclapa_cli.cocluster.embedding import Components, directions_only
from sclapa_cli.cocluster.features import USUAL_CEILING, cluster_features
from sclapa_cli.cocluster.objective import Matrices, Objective, Weights
from sclapa_cli.cocluster.options import Coclustering
from sclapa_cli.cocluster.partitions import Partitions
from sclapa_cli.cocluster.shares import Shares
from sclapa_cli.cocluster.updates import fit
from sclapa_cli.parallel import thread_map


@dataclass(frozen=True)
class Start:
    clusters: dict[str, np.ndarray]  # by axis, for the cells only
    points: np.ndarray  # the target's cells
    search: dict[str, Any]  # by parameter, the score of each value tried


def start_cells(
    matrices: Matrices, options: Coclustering, source_types: np.ndarray | None, seed: int
) -> Start:
    """Cluster each side's points. `source_types`, if given, are the source's clusters already."""
    found = thread_map(lambda matrix: Components(matrix, seed), matrices.values())
    components = dict(zip(matrices, found, strict=True))
    counts = {"target": options.target_clusters, "source": options.source_clusters}
    points = {"target": _target_points(components, options)}
    if "source" in matrices and source_types is None:
        least = (options.source_clusters or 1) - 1
        points["source"] = directions_only(components["source"].scores(least=least))

    def partition(side: str) -> tuple[np.ndarray, dict[int, float]]:
        partitions = Partitions(points[side])
        if count := counts[side]:
            return partitions.of_size(count), {}
        if options.selection == "calinski-harabasz":
            return _by_calinski_harabasz(matrices[side], partitions, options.starts, seed)
        return partitions.of_size(partitions.best_size()), partitions.scores

    sides = dict(zip(points, thread_map(partition, points), strict=True))
    clusters = {f"{side}_cells": cells for side, (cells, _) in sides.items()}
    if source_types is not None:
        clusters["source_cells"] = source_types
    search = {f"{side}_clusters": scores for side, (_, scores) in sides.items() if scores}
    return Start(clusters, points["target"], search)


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


def _target_points(components: dict[str, Components], options: Coclustering) -> np.ndarray:
    """A matrix whose weight is set to zero has no say."""
    guided = "source" in components and options.source_weight != 0
    known = components["source"].directions if guided else None
    points = components["target"].scores(known, least=(options.target_clusters or 1) - 1)
    if "unlinked" in components and options.unlinked_weight != 0:
        points = np.hstack([points, UW * components["unlinked"].scores()])
    return directions_only(points)


UW = 0.6


def _by_calinski_harabasz(
    matrix: Shares, partitions: Partitions, starts: int, seed: int
) -> tuple[np.ndarray, dict[int, float]]:
    """The paper's choice: the number at which plain co-clustering has the highest index."""
    cells, features = matrix.values.shape
    objective, scores = Objective({"target": matrix}, Weights()), {}
    for count in range(min(2, cells), min(USUAL_CEILING, cells) + 1):
        start = partitions.of_size(count)
        profiles = [(1.0, matrix.feature_profiles(start))]
        groups = cluster_features(profiles, min(USUAL_CEILING, features), starts, seed)
        fitted = fit(objective, {"target_cells": start, "linked_features": groups})
        scores[count] = calinski_harabasz(matrix, fitted.clusters["target_cells"])
    return partitions.of_size(max(scores, key=scores.__getitem__)), scores
