"""A dictionary of shapes with sparse affine codes (Prakash 2017, section 4.1).

A shape x with code w costs |Σ w_j log_x(atom_j)|², which is zero where x is the atoms' Fréchet mean
with weights w. Weights sum to one, so the thesis's L1 penalty is constant over all codes that do not
extrapolate. The number of active atoms is limited in its place.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shapeprior.geometry.pose import nearest_rotation
from shapeprior.progress import Progress, silent
from shapeprior.shapes import kendall_space as space
from shapeprior.storable import storable

_RIDGE = 1e-4
"""Keeps weights small where atoms are nearly dependent; relative to each atom's squared distance."""
_ROUNDS = 40


@storable("shape-dictionary")
@dataclass(frozen=True, eq=False)
class Dictionary:
    """`atoms` are (atoms, points, ndim) preshapes. A code uses at most `active` of them."""

    atoms: np.ndarray
    active: int

    @classmethod
    def fit(cls, points: np.ndarray, atoms: int, active: int, progress: Progress = silent) -> Dictionary:
        """Alternate between codes and atoms, starting from a spread of the shapes themselves."""
        shapes = space.preshape(points)
        mean = space.frechet_mean(shapes)
        shapes = space.align(shapes, mean)
        best = shapes[farthest_points(shapes.reshape(len(shapes), -1), atoms)]
        codes, residuals = _code(shapes, best, active)
        step = 1.0
        for done in range(_ROUNDS):
            progress("Learning atoms", done, _ROUNDS)
            # Aligned shapes lie close together, so a log moves nearly as its atom does.
            shift = np.linalg.solve(codes.T @ codes + 1e-3 * np.eye(len(best)), codes.T)
            trial = space.align(space.preshape(best - step * np.tensordot(shift, residuals, 1)), mean)
            trial_codes, trial_residuals = _code(shapes, trial, active, codes)
            cost, trial_cost = (residuals**2).sum(), (trial_residuals**2).sum()
            if trial_cost < cost:
                best, codes, residuals = trial, trial_codes, trial_residuals
            else:
                step /= 2
            if abs(cost - trial_cost) <= 1e-3 * cost + 1e-12:
                break
        progress("Learning atoms", _ROUNDS, _ROUNDS)
        return cls(best, active)

    def project(self, points: np.ndarray) -> np.ndarray:
        """The (..., atoms) codes of configurations in any pose."""
        shapes = space.preshape(points).reshape(-1, *self.atoms.shape[1:])
        return _code(shapes, self.atoms, self.active)[0].reshape(*points.shape[:-2], -1)

    def instance(self, codes: np.ndarray) -> np.ndarray:
        """The preshapes of (..., atoms) codes."""
        return space.frechet_mean(self.atoms, codes)

    def __repr__(self) -> str:
        count, points, ndim = self.atoms.shape
        return f"Dictionary({count} atoms of {points} points in {ndim}D, {self.active} active)"


def farthest_points(points: np.ndarray, count: int) -> np.ndarray:
    """The indices of `count` rows: the most central, then always the farthest from those chosen."""
    chosen = [int(((points - points.mean(axis=0)) ** 2).sum(axis=1).argmin())]
    gaps = np.full(len(points), np.inf)
    while len(chosen) < min(count, len(points)):
        offsets = points - points[chosen[-1]]
        gaps = np.minimum(gaps, np.einsum("ij,ij->i", offsets, offsets))
        chosen.append(int(gaps.argmax()))
    return np.array(chosen)


def _code(
    shapes: np.ndarray, atoms: np.ndarray, active: int, previous: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each shape's code, and its residual Σ w_j log(atom_j), from ndim × ndim products alone."""
    products = np.tensordot(shapes, atoms, (1, 1)).transpose(0, 2, 3, 1)
    rotations = nearest_rotation(products)
    cosines = np.clip((products * rotations).sum(axis=(2, 3)), -1, 1)
    stretch = 1 / np.sinc(np.arccos(cosines) / np.pi)
    between = np.einsum(
        "iadf,abde,ibef->iab",
        rotations,
        np.tensordot(atoms, atoms, (1, 1)).transpose(0, 2, 1, 3),
        rotations,
        optimize=["einsum_path", (0, 1), (0, 1)],
    )
    grams = (between - cosines[:, :, None] * cosines[:, None]) * stretch[:, :, None] * stretch[:, None]
    grams += (_RIDGE * grams + 1e-14) * np.eye(len(atoms))
    codes = _sparse_weights(grams, min(active, len(atoms)), previous)
    pulls = codes * stretch
    turned = np.tensordot(pulls[..., None, None] * rotations, atoms, ([1, 2], [0, 2])).mT
    return codes, turned - (pulls * cosines).sum(axis=1)[:, None, None] * shapes


def _sparse_weights(grams: np.ndarray, active: int, previous: np.ndarray | None) -> np.ndarray:
    """Minimise wᵀ G w with Σ w = 1: add the best atom at a time, then offer each a replacement."""
    chosen = np.empty((len(grams), 0), int)
    for _ in range(active):
        chosen = _with_best_atom(grams, chosen)
    if previous is not None:
        earlier = np.argsort(-np.abs(previous), axis=1)[:, :active]
        better = _unscaled_weights(grams, earlier).sum(1) > _unscaled_weights(grams, chosen).sum(1)
        chosen[better] = earlier[better]
    for _ in range(2 * active):
        chosen = _with_best_atom(grams, chosen[:, 1:])
    weights, codes = _unscaled_weights(grams, chosen), np.zeros(grams.shape[:2])
    np.put_along_axis(codes, chosen, weights / weights.sum(axis=1, keepdims=True), axis=1)
    return codes


def _among(grams: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return grams[np.arange(len(grams))[:, None, None], chosen[:, :, None], chosen[:, None]]


def _unscaled_weights(grams: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """G⁻¹ 1 among the chosen atoms. The least cost is one over its sum."""
    return np.linalg.solve(_among(grams, chosen), np.ones((*chosen.shape, 1)))[..., 0]


def _with_best_atom(grams: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    rows = np.take_along_axis(grams, chosen[:, :, None], axis=1)
    solved = np.linalg.solve(_among(grams, chosen), rows)
    unexplained = np.einsum("iaa->ia", grams) - (rows * solved).sum(axis=1)
    gains = (1 - solved.sum(axis=1)) ** 2 / np.maximum(unexplained, 1e-30)
    np.put_along_axis(gains, chosen, -1.0, axis=1)
    return np.hstack([chosen, gains.argmax(axis=1, keepdims=True)])
