"""One layer as principal components, with a measure of how much of them is signal."""

from dataclasses import dataclass

import numpy as np
from anndata import AnnData
from scipy import sparse

from sclapa_cli.errors import DataError
from sclapa_cli.parallel import chunks, thread_map
from sclapa_cli.similarity import normalising
from sclapa_cli.similarity.components import (
    CELLS_PER_BLOCK,
    principal_axes,
    principal_components,
    sample_rows,
    without,
)
from sclapa_cli.similarity.normalising import Moments, Normaliser, Scaler, Values
from sclapa_cli.similarity.options import FusionOptions

FITTED_CELLS = 50_000  # features and axes are learnt from this many; all cells are projected
CELLS_PER_COMPONENT = 6  # with fewer, components describe single cells
PEAK_NAME = r".+[:_-]\d{3,}[_-]\d{3,}"
PEAKS_PER_FEATURE = 10  # a peak tells so little that this many stand for one variable gene
RELIABILITY_CELLS = 3000
RELIABILITY_COMPONENTS = 15


@dataclass(frozen=True)
class Embedding:
    components: np.ndarray
    reliability: float
    values: Values
    normaliser: Normaliser
    features_used: int


def embed(layer: AnnData, options: FusionOptions, seed: int) -> Embedding:
    """Normalise a layer of any kind, choose its features and take its principal components."""
    kind = normalising.kind_of_values(layer.X)
    peaks = layer.X.nnz > 0 and bool(
        layer.var_names.astype(str).str.fullmatch(PEAK_NAME).all()
        or layer.X.data.min() == layer.X.data.max()
    )
    fitted = _sample(layer.X, FITTED_CELLS, seed)
    normaliser, scaler = _fit(fitted, kind, options.variable_features, peaks=peaks)
    scaled = scaler(normaliser(fitted))
    count = min(options.components, max(2, layer.n_obs // CELLS_PER_COMPONENT))
    axes = principal_axes(scaled, count, seed)
    if fitted is layer.X:
        components = axes(scaled)
    else:
        blocks = thread_map(
            lambda rows: axes(scaler(normaliser(layer.X[slice(*rows)]))),
            chunks(layer.n_obs, CELLS_PER_BLOCK),
        )
        components = np.concatenate(blocks)
    if peaks:  # a peak is seen or not, so scaling by depth does not remove depth
        components = without(np.log1p(np.diff(layer.X.indptr)), components)
    trust = reliability(scaled, np.diff(fitted.indptr), seed)
    return Embedding(components.astype(np.float32), trust, kind, normaliser, scaled.shape[1])


def _sample(values: sparse.csr_matrix, most: int, seed: int) -> sparse.csr_matrix:
    return values if values.shape[0] <= most else values[sample_rows(values.shape[0], most, seed)]


def _fit(
    values: sparse.csr_matrix, kind: Values, count: int, *, peaks: bool
) -> tuple[Normaliser, Scaler]:
    depth = None
    if kind != "normalised" and values.nnz:
        totals = normalising.row_totals(values)
        depth = float(np.median(totals[totals > 0]))
    moments = Moments.of(Normaliser(depth)(values))
    if peaks:
        features = normalising.common_features(moments, count * PEAKS_PER_FEATURE)
    else:
        signed = bool(values.data.min(initial=0) < 0)
        features = normalising.variable_features(moments, count, signed=signed)
    if not len(features):
        raise DataError("no feature varies between its cells", "Check that it is the right matrix")
    scaler = Scaler.fit(moments.means[features], moments.variances[features])
    return Normaliser(depth, features), scaler


def reliability(values: sparse.csr_matrix, detected: np.ndarray, seed: int) -> float:
    """The share of the variance in half the features' components that the other half's explain.

    Noise is independent between features, so it scores 0. Depth, here the number of `detected`
    features, is shared by all features without being biology, and is taken out first.
    """
    rows = sample_rows(values.shape[0], RELIABILITY_CELLS, seed)
    count = min(RELIABILITY_COMPONENTS, len(rows) // CELLS_PER_COMPONENT)
    if values.shape[1] < 2 or count < 1:
        return 0.0
    values, depth = values[rows], np.log1p(detected[rows])
    order = np.argsort(values.getnnz(axis=0), kind="stable")
    first, second = thread_map(
        lambda half: without(depth, principal_components(values[:, np.sort(half)], count, seed)),
        [order[0::2], order[1::2]],
    )
    left = [
        np.square(without(known, wanted)).sum() / max(np.square(wanted).sum(), np.finfo(float).tiny)
        for known, wanted in ((first, second), (second, first))
    ]
    by_chance = (len(rows) - 2 - first.shape[1]) / (len(rows) - 2)
    return float(np.clip(1 - np.mean(left) / by_chance, 0, 1))
