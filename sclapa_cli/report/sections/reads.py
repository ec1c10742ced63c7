"""Where the reads went, and which barcodes are cells."""

from collections import Counter
from typing import Any

from sclapa_cli.report.blocks import (
    Bar,
    Block,
    Section,
    SideBySide,
    Swatch,
    Table,
    counted,
    listed,
    percent,
    picture,
    whole,
)
from sclapa_cli.report.figures import quality
from sclapa_cli.report.results import Results
from sclapa_cli.report.style import ACCENT, sample_colours

LOST = "#9aa5b1"
FATES = {
    "in_cells": "Used",
    "outside_cells": "In a barcode that is not a cell",
    "multimapped": "Mapped to several places",
    "unmapped": "Not mapped",
    "no_barcode": "No valid cell barcode",
    "no_umi": "No valid UMI",
    "secondary": "A further alignment of a counted read",
    "failed_qc": "Failed the sequencer's quality check",
}
FEW_MOLECULES = 100  # a cell; most protocols give thousands
FEW_USED = 0.5  # of the reads; a sound library has most of them in cells


def reads_summary(results: Results) -> dict[str, Any]:
    """The summary of the step that read the BAMs; empty if none did."""
    found = (results.summaries.get(command, {}) for command in ("call-pa", "count"))
    return next((summary for summary in found if "reads" in summary), {})


def section(results: Results) -> Section | None:
    summary = reads_summary(results)
    if not summary:
        return None
    reads, samples = summary["reads"], summary.get("samples", {})
    used = reads["in_cells"] / reads["total"]
    page = Section("Reads", headlines={"Reads": whole(reads["total"])})
    page.checks.append(
        f"Of {whole(reads['total'])} reads, {percent(used)} were used: they map to one place "
        f"and belong to one of {counted(summary['cells'], 'cell')}."
    )
    if used < FEW_USED:
        lost = Counter({fate: n for fate, n in reads.items() if fate not in ("total", "in_cells")})
        fate, count = lost.most_common(1)[0]
        page.cautions.append(
            f"Most reads were not used. The largest loss, {percent(count / reads['total'])}, "
            f"is “{FATES.get(fate, fate)}”."
        )
    depth = summary.get("molecules_in_cells", 0) / summary["cells"]
    if 0 < depth < FEW_MOLECULES:
        page.cautions.append(
            f"Cells have only {whole(depth)} molecules on average, so clusters may reflect chance."
        )
    first: list[Block] = [_fates(reads)]
    if samples:
        first.append(_curve(samples))
    page.blocks += [SideBySide(first), *([_samples(samples)] if samples else [])]
    return page


def _fates(reads: dict[str, int]) -> Table:
    rows = [
        (
            FATES.get(fate, fate),
            whole(count),
            percent(count / reads["total"]),
            Bar(count / reads["total"], ACCENT if fate == "in_cells" else LOST),
        )
        for fate, count in Counter(reads).most_common()
        if count and fate != "total"
    ]
    caption = "A read is used if it maps to one place and has a cell's barcode and a UMI."
    return Table("Where the reads went.", caption, ["", "Reads", "Share", ""], rows)


def _curve(samples: dict[str, Any]) -> Block:
    called = [name for name, sample in samples.items() if sample["cells_from"] != "list"]
    source = "The cells are those of the barcode list."
    if called:
        which = "" if len(called) == len(samples) else f" in {listed(called)}"
        source = f"With no barcode list{which}, the cells were called from this curve."
    return picture(
        quality.cell_curves(samples),
        "Cells and empty droplets.",
        f"{source} The dot marks their number, and should lie near the steep drop that parts "
        "cells from empty droplets.",
    )


def _samples(samples: dict[str, Any]) -> Table:
    colours = sample_colours(samples)
    rows = [
        (
            Swatch(name, colours[name]),
            whole(sample["reads"]["total"]),
            percent(sample["reads"]["in_cells"] / max(sample["reads"]["total"], 1)),
            whole(sample["cells"]),
            whole(sample["molecules_in_cells"] / max(sample["cells"], 1)),
            percent(sample["tail_rate"]),
        )
        for name, sample in samples.items()
    ]
    return Table(
        "By sample.",
        "A molecule is all the reads of one UMI. The tail rate is the share of molecules with a "
        "read that runs into the poly(A) tail; it is normally small.",
        ["Sample", "Reads", "Used", "Cells", "Molecules per cell", "Tail rate"],
        rows,
    )
