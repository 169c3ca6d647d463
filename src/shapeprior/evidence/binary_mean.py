"""The binary mean energy: objects should differ from their surroundings (Hansen 2005, 12.13)."""

from dataclasses import dataclass

import numpy as np

from shapeprior.evidence.chan_vese import Evenness
from shapeprior.evidence.classical import RegionEvidence
from shapeprior.storable import storable


class Separation(Evenness):
    """Minus the squared difference between each label's mean and the background's, averaged over labels.

    A label much smaller than the background gains by shrinking to its most distinct part.
    """

    def energy(self, occupancy: np.ndarray) -> tuple[float, np.ndarray]:
        means, sizes = self.means(occupancy)
        gaps = means[1:] - means[0]
        # Two equal classes lie at most two standard deviations apart.
        weight = 1 / (4 * gaps.size)
        by_mean = 2 * weight * np.vstack([gaps.sum(0), -gaps]) / sizes[:, np.newaxis]
        return float(1 - weight * (gaps**2).sum()), self.values @ by_mean.T - (means * by_mean).sum(1)


@storable("binary-mean")
@dataclass(frozen=True)
class BinaryMean(RegionEvidence):
    statistics = Separation
    shape_weight = 0.002
    # The outline settles midway between the means only where the band is as large as the object.
    band = 0.8
