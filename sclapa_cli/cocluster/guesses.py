"""First values for the weights and the numbers of feature clusters, worked out from the data."""

from typing import Any

import numpy as np

from sclapa_cli.cocluster.features import Weighted, enough_clusters, held_out_information
from sclapa_cli.cocluster.matching import both_centroids, match_clusters
from sclapa_cli.cocluster.objective import AXES, TINY, Clusters, Matrices
from sclapa_cli.cocluster.options import Coclustering
from sclapa_cli.cocluster.shares import Shares

LEAST_WEIGHT, MOST_WEIGHT = 0.05, 5.0  # the paper searches up to 5
FEATURE_AXES = {"feature_clusters": "linked_features", "unlinked_clusters": "unlinked_features"}
# The matrix without which a parameter means nothing. Later guesses build on earlier ones.
NEEDS = {
    "source_weight": "source",
    "unlinked_weight": "unlinked",
    "feature_clusters": "target",
    "unlinked_clusters": "unlinked",
    "match_weight": "source",
}

Parameters = dict[str, Any]  # by option name


def first_guess(
    matrices: Matrices, cells: Clusters, options: Coclustering, seed: int
) -> tuple[Parameters, dict[str, dict[int, float]]]:
    """Each parameter as given or guessed, and the held-out information behind K and K₀."""
    guess: Parameters = {}
    held_out = {}
    for name in (name for name, matrix in NEEDS.items() if matrix in matrices):
        if (given := getattr(options, name)) is not None:
            guess[name] = given
        elif name in FEATURE_AXES:
            sharing = sharing_features(FEATURE_AXES[name], matrices, cells, guess)
            held_out[name] = held_out_information(sharing, seed)
            guess[name] = enough_clusters(held_out[name])
        elif name == "match_weight":
            guess[name] = _noise_share(matrices, cells)
        else:
            counts = [_effective_count(matrices[matrix]) for matrix in (NEEDS[name], "target")]
            guess[name] = in_range(counts[0] / (counts[1] + TINY))
    return guess, held_out


def sharing_features(
    axis: str, matrices: Matrices, cells: Clusters, parameters: Parameters
) -> Weighted:
    """The matrices whose features are on this axis. Only the source is weighed against another."""
    return [
        (parameters["source_weight"] if name == "source" else 1.0, matrix, cells[AXES[name][0]])
        for name, matrix in matrices.items()
        if AXES[name][1] == axis
    ]


def in_range(weight: float) -> float:
    """Within the limits, and to two figures."""
    return float(f"{min(max(weight, LEAST_WEIGHT), MOST_WEIGHT):.2g}")


def _effective_count(matrix: Shares) -> float:
    """(Σx)² / Σx²: the number of equal observations that would be as precise.

    A matrix's loss times its count is a log likelihood, so counts give the natural weights.
    """
    return matrix.total**2 / (matrix.squares + TINY)


def _noise_share(matrices: Matrices, cells: Clusters) -> float:
    """The share of the distance between matched clusters that is noise in the target.

    A γ of 1 judges target cells by the source's clusters and 0 by their own, so this is the
    James-Stein weight: high for a faint target, and low under a strong batch effect. One γ serves
    all pairs, so the pair that needs least sets it.
    """
    target, source = both_centroids(matrices, cells)
    ours, theirs = match_clusters(target, source).T
    distances = np.square(target.points[ours] - source.points[theirs]).sum(1) + TINY
    return round(float((target.noise[ours] / distances).min(initial=1)), 2) if len(ours) else 0.0
