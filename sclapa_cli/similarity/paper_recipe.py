"""Normalisation as scLAPA publishes it."""

import numpy as np
import pandas as pd
from scipy import sparse

from sclapa_cli.formats.matrix import holds_counts

GENE_DEPTH = 10_000  # counts that every cell is scaled to
SITE_NAME = r"(?i)^pa_?\d+$|^peak|[:_-]\d{4,}[:_-]"  # PA12, peak_3, chr1:4807823:+


def normalise(values: sparse.csr_matrix, *, sites: bool) -> sparse.csr_matrix:
    """Genes: log1p of counts per 10,000. Sites: log2(count + 1). Other values stay as they are."""
    result = sparse.csr_matrix(values, dtype=np.float64)
    if not holds_counts(values):
        return result
    if sites:
        result.data = np.log2(result.data + 1)
    else:
        depths = np.maximum(result @ np.ones(result.shape[1]), 1)
        scales = np.repeat(GENE_DEPTH / depths, np.diff(result.indptr))
        result.data = np.log1p(result.data * scales)
    return result


def holds_sites(features: pd.DataFrame) -> bool:
    """Whether a feature table lists poly(A) sites or peaks, as opposed to genes."""
    return "position" in features or bool(features.index.str.contains(SITE_NAME).mean() > 0.9)
