"""Regions of interest: the voxels that one round of fitting looks at."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from shapeprior.evidence.evidence import Scene
from shapeprior.fitting.placement import Placement
from shapeprior.geometry.sampling import box_around

_TRUE = 0.75
"""The share of their reach within which a model's distances are true."""
_MOST_TRIES = 40
_IRRATIONAL = {2: 1.32471795724, 3: 1.22074408461}
"""The roots of x^(d + 1) = x + 1, whose powers are far from all ratios of small numbers."""


class Region(ABC):
    @abstractmethod
    def voxels(self, scene: Scene, placement: Placement) -> np.ndarray:
        """Indices of voxels of the scene, spread evenly over the region."""


@dataclass(frozen=True)
class Band(Region):
    """From `inside` within the outlines to `outside` beyond them, in model units (Hansen 2005, 12.1).

    Larger regions are thinned evenly to about `samples` voxels. The model's distances end at `reach`.
    """

    outside: float
    inside: float = np.inf
    samples: int = 3000
    reach: float = np.inf

    def voxels(self, scene: Scene, placement: Placement) -> np.ndarray:
        grid, scale = scene.grid, placement.pose.scale
        box = box_around(grid, placement.corners(), max(self.outside - self.reach, 0) * scale / grid.spacing)
        low, size = np.array([(part.start, part.stop - part.start) for part in box]).T

        def held(numbers: np.ndarray) -> np.ndarray:
            voxels = np.column_stack(np.unravel_index(np.sort(numbers), size)) + low
            return voxels[self._holds(placement, grid.to_world(voxels))]

        if size.prod() > self.samples:
            found = held(_scattered(size, 0, self.samples))
            needed = self.samples * min(self.samples / max(len(found), 1), _MOST_TRIES)
            if needed <= self.samples:
                return found
            if needed < size.prod():
                return np.concatenate([found, held(_scattered(size, self.samples, int(needed) + 1))])
        return held(np.arange(size.prod()))

    def _holds(self, placement: Placement, points: np.ndarray) -> np.ndarray:
        distances = placement.distances(points) / placement.pose.scale
        held = ((distances < min(self.outside, _TRUE * self.reach)) & (distances > -self.inside)).any(1)
        if self.outside > _TRUE * self.reach and held.any():
            from scipy.spatial import KDTree

            # Further out, a distance is measured by way of the nearest point where it is true.
            nearest = distances.min(1)
            far = np.flatnonzero(nearest >= _TRUE * self.reach)
            ways, known = KDTree(points[held]).query(points[far])
            held[far] = ways / placement.pose.scale + nearest[held][known] < self.outside
        return held


@dataclass(frozen=True)
class AroundParts(Region):
    """A region around each of some coupled objects, by their numbers, so that small ones count too."""

    regions: Mapping[int, Region]

    def voxels(self, scene: Scene, placement: Placement) -> np.ndarray:
        parts = ((region, placement.part(number)) for number, region in self.regions.items())
        found = [
            region.voxels(scene, part) for region, part in parts if len(part.absent) < part.shape.label_count
        ]
        return np.concatenate([np.zeros((0, scene.grid.ndim), int), *found])


def _scattered(size: np.ndarray, first: int, stop: int) -> np.ndarray:
    """Flat indices into a box, from a sequence that covers it evenly wherever it stops."""
    steps = _IRRATIONAL[len(size)] ** -np.arange(1, 1 + len(size))
    places = np.outer(steps, np.arange(first, stop)) + 0.5
    places -= np.floor(places)
    return np.ravel_multi_index(tuple((places * size[:, np.newaxis]).astype(int)), size)
