"""A single slice stored as a volume is a 2D scan."""

import numpy as np

from shapeprior.errors import InputError
from shapeprior.geometry.grid import Grid

# The picture's right and down in LPS, as sagittal, coronal and axial slices are shown.
_VIEWS = np.array([[[0, 1, 0], [0, 0, -1]], [[1, 0, 0], [0, 0, -1]], [[1, 0, 0], [0, 1, 0]]], float)


def flattened(grid: Grid) -> Grid:
    """Drop an axis of length one. Lengths are kept, and the result does not depend on storage order."""
    kept = [axis for axis, size in enumerate(grid.shape) if size > 1]
    if len(kept) < 2:
        raise InputError(f"its size is {grid.shape}; give a 2D or 3D scan")
    if len(kept) == grid.ndim:
        return grid
    shape = tuple(grid.shape[axis] for axis in kept)
    if not grid.calibrated:
        return Grid.regular(shape)
    plane = np.linalg.qr(grid.axes[:, kept])[0]
    view = _VIEWS[np.abs(np.cross(*plane.T)).argmax()]
    left, _, right = np.linalg.svd(view @ plane)
    affine = np.eye(3)
    affine[:2] = left @ right @ plane.T @ grid.affine[:3, [*kept, 3]]
    return Grid(shape, affine)
