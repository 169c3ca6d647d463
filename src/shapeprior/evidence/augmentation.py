"""Random changes of geometry and contrast, one for each group of training samples."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from shapeprior.compiled import kernel
from shapeprior.evidence.stencil import Stencil
from shapeprior.geometry.frame import Frame
from shapeprior.geometry.pose import rotation_matrix

GROUP = 16
COARSE = 0.0


@dataclass(frozen=True)
class Variation:
    """Standard deviations. Intensities are in units of the normalised rows."""

    turn: float
    scale: float
    stretch: float
    gain: float
    offset: float
    curve: float
    ramp: float
    noise: float

    def maps(self, frame: Frame, groups: int, rng: np.random.Generator) -> np.ndarray:
        """(groups, ndim, ndim) linear maps of the model frame, which leave thick slices in their planes."""
        flat = frame.ndim - frame.sliced
        turns = rotation_matrix(rng.normal(0, self.turn, (groups, len(frame.free_turns))) * frame.free_turns)
        stretches = np.tile(np.eye(frame.ndim), (groups, 1, 1))
        stretches[:, :flat, :flat] += rng.normal(0, self.stretch, (groups, flat, flat))
        stretches[:, :flat] *= np.exp(rng.normal(0, self.scale, (groups, 1, 1)))
        return turns @ stretches

    def vary_contrast(
        self, rows: np.ndarray, stencil: Stencil, channels: int, rng: np.random.Generator
    ) -> None:
        groups = len(rows) // GROUP
        gain, offset, curve, noise = rng.standard_normal((4, groups, channels, 1), np.float32)
        slopes = rng.normal(0, self.ramp, (groups, channels, stencil.offsets.shape[1]))
        shifts = self.offset * offset + (slopes @ (stencil.offsets.T / np.abs(stencil.offsets).max())).astype(
            np.float32
        )
        roughness = (
            self.noise * 0.35**stencil.levels + COARSE * stencil.levels / stencil.levels.max()
        ).astype(np.float32) * noise
        starts = rng.integers(0, len(_noise()) - rows.shape[1], len(rows))
        _vary(
            rows,
            np.exp(self.gain * gain[..., 0]),
            self.curve * curve[..., 0],
            shifts,
            roughness,
            _noise(),
            starts,
        )


@cache
def _noise() -> np.ndarray:
    return np.random.default_rng(0).standard_normal(2**15, np.float32)


@kernel
def _vary(rows, gains, curves, shifts, roughness, noise, starts) -> None:
    _, channels, points = shifts.shape
    for n in range(len(rows)):
        group = n // GROUP
        for channel in range(channels):
            gain, curve = gains[group, channel], curves[group, channel]
            first = np.uint64(channel * points)
            start = np.uint64(starts[n]) + first
            for point in range(np.uint64(points)):
                value = rows[n, first + point]
                bent = value + curve * value * value / (np.float32(1) + np.float32(0.5) * abs(value))
                rows[n, first + point] = (
                    gain * bent
                    + shifts[group, channel, point]
                    + roughness[group, channel, point] * noise[start + point]
                )
