"""Who expresses what: cell types, droplets, and the sources that a gene's molecules come from."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pandas as pd

from sclapa_cli.simulation.genes import FLANK
from sclapa_cli.simulation.genome import Genome
from sclapa_cli.simulation.options import LONGEST_READ, SimulationOptions

EMPTY_PER_CELL = 10
AMBIENT_SHARE = 0.05  # of molecules, in empty droplets
MARKER_SHARE = 0.15  # of genes, changed in each cell type
BACKGROUND_SHARES = (0.6, 0.4)  # over a gene's whole territory, and over its exons
BARCODE_BASES = 16


class Kind(IntEnum):
    """Where a molecule's poly(A) stretch is."""

    SITE = 0
    DECOY = 1
    BACKGROUND = 2


@dataclass(frozen=True)
class Expression:
    """Each group (the cell types, then the empty droplets) has a profile and a usage."""

    sources: pd.DataFrame  # gene, kind, forward, end, room, annotated; ordered by gene
    profiles: np.ndarray  # groups × genes, each row summing to 1
    usage: np.ndarray  # groups × sources, summing to 1 within a gene
    shifted: np.ndarray  # genes whose usage differs between the last two cell types


@dataclass(frozen=True)
class Droplets:
    """Cells ordered by type, then empty droplets."""

    barcodes: np.ndarray  # droplets × BARCODE_BASES letters
    groups: np.ndarray
    shares: np.ndarray  # of all molecules


def draw_expression(
    genome: Genome, options: SimulationOptions, rng: np.random.Generator
) -> Expression:
    """Draw the profiles; the last two cell types share theirs and differ in usage alone."""
    gene_count = len(genome.genes)
    shape = (options.cell_types - 1, gene_count)
    changes = (rng.random(shape) < MARKER_SHARE) * rng.normal(0, 1.5, shape)
    profiles = np.exp(rng.normal(0, 1.2, gene_count) + np.vstack([changes, changes[-1]]))
    profiles /= profiles.sum(axis=1, keepdims=True)

    multi_site = np.array([len(gene.sites) > 1 for gene in genome.genes])
    shifted = multi_site & (rng.random(gene_count) < options.shifted_share)
    usage = np.hstack(
        [
            _usage(len(gene.sites), len(gene.decoys), shift, options, rng)
            for gene, shift in zip(genome.genes, shifted * options.usage_shift, strict=True)
        ]
    )
    return Expression(
        sources=_sources(genome),
        profiles=np.vstack([profiles, profiles.mean(axis=0)]),
        usage=np.vstack([usage, usage.mean(axis=0)]),
        shifted=shifted,
    )


def _usage(
    sites: int, decoys: int, shift: float, options: SimulationOptions, rng: np.random.Generator
) -> np.ndarray:
    """Share one gene's molecules among its sites, its decoys and the background, by cell type."""
    weights = np.tile(rng.gamma(2, size=sites), (options.cell_types, 1))
    weights[-2:, -1] *= np.exp(rng.permutation([-shift / 2, shift / 2]))
    weights *= (1 - options.priming_share) / weights.sum(axis=1, keepdims=True)
    others = np.append(
        options.priming_share * rng.gamma(2, 0.55, decoys),
        np.array(BACKGROUND_SHARES) * options.background_share / (1 - options.background_share),
    )
    weights = np.hstack([weights, np.tile(others, (options.cell_types, 1))])
    return weights / weights.sum(axis=1, keepdims=True)


def _sources(genome: Genome) -> pd.DataFrame:
    """List each gene's sites, decoys and background.

    `end` is the last transcribed base, as a place in the genome's `bases`, and `room` is how many
    bases lie before it. Background molecules end anywhere in their `room`.
    """
    rows = []
    for index, gene in enumerate(genome.genes):
        ends = np.concatenate([gene.sites, gene.decoys])
        exonic = np.concatenate([np.ones(len(gene.sites), bool), gene.decoy_is_exonic])
        places = np.where(
            exonic, genome.spliced_place(index, ends - 1), genome.unspliced_place(index, ends - 1)
        )
        rooms = np.where(exonic, gene.spliced(ends), ends)
        for number, (place, room) in enumerate(zip(places, rooms, strict=True)):
            is_site = number < len(gene.sites)
            annotated = is_site and gene.annotated_ends[number] >= 0
            kind = Kind.SITE if is_site else Kind.DECOY
            rows.append((index, kind, gene.forward, place, room, annotated))
        last = genome.unspliced_place(index, np.array(gene.span - 2 * LONGEST_READ))
        rows.append((index, Kind.BACKGROUND, gene.forward, int(last), gene.span - FLANK, False))
        distal = len(gene.sites) - 1
        room = rooms[distal] - LONGEST_READ
        rows.append((index, Kind.BACKGROUND, gene.forward, places[distal], room, False))
    return pd.DataFrame(rows, columns=["gene", "kind", "forward", "end", "room", "annotated"])


def draw_droplets(options: SimulationOptions, rng: np.random.Generator) -> Droplets:
    """Draw cells of equally common types and varied depth, and the empty droplets."""
    empty = options.cells * EMPTY_PER_CELL
    cell_sizes, empty_sizes = rng.lognormal(0, 0.35, options.cells), rng.lognormal(0, 0.5, empty)
    codes = rng.choice(4**BARCODE_BASES, options.cells + empty, replace=False)
    types = np.arange(options.cells) * options.cell_types // options.cells
    return Droplets(
        barcodes=spell(codes, BARCODE_BASES),
        groups=np.concatenate([types, np.full(empty, options.cell_types)]),
        shares=np.concatenate(
            [
                cell_sizes / cell_sizes.sum() * (1 - AMBIENT_SHARE),
                empty_sizes / empty_sizes.sum() * AMBIENT_SHARE,
            ]
        ),
    )


def spell(codes: np.ndarray, bases: int) -> np.ndarray:
    """Turn numbers into rows of letters, four bases to a byte; `bases` is a multiple of four."""
    quartets = np.frombuffer(b"ACGT", np.uint8)[np.arange(256)[:, None] >> np.arange(0, 8, 2) & 3]
    code_bytes = codes.astype("<u4").view(np.uint8).reshape(-1, 4)[:, : bases // 4]
    return quartets.view(np.uint32)[:, 0].take(code_bytes).view(np.uint8)
