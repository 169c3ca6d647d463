"""Principal components in the tangent space at the Fréchet mean (Prakash 2017, section 4.2)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shapeprior.shapes import kendall_space as space
from shapeprior.storable import storable

_LEAST_DEVIATION = 1e-9
"""Radians. Less than this is rounding, as between copies of one shape."""


@storable("tangent-pca")
@dataclass(frozen=True, eq=False)
class TangentPCA:
    """`mean` is a (points, ndim) preshape, and `modes` are orthonormal (modes, points, ndim) tangents.

    `deviations` are the modes' standard deviations, in radians. Coefficients count those.
    """

    mean: np.ndarray
    modes: np.ndarray
    deviations: np.ndarray

    @classmethod
    def fit(cls, points: np.ndarray) -> TangentPCA:
        """Every mode of (shapes, points, ndim) configurations in any pose; variances divide by n - 1."""
        preshapes = space.preshape(points)
        return cls.about(space.frechet_mean(preshapes), preshapes)

    @classmethod
    def about(cls, mean: np.ndarray, preshapes: np.ndarray) -> TangentPCA:
        """As `fit`, given the Fréchet mean in the orientation that is wanted."""
        tangents = space.log(mean, preshapes).reshape(len(preshapes), -1)
        wide = len(tangents) < tangents.shape[1]
        squares, vectors = np.linalg.eigh(tangents @ tangents.T if wide else tangents.T @ tangents, "U")
        count = np.count_nonzero(squares > max(1e-12 * squares[-1], _LEAST_DEVIATION**2))
        lengths, vectors = np.sqrt(squares[::-1][:count]), vectors.T[::-1][:count]
        # Signs follow the most extreme score, which no change of pose alters.
        scores = vectors if wide else vectors @ tangents.T
        signs = np.where(scores.max(axis=1) >= -scores.min(axis=1), 1.0, -1.0)[:, np.newaxis]
        modes = (signs / lengths[:, np.newaxis] * vectors) @ tangents if wide else signs * vectors
        return cls(mean, modes.reshape(-1, *mean.shape), lengths / np.sqrt(max(len(preshapes) - 1, 1)))

    @property
    def mode_count(self) -> int:
        return len(self.modes)

    @property
    def percent_variance(self) -> np.ndarray:
        return 100 * self.deviations**2 / (self.deviations**2).sum()

    def tangent(self, coefficients: np.ndarray) -> np.ndarray:
        return np.tensordot(coefficients * self.deviations, self.modes, 1)

    def instance(self, coefficients: np.ndarray) -> np.ndarray:
        """The preshapes of (..., modes) coefficients."""
        return space.exp(self.mean, self.tangent(coefficients))

    def project(self, points: np.ndarray) -> np.ndarray:
        """The (..., modes) coefficients of configurations in any pose."""
        tangents = space.log(self.mean, space.preshape(points))
        return np.tensordot(tangents, self.modes, ([-2, -1], [1, 2])) / self.deviations

    def first_scores(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """Two columns to plot, in radians. That of a mode which does not exist is zero."""
        first = self.truncate(2)
        scores = np.pad(first.project(points) * first.deviations, ((0, 0), (0, 2 - first.mode_count)))
        return {"pc1": scores[:, 0], "pc2": scores[:, 1]}

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        """The coefficients of a random shape."""
        return rng.standard_normal(len(self.modes))

    def truncate(self, mode_count: int) -> TangentPCA:
        return TangentPCA(self.mean, self.modes[:mode_count], self.deviations[:mode_count])

    def __repr__(self) -> str:
        return f"TangentPCA({len(self.mean)} points in {self.mean.shape[1]}D, {len(self.modes)} modes)"
