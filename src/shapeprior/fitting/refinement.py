"""From a fitted shape to each voxel's label."""

from __future__ import annotations

import numpy as np

from shapeprior.evidence.evidence import Observation, Scene
from shapeprior.fitting.placement import Placement
from shapeprior.geometry.image import Image
from shapeprior.geometry.sampling import bounding_box, box_around, resampled

PRIOR = 0.2
"""The logit that a voxel's depth in the fitted shape adds, before `Observation.shape_trust`."""
UNSURE = 4.0
"""A voxel whose best class leads by less is evaluated itself, and not interpolated."""
NEAR = 0.8
"""How far from the fitted shape evidence is asked for, as a share of the frame's reach."""
CAP = 8.0


def _depths(scene: Scene, placement: Placement, points: np.ndarray) -> np.ndarray:
    """The (1 + labels, points) depths within the background and each label, in voxels."""
    distances = placement.distances(points).T / np.float32(scene.frame.voxel * placement.pose.scale)
    distances = np.ascontiguousarray(distances)
    return np.concatenate([distances.min(0, keepdims=True), -distances], dtype=np.float32)


def label_logits(
    scene: Scene, placement: Placement, observation: Observation | None
) -> tuple[Image, np.ndarray]:
    """Logits of the background and each label on a box of the scene, and the labels of the shape alone.

    With an observation, the shape's depth is added to its log-probabilities; without, it stands alone.
    Every other voxel is evaluated first, and then those whose label that leaves in doubt.
    """
    strides = [1 if axis == scene.slice_axis else 2 for axis in range(scene.grid.ndim)]
    box = box_around(scene.grid, placement.corners())
    lattice = scene.grid.cropped(
        tuple(slice(part.start, part.stop, step) for part, step in zip(box, strides, strict=True))
    )
    coarse = _depths(scene, placement, lattice.points()).reshape(-1, *lattice.shape)
    near = coarse[0] <= max(NEAR * scene.frame.reach / scene.frame.voxel, coarse[0].min())
    grid = scene.grid.cropped(
        box := box_around(scene.grid, lattice.cropped(bounding_box(near)).corners(), 0.5)
    )
    depths = resampled(coarse.copy(), lattice, grid)
    if observation is None:
        unsure = _margin(depths) < 3
        depths[:, unsure] = _depths(scene, placement, grid.to_world(np.argwhere(unsure)))
        return Image(grid, 2 * depths), strongest(depths)

    def opinion(points: np.ndarray) -> np.ndarray:
        logits = observation.log_probabilities(scene.grid.to_index(points).round().astype(int)).T
        return np.maximum(logits, -CAP)

    coarse[0], coarse[1:] = 0, -CAP
    coarse[:, near] = opinion(lattice.to_world(np.argwhere(near)))
    logits = resampled(coarse, lattice, grid)
    # The shape's own outline is always looked at, since a thin part can slip through the lattice.
    unsure = (_margin(logits) < UNSURE) | (_margin(depths) < 1)
    logits[:, unsure] = opinion(grid.to_world(np.argwhere(unsure)))
    return Image(grid, logits + PRIOR * observation.shape_trust * depths), strongest(depths)


def strongest(logits: np.ndarray) -> np.ndarray:
    """`argmax` over the first axis, which NumPy does slowly."""
    best, winner = logits[0], np.zeros(logits.shape[1:], np.min_scalar_type(len(logits)))
    for number in range(1, len(logits)):
        winner[logits[number] > best] = number
        best = np.maximum(best, logits[number])
    return winner


def _margin(logits: np.ndarray) -> np.ndarray:
    """By how much the best class leads the next."""
    first, second = np.maximum(logits[0], logits[1]), np.minimum(logits[0], logits[1])
    for other in logits[2:]:
        first, second = np.maximum(first, other), np.maximum(second, np.minimum(first, other))
    return first - second


def without_strays(logits: Image, shape_labels: np.ndarray) -> Image:
    """Suppress pieces of a label that lie mostly outside its fitted shape. The best match always stays."""
    from scipy import ndimage

    values, labels = np.array(logits.voxels), strongest(logits.voxels)
    for number in range(1, len(values)):
        if not (mask := labels == number).any():
            continue
        box = bounding_box(mask)
        pieces, count = ndimage.label(mask[box], np.ones((3,) * labels.ndim))
        if count > 1:
            sizes = np.bincount(pieces.ravel())
            shared = np.bincount(pieces[shape_labels[box] == number], minlength=count + 1)
            kept = shared > 0.25 * sizes
            kept[[0, 1 + (shared + sizes / mask.size)[1:].argmax()]] = True
            values[number][box][~kept[pieces]] -= 2 * CAP
    return Image(logits.grid, values)
