"""Which barcodes are cells: those of a list, or those with many molecules."""

import re
from collections.abc import Sequence

import numpy as np

from sclapa_cli.errors import DataError

MOST_EXPECTED_CELLS = 262_144  # where Cell Ranger ends its search too
BINS_A_DECADE = 20
SMOOTHING_BINS = 3
CURVE_POINTS = 200
# Some of a list of so many cells are all but sure to be among so many sampled barcodes.
SURELY_SAMPLED, LEAST_SAMPLED = 1_000, 500

_BASES = re.compile(r"[ACGTN]{4,}(?:[_+-][ACGTN]{4,})*")


def match_barcodes(barcodes: Sequence[str], listed: Sequence[str], sample: str) -> np.ndarray:
    """Which of a sample's barcodes are listed. A `-1`, or a label such as `S1_`, may differ."""
    own = [name.removeprefix(f"{sample}_") for name in listed if name.startswith(f"{sample}_")]
    for names in filter(None, (listed, own)):
        wanted = {name.removesuffix("-1") for name in names}
        found = np.array([name.removesuffix("-1") in wanted for name in barcodes], bool)
        if found.any():
            return found
    parts = [_split_label(name) for name in own or listed]
    labels = sorted({label for _, label in parts})
    wanted = {bases for bases, _ in parts}
    found = np.array([_split_label(name)[0] in wanted for name in barcodes], bool)
    examples = f"it has '{listed[0]}', and the reads of sample '{sample}' have '{barcodes[0]}'"
    if not found.any():
        remedy = "Give this sample's own list, or none to call cells from the UMI counts"
        raise DataError(f"none of its barcodes is in the reads: {examples}", remedy)
    if len(labels) > 1:
        cause = f"it mixes the cells of several samples ({labels[0]}, {labels[1]}): {examples}"
        raise DataError(cause, "Give each sample a list of its own")
    return found


def check_overlap(sampled: Sequence[str], listed: Sequence[str], sample: str) -> None:
    """Stop early where the barcodes of a few thousand reads show that a list cannot be theirs."""
    if len(sampled) < LEAST_SAMPLED:
        return
    lengths = [{len(_split_label(name)[0]) for name in names[:100]} for names in (sampled, listed)]
    if len(listed) >= SURELY_SAMPLED or lengths[0].isdisjoint(lengths[1]):
        match_barcodes(sampled, listed, sample)


def _split_label(barcode: str) -> tuple[str, str]:
    """A barcode's bases, and what surrounds them."""
    bases = max(_BASES.findall(barcode), key=len, default=barcode)
    return bases, barcode.replace(bases, "…").removesuffix("-1")


def cell_threshold(molecules: np.ndarray) -> int:
    """The fewest molecules of a cell, given each barcode's count.

    Cell Ranger's rule takes a tenth of the 99th percentile of the expected cells. That cuts into
    small cells or into rich empty droplets, so we move it to the bottom of the valley between
    the two on a histogram of the counts' logarithms, where there is one.
    """
    large_cell = _large_cell(np.sort(molecules[molecules > 0])[::-1])
    steps = np.arange(-2.5 * BINS_A_DECADE, 1) / BINS_A_DECADE
    levels = np.log10(large_cell) + steps
    density = _log_density(molecules, levels)
    start = at = len(levels) - 1 - BINS_A_DECADE
    lowest, highest = start - BINS_A_DECADE, start + BINS_A_DECADE * 2 // 3
    onward = -1 if density[at - 1] <= density[at + 1] else 1
    while lowest < at < highest and density[at + onward] < density[at]:
        at += onward
    return max(1, int(np.ceil(10 ** levels[start if at == highest else at])))


def _large_cell(descending: np.ndarray) -> int:
    """The 99th percentile of the top barcodes, for the number that best predicts itself."""
    expected = np.unique(np.geomspace(1, min(len(descending), MOST_EXPECTED_CELLS), 500).round())
    large = descending[(expected // 100).astype(int)]
    called = np.searchsorted(-descending, -large / 10, side="right")
    error = (called - expected) ** 2 / expected
    # A few giant barcodes predict themselves too; the cells are those that hold the molecules.
    held = np.cumsum(descending)[called - 1] / descending.sum()
    return int(large[np.argmin(np.where(held >= min(0.2, held.max()), error, np.inf))])


def _log_density(molecules: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """A Gaussian kernel estimate of the density of log10(molecules), at `levels`."""
    values, barcodes = np.unique(molecules[molecules > 0], return_counts=True)
    distance = (levels[:, None] - np.log10(values)) * BINS_A_DECADE / SMOOTHING_BINS
    return np.exp(-0.5 * distance**2) @ barcodes


def rank_curve(molecules: np.ndarray) -> dict[str, list[int]]:
    """The barcodes' molecule counts by rank, thinned evenly on a log scale."""
    descending = np.sort(molecules[molecules > 0])[::-1]
    ranks = np.unique(np.geomspace(1, len(descending), CURVE_POINTS).round().astype(int))
    return {"rank": ranks.tolist(), "umis": descending[ranks - 1].tolist()}
