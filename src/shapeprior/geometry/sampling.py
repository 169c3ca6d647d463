"""Reading arrays between their voxels, and on coarser grids."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapeprior.compiled import kernel
from shapeprior.geometry.grid import Box, Grid
from shapeprior.storable import storable


@storable("field")
@dataclass(frozen=True, eq=False)
class Field:
    """Vectors on a grid, (*grid.shape, components), read linearly. Edge values continue outward."""

    grid: Grid
    values: np.ndarray

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", np.require(self.values, np.float32, "CW"))

    def at(self, points: np.ndarray) -> np.ndarray:
        """The (points, components) values at world points."""
        return _interpolate(self._rows, self._shape, self._to_index, np.ascontiguousarray(points, float))

    def slope(self, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The (points, ndim) gradient of the sum of the components, each point having its own weights."""
        points, weights = np.ascontiguousarray(points, float), np.ascontiguousarray(weights, np.float32)
        return _slope(self._rows, self._shape, self._to_index, points, weights)

    @cached_property
    def _rows(self) -> np.ndarray:
        return self.values.reshape(-1, self.values.shape[-1])

    @cached_property
    def _shape(self) -> np.ndarray:
        return np.array((*self.grid.shape, 1)[:3])

    @cached_property
    def _to_index(self) -> np.ndarray:
        """World to index as 3 × (ndim + 1): a 2D field is a volume of one slice."""
        matrix = np.zeros((3, self.grid.ndim + 1))
        matrix[: self.grid.ndim] = np.linalg.inv(self.grid.affine)[:-1]
        return matrix


@kernel
def _cell(shape: np.ndarray, to_index: np.ndarray, points: np.ndarray, n: int, axis: int) -> tuple:
    """Along one axis: the voxel below point n, the step to the next (0 outside), and the way there."""
    position = to_index[axis, points.shape[1]]
    for j in range(points.shape[1]):
        position += to_index[axis, j] * points[n, j]
    if not position > 0:
        return 0, 0, np.float32(0)
    if position >= shape[axis] - 1:
        return shape[axis] - 1, 0, np.float32(0)
    below = int(position)
    return below, 1, np.float32(position - below)


@kernel
def _interpolate(rows: np.ndarray, shape: np.ndarray, to_index: np.ndarray, points: np.ndarray) -> np.ndarray:
    result = np.empty((len(points), rows.shape[1]), np.float32)
    for n in range(len(points)):
        x, dx, u = _cell(shape, to_index, points, n, 0)
        y, dy, v = _cell(shape, to_index, points, n, 1)
        z, dz, w = _cell(shape, to_index, points, n, 2)
        a = np.uint64((x * shape[1] + y) * shape[2] + z)
        b, up = a + np.uint64(dy * shape[2]), np.uint64(dz)
        c, d = a + np.uint64(dx * shape[1] * shape[2]), b + np.uint64(dx * shape[1] * shape[2])
        for k in range(rows.shape[1]):
            at_a = rows[a, k] + w * (rows[a + up, k] - rows[a, k])
            at_b = rows[b, k] + w * (rows[b + up, k] - rows[b, k])
            at_c = rows[c, k] + w * (rows[c + up, k] - rows[c, k])
            at_d = rows[d, k] + w * (rows[d + up, k] - rows[d, k])
            near, far = at_a + v * (at_b - at_a), at_c + v * (at_d - at_c)
            result[n, k] = near + u * (far - near)
    return result


@kernel
def _slope(
    rows: np.ndarray, shape: np.ndarray, to_index: np.ndarray, points: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    result = np.zeros(points.shape)
    for n in range(len(points)):
        x, dx, u = _cell(shape, to_index, points, n, 0)
        y, dy, v = _cell(shape, to_index, points, n, 1)
        z, dz, w = _cell(shape, to_index, points, n, 2)
        along_x = along_y = along_z = 0.0
        for corner in range(8 if shape[2] > 1 else 4):
            i, j, k = corner & 1, corner >> 1 & 1, corner >> 2
            row = np.uint64(((x + i * dx) * shape[1] + y + j * dy) * shape[2] + z + k * dz)
            value = np.float32(0)
            for component in range(rows.shape[1]):
                value += rows[row, component] * weights[n, component]
            wx, wy, wz = u if i else 1 - u, v if j else 1 - v, w if k else 1 - w
            along_x += value * (2 * i - 1) * wy * wz
            along_y += value * (2 * j - 1) * wx * wz
            along_z += value * (2 * k - 1) * wx * wy
        for j in range(points.shape[1]):
            result[n, j] = (
                along_x * dx * to_index[0, j] + along_y * dy * to_index[1, j] + along_z * dz * to_index[2, j]
            )
    return result


def box_around(grid: Grid, points: np.ndarray, margin: float | np.ndarray = 0.0) -> Box:
    """The voxels around these world points, `margin` voxels further; at least the nearest one."""
    indices, shape = grid.to_index(points), np.array(grid.shape)
    low = np.clip(np.floor(indices.min(0) - margin), 0, shape - 1).astype(int)
    high = np.clip(np.ceil(indices.max(0) + margin) + 1, low + 1, shape).astype(int)
    return tuple(map(slice, low.tolist(), high.tolist()))


def bounding_box(mask: np.ndarray) -> Box:
    """The smallest box that holds a mask, which must not be empty."""
    axes = range(mask.ndim)
    filled = [np.flatnonzero(mask.any(tuple(other for other in axes if other != axis))) for axis in axes]
    return tuple(slice(int(indices[0]), int(indices[-1]) + 1) for indices in filled)


def reduced_grid(grid: Grid, factors: Sequence[int] | np.ndarray) -> Grid:
    """The grid of `block_mean`."""
    blocks = np.diag([*factors, 1.0])
    blocks[:-1, -1] = (np.array(factors) - 1) / 2
    return Grid(tuple(-(-np.array(grid.shape) // factors)), grid.affine @ blocks, grid.calibrated)


def block_mean(array: np.ndarray, factors: Sequence[int] | np.ndarray) -> np.ndarray:
    """Average blocks of voxels as float32; blocks at the far edges may be partial."""
    # Long strides first: these sums run over whole rows, and shrink what the slow last one sees.
    for axis in np.argsort(np.abs(array.strides))[::-1]:
        if (factor := factors[axis]) > 1:
            rows = np.moveaxis(array, axis, 0)
            total = rows[::factor].astype(np.float32)
            for start in range(1, factor):
                total[: len(rows[start::factor])] += rows[start::factor]
            total[:-1] /= factor
            total[-1] /= len(rows) - (len(total) - 1) * factor
            array = np.moveaxis(total, 0, axis)
    return np.ascontiguousarray(array, np.float32)


def resampled(values: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """Read (components, *source.shape) values linearly on a grid with the same axes."""
    first, last = source.to_index(target.corners()[[0, -1]])
    for axis in reversed(range(source.ndim)):
        size = source.shape[axis]
        positions = np.linspace(first[axis], last[axis], target.shape[axis]).round(6).clip(0, size - 1)
        below = positions.astype(int)
        fraction = (positions - below).astype(np.float32).reshape(-1, *[1] * (source.ndim - 1 - axis))
        result = values.take(below, 1 + axis)
        if fraction.any():
            result += fraction * (values.take(np.minimum(below + 1, size - 1), 1 + axis) - result)
        values = result
    return values
