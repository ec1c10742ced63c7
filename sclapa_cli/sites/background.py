"""The level of stray molecules along the transcripts: degraded, randomly primed or nascent RNA.

A peak is a few hundred nt wide. Whatever coverage stays up over a far longer path is a plateau,
and would else be fitted as a row of sites. The plateau is the morphological opening of the
coverage along each bin's main path upstream.
"""

import numpy as np

from sclapa_cli.sites.grid import Grid

DOUBLINGS = 4
BOX = 2**DOUBLINGS  # bins over which coverage is averaged
PLATEAU_FOOTPRINTS = 2  # the length of a plateau, in those of one site's footprint
LEAST_FOOTPRINT = 48  # bins


def plateau(grid: Grid, counts: np.ndarray, footprint: int) -> np.ndarray:
    """The background molecules that each bin is expected to hold."""
    boxes = round(PLATEAU_FOOTPRINTS * max(footprint, LEAST_FOOTPRINT) / BOX)
    jumps = [_main_upstream(grid)]  # by 1, 2, 4 … BOX bins
    box = np.append(counts, 0).astype(np.float32)
    for _ in range(DOUBLINGS):
        box += box[jumps[-1]]
        jumps.append(jumps[-1][jumps[-1]])
    lowest = box
    for _ in range(boxes - 1):
        lowest = np.minimum(box, lowest[jumps[-1]])
    # The least of several Poisson counts is about one standard deviation under their mean.
    level = (lowest + np.sqrt(lowest)) / BOX
    for jump in [*jumps[:-1], *[jumps[-1]] * (boxes - 1)]:
        np.maximum.at(level, jump, level.copy())
    return level[:-1]


def _main_upstream(grid: Grid) -> np.ndarray:
    """The bin before each on the most used path. One more bin, which is empty, ends all paths."""
    links = grid.upstream.tocoo()
    largest = np.zeros(len(grid), np.float32)
    np.maximum.at(largest, links.row, links.data)
    is_main = links.data == largest[links.row]
    before = np.full(len(grid) + 1, len(grid))
    before[links.row[is_main]] = links.col[is_main]
    return before
