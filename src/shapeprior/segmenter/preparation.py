"""From outlined cases to the frame, and to numbered labels at its resolution."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shapeprior.geometry.frame import Frame
from shapeprior.geometry.grid import Box, Grid
from shapeprior.geometry.image import LabelMap
from shapeprior.geometry.sampling import block_mean, bounding_box, box_around, reduced_grid
from shapeprior.shapes.alignment import Outline

THICK = 2.5
MOST_OBJECT_VOXELS = 600_000
MOST_VOXELS_PER_RADIUS = 64
SPECK = 0.03
TOUCHING = 0.05


def without_specks(mask: LabelMap) -> LabelMap:
    """Drop detached pieces that hold under `SPECK` of every label: one far click would enlarge the frame."""
    from scipy import ndimage

    box = bounding_box(mask.voxels)
    inside = mask.voxels[box] != 0
    if mask.known is not None:
        # Slices that were not outlined do not detach anything.
        inside |= ~np.broadcast_to(mask.known, mask.grid.shape)[box] & _columns(inside, mask.known)
    pieces, count = ndimage.label(inside, np.ones((3,) * inside.ndim))
    if count == 1:
        return mask
    sizes = np.array(
        [np.bincount(pieces[mask.voxels[box] == value], minlength=count + 1) for value in mask.values]
    )
    voxels = mask.voxels.copy(order="K")
    voxels[box] *= (sizes >= SPECK * sizes.max(1, keepdims=True)).any(0)[pieces]
    return replace(mask, voxels=voxels)


def _columns(inside: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The shadow of a mask along the axis on which only some slices are known."""
    axes = tuple(axis for axis in range(known.ndim) if np.diff(known, axis=axis).any())
    return np.asarray(inside.any(axes, keepdims=True))


def initial_frame(masks: Sequence[LabelMap]) -> Frame:
    """The working resolution: the scans' own, unless the object is so large that a coarser one will do."""
    spacing = np.median([np.sort(mask.grid.spacing) for mask in masks], 0)
    sizes = [_size(mask) for mask in masks]
    radius, volume = np.median(sizes, 0)
    voxel = spacing[0] * np.ceil(radius / MOST_VOXELS_PER_RADIUS / spacing[0])
    while volume / np.maximum(spacing, voxel).prod() > MOST_OBJECT_VOXELS:
        voxel += spacing[0]
    open_sides = np.outer(np.all([_runs_through(mask) for mask in masks], 0), [True, True])
    if len(spacing) == 3 and spacing[2] > THICK * max(voxel, spacing[1]):
        normals = np.array([mask.grid.direction[:, mask.grid.spacing.argmax()] for mask in masks])
        normal = np.linalg.eigh(normals.T @ normals)[1][:, -1]
        normal *= np.sign(normal[np.abs(normal).argmax()])
        return Frame(np.array([voxel, voxel, spacing[2]]), float(radius), open_sides, normal)
    return Frame(np.full(len(spacing), voxel), float(radius), open_sides)


def _size(mask: LabelMap) -> tuple[float, float]:
    """The object's RMS radius, and the volume of its bounding box."""
    inside = mask.voxels[bounding_box(mask.voxels)] != 0
    variance = 0.0
    for axis, step in enumerate(mask.grid.spacing):
        profile = inside.sum(tuple(other for other in range(inside.ndim) if other != axis))
        variance += (np.cov(np.arange(len(profile)), aweights=profile, ddof=0) + 1 / 12) * step**2
    return float(np.sqrt(variance)), inside.size * mask.grid.voxel_volume


def _runs_through(mask: LabelMap) -> list[bool]:
    """For each axis, whether the object leaves the scan at both ends, at much its usual girth."""
    size = np.count_nonzero(mask.voxels)
    return [
        bool(min(map(np.count_nonzero, np.moveaxis(mask.voxels, axis, 0)[[0, -1]])) > 0.4 * size / length)
        for axis, length in enumerate(mask.grid.shape)
    ]


def outline_of(mask: LabelMap, values: Sequence[int], frame: Frame) -> tuple[Outline, Box, np.ndarray]:
    """A mask's outline at the frame's resolution, with the box and the block size that it was taken in."""
    margin = frame.reach + 2 ** (frame.levels - 1) * frame.voxel
    corners = mask.grid.cropped(bounding_box(mask.voxels)).corners()
    box = box_around(mask.grid, corners, margin / mask.grid.spacing)
    factors = frame.reduction(mask.grid.cropped(box), frame.voxel)
    return Outline.of(gaps_filled(numbered(mask, values, box, factors)), len(values), frame), box, factors


def numbered(mask: LabelMap, values: Sequence[int], box: Box, factors: np.ndarray) -> LabelMap:
    """A box of a mask in blocks of `factors` voxels, with `values` replaced by 1, 2, 3..."""
    voxels = mask.voxels[box]
    grid: Grid = reduced_grid(mask.grid.cropped(box), factors)
    numbers = np.zeros(grid.shape, np.uint8 if len(values) < 256 else np.uint16)
    known = None if mask.known is None else np.broadcast_to(mask.known, mask.grid.shape)[box]
    best = block_mean(voxels == 0 if known is None else (voxels == 0) & known, factors)
    # Half-filled blocks go to either side in turn, or every outline would shrink.
    best += np.where(sum(np.indices(grid.shape, sparse=True)) % 2, np.float32(1e-3), np.float32(-1e-3))
    for number, value in enumerate(values, 1):
        share = block_mean(voxels == value, factors)
        # A label that blocks would wipe out, such as a thin sheet, takes every block that it touches.
        wins = (share > best) & (share > 0)
        wins = wins if wins.sum() > share.sum() / 2 else share > 0
        numbers[wins], best = number, np.where(wins, share, best)
    return LabelMap(grid, numbers, known=None if known is None else block_mean(known, factors) > 0)


def gaps_filled(labels: LabelMap) -> LabelMap:
    """Give slices without an outline that of the nearest outlined one. They stay marked as unknown."""
    if labels.known is None or labels.known.all():
        return labels
    from scipy.ndimage import distance_transform_edt

    nearest = distance_transform_edt(
        ~labels.known, labels.grid.spacing, return_distances=False, return_indices=True
    )
    return LabelMap(labels.grid, labels.voxels[tuple(nearest)], known=labels.known)


def touching_labels(masks: Sequence[LabelMap], values: Sequence[int]) -> list[tuple[int, ...]]:
    """The sets of `values` linked by common borders, each over `TOUCHING` of the shorter outline.

    The masks hold their numbers, from 1.
    """
    classes = 1 + len(values)
    borders = np.zeros((classes, classes))
    for mask in masks[:3]:
        for axis in range(mask.grid.ndim):
            rows = np.moveaxis(mask.voxels, axis, 0)
            changes = rows[1:] != rows[:-1]
            np.add.at(borders, (rows[1:][changes], rows[:-1][changes]), 1 / mask.grid.spacing[axis])
    borders = (borders + borders.T)[1:]
    linked = borders[:, 1:] > TOUCHING * np.minimum.outer(borders.sum(1), borders.sum(1))
    reached = np.linalg.matrix_power(linked | np.eye(len(values), dtype=bool), len(values))
    return sorted({tuple(np.compress(row, values).tolist()) for row in reached})
