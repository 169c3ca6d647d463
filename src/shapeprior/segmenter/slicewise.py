"""A volume as a stack of slices, each fitted by a 2D model from the one before (Hansen 2005, 16.2)."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapeprior.errors import InputError
from shapeprior.evidence.scan import Scan
from shapeprior.fitting.logits import sure_background
from shapeprior.geometry.case import Case
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.geometry.orientation import canonical
from shapeprior.geometry.pose import Pose, nearest_rotation
from shapeprior.segmenter.delineation import Delineation, delineate
from shapeprior.segmenter.doubt import Doubt
from shapeprior.segmenter.result import Quality
from shapeprior.segmenter.search import Finding, Search
from shapeprior.storable import storable

TRAINING_SLICES = 40
JUDGED_EVERY = 8
REFIT_GAP = 0.33
"""In radii. Slices closer than this to the last fitted one keep its shape."""
LEAST_SUPPORT = 0.4
"""A label ends where it keeps less than this share of the support that it had in the first slice."""


@storable("slicing")
@dataclass(frozen=True)
class Slicing:
    """Slices are stacked along `axis`, in LPS order.

    The search begins at the share `first` of the way along, where training usually showed every label.
    The `endless` labels, numbered from 0, were in every outlined slice.
    """

    axis: int
    first: float
    endless: tuple[int, ...]

    @classmethod
    def learn(cls, cases: Sequence[Case], values: Sequence[int]) -> tuple[Slicing, list[Case]]:
        """Also the 2D cases to train on: outlined slices, spread evenly over the volumes."""
        masks = [canonical(case.labels)[0] for case in cases]
        spacing = np.median([mask.grid.spacing for mask in masks], 0)
        axis = int(spacing.argmax()) if spacing.max() > 1.1 * spacing[2] else 2
        slicing, across = cls(axis, 0.5, ()), tuple({0, 1, 2} - {axis})
        slices, complete, endless = [], [], np.ones(len(values), bool)
        for case, mask in zip(cases, masks, strict=True):
            present = np.array([(mask.voxels == value).any(across) for value in values])
            endless &= present[:, ... if mask.known is None else mask.known.any(across)].all(1)
            if present.all(0).any():
                complete.append((np.median(np.flatnonzero(present.all(0))) + 0.5) / mask.grid.shape[axis])
            image = case.image and canonical(Image(case.labels.grid, case.image.voxels))[0]
            filled, count = np.flatnonzero(present.any(0)), max(2, TRAINING_SLICES // len(cases))
            slices += [
                Case(f"{case.name}, slice {k}", image and slicing.image(image, k), slicing.labels(mask, k))
                for k in filled[np.unique(np.linspace(0, len(filled) - 1, count).round().astype(int))]
            ]
        if not complete or {value for each in slices for value in each.labels.values} != set(values):
            raise InputError(
                "too few slices show all labels together, and --slicewise follows them all from one; "
                "leave it out, to segment in 3D"
            )
        return cls(axis, float(np.median(complete)), tuple(np.flatnonzero(endless).tolist())), slices

    def image(self, volume: Image, index: int) -> Image:
        return Image(self._plane(volume.grid), np.moveaxis(volume.voxels, 1 + self.axis, 0)[index])

    def labels(self, volume: LabelMap, index: int) -> LabelMap:
        return LabelMap(
            self._plane(volume.grid), np.moveaxis(volume.voxels, self.axis, 0)[index], volume.names
        )

    def delineate(
        self,
        search: Search,
        doubt: Doubt,
        volume: Image,
        start: LabelMap | None,
        values: tuple[int, ...],
        refine: bool,
    ) -> Delineation:
        """The pose and the coefficients are those of the first slice."""
        first, pose = int(self.first * volume.grid.shape[self.axis]), None
        if start is not None:
            first = self._nearest_marked(start, first)
            pose = search.pose_from(self.labels(start, first), values)
        found = search.find(Scan.of(self.image(volume, first)), pose)
        slices = {first: delineate(search, found, refine, doubt)}
        for indices in (range(first + 1, volume.grid.shape[self.axis]), range(first - 1, -1, -1)):
            for index, finding in self._followed(search, volume, found, indices):
                judged = (index - first) % JUDGED_EVERY == 0
                slices[index] = delineate(search, finding, refine, doubt if judged else None)
        return self._stacked(slices, first, volume.grid)

    def _nearest_marked(self, start: LabelMap, usual: int) -> int:
        """Of the slices in which a start has most labels, the one nearest to the usual first."""
        across = tuple({0, 1, 2} - {self.axis})
        counts = sum(((start.voxels == value).any(across) for value in start.values), np.zeros(1, int))
        marked = np.flatnonzero(counts == counts.max())
        return int(marked[np.abs(marked - usual).argmin()])

    def _followed(
        self, search: Search, volume: Image, first: Finding, indices: range
    ) -> Iterator[tuple[int, Finding]]:
        """Each slice's fit, until every label has ended. A label that has ended stays absent (16.2.3)."""
        usual, finding, placement = first.support(), first, first.placement
        every = max(1, int(REFIT_GAP * search.frame.radius / volume.grid.spacing[self.axis]))
        for count, index in enumerate(indices, 1):
            scan = replace(first.scene.scan, image=self.image(volume, index))
            due = count % every == 0 or placement.absent != finding.placement.absent
            finding = search.follow(scan, placement) if due else search.carry_over(scan, finding)
            kept = (finding.support() * usual).sum(1) > LEAST_SUPPORT * (usual**2).sum(1)
            absent = set(np.flatnonzero(~kept).tolist()).difference(self.endless).union(placement.absent)
            if len(absent) == len(kept):
                return
            placement = replace(finding.placement, absent=tuple(sorted(absent)))
            yield index, replace(finding, placement=placement)

    def _stacked(self, slices: dict[int, Delineation], first: int, grid: Grid) -> Delineation:
        ends = np.array([[(k, k + 1), *((s.start, s.stop) for s in each.box)] for k, each in slices.items()])
        low, high = ends[..., 0].min(0), ends[..., 1].max(0)
        logits = sure_background(len(slices[first].logits), high - low)
        for (_, *in_plane), (index, each) in zip(ends - low[:, np.newaxis], slices.items(), strict=True):
            logits[(slice(None), index - low[0], *(slice(*pair) for pair in in_plane))] = each.logits
        along, *box = map(slice, low.tolist(), high.tolist())
        box.insert(self.axis, along)
        judged = [each.quality for each in slices.values() if each.quality is not None]
        votes = Counter(doubt for quality in judged for doubt in quality.doubts)
        quality = Quality(
            float(np.mean([each.expected_dice for each in judged])),
            tuple(doubt for doubt, count in votes.items() if 2 * count >= len(judged)),
        )
        return Delineation(
            tuple(box),
            np.moveaxis(logits, 1, 1 + self.axis),
            self._lifted(slices[first].pose, first, grid),
            slices[first].coefficients,
            quality,
        )

    def _plane(self, grid: Grid) -> Grid:
        """A slice's own 2D grid, with its first pixel at the origin."""
        shape, spacing = np.delete(grid.shape, self.axis), np.delete(grid.spacing, self.axis)
        return Grid(tuple(shape), np.diag([*spacing, 1]), grid.calibrated)

    def _lifted(self, pose: Pose, index: int, grid: Grid) -> Pose:
        """A pose within a slice, in the volume's world."""
        across = np.delete(grid.direction, self.axis, 1)
        rotation = nearest_rotation(np.column_stack([across @ pose.rotation, np.cross(*across.T)]))
        place = np.insert(self._plane(grid).to_index(pose.translation), self.axis, index)
        return Pose(rotation, pose.scale, grid.to_world(place))
