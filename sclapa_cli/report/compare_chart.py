"""The chart of `compare`: a panel for each index, a row for each recipe, a mark for each layer."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sclapa_cli.report.style import FAINT, INK, PALETTE, house_style

PANELS = {
    "ari": "ARI\nhigher is better",
    "nmi": "NMI\nhigher is better",
    "jaccard": "Jaccard\nhigher is better",
    "dunn": "Dunn\nhigher is better",
    "connectivity": "Connectivity\nlower is better",
}
# Name, colour and marker: the shapes tell the layers apart in grey too.
LAYERS = {
    "genes": ("Genes", PALETTE[0], "o"),
    "sites": ("Poly(A) sites", PALETTE[1], "s"),
    "pdui": ("PDUI", PALETTE[2], "^"),
    "fused": ("Genes and sites fused", INK, "D"),
}
ROW_INCHES = 0.27
DODGE = 0.17  # of a row, between layers, so that equal scores do not hide one another


def compare_chart(scores: pd.DataFrame, title: str) -> Figure:
    """`scores` has layer, metric, method and the indices, in the order to draw them."""
    panels = [index for index in PANELS if index in scores]
    recipes = pd.MultiIndex.from_frame(scores[["metric", "method"]].drop_duplicates())
    size = (max(7, 2 + 2.2 * len(panels)), 1.7 + ROW_INCHES * len(recipes))
    with house_style():
        figure = Figure(figsize=size, layout="constrained")
        grid = figure.subplots(1, len(panels), sharey=True)
        for axes, index in zip(grid, panels, strict=True):
            _draw_panel(axes, scores, recipes, index)
        _name_rows(grid[0], recipes)
        figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
        figure.suptitle(title)
    return figure


def _draw_panel(axes: Axes, scores: pd.DataFrame, recipes: pd.MultiIndex, index: str) -> None:
    shown = [layer for layer in LAYERS if (scores["layer"] == layer).any()]
    for place, layer in enumerate(shown):
        name, colour, marker = LAYERS[layer]
        values = scores[scores["layer"] == layer].set_index(["metric", "method"])[index]
        rows = np.arange(len(recipes)) + DODGE * (place - (len(shown) - 1) / 2)
        axes.scatter(values.reindex(recipes), rows, 16, colour, marker=marker, label=name, lw=0)
    for row in range(0, len(recipes), 2):
        axes.axhspan(row - 0.5, row + 0.5, color=FAINT, alpha=0.35, lw=0, zorder=0)
    metrics = recipes.get_level_values("metric")
    for last in np.flatnonzero(metrics[1:] != metrics[:-1]):
        axes.axhline(last + 0.5, color=INK, lw=0.5)
    axes.set_title(PANELS[index])
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=4)


def _name_rows(axes: Axes, recipes: pd.MultiIndex) -> None:
    axes.set_yticks(range(len(recipes)), list(recipes.get_level_values("method")))
    axes.set_ylim(len(recipes) - 0.5, -0.5)
    middles = pd.Series(range(len(recipes)), recipes).groupby("metric", sort=False).mean()
    outer = axes.secondary_yaxis("left")
    outer.set_yticks(middles.to_numpy(), list(middles.index), fontweight="bold")
    outer.tick_params(length=0, pad=68)
