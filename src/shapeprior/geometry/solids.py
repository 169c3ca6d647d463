"""Solids from a few outlined slices, as the inside of an implicit surface (Hansen 2005, section 3.4.3).

Each outlined slice gives signed distances, which are interpolated between the slices. Unlike in the
thesis, a structure's sections are first moved over one another, so that a slanted one stays whole.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from shapeprior.compiled import kernel
from shapeprior.errors import InputError
from shapeprior.geometry.distance import signed_distance
from shapeprior.geometry.image import LabelMap
from shapeprior.geometry.sampling import bounding_box
from shapeprior.geometry.solid_fields import FIELDS, Interpolation, monotone_cubic

_MARGIN = 4
# A thin wall that moves leaves no trace between its sections, so its core must not take what is left over.
_CORE_HANDICAP = 8.0


def solid_from_slices(labels: LabelMap, axis: int, method: str = "cubic") -> LabelMap:
    """Fill the slices along `axis` that lie between outlined ones. What was drawn stays as it is.

    Each label may have slices of its own. Past its last one, it ends about halfway to the next slice
    on which anything is outlined, or at once if there is none. Labels that touch leave no gap.
    """
    if method not in FIELDS:
        raise InputError(f"there is no method {method!r}; choose {' or '.join(FIELDS)}")
    box = bounding_box(labels.voxels)
    voxels = np.array(labels.voxels)
    solid = np.moveaxis(voxels[box], axis, 0)
    spacing = labels.grid.spacing[[axis, *np.delete(range(3), axis)]]
    outlined = np.flatnonzero(solid.any((1, 2)))
    drawn = np.ascontiguousarray(solid[outlined])
    empty = drawn == 0
    values = np.unique(drawn[~empty])

    def nearest_of(masks: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Each voxel's least signed distance to these structures, and the number of the one that has it."""
        least, owner = np.full(solid.shape, np.inf, np.float32), np.zeros(solid.shape, np.uint16)
        for number, mask in enumerate(masks, 1):
            if between := _between(mask, outlined, spacing, FIELDS[method]):
                _compete(*between, _CORE_HANDICAP if _is_core(mask, empty) else 1.0, number, least, owner)
        return least, owner

    least, owner = nearest_of(drawn == value for value in values)
    inside = least < 0
    if len(values) > 1:
        inside |= nearest_of([inside[outlined] | ~empty])[0] < 0
    filled = np.insert(values, 0, 0).take(owner * inside)
    filled[outlined] = np.where(empty, filled[outlined], drawn)
    solid[...] = filled
    return replace(labels, voxels=voxels, known=None)


def _is_core(masks: np.ndarray, empty: np.ndarray) -> bool:
    """Whether other labels all but surround this one."""
    edges = masks[..., 1:] != masks[..., :-1]
    return bool(np.count_nonzero(edges & (empty[..., 1:] | empty[..., :-1])) < 0.1 * np.count_nonzero(edges))


def _between(
    masks: np.ndarray, slices: np.ndarray, spacing: np.ndarray, field: Interpolation
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The slices that one structure lacks, and on each a window's corner and the signed distances in it."""
    sizes, centroids, boxes = _sections(masks)
    present = np.flatnonzero(sizes)
    ends = int(present[0] > 0), int(present[-1] + 1 < len(slices))
    knots = slices[[*[present[0] - 1] * ends[0], *present, *[present[-1] + 1] * ends[1]]]
    wanted = np.delete(np.arange(knots[0], knots[-1] + 1), knots - knots[0])
    if not len(wanted):
        return None

    track = _track(masks, present, centroids, boxes)
    low, high = (boxes[present, 0] - track).min(0), (boxes[present, 1] - track).max(0)
    margin = _MARGIN + (high - low) // 8
    corners, shape = track + low - margin, high - low + 2 * margin
    windows = np.zeros((len(present), *shape), bool)
    for window, index, corner in zip(windows, present, corners, strict=True):
        window[tuple(map(slice, *(boxes[index] - corner)))] = masks[index][tuple(map(slice, *boxes[index]))]
    limit = float((shape * spacing[1:]).min()) / 2
    distances = signed_distance(windows, (4 * limit, *spacing[1:]), limit)  # Too far apart to interact.

    rows = np.clip(np.arange(len(knots)) - ends[0], 0, len(present) - 1)
    distances = distances[rows]
    for end in (0,) * ends[0] + (-1,) * ends[1]:
        # On the outlined slice beyond an end, the deepest point is as far outside as it was inside.
        distances[end] -= 2 * distances[end].min()
    heights = knots * spacing[0], wanted * spacing[0]
    places = monotone_cubic(corners[rows].astype(np.float32), *heights)
    return wanted, places, field(distances, *heights, spacing[1:])


@kernel
def _sections(masks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each slice's count of pixels, their centroid, and their box as [first, past the last]."""
    sizes, centroids = np.zeros(len(masks), np.int64), np.zeros((len(masks), 2))
    boxes = np.zeros((len(masks), 2, 2), np.int64)
    for n in range(len(masks)):
        top, left, bottom, right, size, rows, columns = masks.shape[1], masks.shape[2], 0, 0, 0, 0, 0
        for row in range(masks.shape[1]):
            for column in range(masks.shape[2]):
                if masks[n, row, column]:
                    size, rows, columns = size + 1, rows + row, columns + column
                    top, left, bottom, right = (
                        min(top, row),
                        min(left, column),
                        row + 1,
                        max(right, column + 1),
                    )
        sizes[n], centroids[n, 0], centroids[n, 1] = size, rows / max(size, 1), columns / max(size, 1)
        boxes[n, 0, 0], boxes[n, 0, 1], boxes[n, 1, 0], boxes[n, 1, 1] = top, left, bottom, right
    return sizes, centroids, boxes


@kernel
def _track(masks: np.ndarray, present: np.ndarray, centroids: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """How far, in whole pixels, each section has moved from the first.

    It follows the centroid only where that makes neighbours overlap more: a centroid also jumps when
    one of two parts ends.
    """
    track = np.zeros((len(present), 2), np.int64)
    for n in range(1, len(present)):
        before, now, gain = present[n - 1], present[n], 0
        down = round(centroids[now, 0] - centroids[before, 0])
        right = round(centroids[now, 1] - centroids[before, 1])
        for row in range(boxes[now, 0, 0], boxes[now, 1, 0]):
            for column in range(boxes[now, 0, 1], boxes[now, 1, 1]):
                if masks[now, row, column]:
                    gain -= masks[before, row, column]
                    if 0 <= row - down < masks.shape[1] and 0 <= column - right < masks.shape[2]:
                        gain += masks[before, row - down, column - right]
        track[n, 0], track[n, 1] = track[n - 1, 0] + down * (gain > 0), track[n - 1, 1] + right * (gain > 0)
    return track


@kernel
def _compete(
    slices: np.ndarray,
    corners: np.ndarray,
    windows: np.ndarray,
    handicap: float,
    number: int,
    least: np.ndarray,
    owner: np.ndarray,
) -> None:
    """Read windows, whose corners lie between pixels, into their slices wherever they offer less.

    Distances outside the structure count `handicap` times.
    """
    for n in range(len(slices)):
        top, left = int(np.ceil(corners[n, 0])), int(np.ceil(corners[n, 1]))
        down, right = np.float32(top - corners[n, 0]), np.float32(left - corners[n, 1])
        first = max(-left, 0)
        count = min(windows.shape[2] - 1, least.shape[2] - left) - first
        for row in range(max(-top, 0), min(windows.shape[1] - 1, least.shape[1] - top)):
            upper, lower = windows[n, row, first:], windows[n, row + 1, first:]
            best, owners = (
                least[slices[n], top + row, left + first :],
                owner[slices[n], top + row, left + first :],
            )
            for i in range(count):
                here = upper[i] + down * (lower[i] - upper[i])
                offered = here + right * (upper[i + 1] + down * (lower[i + 1] - upper[i + 1]) - here)
                offered *= np.float32(handicap if offered > 0 else 1)
                owners[i] = number if offered < best[i] else owners[i]
                best[i] = offered if offered < best[i] else best[i]
