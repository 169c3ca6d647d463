"""Smooth deformations of space, and a Gaussian prior on them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from shapeprior.shapes.sparse_coding import farthest_points
from shapeprior.storable import storable

# Standard deviations, in radii, of shifts, linear terms and quadratic terms.
_POLYNOMIAL_DEVIATIONS = (0.2, 0.12, 0.05)
_BUMPS = (12, 40)


@storable("warp-basis")
@dataclass(frozen=True, eq=False)
class WarpBasis:
    """Polynomials up to degree two, and Gaussian bumps of two widths around points of the object.

    A warp is (functions, ndim) weights: the displacement at points is `basis.at(points) @ weights`.
    """

    centres: np.ndarray
    widths: np.ndarray
    heights: np.ndarray

    @classmethod
    def polynomial(cls, ndim: int) -> WarpBasis:
        return cls(np.zeros((0, ndim)), np.zeros(0), np.zeros(0))

    @classmethod
    def covering(cls, points: np.ndarray, roughness: float) -> WarpBasis:
        """With bumps about as high as `roughness`, the distance that polynomials leave unexplained.

        Higher ones would let points slide along a surface that a simpler warp already explains.
        """
        spread = points[farthest_points(points, max(_BUMPS))]
        centres = [spread[:count] for count in _BUMPS]
        gaps = [np.sort(cdist(each, each), axis=1)[:, 1].mean() for each in centres]
        heights = min(1.3 * roughness, 0.07) * np.array([1.0, 0.6])
        return cls(
            np.vstack(centres), np.repeat(np.maximum(gaps, [0.5, 0.2]), _BUMPS), np.repeat(heights, _BUMPS)
        )

    def at(self, points: np.ndarray) -> np.ndarray:
        rows, columns = np.triu_indices(points.shape[1])
        bumps = np.exp(cdist(points, self.centres, "sqeuclidean") / (-2 * self.widths**2))
        return np.column_stack([np.ones(len(points)), points, points[:, rows] * points[:, columns], bumps])

    @property
    def variances(self) -> np.ndarray:
        """The smoothness prior's variance for each flattened weight."""
        ndim = self.centres.shape[1]
        polynomial = np.repeat(_POLYNOMIAL_DEVIATIONS, [1, ndim, ndim * (ndim + 1) // 2])
        return np.repeat([*polynomial, *self.heights], ndim) ** 2

    def closest(self, points: np.ndarray, targets: np.ndarray, noise: float = 0.02) -> np.ndarray:
        """The likeliest warps that take `points` to (..., points, ndim) `targets`."""
        functions = self.at(points)
        ridge = np.diag(noise**2 / self.variances[:: points.shape[1]])
        return np.linalg.solve(functions.T @ functions + ridge, functions.T) @ (targets - points)
