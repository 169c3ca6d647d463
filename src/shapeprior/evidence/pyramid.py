"""Ever smoother copies of an image, all on its own grid."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image
from shapeprior.geometry.smoothing import smoothed


@dataclass(frozen=True, eq=False)
class Pyramid:
    """`planes` is (levels × channels, voxels + 1). Level k suits reading every 2^k voxels.

    With `dark_outside`, the image lies in darkness, exactly as if it had been padded; the last entry
    of each plane stands for that. Otherwise its edge continues outward.
    """

    grid: Grid
    planes: np.ndarray
    channels: int
    slice_axis: int | None
    dark_outside: bool

    @classmethod
    def of(
        cls, image: Image, levels: int, voxel: float, slice_axis: int | None, dark_outside: bool = True
    ) -> Pyramid:
        """Nothing is smoothed along `slice_axis`."""
        grid = image.grid
        planes = np.zeros((levels, image.channels, image.voxels[0].size + 1), np.float32)
        planes[0, :, :-1] = image.voxels.reshape(image.channels, -1)
        for level in range(1, levels):
            reaches = 2 ** (level - 1) * voxel / grid.spacing * (np.arange(grid.ndim) != slice_axis)
            for finer, coarser in zip(planes[level - 1], planes[level], strict=True):
                coarser[:-1] = smoothed(finer[:-1].reshape(grid.shape), reaches, dark_outside).ravel()
        return cls(
            grid, planes.reshape(levels * image.channels, -1), image.channels, slice_axis, dark_outside
        )
