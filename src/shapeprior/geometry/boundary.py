"""From masks to contours and meshes."""

from functools import partial

import numpy as np
from scipy import ndimage

from shapeprior.geometry.grid import Grid
from shapeprior.geometry.mesh import Mesh

_MARGIN = 3


def contour_lines(mask: np.ndarray) -> list[np.ndarray]:
    """The outlines of a 2D mask for drawing: (points, 2) array indices, each ending where it began."""
    return [loop - 1 for loop in _loops(np.pad(mask, 1).astype(np.float32) - 0.5)]


def boundary_mesh(mask: np.ndarray, grid: Grid) -> Mesh:
    """The closed, smooth boundary of a mask that is not empty, in world coordinates.

    It passes between the voxels inside and those outside, so a sheet one voxel thick survives. An
    object cut by the grid's edge is closed there.
    """
    box = ndimage.find_objects(mask.astype(bool, copy=False).view(np.uint8))[0]
    field = _smooth_field(np.pad(mask[box].astype(bool), _MARGIN), grid.spacing)
    mesh = _contours(field) if grid.ndim == 2 else _surface(field)
    mesh = mesh.moved(grid.to_world(mesh.vertices + [part.start - _MARGIN for part in box]))
    return mesh if mesh.volume > 0 else Mesh(mesh.vertices, np.ascontiguousarray(mesh.cells[:, ::-1]))


def _smooth_field(mask: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Positive exactly in the mask, with its zeros on a smooth surface.

    A wider blur within thick slices turns their terraces into slopes. Adding back the blurred
    difference undoes the shrinking of curved parts.
    """
    widths = np.minimum(np.sqrt(spacing.max() / spacing), 2.0)
    blur = partial(ndimage.gaussian_filter, sigma=widths, mode="constant", truncate=2.5)
    blurred = blur(mask.astype(np.float32))
    blurred += blur(mask - blurred) - 0.5
    # Blurring leaves little of a part one voxel thick, which gets its thickness back.
    blurred[mask & (ndimage.maximum_filter(blurred, 3) < 0.15)] = 0.25
    return np.where(mask, np.maximum(blurred, 0.06), np.minimum(blurred, -0.0601))


def _loops(field: np.ndarray) -> list[np.ndarray]:
    from skimage.measure import find_contours

    return find_contours(field, 0.0, fully_connected="high")


def _contours(field: np.ndarray) -> Mesh:
    return Mesh.joined([closed_contour(loop[:-1]) for loop in _loops(field)])


def closed_contour(points: np.ndarray) -> Mesh:
    """The polygon through (points, 2) in order."""
    indices = np.arange(len(points))
    return Mesh(points, np.stack([indices, np.roll(indices, -1)], axis=1))


def _surface(field: np.ndarray) -> Mesh:
    from skimage.measure import marching_cubes

    vertices, triangles, _, _ = marching_cubes(field, 0.0)
    return Mesh(vertices.astype(float), triangles.astype(np.intp))
