"""Signed distance to the outline of a mask."""

from collections.abc import Sequence

import numpy as np

from shapeprior.compiled import kernel
from shapeprior.geometry.grid import Box
from shapeprior.geometry.sampling import bounding_box


def signed_distance(
    mask: np.ndarray, spacing: Sequence[float] | np.ndarray, limit: float | None = None
) -> np.ndarray:
    """Distance from each voxel's centre to the faces between mask and background; negative inside.

    Measuring to faces keeps the zero level halfway between voxels, also across thick slices. The
    array's edge is no boundary. Distances stop at `limit`, and a small limit is quicker.
    """
    if limit is None:
        limit = float(np.linalg.norm(np.multiply(mask.shape, spacing)))
    mask, distances = np.asarray(mask, bool), np.full(mask.shape, limit, np.float32)
    if mask.any():
        tight = bounding_box(mask)
        outer, inner = (
            _grown(tight, np.ceil(limit / np.array(spacing)) + 1),
            _grown(tight, np.ones(mask.ndim)),
        )
        distances[outer] = _distance_to(mask[outer], spacing, limit)
        distances[inner] -= _distance_to(~mask[inner], spacing, limit)
    return distances


def _grown(box: Box, margins: np.ndarray) -> Box:
    return tuple(
        slice(max(part.start - int(n), 0), part.stop + int(n)) for part, n in zip(box, margins, strict=True)
    )


def _distance_to(mask: np.ndarray, spacing: Sequence[float] | np.ndarray, limit: float) -> np.ndarray:
    squared = np.multiply(~mask, np.float32(limit**2), dtype=np.float32, order="C")
    for axis in reversed(range(mask.ndim)):
        stride = int(np.prod(mask.shape[axis + 1 :]))
        squared = _spread(squared.reshape(-1, mask.shape[axis] * stride), stride, float(spacing[axis]))
    return np.sqrt(squared).reshape(mask.shape)


@kernel
def _spread(squared: np.ndarray, stride: int, step: float) -> np.ndarray:
    """Lower each squared distance by going along one axis, whose neighbours lie `stride` apart."""
    result = squared.copy()
    length = squared.shape[1]
    for row in range(len(squared)):
        largest, smallest = squared[row].max(), squared[row].min()
        for shift in range(1, length // stride):
            cost = np.float32(((shift - 0.5) * step) ** 2)
            if smallest + cost >= largest:
                break
            offset = np.uint64(shift * stride)
            for i in range(np.uint64(length) - offset):
                offered = squared[row, i] + cost
                result[row, i + offset] = (
                    offered if offered < result[row, i + offset] else result[row, i + offset]
                )
            for i in range(np.uint64(length) - offset):
                offered = squared[row, i + offset] + cost
                result[row, i] = offered if offered < result[row, i] else result[row, i]
    return result
