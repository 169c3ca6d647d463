"""Cases that are mirror images of the rest, such as left specimens among right ones."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from shapeprior.geometry.case import Case
from shapeprior.geometry.sampling import bounding_box
from shapeprior.io.checks.findings import Finding

# A mirror image must resemble the others this much more once mirrored, in correlation.
_MARGIN = 0.05
_MOST_CASES = 200


def mirror_findings(cases: Sequence[Case]) -> Iterator[Finding]:
    cases = [case for case in cases[:_MOST_CASES] if case.labels.values]
    if len(cases) < 2 or len({case.labels.grid.ndim for case in cases}) > 1:
        return
    preference = sameness(cases)
    sides = np.linalg.eigh(preference)[1][:, -1] >= 0
    usual = sides if sides.sum() + sides[0] / 2 > len(cases) / 2 + 0.25 else ~sides
    for index in np.flatnonzero(~usual):
        if np.median(preference[index, usual]) < -_MARGIN:
            example = cases[preference[index].argmin()].name
            yield Finding(
                cases[index].name,
                "warning",
                f"it looks like a mirror image of the others, such as {example}; if it is from the "
                "other side, declare that with --mirror, and otherwise check its orientation",
            )


def sameness(cases: Sequence[Case]) -> np.ndarray:
    """For each pair, the best correlation under rotations less the best under reflections."""
    ndim = cases[0].labels.grid.ndim
    values = sorted({value for case in cases for value in case.labels.values})[:8]
    thumbnails = np.array([_thumbnails(case, values) for case in cases])
    best = np.full((2, len(cases), len(cases)), -1.0)
    for count in range(ndim + 1):
        for axes in itertools.combinations(range(-ndim, 0), count):
            # Scans as they lie are not turned over; shapes on their own axes may be.
            for frame in (0, 1) if count < 2 else (1,):
                plain = thumbnails[:, frame].reshape(len(cases), -1)
                flipped = np.flip(thumbnails[:, frame], axes).reshape(len(cases), -1)
                best[count % 2] = np.maximum(best[count % 2], plain @ flipped.T)
    return (best[0] - best[1]) * (1 - np.eye(len(cases)))


def _thumbnails(case: Case, values: list[int]) -> np.ndarray:
    """(2, features, *size) of the labels and the scan: along the world's axes, and the labels' own."""
    labels, grid = case.labels.voxels, case.labels.grid
    box = bounding_box(labels)
    filled = np.flatnonzero(labels[box].ravel(order="F") != 0)
    sample = np.unravel_index(filled[:: 1 + len(filled) // 50_000], labels[box].shape, order="F")
    points = grid.cropped(box).to_world(np.transpose(sample))
    centre, covariance = points.mean(0), np.cov(points.T, bias=True) + grid.axes @ grid.axes.T / 12
    variances, axes = np.linalg.eigh(covariance)
    axes[:, 0] *= np.sign(np.linalg.det(axes))
    size = 48 if grid.ndim == 2 else 16
    lattice = np.moveaxis(np.indices((size,) * grid.ndim), 0, -1) / (size - 1) * 5 - 2.5
    floor = 0.1 * variances[-1]
    result = []
    for frame in (np.diag(np.sqrt(np.diag(covariance) + floor)), axes * np.sqrt(variances + floor)):
        indices = np.rint(grid.to_index(centre + lattice @ frame.T)).astype(int)
        clipped = np.clip(indices, 0, np.array(grid.shape) - 1)
        at, inside = tuple(np.moveaxis(clipped, -1, 0)), (indices == clipped).all(-1)
        found = labels[at] * inside
        features = [_unit(np.array([found == value for value in values], float), np.ones_like(inside))]
        scan = np.zeros(inside.shape) if case.image is None else case.image.voxels[0][at].astype(float)
        features.append(_unit(scan[np.newaxis], inside & np.isfinite(scan)))
        result.append(_unit(np.concatenate(features), np.ones_like(inside)))
    return np.array(result, np.float32)


def _unit(features: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Centred over the valid points, zero elsewhere, and of length one."""
    centred = np.zeros(features.shape)
    if valid.any():
        centred[:, valid] = features[:, valid] - features[:, valid].mean(1, keepdims=True)
    return centred / (np.linalg.norm(centred) or 1)
