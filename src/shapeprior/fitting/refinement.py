"""From a fitted shape to each voxel's label probabilities."""

from __future__ import annotations

import numpy as np

from shapeprior.evidence.evidence import Evidence, Scene
from shapeprior.evidence.network import softmax
from shapeprior.fitting.occupancy import occupancy
from shapeprior.fitting.placement import Placement
from shapeprior.geometry.image import Image
from shapeprior.geometry.sampling import box_around

PRIOR = 0.3
SMOOTH = 0.0


def label_logits(evidence: Evidence, scene: Scene, placement: Placement, refine: bool) -> Image:
    grid = scene.grid.cropped(box := box_around(scene.grid, placement.corners()))
    frame = scene.frame
    distances = placement.distances(grid.points()) / np.float32(scene.voxel)
    nearest = distances.min(1)
    logits = np.column_stack([nearest, -distances]).astype(np.float32)
    if refine:
        near = np.flatnonzero(nearest < 0.8 * frame.reach / frame.voxel)
        voxels = np.column_stack(np.unravel_index(near, grid.shape)) + [part.start for part in box]
        observation = evidence.observe(scene, placement.pose, voxels, occupancy(distances[near], 1.5)[0])
        logits[near] = PRIOR * logits[near] + observation.log_probabilities(voxels)
    return Image(grid, logits.T.reshape(-1, *grid.shape))
