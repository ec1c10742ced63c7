"""Whether two groups of cells are two populations, or two parts of one.

One population, be it a blob, a skewed cloud or an evenly filled continuum, has a log-concave
density along every direction. So of three equal windows on a line, the middle one holds at least
the geometric interpolation of the outer two. A valley is a middle window that holds fewer.
"""

from dataclasses import dataclass

import numpy as np

HALF_WINDOW = 0.15  # of the way from one group's median to the other's
PLACES = np.linspace(0.25, 0.75, 11)  # of the middle window on that way
CENTRES = np.stack([np.zeros_like(PLACES), np.ones_like(PLACES), PLACES])
WINDOWS = np.stack([CENTRES - HALF_WINDOW, CENTRES + HALF_WINDOW])
CONTRAST = np.stack([1 - PLACES, PLACES, -np.ones_like(PLACES)])  # of the windows' log counts
LEAST_Z = 2.5
LEAST_DEPTH = 0.4  # two equal normal populations leave this valley about 3 deviations apart
BISECTIONS = 20


@dataclass(frozen=True)
class Valley:
    depth: float  # the natural log of expected over observed cells
    z: float  # the signed root of the likelihood ratio against log-concavity; 0 if shallow

    @property
    def is_real(self) -> bool:
        return self.z >= LEAST_Z

    @property
    def greatest_depth(self) -> float:
        """The upper confidence bound of a real valley, whose standard error is depth / z."""
        return self.depth * (1 + LEAST_Z / self.z)


def valley_between(first: np.ndarray, second: np.ndarray) -> Valley:
    """The deepest valley on the line between the centres of two groups of points.

    Each point is projected on the line that the other points define: in many dimensions, a line
    fitted to a point would pull it away from the middle.
    """
    if min(len(first), len(second)) < 2:
        return Valley(0.0, 0.0)
    return valley_along(-_towards(first, second), _towards(second, first))


def _towards(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """How far each point of `own` lies from the midpoint, on its own side."""
    centre = own.mean(axis=0, dtype=np.float64)
    line = centre - other.mean(axis=0, dtype=np.float64)
    offsets = own - centre.astype(own.dtype)
    along, square = offsets @ line.astype(own.dtype), np.einsum("ij,ij->i", offsets, offsets)
    pull, length = 1 / (len(own) - 1), line @ line
    products = length / 2 + along - pull * square * (1 + pull / 2)
    lengths = length - 2 * pull * along + pull**2 * square
    return products / np.sqrt(np.maximum(lengths, np.finfo(float).tiny))


def valley_along(lower: np.ndarray, upper: np.ndarray) -> Valley:
    """The deepest valley between the medians of two groups of positions on a line."""
    if not len(lower) or not len(upper):
        return Valley(0.0, 0.0)
    lower, upper = np.sort(lower), np.sort(upper)
    start, stop = (
        side[(len(side) - 1) // 2] / 2 + side[len(side) // 2] / 2 for side in (lower, upper)
    )
    if stop <= start:
        return Valley(0.0, 0.0)
    edges = start + (stop - start) * WINDOWS
    below = np.searchsorted(lower, edges) + np.searchsorted(upper, edges)
    counts = below[1] - below[0] + 0.5  # an empty window is not infinitely deep
    depth = float((CONTRAST * np.log(counts + 0.5 * (CONTRAST < 0))).sum(axis=0).max())
    return Valley(depth, float(_signed_roots(counts).max()) if depth >= LEAST_DEPTH else 0.0)


def _signed_roots(counts: np.ndarray) -> np.ndarray:
    """For each column of Poisson counts, the evidence that Σ CONTRAST · log(mean) exceeds 0.

    The best means on the boundary are counts − λ·CONTRAST, and bisection finds λ.
    """
    low, high = -counts[2], (counts[:2] / CONTRAST[:2]).min(axis=0)
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        means = counts - middle * CONTRAST
        above = (CONTRAST * np.log(means)).sum(axis=0) > 0
        low, high = np.where(above, middle, low), np.where(above, high, middle)
    deviance = 2 * (counts * np.log(counts / means)).sum(axis=0)
    return np.sign(middle) * np.sqrt(np.maximum(deviance, 0))
