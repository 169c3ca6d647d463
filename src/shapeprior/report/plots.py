"""Matplotlib figures for notebooks and scripts."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from shapeprior.geometry.boundary import contour_lines
from shapeprior.report.labels import colour
from shapeprior.report.modes import mode_outlines, model_views
from shapeprior.report.planes import Plane
from shapeprior.segmenter.segmenter import Segmenter

_SIDE_PLACES = ((0.04, 0.5), (0.96, 0.5), (0.5, 0.95), (0.5, 0.05))


def plot_planes(planes: Sequence[Plane], names: Mapping[int, str], title: str) -> Figure:
    """Each label's outline on the scan."""
    figure, panels = _panels(1, len(planes), 4.0, names)
    figure.suptitle(title, parse_math=False)
    for axes, plane in zip(panels[0], planes, strict=True):
        axes.imshow(plane.grey, cmap="gray", vmin=0, vmax=255, extent=(0, plane.size[0], plane.size[1], 0))
        step = np.divide(plane.size[::-1], plane.grey.shape)
        for index, value in enumerate(names):
            for line in contour_lines(plane.labels[0] == value):
                axes.plot(*((line + 0.5) * step).T[::-1], color=colour(index), linewidth=1.3)
        _mark_sides(axes, plane.sides, "white")
    return figure


def plot_modes(segmenter: Segmenter, names: Mapping[int, str], count: int) -> Figure:
    """A row for each of the first modes: the mean shape, with two standard deviations to either side."""
    shape, views = segmenter.shape, model_views(segmenter.frame)
    modes = range(min(count, shape.mode_count))
    figure, panels = _panels(max(len(modes), 1), len(views), 3.0, names)
    figure.suptitle("Mean shape" + (", −2 SD (dotted), +2 SD (dashed)" if modes else ""))
    for mode, row in enumerate(panels):
        styles = {0.0: "-", -2.0: ":", 2.0: "--"} if modes else {0.0: "-"}
        for style, by_view in zip(styles.values(), mode_outlines(shape, mode, list(styles)), strict=True):
            for axes, outlines in zip(row, by_view, strict=True):
                for index, lines in enumerate(outlines):
                    for line in lines:
                        axes.plot(*line.T, style, color=colour(index), linewidth=1.3)
        for axes, view in zip(row, views, strict=True):
            width, height = (shape.grid.spacing * shape.grid.shape)[[view.across, view.down]]
            axes.set(xlim=(0, width), ylim=(height, 0), aspect="equal")
            _mark_sides(axes, view.sides, "grey")
        row[0].set_ylabel(f"mode {mode + 1}" if modes else "")
    return figure


def _panels(rows: int, columns: int, size: float, names: Mapping[int, str]) -> tuple[Figure, np.ndarray]:
    inches = max(size * columns, 4.5), size * rows + 0.7
    figure, panels = pyplot.subplots(rows, columns, figsize=inches, squeeze=False, layout="constrained")
    for axes in panels.flat:
        axes.set(xticks=[], yticks=[])
    patches = [Patch(color=colour(index)) for index in range(len(names))]
    legend = figure.legend(patches, names.values(), loc="outside lower center", ncols=5, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure, panels


def _mark_sides(axes: Axes, sides: str, ink: str) -> None:
    for side, place in zip(sides, _SIDE_PLACES, strict=False):
        axes.text(*place, side, transform=axes.transAxes, color=ink, ha="center", va="center")
