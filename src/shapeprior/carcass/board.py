"""The flat board or table on which the meat rests (Hansen 2005, section 2.1.2).

The thesis takes the two strongest rows of edges. Here the board may lie at any angle or be absent, and
flat skin must not be taken for one. So a board's face is a straight edge that has one material behind
it, and in front of it air in some places and a load in others.
"""

from itertools import pairwise

import contourpy
import numpy as np
import shapely

from shapeprior.carcass.face import DEPTHS, LEAST_FREE, LEAST_WIDTH, Face, coarseness
from shapeprior.carcass.stack import AIR, SOLID
from shapeprior.geometry.curves import first_fall, profiles

_SHORTEST_EDGE, _THINNEST = 20.0, 3.5


def board_faces(pixels: np.ndarray, step: complex) -> list[Face]:
    """The loaded faces in one slice."""
    spread = coarseness(step)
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
    loaded = [face for face, values in slabs if _is_loaded(values, 0) and not _is_flesh(face, spread)]
    faces: list[Face] = []
    for face in loaded or filter(None, (_far_face(*slab, spread) for slab in slabs)):
        if not any(face.is_like(other, 2) for other in faces):
            faces.append(face)
    return faces


def _is_flesh(face: Face, spread: float) -> bool:
    """Soft tissue that goes on behind the even layer: flat skin above a board, not a board under skin."""
    return bool(
        np.all(np.abs(AIR + np.interp([3 * spread, face.thickness + 3 * spread], DEPTHS, face.excess)) < 160)
    )


def _is_loaded(values: np.ndarray, depth: float, side: int = -1) -> bool:
    beside = np.abs(side * (DEPTHS - depth) - 6) <= 2
    return bool(beside.any() and np.count_nonzero(values[:, beside].min(1) > SOLID) >= 5)


def _far_face(face: Face, values: np.ndarray, spread: float) -> Face | None:
    """A slab's other face, if a load lies on it and a little air shows between them."""
    gap = (face.thickness - 1 <= DEPTHS) & (face.thickness + 3 * spread >= DEPTHS)
    darkest = values[values[:, gap].min(1).argsort()[:LEAST_FREE]][:, gap]
    depth = float(np.median(first_fall(darkest, max(darkest.min(1).max() / 2, SOLID), DEPTHS[gap])))
    if not (darkest.min(1).max() < -250 and _is_loaded(values, depth, 1)):
        return None
    return Face(face.points + depth * face.inward, -face.inward, face.thickness, face.excess)


def _straight_edge(pixels: np.ndarray, step: complex, start: complex, end: complex) -> tuple | None:
    """An edge continued across the slice: points 1 mm apart, its normal, and where it borders on air."""
    middle, inward = (start + end) / 2, 1j * (end - start) / abs(end - start)
    size = complex(pixels.shape[1] * step.real, pixels.shape[0] * step.imag)
    along = np.arange(-abs(size), abs(size))
    points = middle + 1j * inward * along
    along = along[
        (points.real > 0) & (points.real < size.real) & (points.imag > 0) & (points.imag < size.imag)
    ]
    spread = coarseness(step)
    front = np.arange(-5 - 2 * spread, 4.1 * spread, 0.75)
    for reach in (abs(end - start) / 2, abs(end - start) * 2, np.inf):
        near = along[np.abs(along) < reach]
        values = profiles(pixels, step, middle + 1j * inward * near, inward, front)
        edge = first_fall(-values, -SOLID, front)
        free = (np.abs(edge) < abs(step)) & (values[:, front < -2 * spread].max(1) < SOLID)
        if free.sum() < LEAST_FREE:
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
    values = profiles(pixels, step, points, inward, DEPTHS)
    bare = np.median(values[free], axis=0)
    clear = 2 * coarseness(step)
    level = bare[(clear <= DEPTHS) & (clear + 1 >= DEPTHS)].mean()
    unlike = (clear < DEPTHS) & (np.abs(bare - level) > 0.05 * (level - AIR))
    thickness = DEPTHS[unlike.argmax()] if unlike.any() else DEPTHS[-1]
    if thickness < _THINNEST:
        return None
    core = values[:, (clear <= DEPTHS) & (max(thickness - 1, clear + 1) >= DEPTHS)]
    solid = core.min(1) > SOLID
    runs = np.cumsum(~solid)
    run = solid & (runs == np.bincount(runs[free]).argmax())
    if run.sum() < LEAST_WIDTH or (free & run).sum() < LEAST_FREE:
        return None
    # Flesh that happens to be flat is not this even from side to side.
    means, noise = core.mean(1), np.median(core[free].std(1))
    if np.quantile(np.abs(means[run] - np.median(means[free])), 0.85) > 20 + noise:
        return None
    air = min(bare[DEPTHS < 0].min(), AIR + 30)
    return Face(points[run], np.full(run.sum(), inward), thickness, bare - air), values[run]
