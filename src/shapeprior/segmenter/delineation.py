"""From a fitted shape to probabilities on the scan's own grid."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shapeprior.fitting.refinement import label_logits, without_strays
from shapeprior.geometry.grid import Box
from shapeprior.geometry.pose import Pose
from shapeprior.geometry.sampling import box_around, resampled
from shapeprior.segmenter.doubt import Doubt
from shapeprior.segmenter.result import Quality
from shapeprior.segmenter.search import Finding, Search


@dataclass(frozen=True, eq=False)
class Delineation:
    """`probabilities` is (1 + labels, *box shape). Outside the scan's `box`, all is background."""

    box: Box
    probabilities: np.ndarray
    pose: Pose
    coefficients: np.ndarray
    quality: Quality | None


def delineate(search: Search, finding: Finding, refine: bool, doubt: Doubt | None) -> Delineation:
    """Without `doubt`, the result is not judged."""
    scene, placement = finding.scene, finding.placement
    quality = None
    if refine or doubt is not None:
        logits, shape_labels = label_logits(scene, placement, finding.observation)
        logits = without_strays(logits, shape_labels)
        quality = None if doubt is None else doubt.quality(search, finding, logits, shape_labels, refine)
    if not refine:
        logits, _ = label_logits(scene, placement, None)
    box = box_around(scene.scan.grid, logits.grid.corners(), (scene.factors - 1) / 2 - 1e-3)
    grid = scene.scan.grid.cropped(box)
    scores = logits.voxels if grid.matches(logits.grid, 1e-3) else resampled(logits.voxels, logits.grid, grid)
    # The floor keeps the exponential out of the slow subnormal numbers.
    scores = scores - scores.max(0)
    np.exp(np.maximum(scores, -60, out=scores), out=scores)
    scores /= scores.sum(0)
    return Delineation(box, scores, placement.pose, placement.coefficients, quality)
