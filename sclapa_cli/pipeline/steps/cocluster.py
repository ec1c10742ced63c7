"""The `cocluster` step: a source and a target matrix to matched clusters of both."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from sclapa_cli import progress
from sclapa_cli.cocluster.inputs import Inputs, prepare_inputs
from sclapa_cli.cocluster.linking import Links, link_features
from sclapa_cli.cocluster.model import fit_model
from sclapa_cli.cocluster.options import MAX_CLUSTERS, Coclustering
from sclapa_cli.cocluster.preprocess import Layer
from sclapa_cli.cocluster.results import describe
from sclapa_cli.errors import DataError, UsageError, blame
from sclapa_cli.formats import cocluster as files
from sclapa_cli.formats.cells import match_cells
from sclapa_cli.formats.labels import read_labels
from sclapa_cli.formats.links import read_links
from sclapa_cli.formats.matrix import read_matrix
from sclapa_cli.formats.output import output_folder, provenance, write_json
from sclapa_cli.options import MatrixOptions, Runtime
from sclapa_cli.report import cocluster_plots
from sclapa_cli.report.style import save_figure

SOURCE_OPTIONS = (
    *("links", "source_labels", "source_clusters"),
    *("matched_clusters", "source_weight", "match_weight"),
)
SPARSER = 0.8  # a source with under this share of the target's density is worth a word

log = logging.getLogger(__name__)


def cocluster(
    source: Path | None,
    target: Path,
    unlinked: Path | None,
    output: Path,
    options: Coclustering,
    matrix_options: MatrixOptions,
    runtime: Runtime,
) -> dict[str, Any]:
    _check_options(options, source)
    given = {"target": target, "source": source, "unlinked": unlinked}
    with output_folder(output, "cocluster", files.NAMES):
        data = _Data({name: path for name, path in given.items() if path}, options, matrix_options)
        inputs = data.prepare(runtime.seed)
        with progress.task("Co-clustering"):
            model = fit_model(inputs.matrices, options, data.source_clusters(), runtime.seed)
        results = describe(model.fit, data.cells, data.features, data.types)
        files.write_results(results, output)
        save_figure(cocluster_plots.heatmaps(results.pictures), output / files.HEATMAPS)
        save_figure(cocluster_plots.convergence(results.pictures), output / files.CONVERGENCE)
        summary = provenance("cocluster", options, matrix_options, runtime) | {
            "format_version": files.FORMAT_VERSION,
            "matrices": data.facts,
            "notes": data.notes,
            "chosen": model.chosen,
            "cluster_sizes": {
                side: labels["cluster"].value_counts().to_dict()
                for side, labels in results.labels.items()
            },
            "objective": model.fit.history,
            "search": model.search,
        }
        write_json(output / files.SUMMARY, summary)
    return summary


def check_reference(source: Path, options: Coclustering, matrix_options: MatrixOptions) -> None:
    """Find what is wrong with the source and its tables before there is a target."""
    _check_options(options, source)
    _Data({"source": source}, options, matrix_options)


def _check_options(options: Coclustering, source: Path | None) -> None:
    for name in SOURCE_OPTIONS:
        if source is None and getattr(options, name):
            raise UsageError(f"--{name.replace('_', '-')} needs --source")
    for name in ("source_clusters", "target_clusters"):
        if (options.matched_clusters or 0) > (getattr(options, name) or np.inf):
            raise UsageError(f"--matched-clusters cannot exceed --{name.replace('_', '-')}")


class _Data:
    """The inputs as read and lined up, and what the user should know about them."""

    def __init__(self, paths: dict[str, Path], options: Coclustering, reading: MatrixOptions):
        self._paths, self._options = paths, options
        self.notes: list[str] = []
        self._table = read_links(options.links) if options.links else None
        labels = read_labels(options.source_labels) if options.source_labels else None
        self._read = {
            name: read_matrix(path, reading, missing_ok=self._modality(name) == "methylation")
            for name, path in paths.items()
        }
        self.types = None if labels is None else self._source_types(labels)
        if "unlinked" in paths:
            self._line_up_unlinked()
        self._layers = {}
        for name, matrix in self._read.items():
            with blame(paths[name]):
                self._layers[name] = Layer(matrix.X, self._modality(name))

    def prepare(self, seed: int) -> Inputs:
        """Choose and transform the features, and let go of the matrices as read."""
        links = self._links() if "source" in self._read else None
        inputs = prepare_inputs(self._layers, links, self._options, seed)
        origins = {name: name if name in self._read else "target" for name in inputs.matrices}
        self.cells = {x: self._read[x].obs_names for x in ("target", "source") if x in self._read}
        self.features = {
            name: self._read[origin].var.iloc[inputs.features[name]]
            for name, origin in origins.items()
        }
        self.facts = {
            name: {
                "modality": self._layers[origins[name]].modality,
                "cells": matrix.values.shape[0],
                "features": matrix.values.shape[1],
                "density": round(matrix.values.nnz / np.prod(matrix.values.shape), 4),
            }
            for name, matrix in inputs.matrices.items()
        }
        self._remark(inputs)
        del self._read, self._layers
        return inputs

    def source_clusters(self) -> np.ndarray | None:
        """The source's types as numbers, if they are to be its clusters."""
        if self.types is None or self._options.source_clusters:
            return None
        return np.unique(self.types.to_numpy(dtype=str), return_inverse=True)[1]

    def _modality(self, name: str) -> Any:
        return getattr(self._options, f"{name}_modality")

    def _note(self, text: str) -> None:
        log.warning("%s", text)
        self.notes.append(text)

    def _source_types(self, labels: pd.Series) -> pd.Series:
        """The type of each source cell. Where types are the clusters, cells without one go."""
        source: AnnData = self._read["source"]
        with blame(str(self._options.source_labels)):
            rows, found = match_cells(source.obs_names, labels.index)
            types = pd.Series(labels.to_numpy()[found], index=rows)
            if types.nunique() > MAX_CLUSTERS and not self._options.source_clusters:
                cause = f"it has {types.nunique()} cell types, and the limit is {MAX_CLUSTERS}"
                raise DataError(cause, "Use coarser types, or give --source-clusters")
        if self._options.source_clusters:
            return types.reindex(range(source.n_obs))
        if len(rows) < source.n_obs:
            self._note(f"Left out {source.n_obs - len(rows)} source cells that have no label.")
            self._read["source"] = source[rows].copy()
        return types

    def _line_up_unlinked(self) -> None:
        """Put the unlinked rows in the target's order; a cell that has none gets an empty one."""
        target, unlinked = self._read["target"], self._read["unlinked"]
        with blame(self._paths["unlinked"]):
            rows, found = match_cells(target.obs_names, unlinked.obs_names)
        if len(rows) < target.n_obs:
            self._note(f"{target.n_obs - len(rows)} target cells have no unlinked features.")
        if len(rows) < unlinked.n_obs:
            self._note(f"Left out {unlinked.n_obs - len(rows)} unlinked cells not in the target.")
        if target.n_obs != unlinked.n_obs or not np.array_equal(found, np.arange(target.n_obs)):
            shape = target.n_obs, unlinked.n_obs
            moves = sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, found)), shape)
            self._read["unlinked"] = AnnData(moves @ unlinked.X, var=unlinked.var)

    def _links(self) -> Links:
        with blame(self._options.links or self._paths["source"]):
            links = link_features(self._read["source"].var, self._read["target"].var, self._table)
        log.info("Linked %d features", len(links.target))
        if links.loose:
            self._note("Features were linked without regard to case or Ensembl versions.")
        if links.ambiguous:
            self._note(f"Left out {links.ambiguous} links that are not one to one.")
        return links

    def _remark(self, inputs: Inputs) -> None:
        for name, layer in self._layers.items():
            if self._modality(name) == "auto":
                log.info("%s: taken to be %s", self._paths[name], layer.modality)
        ours, theirs = (self.facts.get(x, {}).get("density") for x in ("target", "source"))
        if theirs is not None and theirs < SPARSER * ours:
            self._note(
                f"The source is the sparser side ({theirs:.1%} non-zero against {ours:.1%}). "
                "The method expects the richer data as the source: consider swapping them."
            )
        totals = [m.cell_totals for name, m in inputs.matrices.items() if name != "source"]
        if empty := int((np.sum(totals, axis=0) == 0).sum()):
            self._note(
                f"{empty} target cells have none of the features: their clusters are guesses."
            )
