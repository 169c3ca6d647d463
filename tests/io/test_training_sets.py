import json
import re
from dataclasses import replace

import nibabel
import numpy as np
import PIL.Image
import pytest

from shapeprior import check
from shapeprior.errors import InputError
from shapeprior.geometry.case import Case
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.geometry.mirroring import mirrored_case
from shapeprior.io.training import read_cases
from shapeprior.io.writing import write_image, write_labels
from shapeprior.phantoms.organs import organ_cases

GRID = Grid.regular((20, 20, 20), 2)
BALL = (np.linalg.norm(GRID.points() - 20, axis=1) < 14).reshape(GRID.shape).astype(np.uint8)
SCAN = np.float32(BALL + np.random.default_rng(0).normal(0, 0.1, GRID.shape))


@pytest.fixture(scope="module")
def organs():
    return organ_cases(6, ndim=2)


def save(folder, name, scan=SCAN, labels=BALL, grid=GRID):
    if scan is not None:
        write_image(folder / "images" / name, Image(grid, scan))
    if labels is not None:
        write_labels(folder / "labels" / name, LabelMap(grid, labels))


def with_labels(case, voxels):
    return Case(case.name, case.image, replace(case.labels, voxels=voxels))


def test_an_nnunet_folder_has_channels_names_and_an_ignored_value(tmp_path):
    for name in ("a", "b"):
        for channel in range(2):
            write_image(tmp_path / "imagesTr" / f"{name}_000{channel}.nii.gz", Image(GRID, SCAN + channel))
        write_labels(tmp_path / "labelsTr" / f"{name}.nii.gz", LabelMap(GRID, np.where(SCAN > 1.2, 2, BALL)))
    description = {
        "channel_names": {"0": "T1", "1": "T2"},
        "labels": {"background": 0, "ball": 1, "ignore": 2},
    }
    (tmp_path / "dataset.json").write_text(json.dumps(description))
    first, second = read_cases(tmp_path)
    assert (first.name, second.image.channels, first.labels.names, first.labels.values) == (
        "a",
        2,
        {1: "ball"},
        (1,),
    )
    assert np.array_equal(first.labels.known, SCAN <= 1.2)


def test_a_decathlon_folder_has_contrasts_in_one_file(tmp_path):
    for folder, voxels in (("imagesTr", np.stack([SCAN] * 5, -1)), ("labelsTr", BALL)):
        (tmp_path / folder).mkdir()
        nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), tmp_path / folder / "a_001.nii.gz")
        (tmp_path / folder / "._a_001.nii.gz").write_text("resource fork")
    description = {"modality": dict(enumerate("abcde")), "labels": {"0": "background", "1": "cœur"}}
    (tmp_path / "dataset.json").write_text(json.dumps(description, ensure_ascii=False), "utf-8-sig")
    (case,) = read_cases(tmp_path)
    assert (case.image.channels, case.labels.names) == (5, {1: "cœur"})


def test_files_pair_by_name_in_any_format(tmp_path):
    pairs = {"c_0000.nii": "c_0000.nrrd", "c_0001.nii": "c_0001.mha", "D.nii": "d.nii", "e.nii": "e_mask.nii"}
    for scan, labels in pairs.items():
        save(tmp_path, scan, labels=None)
        save(tmp_path, labels, scan=None)
    assert [case.name for case in read_cases(tmp_path)] == ["D", "c_0000", "c_0001", "e"]
    assert [case.name for case in read_cases(tmp_path, 2)] == ["D", "c_0000"]
    with pytest.raises(InputError, match="it has 4 cases, not 5"):
        read_cases(tmp_path, 5)


def test_masks_alone_are_a_training_set(tmp_path):
    save(tmp_path, "a.nii", scan=None)
    (case,) = read_cases(tmp_path)
    assert case.image is None
    assert np.array_equal(case.labels.voxels, BALL)


def test_a_grey_picture_joins_colour_ones_and_all_take_a_spacing(tmp_path):
    grey = np.uint8(BALL[10] * 99 + 9)
    for name, pixels in (("a.png", np.stack([grey, grey // 2, grey])), ("b.png", grey)):
        save(tmp_path, name, pixels, BALL[10], Grid.regular((20, 20)))
    with PIL.Image.open(tmp_path / "images" / "b.png") as picture:
        assert picture.mode == "L"
    cases = read_cases(tmp_path, spacing=0.5)
    assert [(case.image.channels, case.labels.grid.voxel_volume) for case in cases] == [(3, 0.25)] * 2


def test_converted_pictures_with_a_spacing_of_one_are_in_pixels_too(tmp_path):
    save(tmp_path, "a.tif", SCAN[10], BALL[10], Grid.regular((20, 20)))
    save(tmp_path, "b.mha", SCAN[9], BALL[9], Grid.regular((20, 20), 1))
    assert [case.image.grid.unit for case in read_cases(tmp_path)] == ["px", "px"]


def test_every_error_is_listed_at_once_by_case(tmp_path):
    for name in ("good_1.nii", "good_2.nii", "cut.nii", "twice.nii", "twice.nrrd"):
        save(tmp_path, name, None if name == "twice.nrrd" else SCAN + len(name))
    (tmp_path / "images" / "cut.nii").write_bytes((tmp_path / "images" / "cut.nii").read_bytes()[:999])
    save(tmp_path, "unlabelled.nii", labels=None)
    save(tmp_path, "spare.nii", scan=None)
    save(tmp_path, "empty.nii", labels=0 * BALL)
    save(tmp_path, "full.nii", labels=1 + BALL)
    save(tmp_path, "blank.nii", scan=0 * SCAN)
    save(tmp_path, "flat.nii", SCAN[10], BALL[10], Grid.regular((20, 20), 1))
    save(tmp_path, "pixels.nii", grid=Grid.regular(GRID.shape))
    save(tmp_path, "double.nii", np.stack([SCAN, SCAN]))
    checked = check(tmp_path)
    expected = {
        "blank": "one value everywhere",
        "cut": "cut.nii is damaged",
        "double": "has 2 channels",
        "empty": "empty.nii is empty",
        "flat": "is 2D",
        "full": "no background",
        "pixels": "no spacing",
        "twice": "labels of one case",
        "unlabelled": "has no labels",
    }
    assert [error.case for error in checked.errors] == list(expected)
    assert all(expected[error.case] in error.message for error in checked.errors)
    assert [finding.case for finding in checked.findings if finding.severity == "warning"] == [
        "good_2",
        "spare",
    ]
    with pytest.raises(InputError, match=r"(?s)9 errors.*blank: .*unlabelled: "):
        read_cases(tmp_path)


def test_a_clean_set_has_no_findings(organs):
    assert check(organs).findings == ()


def with_speck(voxels):
    voxels = voxels.copy()
    voxels[2, 2] = 1
    return voxels


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda voxels: voxels * (voxels != 2), "lacks label 2"),
        (lambda voxels: np.where(voxels == 2, 9, voxels), "has label 9, which most cases lack"),
        (with_speck, "a stray speck of label 1"),
        (lambda voxels: np.roll(voxels, 60, 0), "reach the edge"),
        (lambda voxels: np.roll(voxels, 9, (0, 1)), "flipped or shifted"),
        (lambda voxels: (voxels == 0).astype(int), "object and background were swapped"),
        (lambda voxels: np.where(np.indices(voxels.shape)[0] % 9, 0, voxels), "times its usual size"),
    ],
)
def test_an_odd_case_is_pointed_out(organs, change, message):
    odd = with_labels(organs[2], change(organs[2].labels.voxels))
    checked = check([*organs[:2], odd, *organs[3:]])
    assert not checked.errors
    assert {finding.case for finding in checked.findings} == {odd.name}
    assert any(re.search(message, finding.message) for finding in checked.findings)


def test_mirror_images_are_pointed_out_unless_declared(organs):
    cases = [mirrored_case(case) if number in (0, 4) else case for number, case in enumerate(organs)]
    names = [organs[0].name, organs[4].name]
    findings = check(cases).findings
    assert [finding.case for finding in findings if "mirror image" in finding.message] == names
    assert check(cases, mirror=names).findings == ()


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("slices", [[5, 8, 11, 14], [4, 5, 9, 11, 15], [7, 13]])
def test_slices_that_nobody_outlined_are_unknown(axis, slices):
    outlined = np.isin(np.indices(GRID.shape)[axis], slices)
    checked = check([(Image(GRID, SCAN), LabelMap(GRID, BALL * outlined))])
    known = np.broadcast_to(checked.cases[0].labels.known, GRID.shape)
    assert known[outlined].all()
    assert not known[(BALL > 0) & ~outlined].any()
    assert known[0, 0, 0] or known[-1, -1, -1]
    assert "gaps are not learned as background" in checked.findings[0].message


def test_sheets_specks_and_separate_parts_are_not_gaps():
    sheet, parts, specked = 0 * BALL, BALL.copy(), BALL.copy()
    sheet[3:15, 3:15, 9], parts[:, :, 9:11], specked[10, 10, [0, 19]] = 1, 0, 1
    for voxels in (sheet, parts, specked):
        assert check([(None, LabelMap(GRID, voxels))]).cases[0].labels.known is None
