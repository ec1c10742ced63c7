"""The align step: FASTQ files in, a sorted and indexed BAM with cell barcodes and UMIs out."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pysam

from sclapa_cli.errors import DataError, UsageError
from sclapa_cli.formats import star
from sclapa_cli.formats.output import (
    atomic,
    digest,
    output_folder,
    provenance,
    read_json,
    write_json,
)
from sclapa_cli.options import Runtime
from sclapa_cli.reads.align_options import AlignOptions, Geometry, parse_geometry
from sclapa_cli.reads.fastq_checks import Lane, first_reads, inspect_lanes, scan_lanes
from sclapa_cli.reads.star_index import build_index
from sclapa_cli.reads.star_process import arguments, find_star, star_version
from sclapa_cli.reads.starsolo import align_lanes, solo_settings
from sclapa_cli.reads.whitelist import learn_whitelist

logger = logging.getLogger(__name__)

BAM = "aligned.bam"
_INDEX = "index"
_SCRATCH = "star-scratch"
_SOURCES = "sclapa-sources.json"
_BAI_LIMIT = 1 << 29  # Longer contigs need a CSI index.
_LEAST_LISTED = 0.1  # A right list matches most reads, and a wrong one hardly any.
_LEAST_UNIQUE = 0.1


def check_alignment(
    fastqs: Sequence[Lane], options: AlignOptions, *, genome: Path | None, gtf: Path | None
) -> str:
    """Make the checks that take a moment, and return the geometry of read 1."""
    index = star.find_index(options.index) if options.index else None
    if not options.index and not (genome and gtf):
        raise UsageError("Aligning needs --index, or --genome and --gtf to build one.")
    find_star()
    if index:
        _check_index(index, genome, gtf)
    elif options.index and not (genome and gtf):
        remedy = "Give --genome and --gtf too, to build one there"
        raise DataError("there is no STAR index here", remedy, options.index)
    elif options.index and options.index.exists() and any(options.index.iterdir()):
        remedy = "Give --index a new or empty folder to build one in"
        raise DataError("it holds other files, and no STAR index", remedy, options.index)
    else:
        _sources(genome, gtf)
    return inspect_lanes(fastqs, options)


def align(
    fastqs: Sequence[Lane],
    output: Path,
    options: AlignOptions,
    runtime: Runtime,
    *,
    genome: Path | None,
    gtf: Path | None,
) -> dict[str, Any]:
    layout = check_alignment(fastqs, options, genome=genome, gtf=gtf)
    geometry = parse_geometry(layout)
    settings = solo_settings(geometry, first_reads(fastqs[0][1]).typical_length)
    command = " ".join(["STAR", *arguments(settings)])
    names = [BAM, f"{BAM}.bai", f"{BAM}.csi", "summary.json", _SCRATCH]
    with output_folder(output, "align", names + ([] if options.index else [_INDEX])):
        reads, whitelist = _scan(fastqs, geometry, options.whitelist)
        index = _index(options.index, output, genome, gtf, runtime.threads)
        with _scratch(output / _SCRATCH) as folder:
            bam, counts = align_lanes(
                fastqs,
                geometry,
                settings,
                whitelist,
                index,
                folder,
                reads=reads,
                threads=runtime.threads,
            )
            _check_counts(counts, reads, fastqs[0][1])
            csi = max(star.index_contigs(index).values()) >= _BAI_LIMIT
            _publish(bam, output / BAM, command, csi, runtime.threads)
        summary = provenance("align", options, geometry=layout) | {
            "star": {"version": star_version(), "command": command},
            "lanes": len(fastqs),
            "reads": counts,
            "whitelist": {
                "from": "list" if options.whitelist else "reads",
                "barcodes": len(whitelist),
            },
        }
        write_json(output / "summary.json", summary)
    return summary


def _scan(
    fastqs: Sequence[Lane], geometry: Geometry, listed: Path | None
) -> tuple[int, np.ndarray]:
    """Check every read: their number, and the barcodes to correct towards."""
    positions = np.array(geometry.barcode)
    if not listed:
        reads, counted = scan_lanes(fastqs, positions)
        whitelist = learn_whitelist(counted, len(positions))
        if not len(whitelist):
            raise DataError("every barcode has an N", "Check the chemistry", fastqs[0][0])
        return reads, whitelist
    whitelist = star.read_whitelist(listed, len(positions))
    seen = first_reads(fastqs[0][0]).bases(positions).view(whitelist.dtype).ravel()
    share = np.mean(whitelist.take(np.searchsorted(whitelist, seen), mode="clip") == seen)
    if share < _LEAST_LISTED:
        raise DataError(
            f"it has barcodes such as {whitelist[0].decode()}, but only {share:.1%} of those in "
            f"the reads, such as {seen[0].decode(errors='replace')}",
            "Give the list that goes with this chemistry, or leave --whitelist out",
            listed,
        )
    return scan_lanes(fastqs, None)[0], whitelist


def _sources(genome: Path | None, gtf: Path | None) -> dict[str, str]:
    return {name: digest(path) for name, path in (("genome", genome), ("gtf", gtf)) if path}


def _check_index(index: Path, genome: Path | None, gtf: Path | None) -> None:
    if not star.index_has_genes(index):
        remedy = "Give --genome, --gtf and a new folder as --index"
        raise DataError("this index was built without genes, which STARsolo needs", remedy, index)
    if genome and gtf and (index / _SOURCES).exists() and _is_stale(index, genome, gtf):
        logger.warning("%s was built from other files than --genome and --gtf; using it", index)


def _is_stale(index: Path, genome: Path | None, gtf: Path | None) -> bool:
    return read_json(index / _SOURCES) != _sources(genome, gtf)


def _index(
    given: Path | None, output: Path, genome: Path | None, gtf: Path | None, threads: int
) -> Path:
    """Find the index, or build it. The one in the output folder follows --genome and --gtf."""
    folder = given or output / _INDEX
    if not given and star.find_index(folder) and _is_stale(folder, genome, gtf):
        with _scratch(output / _SCRATCH) as discarded:
            folder.rename(discarded / _INDEX)
    if genome and gtf and not star.find_index(folder):
        with _scratch(output / _SCRATCH) as scratch:
            built = build_index(genome, gtf, scratch, threads)
            write_json(built / _SOURCES, _sources(genome, gtf))
            if not star.find_index(folder):  # Another job may have built it meanwhile.
                with atomic(folder.resolve()) as temporary:
                    shutil.move(built, temporary)
    return star.find_index(folder) or folder


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    """An empty folder among the outputs, since sorting needs more room than most TMPDIRs have."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _check_counts(counts: dict[str, int], reads: int, path: Path) -> None:
    if counts["total"] != reads:
        cause = f"STAR took {counts['total']:,} of the {reads:,} reads"
        raise DataError(cause, "Check that the files did not change, and run again", path)
    if not counts["unique"]:
        cause = f"none of the {reads:,} reads maps to one place in the genome"
        raise DataError(cause, "Check the species, and that R2 is the cDNA read", path)
    if counts["unique"] < _LEAST_UNIQUE * reads:
        logger.warning(
            "Only %.1f%% of the reads map uniquely: check the genome",
            100 * counts["unique"] / reads,
        )


def _publish(source: Path, target: Path, command: str, csi: bool, threads: int) -> None:
    """Put the BAM in place, never beside the index of an earlier one."""
    with (
        atomic(target.with_name(f"{BAM}.{'csi' if csi else 'bai'}")) as index,
        atomic(target) as bam,
    ):
        star.copy_with_plain_header(source, bam, command)
        source.unlink()
        pysam.index("-c" if csi else "-b", "-@", str(threads - 1), str(bam), str(index))
        for kind in ("bai", "csi"):
            target.with_name(f"{BAM}.{kind}").unlink(missing_ok=True)
