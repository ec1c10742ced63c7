"""Both layers of the cells that have a label."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from sclapa_cli.errors import DataError, blame
from sclapa_cli.formats.cells import match_cells
from sclapa_cli.formats.labels import read_labels
from sclapa_cli.formats.matrix import read_layers
from sclapa_cli.formats.metadata import CELL_COLUMNS, read_cell_table, read_site_genes
from sclapa_cli.options import MatrixOptions

log = logging.getLogger(__name__)


def read_labelled_layers(
    ge: Path, pa: Path, labels: Path, options: MatrixOptions, sites: Path | None = None
) -> tuple[pd.DataFrame, AnnData, AnnData]:
    """The cells (`cluster`, and `sample` and `condition` where known), their genes and sites."""
    clusters = read_labels(labels)
    site_table = read_site_genes(sites) if sites else None
    genes, site_counts = read_layers([ge, pa], options)
    for path, layer in ((ge, genes), (pa, site_counts)):
        if layer.X is None or not layer.X.nnz:
            raise DataError("it holds no counts", "Give the matrices that 'count' wrote", path)
    if site_table is not None:
        if not site_counts.var_names.isin(site_table.index).any():
            cause = (
                f"it lacks the matrix's sites, which are named like '{site_counts.var_names[0]}'"
            )
            raise DataError(cause, "Give the table that the matrix was counted from", sites)
        given = site_table.reindex(site_counts.var_names)
        kept = site_counts.var.drop(columns=["gene_id", "gene_name", *given], errors="ignore")
        site_counts.var = kept.join(given)
    with blame(labels):
        rows, positions = match_cells(genes.obs_names, clusters.index)
    if len(rows) < genes.n_obs:
        log.info("Left out %d cells that have no label in %s", genes.n_obs - len(rows), labels)
        genes, site_counts = genes[rows].copy(), site_counts[rows].copy()
    clusters = clusters.iloc[positions]
    cells = pd.DataFrame({"cluster": clusters.to_numpy()}, index=genes.obs_names)
    for source in (site_counts.obs, genes.obs, read_cell_table(labels).reindex(clusters.index)):
        for column in source.columns.intersection(CELL_COLUMNS):
            values = source[column].to_numpy(dtype=object)
            cells[column] = np.where(pd.isna(values) | (values == ""), None, values.astype(str))
    return cells, genes, site_counts
