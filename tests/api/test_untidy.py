"""Untidy but valid input, from the files to the result."""

import json
import shutil
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest

import shapeprior
from shapeprior import Grid, Image, LabelMap
from shapeprior.api.inputs import as_image
from shapeprior.geometry.case import Case
from shapeprior.geometry.orientation import canonical
from shapeprior.io.training import read_cases
from shapeprior.io.writing import write_image, write_labels
from shapeprior.phantoms.organs import organ_cases


@pytest.fixture(scope="module")
def organs():
    return organ_cases(6, ndim=2)


def dice(found, true):
    return 2 * np.count_nonzero(found & true) / (np.count_nonzero(found) + np.count_nonzero(true))


def test_an_untidy_copy_is_the_same_training_set(tmp_path):
    cases = organ_cases(3)
    names = {1: "first", 2: "second", 3: "third"}
    for case, suffix, order in zip(
        cases, (".NII.GZ", ".nrrd", ".mha"), ((2, 0, 1), (0, 1, 2), (1, 0, 2)), strict=True
    ):
        flips = tuple(slice(None, None, -1 if axis else 1) for axis in order)
        grid = case.image.grid.transposed(order).cropped(flips)
        scan = Image(grid, case.image.voxels[0].transpose(order)[flips])
        write_image(tmp_path / "imagesTr" / f"{case.name}_0000{suffix}", scan)
        (tmp_path / "imagesTr" / f"._{case.name}_0000{suffix}").write_text("resource fork")
    first, second, third = cases
    labels, rounded = (
        tmp_path / "labelsTr",
        replace(first.labels.grid, affine=first.labels.grid.affine + 1e-4 * np.eye(4, k=1)),
    )
    write_image(labels / f"{first.name}.nii", Image(rounded, first.labels.voxels * 0.9882))
    for value, name in names.items():
        write_labels(
            labels / second.name / f"{name}.nii.gz",
            LabelMap(second.labels.grid, second.labels.voxels == value),
        )
    backwards = LabelMap(
        third.labels.grid, -third.labels.voxels.astype(int) % 4, {4 - v: n for v, n in names.items()}
    )
    write_labels(labels / f"{third.name}.seg.nrrd", backwards)
    (tmp_path / "dataset.json").write_text(
        json.dumps({"labels": {name: value for value, name in names.items()}})
    )
    for clean, untidy in zip(cases, read_cases(tmp_path), strict=True):
        for part in ("image", "labels"):
            expected, found = (canonical(getattr(case, part))[0] for case in (clean, untidy))
            assert found.grid.matches(expected.grid, 1e-3)
            assert np.array_equal(found.voxels, expected.voxels)


def test_colour_pictures_with_colour_masks_give_colour_masks(tmp_path, organs, command):
    colours = np.array([(0, 0, 0), (255, 0, 0), (0, 200, 0), (0, 0, 255)], np.uint8)
    rng = np.random.default_rng(0)
    for case in organs:
        scan = case.image.voxels[0].T
        green = np.uint8(255.0 * (scan - scan.min()) / np.ptp(scan))
        red, blue = rng.integers(0, 255, (2, *green.shape), np.uint8)
        part = tmp_path / ("test" if case is organs[-1] else "train")
        for folder, pixels in (
            ("images", np.dstack([red, green, blue])),
            ("labels", colours[case.labels.voxels.T]),
        ):
            (part / folder).mkdir(parents=True, exist_ok=True)
            PIL.Image.fromarray(pixels).save(part / folder / f"{case.name}.png")
    assert command("train", tmp_path / "train", "-o", tmp_path / "model").status == 0
    assert command("segment", tmp_path / "model", part / "images", "-o", tmp_path / "out").status == 0
    with PIL.Image.open(tmp_path / "out" / "labels" / f"{case.name}.png") as written:
        for value in (1, 2, 3):
            true = np.transpose(case.labels.voxels == value)
            assert dice(np.equal(written, colours[value]).all(-1), true) > 0.8


def test_absent_labels_specks_cut_objects_and_a_thin_sheet_can_be_trained_on():
    rng = np.random.default_rng(0)

    def case(number):
        x, y = np.indices((64, 64)) - rng.integers(28, 36, 2)[:, None, None]
        labels = 8 * (np.hypot(x, 1.4 * y) < rng.uniform(11, 14))
        labels[(y == 0) & (x > 0) & (x < 24) & (labels == 0)] = 2035 * (number != 1)
        scan = (labels == 8) + 2 * (labels == 2035) + rng.normal(0, 0.1, labels.shape)
        labels[2, 3 + number] = 8 * (number < 5)
        kept = (slice(24 if number == 2 else 0, None), slice(None))
        grid = Grid.regular(labels.shape, 1).cropped(kept)
        return Case(str(number), Image(grid, scan[kept]), LabelMap(grid, labels[kept]))

    *training, new = map(case, range(6))
    found = shapeprior.train(training).segment(new.image).labels
    assert found.values == (8, 2035)
    assert dice(found.voxels == 8, new.labels.voxels == 8) > 0.95
    assert dice(found.voxels == 2035, new.labels.voxels == 2035) > 0.8


@pytest.mark.parametrize("fault", ["bias field", "NaN", "padding", "zeros"])
def test_what_is_not_anatomy_leaves_the_result_alone(organ_folder, organ_model, fault):
    model, scan = shapeprior.load(organ_model), read_cases(organ_folder / "test", 1)[0].image
    voxels, margin = scan.voxels[0].astype(np.float32), 0
    if fault == "bias field":
        voxels *= np.exp(np.linspace(-0.3, 0.3, len(voxels)))[:, np.newaxis]
    elif fault == "NaN":
        voxels[:3] = voxels[::17, ::19] = np.nan
    else:
        margin = 64
        voxels = np.pad(voxels, margin, constant_values=-3024 if fault == "padding" else 0)
    found = model.segment(Image(Grid(voxels.shape, scan.grid.affine), voxels)).labels.voxels
    clean = model.segment(scan).labels.voxels
    assert (
        min(dice(found[margin:, margin:][: len(clean), : clean.shape[1]] == v, clean == v) for v in (1, 2, 3))
        > 0.9
    )


def test_masks_with_an_ending_are_paired_by_every_command(command, organ_folder, organ_model, tmp_path):
    scans, masks = organ_folder / "test/images", tmp_path / "masks"
    masks.mkdir()
    for path in sorted((organ_folder / "test/labels").iterdir())[:2]:
        shutil.copy(path, masks / path.name.replace(".nii", "_Mask.nii"))
    assert [each.case for each in shapeprior.suggest(scans, outlined=masks)] == ["organ_07"]
    command("segment", organ_model, scans, "-o", tmp_path / "out", "--start", masks, "--jobs", 1)
    for pair in ((tmp_path / "out", masks), (masks, tmp_path / "out/labels")):
        scores = shapeprior.score(*pair)
        assert list(scores.cases) == ["organ_05", "organ_06"] and scores.dice > 0.9


def test_slices_that_nobody_outlined_are_not_scored(tmp_path, command):
    whole = organ_cases(1)[0].labels
    write_labels(tmp_path / "whole.mha", whole)
    outlined = np.arange(whole.grid.shape[2]) % 3 == 0
    write_labels(tmp_path / "sparse.mha", replace(whole, voxels=whole.voxels * outlined))
    ended = command("score", tmp_path / "whole.mha", tmp_path / "sparse.mha")
    assert "1 case: Dice 1.000" in ended.out and "the gaps are not scored" in ended.err
    assert shapeprior.score(tmp_path / "sparse.mha", tmp_path / "whole.mha").dice < 0.6


def test_an_object_saved_as_1_and_as_255_is_one_object_in_arrays_too(organs):
    mask = np.uint8(organs[0].labels.voxels > 0)
    (row,) = shapeprior.score(mask, 255 * mask, spacing=(2, 3)).rows
    assert (row["dice"], row["true_volume"]) == pytest.approx((1, 6 * mask.sum()))


def test_the_first_channels_file_stands_for_its_scan_except_in_info(tmp_path, organs):
    (tmp_path / "dataset.json").write_text(json.dumps({"channel_names": {"0": "T1", "1": "T2"}}))
    first, second = (tmp_path / "imagesTr" / f"a_000{channel}.mha" for channel in (0, 1))
    write_image(first, organs[0].image)
    write_image(second, organs[1].image)
    assert np.array_equal(as_image(first, channels=2).voxels[1:], organs[1].image.voxels)
    assert [shapeprior.info(path)["channels"] for path in (first, second, first.parent)] == [1, 1, 2]
