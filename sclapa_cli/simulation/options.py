"""What a simulated experiment looks like."""

from dataclasses import dataclass

from sclapa_cli.options import option

LONGEST_READ = 250


@dataclass(frozen=True)
class SimulationOptions:
    """The experiment

    The defaults are those that `demo` analyses.
    """

    reads: int = option(600_000, "About how many reads to make.", low=100, high=2_000_000_000)
    cells: int = option(600, "Cells; there are ten times as many empty droplets.", low=10)
    genes: int = option(400, "Genes.", low=2, high=60_000)
    cell_types: int = option(
        4, "Cell types; the last two differ only in site usage.", low=2, high=50
    )
    shifted_share: float = option(
        0.3, "Share of multi-site genes whose usage differs between those two.", low=0, high=1
    )
    usage_shift: float = option(2.5, "Size of that difference, in log odds.", low=0, high=20)
    read_length: int = option(91, "Bases in a cDNA read.", low=30, high=LONGEST_READ)
    fragment_length: int = option(
        280, "Mean distance from a read's start to its site.", low=100, high=800
    )
    fragment_spread: int = option(70, "Standard deviation of that distance.", low=5, high=300)
    fragment_skew: float = option(0.5, "Skewness of that distance.", low=-1, high=1.5)
    reads_per_molecule: float = option(2.0, "Mean reads of a molecule.", low=1, high=100)
    tail_rate: float = option(0.005, "Share of reads that reach the poly(A) tail.", low=0, high=1)
    close_share: float = option(
        0.25, "Share of sites that lie 100 to 300 nt from another.", low=0, high=0.6
    )
    priming_share: float = option(
        0.08, "Share of molecules primed on genomic A runs.", low=0, high=0.9
    )
    background_share: float = option(
        0.04, "Share of molecules scattered over and around their gene.", low=0, high=0.9
    )
    replicate: int = option(
        1, "Another number gives other cells and reads from the same genome.", low=1
    )
    write_fastq: bool = option(True, "Write the reads as 10x v3 FASTQ too.")
