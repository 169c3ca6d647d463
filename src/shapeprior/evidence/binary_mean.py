"""The binary mean energy: objects should differ from their surroundings (Hansen 2005, 12.13)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapeprior.evidence.chan_vese import Evenness
from shapeprior.evidence.classical import RegionEvidence
from shapeprior.storable import storable


class Separation(Evenness):
    """Minus the squared difference between each label's mean and the background's, weighted by its size.

    In the thesis's form, a label smaller than the background gains by shrinking to its most distinct
    voxels, and bright labels gain if a dark one vanishes into the background. So the background's mean is
    frozen for a round, and each label's is diluted with as much background again. The outline then settles
    midway between the two means, as the thesis's does where both regions are equally large.
    """

    def energy(self, occupancy: np.ndarray) -> tuple[float, np.ndarray]:
        means, sizes = (each[1:] for each in self.means(occupancy))
        background, dilution = self._frozen
        gaps, kept = means - background, sizes / (sizes + dilution)
        weights = 4 * kept**2 * dilution / self.values.size
        pulls, terms = 2 * (weights / sizes)[:, np.newaxis] * gaps, weights * (gaps**2).sum(1)
        offsets = (means * pulls).sum(1) - 2 * terms * (1 - kept) / sizes
        return float(1 - terms.sum()), np.pad(offsets - self.values @ pulls.T, ((0, 0), (1, 0)))

    @cached_property
    def _frozen(self) -> tuple[np.ndarray, np.ndarray]:
        """The background's mean, and each label's size, at the start of the round."""
        means, sizes = self.means(self.occupancy)
        return means[0], sizes[1:]


@storable("binary-mean")
@dataclass(frozen=True)
class BinaryMean(RegionEvidence):
    statistics = Separation
    shape_weight = 0.002
    band = 1.5
