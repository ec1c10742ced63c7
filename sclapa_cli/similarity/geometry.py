"""The layers' weights, and the space in which they stand side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

RELIABILITY_RANGE = (0.001, 0.95)  # keeps the odds finite, and pure noise from weighing nothing
TINY = np.finfo(np.float32).tiny


def layer_weights(reliabilities: Sequence[float]) -> np.ndarray:
    """Weights that sum to 1, in proportion to each layer's signal over its noise."""
    shares = np.clip(reliabilities, *RELIABILITY_RANGE)
    odds = shares / (1 - shares)
    return odds / odds.sum()


def directions(components: np.ndarray) -> np.ndarray:
    """Rows of unit length, between which Euclidean distance ranks cells as the cosine does."""
    if components.shape[1] < 3:  # too few directions to tell cells apart
        return _unit_variance(components)
    return components / np.maximum(np.linalg.norm(components, axis=1, keepdims=True), TINY)


def _unit_variance(components: np.ndarray) -> np.ndarray:
    return components / np.maximum(np.sqrt(components.var(axis=0).sum()), TINY)


@dataclass(frozen=True)
class Geometry:
    """Cells in the joint space of weighted layers, each of total variance 1.

    `directions` say how alike two cells are. `positions` keep densities as they are, which
    scaling to unit length does not.
    """

    positions: np.ndarray
    directions: np.ndarray

    @classmethod
    def of(cls, components: Mapping[str, np.ndarray], weights: Mapping[str, float]) -> "Geometry":
        return cls(
            *(
                np.hstack([np.float32(w**0.5) * view(components[x]) for x, w in weights.items()])
                for view in (_unit_variance, directions)
            )
        )

    def __getitem__(self, cells: np.ndarray) -> "Geometry":
        return Geometry(self.positions[cells], self.directions[cells])
