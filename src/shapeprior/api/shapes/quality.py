"""How well a kind of shape model, or a trained one, describes a set of shapes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from shapeprior.api.model import Model, load
from shapeprior.api.shapes import landmarks as held
from shapeprior.api.shapes.correspondence import read_masks
from shapeprior.errors import InputError
from shapeprior.evaluation.folds import held_out_folds
from shapeprior.geometry.case import Case
from shapeprior.geometry.image import LabelMap
from shapeprior.io.atomic import PathLike
from shapeprior.io.channels import Spacing
from shapeprior.io.labels import label_candidates
from shapeprior.io.landmarks.files import format_to_read
from shapeprior.io.tables import write_table
from shapeprior.io.training import is_training_folder
from shapeprior.progress import Progress, silent
from shapeprior.segmenter.training import aligned_shapes
from shapeprior.shapes.alignment import AlignedShapes
from shapeprior.shapes.correspondence.boundaries import Boundary
from shapeprior.shapes.quality import LandmarkShapes, OutlinedShapes, Shapes, quality_curves
from shapeprior.shapes.registry import shape_model
from shapeprior.shapes.sparse_coding import Dictionary, default_sizes
from shapeprior.shapes.tangent_pca import TangentPCA

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FOLDS = 5
_BOUNDARY_POINTS = 400


@dataclass(frozen=True, eq=False)
class ShapeQuality:
    """A row for each number of modes. Compactness is a percentage, and the rest are in `unit`."""

    shape: str
    count: int
    unit: str
    rows: list[dict[str, float]]
    notes: tuple[str, ...] = ()
    inputs: tuple[Path, ...] = ()

    def table(self) -> list[dict[str, float]]:
        """The rows with units in their column names."""
        units = {
            "modes": "",
            "compactness": "_pct",
            "generalisation": f"_{self.unit}",
            "specificity": f"_{self.unit}",
        }
        return [{name + units[name]: value for name, value in row.items()} for row in self.rows]

    def save(self, folder: PathLike) -> None:
        from shapeprior.report.shapes import write_quality_page

        table, page = held.output_files(folder, ("quality.csv", "report.html"), self.inputs)
        write_table(table, self.table())
        write_quality_page(page, f"{self.shape}, on {self.count} shapes", self.table(), self.notes)

    def plot(self) -> Figure:
        from shapeprior.report.shapes_plots import plot_curves

        return plot_curves(self.table())

    def __repr__(self) -> str:
        last = ", ".join(f"{name} {value:.3g}" for name, value in self.table()[-1].items())
        return f"ShapeQuality({self.shape} on {self.count} shapes: {last})"


def shape_quality(
    data: Any,
    shape: str | None = None,
    *,
    model: PathLike | Model | None = None,
    cases: int | None = None,
    spacing: Spacing = None,
    threshold: float | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> ShapeQuality:
    """Compactness, generalisation and specificity, on landmarks or on masks.

    A `shape` model is learned from the data, and generalisation is cross-validated. A trained `model`
    is judged as it is, so give it masks that it has not seen.
    """
    if model is not None and shape is not None:
        raise InputError("a trained model has its own kind of shape; leave out --shape or --model")
    if not _is_masks(data):
        if any(option is not None for option in (model, cases, spacing, threshold)):
            raise InputError(
                "--model, --cases, --spacing and --threshold are for masks, and these are landmarks"
            )
        return _of_landmarks(data, shape or "kendall", seed, progress)
    masks, notes, inputs = read_masks(data, cases, spacing, threshold)
    unit = masks[0].labels.grid.unit
    if model is not None:
        trained = (model if isinstance(model, Model) else load(model)).segmenter
        values = {value for case in masks for value in case.labels.values}
        if masks[0].labels.grid.ndim != trained.ndim or values != set(trained.label_values):
            raise InputError(
                f"the masks are {masks[0].labels.grid.ndim}D with labels {sorted(values)}, but the model is "
                f"{trained.ndim}D with {list(trained.label_values)}; give masks of the model's structures"
            )
        aligned = aligned_shapes(masks)
        growth = aligned.frame.radius / trained.frame.radius
        poses = [replace(pose, scale=pose.scale * growth) for pose in aligned.poses]
        outlined = OutlinedShapes(_boundaries(aligned), poses, trained.shape)
        rows = quality_curves(trained.shape, [(trained.shape, range(len(masks)))], outlined, seed, progress)
        return ShapeQuality(trained.options.shape, len(masks), unit, rows, notes, inputs)
    kind, aligned = shape_model(shape := shape or "level-set"), aligned_shapes(masks)

    def learn(kept: Sequence[int]) -> Any:
        poses, outlines = tuple(aligned.poses[i] for i in kept), tuple(aligned.outlines[i] for i in kept)
        part = replace(aligned, distances=aligned.distances[list(kept)], poses=poses, outlines=outlines)
        return kind.learn(part, np.random.default_rng(seed))

    whole = learn(range(len(masks)))
    outlined = OutlinedShapes(_boundaries(aligned), aligned.poses, whole)
    return ShapeQuality(
        shape, len(masks), unit, _validated(whole, learn, outlined, seed, progress), notes, inputs
    )


def _of_landmarks(data: Any, shape: str, seed: int, progress: Progress) -> ShapeQuality:
    if shape not in ("kendall", "dictionary"):
        raise InputError(f"'{shape}' is no model of landmarks; choose kendall or dictionary")
    specimens = held.as_specimens(data)

    def learn(kept: Sequence[int]) -> TangentPCA | Dictionary:
        points = specimens.points[list(kept)]
        return (
            TangentPCA.fit(points)
            if shape == "kendall"
            else Dictionary.fit(points, *default_sizes(len(specimens)))
        )

    rows = _validated(
        learn(range(len(specimens))), learn, LandmarkShapes(specimens.preshapes), seed, progress
    )
    return ShapeQuality(shape, len(specimens), "rad", rows, specimens.notes, held.input_files(data))


def _validated(
    whole: Any, learn: Callable[[Sequence[int]], Any], shapes: Shapes, seed: int, progress: Progress
) -> list[dict[str, float]]:
    folds, splits = [], held_out_folds(len(shapes), FOLDS, seed)
    for unseen in splits:
        folds.append((learn(sorted(set(range(len(shapes))) - set(unseen))), unseen))
        progress("Learning folds", len(folds), len(splits))
    return quality_curves(whole, folds, shapes, seed, progress)


def _boundaries(aligned: AlignedShapes) -> list[Any]:
    return [
        Boundary.of(each.labels, _BOUNDARY_POINTS).points.thinned(_BOUNDARY_POINTS)
        for each in aligned.outlines
    ]


def _is_masks(data: Any) -> bool:
    if paths := held.paths_of(data):
        first = paths[0]
        if not first.is_dir():
            return format_to_read(first) is None
        return not (first / "landmarks.csv").exists() and (
            is_training_folder(first) or bool(label_candidates(first))
        )
    items = data.values() if isinstance(data, dict) else data if isinstance(data, list | tuple) else ()
    return any(isinstance(each, LabelMap | Case) or np.shape(each)[-1] > 3 for each in items)
