"""The hierarchical model of corresponding points, fitted by alternating its modes.

    population   a mean mesh, and a covariance of smooth warps
    case         latent points = pose(mean + warp + moves), with a Markov field over neighbours' moves
    data         unordered boundary points, each near the latent surface

Prakash 2017, chapter 5, sketches such a hierarchy without its densities or an algorithm.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapeprior.errors import InputError, naming
from shapeprior.geometry.case import Case
from shapeprior.geometry.image import LabelMap
from shapeprior.geometry.mesh import Mesh
from shapeprior.geometry.mesh_distance import MeshSearch
from shapeprior.geometry.pose import Pose, nearest_rotation
from shapeprior.progress import Progress, silent
from shapeprior.shapes import kendall_space as space
from shapeprior.shapes.correspondence import templates
from shapeprior.shapes.correspondence.boundaries import Boundary, label_meshes
from shapeprior.shapes.correspondence.placement import Placement
from shapeprior.shapes.correspondence.registration import Template, fit_points, fit_warp, rough_poses
from shapeprior.shapes.correspondence.settling import settle
from shapeprior.shapes.correspondence.warps import WarpBasis
from shapeprior.storable import storable

DEFAULT_POINTS = {2: 128, 3: 1024}
_WORKING_POINTS = {2: 96, 3: 1000}
"""Fewer points than this follow a boundary too loosely, so they are read off a denser template."""
_FIRST_POINTS = {2: 96, 3: 600}
_PRIOR_CASES = 5
"""The smoothness prior weighs as much as this many cases in the population's covariance."""
_TURN_ADVANTAGE = 0.7
"""Another orientation must match this much better than upright, since round objects match any."""
_AVERAGED_CASES = 12


@storable("correspondence")
@dataclass(frozen=True, eq=False)
class Correspondence:
    """What places the same points on any mask. `mesh` is their mean, and `labels` their label values.

    The `template` has at least as many points, and `covariance` is that of its flattened warps.
    `misfit` is the median of the training cases'.
    """

    mesh: Mesh
    labels: np.ndarray
    template: Template
    covariance: np.ndarray
    misfit: float = 0.0

    def place(self, labels: LabelMap) -> Placement:
        """The points of a new mask, in any pose."""
        if labels.grid.ndim != self.mesh.ndim:
            raise InputError(f"it is {labels.grid.ndim}D, but the model is {self.mesh.ndim}D; learn another")
        if unknown := set(labels.values) - set(self.labels.tolist()):
            raise InputError(
                f"it has label {min(unknown)}, but the model has {np.unique(self.labels).tolist()}; "
                "renumber its labels or learn another model"
            )
        boundary, precision = Boundary.of(labels, len(self.template.labels)), np.linalg.inv(self.covariance)
        fitted, _ = _polynomial_fits(self.template.mesh, self.template.labels, [boundary], None, silent)
        (pose,), (warp,) = _rebased(self.template, fitted)
        warp, _ = fit_warp(self.template, boundary, pose, warp, precision, steps=6)
        return self._placed(boundary, pose, warp, precision)

    def _placed(self, boundary: Boundary, pose: Pose, warp: np.ndarray, precision: np.ndarray) -> Placement:
        template, observed = self.template, boundary.points.in_frame(pose)
        warp, misfit = fit_warp(template, boundary, pose, warp, precision, steps=4)
        vertices = fit_points(template, observed, template.warped(warp))
        if len(self.labels) < len(template.labels):
            vertices = self._among(vertices)
        vertices = settle(self.mesh.moved(vertices), self.labels, observed)
        return Placement.of(self.mesh.moved(pose.to_world(vertices)), self.labels, boundary, misfit)

    def _among(self, template_vertices: np.ndarray) -> np.ndarray:
        """The model's points, given where the denser template's are."""
        vertices = np.empty_like(self.mesh.vertices)
        for value in np.unique(self.labels):
            own, theirs = self.labels == value, self.template.labels == value
            part = self.template.mesh.part(theirs)
            nearest = MeshSearch(part).nearest(part.vertices, self.mesh.vertices[own])
            vertices[own] = nearest.interpolate(part, template_vertices[theirs])
        return vertices

    def __repr__(self) -> str:
        return f"Correspondence({self.mesh}, labels {np.unique(self.labels).tolist()})"


def learn_correspondence(
    cases: Sequence[Case], count: int, poses: Sequence[Pose] | None = None, progress: Progress = silent
) -> tuple[Correspondence, list[Placement]]:
    """The model, and each case's points: `count` of them, or as many as the pieces and holes need.

    Known `poses` spare the search for orientations.
    """
    ndim, boundaries = cases[0].labels.grid.ndim, []
    working = max(count, _WORKING_POINTS[ndim])
    for done, case in enumerate(cases, 1):
        with naming(case.name):
            boundaries.append(Boundary.of(case.labels, working))
        progress("Finding boundaries", done, len(cases))
    template, poses, warps = _first_template(cases, boundaries, working, poses, progress)

    precision, latent = np.diag(1 / template.basis.variances), []
    for done, (boundary, pose, warp) in enumerate(zip(boundaries, poses, warps, strict=True)):
        warps[done] = fit_warp(template, boundary, pose, warp, precision, steps=4)[0]
        observed = boundary.points.thinned(4 * working).in_frame(pose)
        latent.append(fit_points(template, observed, template.warped(warps[done])))
        progress("Learning the mean", done + 1, len(cases))
    fitted = [pose.to_world(points) for pose, points in zip(poses, template.warped(warps), strict=True)]
    present = np.array([np.isin(template.labels, list(each.topology)) for each in boundaries])[
        ..., np.newaxis
    ]
    # The warps have mean zero, so what the mean lacks shows in the moves.
    detail = ((np.array(latent) - template.warped(warps)) * present).sum(axis=0) / present.sum(axis=0)
    poses, warps = _rebased(template, fitted)
    template = Template(template.mesh.moved(template.mesh.vertices + detail), template.labels, template.basis)

    flat = warps.reshape(len(warps), -1)
    scatter = _PRIOR_CASES * np.diag(template.basis.variances) + flat.T @ flat
    mesh, labels = template.mesh, template.labels
    if count < working:
        sparse = templates.even_mesh({v: mesh.part(labels == v) for v in np.unique(labels)}, count)
        mesh, labels = sparse if len(sparse[1]) < len(labels) else (mesh, labels)
    model = Correspondence(mesh, labels, template, scatter / (_PRIOR_CASES + len(warps)))
    placements = []
    for boundary, pose, warp, own in zip(boundaries, poses, warps, flat, strict=True):
        # A case's prior leaves the case out, or it would only confirm its last fit.
        precision = np.linalg.inv((scatter - np.outer(own, own)) / (_PRIOR_CASES + len(warps) - 1))
        placements.append(model._placed(boundary, pose, warp, precision))
        progress("Placing points", len(placements), len(cases))
    return replace(model, misfit=float(np.median([each.misfit for each in placements]))), placements


def _first_template(
    cases: Sequence[Case],
    boundaries: list[Boundary],
    count: int,
    poses: Sequence[Pose] | None,
    progress: Progress,
) -> tuple[Template, list[Pose], np.ndarray]:
    """Fit a typical case to all, and move it to their middle."""
    typical = templates.typical_case(boundaries)
    for case, boundary in zip(cases, boundaries, strict=True):
        if poses is None and not boundary.topology.keys() & boundaries[typical].topology.keys():
            raise InputError(
                f"{case.name} shares no label with {cases[typical].name}; number the structures alike"
            )
    frame = templates.unit_frame(boundaries[typical].points.positions)
    meshes = {v: m.moved(frame.to_model(m.vertices)) for v, m in label_meshes(cases[typical].labels).items()}
    mesh, labels = templates.even_mesh(meshes, _FIRST_POINTS[frame.ndim])
    if poses is not None:
        poses = [pose @ poses[typical].inverse() @ frame for pose in poses]
    fitted, roughness = _polynomial_fits(mesh, labels, boundaries, poses, progress)
    first = Template(mesh, labels, WarpBasis.covering(mesh.vertices, roughness))
    precision = np.diag(1 / first.basis.variances)
    for done, (boundary, pose, warp) in enumerate(zip(boundaries, *_rebased(first, fitted), strict=True)):
        fitted[done] = pose.to_world(
            first.warped(fit_warp(first, boundary, pose, warp, precision, steps=4)[0])
        )
        progress("Warping", done + 1, len(cases))
    poses, warps = _rebased(first, fitted)

    for value, usual in templates.usual_topology(boundaries).items():
        if usual is None or usual != boundaries[typical].topology.get(value):
            seen = zip((case.labels for case in cases), boundaries, poses, warps, strict=True)
            holders = [each for each in seen if value in each[1].topology][:_AVERAGED_CASES]
            meshes[value] = templates.simpler(
                meshes.get(value), templates.average_mesh(value, holders, first.basis)
            )
    middle = warps.mean(axis=0)
    meshes = {v: m.moved(m.vertices + first.basis.at(m.vertices) @ middle) for v, m in sorted(meshes.items())}
    mesh, labels = templates.even_mesh(meshes, count)
    usual_turn = nearest_rotation(np.sum([pose.rotation for pose in poses], axis=0))
    frame = replace(templates.unit_frame(mesh.vertices), rotation=usual_turn.T)
    mesh = mesh.moved(frame.to_model(mesh.vertices))
    template = Template(mesh, labels, WarpBasis.covering(mesh.vertices, roughness))
    return template, *_rebased(template, fitted, frame.to_model(first.warped(middle)))


def _polynomial_fits(
    mesh: Mesh,
    labels: np.ndarray,
    boundaries: Sequence[Boundary],
    poses: Sequence[Pose] | None,
    progress: Progress,
) -> tuple[list[np.ndarray], float]:
    """The mesh in each case's world, from the best of its likely orientations, and the RMS misfit."""
    template = Template(mesh, labels, WarpBasis.polynomial(mesh.ndim))
    precision = np.diag(1 / template.basis.variances)
    rest, trials = np.zeros((template.functions.shape[1], mesh.ndim)), []
    for done, boundary in enumerate(boundaries):
        starts = rough_poses(template, boundary) if poses is None else [poses[done]]
        trials.append([(pose, *fit_warp(template, boundary, pose, rest, precision, 10)) for pose in starts])
        progress("Aligning", done + 1, len(boundaries))
    clear = [min(trial[2] for trial in each) < _TURN_ADVANTAGE * each[0][2] for each in trials]
    # Where many cases are clearly turned, the scans' orientations mean nothing.
    best = [
        min(each, key=lambda trial: trial[2]) if turned or np.mean(clear) > 0.25 else each[0]
        for each, turned in zip(trials, clear, strict=True)
    ]
    fitted = [pose.to_world(template.warped(warp)) for pose, warp, _ in best]
    return fitted, float(np.sqrt(np.mean([misfit**2 for _, _, misfit in best])))


def _rebased(
    template: Template, fitted: Sequence[np.ndarray], rest: np.ndarray | None = None
) -> tuple[list[Pose], np.ndarray]:
    """Split world positions of the template's vertices, or of its points `rest`, into poses and warps."""
    rest = template.mesh.vertices if rest is None else rest
    poses = [space.best_pose(rest, points) for points in fitted]
    targets = np.array([pose.to_model(points) for pose, points in zip(poses, fitted, strict=True)])
    return poses, template.basis.closest(rest, targets)
