"""Files of cell-to-cell distances: an .h5ad with no X, and the matrix in `obsp["distances"]`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from sclapa_cli.errors import DataError
from sclapa_cli.formats.matrix import kind_of, provenance_of, read_matrix, write_h5ad

KIND = "distances"


@dataclass(frozen=True)
class Distances:
    """`values` is dense for all pairs, or sparse where each row lists that cell's nearest."""

    cells: pd.Index
    values: np.ndarray | sparse.csr_matrix
    metric: str

    def subset(self, positions: np.ndarray) -> "Distances":
        """The cells at `positions`, in that order."""
        if np.array_equal(positions, np.arange(len(self.cells))):
            return self
        return Distances(
            self.cells[positions], self.values[np.ix_(positions, positions)], self.metric
        )


def write_distances(
    path: Path, cells: pd.DataFrame, values: np.ndarray | sparse.csr_matrix, record: dict[str, Any]
) -> None:
    """`cells` is the cell table. The provenance `record` has the metric among its parameters."""
    write_h5ad(AnnData(obs=cells, obsp={"distances": values}), path, KIND, record)


def is_distance_file(path: Path) -> bool:
    """Whether `sclapa distance` wrote this, without reading the matrix."""
    try:
        with h5py.File(path) as file:
            return file["uns/sclapa/kind"].asstr()[()] == KIND
    except (OSError, KeyError):
        return False


def read_distances(path: Path) -> Distances:
    content = read_matrix(path)
    if kind_of(content) != KIND or "distances" not in content.obsp:
        raise DataError("it holds no distances", "Write it with 'sclapa distance'", path)
    values = content.obsp["distances"]
    numbers = values if isinstance(values, np.ndarray) else values.data
    if not 0 <= numbers.min(initial=0) <= numbers.max(initial=0) < np.inf:
        cause = "some of its distances are negative or missing"
        raise DataError(cause, "Write it again with 'sclapa distance'", path)
    return Distances(content.obs_names, values, provenance_of(content)["parameters"]["metric"])
