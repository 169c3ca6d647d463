from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from shapeprior.errors import InputError
from shapeprior.evaluation.scores import case_mean, score_labels
from shapeprior.geometry.case import Case
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.io import archive
from shapeprior.phantoms.bones import AXIS_RATIOS, ellipse_mask, noisy_scan
from shapeprior.phantoms.middle import make_middle
from shapeprior.phantoms.organs import organ_cases
from shapeprior.segmenter.options import TrainingOptions
from shapeprior.segmenter.segmenter import Segmenter
from shapeprior.segmenter.training import train

KINDS = ["binary-mean", "chan-vese", "entropy", "gaussian"]


@cache
def organs(ndim):
    return organ_cases(7, ndim)


@cache
def from_masks(ndim=2, evidence="chan-vese", **options):
    masks = [replace(case, image=None) for case in organs(ndim)[:6]]
    return train(masks, TrainingOptions(evidence=evidence, **options))


def mean_dice(result, case):
    return case_mean(score_labels(result.labels, case.labels))


def worst_dice(result, case):
    return min(score.dice for score in score_labels(result.labels, case.labels))


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("evidence", KINDS)
def test_masks_alone_find_three_tissues_and_refining_does_not_hurt(evidence, ndim):
    model, case = from_masks(ndim, evidence), organs(ndim)[6]
    bare, refined = (mean_dice(model.segment(case.image, refine=refine), case) for refine in (False, True))
    assert bare > 0.8
    assert refined > bare - 0.005


@pytest.mark.parametrize("evidence", KINDS)
def test_any_contrast_and_any_channels_will_do(evidence):
    case = organs(2)[6]
    grey = case.image.voxels[0].astype(float)
    noise = np.random.default_rng(0).normal(500, 50, grey.shape)
    for voxels in (-grey, np.stack([noise, grey, 0 * grey])):
        assert mean_dice(from_masks(2, evidence).segment(Image(case.image.grid, voxels)), case) > 0.8


def test_a_thick_object_in_noise_is_fitted_as_closely_as_a_thin_one():
    rng = np.random.default_rng(0)
    masks = [Case("ellipse", None, ellipse_mask(ratio, 512, rng)) for ratio in AXIS_RATIOS[::3]]
    model = train(masks, TrainingOptions(evidence="gaussian", penalty="l1"))
    for ratio in AXIS_RATIOS[1::3]:
        truth = ellipse_mask(ratio, 512, rng)
        case = Case("noisy", noisy_scan(truth, rng, blur=4), truth)
        assert mean_dice(model.segment(case.image), case) > 0.975


def test_a_start_chooses_between_two_objects_even_when_displaced():
    case = organs(2)[6]
    grid = replace(case.image.grid, shape=(256, 144))
    twins = Image(grid, np.tile(case.image.voxels, (1, 2, 1)))
    for padding in ((0, 128), (128, 0)):
        truth = LabelMap(grid, np.pad(case.labels.voxels, (padding, (0, 0))))
        start = LabelMap(grid, np.roll(truth.voxels, 6, 0))
        assert worst_dice(from_masks().segment(twins, start), Case("twin", twins, truth)) > 0.9


@pytest.mark.parametrize(
    "options",
    [
        {"reinitialise": True},
        {"coupling": "simultaneous"},
        {"coupling": "sequential"},
        {"groups": ((1, 2),), "region": "intelligent"},
        {"limit": "ellipsoid", "penalty": "l1", "band": 20.0},
        {"shape": "kendall"},
    ],
    ids=str,
)
def test_each_option_segments_and_survives_saving(options, tmp_path):
    model, case = from_masks(**options), organs(2)[6]
    archive.save(model, tmp_path / "model")
    result, again = (
        each.segment(case.image) for each in (model, archive.load(tmp_path / "model", Segmenter))
    )
    assert worst_dice(result, case) > 0.88
    np.testing.assert_array_equal(result.labels.voxels, again.labels.voxels)


@pytest.fixture(scope="module")
def middles():
    phantoms = [make_middle(seed, slices=10, spacing=(1.5, 1.5, 10)) for seed in range(5)]
    return [Case(f"middle {n}", each.image, each.muscles) for n, each in enumerate(phantoms)]


def test_labels_that_touch_share_a_model_and_separate_ones_are_coupled():
    labels = np.zeros((60, 60), "u1")
    labels[5:25, 5:15], labels[5:25, 15:30], labels[35:55, 10:40] = 2, 5, 9

    def chosen(voxels):
        case = Case("blocks", None, LabelMap(Grid.regular(voxels.shape, 1), voxels))
        options = train([case], TrainingOptions(evidence="chan-vese")).options
        return options.coupling, options.groups

    assert chosen(labels) == ("simultaneous", ((2, 5),))
    assert chosen(labels * (labels < 9)) == ("joint", ())
    assert chosen(labels * (labels > 2)) == ("simultaneous", ())


def test_muscles_of_one_intensity_are_no_reason_for_doubt(middles):
    *cases, case = middles
    masks = [replace(each, image=None) for each in cases]
    result = train(masks, TrainingOptions(evidence="chan-vese")).segment(case.image)
    assert mean_dice(result, case) > 0.85
    assert result.quality.doubts == ()


def test_close_slices_between_fits_are_labelled_too():
    phantoms = [make_middle(seed, slices=12, spacing=(2, 2, 3)) for seed in range(4)]
    *cases, case = [Case("middle", each.image, each.muscles) for each in phantoms]
    found = train(cases, TrainingOptions(evidence="chan-vese", slicewise=True)).segment(case.image).labels
    for ours, true in zip(found.voxels.T == 1, case.labels.voxels.T == 1, strict=True):
        assert 2 * (ours & true).sum() / (ours.sum() + true.sum()) > 0.93


@pytest.mark.parametrize("straighten", [False, True])
def test_slice_by_slice_a_muscle_ends_and_the_others_carry_on(middles, straighten):
    *cases, case = middles
    model = train(cases, TrainingOptions(evidence="chan-vese", slicewise=True, straighten=straighten))
    result = model.segment(case.image)
    assert (model.ndim, model.case_count) == (3, 4)
    assert worst_dice(result, case) > 0.75
    assert set(np.unique(result.labels.voxels[..., 0])) == {0, 1, 2, 3, 4, 5}
    assert {1, 2, 3} <= set(np.unique(result.labels.voxels[..., 8])) <= {0, 1, 2, 3, 4}
    np.testing.assert_array_equal(result.probabilities.argmax(0), result.labels.voxels)


@pytest.mark.parametrize(
    ("ndim", "options", "reason"),
    [
        (3, {"region": "intelligent"}, "2D outline"),
        (2, {"slicewise": True}, "for volumes"),
        (2, {"straighten": True}, "for volumes"),
        (3, {"straighten": True}, "only a mask"),
        (2, {"evidence": "learned", "band": 3}, "no region of interest"),
        (2, {"evidence": "learned"}, "masks alone"),
        (2, {"shape": "kendall", "reinitialise": True}, "true distances"),
        (2, {"penalty": "none", "penalty_weight": 2}, "no penalty"),
        (2, {"band": float("nan")}, "above 0"),
        (2, {"limit": "ball"}, "box, ellipsoid"),
        (2, {"groups": ((1, 7),)}, "label 7"),
        (2, {"groups": ((1, 2), (2, 3))}, "no other has"),
        (2, {"groups": ((1, 2, 3),)}, "several objects"),
        (2, {"groups": ((1, 2),), "coupling": "joint"}, "one model already"),
    ],
)
def test_an_option_that_does_not_apply_is_refused(ndim, options, reason):
    with pytest.raises(InputError, match=reason):
        from_masks(ndim, **options)
