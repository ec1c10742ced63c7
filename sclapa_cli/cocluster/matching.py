"""Which target clusters correspond to which source clusters, and which have no partner."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from sclapa_cli.cocluster.objective import scale_rows
from sclapa_cli.cocluster.shares import Shares

SCARCE_FEATURE = 0.2  # of the mean feature's share, added under the root
# Two unrelated types, each set against the same others, agree half as well as a true pair at
# most. The line is drawn halfway between the two, on a log scale.
RELATIVE_AGREEMENT = 0.5**0.5
CHANCE_ERRORS = 3  # standard errors by which an agreement must exceed zero
LEAST_SIGNAL = 0.5  # of a squared length: the correction for noise goes no further
RECENTRINGS = 3


@dataclass(frozen=True)
class Centroids:
    """Clusters as the square roots of their features' shares."""

    points: np.ndarray
    noise: np.ndarray  # the squared length of each one's sampling error

    def against(self, cluster: int, others: np.ndarray) -> tuple[np.ndarray, float]:
        """What sets a cluster apart from the mean of others, and its squared length less noise."""
        contrast = self.points[cluster] - self.points[others].mean(0)
        noise = self.noise[cluster] + self.noise[others].mean() / len(others)
        length = float(contrast @ contrast)
        return contrast, max(length - noise, LEAST_SIGNAL * length, 1e-30)


def centroids(matrix: Shares, clusters: np.ndarray) -> Centroids:
    """The noise is measured as the difference between every other cell and the rest."""
    count, halves = int(clusters.max()) + 1, np.empty_like(clusters)
    halves[np.argsort(clusters, kind="stable")] = np.arange(len(clusters)) % 2
    sums = np.zeros((2 * count, matrix.values.shape[1]))
    profiles = matrix.feature_profiles(2 * clusters + halves).T
    sums[: len(profiles)] = profiles
    floor = SCARCE_FEATURE / sums.shape[1]
    whole = scale_rows(sums[::2] + sums[1::2]) + floor
    error = (scale_rows(sums[::2]) - scale_rows(sums[1::2])) / 2
    return Centroids(np.sqrt(whole), (error**2 / (4 * whole)).sum(1))


def match_clusters(target: Centroids, source: Centroids, count: int | None = None) -> np.ndarray:
    """Pairs of (target, source) clusters: `count` of them, or as many as hold up.

    A batch, a species or a modality shifts all of one side's clusters alike, so clusters are
    compared by how they differ from the other matched clusters of their own side.
    """
    ours, theirs = np.arange(len(target.points)), np.arange(len(source.points))
    for _ in range(RECENTRINGS):
        alike = _correlations(target, source, ours, theirs)
        # Squaring keeps one good pair from being broken up to make two poor ones.
        pairs = cheapest_pairs(-alike * np.abs(alike), min(alike.shape))
        if count is None:
            favoured = (alike == alike.max(0)) | (alike == alike.max(1, keepdims=True))
            pairs = pairs[favoured[tuple(pairs.T)]]
        pairs = _pruned(target, source, pairs, count)
        if len(pairs) < 2:
            break
        ours, theirs = pairs.T
    return pairs


def agreements(target: Centroids, source: Centroids, pairs: np.ndarray) -> np.ndarray:
    """For each pair, the correlation between what sets its two clusters apart from other pairs.

    A lone pair is set against all the other clusters, or failing those, compared as it is.
    """
    found = []
    for at, (ours, theirs) in enumerate(pairs):
        rest = np.delete(pairs, at, axis=0).T
        if len(pairs) == 1:
            rest = [np.delete(np.arange(len(side.points)), own)
                    for side, own in ((target, ours), (source, theirs))]  # fmt: skip
        if not len(rest[0]) or not len(rest[1]):
            found.append(_correlations(target, source)[ours, theirs])
            continue
        one, one_length = target.against(ours, rest[0])
        two, two_length = source.against(theirs, rest[1])
        found.append(one @ two / np.sqrt(one_length * two_length))
    return np.clip(found, -1, 1)


def match_by_divergence(divergences: np.ndarray, count: int | None = None) -> np.ndarray:
    """The paper's rule: the pairs of least KL, in the number n that minimises KL / (n log(n+1))."""
    counts = range(1, min(divergences.shape) + 1) if count is None else [count]
    return min(
        (cheapest_pairs(divergences, n) for n in counts),
        key=lambda p: divergences[tuple(p.T)].mean() / (len(p) * np.log1p(len(p))) if len(p) else 0,
    )


def cheapest_pairs(costs: np.ndarray, count: int) -> np.ndarray:
    """The `count` disjoint (row, column) pairs of least total cost.

    Free dummy columns take the rows left over, and free dummy rows the columns.
    """
    rows, columns = costs.shape
    padded = np.zeros((rows + columns - count,) * 2)
    padded[:rows, :columns] = costs
    padded[rows:, columns:] = np.inf
    pairs = np.column_stack(linear_sum_assignment(padded))
    return pairs[(pairs[:, 0] < rows) & (pairs[:, 1] < columns)]


def _correlations(target: Centroids, source: Centroids, *centres: np.ndarray) -> np.ndarray:
    """Target × source clusters, each side less the mean of its `centres` if it has several."""
    sides = [target.points, source.points]
    if centres and min(map(len, centres)) > 1:
        sides = [side - side[rows].mean(0) for side, rows in zip(sides, centres, strict=True)]
    sides = [side - side.mean(1, keepdims=True) for side in sides]
    ours, theirs = (x / (np.linalg.norm(x, axis=1, keepdims=True) + 1e-30) for x in sides)
    return ours @ theirs.T


def _pruned(
    target: Centroids, source: Centroids, pairs: np.ndarray, count: int | None
) -> np.ndarray:
    """Drop the worst pair until `count` are left, or until the worst holds up."""
    chance = CHANCE_ERRORS / np.sqrt(target.points.shape[1])
    while len(pairs) > (count or 0):
        agreement = agreements(target, source, pairs)
        # Two pairs agree equally, being set against each other: the closer is the surer.
        gaps = np.square(target.points[pairs[:, 0]] - source.points[pairs[:, 1]]).sum(1)
        gaps -= target.noise[pairs[:, 0]] + source.noise[pairs[:, 1]]
        worst = int(gaps.argmax() if len(pairs) == 2 else agreement.argmin())
        rest = np.delete(pairs, worst, axis=0)
        if len(pairs) == 2:
            lengths = target.against(pairs[0, 0], pairs[1:, 0])[1]
            lengths += source.against(pairs[0, 1], pairs[1:, 1])[1]
            attainable = 1 - 2 * max(gaps.min(), 0) / lengths  # were the gap no batch effect
        else:
            attainable = agreements(target, source, rest).max(initial=0)
        if count is None and agreement[worst] >= max(chance, RELATIVE_AGREEMENT * attainable):
            break
        pairs = rest
    return pairs
