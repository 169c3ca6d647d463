"""Outlines through a few points, and the masks inside them (Hansen 2005, section 11.3).

Within a slice, points are complex millimetres, as in `curves`.
"""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import shapely

from shapeprior.errors import InputError, naming
from shapeprior.geometry.cheapest_path import cheapest_path
from shapeprior.geometry.curves import coverage, evenly_spaced, profiles, savitzky_golay, signed_area, unit
from shapeprior.geometry.image import Image, LabelMap

METHODS = ("edge", "spline", "linear")

# An edge is sought this share of the way between two points to either side, at every half pixel.
_REACH = 0.3
_SIDESTEP_COSTS = 0.02 * np.arange(5) ** 2
_STRAYING_COST = 0.3
_EDGE_WIDTH = 1.0
_CLICK_ERROR = 2
_TOO_FEW = "its points enclose nothing; give at least three, in order around the structure"


def outlined(image: Image, outlines: Iterable[tuple[int, np.ndarray]], method: str = "edge") -> LabelMap:
    """Fill each label's outline, given as (points, ndim) voxel indices in order around it.

    In a volume, points that follow each other on one slice make one outline. Smaller outlines lie on top
    of larger ones, so that one of label 0 cuts a hole.
    """
    if method not in METHODS:
        raise InputError(f"there is no method {method!r}; choose one of {', '.join(METHODS)}")
    masks = []
    for label, indices in outlines:
        with naming(f"label {label}"):
            if outside := np.flatnonzero(~image.grid.contains(np.rint(indices))).tolist():
                raise InputError(
                    f"point {outside[0] + 1} is at voxel {indices[outside[0]].round(1).tolist()}, outside "
                    f"{image.grid}; give LPS millimetres, or say that the points are voxel indices"
                )
            if len(indices) < 3:
                raise InputError(_TOO_FEW)
            for plane, points in _by_slice(indices):
                pixel = image.grid.spacing[[isinstance(part, slice) for part in plane]]
                masks.append((label, plane, _inside(image.voxels[:, *plane], pixel, points, method)))
    largest = max((label for label, _, _ in masks), default=0)
    voxels = np.zeros(image.grid.shape, np.min_scalar_type(largest))
    for label, plane, mask in sorted(masks, key=lambda entry: -np.count_nonzero(entry[2])):
        voxels[plane][mask] = label
    return LabelMap(image.grid, voxels)


def _by_slice(indices: np.ndarray) -> list[tuple[tuple[int | slice, ...], np.ndarray]]:
    whole = (slice(None),) * indices.shape[1]
    if len(whole) == 2:
        return [(whole, indices)]
    slices = np.rint(indices).astype(int)
    axis = int(np.count_nonzero(np.diff(slices, axis=0), axis=0).argmin())
    runs = np.split(np.arange(len(indices)), np.flatnonzero(np.diff(slices[:, axis])) + 1)
    if min(map(len, runs)) < 3:
        raise InputError("its points do not lie on slices of the scan; give at least three on each slice")
    return [
        ((*whole[:axis], int(slices[run[0], axis]), *whole[axis + 1 :]), np.delete(indices[run], axis, 1))
        for run in runs
    ]


def _inside(channels: np.ndarray, pixel: np.ndarray, indices: np.ndarray, method: str) -> np.ndarray:
    step, fine = complex(pixel[1], pixel[0]), float(pixel.min())
    points = indices * pixel @ [1j, 1]
    # A double click, or a last point that closes the outline, repeats a point.
    points = points[np.abs(points - np.roll(points, 1)) > 0.25 * fine]
    if len(points) < 3 or abs(signed_area(points)) < fine**2 / 2:
        raise InputError(_TOO_FEW)
    if not shapely.linearrings(points.real, points.imag).is_simple:
        raise InputError(
            "the lines between its points cross; give them in order around the structure, and number "
            "separate outlines apart"
        )
    if method != "linear":
        arcs = _spline_arcs(points, fine)
        if method == "edge":
            pictures = [_without_gaps(channel) for channel in channels]
            arcs = [_along_edge(pictures, step, arc, fine) for arc in arcs]
        points = np.concatenate([arc[:-1] for arc in arcs])
    return coverage(points, step, channels.shape[1:]) > 0.5


def _spline_arcs(points: np.ndarray, spacing: float) -> list[np.ndarray]:
    """The closed cubic spline from each point to the next. Centripetal knots keep it from looping."""
    from scipy.interpolate import CubicSpline

    loop = np.append(points, points[0])
    knots = np.append(0, np.sqrt(np.abs(np.diff(loop))).cumsum())
    spline = CubicSpline(knots, loop, bc_type="periodic")
    return [evenly_spaced(spline(np.linspace(*ends, 32)), spacing) for ends in pairwise(knots)]


def _without_gaps(picture: np.ndarray) -> np.ndarray:
    picture = np.array(picture, np.float32, order="C")
    known = np.isfinite(picture)
    picture[~known] = picture[known].min() if known.any() else 0
    return picture


def _along_edge(pictures: list[np.ndarray], step: complex, arc: np.ndarray, fine: float) -> np.ndarray:
    """The cheapest path between an arc's ends, over edges like those at these ends.

    The thesis searches a straight strip for any edge. This strip follows the spline, and an edge counts
    only if it faces the way of those clicked on, and no more for being stronger than they are.
    """
    from scipy.ndimage import gaussian_filter

    if len(arc) < 4:
        return arc
    side = 2 * max(round(_REACH * len(arc)), _CLICK_ERROR)
    offsets, normals = np.arange(-side, side + 1) * fine / 2, 1j * unit(np.gradient(arc))
    strips = np.array([profiles(picture, step, arc, normals, offsets) for picture in pictures])
    slopes = gaussian_filter(strips, (0, _EDGE_WIDTH, 2 * _EDGE_WIDTH), (0, 0, 1), mode="nearest")
    slopes /= np.maximum(strips.std((1, 2), keepdims=True), 1e-30)

    around = np.arange(-2 * _CLICK_ERROR, 2 * _CLICK_ERROR + 1)
    likeness = np.zeros(slopes.shape[1:])
    for end in (0, -1):
        nearby = slopes[:, end, side + around]
        clicked = nearby[:, np.argmax((nearby**2).sum(0) * np.exp(-((around / around[-1]) ** 2)))]
        likeness = np.maximum(likeness, np.tensordot(clicked, slopes, 1) / max(clicked @ clicked, 1e-6))
    costs = _STRAYING_COST * np.abs(offsets / offsets[-1]) - np.tanh(likeness)
    path = cheapest_path(costs, _SIDESTEP_COSTS, start=side, end=side)
    return arc + normals * savitzky_golay(offsets[path], 5)
