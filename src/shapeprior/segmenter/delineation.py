"""From a fitted shape to logits on the scan's own grid."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shapeprior.fitting.refinement import Refinement
from shapeprior.geometry.grid import Box
from shapeprior.geometry.pose import Pose
from shapeprior.geometry.sampling import box_around, resampled
from shapeprior.segmenter.doubt import Doubt
from shapeprior.segmenter.result import Quality
from shapeprior.segmenter.search import Finding, Search


@dataclass(frozen=True, eq=False)
class Delineation:
    """`logits` is (1 + labels, *box shape). Outside the scan's `box`, all is background."""

    box: Box
    logits: np.ndarray
    pose: Pose
    coefficients: np.ndarray
    quality: Quality | None


def delineate(search: Search, finding: Finding, refine: bool, doubt: Doubt | None) -> Delineation:
    """Without `doubt`, the result is not judged."""
    scene, placement, quality = finding.scene, finding.placement, None
    refinement = Refinement.of(scene, placement, finding.observation)
    if refine or doubt is not None:
        logits = refinement.logits(search.offsets)
        if doubt is not None:
            quality = doubt.quality(search, finding, logits, refinement.shape_labels, refine)
    if not refine:
        logits = refinement.shape_logits()
    box = box_around(scene.scan.grid, logits.grid.corners(), (scene.factors - 1) / 2 - 1e-3)
    grid = scene.scan.grid.cropped(box)
    scores = logits.voxels if grid.matches(logits.grid, 1e-3) else resampled(logits.voxels, logits.grid, grid)
    return Delineation(box, scores, placement.pose, placement.coefficients, quality)
