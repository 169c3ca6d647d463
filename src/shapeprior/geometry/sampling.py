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
        object.__setattr__(self, "values", np.require(self.values, np.float32, ["C", "W"]))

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
def _cells(shape: np.ndarray, to_index: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's row below it and, by axis, the step to the next row (0 outside) and the way there."""
    count, ndim = points.shape
    steps, fractions = np.zeros((4, count), np.uint32), np.zeros((3, count), np.float32)
    stride = 1
    for axis in range(ndim - 1, -1, -1):
        x, y, z, shift = (
            to_index[axis, 0],
            to_index[axis, 1],
            to_index[axis, ndim - 1] * (ndim - 2),
            to_index[axis, ndim],
        )
        last = shape[axis] - 1.0
        for n in range(count):
            position = x * points[n, 0] + y * points[n, 1] + z * points[n, ndim - 1] + shift
            within = (position > 0) & (position < last)
            position = position if position > 0 else 0.0
            position = position if position < last else last
            below = np.uint32(position)
            steps[3, n] += below * stride
            steps[axis, n], fractions[axis, n] = stride * within, position - below
        stride *= shape[axis]
    return steps, fractions


@kernel
def _interpolate(rows: np.ndarray, shape: np.ndarray, to_index: np.ndarray, points: np.ndarray) -> np.ndarray:
    steps, fractions = _cells(shape, to_index, points)
    result, one = np.zeros((len(points), rows.shape[1]), np.float32), np.float32(1)
    for n in range(len(points)):
        u, v, w = fractions[0, n], fractions[1, n], fractions[2, n]
        a = np.uint64(steps[3, n])
        for _ in range(points.shape[1] - 1):
            b, c, d = a + steps[0, n], a + steps[1, n], a + steps[0, n] + steps[1, n]
            w = one - w
            wa, wb, wc, wd = w * (one - u) * (one - v), w * u * (one - v), w * (one - u) * v, w * u * v
            for k in range(np.uint64(rows.shape[1])):
                result[n, k] += wa * rows[a, k] + wb * rows[b, k] + wc * rows[c, k] + wd * rows[d, k]
            a += steps[2, n]
    return result


@kernel
def _slope(
    rows: np.ndarray, shape: np.ndarray, to_index: np.ndarray, points: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    steps, fractions = _cells(shape, to_index, points)
    result, ndim = np.zeros(points.shape), points.shape[1]
    for n in range(len(points)):
        pulled = False
        for k in range(np.uint64(rows.shape[1])):
            pulled |= weights[n, k] != 0
        if not pulled:
            continue
        u, v, w = fractions[0, n], fractions[1, n], fractions[2, n]
        a, along_x, along_y, along_z = np.uint64(steps[3, n]), 0.0, 0.0, 0.0
        for _ in range(ndim - 1):
            b, c, d = a + steps[0, n], a + steps[1, n], a + steps[0, n] + steps[1, n]
            at_a = at_b = at_c = at_d = np.float32(0)
            for k in range(np.uint64(rows.shape[1])):
                at_a += rows[a, k] * weights[n, k]
                at_b += rows[b, k] * weights[n, k]
                at_c += rows[c, k] * weights[n, k]
                at_d += rows[d, k] * weights[n, k]
            w = np.float32(1) - w
            near, far = at_a + u * (at_b - at_a), at_c + u * (at_d - at_c)
            along_x += w * ((1 - v) * (at_b - at_a) + v * (at_d - at_c))
            along_y += w * (far - near)
            along_z = near + v * (far - near) - along_z
            a += steps[2, n]
        for j in range(ndim):
            result[n, j] = along_x * to_index[0, j] + along_y * to_index[1, j] + along_z * to_index[2, j]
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
    """Read (components, *source.shape) values linearly on a grid with the same axes; may give a view."""
    first, last = source.to_index(target.corners()[[0, -1]])
    for axis in reversed(range(source.ndim)):
        size = source.shape[axis]
        positions = np.linspace(first[axis], last[axis], target.shape[axis]).round(6).clip(0, size - 1)
        start = int(positions[0])
        if np.array_equal(positions, np.arange(start, start + len(positions))):
            values = values[(slice(None),) * (1 + axis) + (slice(start, start + len(positions)),)]
        else:
            before, after = values.shape[: 1 + axis], values.shape[2 + axis :]
            rows = np.require(values, np.float32, ["C", "W"]).reshape(int(np.prod(before)), size, -1)
            values = _between_rows(rows, positions).reshape(*before, len(positions), *after)
    return values


@kernel
def _between_rows(rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
    result = np.empty((len(rows), len(positions), rows.shape[2]), np.float32)
    below = positions.astype(np.uint64)
    above, fractions = np.ceil(positions).astype(np.uint64), (positions - below).astype(np.float32)
    for i in range(len(rows)):
        for j in range(len(positions)):
            low, high, fraction = below[j], above[j], fractions[j]
            for k in range(rows.shape[2]):
                result[i, j, k] = rows[i, low, k] + fraction * (rows[i, high, k] - rows[i, low, k])
    return result
