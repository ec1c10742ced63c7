"""Figures laid out in inches. Matplotlib's automatic layouts would draw everything twice."""

from collections.abc import Iterable, Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sclapa_cli.report.style import shortened

PAGE_WIDTH = 10.1  # of the report's column
HALF_WIDTH = 4.85
CHARACTER = 0.08  # the width of a letter, generously
LINE = 0.19  # the height of a legend's entry


def add_axes(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    across, up = figure.get_size_inches()
    return figure.add_axes((left / across, bottom / up, width / across, height / up))


def half_width_plot(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(HALF_WIDTH, 2.9))
    axes = add_axes(figure, 0.75, 0.5, HALF_WIDTH - 0.95, 2.2)
    axes.set(xlabel=x_label, ylabel=y_label)
    return figure, axes


def text_width(names: Iterable[str]) -> float:
    return CHARACTER * max((len(shortened(name)) for name in names), default=0)


def add_key(owner: Figure | Axes, colours: Mapping[str, str], **placing: Any) -> None:
    """A legend of coloured dots."""
    dots = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours.values()]
    spacing: dict[str, Any] = {
        "handletextpad": 0.1,
        "columnspacing": 0.8,
        "labelspacing": 0.35,
        "borderpad": 0,
    }
    owner.legend(dots, list(map(shortened, colours)), **spacing | placing)
