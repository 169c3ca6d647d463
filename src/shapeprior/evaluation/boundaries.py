"""Boundary voxels, and exact distances to them."""

import numpy as np

_REACH = 3
_MOST_PAIRS = 2_000_000


class Boundaries:
    """The voxels of each label that share a face with another value, or with the outside.

    Voxels are flat indices into `labels`, which is padded so that every neighbour exists. A face
    towards a voxel that is not `known` makes no boundary.
    """

    def __init__(self, labels: np.ndarray, axes: np.ndarray, known: np.ndarray | None = None):
        self.labels = _padded(labels if known is None else labels * known)
        self._axes = axes
        self._strides = np.array(self.labels.strides) // self.labels.itemsize
        flat, edge = self.labels.ravel(), np.zeros(self.labels.size, bool)
        unknown = None if known is None else _padded(~known).ravel()
        for step in self._strides:
            change = flat[step:] != flat[:-step]
            if unknown is not None:
                change &= ~(unknown[step:] | unknown[:-step])
            edge[step:] |= change
            edge[:-step] |= change
        self._edges = flat * edge
        self._voxels = np.flatnonzero(self._edges != 0)
        self._values = flat[self._voxels]
        self.values = set(np.unique(self._values).tolist())

        # All the steps that are shorter than any step beyond the padding, shortest first.
        steps = np.indices((2 * _REACH + 1,) * labels.ndim).reshape(labels.ndim, -1).T - _REACH
        lengths = np.sqrt(((steps @ axes.T) ** 2).sum(1))
        order = np.argsort(lengths)
        order = order[lengths[order] * np.sqrt((np.linalg.inv(axes) ** 2).sum(1)).max() <= _REACH + 1]
        self._steps, self._lengths = steps[order] @ self._strides, lengths[order]

    def of(self, value: int) -> np.ndarray:
        return self._voxels[self._values == value]

    def distances(self, value: int, voxels: np.ndarray) -> np.ndarray:
        """From each voxel to the label's boundary. Most are close, so look around before searching."""
        result, left = np.empty(len(voxels)), np.arange(len(voxels))
        start, stop = 0, 7
        while left.size and start < len(self._steps):
            hits = self._edges.take(voxels[left, np.newaxis] + self._steps[start:stop]) == value
            first = hits.argmax(1)
            result[left] = self._lengths[start + first]
            left = left[~hits[np.arange(len(left)), first]]
            start, stop = stop, 5 * stop
        if left.size:
            result[left] = _nearest(self._points(voxels[left]), self._points(self.of(value)))
        return result

    def _points(self, voxels: np.ndarray) -> np.ndarray:
        return np.transpose(np.unravel_index(voxels, self.labels.shape)) @ self._axes.T


def _nearest(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    if len(points) * len(targets) > _MOST_PAIRS:
        from scipy.spatial import cKDTree

        return cKDTree(targets, balanced_tree=False, compact_nodes=False).query(points)[0]
    closest = ((targets**2).sum(1) / 2 - points @ targets.T).argmin(1)
    return np.linalg.norm(points - targets[closest], axis=1)


def _padded(array: np.ndarray) -> np.ndarray:
    padded = np.zeros([size + 2 * _REACH for size in array.shape], array.dtype)
    padded[(slice(_REACH, -_REACH),) * array.ndim] = array
    return padded
