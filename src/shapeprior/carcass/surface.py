"""The outline of the meat in each slice, what lies just beneath it, and the rind."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import contourpy
import numpy as np
from scipy import ndimage

from shapeprior.carcass.filters import FINE_PIXEL
from shapeprior.carcass.piece import MARGIN, Piece
from shapeprior.carcass.stack import AIR
from shapeprior.geometry.curves import evenly_spaced, first_fall, profiles, signed_area, unit

SPACING = 2.0
"""Millimetres between the points of an outline."""

_SHORTEST_RIND = 31  # points
_USUAL_RIND, _THICKEST_RIND = 2.5, 6.0
_OUTWARD = np.arange(-4, 5.1, 0.5)
_DEPTHS = np.arange(0.5, 14.1, 0.5)
_ACROSS = np.arange(-6, 6.01, 0.25)


@dataclass(frozen=True, eq=False)
class Outline:
    """A closed curve with the meat on its left, and for each point what is found beneath it."""

    points: np.ndarray
    inward: np.ndarray
    fat: np.ndarray
    rind: np.ndarray
    rind_depth: np.ndarray
    bone: np.ndarray


def outlines(piece: Piece, index: int) -> list[Outline]:
    """The outer outlines of one slice, the largest first."""
    down, across = piece.strides
    scale = [across * piece.step.real, 1j * down * piece.step.imag]
    corner = (MARGIN - 0.5) * piece.step - sum(scale) / 2
    lines = contourpy.contour_generator(z=np.pad(piece.rough[index], 1)).lines(0.5)
    loops = sorted((np.asarray(line) @ scale + corner for line in lines), key=signed_area, reverse=True)
    return [_outline(piece, piece.voxels[index], loop) for loop in loops if signed_area(loop) > 200]


def _along(values: np.ndarray, count: int) -> np.ndarray:
    return ndimage.uniform_filter1d(values, count, axis=0, mode="wrap")


def _inward(points: np.ndarray) -> np.ndarray:
    ring = np.concatenate([points[-2:], points, points[:2]])
    return 1j * unit(2 * (ring[4:] - ring[:-4]) + ring[3:-1] - ring[1:-3])


def _outline(piece: Piece, pixels: np.ndarray, loop: np.ndarray) -> Outline:
    points = evenly_spaced(loop, SPACING / 2)[:-1]
    points = evenly_spaced(np.append(smooth := _along(points, 5), smooth[0]), SPACING)[:-1]
    inward = _inward(points)
    rays = profiles(pixels, piece.step, points, -inward, _OUTWARD)
    # A mattress may lie too close for the gap to reach air: then the meat ends where the gap is darkest.
    darkest = np.minimum.accumulate(rays, 1)
    rays[(darkest < -250) & (rays > darkest) & (_OUTWARD > 0)] = AIR
    edge = first_fall(rays, (piece.meat + AIR) / 2, _OUTWARD)
    points = points - inward * np.nan_to_num(edge)
    inward = _inward(points)
    beneath = _along(profiles(pixels, piece.step, points, inward, _DEPTHS), 3)
    lowest = beneath[:, (_DEPTHS >= 3.5) & (_DEPTHS <= 8)].min(1)
    highest = beneath[:, _DEPTHS <= 3.5].max(1)
    contrast = piece.meat - piece.fat
    fat = (lowest < piece.fat + 0.5 * contrast) & (lowest > piece.fat - 100)
    rind = fat & (highest > np.maximum(lowest, piece.fat) + 0.25 * contrast) & (highest < piece.bone + 60)
    depth = np.nan_to_num(first_fall(beneath, piece.fat + 0.5 * contrast, _DEPTHS)).clip(max=8)
    # Rind is thin and runs on and on, unlike the muscle between two ribs.
    rind = _along(1.0 * rind, 9) > 0.5
    rind &= _along(rind * (depth - _THICKEST_RIND), _SHORTEST_RIND) < 0
    rind &= _along(1.0 * (_along(1.0 * rind, _SHORTEST_RIND) > 0.9), _SHORTEST_RIND) > 0.01
    dense = np.where(depth < 8, depth, 0)
    return Outline(points, inward, fat, rind, dense, beneath.max(1) > piece.bone + 60)


def measure_edge(piece: Piece, curves: Sequence[tuple[int, np.ndarray, np.ndarray]]) -> tuple[float, float]:
    """The rind's thickness and the scan's blur (a Gaussian's deviation) across a surface, in mm.

    `curves` holds a slice's index, points and inward normals. Adding the profile to its mirror image
    cancels the step from air, whatever the kernel, and leaves the step from rind to fat.
    """
    picked = curves[:: max(1, len(curves) // 16)]
    rays = np.concatenate(
        [profiles(piece.voxels[k], piece.step, points, inward, _ACROSS) for k, points, inward in picked]
    )
    profile = np.median(rays, axis=0)
    blur = (piece.meat - AIR) / np.sqrt(2 * np.pi) / max(np.gradient(profile, _ACROSS).max(), 100)
    folded = (profile + profile[::-1] - profile[0])[None, _ACROSS >= 0]
    fat = max(folded.min(), piece.fat - 20)
    thickness = first_fall(folded, (fat + piece.meat) / 2, _ACROSS[_ACROSS >= 0])[0]
    # A rind of under two pixels seems as thick as the blur is wide, so its usual thickness weighs in.
    trust = min(FINE_PIXEL**2 / piece.stack.pixel_area, 1.0)
    return float(trust * np.nan_to_num(thickness) + (1 - trust) * _USUAL_RIND), float(blur)
