"""What the poly(A) layer changed, against clustering on genes alone."""

from typing import Any

import pandas as pd

from sclapa_cli.report.blocks import (
    Bar,
    Block,
    Section,
    SideBySide,
    Table,
    Text,
    listed,
    overlap_table,
    p_text,
    percent,
    whole,
)
from sclapa_cli.report.maps import layer_title
from sclapa_cli.report.results import Results
from sclapa_cli.report.style import ACCENT, cluster_colours

MOST_GENES = 8
MOST_FINDINGS = 3


def section(results: Results) -> Section | None:
    summary, cells = results.summaries.get("cluster"), results.cells
    if not summary or cells is None or not summary.get("genes_alone"):
        return None
    colours, statement = cluster_colours(cells["cluster"]), summary["genes_alone"]["statement"]
    page = Section("What poly(A) changed", [Text(statement)], [statement])
    usage = summary.get("usage") or {}
    if usage.get("not_tested_because"):
        reason = usage["not_tested_because"].rstrip(".")
        page.blocks.append(
            Text(f"Clusters were not searched for subgroups by site usage: {reason}.")
        )
    page.findings += [_split_finding(split) for split in usage.get("splits", ())[:MOST_FINDINGS]]
    beside: list[Block] = [_weights(summary["layer_weights"])]
    if "gene_cluster" in cells:
        beside.insert(
            0,
            overlap_table(
                "Clusters against those from genes alone.",
                "Each column is a cluster that gene expression gives by itself. One with cells "
                "in several rows was divided with the help of the poly(A) layer.",
                "From genes alone",
                pd.crosstab(cells["cluster"], cells["gene_cluster"]),
                colours,
            ),
        )
    page.blocks += [SideBySide(beside), *(_split(x, colours) for x in usage.get("splits", ()))]
    return page


def _split_finding(split: dict[str, Any]) -> str:
    genes = listed([gene["gene_name"] for gene in split["genes"]], 3)
    return (
        f"Clusters {listed(split['clusters'])} look alike in gene expression, but end the same "
        f"genes at different poly(A) sites{f': {genes}' if genes else ''}."
    )


def _weights(weights: dict[str, float]) -> Table:
    rows = [(layer_title(name), percent(x), Bar(x, ACCENT)) for name, x in weights.items()]
    return Table("Weight of each layer", "in the fused graph.", ["Layer", "Weight", ""], rows)


def _split(split: dict[str, Any], colours: dict[str, str]) -> Table:
    names, genes = split["clusters"], split["genes"]
    rows = []
    for gene in genes[:MOST_GENES]:
        row = [gene["gene_name"], gene["site_id"]]
        for name, share in zip(names, gene["share"], strict=True):
            row += [percent(share), Bar(share or 0, colours.get(name, ACCENT))]
        rows.append(row)
    sizes = listed([whole(size) for size in split["cells"]])
    return Table(
        f"Genes that separate {listed(names)}.",
        f"These groups of {sizes} cells were one cluster by expression, but use different sites "
        f"(adjusted p {p_text(split['adjusted_p'])}). Each row gives one site's share of its gene.",
        ["Gene", "Site", *(heading for name in names for heading in (f"In {name}", ""))],
        rows,
    )
