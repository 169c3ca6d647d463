"""A quick small blur."""

import numpy as np

from shapeprior.compiled import kernel


def smoothed(array: np.ndarray, reaches: np.ndarray) -> np.ndarray:
    """Blur with weights 1, 2, 1 that lie `reaches` voxels apart on each axis, or with equal variance."""
    array = np.require(array, np.float32, "CW")
    for axis in np.flatnonzero(reaches):
        gap, stride = max(1, int(reaches[axis] + 0.7)), int(np.prod(array.shape[axis + 1 :]))
        source, array = array, np.empty_like(array)
        side = np.float32((reaches[axis] / gap) ** 2 / 4)
        _smooth(source.reshape(-1), array.reshape(-1), array.shape[axis], stride, gap, side)
    return array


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
