"""Lay genes out on contigs, and give them a sequence and an annotation."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from sclapa_cli.simulation.genes import Gene

CONTIGS = 4
# Looked up by a random byte: 29% each of A and T, as in a mammal.
BASE_BY_BYTE = np.repeat(np.frombuffer(b"ACGT", np.uint8), [74, 54, 54, 74])
COMPLEMENT = np.frombuffer(bytes.maketrans(b"ACGT", b"TGCA"), np.uint8)
SIGNAL_SHARES = {b"AATAAA": 0.58, b"ATTAAA": 0.16, b"AGTAAA": 0.04, b"TATAAA": 0.04, b"": 0.18}


@dataclass(frozen=True)
class Genome:
    """All contigs end to end, followed by every gene's exons end to end.

    A read is one stretch of `bases`: in the first part if it is unspliced, else in the second.
    The blocks map a place in `bases` back to the contigs.
    """

    genes: list[Gene]
    bases: np.ndarray
    contig_names: list[str]
    contig_edges: np.ndarray
    gene_edges: np.ndarray  # of the territories
    transcript_edges: np.ndarray  # of the spliced copies
    block_edges: np.ndarray
    block_origins: np.ndarray

    def contigs(self) -> dict[str, np.ndarray]:
        """Give each contig's bases."""
        spans = zip(self.contig_names, pairwise(self.contig_edges), strict=True)
        return {name: self.bases[start:stop] for name, (start, stop) in spans}

    def unspliced_place(self, gene: int, positions: np.ndarray) -> np.ndarray:
        """Find bases of a gene's territory in the first part of `bases`."""
        return _place(self.gene_edges, gene, self.genes[gene].forward, positions)

    def spliced_place(self, gene: int, positions: np.ndarray) -> np.ndarray:
        """Find exonic bases of a gene's territory in the second part of `bases`."""
        model = self.genes[gene]
        return _place(self.transcript_edges, gene, model.forward, model.spliced(positions))

    def block_of(self, places: np.ndarray) -> np.ndarray:
        """Give the block that holds each place in `bases`."""
        return np.searchsorted(self.block_edges, places, side="right") - 1

    def locate(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the contig and the 0-based position of places in either part of `bases`."""
        block = self.block_of(places)
        unspliced = self.block_origins[block] + places - self.block_edges[block]
        contig = np.searchsorted(self.contig_edges, unspliced, side="right") - 1
        return contig, unspliced - self.contig_edges[contig]


def _place(edges: np.ndarray, gene: int, forward: bool, positions: np.ndarray) -> np.ndarray:
    return edges[gene] + positions if forward else edges[gene + 1] - 1 - positions


def build_genome(genes: list[Gene], rng: np.random.Generator) -> Genome:
    """Place the genes one after another on a few contigs."""
    gene_edges = np.cumsum([0] + [gene.span for gene in genes])
    exons = [
        (gene.exons if gene.forward else gene.span - gene.exons[::-1, ::-1]) + offset
        for gene, offset in zip(genes, gene_edges[:-1], strict=True)
    ]
    blocks = np.concatenate([[[0, gene_edges[-1]]], *exons])
    block_edges = np.concatenate([[0], np.cumsum(blocks[:, 1] - blocks[:, 0])])
    bases = np.empty(block_edges[-1], np.uint8)
    for gene, start in zip(genes, gene_edges[:-1], strict=True):
        sense = _gene_bases(gene, rng)
        bases[start : start + gene.span] = sense if gene.forward else COMPLEMENT[sense[::-1]]
    for (start, stop), edge in zip(blocks[1:], block_edges[1:-1], strict=True):
        bases[edge : edge + stop - start] = bases[start:stop]
    first_genes = np.unique(np.linspace(0, len(genes), CONTIGS + 1).astype(int))
    return Genome(
        genes=genes,
        bases=bases,
        contig_names=[f"chr{number}" for number in range(1, len(first_genes))],
        contig_edges=gene_edges[first_genes],
        gene_edges=gene_edges,
        transcript_edges=block_edges[np.cumsum([1] + [len(each) for each in exons])],
        block_edges=block_edges,
        block_origins=blocks[:, 0],
    )


def _gene_bases(gene: Gene, rng: np.random.Generator) -> np.ndarray:
    """Draw random bases, with splice motifs, signal hexamers and A runs where they belong."""
    bases = BASE_BY_BYTE[np.frombuffer(rng.bytes(gene.span), np.uint8)]
    motifs = [(donor, b"GTAAGT") for donor in gene.exons[:-1, 1]]
    motifs += [(acceptor - 6, b"TTTCAG") for acceptor in gene.exons[1:, 0]]
    signals = rng.choice(list(SIGNAL_SHARES), len(gene.sites), p=list(SIGNAL_SHARES.values()))
    motifs += zip(gene.sites - rng.integers(17, 29, len(signals)), signals, strict=True)
    for decoy in gene.decoys:
        run = bytearray(b"A" * rng.integers(10, 22))
        if rng.random() < 0.4:
            run[rng.integers(6, len(run))] = ord("G")
        motifs.append((decoy, bytes(run)))
    for start, motif in motifs:
        bases[start : start + len(motif)] = list(motif)
    return bases


def gene_id(gene: int) -> str:
    """Name a gene by its number."""
    return f"SIMG{gene + 1:05d}"


def annotation(genome: Genome) -> pd.DataFrame:
    """List a GTF's rows, 1-based, with one transcript for each annotated end."""
    rows = []
    for index, gene in enumerate(genome.genes):
        ends = gene.annotated_ends[gene.annotated_ends >= 0]
        names = f'gene_id "{gene_id(index)}"; gene_name "Gene{index + 1}"; '
        names += 'gene_type "protein_coding";'
        features = [("gene", gene.exons[0, 0], ends.max(), names)]
        for number, end in enumerate(ends, start=1):
            attributes = f'{names} transcript_id "{gene_id(index)}.{number}";'
            exons = [*gene.exons[:-1].tolist(), [gene.exons[-1, 0], end]]
            features.append(("transcript", exons[0][0], end, attributes))
            features += [("exon", start, stop, attributes) for start, stop in exons]
            coding = np.clip(exons, *gene.coding)
            features += [("CDS", start, stop, attributes) for start, stop in coding]
            features.append(("three_prime_utr", gene.coding[1], end, attributes))
        bounds = np.array([(start, stop - 1) for _, start, stop, _ in features])
        contigs, positions = genome.locate(np.sort(genome.unspliced_place(index, bounds)))
        chrom, strand = genome.contig_names[contigs[0, 0]], "+" if gene.forward else "-"
        rows += [
            (chrom, feature, start, end, strand, attributes)
            for (feature, _, _, attributes), (start, end) in zip(
                features, (positions + 1).tolist(), strict=True
            )
        ]
    return pd.DataFrame(rows, columns=["chrom", "feature", "start", "end", "strand", "attributes"])
