"""A volume's grid from the positions and orientation of its slices (DICOM PS3.3, C.7.6.2.1.1).

Slice thickness, instance numbers and the gantry tilt tag are unreliable, and are not used.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shapeprior.errors import InputError
from shapeprior.geometry.grid import Grid
from shapeprior.io.dicom.headers import Frame

# Positions are rounded in files: steps that differ by less than this share are the same.
_EVEN = 0.1
_SAME_PLACE_MM = 0.005


@dataclass(frozen=True, eq=False)
class Stacking:
    """`levels` are the frames' places along the grid's last axis: whole numbers, if the series is even."""

    grid: Grid
    levels: np.ndarray
    even: bool = True


def stacked(size: tuple[int, int], frames: Sequence[Frame]) -> Stacking:
    """An uneven series gets a grid from its first slice to its last, at about its finest step."""
    first = frames[0]
    if not all(frame.position and frame.directions for frame in frames):
        if len(frames) > 1:
            raise InputError(
                f"its {len(frames)} frames have no positions, as in a film; export the one to segment"
            )
        return Stacking(Grid.regular((*size, 1), (*first.spacing, 1) if first.spacing else None), np.zeros(1))
    positions, normal = np.array([frame.position for frame in frames]), normal_of(first)
    if len(frames) == 1:
        return Stacking(lattice(size, first, positions[0], normal, 1), np.zeros(1))
    if np.abs(_distinct_axes(frames) - first.axes).max() > 0.01 * np.abs(first.axes).max():
        raise InputError(
            "its slices differ in orientation or pixel size; export one stack of parallel slices"
        )
    heights = positions @ normal
    order = np.argsort(heights)
    steps = np.diff(heights[order])
    _refuse_repeats_and_gaps(steps, positions[order], normal)
    start, span = positions[order[0]], positions[order[-1]] - positions[order[0]]
    fractions = (heights - heights[order[0]]) / steps.sum()
    drift = np.linalg.norm(positions - start - np.outer(fractions, span), axis=1).max()
    if drift > max(0.5 * min(first.spacing or (1.0,)), 0.1):
        raise InputError(
            f"its slices are shifted sideways by up to {drift:.1f} mm; export one straight stack"
        )
    ranks = np.argsort(order)
    if np.abs(fractions * len(steps) - ranks).max() <= _EVEN:
        return Stacking(lattice(size, first, start, span / len(steps), len(frames)), ranks)
    count = max(round(steps.sum() / max(steps.min(), np.median(steps) / 2)), len(steps))
    if np.ptp(steps) < 2 * _EVEN * steps.mean():
        count = len(steps)
    return Stacking(lattice(size, first, start, span / count, count + 1), fractions * count, even=False)


def normal_of(frame: Frame) -> np.ndarray:
    normal = np.cross(*frame.axes.T)
    if not normal.any():
        raise InputError("its orientation is zero; correct the header")
    return normal / np.linalg.norm(normal)


def lattice(size: tuple[int, int], frame: Frame, origin: np.ndarray, step: np.ndarray, count: int) -> Grid:
    affine = np.eye(4)
    affine[:3] = np.column_stack([frame.axes, step, origin])
    return Grid((*size, count), affine, calibrated=frame.spacing is not None)


def _distinct_axes(frames: Sequence[Frame]) -> list[np.ndarray]:
    return [frame.axes for frame in {(frame.directions, frame.spacing): frame for frame in frames}.values()]


def _refuse_repeats_and_gaps(steps: np.ndarray, positions: np.ndarray, normal: np.ndarray) -> None:
    axis = np.abs(normal).argmax()
    name, places = "xyz"[axis], positions[:, axis]
    if steps.min() < _SAME_PLACE_MM:
        raise InputError(
            f"two of its slices lie at the same position, {name} = {places[steps.argmin()]:.2f} mm, so it is "
            "not one volume; if it holds several times, echoes or copies, export one of them"
        )
    multiples = steps / np.median(steps[steps < (1 + 2 * _EVEN) * steps.min()])
    long = multiples > 1.5
    # A run of equal long steps is a change of spacing; lone ones are gaps.
    lone = not (long[1:] & (np.abs(np.diff(multiples)) < 0.5)).any()
    if long.any() and lone and np.abs(multiples - np.rint(multiples)).max() < _EVEN:
        gap, missing = long.argmax(), round(multiples.sum()) - len(steps)
        expected = places[gap] + (places[gap + 1] - places[gap]) / round(multiples[gap])
        raise InputError(
            f"{'a slice is' if missing == 1 else f'{missing} slices are'} missing: there is a gap between "
            f"{name} = {places[gap]:.2f} and {places[gap + 1]:.2f} mm, with no slice at {expected:.2f}; "
            "copy the whole series again"
        )
