"""Gene models: exons, poly(A) sites and the genomic A runs that imitate them.

A gene is drawn in its own coordinates, which run 5′ to 3′ over its territory: the gene and the
empty stretch on either side.
"""

from dataclasses import dataclass

import numpy as np

SITE_COUNT_SHARES = (0.4, 0.35, 0.17, 0.08)  # of genes with one, two, three and four sites
CLOSE_GAP = (100, 300)
FAR_GAP = (320, 950)
SHORT_LAST_EXON_SHARE = 0.2  # their reads spill over the last junction
ANNOTATED_SHARE = 0.7
MISPLACED_END_SHARE = 0.3  # annotated ends that miss their site, so that snapping to them fails
DECOY_CLEARANCE = 150  # from a site to the nearest planted A run
FLANK = 1500
READ_THROUGH = 300  # of the last exon past the last site, so that any read has a template


@dataclass(frozen=True)
class Gene:
    """Intervals are half-open; a site or a decoy is the first base that is not transcribed."""

    forward: bool
    span: int
    exons: np.ndarray  # start and stop; the last one runs READ_THROUGH past the last site
    coding: tuple[int, int]
    sites: np.ndarray
    annotated_ends: np.ndarray  # for each site, where the annotation puts it, or -1
    decoys: np.ndarray  # where a genomic A run starts
    decoy_is_exonic: np.ndarray

    def spliced(self, positions: np.ndarray) -> np.ndarray:
        """Count the exonic bases before each position."""
        starts, stops = self.exons.T
        return np.clip(positions[:, None] - starts, 0, stops - starts).sum(axis=1)


def draw_genes(count: int, close_share: float, rng: np.random.Generator) -> list[Gene]:
    """Draw genes so that about `close_share` of all sites have a close neighbour."""
    close_gap_rate = _close_gap_rate(close_share)
    site_counts = 1 + rng.choice(len(SITE_COUNT_SHARES), count, p=SITE_COUNT_SHARES)
    return [_draw_gene(sites, close_gap_rate, rng) for sites in site_counts]


def _close_gap_rate(close_share: float) -> float:
    """Solve for the chance that one gap is close: outer sites have one gap, inner ones two."""
    shares = np.array(SITE_COUNT_SHARES)
    sites = np.arange(1, len(shares) + 1)
    outer, inner = 2 * shares[1:].sum(), shares @ np.maximum(sites - 2, 0)
    rates = np.linspace(0, 1, 101)
    reached = (outer * rates + inner * (1 - (1 - rates) ** 2)) / (shares @ sites)
    return float(np.interp(close_share, reached, rates))


def _draw_gene(site_count: int, close_gap_rate: float, rng: np.random.Generator) -> Gene:
    exon_count = rng.integers(3, 8)
    lengths = rng.integers(90, 260, exon_count)
    lengths[0] += 450
    short = rng.random() < SHORT_LAST_EXON_SHARE
    lengths[-1] = rng.integers(80, 220) if short else rng.integers(300, 1100)
    introns = 150 + rng.lognormal(6.7, 0.8, exon_count - 1).astype(int)
    starts = FLANK + np.concatenate([[0], np.cumsum(lengths[:-1] + introns)])
    exons = np.column_stack([starts, starts + lengths])

    close = rng.random(site_count - 1) < close_gap_rate
    gaps = np.where(close, rng.integers(*CLOSE_GAP, len(close)), rng.integers(*FAR_GAP, len(close)))
    sites = exons[-1, 1] + np.concatenate([[0], np.cumsum(gaps)])
    exons[-1, 1] = sites[-1] + READ_THROUGH
    decoys, exonic = _draw_decoys(exons, sites, rng)
    return Gene(
        forward=rng.random() < 0.5,
        span=int(exons[-1, 1]) + FLANK,
        exons=exons,
        coding=(int(starts[0]) + 100, int(starts[-1]) + 15),
        sites=sites,
        annotated_ends=_annotated_ends(sites, rng),
        decoys=decoys,
        decoy_is_exonic=exonic,
    )


def _annotated_ends(sites: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    annotated = rng.random(len(sites)) < ANNOTATED_SHARE
    annotated[rng.integers(max(0, len(sites) - 2), len(sites))] = True
    misplaced = rng.random(len(sites)) < MISPLACED_END_SHARE
    return np.where(annotated, sites + misplaced * rng.integers(-50, 150, len(sites)), -1)


def _draw_decoys(
    exons: np.ndarray, sites: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Put an A run in the longest intron of most genes, and in the last exon of some."""
    longest = np.argmax(exons[1:, 0] - exons[:-1, 1])
    intronic = rng.integers(exons[longest, 1] + 50, exons[longest + 1, 0] - 50)
    exonic = rng.integers(exons[-1, 0] + 30, sites[-1])
    clear = np.abs(sites - exonic).min() >= DECOY_CLEARANCE
    present = np.array([rng.random() < 0.7, clear and rng.random() < 0.4])
    return np.array([intronic, exonic])[present], np.array([False, True])[present]
