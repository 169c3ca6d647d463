"""Volumes that were outlined on every few slices only."""

from dataclasses import replace

import numpy as np

from shapeprior.geometry.image import LabelMap
from shapeprior.geometry.sampling import bounding_box


def with_gaps_marked(labels: LabelMap) -> tuple[LabelMap, str]:
    """Labels in which the slices that nobody outlined are not `known`, and words on those, if any."""
    whole_volume = labels.known is None and labels.grid.ndim == 3 and labels.voxels.any()
    if not (whole_volume and (sparse := outlined_slices(labels.voxels))):
        return labels, ""
    axis, slices = sparse
    gaps = f"only {len(slices)} of slices {slices[0]} to {slices[-1]} along {'xyz'[axis]} are outlined"
    return replace(labels, known=_known_slices(labels.grid.shape, axis, slices)), gaps


def outlined_slices(labels: np.ndarray) -> tuple[int, np.ndarray] | None:
    """The axis and the outlined slices of 3D labels that are mostly lone slices with gaps between them.

    Specks and structures that merely lie apart do not count: the slices must cover each other.
    """
    box = bounding_box(labels)
    mask = labels[box] != 0
    for axis in (2, 1, 0):
        slices = np.moveaxis(mask, axis, 0)
        filled = np.flatnonzero(slices.any((1, 2)))
        gaps = np.flatnonzero(np.diff(filled) > 1)
        if not gaps.size:
            continue
        areas = slices.sum((1, 2))
        padded = np.pad(areas, 1)
        lone = (padded[:-2] == 0) & (padded[2:] == 0)
        if areas[lone].sum() < 0.4 * areas.sum():
            continue
        pairs = list(zip(filled[gaps], filled[gaps + 1], strict=True))
        shared = sum(np.count_nonzero(slices[a] & slices[b]) for a, b in pairs)
        if shared >= 0.3 * sum(min(areas[a], areas[b]) for a, b in pairs) and shared >= 0.05 * areas.max():
            return axis, filled + box[axis].start
    return None


def _known_slices(shape: tuple[int, ...], axis: int, outlined: np.ndarray) -> np.ndarray:
    """What is known, to broadcast over the grid: outlined slices, and those a full gap beyond the ends."""
    gap = int(np.diff(outlined).max())
    known = np.ones(shape[axis], bool)
    known[max(outlined[0] - gap + 1, 0) : outlined[-1] + gap] = False
    known[outlined] = True
    return known.reshape([-1 if other == axis else 1 for other in range(len(shape))])
