"""The co-clustering of a reference with these cells."""

from sclapa_cli.report import cocluster_plots
from sclapa_cli.report.blocks import (
    Block,
    Columns,
    Section,
    SideBySide,
    Text,
    counted,
    frame_table,
    listed,
    picture,
    whole,
)
from sclapa_cli.report.results import Results


def section(results: Results) -> Section | None:
    summary = results.summaries.get("cocluster")
    if not summary:
        return None
    pictures, matches = results.coclusters()
    sizes = summary["cluster_sizes"]
    finding = _finding(sizes, list(matches["cluster"]))
    page = Section("Co-clustering", [Text(finding), *map(Text, summary["notes"])], [finding])
    if results.cells is None:
        page.headlines = {
            f"{side.capitalize()} cells": whole(sum(sizes[side].values())) for side in sizes
        }
        page.headlines["Target clusters"] = whole(len(sizes["target"]))
    page.blocks.append(
        picture(
            cocluster_plots.heatmaps(pictures),
            "Cell clusters by feature clusters.",
            "A row pools a few cells of one cluster, and a column is a feature. Clusters that "
            "match show the same pattern in the source (the reference) and in the target."
            + " Unlinked features are the target's own."
            * ("unlinked" in pictures.heatmaps),
            grainy=True,
        )
    )
    beside: list[Block] = []
    if len(matches):
        columns: Columns = {
            "cluster": ("Cluster", str),
            "source_cells": ("Source cells", whole),
            "target_cells": ("Target cells", whole),
            "divergence": ("Divergence", "{:.3f}".format),
        }
        caption = "The lower the divergence, the more alike the two sides are."
        beside.append(frame_table("Matched clusters.", caption, matches, columns))
    caption = "The information lost by clustering, which falls and should level off."
    beside.append(picture(cocluster_plots.convergence(pictures), "Convergence.", caption))
    page.blocks.append(SideBySide(beside))
    return page


def _finding(sizes: dict[str, dict[str, int]], matched: list[str]) -> str:
    text = (
        f"Co-clustering divides the target cells into {counted(len(sizes['target']), 'cluster')}."
    )
    if "source" not in sizes:
        return text
    unmatched = [name for name in sizes["target"] if name not in matched]
    if not unmatched:
        return f"{text} Each has a match in the source."
    if not matched:
        return f"{text} None has a match in the source."
    return f"{text} All but {listed(unmatched)} have a match in the source."
