"""How well predicted labels agree with true ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

import numpy as np

from shapeprior.errors import InputError
from shapeprior.evaluation.boundaries import Boundaries
from shapeprior.geometry.image import LabelMap
from shapeprior.geometry.sampling import bounding_box

_LEAST_OVERLAP, _MOST_OVER_SEGMENTATION = 0.75, 0.25


@dataclass(frozen=True)
class LabelScore:
    """One label of one case. Lengths and volumes are in the true grid's unit; in 2D, volumes are areas.

    Distances run between the centres of boundary voxels, and are infinite where either mask is
    empty. `hd95` is the larger of the two directions' 95th percentiles, and `mean_distance` pools
    both directions. `boundary_mse` and `rrb` are the mean square and the variance of the signed
    distance from the predicted boundary to the true one (Hansen 2005, 14.1.2). `overlap` and
    `over_segmentation` are shares of the true volume.
    """

    label: int
    dice: float
    hd95: float
    mean_distance: float
    volume: float
    true_volume: float
    overlap: float
    over_segmentation: float
    boundary_mse: float
    rrb: float

    @property
    def volume_error(self) -> float:
        """Signed, as a share of the true volume."""
        return self.volume / self.true_volume - 1 if self.true_volume else math.inf

    @property
    def under_segmentation(self) -> float:
        return 1 - self.overlap

    @property
    def success(self) -> bool:
        """Hansen's rule, which an inflated shape always passes."""
        return self.overlap >= _LEAST_OVERLAP

    @property
    def strict_success(self) -> bool:
        return self.success and self.over_segmentation <= _MOST_OVER_SEGMENTATION


def score_labels(predicted: LabelMap, truth: LabelMap) -> list[LabelScore]:
    """Score each label that occurs in either map, on the slices where the truth is known."""
    if not truth.grid.matches(predicted.grid):
        raise InputError(f"the prediction is on {predicted.grid} but the truth is on {truth.grid}")
    either = np.logical_or(predicted.voxels, truth.voxels)
    if not either.any():
        return []
    box = bounding_box(either)
    known = None if truth.known is None else np.broadcast_to(truth.known, truth.grid.shape)[box].T
    # Transposed, because files store x fastest.
    axes = truth.grid.axes[:, ::-1]
    found, true = (Boundaries(labels.voxels[box].T, axes, known) for labels in (predicted, truth))
    return [
        _score(value, found, true, truth.grid.voxel_volume) for value in sorted(found.values | true.values)
    ]


def _score(value: int, found: Boundaries, true: Boundaries, voxel_volume: float) -> LabelScore:
    found_mask, true_mask = found.labels == value, true.labels == value
    size, true_size, shared = (
        int(np.count_nonzero(m)) for m in (found_mask, true_mask, found_mask & true_mask)
    )
    hd95 = mean_distance = boundary_mse = rrb = math.inf
    if size and true_size:
        ours, theirs = found.of(value), true.of(value)
        there, back = true.distances(value, ours), found.distances(value, theirs)
        hd95 = max(_percentile95(there), _percentile95(back))
        mean_distance = float((there.sum() + back.sum()) / (there.size + back.size))
        signed = np.where(true_mask.take(ours), -there, there)
        boundary_mse, rrb = float(signed @ signed / signed.size), float(signed.var())
    return LabelScore(
        label=value,
        dice=2 * shared / (size + true_size),
        hd95=hd95,
        mean_distance=mean_distance,
        volume=size * voxel_volume,
        true_volume=true_size * voxel_volume,
        overlap=shared / true_size if true_size else 0.0,
        over_segmentation=(size - shared) / true_size if true_size else math.inf,
        boundary_mse=boundary_mse,
        rrb=rrb,
    )


def case_mean(scores: Sequence[LabelScore], measure: str = "dice") -> float:
    """The mean over the labels that the truth holds or, if it holds none, over those predicted."""
    counted = [score for score in scores if score.true_volume] or scores
    return fmean(getattr(score, measure) for score in counted) if counted else float(measure == "dice")


def summarise(cases: Sequence[Sequence[LabelScore]]) -> dict[str, float]:
    """Averages over each case's labels, and then over cases."""
    dice = [case_mean(scores) for scores in cases]
    return {
        "cases": len(cases),
        "dice": fmean(dice),
        "worst_dice": min(dice),
        "median_hd95": median(case_mean(scores, "hd95") for scores in cases),
        "median_mean_distance": median(case_mean(scores, "mean_distance") for scores in cases),
    }


def summarise_label(scores: Sequence[LabelScore]) -> dict[str, float | None]:
    """Figures over the cases whose truth holds the label. Hansen's measures count only successes."""
    present = [score for score in scores if score.true_volume]
    successes = [score for score in present if score.success]

    def mean(measure: str, among: Sequence[LabelScore]) -> float | None:
        return fmean(getattr(score, measure) for score in among) if among else None

    hansen = "overlap", "over_segmentation", "under_segmentation", "boundary_mse", "rrb"
    return {
        "cases": len(present),
        "dice": mean("dice", present),
        "worst_dice": min((score.dice for score in present), default=None),
        "median_hd95": median(score.hd95 for score in present) if present else None,
        "volume_bias": mean("volume_error", present),
        "success_rate": mean("success", present),
        "strict_success_rate": mean("strict_success", present),
    } | {measure: mean(measure, successes) for measure in hansen}


def _percentile95(values: np.ndarray) -> float:
    # np.percentile's overhead would be a quarter of the whole score.
    return float(np.interp(0.95 * (values.size - 1), np.arange(values.size), np.sort(values)))
