import numpy as np
import pytest

from shapeprior.api.shapes.effects import compare_shapes, regress_shapes
from shapeprior.errors import InputError
from shapeprior.shapes.permutation import holm, permutation_test

OUTLINE = np.array([[np.cos(angle), 0.6 * np.sin(angle)] for angle in np.arange(10) * np.pi / 5])
GROUPS = ["a"] * 15 + ["b"] * 15


def specimens(seed=0, count=30):
    return OUTLINE + 0.03 * np.random.default_rng(seed).normal(size=(count, 10, 2))


@pytest.mark.parametrize("confounded", [False, True])
def test_one_population_gives_one_false_alarm_in_twenty(confounded):
    rng, design, alarms = np.random.default_rng(0), np.repeat([[0.0], [1.0]], [7, 13], axis=0), []
    for seed in range(400):
        others = design + rng.normal(size=(20, int(confounded)))
        tangents = rng.normal(size=(20, 4, 2)) + 3 * others.sum(axis=1)[:, None, None]
        effect = permutation_test(tangents, design, others, 199, seed)
        alarms.append([effect.p_value <= 0.05, effect.landmark_p_values.min() <= 0.05])
    assert np.mean(alarms, axis=0) == pytest.approx([0.05, 0.05], abs=0.025)


def test_one_coordinate_gives_the_f_of_an_analysis_of_variance():
    from scipy.stats import f_oneway

    values, groups = np.random.default_rng(1).normal(size=24), np.arange(24) % 3
    tangents = np.column_stack([values, np.zeros(24)])[:, np.newaxis]
    effect = permutation_test(tangents, np.eye(3)[groups, 1:], np.zeros((24, 0)), 9999, 0)
    known = f_oneway(*(values[groups == group] for group in range(3)))
    assert effect.f == pytest.approx(known.statistic)
    assert effect.p_value == pytest.approx(known.pvalue, abs=0.02)


def test_a_moved_landmark_is_found_and_located():
    points = specimens()
    points[15:, 3, 1] += 0.12
    result = compare_shapes(points, GROUPS, permutations=999)
    change = result.changes["a to b"]
    assert result.p_value == 0.001 and result.r_squared > 0.1
    assert np.flatnonzero(change.p_values < 0.002).tolist() == [3] and change.tangent[3, 1] > 0
    assert result.tests[0]["distance"] == pytest.approx(0.12 / np.linalg.norm(OUTLINE), rel=0.2)


def test_the_seed_alone_decides_the_p_value():
    first, again, other = (compare_shapes(specimens(), GROUPS, seed=seed).p_value for seed in (3, 3, 4))
    assert first == again != other


def test_a_difference_that_size_explains_goes_when_size_is_adjusted_for():
    sizes = np.random.default_rng(1).normal(np.repeat([0, 0.6], 15), 0.25)
    points = specimens()
    points[:, :, 1] *= 1 + 0.3 * sizes[:, None]
    points *= (np.exp(sizes) / np.linalg.norm(points - points.mean(1, keepdims=True), axis=(1, 2)))[
        :, None, None
    ]
    assert regress_shapes(points).p_value < 0.001 and compare_shapes(points, GROUPS).p_value < 0.001
    assert compare_shapes(points, GROUPS, adjust=["size"]).p_value > 0.05


def test_the_slope_is_per_unit_of_the_covariate_and_blanks_are_left_out():
    ratios = np.linspace(0.5, 0.9, 12)
    ages = np.where(np.arange(12) == 4, np.nan, 100 * np.arctan(ratios))
    result = regress_shapes([OUTLINE * [1, ratio / 0.6] for ratio in ratios], ages, permutations=99)
    assert result.tests[0]["slope"] == pytest.approx(0.01) and result.r_squared == pytest.approx(1)
    assert result.specimens.notes == ("Specimen 5 has no covariate, and was left out.",)


def test_holm_steps_down():
    assert holm(np.array([0.04, 0.01, 0.03])) == pytest.approx([0.06, 0.03, 0.06])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: compare_shapes(specimens()), "no column group"),
        (lambda: compare_shapes(specimens(), ["a"] * 30), "compare 2 to 30 groups"),
        (lambda: compare_shapes(specimens(), ["a", "b"]), "2 values for 30 specimens"),
        (lambda: compare_shapes(specimens(count=2), ["a", "b"]), "too few"),
        (lambda: compare_shapes(specimens(), GROUPS, adjust={"site": GROUPS}), "follows from"),
        (lambda: compare_shapes([OUTLINE] * 30, GROUPS), "do not differ"),
        (lambda: regress_shapes(specimens(), GROUPS), "'a' for specimen 1"),
        (lambda: regress_shapes(specimens(), [2] * 30), "constant"),
    ],
)
def test_questions_without_an_answer_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
