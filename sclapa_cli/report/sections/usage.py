"""Which genes change their 3′ ends, between clusters and between conditions."""

from functools import partial
from typing import Any

import pandas as pd

from sclapa_cli.report.blocks import (
    Block,
    Columns,
    Heading,
    Section,
    Table,
    Text,
    counted,
    frame_table,
    listed,
    p_text,
    percent,
    picture,
    signed,
    swatch,
    whole,
)
from sclapa_cli.report.figures.gene import gene_figure
from sclapa_cli.report.gene_view import SITE_LETTERS, Genes, GeneView
from sclapa_cli.report.results import Results
from sclapa_cli.report.sections.markers import (
    compared,
    marker_colours,
    marker_tables,
    unit_sentence,
)
from sclapa_cli.report.style import cluster_colours, sample_colours

MOST_ROWS = 12
GENES_DRAWN = 4
CLUSTERS_DRAWN = 20
DIRECTIONS = {"lengthening": "Longer", "shortening": "Shorter", "other": "Other site", "": ""}
LOPSIDED = 3  # one direction this many times as common as the other is worth a sentence
FEWEST_FOR_A_TREND = 10


def section(results: Results) -> Section | None:
    tables, summary = results.markers, results.summaries.get("markers", {})
    if tables is None or not summary["comparisons"]:
        return None
    if not summary["usage_tested"]:
        return _without_usage(results, tables.genes)
    page = Section("3′ end changes")
    _add_usage(page, results, tables.usage, summary["comparisons"], "usage.tsv")
    page.headlines["Genes changing 3′ end"] = whole(tables.usage["gene_id"].nunique())
    return page


def condition_section(results: Results) -> Section | None:
    tables = results.condition_markers
    comparisons = results.summaries.get("markers", {}).get("condition_comparisons")
    if tables is None or not comparisons:
        return None
    condition, reference = comparisons[0]["condition"], comparisons[0]["reference"]
    page = Section("Conditions")
    page.blocks.append(Heading(f"Expression in {condition} against {reference}"))
    page.blocks.append(
        Text(f"A positive fold change means more in {condition}, within the cluster.")
    )
    genes, sites = (
        table.sort_values("p_value", kind="stable") for table in (tables.genes, tables.sites)
    )
    page.blocks += marker_tables(genes, sites, comparisons, marker_colours(results), "changed")
    changed = counted(genes["gene_id"].nunique(), "gene") if len(genes) else "no gene"
    page.findings.append(
        f"Within clusters, the expression of {changed} differs between {condition} and {reference}."
    )
    if results.summaries["markers"]["usage_tested"]:
        page.blocks.append(Heading(f"3′ ends in {condition} against {reference}"))
        _add_usage(page, results, tables.usage, comparisons, "condition_usage.tsv")
    return page


def _without_usage(results: Results, markers: pd.DataFrame) -> Section | None:
    """With no test of usage, a marker gene can still be seen beside its sites."""
    genes = results.genes
    if not genes or not results.markers_fit_cells:
        return None
    rows = markers[markers["gene_id"].isin(genes.sites["gene_id"])]
    rows = rows[rows["log2_fold_change"] > 0].drop_duplicates("cluster")
    blocks = [_gene_picture(genes, row) for _, row in rows.head(GENES_DRAWN).iterrows()]
    return Section("Genes and their sites", blocks) if blocks else None


def _add_usage(
    page: Section, results: Results, usage: pd.DataFrame, comparisons: list[dict], file: str
) -> None:
    group, reference = compared(comparisons)
    limits, colours = results.summaries["markers"]["thresholds"], marker_colours(results)
    page.blocks.append(
        Text(
            f"A gene changes its 3′ end when its molecules divide differently among its poly(A) "
            f"sites in {group} than in {reference} (a site's share changes by at least "
            f"{100 * limits['share_change']:g} percentage points, adjusted p at most "
            f"{limits['adjusted_p']:g}). {unit_sentence(comparisons)} The full table is {file}."
        )
    )
    if usage.empty:
        page.findings.append(f"No gene changes its 3′ end between {group} and {reference}.")
        page.blocks.append(Text("No gene passes these thresholds."))
        return
    best = usage.sort_values(["p_value", "share_change"], ascending=[True, False], kind="stable")
    quiet = best[best.groupby("gene_id")["usage_only"].transform("all")].drop_duplicates("gene_id")
    best = best.drop_duplicates("gene_id")
    page.findings += _findings(best, quiet, comparisons)
    page.blocks += [_tally(comparisons, colours), _strongest(best, colours)]
    if len(quiet):
        page.blocks.append(
            Text(
                f"In {counted(len(quiet), 'gene')} the 3′ end changes while no change in "
                "expression is found, so an analysis of gene counts misses it: "
                f"{listed(list(quiet['gene_name']), MOST_ROWS)}. "
                f"{file.replace('.tsv', '_only.tsv')} lists every such change, by cluster."
            )
        )
    genes = results.genes
    if genes and results.markers_fit_cells:
        drawn = best[best["gene_id"].isin(genes.sites["gene_id"])].head(GENES_DRAWN)
        for i, (_, row) in enumerate(drawn.iterrows()):
            page.blocks.append(_gene_picture(genes, row, explained=i == 0))


def _findings(best: pd.DataFrame, quiet: pd.DataFrame, comparisons: list[dict]) -> list[str]:
    group, reference = compared(comparisons)
    text = (
        f"The 3′ end of {counted(len(best), 'gene')} differs between {group} and {reference}, "
        f"most clearly for {listed(list(best['gene_name'][:3]))}."
    )
    if len(quiet):
        missed = "all" if len(quiet) == len(best) else whole(len(quiet))
        text += f" Gene counts alone would miss {'it' if len(best) == 1 else f'{missed} of them'}."
    trends = []
    for word, direction, other in (
        ("shorter", "shortening", "lengthening"),
        ("longer", "lengthening", "shortening"),
    ):
        clusters = [
            f"{row['cluster']} ({row[direction]} genes against {row[other]})"
            for row in comparisons
            if row[direction] >= max(FEWEST_FOR_A_TREND, LOPSIDED * row[other])
        ]
        if clusters:
            trends.append(f"{word} in cluster{'s' * (len(clusters) > 1)} {listed(clusters, 3)}")
    among = f"Among {comparisons[0]['condition']} cells, " if "condition" in comparisons[0] else ""
    return [text, f"{among}3′ UTRs are mostly {', and '.join(trends)}."] if trends else [text]


def _tally(comparisons: list[dict[str, Any]], colours: dict[str, str]) -> Table:
    columns: Columns = {
        "cluster": ("Cluster", partial(swatch, colours=colours)),
        "usage": ("Genes that change", whole),
        "shortening": ("Shorter 3′ UTR", whole),
        "lengthening": ("Longer 3′ UTR", whole),
        "usage_only": ("With expression unchanged", whole),
    }
    caption = "A change that is neither shorter nor longer involves a site outside the 3′ UTR."
    return frame_table("Changes by cluster.", caption, pd.DataFrame(comparisons), columns)


def _strongest(best: pd.DataFrame, colours: dict[str, str]) -> Table:
    rows = best.head(MOST_ROWS)
    other = rows["reference"].iloc[0]
    columns: Columns = {
        "gene_name": ("Gene", str),
        "cluster": ("Cluster", partial(swatch, colours=colours)),
        "direction": ("3′ UTR", DIRECTIONS.__getitem__),
        "distal_share": ("Distal share", percent),
        "reference_distal_share": (f"In {'the rest' if other == 'rest' else other}", percent),
        "share_change": ("Share that moves", percent),
        "adjusted_p": ("Adjusted p", p_text),
        "expression_log2_fold_change": ("Expression, log2 fold change", signed),
    }
    caption = (
        "Each gene is listed once, with the cluster where its change is clearest. The distal "
        "share is the part of its 3′ UTR molecules that are of the longer form. The share that "
        "moves is the largest change at any one site."
    )
    return frame_table("The clearest changes.", caption, rows, columns)


def _change(row: pd.Series, view: GeneView) -> str:
    letters = dict(zip(view.sites["site_id"], SITE_LETTERS, strict=False))
    group, reference = f"cluster {row['cluster']}", row["reference"]
    if "condition" in row:
        group = f"{row['condition']} cells of {group}"
    reference = "the other cells" if reference == "rest" else reference
    if row["direction"] in ("lengthening", "shortening"):
        site = letters.get(row["distal_site"], row["distal_site"])
        return (
            f"Its 3′ UTR is {DIRECTIONS[row['direction']].lower()} in {group}: "
            f"{percent(row['distal_share'])} of the molecules that end in it reach site {site}, "
            "against "
            f"{percent(row['reference_distal_share'])} in {reference}."
        )
    site = letters.get(row["gained_site"], row["gained_site"])
    return (
        f"In {group}, {percent(row['gained_site_share'])} of its molecules end at "
        f"site {site}, against {percent(row['reference_gained_site_share'])} "
        f"in {reference}."
    )


def _gene_picture(genes: Genes, row: pd.Series, explained: bool = True) -> Block:
    clusters = genes.cells["cluster"]
    if "condition" in row and "condition" in genes.cells:
        groups = genes.cells["condition"].where(clusters == row["cluster"])
        colours = sample_colours(genes.cells["condition"].dropna())
    else:
        shown = [row["cluster"], row["reference"], *clusters.value_counts().index[:CLUSTERS_DRAWN]]
        groups, colours = clusters.where(clusters.isin(shown)), cluster_colours(clusters)
    view = genes.view(row["gene_id"], groups)
    sites = ", ".join(f"{SITE_LETTERS[i]} is {x}" for i, x in enumerate(view.sites["site_id"]))
    caption = [
        _change(row, view) if "direction" in row else "",
        _how_to_read(view) if explained else "",
        f"Site {sites}.",
    ]
    if view.molecules[:, -1].any():
        caption.append("Its other sites are pooled in beige.")
    return picture(gene_figure(view, colours), f"{view.name}.", " ".join(filter(None, caption)))


def _how_to_read(view: GeneView) -> str:
    coverage = (
        "Coverage is scaled to each row's own peak, and reads pile up shortly before their site "
        "(dotted line). "
    )
    return coverage * bool(view.coverage) + "Violins show all cells, with a dot at their mean."
