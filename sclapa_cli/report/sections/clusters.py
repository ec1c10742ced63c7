"""The clusters: their maps, their sizes, their samples and their scores."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sclapa_cli.parallel import thread_map
from sclapa_cli.report.blocks import (
    Bar,
    Block,
    Folded,
    Section,
    SideBySide,
    Swatch,
    Table,
    counted,
    listed,
    overlap_table,
    percent,
    picture,
    whole,
)
from sclapa_cli.report.figures.canvas import HALF_WIDTH, PAGE_WIDTH
from sclapa_cli.report.figures.cells import Panel, similarity_heatmap, umaps
from sclapa_cli.report.maps import FUSED, cell_map, layer_title
from sclapa_cli.report.results import Results
from sclapa_cli.report.style import cluster_colours, sample_colours

MOST_LAYERS = 3
ONE_SAMPLE = 0.95  # of a cluster's cells, after allowing for the samples' sizes
SCORES = {
    "ari": ("Adjusted Rand index", "1 when clusters and known labels agree, 0 by chance"),
    "nmi": ("Normalised mutual information", "1 when they agree, 0 when they are unrelated"),
    "jaccard": ("Jaccard index", "Pairs of cells together in both, of those together in either"),
    "dunn": ("Dunn index", "Higher when clusters are tight and far apart"),
    "connectivity": ("Connectivity", "0 when all of each cell's neighbours are in its cluster"),
}


def section(results: Results) -> Section | None:
    cells, page = results.cells, Section("Clusters" if results.cells is not None else "Cells")
    colours = cluster_colours(["all cells"] if cells is None else cells["cluster"])
    beside: list[Block] = []
    if results.umap is not None:
        fused_map = cell_map(results, FUSED)
        page.blocks.append(_layer_maps(results, fused_map, colours))
        beside += [*_heatmap(results, fused_map, colours), *_sample_maps(fused_map)]
        if cells is None:
            page.findings.append(f"{whole(len(fused_map))} cells are fused, but not yet clustered.")
    if cells is not None:
        sizes = cells["cluster"].value_counts().reindex(colours)
        page.headlines = {"Cells": whole(len(cells)), "Clusters": whole(len(sizes))}
        page.findings.append(_finding(sizes, results.summaries.get("fuse", {})))
        beside.insert(0, _sizes(sizes, colours))
    page.blocks += [SideBySide(beside)] if beside else []
    if cells is not None and "sample" in cells and cells["sample"].nunique() > 1:
        _add_samples(page, cells, colours)
    if results.summaries.get("cluster", {}).get("too_shallow"):
        page.cautions.append(
            "The cells have too few molecules to tell their types apart, so the number of "
            "clusters says nothing about the sample."
        )
    if "evaluate" in results.summaries:
        _add_scores(page, results.summaries["evaluate"], colours)
    return page if page.blocks else None


def _finding(sizes: pd.Series, fuse: dict[str, Any]) -> str:
    text = f"The {whole(sizes.sum())} cells form one cluster."
    if len(sizes) > 1:
        span = " to ".join(map(whole, sorted({sizes.min(), sizes.max()})))
        text = f"The {whole(sizes.sum())} cells form {len(sizes)} clusters of {span} cells."
    if fuse.get("cells_filtered"):
        text += f" {counted(fuse['cells_filtered'], 'more cell')} had too few counts to place."
    return text


def _panel(title: str, cells: pd.DataFrame, column: str) -> Panel:
    return Panel(title, cells[["x", "y"]].to_numpy(), cells[column].to_numpy())


def _layer_maps(results: Results, fused_map: pd.DataFrame, colours: dict[str, str]) -> Block:
    layers = list(results.fused.components)[:MOST_LAYERS] if results.fused else []
    maps = [*thread_map(partial(cell_map, results), layers), fused_map]
    panels = [
        _panel(layer_title(layer), cells, "cluster")
        for layer, cells in zip([*layers, FUSED], maps, strict=True)
    ]
    caption = "Each dot is a cell, coloured by its cluster, and similar cells lie together."
    if layers:
        caption += " The maps on the left use one layer each; the last uses them all."
    if len(maps[0]) < len(fused_map):
        caption += f" Those of single layers show a sample of {whole(len(maps[0]))} cells."
    caption += " Distances between islands mean little."
    if (results.summaries.get("cluster", {}).get("usage") or {}).get("splits"):
        caption += " Clusters that differ only in site usage share a number, and may overlap here."
    side = min(PAGE_WIDTH / len(panels), HALF_WIDTH)
    return picture(umaps(panels, colours, side, named=True), "UMAPs.", caption)


def _heatmap(results: Results, fused_map: pd.DataFrame, colours: dict[str, str]) -> list[Block]:
    if not results.fused:
        return []
    rows, cells = results.labelled(results.fused.cells.index)
    codes = pd.Index(list(colours)).get_indexer(cells["cluster"])
    order = np.lexsort((fused_map["x"].reindex(cells.index), codes))
    clusters = cells["cluster"].to_numpy()[order]
    return [
        picture(
            similarity_heatmap(results.fused.graph, rows[order], clusters, colours),
            "Fused similarity between cells.",
            "Cells run down and across, by cluster; darker is more alike. A distinct cluster is "
            "a square on the diagonal with little beside it.",
        )
    ]


def _sample_maps(cells: pd.DataFrame) -> list[Block]:
    blocks: list[Block] = []
    for column in pd.Index(["sample", "condition"]).intersection(cells.columns):
        colours = sample_colours(cells[column].dropna())
        repeats_samples = (
            column == "condition" and blocks and len(colours) == cells["sample"].nunique()
        )
        if len(colours) > 1 and not repeats_samples:
            figure = umaps([_panel("Fused", cells, column)], colours, 3.9, named=False)
            caption = f"Cells that separate by {column} differ in biology or in batch."
            blocks.append(picture(figure, f"The UMAP by {column}.", caption))
    return blocks


def _sizes(sizes: pd.Series, colours: dict[str, str]) -> Table:
    rows = [
        (
            Swatch(name, colours[name]),
            whole(size),
            percent(size / sizes.sum()),
            Bar(size / sizes.max(), colours[name]),
        )
        for name, size in sizes.items()
    ]
    caption = "A cluster keeps its colour throughout this report."
    return Table("Cluster sizes.", caption, ["Cluster", "Cells", "Share", ""], rows)


def _add_samples(page: Section, cells: pd.DataFrame, colours: dict[str, str]) -> None:
    counts = pd.crosstab(cells["cluster"], cells["sample"])
    page.blocks.append(
        overlap_table("Clusters by sample.", "Numbers of cells.", "Sample", counts, colours)
    )
    shares = counts / counts.sum()
    lone = shares.index[shares.max(axis=1) > ONE_SAMPLE * shares.sum(axis=1)]
    if len(lone):
        names = [name for name in colours if name in lone]
        page.cautions.append(
            f"Nearly all cells of cluster{'s' * (len(names) > 1)} {listed(names)} come from one "
            "sample. That may be biology or a batch effect; --harmony corrects for batch."
        )


def _add_scores(page: Section, scores: dict[str, Any], colours: dict[str, str]) -> None:
    rows = [
        (name, f"{scores[key]:,.3f}", meaning)
        for key, (name, meaning) in SCORES.items()
        if scores.get(key) is not None
    ]
    table = Table("Scores.", "", ["Index", "Value", "How to read it"], rows)
    if scores.get("ari") is None:
        page.blocks += [Folded("Indices of cluster separation", [table])] if rows else []
        return
    page.checks.append(
        f"Against the known labels, the clusters have an adjusted Rand index of "
        f"{scores['ari']:.3f}, where 1 is full agreement and 0 is chance."
    )
    page.blocks.append(table)
    if scores.get("contingency"):
        counts = pd.DataFrame.from_dict(scores["contingency"], orient="index")
        title = "Clusters against the known labels."
        page.blocks.append(
            overlap_table(title, "Numbers of cells.", "Known label", counts, colours)
        )
