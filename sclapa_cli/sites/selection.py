"""Choose the few candidates whose footprints explain the coverage: best-subset regression.

With counts y, variances v and a model m = background + Σ weight·footprint, a choice scores
−½·Σ (y − m)²/v − Σ cost. Footprints only reach upstream, so the candidates are taken in blocks
from 3′ to 5′. A block is solved together with its upstream rivals, and then subtracted.

A block's cross products are kept swept (Goodnight 1979) on the chosen candidates. The gain of
adding or removing any one, with all weights refitted, can then be read off.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from sclapa_cli.parallel import kernel
from sclapa_cli.sites.grid import Footprints

BLOCK = 64  # candidates settled at a time
MOST_MEMBERS = 200  # with their rivals
MOST_ROWS = 1024  # bins under them
RIVAL_STRIDE = 8  # rivals are found by every so many bins of their footprints; a power of 2
LEAST_GAP = 5  # bins between two sites
NEIGHBOUR_BINS = 30  # sites this close are moved, split and merged together
MOST_ROUNDS = 6
TINY = 1e-4


class Candidates(NamedTuple):
    bins: np.ndarray  # ascending
    costs: np.ndarray
    clusters: np.ndarray  # of tails, which only one site can claim; −1 for none


class _Block(NamedTuple):
    """Room for one block. After the members come the background, then the counts."""

    members: np.ndarray
    chosen: np.ndarray
    free: np.ndarray  # members that may be added
    products: np.ndarray
    pivot: np.ndarray
    design: np.ndarray  # members × rows, in units of each row's standard deviation
    spans: np.ndarray  # of each member's rows
    row_bins: np.ndarray
    row_of_bin: np.ndarray
    seen_bins: np.ndarray  # the last block that looked for rivals in each
    seen_rivals: np.ndarray  # the last block that listed each candidate


class _Reachers(NamedTuple):
    """For each bin, some of the candidates whose footprints reach it."""

    offsets: np.ndarray
    candidates: np.ndarray


def select_sites(
    candidates: Candidates,
    footprints: Footprints,
    density: np.ndarray,
    counts: np.ndarray,
    variances: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's molecules, 0 unless chosen, and the score that is lost without it."""
    size = MOST_MEMBERS + 2
    block = _Block(
        members=np.zeros(size, np.int64),
        chosen=np.zeros(size, bool),
        free=np.zeros(size, np.int64),
        products=np.zeros((size, size)),
        pivot=np.zeros(size),
        design=np.zeros((size, MOST_ROWS), np.float32),
        spans=np.zeros((size, 2), np.int64),
        row_bins=np.zeros(MOST_ROWS, np.int64),
        row_of_bin=np.full(len(counts), -1),
        seen_bins=np.zeros(len(counts), np.int32),
        seen_rivals=np.zeros(len(candidates.bins), np.int32),
    )
    reachers = _reachers(footprints, len(counts))
    weights, gains = np.zeros((2, len(candidates.bins)))
    candidates = candidates._replace(costs=candidates.costs.copy())
    residual, scale = counts.astype(float), variances**-0.5
    _select(candidates, reachers, footprints, density, residual, scale, block, weights, gains)
    return weights, gains


def _reachers(footprints: Footprints, bins: int) -> _Reachers:
    kept = np.flatnonzero(footprints.steps & RIVAL_STRIDE - 1 == RIVAL_STRIDE // 2)
    rows = (
        np.ones(len(kept), bool),
        footprints.bins[kept],
        np.searchsorted(kept, footprints.offsets),
    )
    by_bin = sparse.csr_array(rows, (len(footprints.offsets) - 1, bins)).tocsc()
    return _Reachers(by_bin.indptr.astype(np.int32), by_bin.indices.astype(np.int32))


@kernel(_nrt=False)
def _select(
    candidates: Candidates,
    reachers: _Reachers,
    footprints: Footprints,
    density: np.ndarray,
    residual: np.ndarray,
    scale: np.ndarray,
    block: _Block,
    weights: np.ndarray,
    gains: np.ndarray,
) -> None:
    bins, stop = candidates.bins, len(candidates.bins)
    while stop:
        start = stop - 1
        while start and stop - start < BLOCK and bins[start] - bins[start - 1] < len(density):
            start -= 1
        size = _gather(start, stop, footprints, reachers, block)
        _cross_products(size, footprints, density, residual, scale, block)
        _search(size, candidates, block)
        for member in range(stop - start):
            if block.chosen[member] and block.products[member, size + 1] > 0:
                site, weight = block.members[member], block.products[member, size + 1]
                weights[site], gains[site] = (
                    weight,
                    -0.5 * weight**2 / block.products[member, member],
                )
                for at in range(footprints.offsets[site], footprints.offsets[site + 1]):
                    expected = weight * footprints.shares[at] * density[footprints.steps[at]]
                    residual[footprints.bins[at]] -= expected
                for other in range(max(0, start - NEIGHBOUR_BINS), start):
                    if _clash(candidates, site, other):
                        candidates.costs[other] = np.inf
        stop = start


@kernel(_nrt=False)
def _gather(
    start: int, stop: int, footprints: Footprints, reachers: _Reachers, block: _Block
) -> int:
    """List a block's candidates, then the unsettled ones that may explain the same bins."""
    size = stop - start
    for member in range(size):
        block.members[member] = stop - 1 - member
    for at in range(footprints.offsets[start], footprints.offsets[stop]):
        reached = footprints.bins[at]
        if block.seen_bins[reached] != stop:
            block.seen_bins[reached] = stop
            for index in range(reachers.offsets[reached + 1], reachers.offsets[reached], -1):
                rival = reachers.candidates[index - 1]
                if rival < start and block.seen_rivals[rival] != stop and size < MOST_MEMBERS:
                    block.seen_rivals[rival], block.members[size] = stop, rival
                    size += 1
    return size


@kernel(_nrt=False, fastmath=True)
def _cross_products(
    size: int,
    footprints: Footprints,
    density: np.ndarray,
    residual: np.ndarray,
    scale: np.ndarray,
    block: _Block,
) -> None:
    design, spans, rows = block.design, block.spans, 0
    for member in range(size):
        site, low, high = block.members[member], MOST_ROWS, 0
        for at in range(footprints.offsets[site], footprints.offsets[site + 1]):
            reached = footprints.bins[at]
            if block.row_of_bin[reached] < 0 and rows < MOST_ROWS:
                block.row_of_bin[reached], block.row_bins[rows] = rows, reached
                rows += 1
            row = block.row_of_bin[reached]
            if row >= 0:
                expected = footprints.shares[at] * density[footprints.steps[at]]
                design[member, row] += expected * scale[reached]
                low, high = min(low, row), max(high, row + 1)
        spans[member, 0], spans[member, 1] = low, high
    for row in range(rows):
        reached = block.row_bins[row]
        design[size, row], design[size + 1, row] = (
            scale[reached],
            scale[reached] * residual[reached],
        )
        block.row_of_bin[reached] = -1
    spans[size, 0], spans[size, 1], spans[size + 1, 0], spans[size + 1, 1] = 0, rows, 0, rows
    for one in range(size + 2):
        for other in range(one, size + 2):
            total = np.float32(0)
            low, high = max(spans[one, 0], spans[other, 0]), min(spans[one, 1], spans[other, 1])
            for row in range(np.uint64(low), np.uint64(high)):
                total += design[one, row] * design[other, row]
            block.products[one, other] = block.products[other, one] = total
        block.products[one, one] *= 1 + TINY  # keeps identical footprints apart
        for row in range(spans[one, 0], spans[one, 1]):
            design[one, row] = 0


@kernel(_nrt=False)
def _search(size: int, candidates: Candidates, block: _Block) -> None:
    """Add sites while any pays; then take out each one, and each two, and refill at best."""
    chosen, none = block.chosen, np.int64(-1)
    for member in range(size + 1):
        chosen[member] = False
    _toggle(size, size, block)
    for _ in range(MOST_ROUNDS):
        for _ in range(size):
            if not _replace(none, none, size, candidates, block):
                break
        changed = False
        for one in range(size):
            for other in range(one, size):
                if not chosen[one]:
                    break
                apart = candidates.bins[block.members[one]] - candidates.bins[block.members[other]]
                if chosen[other] and abs(apart) <= NEIGHBOUR_BINS:
                    changed |= _replace(one, other, size, candidates, block)
        if not changed:
            break


@kernel(_nrt=False)
def _replace(one: int, other: int, size: int, candidates: Candidates, block: _Block) -> bool:
    """Put the best none, one or two in place of some chosen members; tell if they differ.

    With nothing to take out (−1), add the best single member from anywhere.
    """
    products, members, counts = block.products, block.members, size + 1
    if one >= 0:
        _toggle(one, size, block)
    if other != one:
        _toggle(other, size, block)
    free = _list_free(one, size, candidates, block)
    best, first, second = TINY, -1, -1
    for index in range(free):
        a = block.free[index]
        weight = products[a, counts] / products[a, a]
        alone = 0.5 * weight * products[a, counts] - candidates.costs[members[a]]
        if alone > best and weight > 0 and _stay_positive(a, weight, a, 0.0, size, block):
            best, first, second = alone, a, -1
        for b in block.free[index + 1 : free if one >= 0 else 0]:
            overlap = products[a, b] / products[a, a]
            unexplained = products[b, counts] - products[a, b] * weight
            novelty = products[b, b] - products[a, b] * overlap
            needed = best - alone + candidates.costs[members[b]]
            if unexplained > 0 and 0.5 * unexplained**2 > needed * novelty and novelty > 0:
                added = unexplained / novelty
                kept = weight - overlap * added
                allowed = kept > 0 and not _clash(candidates, members[a], members[b])
                if allowed and _stay_positive(a, kept, b, added, size, block):
                    best, first, second = best - needed + 0.5 * unexplained * added, a, b
    for member in (first, second):
        if member >= 0:
            _toggle(member, size, block)
    second = max(second, first) if second < 0 else second
    return min(first, second) != one or max(first, second) != other


@kernel(_nrt=False)
def _list_free(near: int, size: int, candidates: Candidates, block: _Block) -> int:
    """List the members near one (anywhere for −1) that no chosen site rules out."""
    members, bins, free = block.members, candidates.bins, 0
    for member in range(size):
        if near < 0 or abs(bins[members[member]] - bins[members[near]]) <= NEIGHBOUR_BINS:
            block.free[free] = member
            free += block.products[member, member] > 0
    for site in range(size):
        if block.chosen[site]:
            listed, free = free, 0
            for member in block.free[:listed]:
                block.free[free] = member
                free += not _clash(candidates, members[site], members[member])
    return free


@kernel(_nrt=False)
def _clash(candidates: Candidates, one: int, other: int) -> bool:
    cluster = candidates.clusters[one]
    too_close = abs(candidates.bins[one] - candidates.bins[other]) < LEAST_GAP
    return too_close or (cluster >= 0 and cluster == candidates.clusters[other])


@kernel(_nrt=False)
def _stay_positive(
    a: int, weight_a: float, b: int, weight_b: float, size: int, block: _Block
) -> bool:
    """Whether every chosen site keeps some molecules when a and b join with these weights."""
    products = block.products
    for site in range(size):
        if block.chosen[site]:
            taken = weight_a * products[a, site] + weight_b * products[b, site]
            if taken > max(products[size + 1, site], 0):
                return False
    return True


@kernel(_nrt=False, fastmath=True)
def _toggle(member: int, size: int, block: _Block) -> None:
    """Sweep a member into the regression, or out of it."""
    products, pivot = block.products, block.pivot
    inverse = 1 / products[member, member]
    for column in range(size + 2):
        pivot[column] = products[member, column]
    for row in range(size + 2):
        factor = pivot[row] * inverse
        for column in range(size + 2):
            products[row, column] -= factor * pivot[column]
    direction = -inverse if block.chosen[member] else inverse
    for column in range(size + 2):
        products[member, column] = products[column, member] = pivot[column] * direction
    products[member, member] = -inverse
    block.chosen[member] = not block.chosen[member]
