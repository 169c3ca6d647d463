"""Choosing the scans whose outlines would teach a model most."""

from __future__ import annotations

import numpy as np
from scipy.ndimage import map_coordinates

from shapeprior.evidence.scan import Scan
from shapeprior.geometry.grid import Box
from shapeprior.geometry.image import Image
from shapeprior.geometry.orientation import canonical
from shapeprior.geometry.sampling import bounding_box, box_around
from shapeprior.segmenter.segmenter import Segmenter

_SIDE = {2: 20, 3: 8}
# A scan that fails outright may show something else, so it counts for no more than a poor one.
_MOST_LOSS = 0.4


def impression(image: Image, segmenter: Segmenter | None) -> tuple[np.ndarray, float | None]:
    """A short description of how a scan looks, and the Dice expected on it.

    With a model it describes the object that was found; without, all that is not dark.
    """
    scan = Scan.of(canonical(image)[0])
    if segmenter is None:
        overview = _reduced(scan, None)
        lit = overview.voxels.mean(0) >= 0.3 * overview.voxels.mean(0).max()
        return _thumbnail(
            scan, box_around(scan.grid, overview.grid.cropped(bounding_box(lit)).corners())
        ), None
    result = segmenter.segment(image)
    box = box_around(scan.grid, image.grid.cropped(result.box).corners())
    return _thumbnail(scan, box), result.quality.expected_dice


def ranking(descriptions: np.ndarray, expected_dice: np.ndarray | None) -> list[int]:
    """All scans, best first.

    With a model, each next one is the most like the poorly segmented scans that no earlier one resembles
    (greedy facility location). Without, the most typical comes first, then always the least like any before.
    """
    centred = descriptions - descriptions.mean(0)
    lengths = (centred**2).sum(1)
    gaps = np.maximum(lengths[:, np.newaxis] + lengths - 2 * centred @ centred.T, 0)
    if expected_dice is None:
        return _farthest_first(gaps)
    weights = np.minimum(1 - expected_dice, _MOST_LOSS) ** 2 + 1e-6
    # An outline helps most with the faults of scans that are as hard as its own.
    likeness = np.exp(-gaps / (gaps.mean() + 1e-12)) * np.sqrt(weights / weights.max())[:, np.newaxis]
    covered, gains = np.zeros(len(gaps)), likeness @ weights
    order: list[int] = []
    while len(order) < len(gaps):
        # Gains only fall, so a stale one that still leads after its update is the best.
        best = int(gains.argmax())
        gains[best] = np.maximum(likeness[best] - covered, 0) @ weights
        if gains[best] >= gains.max():
            order.append(best)
            covered, gains[best] = np.maximum(covered, likeness[best]), -1
    return order


def _farthest_first(gaps: np.ndarray) -> list[int]:
    order, nearest = [int(gaps.sum(1).argmin())], np.full(len(gaps), np.inf)
    while len(order) < len(gaps):
        nearest = np.minimum(nearest, gaps[order[-1]])
        nearest[order[-1]] = -1
        order.append(int(nearest.argmax()))
    return order


def _reduced(scan: Scan, box: Box | None) -> Image:
    shape = np.array(scan.grid.shape if box is None else scan.grid.cropped(box).shape)
    return scan.part(np.maximum(shape // _SIDE[len(shape)], 1), box)


def _thumbnail(scan: Scan, box: Box) -> np.ndarray:
    part, side = _reduced(scan, box), _SIDE[scan.grid.ndim]
    lattice = np.indices((side,) * part.grid.ndim).reshape(part.grid.ndim, -1).T / (side - 1)
    indices = (lattice * (np.array(part.grid.shape) - 1)).T
    values = np.column_stack(
        [map_coordinates(each, indices, order=1, mode="nearest") for each in part.voxels]
    )
    return ((values - values.mean(0)) / (values.std(0) + 1e-3)).ravel()
