from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from shapeprior import Grid, Image, InputError, LabelMap
from shapeprior.evidence.scan import Scan
from shapeprior.fitting.refinement import Refinement
from shapeprior.geometry.case import Case
from shapeprior.io.archive import digest
from shapeprior.phantoms.organs import organ_cases
from shapeprior.segmenter.delineation import delineate
from shapeprior.segmenter.options import TrainingOptions
from shapeprior.segmenter.preparation import without_specks
from shapeprior.segmenter.signs import overlap
from shapeprior.segmenter.suggesting import impression, ranking
from shapeprior.segmenter.training import train

FLAT = organ_cases(10, ndim=2)


def dice(model, case, **options):
    return overlap(case.labels.voxels, model.segment(case.image, **options).labels.voxels)


def on_grid(grid, voxels, labels):
    return Case("changed", Image(grid, voxels), LabelMap(grid, labels))


def thick(case):
    box = np.s_[:, :, 1::3]
    return on_grid(case.image.grid.cropped(box), case.image.voxels[0][box], case.labels.voxels[box])


@pytest.fixture(scope="module")
def flat_model():
    return train(FLAT[:5])


@pytest.fixture(scope="module", params=["2D", "3D", "thick slices"])
def trained(request, flat_model):
    if request.param == "2D":
        return flat_model, FLAT[5:]
    cases = [thick(case) if request.param == "thick slices" else case for case in organ_cases(15)]
    return train(cases[:5]), cases[5:]


def test_unseen_scans_are_segmented_without_volume_bias(trained):
    model, cases = trained
    results = [model.segment(case.image) for case in cases]
    scores = [
        overlap(case.labels.voxels, result.labels.voxels) for case, result in zip(cases, results, strict=True)
    ]
    assert min(scores) > 0.92
    assert np.allclose([result.quality.expected_dice for result in results], scores, atol=0.04)
    assert [result.quality.doubts for result in results] == [()] * len(cases)
    found, true = (sum(np.bincount(each.labels.voxels.ravel()) for each in some) for some in (results, cases))
    assert np.allclose(found / true, 1, atol=0.05)
    assert np.array_equal(results[0].probabilities.argmax(0), results[0].labels.voxels)


def test_the_fitted_shape_alone_is_close(trained):
    model, cases = trained
    scores = [dice(model, case, refine=False) for case in cases]
    assert min(scores) > 0.75
    assert np.mean(scores) > 0.82


def test_storage_order_origin_and_intensity_units_do_not_matter(trained):
    model, (case, *_) = trained
    order, flips = np.roll(range(model.ndim), 1), (np.s_[::-1], *[np.s_[:]] * (model.ndim - 1))
    grid = case.image.grid.transposed(order).cropped(flips)
    affine = grid.affine.copy()
    affine[:-1, -1] += 123.4
    stored = Image(Grid(grid.shape, affine), case.image.voxels[0].transpose(order)[flips] * 0.003 - 50)

    expected = model.segment(case.image).labels.voxels.transpose(order)[flips]
    assert overlap(expected, model.segment(stored).labels.voxels) > 0.995


def test_the_object_is_found_turned_in_a_larger_canvas(trained):
    model, (case, *_) = trained
    padding = [(size // 5, size - size // 5) for size in case.image.grid.shape[:2]] + [(0, 0)] * (
        model.ndim - 2
    )
    voxels, labels = (
        ndimage.rotate(np.pad(array, padding), 15, reshape=False, order=order)
        for array, order in [(case.image.voxels[0], 1), (case.labels.voxels, 0)]
    )
    assert dice(model, on_grid(Grid(labels.shape, case.image.grid.affine), voxels, labels)) > 0.9


def test_noise_and_a_painted_out_object_are_never_ok(trained):
    model, (case, *_) = trained
    rng, voxels = np.random.default_rng(0), case.image.voxels[0]
    painted = np.where(ndimage.binary_dilation(case.labels.voxels, iterations=2), np.median(voxels), voxels)
    for wrong in (
        painted,
        rng.normal(size=voxels.shape),
        ndimage.gaussian_filter(rng.normal(size=voxels.shape), 2),
    ):
        quality = model.segment(Image(case.image.grid, wrong)).quality
        assert quality.status == "check"
        assert quality.expected_dice < 0.85


def test_a_finer_scan_gives_labels_on_its_own_grid(flat_model):
    case = FLAT[5]
    voxels, labels = (
        np.kron(array, np.ones((3, 3), "u1")) for array in (case.image.voxels[0], case.labels.voxels)
    )
    assert dice(flat_model, on_grid(Grid.regular(labels.shape, 0.25), voxels, labels)) > 0.93


def test_a_start_chooses_between_two_objects(flat_model):
    first, second = FLAT[5:7]
    grid = Grid.regular((256, 144), 0.75)
    voxels = np.concatenate([each.image.voxels[0] / each.image.voxels.mean() for each in (first, second)])
    assert "another place" in " ".join(flat_model.segment(Image(grid, voxels)).quality.doubts)
    for truth in (
        np.pad(first.labels.voxels, [(0, 128), (0, 0)]),
        np.pad(second.labels.voxels, [(128, 0), (0, 0)]),
    ):
        start = LabelMap(grid, np.roll(truth, 4, 1) > 0)
        assert dice(flat_model, on_grid(grid, voxels, truth), start=start) > 0.92


def test_a_shape_that_bridges_to_a_look_alike_is_fitted_again_from_the_main_part(flat_model, monkeypatch):
    case, search = FLAT[5], flat_model.search
    good = search.find(Scan.of(case.image))
    pose = good.placement.pose
    astray = replace(good.placement, pose=replace(pose, translation=pose.translation + np.array([14, 0])))
    poor = search._finding(good.scene, astray)
    monkeypatch.setattr(Refinement, "main_part", lambda self, logits: case.labels)
    again = delineate(search, poor, True, flat_model.doubt)
    assert np.allclose(again.pose.translation, pose.translation, atol=1.5)


def test_only_a_result_that_fell_apart_has_a_main_part(flat_model):
    finding = flat_model.search.find(Scan.of(FLAT[5].image))
    refinement = Refinement.of(finding.scene, finding.placement, finding.observation)
    whole = refinement.logits()
    assert refinement.main_part(whole) is None
    apart = whole.voxels.copy()
    apart[1, :9, :9] = 99
    assert np.array_equal(refinement.main_part(Image(whole.grid, apart)).voxels, whole.voxels.argmax(0))


def test_objects_are_located_at_their_true_size(trained):
    model, cases = trained
    ratios = [
        model.search.candidates(Scan.of(case.image))[0].pose.scale
        / model.search.pose_from(case.labels, model.label_values).scale
        for case in cases
    ]
    assert np.median(ratios) == pytest.approx(1, abs=0.06)


def test_unlike_scans_are_refused(flat_model):
    voxels = FLAT[5].image.voxels[0]
    for image, cause in [
        (Image(Grid.regular((*voxels.shape, 2), 1), np.stack([voxels] * 2, -1)), "3D scan"),
        (Image(FLAT[5].image.grid, np.stack([voxels] * 2)), "2 channel"),
        (Image(Grid.regular(voxels.shape), voxels), "--spacing"),
    ]:
        with pytest.raises(InputError, match=cause):
            flat_model.segment(image)


def test_the_model_does_not_depend_on_the_number_of_cores(flat_model, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert digest(train(FLAT[:5])) == digest(flat_model)


def test_an_object_that_fills_the_picture_is_learned_from_one_case_in_pixels():
    def cropped(case, spacing=None):
        box = np.s_[44:88, 30:104]
        return on_grid(Grid.regular((44, 74), spacing), case.image.voxels[0][box], case.labels.voxels[box])

    model = train([cropped(FLAT[0])])
    assert dice(model, cropped(FLAT[5])) > 0.85
    in_pixels, in_mm = (model.segment(cropped(FLAT[5], spacing).image) for spacing in (None, 0.25))
    assert np.array_equal(in_mm.labels.voxels, in_pixels.labels.voxels)
    assert np.allclose(in_mm.pose.translation, 0.25 * in_pixels.pose.translation)


def test_masks_alone_give_no_false_confidence_where_intensity_is_no_guide():
    model = train([replace(case, image=None) for case in FLAT[:5]], TrainingOptions(evidence="chan-vese"))
    case = FLAT[5]
    clouds = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=case.image.grid.shape), 1.5)
    assert model.segment(case.image).quality.status == "ok"
    assert "intensity does not tell" in " ".join(model.segment(Image(case.image.grid, clouds)).quality.doubts)


def test_specks_are_dropped_but_small_labels_stay():
    clean = np.zeros((60, 60), "u1")
    clean[10:30, 10:30], clean[50, 50] = 1, 2
    speckled = clean.copy()
    speckled[2, 55] = 1
    assert np.array_equal(without_specks(LabelMap(Grid.regular(clean.shape), speckled)).voxels, clean)


def test_a_small_outline_on_a_sparse_slice_is_no_speck():
    labels, known = np.zeros((40, 40, 7), "u1"), np.arange(7) % 3 == 0
    labels[5:35, 5:35, 0], labels[5:35, 5:35, 3], labels[20, 20, 6] = 1, 1, 1
    mask = replace(LabelMap(Grid.regular(labels.shape), labels), known=known[None, None])
    assert np.array_equal(without_specks(mask).voxels, labels)


def test_suggestions_cover_each_kind_of_scan_before_repeating_one():
    grid, kinds = FLAT[0].image.grid, [0] * 5 + [1] * 3 + [2] * 2
    ramps = [0, np.linspace(0, 3000, 144), np.linspace(3000, 0, 144)]
    images = [Image(grid, case.image.voxels[0] + ramps[kind]) for case, kind in zip(FLAT, kinds, strict=True)]
    descriptions = np.array([impression(image, None)[0] for image in images])

    order = ranking(descriptions, None)
    assert sorted(order) == list(range(10))
    assert {kinds[index] for index in order[:3]} == {0, 1, 2}
    assert ranking(descriptions, np.where(np.arange(10) == 9, 0.6, 0.95))[0] == 9
