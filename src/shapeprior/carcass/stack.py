"""A CT scan as a stack of cross-sections, whatever order its file had."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from shapeprior.errors import InputError
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image
from shapeprior.geometry.orientation import Reorientation

AIR = -1000.0
SOLID = -480.0  # halfway from air to flesh
SOFT_RANGE = (-200, 200)
_COARSEST = 4.0  # mm in a slice


@dataclass(frozen=True, eq=False)
class Stack:
    """`voxels` is a (slices, rows, columns) view of the scan on `grid`; `turn` leads there and back."""

    grid: Grid
    voxels: np.ndarray
    turn: Reorientation

    @cached_property
    def step(self) -> complex:
        """A pixel's width + i height in millimetres. Points of a slice are written likewise."""
        return complex(self.grid.spacing[2], self.grid.spacing[1])

    @cached_property
    def pixel_area(self) -> float:
        return float(np.linalg.norm(np.cross(*self.grid.axes.T[1:])))

    @cached_property
    def pitch(self) -> float:
        """The distance between slices."""
        return self.grid.voxel_volume / self.pixel_area

    @cached_property
    def positions(self) -> np.ndarray:
        """Each slice's world position along the slices' normal: z, for an axial scan."""
        normal = np.cross(*self.grid.axes.T[1:]) / self.pixel_area
        normal *= np.sign(normal @ self.grid.axes[:, 0])
        return self.grid.origin @ normal + self.pitch * np.arange(len(self.voxels))


def as_hounsfield(pixels: np.ndarray) -> np.ndarray:
    """A float32 copy of a slice in which padding is air, and lone voxels without a value are filled in."""
    values = np.array(pixels, np.float32, order="C")
    if pixels.dtype.kind == "f" and (missing := ~np.isfinite(values)).any():
        distance, nearest = ndimage.distance_transform_edt(missing, return_indices=True)
        values = np.where((distance < 2) & ~missing.all(), values[tuple(nearest)], np.float32(AIR))
    return np.clip(values, AIR - 24, 3000, out=values)


def spread_slices(count: int) -> list[int]:
    """Up to five slices that stand for all."""
    return np.unique((np.arange(0.5, 5) * count / 5).astype(int)).tolist()


def stack_of(image: Image) -> Stack:
    """Check that a scan can be graded, and find the axis along which the meat lies."""
    if image.grid.ndim != 3 or image.channels != 1:
        raise InputError(f"this is {image}; grading needs a 3D CT scan with one channel")
    if not image.grid.calibrated:
        raise InputError("it states no voxel spacing, so nothing can be measured in mm; give the spacing")
    world = Reorientation.to_world_axes(image.grid)
    spacing = world.grid(image.grid).spacing
    strides = np.maximum(np.minimum(6 / spacing, np.divide(world.grid(image.grid).shape, 16)), 1).astype(int)
    sample = world.apply(image.voxels[0])[:: strides[0], :: strides[1], :: strides[2]]
    _check_hounsfield(sample[np.isfinite(sample)])

    # A long piece shows the least surface to its own axis. Thick slices weigh in, and very thick ones decide.
    solid = sample > SOLID
    surface = [np.count_nonzero(np.diff(solid, axis=axis)) / (strides * spacing)[axis] for axis in range(3)]
    thick = spacing > 1.5 * np.median(spacing)
    cost = np.where(thick & (spacing > _COARSEST), -1, np.array(surface) / np.where(thick, 4, 1))
    along = 2 - int(cost[::-1].argmin())
    axes = [along, *(axis for axis in (2, 1, 0) if axis != along)]
    turn = Reorientation(tuple(world.order[axis] for axis in axes), tuple(world.flips[axis] for axis in axes))
    stack = Stack(turn.grid(image.grid), turn.apply(image.voxels[0]), turn)
    extent = (stack.grid.spacing * stack.grid.shape)[1:]
    if extent.min() < 20 or stack.grid.spacing[1:].max() > _COARSEST:
        raise InputError(
            f"its slices measure {extent[1]:.4g} × {extent[0]:.4g} mm on {image.grid}; grading needs pixels "
            f"of at most {_COARSEST:g} mm over at least 20 mm, so check the spacing and its unit"
        )
    return stack


def _check_hounsfield(values: np.ndarray) -> None:
    solid = values[values > SOLID]
    soft = np.count_nonzero((solid > SOFT_RANGE[0]) & (solid < SOFT_RANGE[1]))
    if values.size and not solid.size:
        raise InputError("it shows nothing denser than air; give a CT scan of meat in Hounsfield units")
    if np.count_nonzero(values < -850) <= 0.01 * values.size or soft < 0.05 * solid.size:
        span = f"{values.min():.5g} to {values.max():.5g}" if values.size else "nowhere"
        raise InputError(
            f"it is not in Hounsfield units (values run {span}, without air near -1000 and flesh near 0); "
            "export the CT scan with its rescale slope and intercept applied, and without a window"
        )
