"""Kendall's shape space (Prakash 2017, chapters 2 and 3), for (..., points, ndim) arrays.

A preshape is centred and has norm one, so it lies on a sphere. Shapes are preshapes up to a proper
rotation, never a reflection. Distances are angles, in radians.
"""

import numpy as np

from shapeprior.geometry.pose import Pose, nearest_rotation


def _norm(shapes: np.ndarray) -> np.ndarray:
    return np.sqrt(_inner(shapes, shapes))


def _inner(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    first, second = (
        each.reshape(*each.shape[:-2], 1, each.shape[-2] * each.shape[-1]) for each in (first, second)
    )
    return first @ second.mT


def centred(points: np.ndarray) -> np.ndarray:
    count = points.shape[-2]
    return points - np.full((1, count), 1 / count) @ points


def centroid_size(points: np.ndarray) -> np.ndarray:
    """The root of the summed squared distances from the centroid."""
    return _norm(centred(points))[..., 0, 0]


def preshape(points: np.ndarray) -> np.ndarray:
    points = centred(points)
    points /= _norm(points)
    return points


def best_rotation(moving: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """The proper rotation R for which `moving @ R` is closest to `fixed`; both are centred."""
    return nearest_rotation(moving.mT @ fixed)


def align(moving: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    return moving @ best_rotation(moving, fixed)


def best_pose(moving: np.ndarray, fixed: np.ndarray) -> Pose:
    """The similarity that gives one configuration the other's centroid, size and orientation."""
    rotation = best_rotation(centred(moving), centred(fixed)).T
    scale = float(centroid_size(fixed) / centroid_size(moving))
    return Pose(rotation, scale, fixed.mean(axis=0) - scale * rotation @ moving.mean(axis=0))


def distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The Riemannian distance between the shapes of preshapes, from 0 to π/2."""
    # From the chord, because the arccosine loses half the digits of a small angle.
    return 2 * np.arcsin(_norm(align(second, first) - first)[..., 0, 0] / 2)


def exp(base: np.ndarray, tangent: np.ndarray) -> np.ndarray:
    """The preshape reached by following `tangent` from `base` for its own length."""
    angle = _norm(tangent)
    return np.cos(angle) * base + np.sinc(angle / np.pi) * tangent


def exp_pullback(base: np.ndarray, tangent: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """From a gradient in `exp(base, tangent)` to the one in `tangent`."""
    angle = _norm(tangent)
    sinc = np.sinc(angle / np.pi)
    bend = (np.cos(angle) - sinc) / np.maximum(angle**2, 1e-12)
    return sinc * gradient + (bend * _inner(tangent, gradient) - sinc * _inner(base, gradient)) * tangent


def log(base: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The shortest tangent from `base` to the shape of `target`, which is first turned onto it."""
    tangent = align(target, base)
    cosine = _inner(base, tangent)
    tangent -= cosine * base
    tangent /= np.sinc(np.arctan2(_norm(tangent), cosine) / np.pi)
    return tangent


def geodesic(start: np.ndarray, end: np.ndarray, times: np.ndarray) -> np.ndarray:
    """(times, ..., points, ndim) preshapes on the shortest path: `start` at 0 and `end`'s shape at 1."""
    return exp(start, np.multiply.outer(times, log(start, end)))


def frechet_mean(preshapes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The preshape at which the weighted logs of (shapes, points, ndim) sum to zero.

    `weights` is (..., shapes), giving (..., points, ndim) means. Weights may be negative, but their
    sum is positive. A mean is oriented much like the first of its heaviest shapes.
    """
    count, points, ndim = preshapes.shape
    weights = np.ones(count) if weights is None else np.asarray(weights, float)
    rows = np.ascontiguousarray(preshapes.mT).reshape(-1, points)
    mean = preshapes[weights.argmax(axis=-1)]
    for _ in range(500):
        # No shape is turned: each step needs only its ndim × ndim product with the mean.
        products = (rows @ mean).reshape(*weights.shape, ndim, ndim)
        rotations = nearest_rotation(products)
        angles = np.arccos(np.clip(_inner(products, rotations), -1, 1))
        pulls = weights[..., np.newaxis, np.newaxis] / np.sinc(angles / np.pi) * rotations
        previous, mean = mean, preshape((pulls.reshape(*weights.shape[:-1], -1, ndim).mT @ rows).mT)
        if _norm(mean - previous).max() < 1e-10:
            break
    return mean
