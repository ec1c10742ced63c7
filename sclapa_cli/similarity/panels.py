"""A sparse matrix times a narrow dense one.

All-pairs distances and exact fusion spend their time here. A panel of a few dozen columns stays
in the processor's cache while the sparse matrix streams past it.
"""

import numpy as np
from scipy import sparse

from sclapa_cli.parallel import kernel

PANEL_WIDTH = 64  # columns: whole vector registers, and a few thousand rows fit the cache


class PanelProduct:
    """Multiplies one sparse matrix by float32 panels, summing in the matrix's own type."""

    def __init__(self, matrix: sparse.csr_matrix) -> None:
        self._indptr = matrix.indptr.astype(np.int64)
        self._indices = matrix.indices.astype(np.uint32)
        self._data = np.array(matrix.data)

    def __call__(self, columns: np.ndarray, first_row: int = 0) -> np.ndarray:
        """matrix[first_row:] @ columns, for at most PANEL_WIDTH columns."""
        width = columns.shape[1]
        panel = np.empty((len(columns), PANEL_WIDTH), np.float32)
        panel[:, :width] = columns
        panel[:, width:] = 0
        indptr = self._indptr[first_row:]
        product = np.zeros((len(indptr) - 1, PANEL_WIDTH), self._data.dtype)
        _add_product(indptr, self._indices, self._data, panel, product)
        return product[:, :width]


@kernel(fastmath=True)
def _add_product(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, panel: np.ndarray, out: np.ndarray
) -> None:
    for row in range(out.shape[0]):
        at, stop = indptr[row], indptr[row + 1]
        while at + 4 <= stop:  # four entries at once, for a quarter of the stores
            a, b, c, d = indices[at], indices[at + 1], indices[at + 2], indices[at + 3]
            wa, wb, wc, wd = data[at], data[at + 1], data[at + 2], data[at + 3]
            for j in range(PANEL_WIDTH):
                out[row, j] += (
                    wa * panel[a, j] + wb * panel[b, j] + wc * panel[c, j] + wd * panel[d, j]
                )
            at += 4
        for rest in range(at, stop):
            a, wa = indices[rest], data[rest]
            for j in range(PANEL_WIDTH):
                out[row, j] += wa * panel[a, j]
