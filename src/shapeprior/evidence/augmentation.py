"""Random changes of geometry and contrast, one for each group of training samples."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from shapeprior.compiled import kernel
from shapeprior.evidence.stencil import Stencil
from shapeprior.geometry.frame import Frame
from shapeprior.geometry.pose import rotation_matrix

GROUP = 32
_DRAW_SHAPE = (8, 2048)
"""How many cases one draw mixes, and how many rows each gives."""


def mixed_draw(
    fill: Callable[[int, np.ndarray], np.ndarray], case_count: int, width: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Rows and classes from several cases. `fill(case, rows)` writes the rows and returns their classes."""
    rows = np.empty((*_DRAW_SHAPE, width), np.float32)
    cases = np.resize(rng.permutation(case_count), len(rows)).tolist()
    classes = [fill(case, part) for case, part in zip(cases, rows, strict=True)]
    return rows.reshape(-1, width), np.concatenate(classes)


@dataclass(frozen=True)
class Variation:
    """Standard deviations. Intensities are in the units of the rows, and `bend` in those of the stencil."""

    stretch: float
    bend: float
    gain: float
    offset: float
    curve: float
    ramp: float
    noise: float
    turn: float = 0.0
    scale: float = 0.0

    def offsets(self, stencil: Stencil, frame: Frame, groups: int, rng: np.random.Generator) -> np.ndarray:
        """(groups, points, ndim) distorted stencils, which leave thick slices in their planes."""
        flat, straight = frame.ndim - frame.sliced, stencil.offsets
        turns = rotation_matrix(rng.normal(0, self.turn, (groups, len(frame.free_turns))) * frame.free_turns)
        squares = (straight[:, :, np.newaxis] * straight[:, np.newaxis]).reshape(len(straight), -1)
        terms = np.column_stack([straight, squares / np.abs(straight).max()])
        amounts = np.tile(np.eye(terms.shape[1], frame.ndim), (groups, 1, 1))
        amounts[:, :flat, :flat] += rng.normal(0, self.stretch, (groups, flat, flat))
        amounts[:, frame.ndim :, :flat] = rng.normal(0, self.bend, (groups, frame.ndim**2, flat))
        amounts[:, :, :flat] *= np.exp(rng.normal(0, self.scale, (groups, 1, 1)))
        return terms @ (amounts @ turns)

    def vary_contrast(
        self, rows: np.ndarray, stencil: Stencil, channels: int, rng: np.random.Generator
    ) -> None:
        groups = len(rows) // GROUP
        gain, offset, curve, noise = rng.standard_normal((4, groups, channels, 1), np.float32)
        slopes = rng.normal(
            0, self.ramp / np.abs(stencil.offsets).max(), (groups, channels, stencil.offsets.shape[1])
        )
        shifts = self.offset * offset + (slopes @ stencil.offsets.T).astype(np.float32)
        roughness = (self.noise * 0.35**stencil.levels).astype(np.float32) * noise
        starts = rng.integers(0, len(_noise()) - rows.shape[1], len(rows))
        gains, curves = np.exp(self.gain * gain[..., 0]), self.curve * curve[..., 0]
        _vary(rows, gains, curves, shifts, roughness, _noise(), starts)


@cache
def _noise() -> np.ndarray:
    return np.random.default_rng(0).standard_normal(2**15, np.float32)


@kernel
def _vary(
    rows: np.ndarray,
    gains: np.ndarray,
    curves: np.ndarray,
    shifts: np.ndarray,
    roughness: np.ndarray,
    noise: np.ndarray,
    starts: np.ndarray,
) -> None:
    groups, channels, points = shifts.shape
    for n in range(len(rows)):
        group = n * groups // len(rows)
        for channel in range(channels):
            gain, curve = gains[group, channel], curves[group, channel]
            first = np.uint64(channel * points)
            start = np.uint64(starts[n]) + first
            for point in range(np.uint64(points)):
                value = rows[n, first + point]
                value += curve * value * value / (np.float32(1) + np.float32(0.5) * abs(value))
                grain = roughness[group, channel, point] * noise[start + point]
                rows[n, first + point] = gain * value + shifts[group, channel, point] + grain
