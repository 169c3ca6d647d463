"""Where voxels lie in space."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapeprior.errors import InputError
from shapeprior.storable import storable

Box = tuple[slice, ...]


def transformed(points: np.ndarray, linear: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """linear · point + shift, for (..., ndim) points."""
    result = np.asarray(points, float) @ linear.T
    # NumPy is slow to broadcast over so short a last axis.
    for axis, amount in enumerate(shift):
        result[..., axis] += amount
    return result


def _spans_space(axes: np.ndarray) -> bool:
    return abs(np.linalg.det(axes)) > 1e-9 * np.abs(axes).sum(0).prod()


@storable("grid")
@dataclass(frozen=True, eq=False)
class Grid:
    """A 2D or 3D lattice of voxel centres. Arrays on it are indexed like the affine's columns.

    `affine` maps a voxel index to LPS millimetres. Where `calibrated` is false the file gave no
    spacing, and lengths are pixels.
    """

    shape: tuple[int, ...]
    affine: np.ndarray
    calibrated: bool = True

    def __post_init__(self) -> None:
        shape = tuple(int(size) for size in self.shape)
        affine = np.array(self.affine, dtype=float)
        if len(shape) not in (2, 3) or min(shape) < 1:
            raise InputError(f"its size is {shape}; give a 2D or 3D scan")
        if affine.shape != (len(shape) + 1,) * 2:
            raise InputError(f"a {len(shape)}D grid needs a square affine with {len(shape) + 1} rows")
        if not np.isfinite(affine).all() or not _spans_space(affine[:-1, :-1]):
            raise InputError("its spacing or orientation is zero or not a number; correct the header")
        affine.flags.writeable = False
        object.__setattr__(self, "shape", shape)
        object.__setattr__(self, "affine", affine)

    @classmethod
    def regular(
        cls,
        shape: Sequence[int],
        spacing: Sequence[float] | np.ndarray | float | None = None,
        origin: Sequence[float] | np.ndarray | float = 0.0,
    ) -> Grid:
        """A grid along the world's axes. Without a spacing, it is in pixels."""
        affine = np.eye(len(shape) + 1)
        affine[:-1, :-1] *= 1.0 if spacing is None else np.asarray(spacing, float)
        affine[:-1, -1] = origin
        return cls(tuple(shape), affine, calibrated=spacing is not None)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def axes(self) -> np.ndarray:
        """The world step of each index, as columns."""
        return self.affine[:-1, :-1]

    @property
    def origin(self) -> np.ndarray:
        return self.affine[:-1, -1]

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.axes, axis=0)

    @property
    def direction(self) -> np.ndarray:
        return self.axes / self.spacing

    @property
    def voxel_volume(self) -> float:
        """A voxel's volume, or a pixel's area."""
        return float(abs(np.linalg.det(self.axes)))

    @property
    def unit(self) -> str:
        return "mm" if self.calibrated else "px"

    def to_world(self, indices: np.ndarray) -> np.ndarray:
        return transformed(indices, self.axes, self.origin)

    def to_index(self, points: np.ndarray) -> np.ndarray:
        return transformed(points, self._inverse[:-1, :-1], self._inverse[:-1, -1])

    @cached_property
    def _inverse(self) -> np.ndarray:
        return np.linalg.inv(self.affine)

    def points(self) -> np.ndarray:
        """The world position of every voxel, as (voxels, ndim) in C order."""
        return self.to_world(np.indices(self.shape).reshape(self.ndim, -1).T)

    def corners(self) -> np.ndarray:
        """The world positions of the corner voxels' centres."""
        return self.to_world(np.array(list(itertools.product(*[(0, size - 1) for size in self.shape]))))

    def matches(self, other: Grid, tolerance: float = 0.1) -> bool:
        """Whether both are one grid, their corners differing by at most `tolerance` voxels."""
        if self.shape != other.shape:
            return False
        return bool(np.abs(self.to_index(other.corners()) - self.to_index(self.corners())).max() <= tolerance)

    def cropped(self, box: Box) -> Grid:
        """The grid of `array[box]`; slices may have steps, also negative ones."""
        ranges = [range(size)[part] for size, part in zip(self.shape, box, strict=True)]
        selection = np.diag([*(indices.step for indices in ranges), 1.0])
        selection[:-1, -1] = [indices.start for indices in ranges]
        return Grid(tuple(map(len, ranges)), self.affine @ selection, self.calibrated)

    def padded(self, padding: np.ndarray) -> Grid:
        """The grid of `np.pad(array, padding)`, for (ndim, 2) counts of voxels."""
        affine = self.affine.copy()
        affine[:-1, -1] = self.to_world(-padding[:, 0])
        return Grid(tuple(self.shape + padding.sum(1)), affine, self.calibrated)

    def contains(self, indices: np.ndarray) -> np.ndarray:
        """Whether each of (..., ndim) whole indices is a voxel."""
        return np.logical_and.reduce(
            [(indices[..., i] >= 0) & (indices[..., i] < n) for i, n in enumerate(self.shape)]
        )

    def transposed(self, order: Sequence[int]) -> Grid:
        """The grid of `array.transpose(order)`."""
        return Grid(tuple(self.shape[axis] for axis in order), self.affine[:, [*order, -1]], self.calibrated)

    def __repr__(self) -> str:
        size = " × ".join(map(str, self.shape))
        spacing = " × ".join(f"{step:.4g}" for step in self.spacing)
        return f"Grid({size}, {spacing} {self.unit})"
