"""Shapes as the page's viewer and the plots draw them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shapeprior.shapes.specimens import Specimens, warp_through

_GRID_LINES = 17
_MOST_GRID_LANDMARKS = 300


def viewing_axes(mean: np.ndarray) -> np.ndarray:
    """Columns across, up and towards the viewer: as given in 2D, and showing the widest side in 3D."""
    if mean.shape[1] == 2:
        return np.eye(2)
    axes = np.linalg.eigh(mean.T @ mean)[1][:, ::-1]
    return axes * [1, 1, np.linalg.det(axes)]


def viewer(specimens: Specimens, mean: np.ndarray, changes: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """What shapes.js draws. A change has a `name`, a `tangent` at the mean, and may have `marked` points.

    Plain 2D landmarks get a grid, bent by the thin-plate spline.
    """
    points, bent = mean, specimens.ndim == 2 and specimens.cells is None and len(mean) <= _MOST_GRID_LANDMARKS
    if bent:
        margin = 0.08 * np.ptp(mean, axis=0).max()
        x, y = np.linspace(mean.min(axis=0) - margin, mean.max(axis=0) + margin, _GRID_LINES).T
        points = np.vstack([mean, np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)])
    # Contours come from pictures, whose y points down.
    axes = viewing_axes(mean) * ([1, -1] if specimens.ndim == 2 and specimens.cells is not None else 1)
    size = np.linalg.norm(points, axis=1).max()

    def packed(vectors: np.ndarray) -> list[int]:
        return (
            np.rint(np.pad(vectors @ axes, ((0, 0), (0, 3 - len(axes)))) / size * 1e4)
            .astype(int)
            .ravel()
            .tolist()
        )

    drawn = []
    for change in changes:
        tangent = change["tangent"]
        moves = warp_through(mean, mean + tangent, points) - points if bent else tangent
        marked = np.flatnonzero(change.get("marked", ())).tolist()
        drawn.append(
            {
                "name": change["name"],
                "moves": packed(moves),
                "angle": np.linalg.norm(tangent),
                "marked": marked,
            }
        )
    return {
        "points": packed(points),
        "landmarks": list(specimens.landmarks) if len(mean) <= 40 and specimens.cells is None else [],
        "count": len(mean),
        "solid": specimens.ndim == 3,
        "cells": [] if specimens.cells is None else specimens.cells.tolist(),
        "grid": _GRID_LINES if bent else 0,
        "changes": drawn,
    }


def group_names(specimens: Specimens, groups: Sequence[str] | None = None) -> Sequence[str]:
    """What to colour specimens by: the given groups, a column `group`, or any short column of text."""
    if groups is not None:
        return groups
    for column in sorted(specimens.traits, key=lambda column: column != "group"):
        values = specimens.traits[column]
        if len(set(values)) <= 10 and (column == "group" or all(isinstance(value, str) for value in values)):
            return [value if isinstance(value, str) else f"{value:g}" for value in values]
    return [""] * len(specimens)
