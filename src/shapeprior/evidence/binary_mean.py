"""The binary mean energy: objects should differ from their surroundings (Hansen 2005, 12.13)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapeprior.evidence.chan_vese import Evenness
from shapeprior.evidence.classical import RegionEvidence
from shapeprior.storable import storable


class Separation(Evenness):
    """Minus the squared difference between each label's mean and that around it, averaged over labels."""

    def energy(self, occupancy: np.ndarray) -> tuple[float, np.ndarray]:
        # Two equal classes lie at most two standard deviations apart.
        weight = 1 / (4 * self.values.shape[1] * len(self._vicinities))
        energy, gradient = 1.0, np.zeros(occupancy.shape)
        for label, (other, near) in enumerate(self._vicinities, 1):
            values, shares = self.values[near], occupancy[near][:, [label, other]]
            sizes = shares.sum(0) + 1
            means = shares.T @ values / sizes[:, np.newaxis]
            gap = means[0] - means[1]
            energy -= weight * gap @ gap
            pulls = (values @ gap)[:, np.newaxis] - means @ gap
            gradient[near[:, np.newaxis], [label, other]] += 2 * weight * pulls / (sizes * [-1, 1])
        return float(energy), gradient

    @cached_property
    def _vicinities(self) -> list[tuple[int, np.ndarray]]:
        """For each label, the class that mostly surrounds it, and the voxels in which the two are compared.

        A single label has the whole region. Each of several has itself and as much again around it.
        """
        everything, count = np.arange(len(self.values)), self.occupancy.shape[1] - 1
        if count == 1:
            return [(0, everything)]
        from scipy.spatial import KDTree

        points, vicinities = self.scene.grid.to_world(self.voxels), []
        for label in range(1, 1 + count):
            own, others = everything[self.classes == label], everything[self.classes != label]
            around = others[np.argsort(KDTree(points[own]).query(points[others])[0])[: len(own)]]
            other = int(np.bincount(self.classes[around], minlength=1).argmax())
            vicinities.append((other, np.concatenate([own, around])))
        return vicinities


@storable("binary-mean")
@dataclass(frozen=True)
class BinaryMean(RegionEvidence):
    statistics = Separation
    shape_weight = 0.002
    # The outline settles midway between the means only where the band is as large as the object.
    band = 0.8
