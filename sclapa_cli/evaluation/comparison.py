"""scLAPA's benchmark: every metric with every clustering, on each layer and on two fused."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from sclapa_cli import progress
from sclapa_cli.clustering.paper_methods import paper_clusters
from sclapa_cli.evaluation.indices import external_indices
from sclapa_cli.evaluation.indices_internal import Spacing, internal_indices
from sclapa_cli.evaluation.options import CompareOptions
from sclapa_cli.similarity.exact_snf import fuse_exactly
from sclapa_cli.similarity.metrics.distances import all_distances
from sclapa_cli.similarity.options import Metric


@dataclass(frozen=True)
class Layers:
    """Normalised cells × features. `pdui` is each gene's distal share less its usual one."""

    genes: sparse.csr_matrix
    sites: sparse.csr_matrix
    pdui: sparse.csr_matrix | None


@dataclass(frozen=True)
class Comparison:
    scores: pd.DataFrame  # one row for each layer, metric and method
    labels: dict[str, np.ndarray]  # by "layer.metric.method"


def compare_recipes(
    layers: Layers, truth: np.ndarray | None, options: CompareOptions, seed: int
) -> Comparison:
    """Cluster in every way and score each. `truth` is None for a cell of unknown class."""
    known = np.zeros(0, bool) if truth is None else pd.notna(truth)
    count = options.clusters or (0 if truth is None else len(set(truth[known])))
    rows, labels = [], {}
    for metric, layer, fused in _graphs(layers, options, seed):
        spacing = Spacing.of_fused(fused)
        count = count or int(paper_clusters(fused, "louvain", seed=seed).max()) + 1
        for method in dict.fromkeys(options.method):
            wanted = options.clusters if method == "louvain" else count
            found = paper_clusters(fused, method, n_clusters=wanted, seed=seed)
            row = {"layer": layer, "metric": metric, "method": method, "clusters": found.max() + 1}
            if truth is not None:
                row |= external_indices(found[known], truth[known])
            rows.append(row | internal_indices(found, spacing))
            labels[f"{layer}.{metric}.{method}"] = found + 1
    return Comparison(pd.DataFrame(rows), labels)


def _graphs(
    layers: Layers, options: CompareOptions, seed: int
) -> Iterator[tuple[Metric, str, np.ndarray]]:
    """For each metric the fused similarity, and then each layer's own on the same scale."""
    metrics = dict.fromkeys(options.metric)
    with progress.task("Comparing metrics and methods", len(metrics)) as advance:
        for metric in metrics:
            genes, sites = (
                all_distances(values, metric, seed=seed, n_clusters=options.clusters)
                for values in (layers.genes, layers.sites)
            )
            yield metric, "fused", fuse_exactly(layer.copy() for layer in (genes, sites))
            yield metric, "genes", fuse_exactly([genes])
            yield metric, "sites", fuse_exactly([sites])
            del genes, sites
            if layers.pdui is not None:
                # rho and phi take logarithms, which a signed difference already stands for.
                values = np.exp(layers.pdui.toarray()) if metric in ("rho", "phi") else layers.pdui
                pdui = all_distances(values, metric, seed=seed, n_clusters=options.clusters)
                yield metric, "pdui", fuse_exactly([pdui])
            advance()
