"""One side's clusters as evidence about the other side's."""

import numpy as np

from sclapa_cli.cocluster.matching import Centroids, agreements, centroids, match_clusters
from sclapa_cli.cocluster.partitions import lie_apart, merges, silhouettes, splits
from sclapa_cli.cocluster.shares import Shares
from sclapa_cli.parallel import thread_map

CLEARLY_BETTER = 0.25  # in summed agreement: about half of what one weak match adds
# Sibling types share their difference less well than distant ones: this much of the best pair's.
SIBLING_AGREEMENT = 1 / 3


def confirmed_splits(
    points: np.ndarray, clusters: np.ndarray, matrix: Shares, other: Centroids
) -> np.ndarray:
    """Split each cluster whose halves lie apart and differ as two of the other side's clusters do.

    The silhouette tends to leave sibling types together when others are far more distinct.
    """
    for _ in other.points:  # each split needs a partner
        apart = (split for split in splits(points, clusters) if _apart(points, clusters, split))
        found = next((s for s in apart if _confirmed(clusters, s, matrix, other)), None)
        if found is None:
            break
        clusters = found
    return clusters


def merged_to(
    count: int, points: np.ndarray, clusters: np.ndarray, matrix: Shares, other: Centroids
) -> np.ndarray:
    """Merge down to `count` clusters, keeping the most matches and then the best silhouette."""

    def worth(merged: np.ndarray) -> tuple[int, float]:
        matches = match_clusters(centroids(matrix, merged), other)
        return len(matches), silhouettes(points, merged).mean()

    while clusters.max() + 1 > count:
        clusters = max(merges(points, clusters), key=worth)
    return clusters


def better_matched(
    clusters: np.ndarray, rivals: list[np.ndarray], matrix: Shares, other: Centroids
) -> list[np.ndarray]:
    """The rivals that correspond to the other side clearly better than `clusters`, best first."""

    def correspondence(cells: np.ndarray) -> float:
        ours = centroids(matrix, cells)
        return float(agreements(ours, other, match_clusters(ours, other)).sum())

    gains = np.array(thread_map(correspondence, rivals)) - correspondence(clusters)
    return [rivals[at] for at in np.argsort(-gains, kind="stable") if gains[at] > CLEARLY_BETTER]


def _halves(clusters: np.ndarray, split: np.ndarray) -> tuple[int, int]:
    return int(clusters[split.argmax()]), int(split.max())


def _apart(points: np.ndarray, clusters: np.ndarray, split: np.ndarray) -> bool:
    return lie_apart(*(points[split == half] for half in _halves(clusters, split)))


def _confirmed(clusters: np.ndarray, split: np.ndarray, matrix: Shares, other: Centroids) -> bool:
    ours = centroids(matrix, split)
    pairs = match_clusters(ours, other)
    both = pairs[np.isin(pairs[:, 0], _halves(clusters, split))]
    return len(both) == 2 and bool(
        agreements(ours, other, both)[0] > SIBLING_AGREEMENT * agreements(ours, other, pairs).max()
    )
