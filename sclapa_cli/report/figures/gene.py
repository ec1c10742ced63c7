"""One gene: a row for each group of cells, with coverage, site shares and violins."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from sclapa_cli.report.figures.canvas import PAGE_WIDTH, add_axes, text_width
from sclapa_cli.report.gene_view import SITE_LETTERS, GeneView
from sclapa_cli.report.style import FAINT, INK, MUTED, shortened

SITE_SHADES = ("#c9d6e3", "#8aa4bf", "#4d6f94", "#1d3557")  # light at the 5′ end, dark at the 3′
OTHER_SITES = "#efe9dd"
ABOVE, BELOW, BETWEEN = 0.8, 0.5, 0.25  # inches
VIOLIN_BINS = 40
FEWEST_MOLECULES = 10  # with fewer, a group's shares are noise and are not drawn


def gene_figure(view: GeneView, colours: Mapping[str, str]) -> Figure:
    names = list(view.groups.categories)
    shades = [colours[name] for name in names]
    height = len(names) * float(np.clip(2.4 / len(names), 0.26, 0.55))
    levels = {} if view.gene_level is None else {"Gene": view.gene_level}
    if len(view.sites) > 1 or not levels:
        levels |= {f"Site {SITE_LETTERS[i]}": x for i, x in enumerate(view.site_levels.T)}
    left = text_width(names) + 0.4
    violins = len(levels) * (0.55 if view.coverage else 0.95) + 1.2 * (len(levels) == 1)
    shares = (1.5 if view.coverage else 3) + 0.45 if len(view.sites) > 1 else 0
    coverage = PAGE_WIDTH - left - violins - shares - 2 * BETWEEN if view.coverage else 0
    widths = [width for width in (coverage, shares, violins) if width]
    across = left + sum(widths) + BETWEEN * (len(widths) - 1) + 0.1
    figure = Figure(figsize=(across, BELOW + height + ABOVE))
    title = ", ".join(filter(None, [shortened(view.name), view.place]))
    figure.text(
        0.05 / across, 1 - 0.05 / figure.get_figheight(), title, va="top", weight="bold", size=11
    )

    panels = []
    for width in widths:
        axes = add_axes(figure, left, BELOW, width, height)
        axes.set(ylim=(len(names) - 0.5, -0.5), yticks=[])
        axes.spines["left"].set_visible(False)
        axes.tick_params("x", labelsize=8)
        panels.append(axes)
        left += width + BETWEEN
    panels[0].set_yticks(range(len(names)), map(shortened, names))
    panels[0].tick_params("y", length=0)
    panels[0].set_ylabel(view.grouping.replace("_", " ").capitalize(), size=8)
    if coverage:
        _draw_coverage(panels[0], view, shades)
    if shares:
        _draw_shares(panels[-2], view, shares)
    _draw_violins(panels[-1], levels, view.groups.codes, shades)
    return figure


def _site_shades(count: int) -> list[str]:
    return [SITE_SHADES[round(i)] for i in np.linspace(0, len(SITE_SHADES) - 1, count)]


def _letter_sites(axes: Axes, places: list[float], gap: float) -> None:
    """Lettered dots above a panel, moved apart where they would touch."""
    last = -np.inf
    for letter, place, shade in zip(SITE_LETTERS, places, _site_shades(len(places)), strict=False):
        last = max(place, last + gap)
        axes.annotate(
            letter,
            (last, 1),
            (0, 8),
            xycoords=("data", "axes fraction"),
            textcoords="offset points",
            annotation_clip=False,
            bbox={"boxstyle": "circle,pad=0.2", "color": shade, "linewidth": 0},
            ha="center",
            va="center",
            size=7,
            color=_ink_on(shade),
        )


def _ink_on(shade: str) -> str:
    return "white" if shade in SITE_SHADES[2:] else INK


def _draw_coverage(axes: Axes, view: GeneView, shades: list[str]) -> None:
    """Stretches side by side, with each group scaled to its own peak."""
    peaks = np.max([stretch.depth.max(axis=1) for stretch in view.coverage], axis=0)
    peaks = peaks.clip(min=FEWEST_MOLECULES / 2)
    gap = 0.04 * sum(stretch.stop - stretch.start for stretch in view.coverage)
    start, places = 0.0, []
    for stretch in view.coverage:
        x = start + np.linspace(0, stretch.stop - stretch.start, stretch.depth.shape[1])
        outlines = [
            np.column_stack([[x[0], *x, x[-1]], row + 0.42 - 0.84 * np.pad(depth / peak, 1)])
            for row, (depth, peak) in enumerate(zip(stretch.depth, peaks, strict=True))
        ]
        axes.add_collection(PolyCollection(outlines, color=shades, linewidths=0.5), autolim=False)
        inside = view.sites["along"][view.sites["along"].between(stretch.start, stretch.stop)]
        places += list(start + inside - stretch.start)
        start = x[-1] + gap
        if stretch is not view.coverage[-1]:
            axes.text(
                start - gap / 2, len(shades) - 0.5, "//", ha="center", va="center", color=MUTED
            )
    end = start - gap
    axes.vlines(places, -0.5, len(shades) - 0.5, INK, ":", linewidth=0.8)
    axes.set_xlim(0, end)
    apart = np.diff(places, append=np.inf) > 0.25 * end  # room for a coordinate's digits
    labels = [
        f"{abs(x):,.0f}" if free else "" for x, free in zip(view.sites["along"], apart, strict=True)
    ]
    axes.set_xticks(places, labels)
    if places[-1] > 0.92 * end:  # or it would run into the next panel
        axes.get_xticklabels()[-1].set_horizontalalignment("right")
    axes.set_xlabel(f"5′ → 3′, {end - gap * (len(view.coverage) - 1):,.0f} nt drawn", size=8)
    axes.set_title("Coverage", pad=18)
    _letter_sites(axes, places, 0.04 * end)


def _draw_shares(axes: Axes, view: GeneView, width: float) -> None:
    totals = view.molecules.sum(axis=1)
    shares = (
        view.molecules / totals.clip(min=1e-30)[:, None] * (totals >= FEWEST_MOLECULES)[:, None]
    )
    starts = shares.cumsum(axis=1) - shares
    shades = [*_site_shades(len(view.sites)), OTHER_SITES]
    for (row, site), share in np.ndenumerate(shares):
        if share * width > 0.45:
            middle, ink = starts[row, site] + share / 2, _ink_on(shades[site])
            axes.text(middle, row, f"{share:.0%}", ha="center", va="center", size=7, color=ink)
    boxes = [
        [(x, row - 0.33), (x + w, row - 0.33), (x + w, row + 0.33), (x, row + 0.33)]
        for row in range(len(totals))
        for x, w in zip(starts[row], shares[row], strict=True)
    ]
    axes.add_collection(PolyCollection(boxes, facecolors=shades, linewidths=0), autolim=False)
    for row, total in enumerate(totals):
        axes.text(1.03, row, f"{total:,.0f}", va="center", size=7, color=MUTED)
    axes.text(1.03, -0.5, "UMIs", va="bottom", size=7, color=MUTED)
    axes.set_xlim(0, width / (width - 0.45))
    axes.set_xticks([0, 0.5, 1], ["0", "50%", "100%"])
    axes.spines["bottom"].set_bounds(0, 1)
    middle = 0.5 / axes.get_xlim()[1]
    axes.set_xlabel("of the gene's molecules", size=8, x=middle)
    axes.set_title("Share of each site", pad=18, x=middle)
    _letter_sites(axes, list((np.arange(len(view.sites)) + 0.5) / len(view.sites)), 0)


def _draw_violins(
    axes: Axes, levels: Mapping[str, np.ndarray], codes: np.ndarray, shades: list[str]
) -> None:
    """A column of violins for each feature, all on one scale from 0."""
    top = max(max(np.quantile(level, 0.999), level.max() / 2) for level in levels.values()) or 1.0
    smoothing = np.exp(-0.5 * (np.arange(-5, 6) / 1.6) ** 2)
    outlines, means = [], []
    for column, (title, level) in enumerate(levels.items()):
        x = column + np.linspace(0, 0.88, VIOLIN_BINS)
        for row in range(len(shades)):
            values = (level[codes == row] / top).clip(0, 1)
            density = np.convolve(np.histogram(values, VIOLIN_BINS, (0, 1))[0], smoothing, "same")
            half = 0.42 * density / density.max()
            outlines.append(np.column_stack([[*x, *x[::-1]], row + np.append(half, -half[::-1])]))
            means.append((column + 0.88 * values.mean(), row))
        axes.annotate(
            title,
            (column + 0.44, -0.5),
            (0, 8),
            textcoords="offset points",
            ha="center",
            va="center",
            size=8,
        )
    axes.vlines(range(len(levels)), -0.5, len(shades) - 0.5, FAINT, linewidth=0.8, zorder=0)
    axes.add_collection(PolyCollection(outlines, facecolors=shades, linewidths=0), autolim=False)
    axes.plot(*np.transpose(means), "o", color="white", markeredgecolor=INK, markersize=3, mew=0.6)
    axes.set_xlim(-0.04, len(levels) - 0.1)
    axes.set_xticks([0, 0.88], ["0", f"{top:.1f}"])
    axes.set_xlabel("log(1 + normalised count)", size=8)
    axes.set_title("Level in each cell", pad=18)
