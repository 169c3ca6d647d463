"""One storage order for a physical scan, however its file stored it."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from shapeprior.geometry.grid import Box, Grid
from shapeprior.geometry.image import Image, LabelMap

Voxels = TypeVar("Voxels", Image, LabelMap)


@dataclass(frozen=True)
class Reorientation:
    """A permutation of the grid's axes, then flips. Arrays are views; leading axes are left alone."""

    order: tuple[int, ...]
    flips: Box

    @classmethod
    def to_world_axes(cls, grid: Grid) -> Reorientation:
        """The one that brings the grid's axes closest to the world's."""
        direction, world = grid.direction, np.arange(grid.ndim)
        order = max(
            itertools.permutations(range(grid.ndim)), key=lambda order: np.abs(direction[world, order]).sum()
        )
        return cls(
            order, tuple(slice(None, None, 1 if along >= 0 else -1) for along in direction[world, order])
        )

    def grid(self, grid: Grid) -> Grid:
        return grid.transposed(self.order).cropped(self.flips)

    def apply(self, array: np.ndarray) -> np.ndarray:
        lead = array.ndim - len(self.order)
        return array.transpose(*range(lead), *np.add(self.order, lead))[(slice(None),) * lead + self.flips]

    def undo(self, array: np.ndarray) -> np.ndarray:
        lead = array.ndim - len(self.order)
        return array[(slice(None),) * lead + self.flips].transpose(
            *range(lead), *(np.argsort(self.order) + lead)
        )

    def undo_box(self, box: Box, shape: tuple[int, ...]) -> Box:
        """Where a box of the reoriented grid, which has this shape, lies in the original one."""
        unflipped = [
            part if flip.step == 1 else slice(size - part.stop, size - part.start)
            for part, flip, size in zip(box, self.flips, shape, strict=True)
        ]
        return tuple(unflipped[axis] for axis in np.argsort(self.order))


def canonical(data: Voxels) -> tuple[Voxels, Reorientation]:
    """The same physical data with axes closest to LPS, and the reorientation that did it."""
    turn = Reorientation.to_world_axes(data.grid)
    changes: dict[str, Any] = {"grid": turn.grid(data.grid), "voxels": turn.apply(data.voxels)}
    if isinstance(data, LabelMap) and data.known is not None:
        changes["known"] = turn.apply(np.broadcast_to(data.known, data.grid.shape))
    return replace(data, **changes), turn
