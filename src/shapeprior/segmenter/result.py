"""What segmenting one scan yields."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapeprior.fitting import logits
from shapeprior.geometry.grid import Box
from shapeprior.geometry.image import LabelMap
from shapeprior.geometry.pose import Pose


@dataclass(frozen=True)
class Quality:
    """How far a result can be trusted. `doubts` are reasons in plain words to check it."""

    expected_dice: float
    doubts: tuple[str, ...] = ()

    @property
    def status(self) -> str:
        return "check" if self.doubts else "ok"


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Labels on the scan's own grid, and the fit behind them.

    `coefficients` are in standard deviations. `box_logits` is (1 + labels, *box shape), with
    background first and then `label_values` in order; outside `box`, all is background.
    """

    labels: LabelMap
    label_values: tuple[int, ...]
    pose: Pose
    coefficients: np.ndarray
    quality: Quality
    box: Box
    box_logits: np.ndarray

    @cached_property
    def box_probabilities(self) -> np.ndarray:
        return logits.probabilities(self.box_logits)

    @property
    def probabilities(self) -> np.ndarray:
        """(1 + labels, *grid shape), summing to one at each voxel."""
        whole = np.zeros((len(self.box_probabilities), *self.labels.grid.shape), np.float32)
        whole[0] = 1
        whole[(slice(None), *self.box)] = self.box_probabilities
        return whole
