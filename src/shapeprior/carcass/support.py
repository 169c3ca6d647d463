"""What the meat rests on, followed through the scan and turned into air."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from shapeprior.carcass.board import board_faces
from shapeprior.carcass.cradle import cradle_faces
from shapeprior.carcass.face import DEPTHS, Face, coarseness
from shapeprior.carcass.stack import AIR, Stack, as_hounsfield, spread_slices

_BLUR = 3.0  # how far a support's edge reaches into what lies on it, in an ordinary scan


class Support:
    """A face through all slices, which may slope along the scan. `faces` are those seen, by slice."""

    def __init__(self, faces: dict[int, Face], stack: Stack) -> None:
        self._face = face = sorted(faces.values(), key=lambda each: len(each.points))[len(faces) // 2]
        self._blur = blur = _BLUR * coarseness(stack.step)
        shifts = np.array([face.shift_to(other) for other in faces.values()])
        self._shifts = _robust_line(np.array(list(faces)), shifts, len(stack.voxels)) @ [1, 1j]
        reach = np.abs(self._shifts).max() + face.thickness + 2 * blur
        y, x = (np.arange(size) for size in stack.voxels.shape[1:])
        y = y[_within(y * stack.step.imag, face.points.imag, reach), None]
        x = x[_within(x * stack.step.real, face.points.real, reach)]
        local, inward = face.local((x * stack.step.real + 1j * y * stack.step.imag).ravel(), reach)
        near = (np.abs(local.imag) < blur) & (local.real > face.thickness + blur - reach)
        self._pixels = (y * stack.voxels.shape[2] + x).ravel()[near]
        self._depths, self._inward = local.real[near], inward[near]

    def remove(self, pixels: np.ndarray, index: int) -> None:
        """Turn it into air in one whole slice, leaving the partial volume of what touches it."""
        face, values = self._face, pixels.ravel()[self._pixels]
        depths = self._depths - (self._shifts[index] * self._inward.conj()).real
        excess = np.interp(depths, DEPTHS, face.excess) * ((depths > -self._blur) & (depths < face.thickness))
        solid = excess > excess.max() / 2
        # The support may be shorter than the scan.
        if np.count_nonzero(solid & (values - AIR > excess / 2)) > 0.3 * np.count_nonzero(solid):
            behind = (depths > self._blur / 2) & (depths < face.thickness)
            pixels.ravel()[self._pixels] = np.where(behind, AIR, np.maximum(values - excess, AIR))


def find_supports(stack: Stack) -> list[Support]:
    """Cradles come first, since a short stretch of one could pass for a board."""
    supports: list[Support] = []
    for faces_in in (cradle_faces, board_faces):
        supports += _agreed(stack, supports, faces_in)
    return supports


def cleared(stack: Stack, supports: Sequence[Support], index: int) -> np.ndarray:
    """One slice in HU, without the supports."""
    pixels = as_hounsfield(stack.voxels[index])
    for support in supports:
        support.remove(pixels, index)
    return pixels


def _agreed(
    stack: Stack, known: Sequence[Support], faces_in: Callable[[np.ndarray, complex], list[Face]]
) -> list[Support]:
    """The faces that several slices agree on."""
    tried = spread_slices(len(stack.voxels))
    groups: list[dict[int, Face]] = []
    for index in tried:
        for face in faces_in(cleared(stack, known, index), stack.step):
            for group in groups:
                last_index, last = next(reversed(group.items()))
                if face.is_like(last, 2 + 0.4 * stack.pitch * (index - last_index)):
                    group.setdefault(index, face)
                    break
            else:
                groups.append({index: face})
    return [Support(group, stack) for group in groups if len(group) > 0.25 * len(tried)]


def _within(places: np.ndarray, others: np.ndarray, reach: float) -> np.ndarray:
    return (places > others.min() - reach) & (places < others.max() + reach)


def _robust_line(slices: np.ndarray, shifts: np.ndarray, count: int) -> np.ndarray:
    """Theil and Sen's line through (slices, 2) shifts, at each of `count` slices."""
    first, second = np.triu_indices(len(slices), 1)
    slopes = (shifts[second] - shifts[first]) / (slices[second] - slices[first])[:, None]
    slope = np.median(slopes, axis=0) if len(slopes) else np.zeros(2)
    return np.median(shifts - np.outer(slices, slope), axis=0) + np.outer(np.arange(count), slope)
