"""Path arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

OutputFolder = Annotated[Path, Option("-o", "--output", metavar="DIR", help="Folder to write to.")]
OutputFile = Annotated[Path, Option("-o", "--output", metavar="FILE", help="File to write.")]
Gtf = Annotated[Path | None, Option(metavar="FILE", help="Gene annotation, GTF or GFF3.")]
Genome = Annotated[Path | None, Option(metavar="FILE", help="Genome FASTA.")]
Barcodes = Annotated[
    list[Path] | None,
    Option(
        metavar="FILE",
        help="Cell barcodes: one list for all samples, or repeat it for each. "
        "Without it, cells are called from their UMI counts.",
    ),
]
Truth = Annotated[Path | None, Option(metavar="FILE", help="Known labels to score against.")]
