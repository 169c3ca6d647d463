import numpy as np
import pytest

from shapeprior import Grid, LabelMap, Pose
from shapeprior.geometry.pose import rotation_matrix
from shapeprior.geometry.sampling import Field
from shapeprior.segmenter.preparation import initial_frame, outline_of
from shapeprior.shapes.alignment import align
from shapeprior.shapes.level_set import LevelSetModel


def hook(pose, width=5.0):
    """A bar with a ball at one end and to one side, so that no turn maps it onto itself."""
    grid = Grid.regular((64,) * pose.ndim, 1.0, -32)
    points = pose.to_model(grid.points())
    labels = (((points / [15, width, 8][: pose.ndim]) ** 2).sum(1) < 1).astype("u1")
    labels[((points - [12, 9, 3][: pose.ndim]) ** 2).sum(1) < 30] = 2
    return LabelMap(grid, labels.reshape(grid.shape))


def aligned(masks):
    frame = initial_frame(masks)
    return align([outline_of(mask, (1, 2), frame)[0] for mask in masks], frame)


@pytest.mark.parametrize(
    "turns", [[[0], [0.3], [2.0], [-2.8]], [[0, 0, 0], [0.2, -0.1, 0.3], [1.9, 0.5, -1.2]]]
)
def test_alignment_recovers_known_poses(turns):
    rng, ndim = np.random.default_rng(0), 2 if len(turns[0]) == 1 else 3
    poses = [Pose(rotation_matrix(turn), rng.uniform(0.85, 1.2), rng.normal(0, 2, ndim)) for turn in turns]
    shapes = aligned([hook(pose) for pose in poses])
    tips = np.eye(ndim) * 12
    in_frame = [found.to_model(pose.to_world(tips)) for found, pose in zip(shapes.poses, poses, strict=True)]
    assert np.abs(in_frame - np.mean(in_frame, 0)).max() < 0.6


def test_round_shapes_stay_upright():
    grid, masks = Grid.regular((60, 60), 1.0, -30), []
    for radius, shift in [(12, 0.3), (15, 2.0), (17, -3.4)]:
        distance = np.linalg.norm(grid.points() - shift, axis=1).reshape(grid.shape)
        masks.append(LabelMap(grid, (distance < radius).astype("u1") + (distance < radius / 2)))
    assert np.degrees(np.abs([pose.turn for pose in aligned(masks).poses])).max() < 5


def test_one_mode_explains_one_kind_of_variation():
    widths = np.linspace(3, 8, 7)
    shapes = aligned([hook(Pose.identity(2), width) for width in widths])
    model = LevelSetModel.learn(shapes, np.random.default_rng(0))
    scores = model.project_training(shapes)

    assert abs(np.corrcoef(scores[:, 0], widths)[0, 1]) > 0.98
    assert np.allclose(scores.std(0, ddof=1), 1, atol=1e-3)
    assert np.allclose(model.project(Field(shapes.grid, shapes.distances[0]))[0], scores[0, 0], atol=0.1)
    rebuilt, original = model.truncate(1).instance(scores[0, :1]).values < 0, shapes.distances[0] < 0
    assert 2 * (rebuilt & original).sum() / (rebuilt.sum() + original.sum()) > 0.93


def test_one_case_gives_its_own_shape_and_no_modes():
    mask = hook(Pose.identity(2))
    model = LevelSetModel.learn(aligned([mask]), np.random.default_rng(0))
    assert model.mode_count == 0
    area = (model.mean().values.min(-1) < 0).sum() * model.grid.voxel_volume
    assert area == pytest.approx(np.count_nonzero(mask.voxels), rel=0.05)
