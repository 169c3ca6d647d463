"""A normal distribution for each class, estimated anew in each round (Prakash 2017, 6.2 and algorithm 2)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapeprior.evidence.classical import LEAST_VARIANCE, RegionEvidence, RegionStatistics
from shapeprior.storable import storable

MOST_LOG_RATIO = 2.0


class Likelihood(RegionStatistics):
    """The thesis's sum of log ratios, divided by the region's size rather than the picture's.

    Ratios are capped: a soft outline would otherwise retreat from the class that is surer of itself.
    """

    def energy(self, occupancy: np.ndarray) -> tuple[float, np.ndarray]:
        return float(np.vdot(occupancy, self._costs)), self._costs

    def log_densities(self, values: np.ndarray) -> np.ndarray:
        densities = np.empty((len(self._normals), len(values)))
        for row, (mean, variances, axes) in zip(densities, self._normals, strict=True):
            row[:] = -(((values - mean) @ axes) ** 2 @ (1 / variances) + np.log(variances).sum()) / 2
        return densities.T

    @cached_property
    def _normals(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Each class's mean and principal variances and axes, from the hard partition."""
        normals = []
        for number in range(self.occupancy.shape[1]):
            own = self.values[self.classes == number]
            mean = own.sum(0) / (len(own) + 1)
            scatter = (own - mean).T @ (own - mean) + np.eye(len(mean))
            variances, axes = np.linalg.eigh(scatter / (len(own) + 1))
            normals.append((mean, variances + LEAST_VARIANCE, axes))
        return normals

    @cached_property
    def _costs(self) -> np.ndarray:
        densities = self.log_densities(self.values)
        ratios = np.minimum(densities.max(1, keepdims=True) - densities, MOST_LOG_RATIO)
        return np.ascontiguousarray(ratios / (MOST_LOG_RATIO * len(ratios)))


@storable("gaussian")
@dataclass(frozen=True)
class Gaussian(RegionEvidence):
    statistics = Likelihood
    shape_weight = 0.002
    band = 1.5
