"""Which part of each outline is skin, and which of its ends is the split line."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shapeprior.carcass.piece import Piece
from shapeprior.carcass.stack import SOLID
from shapeprior.carcass.surface import SPACING, Outline
from shapeprior.errors import InputError
from shapeprior.geometry.curves import (
    arc_lengths,
    coverage,
    first_fall,
    profiles,
    running_median,
    savitzky_golay,
    unit,
)

_CHORD = 5  # points on either side of a corner
_ROUNDED = 3  # points next to a corner that blur has rounded
_THICKER = 1.1  # the least ratio of the bulk at the split line to that at the other end
_WANDER = 12.0  # how far the split line may lie from that of the neighbouring slices, in mm


@dataclass(frozen=True, eq=False)
class Skin:
    """Points 1 mm apart from the split line. Beyond `length` mm they go straight on.

    `inward` is perpendicular to the skin without its wrinkles, which stand out by `wrinkles` mm.
    """

    points: np.ndarray
    inward: np.ndarray
    wrinkles: np.ndarray
    length: float

    @property
    def side(self) -> float:
        """1 where the meat lies to the left of the way from the split line, and -1 otherwise."""
        return float(np.sign((self.inward[10] / (self.points[20] - self.points[0])).imag))

    def at(self, along: np.ndarray | float, depth: np.ndarray | float = 0.0) -> np.ndarray:
        places = np.arange(len(self.points))
        return np.interp(along, places, self.points) + depth * np.interp(along, places, self.inward)


class _Arcs:
    """The stretches between an outline's corners, scored as skin: fat under rind, no bone, no corner."""

    def __init__(self, outline: Outline) -> None:
        self.outline, points = outline, outline.points
        turn = np.degrees(
            np.angle((np.roll(points, -_CHORD) - points) * (points - np.roll(points, _CHORD)).conj())
        )
        around = turn[(np.arange(len(turn))[:, None] + np.arange(-_CHORD, _CHORD + 1)) % len(turn)]
        self.corners = np.flatnonzero((around.argmax(1) == _CHORD) & (turn > 30))
        sharpness = np.clip((turn[self.corners] - 30) / 45, 0, 1)
        gain = SPACING * (0.5 * outline.fat + 0.75 * outline.rind - 1.5 * outline.bone - 0.25)
        gain[self.corners] -= 40 * sharpness**2
        total = np.cumsum(gain)
        first, last = self.corners[:, None], self.corners
        between = total[last] - gain[last] - total[first] + np.where(last <= first, total[-1], 0)
        self.scores = between + 25 * (sharpness[:, None] + sharpness)
        np.fill_diagonal(self.scores, -np.inf)

    def best_ends(self) -> np.ndarray:
        first, last = np.unravel_index(self.scores.argmax(), self.scores.shape)
        return self.outline.points[self.corners[[first, last]]]

    def starting_near(self, split: complex, direction: int) -> np.ndarray | None:
        """The points of the best stretch that leaves a corner near `split`, forwards (1) or backwards."""
        near = np.abs(self.outline.points[self.corners] - split) < _WANDER
        if not near.any():
            return None
        scores = np.where(near[:, None], self.scores if direction > 0 else self.scores.T, -np.inf)
        first, last = self.corners[list(np.unravel_index(scores.argmax(), scores.shape))]
        count = len(self.outline.points)
        return self.outline.points[
            (first + direction * np.arange(direction * (last - first) % count + 1)) % count
        ]


def find_skins(piece: Piece, slices: Sequence[Sequence[Outline]], reach: int) -> list[Skin | None]:
    """Each slice's skin over `reach` mm; None where it has none that agrees with its neighbours'."""
    arcs = {
        k: found for k, loops in enumerate(slices) if loops and len((found := _Arcs(loops[0])).corners) > 1
    }
    ends = np.full((len(slices), 2), complex(np.nan, np.nan))
    for k, found in arcs.items():
        ends[k] = found.best_ends()
    voters = list(arcs)[:: max(1, len(arcs) // 15)]
    first, last = sum((_bulk(piece, k, arcs[k].outline, ends[k]) for k in voters), np.zeros(2))
    direction = 1 if first > last else -1
    splits = ends[:, 0 if direction > 0 else 1]
    window = max(3, round(25 / piece.stack.pitch))
    expected = running_median(splits.real, window) + 1j * running_median(splits.imag, window)
    skins: list[Skin | None] = [None] * len(slices)
    for k, found in arcs.items():
        points = found.starting_near(expected[k], direction)
        if points is not None and len(points) > 6 * _ROUNDED:
            skins[k] = _skin(piece, k, points, direction, reach)
    if max(first, last) <= _THICKER * min(first, last) or not any(skins):
        raise InputError(
            "it shows no skin that ends at a split line beside loin and spine, as one side's middle does; "
            "other cuts can be weighed with `grade --whole`"
        )
    return skins


def _bulk(piece: Piece, index: int, outline: Outline, ends: np.ndarray) -> np.ndarray:
    """The flesh, and above all the bone, near each end. The loin and the spine lie at the split line."""
    rows, columns = np.nonzero(coverage(outline.points, piece.step, piece.voxels.shape[1:]) > 0.5)
    weights = 1 + 3 * (piece.voxels[index, rows, columns] > piece.bone)
    points = columns * piece.step.real + 1j * rows * piece.step.imag
    return (np.abs(points - ends[:, None]) < 100) @ weights


def _skin(piece: Piece, index: int, arc: np.ndarray, direction: int, reach: int) -> Skin:
    points = savitzky_golay(arc[_ROUNDED:-_ROUNDED], 9)
    outward = unit(points[0] - points[4])
    # The corner itself is blurred: follow the split face from deeper down to the skin.
    depths, distances = np.arange(3.0, 9.0), np.arange(-6, 16, 0.5)
    rays = profiles(
        piece.voxels[index], piece.step, points[0] - 1j * direction * outward * depths, outward, distances
    )
    face = first_fall(rays, SOLID, distances)
    gap = _ROUNDED * SPACING
    if np.isfinite(face).all():
        lean = np.clip((face[3:].mean() - face[:3].mean()) / 3, -1, 1)
        gap = max(face.mean() - lean * depths.mean(), 0.5)
    onward = unit(points[-1] - points[-5])
    length = gap + arc_lengths(points)[-1] + _ROUNDED * SPACING
    points = np.concatenate([[points[0] + gap * outward], points, [points[-1] + 2 * reach * onward]])
    points = np.interp(np.arange(reach + 31), arc_lengths(points), points)
    steps = np.diff(points)
    angles = np.unwrap(np.angle(steps))
    # A parabola follows changes of curvature, but would swing out at the split line.
    blend = np.clip(np.arange(len(steps)) / 25 - 0.8, 0, 1)
    heading = np.exp(1j * (blend * savitzky_golay(angles, 61) + (1 - blend) * savitzky_golay(angles, 81, 1)))
    inward = 1j * direction * unit(np.append(heading[0], heading[:-1]) + heading)[: reach + 1]
    wrinkles = ((savitzky_golay(points, 61) - points)[: reach + 1] / inward).real
    return Skin(points[: reach + 1], inward, wrinkles, float(length))
