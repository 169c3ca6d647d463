"""Matplotlib figures of landmark analyses, for notebooks and scripts."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from shapeprior.report.labels import colour
from shapeprior.report.shapes_views import group_names, viewing_axes
from shapeprior.shapes import kendall_space as space
from shapeprior.shapes.specimens import Specimens


def plot_changes(
    specimens: Specimens,
    scores: Mapping[str, np.ndarray],
    mean: np.ndarray,
    changes: Mapping[str, np.ndarray],
    groups: Sequence[str] | None = None,
) -> Figure:
    """The specimens on two scores, and beside them the mean under each tangent of `changes`."""
    count = 1 + len(changes)
    with pyplot.rc_context({"text.parse_math": False}):
        figure, (panels,) = pyplot.subplots(
            1, count, figsize=(3.6 * count, 3.4), squeeze=False, layout="constrained"
        )
        (across, x), (up, y) = scores.items()
        members = np.array(group_names(specimens, groups))
        levels = np.unique(members)
        dots = [
            panels[0].scatter(x[members == g], y[members == g], 16, colour(n)) for n, g in enumerate(levels)
        ]
        panels[0].set(xlabel=across, ylabel=up)
        panels[0].locator_params(nbins=5)
        if len(levels) > 1:
            panels[0].legend(dots, levels, frameon=False)
        view = viewing_axes(mean)
        for axes, (title, tangent) in zip(panels[1:], changes.items(), strict=True):
            _draw_change(axes, mean @ view, space.exp(mean, tangent) @ view, specimens.cells)
            axes.set(title=title, aspect="equal", adjustable="datalim", xticks=[], yticks=[])
    return figure


def _draw_change(axes: Axes, before: np.ndarray, after: np.ndarray, cells: np.ndarray | None) -> None:
    lengths = np.linalg.norm(after - before, axis=1)
    if cells is None:
        axes.add_collection(LineCollection(list(np.stack([before, after], axis=1)[..., :2]), colors="grey"))
        axes.scatter(before[:, 0], before[:, 1], s=8, c="grey")
        axes.scatter(after[:, 0], after[:, 1], s=24, c=lengths, vmin=0, zorder=3)
    elif cells.shape[1] == 2:
        axes.add_collection(LineCollection(list(before[cells]), colors="lightgrey"))
        axes.add_collection(LineCollection(list(after[cells]), array=lengths[cells].mean(axis=1)))
        axes.invert_yaxis()
    else:
        cells = cells[np.argsort(after[cells, 2].sum(axis=1))]
        shades = lengths[cells].mean(axis=1)
        axes.add_collection(
            PolyCollection(list(after[cells, :2]), array=shades, edgecolors="#0003", linewidths=0.3)
        )
    axes.autoscale_view()


def plot_curves(rows: Sequence[Mapping[str, float]]) -> Figure:
    """Each column against the first."""
    across, *columns = rows[0]
    figure, panels = pyplot.subplots(1, len(columns), figsize=(3.6 * len(columns), 3.0), layout="constrained")
    for axes, column in zip(panels, columns, strict=True):
        axes.plot([row[across] for row in rows], [row[column] for row in rows], "o-")
        axes.set(xlabel=across, ylabel=column)
    return figure
