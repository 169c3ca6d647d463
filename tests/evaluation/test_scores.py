import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from shapeprior.evaluation import boundaries
from shapeprior.evaluation.folds import held_out_folds
from shapeprior.evaluation.measurements import measure
from shapeprior.evaluation.scores import case_mean, score_labels, summarise, summarise_label
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image, LabelMap


def box(start, stop, value=1, spacing=1.0):
    voxels = np.zeros((30, 30), np.int16)
    voxels[start:stop, 5:15] = value
    return LabelMap(Grid.regular(voxels.shape, spacing), voxels)


def blobs(random, grid):
    field = ndimage.gaussian_filter(random.normal(size=grid.shape), 2)
    return LabelMap(grid, np.array([0, 8, 2035])[np.digitize(field, np.quantile(field, [0.8, 0.93]))])


@settings(derandomize=True, max_examples=25, deadline=None)
@given(
    st.integers(0, 10_000), st.lists(st.floats(0.3, 8), min_size=2, max_size=3), st.sampled_from([0, 10**7])
)
def test_distances_equal_those_of_a_distance_transform(seed, spacing, most_pairs):
    random = np.random.default_rng(seed)
    grid = Grid.regular(random.integers(8, 30, len(spacing)), spacing)
    found, truth = blobs(random, grid), blobs(random, grid)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(boundaries, "_MOST_PAIRS", most_pairs)
        scores = score_labels(found, truth)
    assert [score.label for score in scores] == [8, 2035]
    for score in scores:
        masks = [labels.voxels == score.label for labels in (found, truth)]
        ours, theirs = (mask ^ ndimage.binary_erosion(mask) for mask in masks)
        there = ndimage.distance_transform_edt(~theirs, spacing)[ours]
        back = ndimage.distance_transform_edt(~ours, spacing)[theirs]
        assert score.hd95 == pytest.approx(max(np.percentile(there, 95), np.percentile(back, 95)))
        assert score.mean_distance == pytest.approx(np.concatenate([there, back]).mean())
        assert score.boundary_mse == pytest.approx((there**2).mean())
        assert score.rrb == pytest.approx((there * (1 - 2 * masks[1][ours])).var())


def test_a_shifted_box_has_its_known_scores():
    (score,) = score_labels(box(7, 19, spacing=2.0), box(5, 15, spacing=2.0))
    assert (score.dice, score.hd95, score.volume_error) == pytest.approx((16 / 22, 8, 0.2))
    assert (score.overlap, score.under_segmentation, score.over_segmentation) == pytest.approx(
        (0.8, 0.2, 0.4)
    )
    assert score.success and not score.strict_success


def test_an_empty_prediction_is_infinitely_far():
    (score,) = score_labels(box(0, 0), box(5, 15))
    assert (score.dice, score.hd95, score.mean_distance, score.volume_error) == (0, math.inf, math.inf, -1)


def test_a_label_that_the_truth_lacks_is_listed_but_not_averaged():
    truth = box(5, 15)
    scores = score_labels(LabelMap(truth.grid, truth.voxels + box(20, 25, value=2).voxels), truth)
    assert [score.dice for score in scores] == [1, 0]
    assert case_mean(scores) == 1
    assert case_mean(score_labels(truth, box(0, 0))) == 0


def test_slices_without_an_outline_do_not_count():
    whole, known = box(5, 15), (np.arange(30) % 3 == 0)[:, np.newaxis]
    (score,) = score_labels(whole, LabelMap(whole.grid, whole.voxels * known, known=known))
    assert (score.dice, score.hd95) == (1, 0)


def test_hansens_measures_average_successes_only():
    cases = [score_labels(box(start, start + 10), box(5, 15)) for start in (5, 7, 20)]
    figures = summarise_label([score for (score,) in cases])
    assert (figures["success_rate"], figures["overlap"], figures["dice"]) == pytest.approx((2 / 3, 0.9, 0.6))
    assert (summarise(cases)["worst_dice"], summarise(cases)["median_hd95"]) == (0, 2)


@pytest.mark.parametrize(("cases", "folds"), [(10, 3), (3, 5), (2, 2)])
def test_folds_hold_each_case_out_once(cases, folds):
    held_out = held_out_folds(cases, folds)
    assert sorted(number for fold in held_out for number in fold) == list(range(cases))
    assert len(held_out) == min(cases, folds)
    assert max(map(len, held_out)) - min(map(len, held_out)) <= 1


def test_measurements_are_physical_and_skip_voxels_without_a_value():
    grid = Grid.regular((6, 7, 8), (1, 2, 3), (10, 20, 30))
    labels, voxels = np.zeros(grid.shape, np.uint8), np.full(grid.shape, 5.0)
    labels[1:3, 2:5, 4], voxels[1, 2, 4] = 7, np.nan
    present, absent = measure(Image(grid, voxels), LabelMap(grid, labels), [7, 9], (slice(1, 6),) * 3)
    assert (present["volume_mm3"], present["mean_intensity"]) == pytest.approx((36, 5))
    assert [present[f"centroid_{axis}_mm"] for axis in "xyz"] == pytest.approx([11.5, 26, 42])
    assert (absent["volume_mm3"], absent["centroid_x_mm"], absent["mean_intensity"]) == (0, None, None)


def test_a_scan_without_spacing_is_measured_in_pixels():
    labels = box(5, 15, spacing=None)
    (row,) = measure(Image(labels.grid, labels.voxels), labels, [1], (slice(0, 30),) * 2)
    assert row["area_px"] == 100
    assert not [column for column in row if "_mm" in column]
