"""Segmenting a pork middle after undoing its sag (Hansen 2005, chapter 10), and bending the labels back."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from shapeprior.carcass.straightening import plan_straightening
from shapeprior.errors import InputError, naming
from shapeprior.fitting.logits import sure_background
from shapeprior.geometry.case import Case
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.geometry.sampling import bounding_box
from shapeprior.segmenter.result import Segmentation


def straightened(case: Case) -> Case:
    with naming(case.name):
        if case.image is None:
            raise InputError("the sag is measured in the scan, and it has only a mask; add its scan")
        plan = plan_straightening(Image(case.labels.grid, case.image.voxels))
        return Case(case.name, plan.image, plan.forward(case.labels))


def segment_straightened(
    segment: Callable[[Image, LabelMap | None], Segmentation], image: Image, start: LabelMap | None
) -> Segmentation:
    """The pose stays that in the straightened scan."""
    plan = plan_straightening(image)
    found = segment(plan.image, start and plan.forward(start))
    # Bending back each voxel's number carries its label and all its logits at once.
    classes, *shape = found.box_logits.shape
    numbers = np.zeros(plan.grid.shape, np.int32)
    numbers[found.box] = np.arange(1, np.prod(shape) + 1).reshape(shape)
    numbers = plan.back(LabelMap(plan.grid, numbers)).voxels
    box = bounding_box(numbers) if numbers.any() else (slice(0, 1),) * 3
    logits = np.hstack([sure_background(classes, [1]), found.box_logits.reshape(classes, -1)])
    labels = np.zeros_like(image.voxels[0], found.labels.voxels.dtype)
    labels[box] = np.insert(found.labels.voxels[found.box].ravel(), 0, 0)[numbers[box]]
    return replace(
        found,
        labels=LabelMap(image.grid, labels, found.labels.names),
        box=box,
        box_logits=logits.take(numbers[box], 1),
    )
