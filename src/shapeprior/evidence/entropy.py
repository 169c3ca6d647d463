"""The entropy energy: knowing the class should say much of the intensity (Hansen 2005, 3.5 and 12.15)."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from shapeprior.evidence.classical import RegionEvidence, RegionStatistics
from shapeprior.storable import storable

WINDOW = 0.25
"""The width of the Parzen window, in standard deviations of the region."""
_LEVELS = np.linspace(-4, 4, 65)


class Entropy(RegionStatistics):
    """The entropies of the classes' Parzen densities, weighted by their sizes and averaged over channels.

    The densities come from the scan and follow the outline. The thesis took them from training scans.
    """

    def energy(self, occupancy: np.ndarray) -> tuple[float, np.ndarray]:
        energy, gradient = 0.0, np.zeros(occupancy.shape)
        for bins in self._bins:
            counts = _counts(bins, occupancy)
            logs = _log_densities(counts)
            energy -= np.vdot(_window() @ counts, logs)
            gradient -= (_window().T @ logs).take(bins, 0)
        return float(energy / self.values.size), gradient / self.values.size

    def log_densities(self, values: np.ndarray) -> np.ndarray:
        total = np.zeros((len(values), self.occupancy.shape[1]), np.float32)
        for own, wanted in zip(self._bins, _binned(values), strict=True):
            total += _log_densities(_counts(own, self.occupancy)).astype(np.float32).take(wanted, 0)
        return total

    @cached_property
    def _bins(self) -> np.ndarray:
        return _binned(self.values)


def _binned(values: np.ndarray) -> np.ndarray:
    places = (values.T - _LEVELS[0]) / (_LEVELS[1] - _LEVELS[0])
    return places.round().clip(0, len(_LEVELS) - 1).astype(np.intp)


def _counts(bins: np.ndarray, occupancy: np.ndarray) -> np.ndarray:
    """The (levels, classes) histogram. One voxel spread over all levels keeps an empty class defined."""
    counts = np.column_stack([np.bincount(bins, shares, len(_LEVELS)) for shares in occupancy.T])
    return counts + 1 / len(_LEVELS)


def _log_densities(counts: np.ndarray) -> np.ndarray:
    return np.log(_window() @ counts / counts.sum(0))


@cache
def _window() -> np.ndarray:
    window = np.exp(-(((_LEVELS[:, np.newaxis] - _LEVELS) / WINDOW) ** 2) / 2)
    return window / window.sum(0)


@storable("entropy")
@dataclass(frozen=True)
class ParzenEntropy(RegionEvidence):
    statistics = Entropy
    shape_weight = 0.002
    band = 1.5
