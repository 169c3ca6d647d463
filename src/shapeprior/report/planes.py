"""Cuts through a scan and its labels, turned as radiologists view them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shapeprior.evaluation.measurements import slice_counts
from shapeprior.geometry.grid import Box
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.geometry.orientation import Reorientation

_CONTEXT = 1.5


@dataclass(frozen=True)
class View:
    """The world axes that run across and down a picture, and its sides: left, right, top, bottom."""

    across: int
    down: int
    sides: str

    def cut(self, array: np.ndarray, box: Box, through: Sequence[int]) -> np.ndarray:
        """The (rows, columns) picture of an array whose axes follow LPS."""
        plane = array[tuple(box[a] if a in (self.across, self.down) else through[a] for a in range(len(box)))]
        return plane.swapaxes(0, 1)[:: -1 if self.down == 2 else 1]


VIEWS = {2: [View(0, 1, "")], 3: [View(0, 1, "RLAP"), View(0, 2, "RLSI"), View(1, 2, "APSI")]}


@dataclass(frozen=True, eq=False)
class Plane:
    """Grey levels as bytes, the same cut through each label map, and the physical width and height."""

    grey: np.ndarray
    labels: list[np.ndarray]
    size: tuple[float, float]
    sides: str


def planes(image: Image, label_maps: Sequence[LabelMap], within: Box | None = None) -> list[Plane]:
    """The first channel where the labels are widest, with some surroundings. All labels lie `within`."""
    turn = Reorientation.to_world_axes(image.grid)
    within = within or tuple(slice(0, size) for size in image.grid.shape)
    labelled = np.logical_or.reduce([labels.voxels[within] != 0 for labels in label_maps])
    counts = [np.zeros(size) for size in image.grid.shape]
    for whole, part, found in zip(counts, within, slice_counts(labelled), strict=True):
        whole[part] = found
    counts = [counts[axis][flip] for axis, flip in zip(turn.order, turn.flips, strict=True)]
    spacing = image.grid.spacing[list(turn.order)]
    box, through = _surroundings(counts, spacing)

    views = VIEWS[image.grid.ndim]
    cuts = _windowed([view.cut(turn.apply(image.voxels[0]), box, through) for view in views])
    return [
        Plane(
            grey,
            [view.cut(turn.apply(labels.voxels), box, through) for labels in label_maps],
            (float(grey.shape[1] * spacing[view.across]), float(grey.shape[0] * spacing[view.down])),
            view.sides,
        )
        for view, grey in zip(views, cuts, strict=True)
    ]


def _surroundings(counts: list[np.ndarray], spacing: np.ndarray) -> tuple[Box, list[int]]:
    """A cube around the labels and each axis's fullest slice; without labels, everything and the middle."""
    if not counts[0].any():
        return tuple(slice(None) for _ in counts), [len(along) // 2 for along in counts]
    first, last = np.array([np.flatnonzero(along)[[0, -1]] for along in counts]).T
    reach = np.maximum(_CONTEXT * ((last - first + 1) * spacing).max() / 2 / spacing, 8)
    middle = (first + last + 1) / 2
    box = tuple(slice(max(0, int(m - r)), int(m + r) + 1) for m, r in zip(middle, reach, strict=True))
    return box, [int(along.argmax()) for along in counts]


def _windowed(cuts: list[np.ndarray]) -> list[np.ndarray]:
    cuts = [np.ascontiguousarray(cut, np.float32) for cut in cuts]
    sample = np.concatenate([cut.ravel()[:: 1 + cut.size // 2000] for cut in cuts])
    sample = np.sort(sample[np.isfinite(sample)])
    low, high = sample[[sample.size // 100, -1 - sample.size // 200]] if sample.size else (0, 1)
    # fmax turns NaN into black.
    return [
        np.minimum(np.fmax((cut - low) / (high - low or 1), 0) * 255, 255).astype(np.uint8) for cut in cuts
    ]
