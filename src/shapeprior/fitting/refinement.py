"""From a fitted shape to each voxel's label."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from shapeprior.evidence.evidence import Observation, Scene
from shapeprior.fitting.logits import ranked, strongest
from shapeprior.fitting.placement import Placement
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.geometry.sampling import bounding_box, box_around, resampled

UNSURE = 4.0
"""A voxel whose best class leads by less is evaluated itself, and not interpolated."""
NEAR = 0.8
"""How far from the fitted shape evidence is asked for, as a share of the frame's reach."""
CAP = 8.0
SIZEABLE = 0.02


@dataclass(frozen=True, eq=False)
class Refinement:
    """A fitted shape on the box `grid` of its scene, ready to give logits of the background and each label.

    Everything is evaluated first on a `lattice` of every other voxel, `near` the shape, and then at the
    voxels that this leaves in doubt. `depths` within each class are in voxels, and `clearance` is by how
    much the deepest class, which is that in `shape_labels`, leads.
    """

    scene: Scene
    placement: Placement
    observation: Observation
    lattice: Grid
    near: np.ndarray
    grid: Grid
    depths: np.ndarray
    shape_labels: np.ndarray
    clearance: np.ndarray

    @classmethod
    def of(cls, scene: Scene, placement: Placement, observation: Observation) -> Refinement:
        strides = [1 if axis == scene.slice_axis else 2 for axis in range(scene.grid.ndim)]
        box = box_around(scene.grid, placement.corners())
        lattice = scene.grid.cropped(
            tuple(slice(part.start, part.stop, step) for part, step in zip(box, strides, strict=True))
        )
        coarse = _depths(scene, placement, lattice.points()).reshape(-1, *lattice.shape)
        # Further out than the second bound, no evidence could outweigh the shape.
        reach = min(NEAR * scene.frame.reach / scene.frame.voxel, CAP / (2 * observation.shape_trust) + 1)
        near = coarse[0] <= max(reach, coarse[0].min())
        grid = scene.grid.cropped(box_around(scene.grid, lattice.cropped(bounding_box(near)).corners(), 0.5))
        depths = resampled(coarse, lattice, grid)
        return cls(scene, placement, observation, lattice, near, grid, depths, *ranked(depths))

    def shape_logits(self) -> Image:
        """Those of the shape alone."""
        logits, unsure = 2 * self.depths, self.clearance < 3
        logits[:, unsure] = 2 * _depths(self.scene, self.placement, self.grid.to_world(np.argwhere(unsure)))
        return Image(self.grid, logits)

    def logits(self, offsets: tuple[float, ...] = ()) -> Image:
        """The evidence's log-probabilities, plus the shape's depths and each label's offset."""

        def opinion(grid: Grid, mask: np.ndarray) -> np.ndarray:
            first, step = self.scene.grid.to_index(grid.origin), grid.spacing / self.scene.grid.spacing
            indices = zip(np.nonzero(mask), first.round().astype(int), step.round().astype(int), strict=True)
            voxels = np.array([index * stride + start for index, start, stride in indices]).T
            return np.maximum(self.observation.log_probabilities(voxels).T, -CAP)

        coarse = np.full((len(self.depths), *self.lattice.shape), -CAP, np.float32)
        coarse[0] = 0
        coarse[:, self.near] = opinion(self.lattice, self.near)
        logits, trust = resampled(coarse, self.lattice, self.grid), self.observation.shape_trust
        for plane, depths in zip(logits, self.depths, strict=True):
            plane += trust * depths
        # The shape's own outline is always looked at, since a thin part can slip through the lattice.
        unsure = (ranked(logits)[1] < UNSURE) | (self.clearance < 1)
        logits[:, unsure] = opinion(self.grid, unsure) + trust * self.depths[:, unsure]
        for plane, offset in zip(logits[1:], offsets, strict=False):
            plane += offset
        self._suppress_strays(logits)
        return Image(self.grid, logits)

    def main_part(self, logits: Image) -> LabelMap | None:
        """Where the labels fall into more sizeable pieces than the shape has, only the largest ones."""
        labels = strongest(logits.voxels)
        pieces, sizeable = _pieces(labels)
        if len(sizeable) < 2 or len(sizeable) <= (count := max(1, len(_pieces(self.shape_labels)[1]))):
            return None
        return LabelMap(self.grid, labels * np.isin(pieces, sizeable[:count]))

    def _suppress_strays(self, logits: np.ndarray) -> None:
        """Those are pieces of a label that lie mostly outside its shape. The best match always stays."""
        labels = strongest(logits)
        for number in range(1, len(logits)):
            if not (mask := labels == number).any():
                continue
            box = bounding_box(mask)
            pieces, count = ndimage.label(mask[box], np.ones((3,) * labels.ndim))
            if count > 1:
                sizes = np.bincount(pieces.ravel())
                shared = np.bincount(pieces[self.shape_labels[box] == number], minlength=count + 1)
                kept = shared > 0.25 * sizes
                kept[[0, 1 + (shared + sizes / mask.size)[1:].argmax()]] = True
                logits[number][box][~kept[pieces]] -= 2 * CAP


def _pieces(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The numbered connected pieces of all labels together, and the sizeable ones, largest first."""
    pieces, count = ndimage.label(labels, np.ones((3,) * labels.ndim))
    if count < 2:
        return pieces, np.arange(1, 1 + count)
    sizes = np.bincount(pieces[labels > 0])
    return pieces, np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > SIZEABLE * sizes.max())]


def _depths(scene: Scene, placement: Placement, points: np.ndarray) -> np.ndarray:
    """The (1 + labels, points) depths within the background and each label, in voxels."""
    distances = placement.distances(points).T / np.float32(scene.frame.voxel * placement.pose.scale)
    distances = np.ascontiguousarray(distances)
    return np.concatenate([distances.min(0, keepdims=True), -distances], dtype=np.float32)
