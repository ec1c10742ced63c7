"""Label files: a cell and its cluster on each row."""

from pathlib import Path

import pandas as pd

from sclapa_cli.errors import DataError
from sclapa_cli.formats.tables import plain_name, read_table

_COLUMNS = {
    "cell": ("barcode", "cell_id", "cell_barcode", "cell_name", "cells", "barcodes", "spot", ""),
    "cluster": (
        *("label", "cell_type", "truth", "clusters", "labels", "type", "class", "group"),
        *("annotation", "ident", "leiden", "louvain", "seurat_clusters", "x"),
    ),
}
_MISSING = ("", "NA", "#N/A", "N/A", "NaN", "nan")


def read_labels(path: Path) -> pd.Series:
    """Each cell's label, as text. Cells without a label are left out."""
    table = read_table(path, _COLUMNS, positional=True)
    if plain_name(table["cell"].iloc[0]) in map(plain_name, ("cell", *_COLUMNS["cell"])):
        table = table.iloc[1:]
    table = table[~table["cluster"].isin(_MISSING)].drop_duplicates()
    if table.empty:
        raise DataError("no cell has a label", "Fill in the column 'cluster'", path)
    for problem, rows in (
        ("has a label and no cell", table["cell"] == ""),
        ("gives its cell a second, different label", table["cell"].duplicated()),
    ):
        if rows.any():
            line = rows.idxmax()
            cause = f"line {line} ({' '.join(table.loc[line]).strip()}) {problem}"
            raise DataError(cause, "Give each cell one row", path)
    return table.set_index("cell")["cluster"]
