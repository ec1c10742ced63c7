"""Label files: a cell and its cluster on each row."""

from pathlib import Path

import pandas as pd

from sclapa_cli.errors import DataError
from sclapa_cli.formats.tables import MISSING, plain_name, read_table

LABEL_COLUMNS = {
    "cell": ("barcode", "cell_id", "cell_barcode", "cell_name", "cells", "barcodes", "spot", ""),
    "cluster": (
        *("label", "cell_type", "truth", "clusters", "labels", "type", "class", "group"),
        *("annotation", "ident", "leiden", "louvain", "seurat_clusters", "x"),
    ),
}


def read_labels(path: Path) -> pd.Series:
    """Each cell's label, as text. Cells without a label are left out."""
    table = read_table(path, LABEL_COLUMNS, positional=True)
    if plain_name(table["cell"].iloc[0]) in map(plain_name, ("cell", *LABEL_COLUMNS["cell"])):
        table = table.iloc[1:]
    table = table[~table["cluster"].isin(MISSING)]
    if table["cluster"].str.fullmatch(r"\d+(\.0+)?").all():
        table = table.assign(cluster=table["cluster"].str.replace(r"\.0+", "", regex=True))
    table = table.drop_duplicates()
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
