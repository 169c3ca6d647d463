"""The face of a board, table or cradle in one slice."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

DEPTHS = np.arange(-12, 40.1, 0.5)
"""Millimetres behind a face."""

LEAST_FREE, LEAST_WIDTH = 12, 100
"""A support shows bare for so many millimetres, and is at least so wide."""


def coarseness(step: complex) -> float:
    """How many times wider than in an ordinary scan an edge is spread."""
    return max(1.0, abs(step) / 2)


@dataclass(frozen=True, eq=False)
class Face:
    """`points` lie about 1 mm apart, and `inward` leads from each into the support.

    It ends `thickness` mm behind them. `excess` is what it adds to air at `DEPTHS`.
    """

    points: np.ndarray
    inward: np.ndarray
    thickness: float
    excess: np.ndarray

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(np.column_stack([self.points.real, self.points.imag]))

    def local(self, points: np.ndarray, reach: float = np.inf) -> tuple[np.ndarray, np.ndarray]:
        """Each point as depth + i × the way past the face's end, and the normal there. NaN beyond `reach`."""
        _, nearest = self._tree.query(np.column_stack([points.real, points.imag]), distance_upper_bound=reach)
        inward = np.append(self.inward, np.nan)[nearest]
        return (points - np.append(self.points, 0)[nearest]) * inward.conj(), inward

    def is_like(self, other: Face, tolerance: float) -> bool:
        """Whether its middle is parallel to the other, and within `tolerance` mm of it."""
        middle = len(self.points) // 2
        local, inward = other.local(self.points[[middle]])
        return bool(abs(self.inward[middle] - inward[0]) < 0.05 and abs(local[0].real) < tolerance)

    def shift_to(self, other: Face) -> np.ndarray:
        """The least (x, y) that lays it on the other."""
        local, inward = other.local(self.points)
        shared = np.abs(local.imag) <= np.abs(local.imag).min() + 1
        normals = np.column_stack([inward.real, inward.imag])
        return np.linalg.lstsq(normals[shared], -local.real[shared], rcond=0.1)[0]
