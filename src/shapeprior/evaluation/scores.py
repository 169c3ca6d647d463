"""How well predicted labels agree with true ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

import numpy as np
from scipy.spatial import cKDTree

from shapeprior.errors import InputError
from shapeprior.geometry.grid import Box
from shapeprior.geometry.image import LabelMap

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
    box = bounding_box(np.logical_or(predicted.voxels, truth.voxels))
    known = np.broadcast_to(True if truth.known is None else truth.known, truth.grid.shape)[box]
    found, true = (np.ascontiguousarray(labels.voxels[box] * known) for labels in (predicted, truth))
    (found_values, found_points), (true_values, true_points) = _boundary(found, known), _boundary(true, known)
    scores = []
    for value in np.union1d(found_values, true_values).astype(int).tolist():
        found_mask, true_mask = found == value, true == value
        size, true_size, shared = map(np.count_nonzero, (found_mask, true_mask, found_mask & true_mask))
        hd95 = mean_distance = boundary_mse = rrb = math.inf
        if size and true_size:
            ours, theirs = found_points[found_values == value], true_points[true_values == value]
            there, back = _distances(ours, theirs, true.shape, truth.grid.axes)
            signed = np.where(true_mask.ravel()[ours], -there, there)
            hd95 = max(_percentile95(there), _percentile95(back))
            mean_distance = float((there.sum() + back.sum()) / (there.size + back.size))
            boundary_mse, rrb = float(signed @ signed / signed.size), float(signed.var())
        volumes = (float(count * truth.grid.voxel_volume) for count in (size, true_size))
        shares = (
            (float(shared / true_size), float(size - shared) / float(true_size))
            if true_size
            else (0.0, math.inf)
        )
        dice = float(2 * shared / (size + true_size))
        scores.append(LabelScore(value, dice, hd95, mean_distance, *volumes, *shares, boundary_mse, rrb))
    return scores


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
    """Figures over the cases whose truth holds the label. As in Hansen 2005, his measures average successes."""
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


def bounding_box(mask: np.ndarray) -> Box:
    """The least box around all that is not zero, or the first voxel if there is nothing."""
    box = [slice(None)] * mask.ndim
    for axis in np.argsort(np.abs(mask.strides))[::-1].tolist():
        others = tuple(other for other in range(mask.ndim) if other != axis)
        filled = np.flatnonzero(mask[tuple(box)].any(others))
        box[axis] = slice(int(filled[0]), int(filled[-1]) + 1) if filled.size else slice(0, 1)
    return tuple(box)


def _boundary(labels: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values and flat indices of labelled voxels that share a face with another value or the outside."""
    edge = np.zeros(labels.shape, bool)
    for axis in range(labels.ndim):
        values, marks, seen = (array.swapaxes(0, axis) for array in (labels, edge, known))
        change = values[1:] != values[:-1]
        if seen.strides[0]:
            change &= seen[1:] & seen[:-1]
        marks[1:] |= change
        marks[:-1] |= change
        marks[0] = marks[-1] = True
    points = np.flatnonzero(edge & (labels != 0))
    return labels.ravel()[points], points


def _distances(
    first: np.ndarray, second: np.ndarray, shape: tuple[int, ...], axes: np.ndarray
) -> list[np.ndarray]:
    """From each voxel of either set of flat indices to the nearest of the other."""
    sets = [(flat, np.transpose(np.unravel_index(flat, shape)) @ axes.T) for flat in (first, second)]
    both_ways = []
    for (flat, points), (other_flat, other_points) in (sets, sets[::-1]):
        apart = other_flat.take(other_flat.searchsorted(flat), mode="clip") != flat
        tree = cKDTree(other_points, leafsize=24, balanced_tree=False, compact_nodes=False)
        distances = np.zeros(len(flat))
        distances[apart] = tree.query(points[apart])[0]
        both_ways.append(distances)
    return both_ways


def _percentile95(values: np.ndarray) -> float:
    # np.percentile's overhead would be a quarter of the whole score.
    return float(np.interp(0.95 * (values.size - 1), np.arange(values.size), np.sort(values)))
