"""The dot plot of marker genes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from sclapa_cli.report.figures.canvas import PAGE_WIDTH, add_axes, text_width
from sclapa_cli.report.figures.cells import HEAT
from sclapa_cli.report.style import FAINT, MUTED, shortened

STEP = 0.27  # inches between dots
LARGEST_DOT = 170  # square points
KEY_WIDTH = 1.3
MOST_GENES = 36


def dot_plot(levels: pd.DataFrame, detected: pd.DataFrame, colours: Mapping[str, str]) -> Figure:
    """Both frames are clusters × genes: the mean level, and the share of cells that have any."""
    n_clusters, n_genes = levels.shape
    left, below = text_width(levels.index) + 0.4, text_width(levels.columns) + 0.25
    width, height = min(STEP * n_genes, PAGE_WIDTH - left - KEY_WIDTH), STEP * n_clusters
    top = max(below + height + 0.1, 1.5)
    figure = Figure(figsize=(left + width + KEY_WIDTH, top))
    axes = add_axes(figure, left, top - height - 0.1, width, height)
    rows, columns = np.indices(levels.shape).reshape(2, -1)
    relative = (levels / levels.max().clip(lower=1e-30)).to_numpy().ravel()
    edges: dict[str, Any] = {"edgecolors": MUTED, "linewidths": 0.3}
    sizes = LARGEST_DOT * detected.to_numpy().ravel()
    dots = axes.scatter(columns, rows, sizes, relative, cmap=HEAT, vmin=0, vmax=1, **edges)
    marks = [colours[name] for name in levels.index]
    axes.scatter(np.full(n_clusters, -0.9), range(n_clusters), 40, marks, marker="s", clip_on=False)
    axes.set(xlim=(-0.5, n_genes - 0.5), ylim=(n_clusters - 0.5, -0.5))
    axes.set_xticks(range(n_genes), map(shortened, levels.columns), rotation=90)
    axes.set_yticks(range(n_clusters), map(shortened, levels.index))
    axes.tick_params("y", length=0, pad=14)
    axes.spines[:].set(visible=True, color=FAINT)

    key = add_axes(figure, left + width + 0.25, top - 0.5, 0.9, 0.25)
    key.scatter(range(3), [0] * 3, LARGEST_DOT * np.array([0.1, 0.5, 1]), MUTED, linewidths=0)
    key.set(xlim=(-0.5, 2.5), yticks=[], frame_on=False)
    key.set_xticks(range(3), ["10%", "50%", "all"])
    scale = add_axes(figure, left + width + 0.25, top - 1.15, 0.9, 0.1)
    figure.colorbar(dots, scale, orientation="horizontal").set_ticks(
        [0.1, 0.9], labels=["low", "high"]
    )
    for part, title in ((key, "Cells"), (scale, "Mean level")):
        part.set_title(title, size=8, pad=3)
        part.tick_params(length=0, labelsize=8)
    return figure
