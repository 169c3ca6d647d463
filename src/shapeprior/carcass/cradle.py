"""Supports of any shape and of one thickness: a cradle, or the shell of a CT table.

Their face is hidden where the meat touches it, but their underside borders on air all along. So one is a
smooth edge that has the same plate behind it everywhere, with air beyond in some places and a load in others.
"""

import contourpy
import numpy as np
from scipy import ndimage

from shapeprior.carcass.face import DEPTHS, LEAST_FREE, LEAST_WIDTH, Face, coarseness
from shapeprior.carcass.stack import AIR, SOLID
from shapeprior.geometry.curves import evenly_spaced, first_fall, profiles, savitzky_golay, unit

_FAINT = -720.0  # HU that a shell thinner than a pixel still reaches
_THICKEST = 25.0
_SHARPEST = 0.5  # radians between two chords of 4 mm


def cradle_faces(pixels: np.ndarray, step: complex) -> list[Face]:
    """The loaded faces in one slice, except those of flat boards."""
    lines = contourpy.contour_generator(z=pixels).lines(_FAINT)
    edges = [edge for line in lines for edge in _smooth_edges(np.asarray(line) @ [step.real, 1j * step.imag])]
    return [face for edge in edges if (face := _plate_behind(pixels, step, edge))]


def _smooth_edges(contour: np.ndarray) -> list[np.ndarray]:
    """The long stretches between a contour's corners, as points 1 mm apart."""
    if len(contour) < LEAST_WIDTH / 4 or len(points := evenly_spaced(contour, 1.0)) < LEAST_WIDTH:
        return []
    turns = np.angle((np.roll(points, -4) - points) * (points - np.roll(points, 4)).conj())
    corners = np.flatnonzero(np.abs(turns) > _SHARPEST)
    if not len(corners):
        return []
    stretches = np.split(np.roll(points, -corners[0]), corners - corners[0])
    return [savitzky_golay(stretch, 21) for stretch in stretches if len(stretch) >= LEAST_WIDTH]


def _plate_behind(pixels: np.ndarray, step: complex, edge: np.ndarray) -> Face | None:
    """The far face of the plate on an edge's left, if it is one and carries a load."""
    inward, spread = 1j * unit(np.gradient(edge)), coarseness(step)
    values = ndimage.uniform_filter1d(profiles(pixels, step, edge, inward, DEPTHS), 5, axis=0)
    through = first_fall(values[:, DEPTHS >= 0], _FAINT, DEPTHS[DEPTHS >= 0])
    thin = through < _THICKEST
    if thin.sum() < LEAST_FREE:
        return None
    # Where the load comes near, the plate seems thicker.
    free = np.abs(through - np.quantile(through[thin], 0.25)) < 0.3 * spread
    if free.sum() < max(LEAST_FREE, thin.sum() / 3):
        return None
    width = float(np.median(through[free]))
    # Its two sides are alike, and the underside is the one that nothing comes near.
    bare = np.interp(np.minimum(DEPTHS, width - DEPTHS), DEPTHS, np.median(values[free], axis=0))
    loaded = np.flatnonzero(values[:, np.abs(DEPTHS - width - 6) <= 2].min(1) > SOLID)
    if len(loaded) < 5 or _is_board(edge, width, spread) or not _is_even(values, bare, width, spread):
        return None
    # A flap of flesh hangs from one side of the meat. Only one of rind keeps its thickness for long.
    middle = loaded[len(loaded) // 2]
    on_both_sides = min(free[:middle].sum(), free[middle:].sum()) >= LEAST_FREE / 2
    like_rind = width < 6 * spread and bare.max() < 200
    if not on_both_sides and (like_rind or free.sum() < 3 * LEAST_FREE):
        return None
    rise = float(first_fall(-bare[None], -(bare.max() + AIR) / 2, DEPTHS)[0])
    excess = np.interp(DEPTHS + rise, DEPTHS, bare - bare[0])
    # The corners were cut off.
    edge, inward = np.pad(edge, 5, "reflect", reflect_type="odd"), np.pad(inward, 5, "edge")
    return Face(edge + (width - rise) * inward, -inward, width - rise + 2 * spread, excess)


def _is_even(values: np.ndarray, bare: np.ndarray, width: float, spread: float) -> bool:
    """Whether the plate's core is the same under the load. A thin one has no core beyond the load's blur."""
    core = np.abs(DEPTHS - width / 2) < max(width / 2 - 3 * spread, 0) + 0.3
    return width < 5 * spread or bool(np.quantile(np.abs(values[:, core] - bare[core]).mean(1), 0.85) < 40)


def _is_board(edge: np.ndarray, width: float, spread: float) -> bool:
    """Whether it is flat and thick, so that its own face can be continued under the load."""
    inner = edge[5:-5]
    return width > 9 * spread and np.ptp((inner / unit(inner[-1] - inner[0])).imag) < 0.6 * spread
