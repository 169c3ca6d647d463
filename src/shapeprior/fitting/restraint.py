"""What keeps a fitted shape plausible: a limit on its coefficients, and a penalty."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shapeprior.shapes.model import ShapeModel
from shapeprior.storable import storable

LIMITS = ("box", "ellipsoid")
PENALTIES = ("model", "l1", "none")

_LAPLACE = np.sqrt(2)
"""The slope of minus the log density of a Laplace distribution of variance one."""


@storable("restraint")
@dataclass(frozen=True)
class Restraint:
    """Maps the optimiser's variables, which have only bounds, to coefficients and their penalty.

    `size` is the box's half-width or the ellipsoid's radius (Hansen 2005, 14.1.3), in standard
    deviations. Variables beyond the ellipsoid stand for the nearest point on it. For the L1 penalty
    (Prakash 2017, 6.1) each coefficient is split into a positive and a negative part, so that the
    objective stays smooth and unused modes are exactly zero.
    """

    limit: str = "box"
    size: float | None = None
    penalty: str = "model"
    weight: float = 1.0

    def variables(self, coefficients: np.ndarray) -> np.ndarray:
        if self.penalty != "l1":
            return coefficients
        return np.concatenate([coefficients.clip(0), (-coefficients).clip(0)])

    def bounds(self, shape: ShapeModel, coefficients: np.ndarray, free: np.ndarray | bool) -> np.ndarray:
        """The (variables, 2) bounds. Coefficients that are not `free` keep their values."""
        if self.limit == "ellipsoid":
            limits = np.tile([-1.0, 1.0], (shape.mode_count, 1)) * self._radius(shape)
        else:
            limits = shape.limits if self.size is None else shape.limits * (self.size / 3)
        ends = [self.variables(np.where(free, end, coefficients)) for end in limits.T]
        return np.sort(np.column_stack(ends), axis=1)

    def apply(
        self, shape: ShapeModel, variables: np.ndarray
    ) -> tuple[np.ndarray, float, Callable[[np.ndarray, float], np.ndarray]]:
        """The coefficients, the penalty, and the pullback of gradients in both to the variables."""
        split, count = self.penalty == "l1", shape.mode_count
        wanted = variables[:count] - variables[count:] if split else variables
        length = float(np.linalg.norm(wanted))
        shrink = min(1, self._radius(shape) / max(length, 1e-9)) if self.limit == "ellipsoid" else 1
        penalty, slope = shape.penalty(wanted) if self.penalty == "model" else (0.0, 0.0)
        if split:
            penalty, slope = _LAPLACE * float(variables.sum()), _LAPLACE

        def pullback(by_coefficient: np.ndarray, by_penalty: float) -> np.ndarray:
            if shrink < 1:
                by_coefficient = shrink * (by_coefficient - wanted * (wanted @ by_coefficient) / length**2)
            by_variable = np.concatenate([by_coefficient, -by_coefficient]) if split else by_coefficient
            return by_variable + by_penalty * self.weight * slope

        return shrink * wanted, self.weight * penalty, pullback

    def _radius(self, shape: ShapeModel) -> float:
        """By default, one that holds nearly all of a normal distribution with this many modes."""
        return self.size or float(np.sqrt(shape.mode_count) + 2)
