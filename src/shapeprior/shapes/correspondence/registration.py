"""Fitting a template to one case: its pose, a smooth warp, and then each point by itself."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve

from shapeprior.geometry.mesh import Mesh, sum_by_index, unit_vectors
from shapeprior.geometry.pose import Pose, rotation_matrix
from shapeprior.shapes import kendall_space as space
from shapeprior.shapes.correspondence.boundaries import Boundary, Points
from shapeprior.shapes.correspondence.warps import WarpBasis
from shapeprior.storable import storable

INDEPENDENT_POINTS = {2: 30, 3: 200}
"""Neighbouring boundary points err alike, so all of them count as this many observations."""
_MATCHED_POINTS = 1000


@storable("correspondence-template")
@dataclass(frozen=True, eq=False)
class Template:
    """The mean mesh, centred and of RMS radius one, with each vertex's label value."""

    mesh: Mesh
    labels: np.ndarray
    basis: WarpBasis

    @cached_property
    def functions(self) -> np.ndarray:
        return self.basis.at(self.mesh.vertices)

    def warped(self, warp: np.ndarray) -> np.ndarray:
        return self.mesh.vertices + self.functions @ warp

    def points(self, vertices: np.ndarray) -> Points:
        return Points(vertices, self.mesh.moved(vertices).normals, self.labels)


def fit_warp(
    template: Template, boundary: Boundary, pose: Pose, warp: np.ndarray, precision: np.ndarray, steps: int
) -> tuple[np.ndarray, float]:
    """The most probable warp under a prior of this precision, and the RMS distance that remains.

    Each step matches points in both directions, then solves for the warp by Gauss-Newton.
    """
    ndim = pose.ndim
    observed = boundary.points.thinned(4 * _MATCHED_POINTS).in_frame(pose)
    few = observed.thinned(min(_MATCHED_POINTS, len(template.labels)))
    chosen = slice(None, None, max(1, len(template.labels) // _MATCHED_POINTS))
    functions, rest = template.functions[chosen], template.mesh.vertices[chosen]
    normal_matrix = np.empty((functions.shape[1], ndim) * 2)
    misfit = 0.0 if warp.any() else 1.0
    for _ in range(steps):
        model = template.points(template.warped(warp))[chosen]
        # Points may slide freely once the fit is close enough to trust the partners' tangent planes.
        stiffness, pull, misfit = _springs(model, observed, few, slide=min(0.3, (misfit / 0.3) ** 2))
        noise = misfit**2 + (0.05 * boundary.voxel / pose.scale) ** 2
        trust = INDEPENDENT_POINTS[ndim] / noise / (len(model) + len(few))
        for row, column in itertools.combinations_with_replacement(range(ndim), 2):
            block = functions.T * (trust * stiffness[:, row, column]) @ functions
            normal_matrix[:, row, :, column] = normal_matrix[:, column, :, row] = block
        force = trust * functions.T @ (pull + _times(stiffness, model.positions - rest))
        matrix = normal_matrix.reshape(precision.shape) + precision
        warp = solve(matrix, force.ravel(), assume_a="pos", check_finite=False).reshape(warp.shape)
    return warp, float(np.sqrt(noise))


def fit_points(template: Template, observed: Points, smooth: np.ndarray) -> np.ndarray:
    """Move warped vertices to the boundary, under a Markov field that ties neighbours' moves together."""
    few, identity = observed.thinned(2 * len(smooth)), np.eye(smooth.shape[1])
    moves = np.zeros_like(smooth)
    for coupling in (8.0, 3.0, 1.0, 0.4):
        model = template.points(smooth + moves)
        stiffness, pull, _ = _springs(model, observed, few, slide=0.05)
        compliance = np.linalg.inv(stiffness + coupling * identity)
        alone = _times(compliance, pull + _times(stiffness, moves))
        for _ in range(12):
            moves = alone + coupling * _times(compliance, template.mesh.neighbour_mean @ moves)
    return smooth + moves


def _springs(
    model: Points, observed: Points, few: Points, slide: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Each model point's (ndim, ndim) stiffness and pull towards its partners, and their RMS distance.

    Distance is along the mean of both normals, which is exact to second order. Sliding along the
    boundary costs `slide` times as much. Far partners count less.
    """
    ndim = model.positions.shape[1]
    owners = np.concatenate([np.arange(len(model)), model.match(few)])
    ahead = observed[observed.match(model)]
    offsets = np.vstack([ahead.positions, few.positions]) - model.positions[owners]
    normals = unit_vectors(np.vstack([ahead.normals, few.normals]) + model.normals[owners])
    squares = np.vecdot(offsets, normals) ** 2
    shared = np.concatenate([ahead.labels, few.labels]) == model.labels[owners]
    variance = squares[shared].mean() if shared.any() else 1.0
    weights = shared / (1 + squares / (9 * variance + 1e-12))
    springs = weights[:, None, None] * (normals[:, :, None] * normals[:, None] + slide * np.eye(ndim))
    stiffness = sum_by_index(owners, springs.reshape(len(owners), -1), len(model)).reshape(-1, ndim, ndim)
    return stiffness, sum_by_index(owners, _times(springs, offsets), len(model)), np.sqrt(variance)


def rough_poses(template: Template, boundary: Boundary) -> list[Pose]:
    """Rigid fits: the one from upright first, then better or nearly as good ones from other starts."""
    model, observed = template.points(template.mesh.vertices), boundary.points.thinned(2000)
    shared = np.intersect1d(model.labels, observed.labels)
    model, observed = model[np.isin(model.labels, shared)], observed[np.isin(observed.labels, shared)]
    ndim, centre = model.positions.shape[1], model.positions.mean(axis=0)
    offsets, own = space.centred(observed.positions), model.positions - centre
    scale = float(np.sqrt(offsets.var(axis=0).sum() / own.var(axis=0).sum()))
    rotations = _starts(*(np.linalg.eigh(each.T @ each)[1] for each in (offsets, own)))
    few = Points(offsets / scale, observed.normals, observed.labels).thinned(80)
    for _ in range(5):
        turned = Points(
            (few.positions @ rotations).reshape(-1, ndim) + centre,
            (few.normals @ rotations).reshape(-1, ndim),
            np.tile(few.labels, len(rotations)),
        )
        partners = own[model.match(turned)].reshape(len(rotations), -1, ndim)
        rotations = space.best_rotation(few.positions, partners)
        misfits = np.sqrt(((few.positions @ rotations - partners) ** 2).mean(axis=(1, 2)))
        hopeful = np.unique([0, *np.argsort(misfits)[: max(6, len(misfits) // 2)]])
        rotations, misfits = rotations[hopeful], misfits[hopeful]
    kept = [0]
    for index in np.argsort(misfits):
        # Twenty-five degrees: closer than that, the warp would find the same fit.
        distinct = all(np.vdot(rotations[index], rotations[other]) < ndim - 0.19 for other in kept)
        if distinct and misfits[index] < min(misfits[0], 1.3 * misfits.min()) and len(kept) < 4:
            kept.append(index)
    middle = observed.positions.mean(axis=0)
    return [Pose(rotations[i], scale, middle - scale * rotations[i] @ centre) for i in kept]


def _starts(axes: np.ndarray, template_axes: np.ndarray) -> np.ndarray:
    """No turn, and every way of laying the template's principal axes along the case's."""
    ndim = len(axes)
    if ndim == 2:
        return rotation_matrix(np.arange(12)[:, np.newaxis] * np.pi / 6)
    orders, signs = itertools.permutations(np.eye(ndim)), list(itertools.product([1, -1], repeat=ndim))
    turns = (
        axes @ np.array([np.multiply(order, sign) for order in orders for sign in signs]) @ template_axes.T
    )
    return np.array([np.eye(ndim), *turns[np.linalg.det(turns) > 0]])


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("kij,kj->ki", matrices, vectors)
