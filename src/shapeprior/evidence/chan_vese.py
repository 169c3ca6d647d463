"""The Chan-Vese energy: each class should be even (Hansen 2005, 12.14)."""

from dataclasses import dataclass

import numpy as np

from shapeprior.evidence.classical import LEAST_VARIANCE, RegionEvidence, RegionStatistics
from shapeprior.storable import storable


class Evenness(RegionStatistics):
    """The share of the region's variance that is left within the classes. Each label has its own mean."""

    def energy(self, occupancy: np.ndarray) -> tuple[float, np.ndarray]:
        means, sizes = self.means(occupancy)
        squares = (means**2).sum(1)
        gradient = (squares - 2 * self.values @ means.T) / self.values.size
        return float(1 - sizes @ squares / self.values.size), gradient

    def log_densities(self, values: np.ndarray) -> np.ndarray:
        """Those of normal distributions with one variance, which this energy assumes."""
        means, sizes = self.means(self.occupancy)
        variances = np.maximum(1 - sizes @ means**2 / len(self.values), LEAST_VARIANCE)
        return values @ (means / variances).T - (means**2 / variances).sum(1) / 2


@storable("chan-vese")
@dataclass(frozen=True)
class ChanVese(RegionEvidence):
    statistics = Evenness
    shape_weight = 0.002
    band = 1.5
