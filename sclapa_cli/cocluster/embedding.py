"""Cells as points, in which starts are sought and clusterings are judged.

Correspondence analysis is the continuous counterpart of co-clustering by mutual information,
so its components are where the objective's good optima show.
"""

import numpy as np
from scipy.linalg import eigh

from sclapa_cli.cocluster.shares import Shares

MAX_COMPONENTS = 50
SCARCE_FEATURE = 0.1  # of the mean feature's mass, added to each so that the scarcest stay quiet
NOISE_MARGIN = 1.02  # a singular value of pure noise varies by about this much
NOISE_SHARE = 0.01  # the signal credited to a component that is kept although it may be noise
LEAST_SQUARE = 1e-3  # of a singular value: below it lies float32's rounding
CENTRE = 0.05  # of the mean squared length: shorter points have no direction to speak of


class Components:
    """A matrix's correspondence residuals, and the directions in which they exceed noise."""

    def __init__(self, matrix: Shares, seed: int) -> None:
        self._residuals = _residuals(matrix)
        self._noise = np.random.default_rng(seed).permuted(self._residuals.T, axis=1).T
        self._edge = _noise_edge(self._noise)
        self._own = _leading(self._residuals, MAX_COMPONENTS)

    @property
    def directions(self) -> np.ndarray:
        """Features × components that stand out from the same values shuffled within features."""
        cells, strengths = self._own
        real = strengths > self._edge
        return self._residuals.T @ cells[:, real] / strengths[real]

    def scores(self, known: np.ndarray | None = None, least: int = 0) -> np.ndarray:
        """Cells × components, each shrunk by the share of it that is noise.

        Directions `known` from another data set come first. They were not fitted to these cells,
        so they show structure that is too faint to be found from these cells alone.
        """
        if known is None or not known.size:
            return _shrunk(*self._own, self._edge, least)
        along = self._residuals @ known
        guided = _shrunk(*_leading(along, MAX_COMPONENTS), _noise_edge(self._noise @ known), 0)
        rest = _leading(self._residuals - along @ known.T, MAX_COMPONENTS)
        return np.hstack([guided, _shrunk(*rest, self._edge, least - guided.shape[1])])


def directions_only(points: np.ndarray) -> np.ndarray:
    """Scale points to about unit length: a shallow cell points the same way as a deep one."""
    lengths = np.square(points).sum(1, keepdims=True)
    return points / np.sqrt(lengths + CENTRE * lengths.mean() + 1e-30)


def _residuals(matrix: Shares) -> np.ndarray:
    """(p − p(cell) p(feature)) / √(p(cell) p(feature)), at unit variance."""
    shares = matrix.values.toarray()
    shares /= np.float32(matrix.total)
    cells, features = shares.sum(1, keepdims=True), shares.sum(0)
    shares -= cells * features
    shares /= np.sqrt(np.where(cells > 0, cells, 1))
    shares /= np.sqrt(features + SCARCE_FEATURE * features.mean())
    shares -= shares.mean(0)
    return shares / (shares.std() or 1)


def _leading(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The first left singular vectors and values, from the Gram matrix of the shorter side."""
    tall, size = values.shape[0] > values.shape[1], min(values.shape)
    gram = values.T @ values if tall else values @ values.T
    squares, vectors = eigh(gram, subset_by_index=(max(size - count, 0), size - 1), driver="evx")
    strengths = np.sqrt(np.maximum(squares, LEAST_SQUARE))
    return (values @ vectors / strengths if tall else vectors)[:, ::-1], strengths[::-1]


def _noise_edge(noise: np.ndarray) -> float:
    return NOISE_MARGIN * float(_leading(noise, 1)[1][0])


def _shrunk(cells: np.ndarray, strengths: np.ndarray, edge: float, least: int) -> np.ndarray:
    """The components above the noise `edge`, or at `least` so many, at their signal's size."""
    kept = max(least, int((strengths > edge).sum()))
    signal = strengths[:kept] ** 2 - edge**2
    return cells[:, :kept] * np.sqrt(np.maximum(signal, NOISE_SHARE * edge**2))
