"""Training a segmenter on outlined cases."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shapeprior.compiled import in_threads
from shapeprior.errors import InputError, naming
from shapeprior.evidence.evidence import Evidence, Example, Scene
from shapeprior.evidence.registry import evidence_kind
from shapeprior.evidence.scan import Scan
from shapeprior.fitting.contrast import ContrastTemplate
from shapeprior.fitting.locating import Template
from shapeprior.geometry.case import Case
from shapeprior.geometry.frame import Frame
from shapeprior.geometry.image import Image
from shapeprior.geometry.orientation import canonical
from shapeprior.geometry.pose import rotation_vector
from shapeprior.progress import Progress, silent
from shapeprior.segmenter.doubt import Doubt
from shapeprior.segmenter.options import TrainingOptions
from shapeprior.segmenter.preparation import initial_frame, outline_of
from shapeprior.segmenter.schedule import Schedule
from shapeprior.segmenter.search import Search
from shapeprior.segmenter.segmenter import Segmenter
from shapeprior.shapes.alignment import AlignedShapes, align
from shapeprior.shapes.model import ShapeModel
from shapeprior.shapes.registry import shape_model


def train(
    cases: Sequence[Case], options: TrainingOptions | None = None, progress: Progress = silent
) -> Segmenter:
    options = options or TrainingOptions()
    shape_class, evidence_class = shape_model(options.shape), evidence_kind(options.evidence)
    _refuse_unusable(cases, options, evidence_class.needs_scans)
    shape_rng, evidence_rng, template_rng, doubt_rng = np.random.default_rng(options.seed).spawn(4)
    values = tuple(sorted({value for case in cases for value in case.labels.values}))

    progress("Aligning shapes", 0, 1)
    masks = [canonical(case.labels)[0] for case in cases]
    frame = initial_frame(masks)

    outlines, boxes, factors = zip(
        *in_threads(lambda mask: outline_of(mask, values, frame), masks), strict=True
    )
    shapes = align(outlines, frame)
    frame = _with_ranges(shapes)
    shape = shape_class.learn(shapes, shape_rng)
    progress("Aligning shapes", 1, 1)

    examples = []
    for case, mask, own, box, factor, pose in zip(
        cases, masks, outlines, boxes, factors, shapes.poses, strict=True
    ):
        if case.image is not None:
            with naming(case.name):
                scan = Scan.of(canonical(Image(case.labels.grid, case.image.voxels))[0])
            scene = Scene(scan, box, factor, frame, frame.voxel * pose.scale)
            examples.append(Example(scene, own.labels, own.field, pose))
    evidence = evidence_class.learn(examples, frame, shapes.mean, evidence_rng, progress)
    search = _search(shape, evidence, shapes, frame, options, template_rng)

    return Segmenter(
        options=options,
        search=search,
        doubt=Doubt.learn(search, examples, doubt_rng),
        label_values=values,
        label_names={
            value: name for case in cases for value, name in case.labels.names.items() if value in values
        },
        channels=examples[0].scene.scan.image.channels if examples else 1,
        calibrated=all(mask.grid.calibrated for mask in masks),
        training_coefficients=shape.project_training(shapes),
    )


def _search(
    shape: ShapeModel,
    evidence: Evidence,
    shapes: AlignedShapes,
    frame: Frame,
    options: TrainingOptions,
    rng: np.random.Generator,
) -> Search:
    depths = -shapes.mean.values[shapes.mean.values < 0]
    half_thickness = max(2 * float(depths.sum()) / max(len(depths), 1), 2 * frame.voxel)
    band = evidence.band and (options.band or evidence.band * half_thickness)
    schedule = Schedule(frame, options.restraint, band, options.region == "intelligent", options.reinitialise)
    if evidence.needs_scans:
        return Search(shape, evidence, Template.of(shapes, frame, rng), schedule)
    return Search(shape, evidence, ContrastTemplate.of(shapes.mean, frame, half_thickness), schedule)


def _refuse_unusable(cases: Sequence[Case], options: TrainingOptions, needs_scans: bool) -> None:
    if not cases:
        raise InputError("there are no cases to train on; give at least one outlined scan")
    for case in cases:
        if not case.labels.values:
            raise InputError(f"{case.name}: its mask is empty; outline the object or leave the case out")
        if needs_scans and case.image is None:
            raise InputError(
                f"{case.name}: '{options.evidence}' evidence learns from scans, and this case has only a mask; "
                "add its scan, or choose evidence that trains from masks alone, such as chan-vese"
            )


def _with_ranges(shapes: AlignedShapes) -> Frame:
    """Search somewhat beyond the turns and sizes that training saw."""
    frame = shapes.frame
    turns = [
        np.linalg.norm(rotation_vector(frame.upright(outline.labels.grid).T @ pose.rotation))
        for outline, pose in zip(shapes.outlines, shapes.poses, strict=True)
    ]
    sizes = np.abs(np.log([pose.scale for pose in shapes.poses]))
    turn_range = min(np.pi, np.radians(25) + 1.5 * max(turns))
    return replace(frame, turn_range=float(turn_range), scale_range=float(0.15 + 1.2 * sizes.max()))
