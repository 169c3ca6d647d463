"""A trained model, and how it segments a scan."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from shapeprior.errors import InputError
from shapeprior.evidence.scan import Scan
from shapeprior.fitting.refinement import label_logits, strongest, without_strays
from shapeprior.geometry.frame import Frame
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.geometry.orientation import canonical
from shapeprior.geometry.sampling import box_around, resampled
from shapeprior.segmenter.doubt import Doubt
from shapeprior.segmenter.options import TrainingOptions
from shapeprior.segmenter.result import Segmentation
from shapeprior.segmenter.search import Search
from shapeprior.shapes.model import ShapeModel
from shapeprior.storable import storable


@storable("segmenter")
@dataclass(frozen=True, eq=False)
class Segmenter:
    """`training_coefficients` is (cases, modes), in standard deviations."""

    options: TrainingOptions
    search: Search
    doubt: Doubt
    label_values: tuple[int, ...]
    label_names: Mapping[int, str]
    channels: int
    calibrated: bool
    training_coefficients: np.ndarray

    @property
    def frame(self) -> Frame:
        return self.search.frame

    @property
    def shape(self) -> ShapeModel:
        return self.search.shape

    @property
    def ndim(self) -> int:
        return self.frame.ndim

    @property
    def case_count(self) -> int:
        return len(self.training_coefficients)

    def segment(self, image: Image, start: LabelMap | None = None, refine: bool = True) -> Segmentation:
        """Only the pose is taken from `start`. Without `refine`, the labels are the fitted shape itself."""
        self._refuse_unlike(image)
        turned, turn = canonical(image)
        scan = Scan.of(turned)
        pose = None if start is None else self.search.pose_from(canonical(start)[0], self.label_values)
        finding = self.search.find(scan, pose)
        scene, placement = finding.scene, finding.placement
        logits, shape_labels = label_logits(scene, placement, finding.observation if refine else None)
        if refine:
            logits = without_strays(logits, shape_labels)
        box = box_around(scan.grid, logits.grid.corners(), (scene.factors - 1) / 2 - 1e-3)
        scores = resampled(logits.voxels, logits.grid, scan.grid.cropped(box))
        values = np.array((0, *self.label_values))
        values = values.astype(np.result_type(*map(np.min_scalar_type, values)))
        labels = np.zeros_like(turned.voxels[0], values.dtype)
        labels[box] = values[strongest(scores)]
        scores = np.exp(scores - scores.max(0))
        return Segmentation(
            labels=LabelMap(image.grid, turn.undo(labels), self.label_names),
            label_values=self.label_values,
            pose=placement.pose,
            coefficients=placement.coefficients,
            quality=self.doubt.quality(self.search, finding, logits, shape_labels),
            box=turn.undo_box(box, scan.grid.shape),
            box_probabilities=turn.undo(scores / scores.sum(0)),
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
