"""A shape model's mean and modes, as outlines in each plane."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from skimage.measure import find_contours

from shapeprior.evaluation.measurements import slice_counts
from shapeprior.geometry.frame import Frame
from shapeprior.report.planes import VIEWS, View
from shapeprior.shapes.model import ShapeModel


def model_views(frame: Frame) -> list[View]:
    """A model of thick slices has axes that follow the slices, so only axial ones keep their sides."""
    if frame.normal is None or frame.normal[2] > 0.9:
        return VIEWS[frame.ndim]
    return [replace(view, sides="") for view in VIEWS[frame.ndim]]


def mode_outlines(
    shape: ShapeModel, mode: int, amounts: Sequence[float]
) -> list[list[list[list[np.ndarray]]]]:
    """Lines by amount in standard deviations, view and label, where the mean shape is widest.

    Each line is (points, 2): lengths across and down from the corner of the model's grid.
    """
    grid = shape.grid
    through = [int(counts.argmax()) for counts in slice_counts(shape.mean().values.min(-1) < 0)]
    points, everything = grid.points().reshape(*grid.shape, -1), (slice(None),) * grid.ndim
    outlines: list[list[list[list[np.ndarray]]]] = [[] for _ in amounts]
    for view in VIEWS[grid.ndim]:
        plane, step = view.cut(points, everything, through), grid.spacing[[view.across, view.down]]
        for by_view, amount in zip(outlines, amounts, strict=True):
            coefficients = amount * (np.arange(shape.mode_count) == mode)
            distances, _ = shape.distances(coefficients, plane.reshape(-1, grid.ndim))
            maps = distances.T.reshape(-1, *plane.shape[:2])
            by_view.append([[line[:, ::-1] * step for line in find_contours(one, 0.0)] for one in maps])
    return outlines
