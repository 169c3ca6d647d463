import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from shapeprior.carcass.classifiers import Thresholds
from shapeprior.carcass.grade import LABEL_NAMES, GradingOptions, grade_scan
from shapeprior.carcass.stack import stack_of
from shapeprior.carcass.support import find_supports
from shapeprior.errors import InputError
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image
from shapeprior.io.scans import read_image
from shapeprior.phantoms.middle import make_middle

SPACING = (1.1, 1.1, 5.0)
WHOLE = GradingOptions(length=None)
SHARES = {"back_area_mm2": 0.02, "meat_area_mm2": 0.02, "fat_area_mm2": 0.04, "tail_area_mm2": 0.08}
AMOUNTS = {"fat_thickness_mm": 0.7, "tail1_meat_pct": 6, "tail2_meat_pct": 6, "tail3_meat_pct": 6}


def assert_on_target(grade, truth):
    assert grade.status == "ok"
    for name in SHARES | AMOUNTS:
        assert grade.means[name] == pytest.approx(truth[name], rel=SHARES.get(name), abs=AMOUNTS.get(name)), (
            name
        )


def scan(voxels, spacing=SPACING):
    return Image(Grid.regular(voxels.shape, spacing), voxels)


@pytest.fixture(scope="module")
def middle():
    return make_middle(0, slices=12, spacing=SPACING, drift=-20, size=1)


@pytest.fixture
def voxels(middle):
    return middle.image.voxels[0].copy()


@pytest.fixture(scope="module")
def graded(middle):
    return grade_scan(middle.image)


@settings(derandomize=True, max_examples=12, deadline=None)
@given(
    seed=st.integers(0, 1000),
    pixel=st.floats(0.8, 1.6),
    pitch=st.sampled_from([4.0, 5.0, 10.0]),
    noise=st.floats(0, 35),
    board=st.booleans(),
    order=st.permutations([0, 1, 2]),
    flips=st.sets(st.integers(0, 2)),
)
def test_any_middle_is_graded_however_it_lies(seed, pixel, pitch, noise, board, order, flips):
    made = make_middle(seed, slices=10, spacing=(pixel, pixel, pitch), noise=noise, board=board)
    turned = np.flip(made.image.voxels[0], tuple(flips)).transpose(order)
    assert_on_target(grade_scan(scan(turned, made.image.grid.spacing[order])), made.truth)


def with_narrow_board(voxels):
    top = np.flatnonzero(voxels[10, :, 0] > -900)[0]
    voxels[:85, top:] = voxels[200:, top:] = -1000
    return voxels


def with_missing_values(voxels):
    voxels = voxels.astype(float)
    voxels[:3], voxels[::17, ::13] = -3024, np.nan
    return voxels


def with_sloping_board(voxels):
    padded = np.pad(voxels, [(0, 0), (0, 12), (0, 0)], constant_values=-1000)
    return np.stack([np.roll(padded[..., k], k, axis=1) for k in range(12)], axis=-1)


@pytest.mark.parametrize(
    "change",
    [
        with_narrow_board,
        with_missing_values,
        with_sloping_board,
        lambda voxels: ndimage.rotate(voxels, 25, order=1, cval=-1000),
        lambda voxels: np.pad(voxels, [(0, 0), (0, 0), (3, 2)], constant_values=-1000),
        lambda voxels: voxels + np.linspace(30, -30, 12) * (voxels > -500),
        lambda voxels: np.where((voxels > -300) & (voxels < 60), 24 + 0.6 * voxels, voxels),
    ],
    ids=["narrow board", "NaN", "sloping board", "turned", "empty slices", "drift", "cold fat"],
)
def test_the_way_of_scanning_does_not_matter(middle, voxels, change):
    assert_on_target(grade_scan(scan(change(voxels))), middle.truth)


def coarse(voxels, pixel, blur):
    """Means over larger pixels, after a Gaussian of `blur` such pixels."""
    size = pixel / SPACING[0]
    voxels = ndimage.gaussian_filter(voxels.astype(float), blur * size, axes=(0, 1))
    for axis in (0, 1):
        edges, old = np.arange(0, voxels.shape[axis], size), np.arange(voxels.shape[axis])
        overlap = np.minimum(edges[1:, None], old + 1) - np.maximum(edges[:-1, None], old)
        voxels = np.moveaxis(np.tensordot(overlap.clip(0) / size, voxels, (1, axis)), 0, axis)
    return scan(voxels, (pixel, pixel, SPACING[2]))


@pytest.mark.parametrize(("pixel", "blur"), [(1.8, 0.5), (2.3, 0), (2.3, 0.5), (3.0, 0)])
def test_coarse_pixels_lose_no_fat_and_keep_no_board(middle, voxels, graded, pixel, blur):
    grade = grade_scan(coarse(voxels, pixel, blur))
    assert_on_target(grade, middle.truth)
    assert grade.means["volume_ml"] == pytest.approx(graded.means["volume_ml"], rel=0.01)


def test_a_scan_too_blurred_for_the_seams_is_to_be_checked(voxels):
    assert "too blurred" in grade_scan(coarse(voxels, 3.2, 0.6)).message


@pytest.fixture(scope="module")
def curled():
    made = make_middle(1, slices=8, spacing=SPACING, sag=0, board=False)
    return made, grade_scan(made.image)


def in_cradle(made, thickness, density):
    """A middle without sag, in a shell that follows its skin and flares where the flank lifts off."""
    voxels = np.pad(made.image.voxels[0], [(50, 0), (0, 0), (0, 0)], constant_values=-1000).astype(float)
    meat = np.clip((voxels.mean(2) + 1000) / 1060, 0, 1)
    columns = np.arange(130, 230)
    skin = [np.flatnonzero(meat[x] > 0.5)[-1] - 2 for x in columns]
    skin = [y - 0.5 + meat[x, y:].sum() for x, y in zip(columns, skin, strict=True)]
    curve = np.polynomial.Polynomial.fit(columns, skin, 2)
    x, y = np.indices(meat.shape)
    depth = (y - curve(x) - 4e-4 * np.maximum(x - 230, 0) ** 2) / np.hypot(1, curve.deriv()(x))
    shell = (np.clip(depth + 0.5, 0, 1) - np.clip(depth + 0.5 - thickness, 0, 1)) * (np.abs(x - 180) < 160)
    return scan(voxels + (density + 1000) * ndimage.gaussian_filter(shell, 0.5)[..., None])


@pytest.mark.parametrize(("thickness", "density"), [(1, 300), (2, 100), (5, -80), (6, 900), (15, 120)])
def test_a_curved_support_that_touches_the_skin_is_removed(curled, thickness, density):
    made, bare = curled
    grade = grade_scan(in_cradle(made, thickness, density))
    assert_on_target(grade, made.truth)
    assert grade.means["fat_thickness_mm"] == pytest.approx(bare.means["fat_thickness_mm"], abs=0.35)
    assert grade.means["volume_ml"] == pytest.approx(bare.means["volume_ml"], rel=0.005)


def test_a_flap_of_rind_is_no_support():
    x, y = np.ogrid[-130:131, 150:260]
    radius = np.hypot(x, y)
    lump = (radius > 200) & (np.abs(x + 40) < 70)
    rings = np.select(
        [radius > 250, radius > 247.5, lump & (radius > 235), lump], [-1000, 60, -70, 60], -1000
    )
    voxels = np.repeat(ndimage.gaussian_filter(rings * 1.0, 0.5)[..., None], 5, axis=2)
    voxels[:20] = voxels[-10:] = -1000
    assert not find_supports(stack_of(scan(voxels, (1, 1, 5))))


@pytest.mark.parametrize("pixel", [0.9, 2.0])
def test_a_nearly_flat_flank_is_not_taken_for_a_board(pixel):
    traits = {"slices": 5, "spacing": (pixel, pixel, 20), "sag": 0.9}
    on_board, bare = (
        grade_scan(make_middle(7, board=board, **traits).image, WHOLE) for board in (True, False)
    )
    assert on_board.means["volume_ml"] == pytest.approx(bare.means["volume_ml"], rel=0.003)


def test_drift_and_rib_shading_are_reported():
    means = grade_scan(make_middle(slices=30, spacing=(1.5, 1.5, 5), drift=-20).image, WHOLE).means
    assert means["drift_hu"] == pytest.approx(-20, abs=2)
    assert means["rib_shading_hu"] == pytest.approx(3, abs=0.5)
    assert (means["fat_hu"], means["meat_hu"]) == pytest.approx((-65, 62), abs=3)


def test_the_length_is_an_option(middle):
    truth = middle.sections[5].measures(220)
    row = grade_scan(middle.image, GradingOptions(220)).slices[5]
    assert row["back_area_mm2"] == pytest.approx(truth["back_area_mm2"], rel=0.02)
    assert row["tail_area_mm2"] == pytest.approx(truth["tail_area_mm2"], rel=0.04)
    short = grade_scan(middle.image, GradingOptions(100))
    assert (short.status, short.means["tail_area_mm2"]) == ("check", 0)
    assert np.isnan(short.means["tail1_meat_pct"])


def test_labels_agree_with_the_measures_and_follow_the_scan(middle, voxels, graded):
    labels = graded.label_map().voxels
    area = np.bincount(labels.ravel(), minlength=50) * 1.21 / 12
    assert set(np.flatnonzero(area)) - {0} <= set(LABEL_NAMES)
    assert area[10:].sum() == pytest.approx(graded.means["back_area_mm2"], rel=0.01)
    assert area[20:].sum() == pytest.approx(graded.means["tail_area_mm2"], rel=0.02)
    loin, true = labels == 15, middle.muscles.voxels == 1
    assert 2 * (loin & true).sum() / (loin.sum() + true.sum()) > 0.96
    assert voxels[labels > 10].max() < 400
    affine = middle.image.grid.cropped(np.s_[::-1, :, ::-1]).transposed([2, 0, 1])
    stored = grade_scan(Image(affine, voxels[::-1, :, ::-1].transpose(2, 0, 1)))
    assert stored.means == graded.means
    assert np.array_equal(stored.label_map().voxels, labels[::-1, :, ::-1].transpose(2, 0, 1))


def test_a_whole_cut_of_known_parts_is_weighed():
    radius = np.hypot(*np.ogrid[-70:71, -70:71])
    rings = np.select([radius < 10, radius < 40, radius < 57.5, radius < 60], [800, 60, -70, 60], -1000)
    voxels = np.repeat(ndimage.gaussian_filter(rings.astype(float), 0.5)[..., None], 8, axis=2)
    means = grade_scan(scan(voxels, (1, 1, 5)), WHOLE).means
    volumes = np.diff(np.square([0, 10, 40, 57.5, 60])) * np.pi * 40 / 1000
    for name, volume, error in zip(
        ("bone", "meat", "fat", "rind"), volumes, (0.1, 0.01, 0.02, 0.15), strict=True
    ):
        assert means[f"{name}_volume_ml"] == pytest.approx(volume, rel=error)
    masses = volumes * [1.4, 1.04, 0.95, 1.1]
    assert means["lean_pct"] == pytest.approx(100 * masses[1] / masses.sum(), abs=0.5)
    assert "back_area_mm2" not in means


def test_a_thin_chop_is_weighed_like_its_slices(voxels):
    chop = np.pad(voxels[:200, :, 4:6], [(0, 0), (0, 0), (1, 1)], constant_values=-1000)
    alone, in_air = (grade_scan(scan(part), WHOLE).means for part in (chop[..., 1:3], chop))
    assert in_air["mass_kg"] == pytest.approx(alone["mass_kg"], rel=0.005)


def test_the_whole_cut_weighs_the_same_with_and_without_dissection(middle, graded):
    assert grade_scan(middle.image, WHOLE).means["lean_pct"] == graded.means["lean_pct"]


def test_a_cut_of_one_tissue_is_all_meat_but_to_be_checked():
    grade = grade_scan(
        scan(np.pad(np.full((40, 40, 9), 60), [(9, 9), (9, 9), (0, 0)], constant_values=-1000)), WHOLE
    )
    assert grade.means["lean_pct"] == pytest.approx(100)
    assert "two peaks" in grade.message


def test_thresholds_are_fixed(middle, voxels):
    assert_on_target(grade_scan(middle.image, GradingOptions(classifier=Thresholds())), middle.truth)
    lean = grade_scan(scan(voxels - 30), GradingOptions(None, Thresholds(55, 120))).means["lean_pct"]
    assert lean < 5


def test_doubtful_slices_are_left_out_and_many_ask_for_a_check(middle, voxels, graded):
    x, y, _ = np.argwhere(middle.muscles.voxels == 1).mean(0).astype(int)
    hole = voxels[x - 15 : x + 15, y - 12 : y + 12]
    hole[..., 4] = -1000
    grade = grade_scan(scan(voxels))
    assert [k for k, row in enumerate(grade.slices) if row["doubt"]] == [4]
    others = [row["meat_area_mm2"] for k, row in enumerate(graded.slices) if k != 4]
    assert (grade.status, grade.means["slices_used"]) == ("ok", 11)
    assert grade.means["meat_area_mm2"] == pytest.approx(np.mean(others), rel=0.003)
    hole[..., ::2] = -1000
    assert "6 of 12 slices are doubtful: air" in grade_scan(scan(voxels)).message


def test_a_back_cut_off_by_the_field_of_view_is_not_ok(voxels):
    assert "field of view" in grade_scan(scan(voxels[45:])).message
    voxels[:45] = -3024
    assert "field of view" in grade_scan(scan(voxels)).message


def test_slices_past_the_last_rib_are_left_out_without_alarm():
    voxels = make_middle(slices=30, spacing=(1.4, 1.4, 5)).image.voxels[0].copy()
    voxels[75:, :, 18:] = np.minimum(voxels[75:, :, 18:], 60)
    grade = grade_scan(scan(voxels, (1.4, 1.4, 5)))
    assert (grade.status, grade.slices[-1]["doubt"], grade.slices[17]["doubt"]) == ("ok", "no ribs near", "")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda v: scan(v + 1024), "not in Hounsfield units"),
        (lambda v: scan(np.clip(v // 2 + 100, 0, 255).astype(np.uint8)), "not in Hounsfield units"),
        (lambda v: scan(v / 1000), "not in Hounsfield units"),
        (lambda v: scan(np.full(v.shape, np.nan)), "not in Hounsfield units"),
        (lambda v: scan(np.full(v.shape, -1000)), "nothing denser than air"),
        (lambda v: scan(v, None), "no voxel spacing"),
        (lambda v: scan(v, (0.0011, 0.0011, 0.005)), "check the spacing"),
        (lambda v: scan(v[..., 0], (1, 1)), "3D"),
        (lambda v: scan(np.minimum(v, 70)), "no ribs"),
        (lambda v: scan(np.where(np.arange(len(v))[:, None, None] < 160, v, -1000)), r"1\d\d mm of skin"),
        (lambda v: scan(np.where((v > -700) & (v < -400), 0, -1000)), "no meat"),
    ],
)
def test_what_cannot_be_graded_is_refused_with_the_cause(voxels, change, cause):
    with pytest.raises(InputError, match=cause):
        grade_scan(change(voxels))


def test_the_reference_phantom(public_data):
    truth = json.loads((public_data / "pork_phantom/truth.json").read_text())
    assert_on_target(grade_scan(read_image(public_data / "pork_phantom/middle.nii.gz")), truth)


def test_human_backs_are_graded_alike_from_either_side_and_kernel(public_data):
    grades = {path.name: grade_scan(read_image(path)) for path in (public_data / "human_backs").iterdir()}
    assert [grade.status for grade in grades.values()] == ["ok"] * 4
    left, right, sharp, smooth = (grades[name].means for name in sorted(grades))
    assert left["back_area_mm2"] == pytest.approx(right["back_area_mm2"], rel=0.1)
    assert sharp["back_meat_pct"] == pytest.approx(smooth["back_meat_pct"], abs=0.6)
