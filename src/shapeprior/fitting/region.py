"""Regions of interest: the voxels that one round of fitting looks at."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from shapeprior.evidence.evidence import Scene
from shapeprior.fitting.placement import Placement
from shapeprior.geometry.sampling import box_around


class Region(ABC):
    @abstractmethod
    def voxels(self, scene: Scene, placement: Placement) -> np.ndarray:
        """Indices of voxels of the scene, each standing for an equal share of the region."""


@dataclass(frozen=True)
class Band(Region):
    """From `inside` within the outlines to `outside` beyond them, in model units (Hansen 2005, 12.1).

    Larger regions are thinned evenly to about `samples` voxels.
    """

    outside: float
    inside: float = np.inf
    samples: int = 3000

    def voxels(self, scene: Scene, placement: Placement) -> np.ndarray:
        grid, scale = scene.grid, placement.pose.scale
        box = box_around(
            grid, placement.corners(), max(self.outside - scene.frame.reach, 0) * scale / grid.spacing
        )
        low, size = np.array([(part.start, part.stop - part.start) for part in box]).T
        found, tried, total = [], 0, int(size.prod())
        # A step coprime to the count visits every voxel once, and any first part of the visit is even.
        step = next(
            step for step in range(int(total * 0.381966) + 1, 2 * total + 2) if np.gcd(step, total) == 1
        )
        while tried < total and (count := sum(map(len, found))) < 0.9 * self.samples:
            more = int((self.samples - count) * tried / max(count, 0.05 * tried)) if tried else self.samples
            visits = np.arange(tried, min(tried + more + 1, total)) * step % total
            voxels = np.column_stack(np.unravel_index(np.sort(visits), size)) + low
            distances = placement.distances(grid.to_world(voxels)) / scale
            found.append(voxels[((distances < self.outside) & (distances > -self.inside)).any(1)])
            tried += len(visits)
        return np.concatenate(found)
