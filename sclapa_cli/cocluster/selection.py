"""Choosing the weights and the numbers of feature clusters that the user left open."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sclapa_cli.cocluster.features import cluster_features, enough_clusters, held_out_information
from sclapa_cli.cocluster.matching import centroids, match_by_divergence, match_clusters
from sclapa_cli.cocluster.objective import AXES, Clusters, Matrices, Objective, Weights, divergences
from sclapa_cli.cocluster.options import Coclustering
from sclapa_cli.cocluster.partitions import silhouettes
from sclapa_cli.cocluster.shares import Shares
from sclapa_cli.cocluster.starts import Start, calinski_harabasz
from sclapa_cli.cocluster.updates import Fit, fit
from sclapa_cli.parallel import thread_map

LEAST_WEIGHT, MOST_WEIGHT = 0.05, 5.0  # the paper searches up to 5
WEIGHT_STEP = 3
MATCH_WEIGHTS = (0.1, 0.0, 0.3, 1.0)  # the first is the first guess
PAPER_SIZES = (2, 4, 6, 8, 10, 12, 15, 20)
FEATURE_AXES = {"feature_clusters": "linked_features", "unlinked_clusters": "unlinked_features"}
# The matrix without which a parameter means nothing.
NEEDS = {
    "source_weight": "source",
    "unlinked_weight": "unlinked",
    "feature_clusters": "target",
    "unlinked_clusters": "unlinked",
    "match_weight": "source",
}

Parameters = dict[str, Any]  # by option name


@dataclass(frozen=True)
class Trial:
    parameters: Parameters
    start: Clusters
    fit: Fit
    score: float


@dataclass
class Search:
    """Fits from one start of the cells, and the record of what was tried."""

    matrices: Matrices
    start: Start
    options: Coclustering
    still: tuple[str, ...]  # axes that no fit moves
    seed: int
    record: dict[str, Any] = field(default_factory=dict)

    def best_trial(self) -> Trial:
        """From a first guess, try other values of each open parameter in turn."""
        best = self._trial(self._first_guess())
        trials = [best]
        for name in list(best.parameters):
            if getattr(self.options, name) is None:
                values = [v for v in self._values(name, best) if v != best.parameters[name]]
                trials += thread_map(self._trial, [best.parameters | {name: v} for v in values])
                best = max(trials, key=lambda trial: trial.score)
        self.record["fits"] = [
            trial.parameters | {"score": trial.score, "objective": trial.fit.history[-1]}
            for trial in trials
        ]
        return best

    def _first_guess(self) -> Parameters:
        guess: Parameters = {}
        for name, matrix in NEEDS.items():
            if matrix not in self.matrices:
                continue
            if (given := getattr(self.options, name)) is not None:
                guess[name] = given
            elif name in FEATURE_AXES:
                held_out = held_out_information(self._on_axis(name, guess), self.seed)
                guess[name], self.record[name] = enough_clusters(held_out), held_out
            elif name == "match_weight":
                guess[name] = MATCH_WEIGHTS[0]
            else:
                guess[name] = _in_range(
                    _effective_count(self.matrices[matrix])
                    / _effective_count(self.matrices["target"])
                )
        return guess

    def _values(self, name: str, best: Trial) -> list[Any]:
        if name == "match_weight":
            return list(MATCH_WEIGHTS)
        if name not in FEATURE_AXES:
            value = best.parameters[name]
            return [_in_range(value / WEIGHT_STEP), _in_range(value * WEIGHT_STEP)]
        if self.options.selection == "calinski-harabasz":
            return [size for size in PAPER_SIZES if size <= len(best.start[FEATURE_AXES[name]])]
        return []

    def _on_axis(self, name: str, parameters: Parameters) -> list[tuple[float, Shares, np.ndarray]]:
        """The weight, values and cell clusters of the matrices that share these features."""
        weights = {"source": parameters.get("source_weight", 0.0)}
        return [
            (weights.get(side, 1.0), matrix, self.start.clusters[AXES[side][0]])
            for side, matrix in self.matrices.items()
            if AXES[side][1] == FEATURE_AXES[name]
        ]

    def _trial(self, parameters: Parameters) -> Trial:
        start = dict(self.start.clusters)
        for name, axis in FEATURE_AXES.items():
            if name in parameters:
                profiles = [
                    (weight, matrix.feature_profiles(cells))
                    for weight, matrix, cells in self._on_axis(name, parameters)
                ]
                count = parameters[name]
                start[axis] = cluster_features(profiles, count, self.options.starts, self.seed)
        weights = Weights(
            *(parameters.get(f"{name}_weight", 0.0) for name in ("source", "unlinked", "match"))
        )
        pairs = find_pairs(self.matrices, start, self.options)
        fitted = fit(Objective(self.matrices, weights, pairs), start, self.still)
        return Trial(parameters, start, fitted, self._score(fitted.clusters["target_cells"]))

    def _score(self, clusters: np.ndarray) -> float:
        if self.options.selection == "calinski-harabasz":
            return calinski_harabasz(self.matrices["target"], clusters)
        return float(silhouettes(self.start.points, clusters).mean())


def find_pairs(matrices: Matrices, clusters: Clusters, options: Coclustering) -> np.ndarray:
    """The matched (target, source) clusters, by the rule that goes with the selection."""
    if "source" not in matrices:
        return np.empty((0, 2), dtype=np.int64)
    if options.selection == "calinski-harabasz":
        tables = Objective(matrices, Weights()).tables(clusters)
        costs = divergences(tables["target"], tables["source"])
        return match_by_divergence(costs, options.matched_clusters)
    target, source = (centroids(matrices[x], clusters[f"{x}_cells"]) for x in ("target", "source"))
    return match_clusters(target, source, options.matched_clusters)


def _effective_count(matrix: Shares) -> float:
    """(Σx)² / Σx²: the number of equal observations that would be as precise.

    A matrix's loss times its count is a log likelihood, so counts give the natural weights.
    """
    return matrix.total**2 / matrix.squares


def _in_range(weight: float) -> float:
    return float(f"{min(max(weight, LEAST_WEIGHT), MOST_WEIGHT):.2g}")
