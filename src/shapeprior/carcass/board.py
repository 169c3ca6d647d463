"""The flat board or table on which the meat rests (Hansen 2005, section 2.1.2).

The thesis takes the two strongest rows of edges. Here the board may lie at any angle or be absent, and
flat skin must not be taken for one. So a board's face is a straight edge that has one material behind
it, and in front of it air in some places and a load in others.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import contourpy
import numpy as np
import shapely

from shapeprior.carcass.stack import AIR, SOLID, Stack, as_hounsfield
from shapeprior.geometry.curves import first_fall, profiles

_DEPTHS = np.arange(-9, 40.1, 0.5)  # behind the face
_SHORTEST_EDGE, _LEAST_FREE, _LEAST_WIDTH, _THINNEST = 20.0, 12, 100, 3.5
_BLUR = 3.0  # how far the board's edge reaches into what lies on it


@dataclass(frozen=True)
class Face:
    """A board's face in one slice: the points p with `(p / inward).real == offset`.

    It spans `extent` in `(p / inward).imag`. `excess` is what the board adds to air at `_DEPTHS`.
    """

    inward: complex
    offset: float
    extent: tuple[float, float]
    thickness: float
    excess: np.ndarray


class Board:
    """A face through all slices, which may slope along the scan."""

    def __init__(self, faces: dict[int, Face], stack: Stack) -> None:
        rows, columns = (np.arange(size) for size in stack.voxels.shape[1:])
        points = columns * stack.step.real + 1j * rows[:, None] * stack.step.imag
        angles = np.angle([face.inward / next(iter(faces.values())).inward for face in faces.values()])
        self._face = face = list(faces.values())[np.argsort(angles)[len(faces) // 2]]
        middle = face.inward * complex(face.offset, np.mean(face.extent))
        slices = np.array(list(faces))
        shifts = np.array([other.offset - (middle / other.inward).real for other in faces.values()])
        first, second = np.triu_indices(len(slices), 1)
        slopes = (shifts[second] - shifts[first]) / (slices[second] - slices[first])
        slope = np.median(slopes) if len(slopes) else 0.0
        self._shifts = np.median(shifts - slope * slices) + slope * np.arange(len(stack.voxels))
        local = points / face.inward - face.offset
        near = (local.real > self._shifts.min() - _BLUR) & (
            local.real < self._shifts.max() + face.thickness + _BLUR
        )
        near &= (local.imag > face.extent[0] - _BLUR) & (local.imag < face.extent[1] + _BLUR)
        self._pixels, self._depths = np.flatnonzero(near), local.real[near]

    def remove(self, pixels: np.ndarray, index: int) -> None:
        """Turn the board into air in one whole slice, leaving the partial volume of what touches it."""
        values, depths = pixels.ravel()[self._pixels], self._depths - self._shifts[index]
        behind = (depths > 1.5) & (depths < self._face.thickness)
        if np.count_nonzero(values[behind] > SOLID) > 0.3 * np.count_nonzero(behind):
            edge = (depths > -_BLUR) & (depths <= 1.5)
            values[edge] = np.maximum(values[edge] - np.interp(depths[edge], _DEPTHS, self._face.excess), AIR)
            values[behind] = AIR
            pixels.ravel()[self._pixels] = values


def find_boards(stack: Stack) -> list[Board]:
    """The loaded faces that several slices agree on."""
    count = len(stack.voxels)
    tried = np.unique((np.arange(0.5, 5) * count / 5).astype(int)).tolist()
    groups: list[dict[int, Face]] = []
    for index in tried:
        for face in _faces(as_hounsfield(stack.voxels[index]), stack.step):
            for group in groups:
                last_index, last = next(reversed(group.items()))
                if _alike(face, last, 2 + 0.4 * stack.pitch * (index - last_index)):
                    group.setdefault(index, face)
                    break
            else:
                groups.append({index: face})
    return [Board(group, stack) for group in groups if len(group) > 0.25 * len(tried)]


def _alike(face: Face, other: Face, tolerance: float) -> bool:
    middle = face.inward * complex(face.offset, np.mean(face.extent))
    return (
        abs(face.inward - other.inward) < 0.03
        and abs((middle / other.inward).real - other.offset) < tolerance
    )


def _faces(pixels: np.ndarray, step: complex) -> list[Face]:
    edges = []
    for line in contourpy.contour_generator(z=pixels).lines(SOLID):
        if len(line) > 20:
            scaled = shapely.linestrings(np.asarray(line) * [step.real, step.imag])
            corners = shapely.get_coordinates(
                shapely.simplify(scaled, 0.7 * abs(step), preserve_topology=False)
            ) @ [1, 1j]
            edges += [(a, b) for a, b in pairwise(corners) if abs(b - a) > _SHORTEST_EDGE]
    longest = sorted(edges, key=lambda edge: -abs(edge[1] - edge[0]))[:16]
    slabs = [slab for edge in longest if (slab := _slab_behind(pixels, step, *edge))]
    slabs.sort(key=lambda slab: -len(slab[1]))
    # A narrow board may show only its underside.
    loaded = [face for face, values in slabs if _is_loaded(values, 0) and not _is_flesh(face)]
    faces: list[Face] = []
    for face in loaded or filter(None, (_far_face(*slab) for slab in slabs)):
        if not any(_alike(face, other, 2) for other in faces):
            faces.append(face)
    return faces


def _is_flesh(face: Face) -> bool:
    """Soft tissue that goes on behind the even layer: flat skin above a board, not a board under skin."""
    return bool(np.all(np.abs(AIR + np.interp([3, face.thickness + 3], _DEPTHS, face.excess)) < 160))


def _is_loaded(values: np.ndarray, depth: float, side: int = -1) -> bool:
    beside = np.abs(side * (_DEPTHS - depth) - 6) <= 2
    return bool(beside.any() and np.count_nonzero(values[:, beside].min(1) > SOLID) >= 5)


def _far_face(face: Face, values: np.ndarray) -> Face | None:
    """A slab's other face, if a load lies on it and a little air shows between them."""
    gap = (face.thickness - 1 <= _DEPTHS) & (face.thickness + _BLUR >= _DEPTHS)
    darkest = values[values[:, gap].min(1).argsort()[:_LEAST_FREE]][:, gap]
    depth = float(np.median(first_fall(darkest, max(darkest.min(1).max() / 2, SOLID), _DEPTHS[gap])))
    if not (darkest.min(1).max() < -250 and _is_loaded(values, depth, 1)):
        return None
    return Face(
        -face.inward, -face.offset - depth, (-face.extent[1], -face.extent[0]), face.thickness, face.excess
    )


def _straight_edge(pixels: np.ndarray, step: complex, start: complex, end: complex) -> tuple | None:
    """An edge continued across the slice: points 1 mm apart, its normal, and where it borders on air."""
    middle, inward = (start + end) / 2, 1j * (end - start) / abs(end - start)
    size = complex(pixels.shape[1] * step.real, pixels.shape[0] * step.imag)
    along = np.arange(-abs(size), abs(size))
    points = middle + 1j * inward * along
    along = along[
        (points.real > 0) & (points.real < size.real) & (points.imag > 0) & (points.imag < size.imag)
    ]
    front = np.arange(-7.0, 4.1, 0.75)
    for reach in (abs(end - start) / 2, abs(end - start) * 2, np.inf):
        near = along[np.abs(along) < reach]
        values = profiles(pixels, step, middle + 1j * inward * near, inward, front)
        edge = first_fall(-values, -SOLID, front)
        free = (np.abs(edge) < abs(step)) & (values[:, front < -2].max(1) < SOLID)
        if free.sum() < _LEAST_FREE:
            return None
        slope, shift = np.polyfit(near[free], edge[free], 1)
        errors = np.abs(edge - shift - slope * near)
        if errors[free].mean() > 0.25 * abs(step):
            return None
        # The board's rounded ends would tilt the line.
        straight = free & (errors <= 2.5 * np.median(errors[free]) + 0.02)
        slope, shift = np.polyfit(near[straight], edge[straight], 1)
        middle, inward = middle + shift * inward, inward * np.exp(-1j * np.arctan(slope))
    return middle + 1j * inward * along, inward, free


def _slab_behind(
    pixels: np.ndarray, step: complex, start: complex, end: complex
) -> tuple[Face, np.ndarray] | None:
    """The wide, even layer behind a contour's edge, which has the solid on its left; and its profiles."""
    if (edge := _straight_edge(pixels, step, start, end)) is None:
        return None
    points, inward, free = edge
    values = profiles(pixels, step, points, inward, _DEPTHS)
    bare = np.median(values[free], axis=0)
    level = bare[(_DEPTHS >= 2) & (_DEPTHS <= 3)].mean()
    unlike = (_DEPTHS > 2) & (np.abs(bare - level) > 45)
    thickness = _DEPTHS[unlike.argmax()] if unlike.any() else _DEPTHS[-1]
    if thickness < _THINNEST:
        return None
    core = values[:, (_DEPTHS >= 2) & (max(thickness - 1, 3) >= _DEPTHS)]
    solid = core.min(1) > SOLID
    runs = np.cumsum(~solid)
    run = solid & (runs == np.bincount(runs[free]).argmax())
    if run.sum() < _LEAST_WIDTH or (free & run).sum() < _LEAST_FREE:
        return None
    # Flesh that happens to be flat is not this even from side to side.
    means, noise = core.mean(1), np.median(core[free].std(1))
    if np.quantile(np.abs(means[run] - np.median(means[free])), 0.85) > 20 + noise:
        return None
    first, last = points[run][[0, -1]] / inward
    return Face(inward, first.real, (first.imag, last.imag), thickness, bare - bare[0]), values[run]
