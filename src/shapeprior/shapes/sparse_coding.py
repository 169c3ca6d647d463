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

_RIDGE = 1e-2
"""The share of |w_j log_x(atom_j)|² that is added to the cost. Without it, atoms drift far from all data."""
_ROUNDS = 40


@storable("shape-dictionary")
@dataclass(frozen=True, eq=False)
class Dictionary:
    """`atoms` are (atoms, points, ndim) preshapes. A code uses at most `active` of them.

    `usage` is the (shapes, active) atoms that the training shapes used, heaviest first.
    """

    atoms: np.ndarray
    usage: np.ndarray

    @classmethod
    def fit(cls, points: np.ndarray, atoms: int, active: int, progress: Progress = silent) -> Dictionary:
        """Alternate between codes and atoms, starting from a spread of the shapes themselves."""
        shapes = space.preshape(points)
        mean = space.frechet_mean(shapes)
        shapes = space.align(shapes, mean)
        best = shapes[farthest_points(shapes.reshape(len(shapes), -1), atoms)]
        codes, residuals, cost = _code(shapes, best, active)
        step = 1.0
        for done in range(_ROUNDS):
            progress("Learning atoms", done, _ROUNDS)
            # Aligned shapes lie close together, so a log moves nearly as its atom does.
            ridges = _RIDGE * codes**2
            stiffness = codes.T @ codes + np.diag(ridges.sum(axis=0) + 1e-3)
            inward = ridges.sum(axis=0)[:, None, None] * best - np.tensordot(ridges.T, shapes, 1)
            shift = np.tensordot(np.linalg.inv(stiffness), np.tensordot(codes.T, residuals, 1) + inward, 1)
            trial = space.align(space.preshape(best - step * shift), mean)
            trial_codes, trial_residuals, trial_cost = _code(shapes, trial, active, codes)
            gain = cost - trial_cost
            if gain > 0:
                best, codes, residuals, cost = trial, trial_codes, trial_residuals, trial_cost
            else:
                step /= 2
            if abs(gain) <= 1e-3 * cost + 1e-12:
                break
        progress("Learning atoms", _ROUNDS, _ROUNDS)
        return cls(best, np.argsort(-np.abs(codes), axis=1)[:, :active])

    @property
    def active(self) -> int:
        return self.usage.shape[1]

    def project(self, points: np.ndarray) -> np.ndarray:
        """The (..., atoms) codes of configurations in any pose."""
        shapes = space.preshape(points).reshape(-1, *self.atoms.shape[1:])
        return _code(shapes, self.atoms, self.active)[0].reshape(*points.shape[:-2], -1)

    def instance(self, codes: np.ndarray) -> np.ndarray:
        """The preshapes of (..., atoms) codes."""
        return space.frechet_mean(self.atoms, codes)

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        """The code of a random blend of atoms that some training shape uses together."""
        code = np.zeros(len(self.atoms))
        code[rng.choice(self.usage)] = rng.dirichlet(np.ones(self.active))
        return code

    def truncate(self, mode_count: int) -> Dictionary:
        """With codes of at most this many free weights, which is one fewer than their atoms."""
        return Dictionary(self.atoms, self.usage[:, : mode_count + 1])

    @property
    def mode_count(self) -> int:
        return self.active - 1

    def __repr__(self) -> str:
        count, points, ndim = self.atoms.shape
        return f"Dictionary({count} atoms of {points} points in {ndim}D, {self.active} active)"


def default_sizes(shapes: int, atoms: int | None = None, active: int | None = None) -> tuple[int, int]:
    """How many atoms, and how many in a code, where the user has not said."""
    if atoms is None:
        atoms = max(min(shapes, max(4, shapes // 3), 16), active or 1)
    return atoms, min(4, atoms) if active is None else active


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
) -> tuple[np.ndarray, np.ndarray, float]:
    """Each shape's code and residual Σ w_j log(atom_j), and the total cost. No shape need be turned."""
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
    residuals = turned - (pulls * cosines).sum(axis=1)[:, None, None] * shapes
    return codes, residuals, float(np.einsum("ia,iab,ib", codes, grams, codes))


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
