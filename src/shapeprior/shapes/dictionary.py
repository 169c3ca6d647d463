"""The Riemannian dictionary as a shape model, which Prakash 2017 left as future work."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from shapeprior.shapes import kendall_space as space
from shapeprior.shapes.alignment import AlignedShapes
from shapeprior.shapes.explicit import KEPT_VARIANCE, MOST_MODES, ExplicitModel, Surface, TrainingPoints
from shapeprior.shapes.sparse_coding import Dictionary
from shapeprior.storable import storable

_ACTIVE_ATOMS = 4
_ROUNDING = 0.1
"""The penalty's corner is rounded within this many standard deviations, so that it has a gradient."""


@storable("dictionary")
@dataclass(frozen=True, eq=False)
class DictionaryModel(ExplicitModel):
    """A shape is the weighted Fréchet mean of `atoms`, of which the first is the population's mean.

    Coefficients times `unit` are the other atoms' weights, and the first takes what is left of one.
    So an L1 penalty does favour few atoms. Atoms are turned onto the mean once, not onto each result.
    """

    atoms: np.ndarray
    unit: float

    @classmethod
    def learn(cls, shapes: AlignedShapes, rng: np.random.Generator) -> Self:
        training = TrainingPoints.of(shapes)
        atoms = Dictionary.fit(training.points, MOST_MODES, _ACTIVE_ATOMS).atoms
        logs, tangents = (space.log(training.mean, each) for each in (atoms, space.preshape(training.points)))
        logs = logs[_by_usefulness(logs.reshape(len(logs), -1), tangents.reshape(len(tangents), -1))]
        # Random coefficients then give shapes as far from the mean as the training shapes are.
        variance = (tangents**2).sum() / max(len(tangents) - 1, 1)
        unit = float(np.sqrt(variance / (logs**2).sum())) if len(logs) else 1.0
        atoms = np.concatenate([training.mean[np.newaxis], space.exp(training.mean, logs)])
        return cls(shapes.grid, Surface.of(training, unit * logs, shapes.frame.reach), atoms, unit)

    def departure(self, coefficients: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        span, atoms = self._coordinates
        weights = np.concatenate([[1 - self.unit * coefficients.sum()], self.unit * coefficients])
        mean = atoms[0]
        for _ in range(100):
            cosines = np.clip(atoms @ mean, -1, 1)
            stretches = 1 / np.sinc(np.arccos(cosines) / np.pi)
            previous, mean = mean, (weights * stretches) @ atoms
            mean /= np.linalg.norm(mean)
            if np.abs(mean - previous).max() < 1e-11:
                break

        def pullback(gradient: np.ndarray) -> np.ndarray:
            # The weighted logs stay zero, so the mean moves by the inverse Hessian of the squared distances.
            logs = stretches[:, np.newaxis] * (atoms - np.outer(cosines, mean))
            across = stretches * cosines
            along = weights * (1 - across) / np.maximum(np.vecdot(logs, logs), 1e-12)
            hessian = (weights @ across) * np.eye(len(mean)) + logs.T * along @ logs
            by_weight = logs @ np.linalg.solve(hessian, gradient.ravel() @ span)
            return self.unit * (by_weight[1:] - by_weight[0])

        return (span @ mean).reshape(self.atoms.shape[1:]) - self.atoms[0], pullback

    def penalty(self, coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        """That of Laplace distributions of variance one."""
        sizes = np.hypot(coefficients, _ROUNDING)
        return float(np.sqrt(2) * (sizes - _ROUNDING).sum()), np.sqrt(2) * coefficients / sizes

    @property
    def limits(self) -> np.ndarray:
        """Wide enough to reach each atom itself."""
        return np.tile([-3.0, max(3.0, 1 / self.unit)], (self.mode_count, 1))

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        return np.clip(rng.laplace(0, np.sqrt(0.5), self.mode_count), *self.limits.T)

    def truncate(self, mode_count: int) -> Self:
        return replace(self, surface=self.surface.truncate(mode_count), atoms=self.atoms[: 1 + mode_count])

    @cached_property
    def _coordinates(self) -> tuple[np.ndarray, np.ndarray]:
        """Orthonormal columns that span the atoms, and each atom's coordinates in them."""
        span, coordinates = np.linalg.qr(self.atoms.reshape(len(self.atoms), -1).T)
        return span, coordinates.T


def _by_usefulness(logs: np.ndarray, tangents: np.ndarray) -> np.ndarray:
    """As many atoms as explain `KEPT_VARIANCE`, each explaining most of what those before it leave."""
    order: list[int] = []
    unexplained = total = (tangents**2).sum()
    while len(order) < len(logs) and unexplained > (1 - KEPT_VARIANCE) * total + 1e-12:
        units = logs / (np.linalg.norm(logs, axis=1, keepdims=True) + 1e-9)
        gains = ((units @ tangents.T) ** 2).sum(axis=1)
        gains[order] = -1
        order.append(best := int(gains.argmax()))
        logs, unexplained = logs - np.outer(logs @ units[best], units[best]), unexplained - gains[best]
    return np.array(order, int)
