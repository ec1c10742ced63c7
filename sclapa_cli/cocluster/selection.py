"""Choosing the weights and the numbers of feature clusters that the user left open."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from sclapa_cli.cocluster.features import cluster_features, enough_clusters, held_out_information
from sclapa_cli.cocluster.matching import (
    Centroids,
    centroids,
    match_by_divergence,
    match_clusters,
)
from sclapa_cli.cocluster.objective import (
    AXES,
    TINY,
    Clusters,
    Matrices,
    Objective,
    Weights,
    divergences,
)
from sclapa_cli.cocluster.options import Coclustering
from sclapa_cli.cocluster.partitions import silhouettes, standard_error
from sclapa_cli.cocluster.shares import Shares
from sclapa_cli.cocluster.starts import Start, calinski_harabasz
from sclapa_cli.cocluster.updates import Fit, fit
from sclapa_cli.parallel import thread_map

LEAST_WEIGHT, MOST_WEIGHT = 0.05, 5.0  # the paper searches up to 5
WEIGHT_STEP = 3
MATCH_WEIGHTS = (0.0, 0.3, 1.0)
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
    score: float  # higher is better
    score_error: float  # a smaller gain than this is no reason to leave these parameters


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
        """From a first guess, try other starts, then other values of each open parameter."""
        starts = [self.start.clusters, *self.start.rivals]
        trials = thread_map(partial(self._trial, self._first_guess()), starts)
        best = min(trials, key=lambda trial: trial.fit.history[-1])
        cells = {axis: best.start[axis] for axis in self.start.clusters}
        for name in [name for name in best.parameters if getattr(self.options, name) is None]:
            values = [v for v in self._values(name, best) if v != best.parameters[name]]
            others = thread_map(
                partial(self._trial, cells=cells), [best.parameters | {name: v} for v in values]
            )
            trials += others
            better = [trial for trial in others if trial.score > best.score + best.score_error]
            best = max(better, key=lambda trial: trial.score, default=best)
        self.record["fits"] = [
            trial.parameters
            | {"score": trial.score, "objective": trial.fit.history[-1], "chosen": trial is best}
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
                held_out = held_out_information(
                    self._on_axis(name, guess, self.start.clusters), self.seed
                )
                guess[name], self.record[name] = enough_clusters(held_out), held_out
            elif name == "match_weight":
                guess[name] = self._noise_share()
            else:
                guess[name] = _in_range(
                    _effective_count(self.matrices[matrix])
                    / _effective_count(self.matrices["target"])
                )
        return guess

    def _noise_share(self) -> float:
        """The share of the distance between matched clusters that is noise in the target.

        A γ of 1 judges target cells by the source's clusters and 0 by their own, so this is the
        James-Stein weight: high for a faint target, and low under a strong batch effect.
        """
        target, source = _centroids(self.matrices, self.start.clusters)
        ours, theirs = match_clusters(target, source).T
        distances = np.square(target.points[ours] - source.points[theirs]).sum(1) + TINY
        shares = np.minimum(target.noise[ours] / distances, 1)
        return round(float(shares.min()), 2) if len(shares) else 0.0

    def _values(self, name: str, best: Trial) -> list[Any]:
        if name == "match_weight":
            return list(MATCH_WEIGHTS)
        if name not in FEATURE_AXES:
            value = best.parameters[name]
            return [_in_range(value / WEIGHT_STEP), _in_range(value * WEIGHT_STEP)]
        if self.options.selection == "calinski-harabasz":
            return [size for size in PAPER_SIZES if size <= len(best.start[FEATURE_AXES[name]])]
        return []

    def _on_axis(
        self, name: str, parameters: Parameters, cells: Clusters
    ) -> list[tuple[float, Shares, np.ndarray]]:
        """The weight, values and cell clusters of the matrices that share these features."""
        weights = {"source": parameters.get("source_weight", 0.0)}
        return [
            (weights.get(side, 1.0), matrix, cells[AXES[side][0]])
            for side, matrix in self.matrices.items()
            if AXES[side][1] == FEATURE_AXES[name]
        ]

    def _trial(self, parameters: Parameters, cells: Clusters) -> Trial:
        start = dict(cells)
        for name, axis in FEATURE_AXES.items():
            if name in parameters:
                profiles = [
                    (weight, matrix.feature_profiles(rows))
                    for weight, matrix, rows in self._on_axis(name, parameters, cells)
                ]
                count = parameters[name]
                start[axis] = cluster_features(profiles, count, self.options.starts, self.seed)
        weights = Weights(
            *(parameters.get(f"{name}_weight", 0.0) for name in ("source", "unlinked", "match"))
        )
        pairs = find_pairs(self.matrices, start, self.options)
        fitted = fit(Objective(self.matrices, weights, pairs), start, self.still)
        return Trial(parameters, start, fitted, *self._score(fitted.clusters["target_cells"]))

    def _score(self, clusters: np.ndarray) -> tuple[float, float]:
        if self.options.selection == "calinski-harabasz":
            return calinski_harabasz(self.matrices["target"], clusters), 0.0
        widths = silhouettes(self.start.points, clusters)
        return float(widths.mean()), standard_error(widths)


def find_pairs(matrices: Matrices, clusters: Clusters, options: Coclustering) -> np.ndarray:
    """The matched (target, source) clusters, by the rule that goes with the selection."""
    if "source" not in matrices:
        return np.empty((0, 2), dtype=np.int64)
    if options.selection == "calinski-harabasz":
        tables = Objective(matrices, Weights()).tables(clusters)
        costs = divergences(tables["target"], tables["source"])
        return match_by_divergence(costs, options.matched_clusters)
    target, source = _centroids(matrices, clusters)
    return match_clusters(target, source, options.matched_clusters)


def _centroids(matrices: Matrices, clusters: Clusters) -> list[Centroids]:
    return [centroids(matrices[side], clusters[f"{side}_cells"]) for side in ("target", "source")]


def _effective_count(matrix: Shares) -> float:
    """(Σx)² / Σx²: the number of equal observations that would be as precise.

    A matrix's loss times its count is a log likelihood, so counts give the natural weights.
    """
    return matrix.total**2 / matrix.squares


def _in_range(weight: float) -> float:
    return float(f"{min(max(weight, LEAST_WEIGHT), MOST_WEIGHT):.2g}")
