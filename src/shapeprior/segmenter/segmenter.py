"""A trained model, and how it segments a scan."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from shapeprior.errors import InputError
from shapeprior.evidence.evidence import Evidence
from shapeprior.evidence.network import softmax
from shapeprior.evidence.scan import Scan
from shapeprior.fitting.fitter import Round, fit
from shapeprior.fitting.locating import Template
from shapeprior.fitting.placement import Placement, scene_around
from shapeprior.fitting.refinement import label_logits
from shapeprior.fitting.region import Band
from shapeprior.geometry.frame import Frame
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.geometry.orientation import canonical
from shapeprior.geometry.sampling import Field, box_around
from shapeprior.segmenter.options import TrainingOptions
from shapeprior.segmenter.result import Quality, Segmentation
from shapeprior.shapes.model import ShapeModel
from shapeprior.storable import storable

NROUNDS = 1
NROUGH = 1
SAMPLES = 3000


@storable("segmenter")
@dataclass(frozen=True, eq=False)
class Segmenter:
    options: TrainingOptions
    frame: Frame
    shape: ShapeModel
    evidence: Evidence
    template: Template
    label_values: tuple[int, ...]
    label_names: Mapping[int, str]
    channels: int
    calibrated: bool
    case_count: int

    @property
    def ndim(self) -> int:
        return self.frame.ndim

    def segment(self, image: Image, start: LabelMap | None = None, refine: bool = True) -> Segmentation:
        if image.grid.ndim != self.ndim:
            raise InputError(
                f"it is a {image.grid.ndim}D scan, but the model is for {self.ndim}D scans; train a model on such scans"
            )
        turned, turn = canonical(image)
        scan, frame = Scan.of(turned), self.frame
        candidates = self.template.locate(self.evidence.survey(scan), frame.upright(scan.grid))
        placement = Placement.of_mean(self.shape, candidates[0].pose)
        scene = scene_around(scan, frame, placement.corners(), placement.pose.scale)
        rounds = [
            Round(Band(0.7 * frame.reach, 0.7 * frame.reach, SAMPLES), softness=2, rough=True)
        ] * NROUGH + [Round(Band(0.5 * frame.reach, 0.5 * frame.reach, SAMPLES))] * NROUNDS
        *_, placement = fit(self.evidence, scene, placement, rounds)
        logits = label_logits(self.evidence, scene, placement, refine)
        box = box_around(scan.grid, logits.grid.corners(), -1e-3)
        grid = scan.grid.cropped(box)
        probabilities = softmax(Field(logits.grid, np.moveaxis(logits.voxels, 0, -1)).at(grid.points()))
        values = np.array((0, *self.label_values))
        labels = np.zeros(scan.grid.shape, np.min_scalar_type(values.max()))
        labels[box] = values[probabilities.argmax(1).reshape(grid.shape)]
        return Segmentation(
            LabelMap(image.grid, turn.undo(labels), self.label_names),
            self.label_values,
            placement.pose,
            placement.coefficients,
            Quality(min(1.0, candidates[0].score)),
            turn.undo_box(box, scan.grid.shape),
            turn.undo(probabilities.T.reshape(-1, *grid.shape)),
        )
