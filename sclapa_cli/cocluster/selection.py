"""Choosing among starts, and among values of the parameters that the user left open."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sclapa_cli.cocluster.features import cluster_features
from sclapa_cli.cocluster.guesses import (
    FEATURE_AXES,
    Parameters,
    first_guess,
    in_range,
    sharing_features,
)
from sclapa_cli.cocluster.matching import both_centroids, match_by_divergence, match_clusters
from sclapa_cli.cocluster.objective import Clusters, Matrices, Objective, Weights, divergences
from sclapa_cli.cocluster.options import Coclustering
from sclapa_cli.cocluster.partitions import silhouettes, standard_error
from sclapa_cli.cocluster.starts import Start, calinski_harabasz
from sclapa_cli.cocluster.updates import Fit, fit
from sclapa_cli.parallel import thread_map

WEIGHT_STEP = 3  # λ and β are also tried this many times smaller and larger
MATCH_WEIGHTS = (0.0, 0.3, 1.0)
PAPER_SIZES = (2, 4, 6, 8, 10, 12, 15, 20)  # of K and K₀


@dataclass(frozen=True)
class Trial:
    parameters: Parameters
    start: Clusters  # of the cells
    fit: Fit
    score: float  # higher is better
    score_error: float  # a smaller gain than this is no reason to leave these parameters


@dataclass(frozen=True)
class Search:
    matrices: Matrices
    start: Start
    options: Coclustering
    still: tuple[str, ...]  # axes that no fit moves
    seed: int

    def run(self) -> tuple[Trial, dict[str, Any]]:
        """The best fit, and the record of what was tried.

        At a first guess of the parameters, the start with the least objective wins. The objective
        cannot compare parameters, so each open one is then varied in turn and judged by the score.
        """
        guess, held_out = first_guess(self.matrices, self.start.clusters, self.options, self.seed)
        trials = thread_map(partial(self._trial, guess), [self.start.clusters, *self.start.rivals])
        best = min(trials, key=lambda trial: trial.fit.history[-1])
        for name in (name for name in guess if getattr(self.options, name) is None):
            values = sorted(set(self._other_values(name, best)) - {best.parameters[name]})
            others = thread_map(
                partial(self._trial, cells=best.start),
                [best.parameters | {name: v} for v in values],
            )
            trials += others
            better = [trial for trial in others if trial.score > best.score + best.score_error]
            best = max(better, key=lambda trial: trial.score, default=best)
        fits = [
            trial.parameters
            | {"score": trial.score, "objective": trial.fit.history[-1], "chosen": trial is best}
            for trial in trials
        ]
        return best, {**held_out, "fits": fits}

    def _other_values(self, name: str, best: Trial) -> list[Any]:
        if name == "match_weight":
            return list(MATCH_WEIGHTS)
        if name not in FEATURE_AXES:
            value = best.parameters[name]
            return [in_range(value / WEIGHT_STEP), in_range(value * WEIGHT_STEP)]
        if self.options.selection == "calinski-harabasz":
            features = len(best.fit.clusters[FEATURE_AXES[name]])
            return [size for size in PAPER_SIZES if size <= features]
        return []

    def _trial(self, parameters: Parameters, cells: Clusters) -> Trial:
        start = dict(cells)
        for name, axis in FEATURE_AXES.items():
            if name in parameters:
                sharing = sharing_features(axis, self.matrices, cells, parameters)
                profiles = [(weight, x.feature_profiles(rows)) for weight, x, rows in sharing]
                count = parameters[name]
                start[axis] = cluster_features(profiles, count, self.options.starts, self.seed)
        weights = Weights(
            *(parameters.get(f"{name}_weight", 0.0) for name in ("source", "unlinked", "match"))
        )
        pairs = find_pairs(self.matrices, start, self.options)
        fitted = fit(Objective(self.matrices, weights, pairs), start, self.still)
        return Trial(parameters, cells, fitted, *self._score(fitted.clusters["target_cells"]))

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
    return match_clusters(*both_centroids(matrices, clusters), options.matched_clusters)
