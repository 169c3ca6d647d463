"""What can be measured of a result without knowing the truth."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shapeprior.evidence.evidence import Scene
from shapeprior.fitting.logits import probabilities, strongest
from shapeprior.geometry.image import Image
from shapeprior.geometry.sampling import resampled
from shapeprior.storable import storable


@storable("signs")
@dataclass(frozen=True)
class Signs:
    """`unsureness` is one minus the Dice that the probabilities themselves expect, and `disagreement`
    one minus the Dice of the labels with the fitted shape. `edge` and `grain` are the typical steps in
    intensity across the outline and within it, relative to the contrast around the object.
    """

    unsureness: float
    disagreement: float
    edge: float
    grain: float
    score: float
    label_count: int

    @classmethod
    def of(cls, scene: Scene, logits: Image, shape_labels: np.ndarray, score: float) -> Signs:
        labels = strongest(logits.voxels)
        expected = [
            2 * chances[mask].sum() / (chances.sum() + mask.sum())
            for number, chances in enumerate(probabilities(logits.voxels)[1:], 1)
            if (mask := labels == number).any()
        ]
        intensities = resampled(scene.image.voxels, scene.grid, logits.grid)
        return cls(
            1 - float(np.mean(expected or [0])),
            1 - overlap(labels, shape_labels),
            *_steps(intensities, labels, scene.slice_axis),
            score,
            len(expected),
        )


def overlap(labels: np.ndarray, others: np.ndarray) -> float:
    """The mean Dice over the numbers from 1 that occur in `labels`."""
    dice = [
        2 * np.count_nonzero(mask & (other := others == number)) / (size + np.count_nonzero(other))
        for number in range(1, int(labels.max()) + 1)
        if (size := np.count_nonzero(mask := labels == number))
    ]
    return float(np.mean(dice)) if dice else 0.0


def _steps(intensities: np.ndarray, labels: np.ndarray, slice_axis: int | None) -> tuple[float, float]:
    across, within = [np.zeros(1, np.float32)], [np.zeros(1, np.float32)]
    for axis in set(range(labels.ndim)) - {slice_axis}:
        steps = np.abs(np.diff(intensities, axis=1 + axis)).sum(0)
        changes = np.diff(labels, axis=axis) != 0
        across.append(steps[changes])
        within.append(steps[~changes & (np.delete(labels, 0, axis) > 0)])
    contrast = sum(float(channel.ravel()[::7].std()) for channel in intensities) + 1e-6
    edge, grain = (float(np.median(np.concatenate(steps))) / contrast for steps in (across, within))
    return edge, grain
