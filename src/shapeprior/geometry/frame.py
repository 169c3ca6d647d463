"""The model frame: its resolution, and how it may lie in a scan."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapeprior.geometry.grid import Grid
from shapeprior.geometry.pose import rotation_matrix
from shapeprior.storable import storable


@storable("frame")
@dataclass(frozen=True, eq=False)
class Frame:
    """The origin is the object's centroid, and lengths are those of an object of average size.

    `spacing` is the working voxel and `radius` the object's RMS distance from its centroid. With
    thick slices, `normal` is their usual direction in the world; the last model axis then stays
    normal to a scan's slices, and the object turns only about it. The object is looked for within
    `turn_range` radians of upright and `scale_range` of log scale. `open_sides` is (ndim, 2): the
    sides of the scan, in LPS order, through which the object always runs on, as a long muscle does.
    """

    spacing: np.ndarray
    radius: float
    open_sides: np.ndarray
    normal: np.ndarray | None = None
    turn_range: float = np.pi
    scale_range: float = 0.0

    @property
    def ndim(self) -> int:
        return len(self.spacing)

    @property
    def voxel(self) -> float:
        return float(self.spacing[0])

    @property
    def sliced(self) -> bool:
        return self.normal is not None

    @property
    def levels(self) -> int:
        """How many doublings, starting from one voxel, it takes to see the object's surroundings."""
        return int(
            np.clip(np.log2(self.radius / self.voxel) + 1.1, 3, 4 if self.free_turns.sum() == 3 else 6)
        )

    @property
    def reach(self) -> float:
        """How far from an outline its distances matter."""
        return max(0.6 * self.radius, 6 * self.voxel)

    @property
    def free_turns(self) -> np.ndarray:
        """Which components of a turn may vary."""
        return np.array([True] if self.ndim == 2 else [not self.sliced, not self.sliced, True])

    @cached_property
    def motion_units(self) -> np.ndarray:
        """For each component of a motion, what moves the outline by about a voxel; 0 if it is fixed."""
        return self.voxel * np.concatenate(
            [self.free_turns / self.radius, [1 / self.radius], np.ones(self.ndim)]
        )

    def slice_axis(self, grid: Grid) -> int | None:
        """The grid's axis along which slices are stacked, where the frame keeps slices apart."""
        if self.normal is None:
            return None
        if grid.spacing.max() > 1.5 * np.median(grid.spacing):
            return int(grid.spacing.argmax())
        return int(np.abs(self.normal @ grid.direction).argmax())

    def upright(self, grid: Grid) -> np.ndarray:
        """The rotation from the model frame to the world for an unturned object in this scan."""
        axis = self.slice_axis(grid)
        if axis is None or self.normal is None:
            return np.eye(self.ndim)
        normal = np.cross(*np.delete(grid.direction, axis, 1).T)
        normal *= np.copysign(1 / np.linalg.norm(normal), normal @ self.normal)
        return _shortest_turn(self.normal, normal) @ _shortest_turn(np.array([0.0, 0.0, 1.0]), self.normal)

    def reduction(self, grid: Grid, voxel: float) -> np.ndarray:
        """How many of the grid's voxels to join along each axis, to work at about this voxel size."""
        wanted = np.full(grid.ndim, voxel)
        if (axis := self.slice_axis(grid)) is not None:
            wanted[axis] = max(voxel, self.spacing[-1] / 2)
        return np.clip((wanted / grid.spacing + 0.35).astype(int), 1, grid.shape)


def _shortest_turn(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    axis = np.cross(start, end)
    sine = np.linalg.norm(axis)
    return rotation_matrix(axis / max(sine, 1e-12) * np.arctan2(sine, start @ end))
