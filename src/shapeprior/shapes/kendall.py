"""Riemannian PCA of corresponding points, as a shape model (Prakash 2017, equation 6.1)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shapeprior.shapes import kendall_space as space
from shapeprior.shapes.alignment import AlignedShapes
from shapeprior.shapes.explicit import KEPT_VARIANCE, MOST_MODES, ExplicitModel, Surface, TrainingPoints
from shapeprior.shapes.tangent_pca import TangentPCA
from shapeprior.storable import storable


@storable("kendall")
@dataclass(frozen=True, eq=False)
class KendallModel(ExplicitModel):
    """Modes are kept up to `KEPT_VARIANCE` of the variance, and at most `MOST_MODES`."""

    pca: TangentPCA

    @classmethod
    def learn(cls, shapes: AlignedShapes, rng: np.random.Generator) -> Self:
        training = TrainingPoints.of(shapes)
        pca = TangentPCA.about(training.mean, space.preshape(training.points))
        shares = pca.percent_variance / 100
        pca = pca.truncate(min(MOST_MODES, int((np.cumsum(shares) - shares < KEPT_VARIANCE).sum())))
        directions = pca.deviations[:, np.newaxis, np.newaxis] * pca.modes
        return cls(shapes.grid, Surface.of(training, directions, shapes.frame.reach), pca)

    def departure(self, coefficients: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        pca = self.pca
        tangent = pca.tangent(coefficients)

        def pullback(gradient: np.ndarray) -> np.ndarray:
            return pca.deviations * np.tensordot(pca.modes, space.exp_pullback(pca.mean, tangent, gradient))

        return space.exp(pca.mean, tangent) - pca.mean, pullback

    def truncate(self, mode_count: int) -> Self:
        return replace(self, surface=self.surface.truncate(mode_count), pca=self.pca.truncate(mode_count))
