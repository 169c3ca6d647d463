"""Labels saved on another grid than their scan, matched through world coordinates."""

from dataclasses import replace

import numpy as np

from shapeprior.errors import InputError
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import LabelMap
from shapeprior.geometry.orientation import Reorientation
from shapeprior.geometry.sampling import box_around

# Corners that move by less than this many voxels leave every voxel nearest to its own counterpart.
_ROUNDING = 0.45


def reordered(voxels: np.ndarray, grid: Grid, target: Grid) -> np.ndarray | None:
    """A view of (..., *grid.shape) voxels on `target`, if the grids differ only in order and rounding.

    A grid without a spacing has no place in the world, and matches any grid of its size.
    """
    if grid.ndim != target.ndim:
        return None
    if not (grid.calibrated and target.calibrated) or np.array_equal(grid.affine, target.affine):
        return voxels if grid.shape == target.shape else None
    turn = Reorientation.to_world_axes(Grid(grid.shape, np.linalg.solve(target.affine, grid.affine)))
    return turn.apply(voxels) if target.matches(turn.grid(grid), _ROUNDING) else None


def on_grid(labels: LabelMap, target: Grid) -> LabelMap:
    """The same labels on a scan's grid; cropped or differently spaced ones by their nearest voxel."""
    grid = labels.grid
    voxels = reordered(labels.voxels, grid, target)
    if voxels is not None:
        known = labels.known
        known = None if known is None else reordered(np.broadcast_to(known, grid.shape), grid, target)
        return replace(labels, grid=target, voxels=voxels, known=known)
    if grid.ndim != target.ndim or not (grid.calibrated and target.calibrated):
        raise InputError(
            f"the labels are on {grid} but the scan is on {target}; save them on the scan's grid"
        )
    # The scan's own size in another place is a damaged header, even where the two still overlap.
    if sorted(grid.shape) == sorted(target.shape) or not _inside(labels, target):
        raise InputError(
            f"the labels cover {extent(grid.corners())} but the scan covers {extent(target.corners())}, "
            "as if an origin, spacing or orientation was lost; save the labels with the scan's header"
        )
    return LabelMap(target, _nearest(labels, target), labels.names)


def extent(points: np.ndarray) -> str:
    """The box around world points, in words."""
    ranges = zip("xyz", points.min(0) + 0.0, points.max(0) + 0.0, strict=False)
    return ", ".join(f"{axis} {low:.1f} to {high:.1f}" for axis, low, high in ranges) + " mm"


def _inside(labels: LabelMap, target: Grid) -> bool:
    indices = target.to_index(labels.grid.to_world(np.argwhere(labels.voxels)))
    return bool(((indices >= -1) & (indices <= target.shape)).all())


def _nearest(labels: LabelMap, target: Grid) -> np.ndarray:
    from scipy import ndimage

    voxels = np.zeros(target.shape, labels.voxels.dtype, order="F")
    margin = 1 + labels.grid.spacing.max() / target.spacing
    box = box_around(target, labels.grid.corners(), margin)
    part = target.cropped(box)
    to_source = np.linalg.solve(labels.grid.affine, part.affine)
    voxels[box] = ndimage.affine_transform(
        labels.voxels, to_source, 0, part.shape, order=0, mode="grid-constant"
    )
    return voxels
