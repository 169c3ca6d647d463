"""Ever smoother copies of an image, all on its own grid."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shapeprior.compiled import kernel
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image


@dataclass(frozen=True, eq=False)
class Pyramid:
    """`planes` is (levels × channels, voxels + 1). Level k suits reading every 2^k voxels.

    The last entry of each plane is dark, and stands for everything outside the image.
    """

    grid: Grid
    planes: np.ndarray
    channels: int
    slice_axis: int | None

    @classmethod
    def of(cls, image: Image, levels: int, voxel: float, slice_axis: int | None) -> Pyramid:
        """Nothing is smoothed along `slice_axis`."""
        grid = image.grid
        planes = np.zeros((levels, image.channels, image.voxels[0].size + 1), np.float32)
        planes[0, :, :-1] = image.voxels.reshape(image.channels, -1)
        spare = np.empty((2, planes.shape[-1] - 1), np.float32)
        axes = [axis for axis in range(grid.ndim) if axis != slice_axis]
        for level in range(1, levels):
            for channel in range(image.channels):
                source = planes[level - 1, channel, :-1]
                for turn, axis in enumerate(axes):
                    target = planes[level, channel, :-1] if axis == axes[-1] else spare[turn % 2]
                    reach = 2 ** (level - 1) * voxel / grid.spacing[axis]
                    gap = max(1, int(reach + 0.7))
                    stride = int(np.prod(grid.shape[axis + 1 :]))
                    _smooth(source, target, grid.shape[axis], stride, gap, np.float32((reach / gap) ** 2 / 4))
                    source = target
        return cls(grid, planes.reshape(levels * image.channels, -1), image.channels, slice_axis)


@kernel
def _smooth(
    source: np.ndarray, target: np.ndarray, size: int, stride: int, gap: int, side: np.float32
) -> None:
    """Mix in the voxels `gap` before and after along one axis, each with weight `side`."""
    for start in range(0, len(source), size * stride):
        block, result = source[start : start + size * stride], target[start : start + size * stride]
        if size > 2 * gap:
            inner = (size - 2 * gap) * stride
            _mix(block, block[gap * stride :], block[2 * gap * stride :], result[gap * stride :], inner, side)
        for i in range(size):
            if i < gap or i >= size - gap:
                before, after = max(i - gap, 0) * stride, min(i + gap, size - 1) * stride
                for j in range(stride):
                    middle = block[i * stride + j]
                    result[i * stride + j] = middle + side * (
                        block[before + j] + block[after + j] - middle - middle
                    )


@kernel
def _mix(
    before: np.ndarray,
    middle: np.ndarray,
    after: np.ndarray,
    result: np.ndarray,
    count: int,
    side: np.float32,
) -> None:
    for i in range(count):
        result[i] = middle[i] + side * (before[i] + after[i] - middle[i] - middle[i])
