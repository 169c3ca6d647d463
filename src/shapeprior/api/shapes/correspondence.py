"""Landmarks from masks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from shapeprior.api.inputs import as_training_set
from shapeprior.api.shapes.landmarks import as_specimens, output_files, paths_of
from shapeprior.api.shapes.pca import ShapePCA, shape_pca
from shapeprior.api.sides import Patterns, mirrored_names
from shapeprior.errors import InputError, naming
from shapeprior.geometry.case import Case
from shapeprior.geometry.mesh import Mesh
from shapeprior.geometry.mirroring import mirrored_case
from shapeprior.io import archive
from shapeprior.io.atomic import PathLike
from shapeprior.io.channels import Spacing
from shapeprior.io.folders import distinct_names
from shapeprior.io.labels import find_labels, only_candidate
from shapeprior.io.landmarks import spreadsheet
from shapeprior.io.landmarks.record import numbered
from shapeprior.io.meshes import MESH_FORMATS, write_mesh
from shapeprior.io.tables import write_table
from shapeprior.io.training import find_layout, is_training_folder
from shapeprior.progress import Progress, silent
from shapeprior.segmenter.preparation import gaps_filled
from shapeprior.shapes.correspondence.model import (
    DEFAULT_POINTS,
    Correspondence,
    learn_correspondence,
)
from shapeprior.shapes.correspondence.placement import Placement
from shapeprior.shapes.specimens import Specimens
from shapeprior.shapes.tangent_pca import TangentPCA

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_POINTS = 20_000


@dataclass(frozen=True, eq=False)
class CorrespondingPoints:
    """The same points on every case. Any function that takes landmarks takes this.

    `cases` holds each one's status, and why to check it. `unit` is mm, or px without a spacing.
    """

    specimens: Specimens
    model: Correspondence
    cases: list[dict[str, Any]]
    unit: str
    inputs: tuple[Path, ...] = ()

    @property
    def points(self) -> np.ndarray:
        """(cases, points, ndim), in each case's own LPS coordinates."""
        return self.specimens.points

    def mesh(self, case: str) -> Mesh:
        mesh = self.model.mesh.moved(self.points[self.specimens.names.index(case)])
        return mesh if mesh.volume > 0 else Mesh(mesh.vertices, mesh.cells[:, ::-1])

    def save(self, folder: PathLike, meshes: str | None = None) -> None:
        """Write the landmarks, the model and a page, and each case's mesh as "ply" or "stl"."""
        from shapeprior.report.shapes import write_modes_page

        _check_meshes(meshes, self.specimens.ndim)
        if any(path.parent.resolve() == Path(folder).resolve() for path in self.inputs):
            raise InputError(f"{folder} holds the masks themselves; choose another output")
        names = "landmarks.csv", "points.csv", "cases.csv", "correspondence.model", "report.html"
        landmarks, points, cases, model, page = output_files(folder, names, self.inputs)
        spreadsheet.write(landmarks, self.specimens, digits=8)
        labels = zip(self.specimens.landmarks, self.model.labels.tolist(), strict=True)
        write_table(points, [{"landmark": name, "label": value} for name, value in labels])
        write_table(cases, self.cases)
        archive.save(self.model, model)
        if meshes:
            for case, stem in zip(
                self.specimens.names, distinct_names([[n] for n in self.specimens.names]), strict=True
            ):
                write_mesh(Path(folder, "meshes", f"{stem}.{meshes}"), self.mesh(case))
        specimens = as_specimens(self.specimens, least=1)
        pca = ShapePCA(specimens, TangentPCA.about(specimens.mean, specimens.preshapes))
        rows = [
            case | {k: v for k, v in row.items() if k != "specimen"}
            for case, row in zip(self.cases, pca.score_rows(2), strict=True)
        ]
        write_modes_page(page, "Corresponding points", specimens, pca.model, pca.scores, rows)

    def plot(self, modes: int = 3) -> Figure:
        """The cases' first two scores, and the first modes."""
        return shape_pca(self).plot(modes)

    def __repr__(self) -> str:
        doubtful = sum(case["status"] != "ok" for case in self.cases)
        counts = f"{len(self.cases)} cases, {doubtful} to check"
        return f"CorrespondingPoints({counts}, {self.model.mesh}, in {self.unit})"


def correspond(
    labels: Any,
    points: int | None = None,
    *,
    model: PathLike | CorrespondingPoints | None = None,
    spacing: Spacing = None,
    threshold: float | None = None,
    mirror: Patterns = None,
    progress: Progress = silent,
) -> CorrespondingPoints:
    """Find the same `points` places on every mask: a folder of them, or a list or dict by case name.

    With `model`, an earlier result or its `correspondence.model`, the masks get that one's points.
    Cases that match `mirror` are reflected for the fit, and their points are reflected back.
    """
    if model is not None and points is not None:
        raise InputError("an existing model has its own points; leave out --points or --model")
    if points is not None and not 4 <= points <= MOST_POINTS:
        raise InputError(f"{points} points are not possible; ask for 4 to {MOST_POINTS:,}")
    known = (
        model.model
        if isinstance(model, CorrespondingPoints)
        else model and archive.load(model, Correspondence)
    )
    cases, notes, inputs = read_masks(labels, None, spacing, threshold, mirror)
    flipped = mirrored_names(mirror, [case.name for case in cases])
    cases = [mirrored_case(case) if case.name in flipped else case for case in cases]
    grid = cases[0].labels.grid
    if not known:
        known, placements = learn_correspondence(
            cases, points or DEFAULT_POINTS[grid.ndim], progress=progress
        )
        if points not in (None, len(known.labels)):
            raise InputError(
                f"{points} points cannot hold the pieces and holes; ask for {len(known.labels)} or more"
            )
    else:
        placements = []
        for case in cases:
            with naming(case.name):
                placements.append(known.place(case.labels))
            progress("Placing points", len(placements), len(cases))
    names = tuple(case.name for case in cases)
    positions = np.array([each.points for each in placements])
    marks = {"mirror": tuple("yes" if name in flipped else "no" for name in names)} if flipped else {}
    specimens = Specimens(names, numbered(len(known.labels)), positions, marks, known.mesh.cells, notes)
    rows = [_status(name, each, known.misfit) for name, each in zip(names, placements, strict=True)]
    return CorrespondingPoints(specimens.mirrored(flipped), known, rows, grid.unit, inputs)


def read_masks(
    labels: Any, count: int | None, spacing: Spacing, threshold: float | None, mirror: Patterns = None
) -> tuple[list[Case], tuple[str, ...], tuple[Path, ...]]:
    """Checked cases without scans, the checks' warnings, and the files that were read."""
    inputs: tuple[Path, ...] = ()
    if paths := paths_of(labels):
        labels = {}
        for path in paths:
            found = (
                {name: only_candidate(own) for name, own in find_layout(path).labels.items()}
                if is_training_folder(path)
                else find_labels(path)
            )
            if shared := labels.keys() & found.keys():
                raise InputError(f"{path} has a case {min(shared)}, and so has an earlier input; rename one")
            labels |= found
        labels, inputs = dict(sorted(labels.items())), tuple(path.absolute() for path in labels.values())
    if isinstance(labels, Mapping):
        data: Any = {name: (None, mask) for name, mask in labels.items()}
    else:
        data = [replace(each, image=None) if isinstance(each, Case) else (None, each) for each in labels]
    checked = as_training_set(data, count, spacing, threshold, mirror)
    cases = [replace(case, labels=gaps_filled(case.labels)) for case in checked.cases]
    return cases, tuple(map(str, checked.findings)), inputs


def _check_meshes(meshes: str | None, ndim: int) -> None:
    if meshes not in (None, *MESH_FORMATS):
        raise InputError(f"meshes cannot be written as '{meshes}'; choose {' or '.join(MESH_FORMATS)}")
    if meshes and ndim == 2:
        raise InputError("2D masks have contours, which PLY and STL cannot hold; leave out --meshes")


def _status(name: str, placement: Placement, usual_misfit: float) -> dict[str, Any]:
    doubts = placement.doubts(usual_misfit)
    status = "check" if doubts else "ok"
    return {
        "case": name,
        "status": status,
        "message": "; ".join(doubts),
        "misfit_pct": 100 * placement.misfit,
    }
