"""CSV and TSV matrices, read a block at a time so that they are never dense in memory."""

import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from sclapa_cli.errors import DataError
from sclapa_cli.formats.tables import find_separator, plain_name, split_line
from sclapa_cli.formats.text import open_text

Line = tuple[int, str]

_LINES_TO_SAMPLE = 30
_VALUES_AT_ONCE = 1 << 22
_BARCODE = re.compile(r"[ACGT]{8,}|^(cell|spot)[-_. ]?\d+$", re.IGNORECASE)
_CELL_HEADINGS = {"cell", "cells", "cellid", "barcode", "barcodes", "cellbarcode"}


def read_text_matrix(path: Path, orientation: str) -> AnnData:
    """Read a table with names along its top and left edges.

    It is features × cells unless `orientation` or the names say otherwise. Where nothing did,
    `uns["orientation_guessed"]` is set, and another layer's cell names may still turn it.
    """
    with open_text(path) as file:
        lines = _content(file)
        head = list(itertools.islice(lines, _LINES_TO_SAMPLE))
        separator = find_separator([text for _, text in head], ("\t", ";", ",", "|", " "))
        start, header, wanted = _find_header(head, separator)
        body = itertools.chain(head[start + 1 :], lines)
        rows, blocks = [], []
        while block := list(itertools.islice(body, 1 + _VALUES_AT_ONCE // len(header))):
            names, values = _parse(block, separator, header, wanted)
            rows += names
            blocks.append(sparse.csr_matrix(values))
    corner, *columns = (header[at] for at in wanted)
    values = sparse.vstack(blocks, format="csr")
    in_rows, in_columns = _are_cells(rows), _are_cells(columns)
    in_rows |= plain_name(corner) in _CELL_HEADINGS and not in_columns
    guessed = orientation == "auto" and in_rows == in_columns
    if orientation == "features-by-cells" or (orientation == "auto" and in_rows <= in_columns):
        rows, columns, values = columns, rows, values.T.tocsr()
    names = {"obs": pd.DataFrame(index=rows), "var": pd.DataFrame(index=columns)}
    return AnnData(values, **names, uns={"orientation_guessed": guessed})


def _content(file: Iterator[str]) -> Iterator[Line]:
    """Numbered lines, without empty rows and comments."""
    for number, text in enumerate(file, 1):
        if text.lstrip('\t,;|" \n\xa0') and not text.startswith("# "):
            yield number, text


def _find_header(head: list[Line], separator: str) -> tuple[int, list[str], list[int]]:
    """The header's place in `head`, its fields, and the columns in use: names, then values."""
    rows = [split_line(text, separator) for _, text in head]
    filled = [sum(map(bool, fields)) for fields in rows]
    usual = sorted(filled)[len(filled) // 2] if filled else 0
    start = next((at for at, n in enumerate(filled) if n >= max(usual - 1, 1)), 0)
    if usual < 2 or start + 1 >= len(rows):
        remedy = "Give a table with names along its top and left edges, or an .h5ad"
        raise DataError("it does not hold a matrix", remedy)
    header, first = rows[start], rows[start + 1]
    if len(header) == len(first) - 1 and first[-1]:
        header = ["", *header]  # R writes no name above its row names.
    used = [at for at, name in enumerate(header) if name or any(first[at : at + 1])]
    if unnamed := [at + 1 for at in used[1:] if not header[at]]:
        raise DataError(f"column {unnamed[0]} has no name", "Name it in the header row")
    names = [header[at] for at in used[1:]]
    if all(map(_is_number, names)) and (len(set(names)) < len(names) or "." in "".join(names)):
        cause = f"line {head[start][0]} holds values where the header's names should be"
        raise DataError(cause, "Add a header row")
    return start, header, used


def _parse(
    block: list[Line], separator: str, header: list[str], wanted: list[int]
) -> tuple[list[str], np.ndarray]:
    """Row names and values. NumPy parses a clean block; any other is gone through by field."""
    if wanted == list(range(len(header))):
        names: list[str] = []

        def keep_name(name: str) -> float:
            names.append(name.strip())
            return 0.0

        try:
            values = np.loadtxt(
                io.StringIO("".join(text for _, text in block)),
                delimiter=None if separator == " " else separator,
                comments=None,
                quotechar='"',
                converters={0: keep_name},
                ndmin=2,
            )
            if values.shape == (len(block), len(header)) and all(names):
                return names, values[:, 1:]
        except ValueError:
            pass
    rows = [(number, split_line(text, separator)) for number, text in block]
    rows = [row for row in rows if row[1] != header]
    parsed = [_parse_row(number, fields, header, wanted) for number, fields in rows]
    return [fields[wanted[0]] for _, fields in rows], np.array(parsed).reshape(-1, len(wanted) - 1)


def _parse_row(line: int, fields: list[str], header: list[str], wanted: list[int]) -> list[float]:
    if len(fields) <= wanted[-1] or any(fields[wanted[-1] + 1 :]):
        cause = f"line {line} has {len(fields)} fields where the header has {wanted[-1] + 1}"
        raise DataError(cause, "Mend or remove that line")
    if not fields[wanted[0]]:
        raise DataError(f"line {line} has no name", "Name it in the first column")
    return [_parse_number(fields[at], line, header[at]) for at in wanted[1:]]


def _parse_number(text: str, line: int, column: str) -> float:
    """A comma is a decimal mark, except where it could also mark thousands, as in 1,234."""
    where = f"line {line} has '{text}' under '{column}'"
    if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text):
        cause = f"{where}, where the comma could mark decimals or thousands"
        raise DataError(cause, "Save numbers with a decimal point and no thousands mark")
    try:
        return float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        remedy = "Keep one column of names, and a plain number everywhere else"
        raise DataError(f"{where}, which is not a number", remedy) from None


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[+-]?[\d.]+(e[+-]?\d+)?", text, re.IGNORECASE))


def _are_cells(names: list[str]) -> bool:
    sample = names[:1000]
    return 2 * sum(bool(_BARCODE.search(name)) for name in sample) > len(sample)
