"""Find a stretch's sites: coverage as a mixture of one shape, with landmarks as prior odds.

Every bin near enough molecules is a candidate. Taking it has a cost in log-likelihood, which a
tail cluster, a signal hexamer, an A run or an annotated end near it lowers. So a landmark moves
a site only as far as the coverage allows, and makes none where there are no molecules.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from sclapa_cli.formats.genome import Genome
from sclapa_cli.reads.arrays import offsets_of
from sclapa_cli.sites import motifs
from sclapa_cli.sites.background import plateau
from sclapa_cli.sites.distance import DistanceModel
from sclapa_cli.sites.grid import BIN, Grid, build_grid
from sclapa_cli.sites.selection import LEAST_GAP, NEIGHBOUR_BINS, Candidates, select_sites
from sclapa_cli.sites.stretch import Stretch
from sclapa_cli.sites.tails import TailClusters, cluster_tails, nearest

# Log odds against a site in any one bin, and what landmarks take off them.
SITE_COST = 6.0
ANNOTATED_BONUS, SIGNAL_BONUS, A_RUN_BONUS = 2.5, 3.0, 3.0
MOST_SEQUENCE_BONUS = 4.5  # so that without tails the coverage must always speak for a site
MOST_TAIL_BONUS = 11.0
SURE_TAILS = 20.0  # evidence at which a tail cluster is a site whatever the coverage looks like
LONE_TAILS = 3.0  # the same, where no site is near enough to account for the tails' molecules
FAINT_PEAK = 20  # molecules; least squares understates the gain of less, so it costs less too
CROWD_SPAN = 250  # nt within which a few molecules make a place worth looking at
MOST_CROWD = 5
LEAST_LOCAL_SHARE = 0.01  # of the strongest candidate near by
VARIANCE_SMOOTHING, LEAST_VARIANCE = 2.0, 0.08  # bins; molecules


class Peaks(NamedTuple):
    """Sites from 5′ to 3′, before they are judged."""

    places: np.ndarray
    fit: np.ndarray  # log-likelihood of the coverage that is lost without the site
    tail_evidence: np.ndarray
    annotated: np.ndarray


def crowded_grid(stretch: Stretch, model: DistanceModel, min_umis: int) -> Grid | None:
    """Bins around every place where enough molecules end close together."""
    ends, others = stretch.ends, min(MOST_CROWD, (min_umis + 1) // 2) - 1
    firsts = ends[: max(len(ends) - others, 0)]
    crowded = firsts[ends[others:] - firsts <= CROWD_SPAN]
    return build_grid(stretch, crowded, model.reach) if len(crowded) else None


def find_peaks(
    stretch: Stretch,
    grid: Grid,
    model: DistanceModel,
    genome: Genome | None,
    *,
    min_umis: int,
    tail_rate: float,
) -> Peaks:
    counts = grid.count(stretch.untailed_ends)
    excess = counts - plateau(grid, counts, len(model.pooled))
    alone = _molecules_if_alone(grid, excess, model.pooled)
    strongest = maximum_filter1d(alone, 2 * NEIGHBOUR_BINS + 1)
    least = np.maximum(min(MOST_CROWD, min_umis / 2), LEAST_LOCAL_SHARE * strongest)
    bins = np.flatnonzero(alone >= least)
    centres = grid.centres[bins]

    tails = cluster_tails(stretch.ends[stretch.tailed], stretch.untailed_ends)
    signals, a_runs = _sequence_landmarks(stretch, grid, genome)
    tail_bonus = np.minimum(tails.evidence, MOST_TAIL_BONUS)
    by_tails, cluster = _bonus(centres, tails.places, tail_bonus, model.slack)
    by_end, end = _bonus(centres, stretch.plan.annotated_ends, ANNOTATED_BONUS, model.slack)
    by_signal, signal = _bonus(centres, signals, SIGNAL_BONUS, model.slack)
    by_run, run = _bonus(centres, a_runs, A_RUN_BONUS, model.slack)
    by_sequence = np.minimum(by_end + np.maximum(by_signal, by_run), MOST_SEQUENCE_BONUS)
    # A deep site seldom lacks tails, if the library has them.
    missing_tails = np.maximum(np.log1p(tail_rate * alone[bins] / 2) - by_tails, 0)
    costs = SITE_COST + missing_tails - by_tails - by_sequence
    costs *= np.minimum(strongest[bins] / FAINT_PEAK, 1)

    smooth = gaussian_filter1d(counts.astype(float), VARIANCE_SMOOTHING)
    weights, fit = select_sites(
        Candidates(bins, costs, cluster),
        grid.footprints(bins, len(model.pooled)),
        model.pooled,
        excess,
        (smooth + LEAST_VARIANCE) * (1 + model.dispersion * smooth),
    )
    chosen = weights > 0
    places = centres[chosen]
    landmarks = (signals, a_runs, stretch.plan.annotated_ends, tails.places)
    for marks, mark in zip(landmarks, (signal, run, end, cluster), strict=True):
        claimed = mark[chosen] >= 0
        places[claimed] = marks[mark[chosen][claimed]]
    return _with_sure_tails(stretch, grid, places, fit[chosen], tails)


def _molecules_if_alone(grid: Grid, counts: np.ndarray, density: np.ndarray) -> np.ndarray:
    """The least-squares size of a site in each bin, were it the only one."""
    counts = counts.astype(np.float32)
    total = np.zeros_like(counts)
    for value in density[::-1].tolist():
        total = grid.upstream @ total
        total += value * counts
    return total / (density @ density)


def _sequence_landmarks(
    stretch: Stretch, grid: Grid, genome: Genome | None
) -> tuple[np.ndarray, np.ndarray]:
    """Where the genome's canonical signals, and its A runs, would put a site."""
    if genome is None:
        return np.empty(0, int), np.empty(0, int)
    firsts, sizes = grid.regions()
    starts, stops = grid.starts[firsts], grid.stops[firsts + sizes - 1]
    letters = stretch.joined_bases(genome, starts, stops)
    offsets = offsets_of(stops - starts)

    def places(indices: np.ndarray) -> np.ndarray:
        region = np.searchsorted(offsets, indices, side="right") - 1
        return starts[region] + indices - offsets[region]

    signals = places(motifs.find_signals(letters)) + motifs.SIGNAL_OFFSET
    return signals, places(motifs.find_a_runs(letters))


def _bonus(
    centres: np.ndarray, places: np.ndarray, heights: np.ndarray | float, slack: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's best height − (miss/slack)²/2 over the landmarks, and whose it is."""
    bonus, source = np.zeros(len(centres)), np.full(len(centres), -1)
    if len(places):
        heights = np.broadcast_to(heights, len(places))
        following = np.searchsorted(places, centres)
        for step in (-2, -1, 0, 1):
            index = np.clip(following + step, 0, len(places) - 1)
            offered = heights[index] - 0.5 * ((places[index] - centres) / slack) ** 2
            source = np.where(offered > bonus, index, source)
            bonus = np.maximum(bonus, offered)
    return bonus, source


def _with_sure_tails(
    stretch: Stretch, grid: Grid, places: np.ndarray, fit: np.ndarray, tails: TailClusters
) -> Peaks:
    """Add the strong tail clusters that no site is near, and describe all sites."""
    near, around = (
        nearest(np.sort(places), tails.places, bins * BIN) >= 0
        for bins in (LEAST_GAP, NEIGHBOUR_BINS)
    )
    sure = tails.places[~near & (tails.evidence >= np.where(around, SURE_TAILS, LONE_TAILS))]
    places, first = np.unique(np.append(places, sure), return_index=True)
    fit = np.append(fit, np.zeros(len(sure)))[first]
    on_grid = grid.bins_of(places) >= 0
    places, fit = places[on_grid], fit[on_grid]
    return Peaks(
        places,
        fit,
        tail_evidence=np.append(tails.evidence, 0)[nearest(tails.places, places, 0)],
        annotated=stretch.plan.is_annotated(places),
    )
