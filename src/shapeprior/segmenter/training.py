"""Training a segmenter on outlined cases."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shapeprior.compiled import in_threads, serial_blas
from shapeprior.errors import InputError, naming
from shapeprior.evidence.evidence import Evidence, Example, Scene
from shapeprior.evidence.registry import evidence_kind
from shapeprior.evidence.scan import Scan
from shapeprior.fitting.contrast import ContrastTemplate
from shapeprior.fitting.locating import Template
from shapeprior.geometry.case import Case
from shapeprior.geometry.frame import Frame
from shapeprior.geometry.grid import Box
from shapeprior.geometry.image import Image
from shapeprior.geometry.orientation import canonical
from shapeprior.geometry.pose import rotation_vector
from shapeprior.progress import Progress, silent
from shapeprior.segmenter.doubt import Doubt
from shapeprior.segmenter.options import TrainingOptions
from shapeprior.segmenter.preparation import initial_frame, outline_of, touching_labels, without_specks
from shapeprior.segmenter.rehearsal import rehearsed
from shapeprior.segmenter.schedule import Schedule
from shapeprior.segmenter.search import Search
from shapeprior.segmenter.segmenter import Segmenter
from shapeprior.segmenter.slicewise import Slicing
from shapeprior.shapes.alignment import AlignedShapes, align
from shapeprior.shapes.coupled import CoupledModel
from shapeprior.shapes.model import ShapeModel
from shapeprior.shapes.registry import shape_model


def train(
    cases: Sequence[Case], options: TrainingOptions | None = None, progress: Progress = silent
) -> Segmenter:
    with serial_blas():
        return _train(cases, options or TrainingOptions(), progress)


def _train(cases: Sequence[Case], options: TrainingOptions, progress: Progress) -> Segmenter:
    evidence_class = evidence_kind(options.evidence)
    _refuse_unusable(cases, options, evidence_class.needs_scans)
    shape_rng, evidence_rng, template_rng, rehearsal_rng = np.random.default_rng(options.seed).spawn(4)
    values = _label_values(cases)
    options.refuse_unsuited(values, cases[0].labels.grid.ndim)
    case_count, slicing = len(cases), None
    if options.straighten:
        from shapeprior.segmenter.straightened import straightened

        cases = in_threads(straightened, cases)
    if options.slicewise:
        slicing, cases = Slicing.learn(cases, values)

    progress("Aligning shapes", 0, 1)
    shapes, crops = _aligned(cases, values)
    frame = _with_ranges(shapes)
    options = options.settled(touching_labels([each.labels for each in shapes.outlines], values))
    shape = _shape(shapes, options, values, shape_rng)
    progress("Aligning shapes", 1, 1)

    examples = []
    for case, own, (box, factors), pose in zip(cases, shapes.outlines, crops, shapes.poses, strict=True):
        if case.image is not None:
            with naming(case.name):
                scan = Scan.of(canonical(Image(case.labels.grid, case.image.voxels))[0])
            scene = Scene(scan, box, factors, frame, frame.voxel * pose.scale)
            examples.append(Example(scene, own.labels, own.field, pose))
    evidence = evidence_class.learn(examples, frame, shapes.mean, evidence_rng, progress)
    template = (
        Template.of(shapes, frame, template_rng)
        if evidence.needs_scans
        else _contrast_template(cases, shapes, frame)
    )
    search = Search(shape, evidence, template, _schedule(shape, evidence, shapes, frame, options))
    search, rehearsals = rehearsed(search, examples, rehearsal_rng)

    return Segmenter(
        options=options,
        search=search,
        doubt=Doubt.learn(rehearsals, examples),
        label_values=values,
        label_names={
            value: name for case in cases for value, name in case.labels.names.items() if value in values
        },
        channels=examples[0].scene.scan.image.channels if examples else 1,
        calibrated=all(case.labels.grid.calibrated for case in cases),
        training_coefficients=shape.project_training(shapes),
        case_count=case_count,
        slicing=slicing,
    )


def aligned_shapes(cases: Sequence[Case]) -> AlignedShapes:
    """The cases' masks in the model frame, as `train` gives them to a shape model."""
    return _aligned(cases, _label_values(cases))[0]


def _label_values(cases: Sequence[Case]) -> tuple[int, ...]:
    return tuple(sorted({value for case in cases for value in case.labels.values}))


def _aligned(
    cases: Sequence[Case], values: tuple[int, ...]
) -> tuple[AlignedShapes, list[tuple[Box, np.ndarray]]]:
    """Also the box and the block size that each outline was taken in."""
    masks = [without_specks(canonical(case.labels)[0]) for case in cases]
    frame = initial_frame(masks)
    found = in_threads(lambda mask: outline_of(mask, values, frame), masks)
    return align([each[0] for each in found], frame), [each[1:] for each in found]


def _shape(
    shapes: AlignedShapes, options: TrainingOptions, values: tuple[int, ...], rng: np.random.Generator
) -> ShapeModel:
    kind = shape_model(options.shape)
    if options.coupling == "joint":
        return kind.learn(shapes, rng)
    return CoupledModel.learn(
        shapes, rng, kind, [tuple(map(values.index, group)) for group in options.groups]
    )


def _schedule(
    shape: ShapeModel, evidence: Evidence, shapes: AlignedShapes, frame: Frame, options: TrainingOptions
) -> Schedule:
    mean = shapes.mean.values
    objects = [mean[..., part.labels] for part in shape.parts] if isinstance(shape, CoupledModel) else [mean]
    return Schedule(options, frame, tuple(_half_thickness(each, frame) for each in objects), evidence.band)


def _contrast_template(cases: Sequence[Case], shapes: AlignedShapes, frame: Frame) -> ContrastTemplate:
    thicknesses = [_half_thickness(each, frame) for each in np.moveaxis(shapes.mean.values, -1, 0)]
    middles = [case.labels.grid.corners().mean(0) for case in cases]
    places = np.array([pose.translation for pose in shapes.poses]) - middles
    return ContrastTemplate.of(shapes.mean, frame, float(np.median(thicknesses)), places)


def _half_thickness(distances: np.ndarray, frame: Frame) -> float:
    """Twice the mean depth, which for a sheet is exact; at least two voxels."""
    depths = -distances[distances < 0]
    return max(2 * float(depths.sum()) / max(len(depths), 1), 2 * frame.voxel)


def _refuse_unusable(cases: Sequence[Case], options: TrainingOptions, needs_scans: bool) -> None:
    if not cases:
        raise InputError("there are no cases to train on; give at least one outlined scan")
    for case in cases:
        if not case.labels.values:
            raise InputError(f"{case.name}: its mask is empty; outline the object or leave the case out")
        if needs_scans and case.image is None:
            raise InputError(
                f"{case.name}: '{options.evidence}' evidence learns from scans, and this case has only a "
                "mask; add its scan, or choose evidence that trains from masks alone, such as chan-vese"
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
