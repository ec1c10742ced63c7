"""Figures that tell whether to trust the reads and the sites."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator, PercentFormatter

from sclapa_cli.report.figures.canvas import PAGE_WIDTH, add_axes, add_key, half_width_plot
from sclapa_cli.report.style import FAINT, MUTED, sample_colours

BASES = {"A": "#2f9e44", "C": "#2b6cb0", "G": "#e8a013", "T": "#d64545"}  # as in genome browsers
MOST_IN_KEY = 8


def cell_curves(samples: Mapping[str, Any]) -> Figure:
    figure, axes = half_width_plot("Barcodes, from the largest", "Molecules in the barcode")
    colours = sample_colours(samples)
    for name, sample in samples.items():
        ranks, molecules = (np.array(sample["curve"][key]) for key in ("rank", "umis"))
        axes.plot(ranks, molecules, color=colours[name], linewidth=1.5)
        if len(ranks):
            last = np.interp(sample["cells"], ranks, molecules)
            axes.plot(sample["cells"], last, "o", color=colours[name], markeredgecolor="white")
    axes.set(xscale="log", yscale="log")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
        axis.set_minor_locator(NullLocator())
    _name_samples(axes, colours, "lower left")
    return figure


def read_distances(samples: Mapping[str, Any]) -> Figure:
    figure, axes = half_width_plot("From the read's start to its site (nt)", "Relative frequency")
    colours = sample_colours(samples)
    for name, learnt in samples.items():
        density = np.array(learnt["density"])
        axes.plot(learnt["offsets"], density / density.max(), color=colours[name], linewidth=1.5)
    axes.set(ylim=(0, 1.05), yticks=[0, 0.5, 1])
    axes.margins(x=0)
    _name_samples(axes, colours, "upper right")
    return figure


def _name_samples(axes: Axes, colours: dict[str, str], place: str) -> None:
    if 1 < len(colours) <= MOST_IN_KEY:
        add_key(axes, colours, loc=place)


def base_composition(offsets: list[int], panels: Mapping[str, Mapping[str, list]]) -> Figure:
    """One panel for each set of sites, from the share of each base at each offset."""
    width = PAGE_WIDTH / 2
    figure = Figure(figsize=(width * len(panels), 2.8))
    for i, (title, shares) in enumerate(panels.items()):
        axes = add_axes(figure, i * width + 0.7, 0.5, width - 1, 2)
        axes.axvline(0, color=MUTED, linewidth=0.7, linestyle=":")
        axes.axhline(0.25, color=FAINT, linewidth=0.7)
        for base, colour in BASES.items():
            axes.plot(offsets, np.array(shares[base], dtype=float), color=colour, linewidth=1.3)
        axes.set(title=title, xlabel="Position from the site (nt)", ylabel="Share of bases")
        axes.set(xlim=(offsets[0], offsets[-1]), ylim=(0, 1.02))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        add_key(axes, BASES, loc="upper left")
    return figure
