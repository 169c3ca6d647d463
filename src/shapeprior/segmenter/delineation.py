"""From a fitted shape to logits on the scan's own grid."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from shapeprior.fitting.refinement import Refinement
from shapeprior.geometry.grid import Box
from shapeprior.geometry.image import LabelMap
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
    refinement, quality = Refinement.of(finding.scene, finding.placement, finding.observation), None
    if refine or doubt is not None:
        logits = refinement.logits(search.offsets)
    if doubt is not None:
        if (better := _refitted(search, finding, refinement.main_part(logits))) is not None:
            finding, refinement = better, Refinement.of(better.scene, better.placement, better.observation)
            logits = refinement.logits(search.offsets)
        quality = doubt.quality(search, finding, logits, refinement.shape_labels, refine)
    if not refine:
        logits = refinement.shape_logits()
    scene, placement = finding.scene, finding.placement
    box = box_around(scene.scan.grid, logits.grid.corners(), (scene.factors - 1) / 2 - 1e-3)
    grid = scene.scan.grid.cropped(box)
    scores = logits.voxels if grid.matches(logits.grid, 1e-3) else resampled(logits.voxels, logits.grid, grid)
    return Delineation(box, scores, placement.pose, placement.coefficients, quality)


def _refitted(search: Search, finding: Finding, part: LabelMap | None) -> Finding | None:
    """A fit from the main part of a result that fell apart, if that agrees better with the evidence.

    Learned evidence is told where the shape lies, so it can confirm one that reaches into a look-alike.
    """
    if part is None or not search.evidence.needs_scans or finding.placement.absent:
        return None
    numbers = tuple(range(1, 1 + search.shape.label_count))
    other = search.find(finding.scene.scan, search.pose_from(part, numbers))
    better = other.agreement() > finding.agreement()
    return replace(other, score=finding.score, rival=finding.rival) if better else None
