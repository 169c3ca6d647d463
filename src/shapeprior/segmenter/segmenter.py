"""A trained model, and how it segments a scan."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shapeprior.errors import InputError
from shapeprior.evidence.scan import Scan
from shapeprior.fitting.logits import strongest
from shapeprior.geometry.frame import Frame
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.geometry.orientation import canonical
from shapeprior.segmenter.delineation import delineate
from shapeprior.segmenter.doubt import Doubt
from shapeprior.segmenter.options import TrainingOptions
from shapeprior.segmenter.result import Segmentation
from shapeprior.segmenter.search import Search
from shapeprior.segmenter.slicewise import Slicing
from shapeprior.shapes.model import ShapeModel
from shapeprior.storable import storable


@storable("segmenter")
@dataclass(frozen=True, eq=False)
class Segmenter:
    """`training_coefficients` is (cases, modes), in standard deviations.

    With `slicing`, the model is a 2D one for the slices of volumes, and those rows are slices.
    """

    options: TrainingOptions
    search: Search
    doubt: Doubt
    label_values: tuple[int, ...]
    label_names: Mapping[int, str]
    channels: int
    calibrated: bool
    training_coefficients: np.ndarray
    case_count: int
    slicing: Slicing | None = None

    @property
    def frame(self) -> Frame:
        return self.search.frame

    @property
    def shape(self) -> ShapeModel:
        return self.search.shape

    @property
    def ndim(self) -> int:
        """That of the scans."""
        return self.frame.ndim + (self.slicing is not None)

    def segment(self, image: Image, start: LabelMap | None = None, refine: bool = True) -> Segmentation:
        """Only the pose is taken from `start`. Without `refine`, the labels are the fitted shape itself."""
        self._refuse_unlike(image)
        if image.grid.calibrated and not self.calibrated:
            return self._segment_in_pixels(image, start, refine)
        if not self.options.straighten:
            return self._segment(image, start, refine)
        from shapeprior.segmenter.straightened import segment_straightened

        return segment_straightened(partial(self._segment, refine=refine), image, start)

    def _segment_in_pixels(self, image: Image, start: LabelMap | None, refine: bool) -> Segmentation:
        """A model from scans without a spacing knows the object's size only in pixels."""
        grid = image.grid
        pixels = Grid(grid.shape, grid.affine / [*grid.spacing, 1], calibrated=False)
        result = self.segment(replace(image, grid=pixels), start and replace(start, grid=pixels), refine)
        scale = result.pose.scale * grid.voxel_volume ** (1 / grid.ndim)
        pose = replace(
            result.pose, scale=scale, translation=grid.to_world(pixels.to_index(result.pose.translation))
        )
        return replace(result, labels=replace(result.labels, grid=grid), pose=pose)

    def _segment(self, image: Image, start: LabelMap | None, refine: bool) -> Segmentation:
        (turned, turn), start = canonical(image), start and canonical(start)[0]
        if self.slicing is None:
            pose = None if start is None else self.search.pose_from(start, self.label_values)
            found = delineate(self.search, self.search.find(Scan.of(turned), pose), refine, self.doubt)
        else:
            found = self.slicing.delineate(self.search, self.doubt, turned, start, self.label_values, refine)
        assert found.quality is not None
        values = np.array((0, *self.label_values))
        values = values.astype(np.result_type(*map(np.min_scalar_type, values)))
        labels = np.zeros_like(turned.voxels[0], values.dtype)
        labels[found.box] = values[strongest(found.logits)]
        return Segmentation(
            labels=LabelMap(image.grid, turn.undo(labels), self.label_names),
            label_values=self.label_values,
            pose=found.pose,
            coefficients=found.coefficients,
            quality=found.quality,
            box=turn.undo_box(found.box, turned.grid.shape),
            box_logits=turn.undo(found.logits),
        )

    def _refuse_unlike(self, image: Image) -> None:
        if image.grid.ndim != self.ndim:
            raise InputError(
                f"it is a {image.grid.ndim}D scan, but the model was trained on {self.ndim}D scans; "
                f"use a model trained on {image.grid.ndim}D scans"
            )
        if self.calibrated and not image.grid.calibrated and abs(np.log(self.frame.voxel)) > 0.1:
            raise InputError(
                "it has no spacing, but the model knows the object's size in millimetres; "
                "give the size of a pixel with --spacing"
            )
        if image.channels != self.channels and self.search.evidence.needs_scans:
            raise InputError(
                f"it has {image.channels} channel(s), but the model was trained on {self.channels}; "
                "give the same contrasts as in training, in the same order"
            )
