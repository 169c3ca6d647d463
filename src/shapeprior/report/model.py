"""The page of a trained model."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
from markupsafe import Markup

from shapeprior.report import charts
from shapeprior.report.labels import colour, label_titles, legend
from shapeprior.report.modes import mode_outlines, model_views
from shapeprior.report.page import write_page
from shapeprior.report.previews import square
from shapeprior.segmenter.segmenter import Segmenter

_MOST_MODES = 6
_AMOUNTS = np.linspace(-3, 3, 13).tolist()
_STEPS = 1000


def write_model_page(path: Path, segmenter: Segmenter) -> None:
    shape, scores = segmenter.shape, segmenter.training_coefficients
    shown = range(min(shape.mode_count, _MOST_MODES))
    names = [f"case {number}" for number in range(1, len(scores) + 1)]
    plots = []
    for first in shown[::2]:
        second = first + 1 if first + 1 < shape.mode_count else 0
        if second != first:
            axes = (f"mode {mode + 1}, SD" for mode in (first, second))
            chart = charts.scatter(scores[:, first], scores[:, second], next(axes), next(axes), names)
            plots.append((f"Modes {first + 1} and {second + 1}", chart))
    write_page(
        path,
        "model.html",
        tiles={
            "scans": f"{segmenter.ndim}D",
            "training cases": segmenter.case_count,
            "labels": shape.label_count,
            "modes": shape.mode_count,
        },
        options=asdict(segmenter.options),
        legend=legend(label_titles(segmenter.label_values, segmenter.label_names)),
        mean=_drawings(segmenter, 0, [0.0])[0],
        amounts=_AMOUNTS,
        modes=[_drawings(segmenter, mode, _AMOUNTS) for mode in shown],
        plots=plots,
    )


def _drawings(segmenter: Segmenter, mode: int, amounts: list[float]) -> list[Markup]:
    """For each amount of the mode, the outlines in every view, all at one scale."""
    shape = segmenter.shape
    extent = shape.grid.spacing * (np.array(shape.grid.shape) - 1)
    drawings = []
    for by_view in mode_outlines(shape, mode, amounts):
        squares = []
        for view, by_label in zip(model_views(segmenter.frame), by_view, strict=True):
            margin = (extent.max() - extent[[view.across, view.down]]) / 2
            paths = "".join(
                f'<path stroke="{colour(index)}" d="{_path((line + margin) * _STEPS / extent.max())}"/>'
                for index, lines in enumerate(by_label)
                for line in lines
            )
            squares.append(square(paths, (1, 1), _STEPS, _STEPS, view.sides))
        drawings.append(Markup("".join(squares)))
    return drawings


def _path(points: np.ndarray) -> str:
    steps = np.diff(points.round().astype(int), axis=0, prepend=0)
    return "m" + " ".join(map(str, steps.ravel().tolist()))
