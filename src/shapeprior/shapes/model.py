"""What every shape model offers to the fitter and to users."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self

import numpy as np

from shapeprior.geometry.grid import Grid
from shapeprior.geometry.sampling import Field
from shapeprior.shapes.alignment import AlignedShapes, band_weights

_PROJECTED_POINTS = 3000

Pullback = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From a gradient in the (points, labels) distances to those in the coefficients and in the points."""


class ShapeModel(ABC):
    """Coefficients in, each label's signed distance out, in the model frame; negative is inside.

    Coefficients are in standard deviations, and all zeros is the mean shape. A model is an immutable
    `@storable` dataclass, listed in `shapes.registry`.
    """

    grid: Grid
    """Covers every plausible shape, with a margin, at the resolution of the model."""

    @classmethod
    @abstractmethod
    def learn(cls, shapes: AlignedShapes, rng: np.random.Generator) -> Self: ...

    @property
    @abstractmethod
    def label_count(self) -> int: ...

    @property
    @abstractmethod
    def mode_count(self) -> int: ...

    @abstractmethod
    def distances(self, coefficients: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, Pullback]:
        """The (points, labels) signed distances. The gradient pulled back is zero at most points."""

    @abstractmethod
    def truncate(self, mode_count: int) -> Self:
        """The model with at most its first `mode_count` modes."""

    def penalty(self, coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        """How implausible the shape is, as a negative log density, and the gradient of that."""
        return float(coefficients @ coefficients / 2), coefficients

    @property
    def limits(self) -> np.ndarray:
        """The (modes, 2) lowest and highest coefficients."""
        return np.tile([-3.0, 3.0], (self.mode_count, 1))

    def instance(self, coefficients: np.ndarray) -> Field:
        """Each label's signed distance on `grid`."""
        distances, _ = self.distances(coefficients, self.grid.points())
        return Field(self.grid, distances.reshape(*self.grid.shape, -1))

    def mean(self) -> Field:
        return self.instance(np.zeros(self.mode_count))

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        """The coefficients of a random plausible shape."""
        return np.clip(rng.standard_normal(self.mode_count), *self.limits.T)

    def project(self, shape: Field) -> np.ndarray:
        """The coefficients that best match these signed distances near their outlines."""
        from scipy.optimize import minimize

        if not self.mode_count:
            return np.zeros(0)
        target = shape.values.reshape(-1, self.label_count)
        weights = band_weights(target, shape.grid.spacing.min())
        near = np.flatnonzero(weights @ np.ones(self.label_count) >= min(0.1, weights.max()))
        near = np.random.default_rng(0).permutation(near)[:_PROJECTED_POINTS]
        points = shape.grid.to_world(np.column_stack(np.unravel_index(near, shape.grid.shape)))
        target, weights = target[near], weights[near] / weights[near].sum()

        def misfit(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
            distances, pullback = self.distances(coefficients, points)
            error = (distances - target).astype(float)
            return float((weights * error**2).sum()), pullback(2 * weights * error)[0].astype(float)

        return minimize(misfit, np.zeros(self.mode_count), jac=True, method="L-BFGS-B", bounds=self.limits).x

    def project_training(self, shapes: AlignedShapes) -> np.ndarray:
        """The (cases, modes) coefficients of the shapes that the model learned from."""
        return np.array([self.project(Field(shapes.grid, distances)) for distances in shapes.distances])
