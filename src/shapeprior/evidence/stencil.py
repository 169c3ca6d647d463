"""A voxel's surroundings as a row of numbers, read from the scan itself through a linear map."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from shapeprior.compiled import kernel
from shapeprior.evidence.pyramid import Pyramid
from shapeprior.geometry.frame import Frame
from shapeprior.storable import storable


@storable("stencil")
@dataclass(frozen=True, eq=False)
class Stencil:
    """Points at model-frame `offsets`, each read from one of a pyramid's `levels`.

    The first `interpolated` points are read linearly; on smoother levels the nearest voxel will do.
    """

    offsets: np.ndarray
    levels: np.ndarray
    interpolated: int

    @classmethod
    def of(
        cls, frame: Frame, steps: np.ndarray, neighbour_levels: tuple[int, ...], interpolated: int
    ) -> Stencil:
        """3 × 3 (× 3) points at each level's step; with thick slices, some levels on each neighbour too."""
        flat = frame.ndim - frame.sliced
        cube = np.zeros((3**flat, frame.ndim))
        cube[:, :flat] = list(itertools.product([0, -1, 1], repeat=flat))
        parts = [(cube[min(level, 1) :] * step, level) for level, step in enumerate(steps)]
        if frame.sliced:
            across = np.array([0, 0, max(frame.spacing[-1], steps[0])])
            # Neighbours come last, where no point is interpolated.
            chosen = sorted({min(level, len(steps) - 1) for level in neighbour_levels})
            parts += [(cube * steps[level] + side * across, level) for level in chosen for side in (-1, 1)]
        return cls(
            np.concatenate([offsets for offsets, _ in parts]),
            np.concatenate([np.full(len(offsets), level) for offsets, level in parts]),
            sum(len(offsets) for offsets, _ in parts[:interpolated]),
        )

    def __len__(self) -> int:
        return len(self.levels)

    def read(self, pyramid: Pyramid, voxels: np.ndarray, offsets: np.ndarray, rows: np.ndarray) -> None:
        """Fill the first channels × points columns of `rows`, one row for each of the voxel indices.

        The voxels fall into equal groups, each with its own world `offsets` (groups, points, ndim).
        """
        grid, lead = pyramid.grid, 3 - pyramid.grid.ndim
        steps = np.zeros((*offsets.shape[:2], 3), np.float32)
        steps[..., lead:] = offsets @ np.linalg.inv(grid.axes.T)
        if pyramid.slice_axis is not None:
            # Never between thick slices, and a neighbour is never the slice itself.
            across = steps[..., pyramid.slice_axis]
            across[:] = np.copysign(np.maximum(np.abs(across).round(), 1), across) * (
                self.offsets[:, -1] != 0
            )
        centres = np.zeros((len(voxels), 3), np.int32)
        centres[:, lead:] = voxels
        shape = np.array((1,) * lead + grid.shape, np.int32)
        _read(
            pyramid.planes,
            pyramid.channels,
            shape,
            centres,
            steps,
            self.levels,
            self.interpolated,
            pyramid.dark_outside,
            rows,
        )


@kernel
def _read(
    planes: np.ndarray,
    channels: int,
    shape: np.ndarray,
    centres: np.ndarray,
    steps: np.ndarray,
    levels: np.ndarray,
    fine: int,
    dark_outside: bool,
    rows: np.ndarray,
) -> None:
    groups, points = steps.shape[0], steps.shape[1]
    taps = np.empty((4, 7 * fine + points), np.int32)
    weights = np.empty(taps.shape[1], np.float32)
    places = np.empty(taps.shape[1], np.uint32)
    flat, size = planes.reshape(-1), -(-len(centres) // groups)
    for group in range(groups):
        corners = _lay_taps(steps[group], levels, fine, channels * planes.shape[1], taps, weights)
        count = points + (corners - 1) * fine
        for n in range(group * size, min((group + 1) * size, len(centres))):
            _find(taps, count, centres, n, shape, dark_outside, places)
            for channel in range(channels):
                start, first = np.uint64(channel * planes.shape[1]), np.uint64(channel * points)
                for tap in range(points):
                    rows[n, first + np.uint64(tap)] = flat[start + places[tap]] * weights[tap]
                for corner in range(corners - 1):
                    base = np.uint64(points + corner * fine)
                    for point in range(np.uint64(fine)):
                        rows[n, first + point] += flat[start + places[base + point]] * weights[base + point]


@kernel
def _lay_taps(
    steps: np.ndarray, levels: np.ndarray, fine: int, level_size: int, taps: np.ndarray, weights: np.ndarray
) -> int:
    """One tap for every point, then further corners for the first `fine`. Returns how many corners."""
    points = len(levels)
    for point in range(points):
        for axis in range(3):
            taps[axis, point] = np.floor(steps[point, axis] + np.float32(0.0 if point < fine else 0.5))
        taps[3, point], weights[point] = levels[point] * level_size, 1
    corners = 1
    for axis in range(3):
        between = False
        for point in range(fine):
            between |= steps[point, axis] != taps[axis, point]
        if between:
            for corner in range(corners):
                for point in range(fine):
                    near = point if corner == 0 else points + (corner - 1) * fine + point
                    far = points + (corners + corner - 1) * fine + point
                    for row in range(4):
                        taps[row, far] = taps[row, near] + (row == axis)
                    weights[far] = weights[near] * (steps[point, axis] - taps[axis, point])
                    weights[near] -= weights[far]
            corners *= 2
    return corners


@kernel
def _find(
    taps: np.ndarray,
    count: int,
    centres: np.ndarray,
    n: int,
    shape: np.ndarray,
    dark: bool,
    places: np.ndarray,
) -> None:
    """Where each tap of voxel n lies in the pyramid. The casts keep the loop in 32-bit vectors."""
    i32 = np.int32
    zero, total = i32(0), i32(shape[0] * shape[1] * shape[2])
    last_x, last_y, last_z = i32(shape[0] - 1), i32(shape[1] - 1), i32(shape[2] - 1)
    at_x, at_y, at_z, rows, columns = centres[n, 0], centres[n, 1], centres[n, 2], shape[1], shape[2]
    for tap in range(count):
        x, y, z = i32(at_x + taps[0, tap]), i32(at_y + taps[1, tap]), i32(at_z + taps[2, tap])
        i, j, k = min(max(x, zero), last_x), min(max(y, zero), last_y), min(max(z, zero), last_z)
        inside = i32(i32(i32(i * rows) + j) * columns) + k
        outside = dark & ((i != x) | (j != y) | (k != z))
        places[tap] = i32(taps[3, tap] + (total if outside else i32(inside)))
