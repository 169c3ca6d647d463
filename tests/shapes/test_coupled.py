import numpy as np
import pytest

from shapeprior.geometry.case import Case
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import LabelMap
from shapeprior.geometry.pose import rotation_matrix
from shapeprior.segmenter.training import aligned_shapes
from shapeprior.shapes.coupled import CoupledModel

GRID = Grid.regular((130, 130))


def three_objects(gap, turn=0.0):
    """A large ellipse between two discs, which draw away from it together."""
    points = (GRID.points() - 65) @ rotation_matrix(np.array([turn]))
    labels = 2 * (np.linalg.norm(points / (14, 30), axis=1) < 1)
    labels[np.linalg.norm(points - (-gap, 8), axis=1) < 8] = 1
    labels[np.linalg.norm(points - (gap, 8), axis=1) < 7] = 3
    return Case(f"gap {gap}", None, LabelMap(GRID, labels.reshape(GRID.shape)))


@pytest.fixture(scope="module")
def shapes():
    return aligned_shapes([three_objects(26 + n, 0.1 * (n % 5 - 2)) for n in range(12)])


@pytest.fixture(scope="module")
def model(shapes):
    return CoupledModel.learn(shapes, np.random.default_rng(0))


def test_training_coefficients_give_back_the_training_shapes(shapes, model):
    for coefficients, distances in zip(model.project_training(shapes), shapes.distances, strict=True):
        ours, true = model.instance(coefficients).values < 0, distances < 0
        assert (2 * (ours & true).sum((0, 1)) / (ours.sum((0, 1)) + true.sum((0, 1)))).min() > 0.93


def test_a_found_object_moves_the_later_ones_but_not_the_earlier(model):
    assert model.parts[0].labels == (1,)
    coefficients = np.zeros(model.mode_count)
    coefficients[np.flatnonzero(model.owners == 1)[0]] = 2
    first, found, later = (
        model.placed(n, coefficients)[0].translation[0] - p.pose.translation[0]
        for n, p in enumerate(model.parts)
    )
    assert first == 0
    assert later < -0.1 * found < 0


def test_a_group_shares_one_model(shapes):
    grouped = CoupledModel.learn(shapes, np.random.default_rng(0), groups=[(0, 2)])
    assert {part.labels for part in grouped.parts} == {(1,), (0, 2)}
    assert (grouped.mean().values < 0).any((0, 1)).all()


def test_truncating_keeps_the_first_modes(model):
    short, coefficients = model.truncate(3), np.array([1.0, -1.0, 0.5])
    padded = np.pad(coefficients, (0, model.mode_count - 3))
    np.testing.assert_allclose(short.instance(coefficients).values, model.instance(padded).values, atol=1e-5)
    assert short.limits.shape == (3, 2)
    assert short.penalty(coefficients)[0] == pytest.approx(1.125)
