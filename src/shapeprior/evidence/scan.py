"""A scan's intensities, freed of their scale, offset and padding."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shapeprior.errors import InputError
from shapeprior.geometry.grid import Box, Grid
from shapeprior.geometry.image import Image
from shapeprior.geometry.sampling import block_mean, reduced_grid

_LOOKED_AT = 30_000
_SLAB_VOXELS = 4_000_000
_BRIGHTEST = 8.0


@dataclass(frozen=True, eq=False)
class Scan:
    """An image, and for each channel the intensity that counts as dark and that of typical tissue."""

    image: Image
    dark: np.ndarray
    tissue: np.ndarray

    @classmethod
    def of(cls, image: Image) -> Scan:
        shape = np.array(image.grid.shape)
        steps = np.ones_like(shape)
        while np.prod(shape / steps) > _LOOKED_AT:
            steps[(shape / steps).argmax()] += 1
        lattice = tuple(slice(None, None, step) for step in steps)
        dark, tissue = np.transpose([_levels(channel[lattice], channel) for channel in image.voxels])
        if (dark == tissue).all():
            raise InputError("all its voxels have the same value; check that this is the scan you meant")
        return cls(image, dark, np.where(dark == tissue, dark + 1, tissue))

    @property
    def grid(self) -> Grid:
        return self.image.grid

    def part(self, factors: Sequence[int] | np.ndarray, box: Box | None = None) -> Image:
        """A box of the scan in blocks of `factors` voxels: 0 for dark or missing, 1 for tissue."""
        box = box or (slice(None),) * self.grid.ndim
        grid = reduced_grid(self.grid.cropped(box), factors)
        reduced = np.empty((self.image.channels, *grid.shape), np.float32)
        for source, target, dark, tissue in zip(
            self.image.voxels, reduced, self.dark, self.tissue, strict=True
        ):
            voxels = source[box]
            # Slab by slab along the slowest axis, so that a large scan is never converted whole.
            axis = int(np.abs(voxels.strides).argmax())
            blocks = max(1, _SLAB_VOXELS * voxels.shape[axis] // (voxels.size * factors[axis]))
            for first in range(0, grid.shape[axis], blocks):
                before = (slice(None),) * axis
                slab = voxels[(*before, slice(first * factors[axis], (first + blocks) * factors[axis]))]
                slab = (slab - np.float32(dark)).astype(np.float32, copy=False)
                slab *= np.float32(1 / (tissue - dark))
                np.fmin(np.fmax(slab, 0, out=slab), _BRIGHTEST, out=slab)
                target[(*before, slice(first, first + blocks))] = block_mean(slab, factors)
        return Image(grid, reduced)


def _levels(sample: np.ndarray, whole: np.ndarray) -> tuple[float, float]:
    values = np.sort(sample[np.isfinite(sample)].astype(float))
    if not len(values) or values[0] == values[-1]:
        # The lattice may have missed a small object in an empty scan.
        finite = whole[np.isfinite(whole)]
        return (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
    # The lowest value, and any that fills a quarter of the scan, is padding rather than anatomy.
    quarters = values[:: max(1, len(values) // 8)]
    filler = quarters[2:][quarters[2:] == quarters[:-2]]
    content = values[~np.isin(values, [values[0], *filler])]
    if not len(content) or content[len(content) // 100] == content[-1 - len(content) // 100]:
        return values[0], values[-1]
    low, high = content[len(content) // 100], content[-1 - len(content) // 100]
    content = content.clip(low, high)
    tissue = content[content > content.mean()].mean()
    return max(values[0], low - 0.25 * (tissue - low)), tissue
