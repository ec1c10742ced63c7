"""Coverage tracks for genome browsers."""

from collections.abc import Iterable
from itertools import chain, repeat
from pathlib import Path

import numpy as np

from sclapa_cli.formats.output import atomic

Stretches = Iterable[tuple[str, np.ndarray, np.ndarray, np.ndarray]]


def write_bedgraph(path: Path, name: str, stretches: Stretches) -> None:
    """Write each contig's starts, stops and depths, under a track line with `name`."""
    import pyarrow as pa
    from pyarrow import csv

    style = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with atomic(path) as temporary, temporary.open("wb") as file:
        file.write(f'track type=bedGraph name="{name}"\n'.encode())
        for chrom, *columns in stretches:
            names = ["chrom", "start", "stop", "depth"]
            csv.write_csv(
                pa.table([pa.repeat(chrom, len(columns[0])), *columns], names), file, style
            )


def write_bigwig(path: Path, contigs: dict[str, int], stretches: Stretches) -> None:
    import pybigtools

    rows = chain.from_iterable(
        zip(repeat(chrom), *map(memoryview, columns)) for chrom, *columns in stretches
    )
    with atomic(path) as temporary:
        pybigtools.open(str(temporary), "w").write(contigs, rows)
