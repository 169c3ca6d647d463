from functools import cache

import numpy as np
import pytest

from shapeprior.api.model import load, train
from shapeprior.api.shapes.quality import shape_quality
from shapeprior.errors import InputError
from shapeprior.evaluation.scores import score_labels
from shapeprior.geometry.case import Case
from shapeprior.geometry.image import LabelMap
from shapeprior.geometry.sampling import Field
from shapeprior.io import archive
from shapeprior.phantoms.bones import ellipse_mask, ellipse_points
from shapeprior.phantoms.organs import organ_cases
from shapeprior.segmenter.training import aligned_shapes
from shapeprior.shapes.registry import shape_model

each_model = pytest.mark.parametrize("name", ["kendall", "dictionary"])
each_set = pytest.mark.parametrize("kind", ["2D", "thick slices"])


@cache
def shapes_of(kind, count=4):
    cases = organ_cases(count, ndim=2 if kind == "2D" else 3)
    box = np.s_[:, :] if kind == "2D" else np.s_[:, :, ::3]
    return aligned_shapes(
        [Case(c.name, None, LabelMap(c.labels.grid.cropped(box), c.labels.voxels[box])) for c in cases]
    )


@cache
def model_of(name, kind, count=4):
    return shape_model(name).learn(shapes_of(kind, count), np.random.default_rng(0))


@each_model
@each_set
def test_gradients_match_finite_differences(name, kind):
    model, rng = model_of(name, kind), np.random.default_rng(0)
    points = rng.choice(model.surface.mesh.vertices, 200) + rng.normal(size=(200, model.grid.ndim))
    coefficients, weights = 1.5 * rng.normal(size=model.mode_count), rng.normal(size=(200, 3))
    by_coefficient, by_point = model.distances(coefficients, points)[1](weights)

    def slope(function, step):
        return (function(1e-6 * step) - function(-1e-6 * step)) / 2e-6

    for step in np.eye(model.mode_count):
        expected = slope(lambda d: np.vdot(weights, model.distances(coefficients + d, points)[0]), step)
        assert by_coefficient @ step == pytest.approx(expected, rel=1e-4, abs=1e-4)
        expected = slope(lambda d: model.penalty(coefficients + d)[0], step)
        assert model.penalty(coefficients)[1] @ step == pytest.approx(expected, rel=1e-4)
    step = rng.normal(size=points.shape)
    expected = slope(lambda d: np.vdot(weights, model.distances(coefficients, points + d)[0]), step)
    assert np.vdot(by_point, step) == pytest.approx(expected, rel=1e-4)


@each_model
@each_set
def test_a_training_shape_comes_back_in_place_with_its_volume(name, kind):
    model, shapes = model_of(name, kind), shapes_of(kind)
    mask, pose = shapes.outlines[1].labels, shapes.poses[1]
    found = model.distances(model.project_training(shapes)[1], pose.to_model(mask.grid.points()))[0] < 0
    for label, inside in enumerate(found.T, 1):
        truth = mask.voxels.ravel() == label
        assert 2 * (inside & truth).sum() / (inside.sum() + truth.sum()) > 0.93
        assert inside.sum() == pytest.approx(truth.sum(), rel=0.05)


@each_model
def test_projecting_an_instance_finds_its_shape_and_truncating_keeps_the_first_modes(name, tmp_path):
    model, rng = model_of(name, "2D"), np.random.default_rng(1)
    archive.save(model.truncate(2), tmp_path / "model")
    short = archive.load(tmp_path / "model", type(model))
    coefficients = short.sample(rng)
    whole = model.instance(np.pad(coefficients, (0, model.mode_count - 2)))
    assert short.instance(coefficients).values == pytest.approx(whole.values, abs=1e-4)
    assert short.project(Field(model.grid, whole.values)) == pytest.approx(coefficients, abs=0.05)


@each_model
def test_one_case_gives_a_model_without_modes(name):
    model = model_of(name, "2D", 1)
    distances, pullback = model.distances(np.zeros(0), model.surface.mesh.vertices + 0.1)
    assert model.mode_count == 0 and np.abs(distances).min(axis=1).max() < 0.15
    assert pullback(np.ones_like(distances))[0].shape == (0,)


@each_model
def test_a_saved_model_segments_new_scans(name, tmp_path):
    *cases, new = organ_cases(6, ndim=2)
    train(cases, shape=name).save(tmp_path / "model")
    fitted = load(tmp_path / "model").segmenter.segment(new.image, refine=False).labels
    assert min(score.dice for score in score_labels(fitted, new.labels)) > 0.8


def test_quality_of_landmarks_that_vary_in_one_way():
    rows = shape_quality([ellipse_points(ratio) for ratio in np.linspace(0.4, 0.9, 10)]).rows
    assert [row["compactness"] for row in rows] == pytest.approx([0, 100], abs=1e-6)
    assert rows[0]["generalisation"] > 0.09 and rows[1]["generalisation"] < 1e-6
    assert 0 < rows[1]["specificity"] < 0.03


@pytest.mark.parametrize("name", ["level-set", "kendall", "dictionary"])
def test_one_mode_explains_unseen_ellipses(name):
    rng = np.random.default_rng(0)
    quality = shape_quality([ellipse_mask(ratio, 96, rng) for ratio in np.linspace(0.4, 0.8, 5)], name)
    none, one, *_ = quality.rows
    assert quality.unit == "px" and none["compactness"] == pytest.approx(0, abs=1e-6)
    assert one["compactness"] > 90 and one["generalisation"] < 0.4 * none["generalisation"]


def test_quality_of_a_trained_model_on_new_masks(organ_model, organ_folder):
    quality = shape_quality(organ_folder / "test", model=organ_model)
    assert quality.rows[-1]["generalisation"] < 0.95 * quality.rows[0]["generalisation"] < 3
    with pytest.raises(InputError, match=r"labels \[1\], but the model"):
        shape_quality([ellipse_mask(0.5, 32, np.random.default_rng(0))], model=organ_model)
