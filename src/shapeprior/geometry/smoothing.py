"""A quick small blur."""

import numpy as np

from shapeprior.compiled import kernel


def smoothed(array: np.ndarray, reaches: np.ndarray, zero_outside: bool = False) -> np.ndarray:
    """Blur with weights 1, 2, 1 that lie `reaches` voxels apart on each axis, or with equal variance."""
    array = np.require(array, np.float32, ["C", "W"])
    for axis in np.flatnonzero(reaches):
        gap, stride = max(1, int(reaches[axis] + 0.7)), int(np.prod(array.shape[axis + 1 :]))
        source, array = array, np.empty_like(array)
        side = np.float32((reaches[axis] / gap) ** 2 / 4)
        beyond = np.float32(0 if zero_outside else side)
        _smooth(source.reshape(-1), array.reshape(-1), array.shape[axis], stride, gap, side, beyond)
    return array


@kernel
def _smooth(
    source: np.ndarray,
    target: np.ndarray,
    size: int,
    stride: int,
    gap: int,
    side: np.float32,
    beyond: np.float32,
) -> None:
    """Mix in the voxels `gap` before and after with weight `side`, or the edge's with weight `beyond`."""
    middle, inner = np.float32(1) - side - side, max(size - 2 * gap, 0)
    for start in range(0, len(source), size * stride):
        _mix(
            source,
            target,
            start,
            start + gap * stride,
            start + 2 * gap * stride,
            inner * stride,
            side,
            middle,
            side,
        )
        for edge in range(size - inner):
            i = edge if edge < gap else edge + inner
            before, after = start + max(i - gap, 0) * stride, start + min(i + gap, size - 1) * stride
            first, last = side if i >= gap else beyond, side if i + gap < size else beyond
            _mix(source, target, before, start + i * stride, after, stride, first, middle, last)


@kernel
def _mix(
    source: np.ndarray,
    target: np.ndarray,
    before: int,
    at: int,
    after: int,
    count: int,
    first: np.float32,
    middle: np.float32,
    last: np.float32,
) -> None:
    a, b, c = np.uint64(before), np.uint64(at), np.uint64(after)
    for i in range(np.uint64(count)):
        target[b + i] = first * source[a + i] + middle * source[b + i] + last * source[c + i]
