"""Which source feature is which target feature."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from sclapa_cli.errors import DataError

# Where scanpy, CELLxGENE and `count` keep a feature's other name.
SYMBOL_COLUMNS = ("gene_name", "gene_symbols", "feature_name", "symbol")
NAME_COLUMNS = (*SYMBOL_COLUMNS, "gene_id", "gene_ids")
# Human and mouse share a few names by chance (C3, F5, H19): so few links mean the wrong names.
LEAST_LINKED_SHARE, ENOUGH_LINKS = 0.05, 100


@dataclass(frozen=True)
class Links:
    source: np.ndarray  # positions among the source's features
    target: np.ndarray  # and of their partners among the target's
    ambiguous: int = 0  # rows of the table left out for giving a feature several partners
    loose: bool = False  # whether case and Ensembl versions had to be ignored


def link_features(source: pd.DataFrame, target: pd.DataFrame, table: pd.DataFrame | None) -> Links:
    """Link the features of two `var` tables one to one, by name or through a table of names.

    Of the names that each side offers, and of the table's columns, those that link most are used.
    """
    exact = _most_links(source, target, table, loose=False)
    features = min(len(source), len(target))
    links = exact
    if 2 * len(exact.source) < features:
        loose = _most_links(source, target, table, loose=True)
        links = loose if len(loose.source) > 2 * len(exact.source) else exact
    least = max(2, 0 if table is not None else min(ENOUGH_LINKS, LEAST_LINKED_SHARE * features))
    if len(links.source) < least:
        by = "have the same name" if table is None else "are linked by this table's rows"
        raise DataError(
            f"only {len(links.source)} features {by}: the source's are named like "
            f"'{source.index[0]}' and the target's like '{target.index[0]}'",
            "Give --links a table with a column of each kind of name",
        )
    return links


def _most_links(
    source: pd.DataFrame, target: pd.DataFrame, table: pd.DataFrame | None, *, loose: bool
) -> Links:
    sides = _namings(source, loose), _namings(target, loose)
    if table is None:
        ways = [(_positions(a, a), _positions(b, a)) for a, b in product(*sides)]
    else:
        columns = {name: _keys(table[name], loose) for name in table}
        ours, theirs = (
            _best_columns(namings, {side: columns[side]} if side in columns else columns)
            for side, namings in zip(("source", "target"), sides, strict=True)
        )
        ways = [(a, b) for (left, a), (right, b) in product(ours, theirs) if left != right]
    return max((_one_to_one(*way, loose) for way in ways), key=lambda links: len(links.source))


def _best_columns(
    namings: list[pd.Index], columns: dict[Hashable, pd.Index]
) -> list[tuple[Hashable, np.ndarray]]:
    """The two columns that name most of a side's features, with the positions that they name."""
    found = {
        name: max((_positions(names, column) for names in namings), key=_named)
        for name, column in columns.items()
    }
    best = sorted(found, key=lambda name: -_named(found[name]))[:2]
    return [(name, positions) for name, positions in found.items() if name in best]


def _named(positions: np.ndarray) -> int:
    return len(np.unique(positions[positions >= 0]))


def _one_to_one(source: np.ndarray, target: np.ndarray, loose: bool) -> Links:
    pairs = pd.DataFrame({"source": source, "target": target})
    pairs = pairs[(pairs >= 0).all(axis=1)].drop_duplicates()
    ambiguous = pairs["source"].duplicated(keep=False) | pairs["target"].duplicated(keep=False)
    kept = pairs[~ambiguous].sort_values("target")
    return Links(kept["source"].to_numpy(), kept["target"].to_numpy(), int(ambiguous.sum()), loose)


def _positions(names: pd.Index, wanted: pd.Index) -> np.ndarray:
    """Where each wanted name is; −1 if it is absent, blank or stands for several features."""
    usable = np.flatnonzero(~names.duplicated(keep=False) & (names != ""))
    return np.append(usable, -1)[names[usable].get_indexer(wanted)]


def _namings(features: pd.DataFrame, loose: bool) -> list[pd.Index]:
    others = [features[column] for column in NAME_COLUMNS if column in features]
    return [_keys(names, loose) for names in (features.index, *others)]


def _keys(names: pd.Index | pd.Series, loose: bool) -> pd.Index:
    keys = pd.Index(names, dtype=object).fillna("").astype(str)
    return keys.str.upper().str.replace(r"^(ENS\w+)\.\d+$", r"\1", regex=True) if loose else keys
