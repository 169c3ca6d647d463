"""The intensities of fat and meat in a scan, and how they wander along it (Hansen 2005, chapter 7)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shapeprior.carcass.stack import SOFT_RANGE

HOUNSFIELD = np.arange(SOFT_RANGE[0], SOFT_RANGE[1] + 1)
"""The bins of every histogram of soft tissue."""

_USUAL_CONTRAST, _LEAST_CONTRAST = 125.0, 40.0


def tissue_peaks(counts: np.ndarray) -> tuple[float, float, bool]:
    """Fat's and meat's HU, and whether both were seen. A missing one is put at the usual distance."""
    counts = counts * ((HOUNSFIELD > -170) & (HOUNSFIELD < 140)) + 1e-9
    valley = 0.0
    for _ in range(10):
        lower = valley > HOUNSFIELD
        fat, meat = (np.average(HOUNSFIELD[side], weights=counts[side]) for side in (lower, ~lower))
        valley = (fat + meat) / 2
    width = np.clip(0.12 * (meat - fat), 8, 16)
    fat, meat = (float(_climb(counts[None], start, width, 40)[0]) for start in (fat, meat))
    share = counts[(fat + meat) / 2 < HOUNSFIELD].sum() / counts.sum()
    if meat - fat >= _LEAST_CONTRAST and 0.005 < share < 0.995:
        return fat, meat, True
    only = meat if share > 0.5 else fat
    return (only - _USUAL_CONTRAST, only, False) if only > -10 else (only, only + _USUAL_CONTRAST, False)


def _climb(counts: np.ndarray, start: float, width: float, rounds: int) -> np.ndarray:
    """Each histogram's peak, by mean shift. One without voxels there stays at the start."""
    peaks = np.full(len(counts), start)
    for _ in range(rounds):
        weights = counts * np.exp(-0.5 * ((HOUNSFIELD - peaks[:, None]) / width) ** 2)
        peaks = (weights @ HOUNSFIELD + 5 * start) / (weights.sum(1) + 5)
    return peaks


@dataclass(frozen=True, eq=False)
class Levels:
    """Fat's and meat's HU in each slice. `weights` counts the meat that each slice's figure rests on."""

    fat: np.ndarray
    meat: np.ndarray
    weights: np.ndarray
    distinct: bool

    @classmethod
    def of(cls, counts: np.ndarray) -> Levels:
        """From (slices, bins) histograms."""
        fat, meat, distinct = tissue_peaks(counts.sum(0))
        contrast = meat - fat
        fats, meats = (
            np.clip(_climb(counts, peak, 0.13 * contrast, 10), peak - 0.3 * contrast, peak + 0.3 * contrast)
            for peak in (fat, meat)
        )
        return cls(fats, meats, counts[:, (fat + meat) / 2 < HOUNSFIELD].sum(1) + 1e-9, distinct)

    def summary(self) -> dict[str, float]:
        """The mean levels; the meat's linear change from first slice to last; its swing about that line."""
        place = np.linspace(0, 1, len(self.meat))
        line = np.column_stack([place - np.average(place, weights=self.weights), np.ones_like(place)])
        root = np.sqrt(self.weights)
        drift, meat = np.linalg.lstsq(line * root[:, None], self.meat * root)[0]
        ripple = np.average((self.meat - line @ [drift, meat]) ** 2, weights=self.weights)
        return {
            "fat_hu": float(np.median(self.fat)),
            "meat_hu": float(meat),
            "drift_hu": float(drift),
            "rib_shading_hu": float(np.sqrt(2 * ripple)),
        }
