"""A region of interest that stops short of the neighbouring objects (Hansen 2005, chapter 17)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shapeprior.evidence.evidence import Scene
from shapeprior.fitting.placement import Placement
from shapeprior.fitting.region import Band, Region
from shapeprior.geometry.boundary import contour_lines
from shapeprior.geometry.cheapest_path import cheapest_path
from shapeprior.geometry.curves import evenly_spaced, profiles, savitzky_golay, signed_area, unit
from shapeprior.geometry.sampling import box_around

_DEPTHS = 12
_MOVE_COSTS = (0.0, 0.02, 0.08)
NEAREST = 2.0
"""In voxels. The band always keeps this much, or an outline within another object could never move."""
_FOREIGN = 3.0
"""What lies this many times the contrast beyond the object's intensity counts as air."""


@dataclass(frozen=True)
class IntelligentBand(Region):
    """The part of a 2D band inside the cheapest closed path around each outline.

    The object may be the brighter or the darker side, and channels are projected on that contrast.
    """

    band: Band

    def voxels(self, scene: Scene, placement: Placement) -> np.ndarray:
        from scipy.spatial import KDTree

        grid, voxels = scene.grid, self.band.voxels(scene, placement)
        distances = placement.distances(grid.to_world(voxels)).min(1)
        inside = distances < 0
        if inside.all() or not inside.any():
            return voxels
        values = scene.image.voxels[(slice(None), *voxels.T)]
        own, other = np.median(values[:, inside], axis=1), np.median(values[:, ~inside], axis=1)
        weights = (own - other) / (((own - other) ** 2).sum() + 1e-12)
        likeness = np.tensordot(weights, scene.image.voxels, 1) - weights @ other

        box, step = box_around(grid, grid.to_world(voxels[inside]), 2), complex(*grid.spacing)
        mask = placement.distances((part := grid.cropped(box)).points()).min(1).reshape(part.shape) < 0
        depths = np.linspace(0, self.band.outside * placement.pose.scale, _DEPTHS + 1)[1:]
        starts, widths = [], []
        for line in contour_lines(mask):
            loop = (line + [each.start for each in box]) * grid.spacing @ [1, 1j]
            loop = evenly_spaced(savitzky_golay(loop, 7), 2 * scene.voxel)[:-1]
            normals = unit(np.roll(loop, -1) - np.roll(loop, 1)) * -1j * np.sign(signed_area(loop))
            # Around a hole, the loop's own outside is the object.
            probes = np.array([(loop + side * scene.voxel * normals).view(float) for side in (1, -1)])
            ahead, behind = (
                placement.distances(part.to_world(probe / grid.spacing - [each.start for each in box])).min(1)
                for probe in probes.reshape(2, -1, 2)
            )
            normals *= 1 if ahead.sum() >= behind.sum() else -1
            table = profiles(likeness.T, step, loop, normals, depths)
            widths.append(depths[cheapest_path(path_costs(table), _MOVE_COSTS, closed=True)])
            starts.append(loop)
        nearest = KDTree(np.concatenate(starts).view(float).reshape(-1, 2)).query(voxels * grid.spacing)[1]
        return voxels[distances <= np.maximum(np.concatenate(widths)[nearest], NEAREST * scene.voxel)]


def path_costs(likeness: np.ndarray) -> np.ndarray:
    """The cost of ending each of (rays, depths) rays at each depth, as in 17.2.

    A likeness of 1 is the object's intensity, and 0 that of its usual surroundings.
    """
    threshold = 0.5
    means = (threshold + np.cumsum(likeness.clip(0, 1), axis=1)) / np.arange(2, likeness.shape[1] + 2)
    return np.where((likeness < threshold) & (likeness > 1 - _FOREIGN), means, 1.0)
