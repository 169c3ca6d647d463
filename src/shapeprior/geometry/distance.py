"""Signed distance to the outline of a mask."""

from collections.abc import Sequence

import numpy as np

from shapeprior.compiled import kernel


def signed_distance(
    mask: np.ndarray, spacing: Sequence[float] | np.ndarray, limit: float | None = None
) -> np.ndarray:
    """Distance from each voxel's centre to the faces between mask and background; negative inside.

    Measuring to faces keeps the zero level halfway between voxels, also across thick slices. The
    array's edge is no boundary. Distances stop at `limit`, and a small limit is quicker.
    """
    if limit is None:
        limit = float(np.linalg.norm(np.multiply(mask.shape, spacing)))
    mask = np.ascontiguousarray(mask, bool)
    squared = np.multiply([~mask, mask], np.float32(limit**2), dtype=np.float32)
    for axis, step in enumerate(spacing):
        stride = int(np.prod(mask.shape[axis + 1 :]))
        squared = _spread(squared.reshape(-1, mask.shape[axis] * stride), stride, float(step))
    to_mask, to_background = np.sqrt(squared).reshape(2, *mask.shape)
    return to_mask - to_background


@kernel
def _spread(squared: np.ndarray, stride: int, step: float) -> np.ndarray:
    """Lower each squared distance by going along one axis, whose neighbours lie `stride` apart."""
    result = squared.copy()
    length = squared.shape[1]
    for row in range(len(squared)):
        source, target = squared[row], result[row]
        largest = source.max()
        for shift in range(1, length // stride):
            cost = np.float32(((shift - 0.5) * step) ** 2)
            if cost >= largest:
                break
            offset = shift * stride
            _lower(target[offset:], source, cost, length - offset)
            _lower(target, source[offset:], cost, length - offset)
    return result


@kernel
def _lower(target: np.ndarray, source: np.ndarray, cost: np.float32, count: int) -> None:
    for i in range(count):
        offered = source[i] + cost
        target[i] = offered if offered < target[i] else target[i]
