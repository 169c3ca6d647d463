import json
import shutil

import numpy as np
import pytest

from shapeprior.carcass.calibration import Calibration
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.io import archive
from shapeprior.io.writing import write_image, write_labels


@pytest.fixture
def facts(command):
    def run(*words):
        assert command("info", *words).status == 0
        return json.loads(command("info", *words, "--json").out, parse_constant=pytest.fail)

    return run


def test_info_on_a_scan(tmp_path, facts):
    voxels = np.linspace(-5, 7, 24).reshape(4, 3, 2)
    voxels[1, 1] = np.nan, np.inf
    write_image(tmp_path / "a.nii", Image(Grid.regular((4, 3, 2), (0.5, 1, 3), (1, 2, 3)), voxels))
    expected = {"kind": "scan", "size": [4, 3, 2], "spacing_mm": [0.5, 1, 3], "min": -5, "max": 7}
    expected["affine"] = [[0.5, 0, 0, 1], [0, 1, 0, 2], [0, 0, 3, 3], [0, 0, 0, 1]]
    assert expected.items() <= facts(tmp_path / "a.nii").items()
    assert facts(tmp_path / "a.nii")["voxel_volume_mm3"] == pytest.approx(1.5)


def test_info_never_calls_pixels_millimetres(tmp_path, facts):
    write_labels(
        tmp_path / "a.png",
        LabelMap(Grid.regular((9, 9)), np.pad(np.full((3, 5), 8), ((3,) * 2, (2,) * 2)), {8: "box"}),
    )
    plain, measured = facts(tmp_path / "a.png"), facts(tmp_path / "a.png", "--spacing", "2")
    assert (plain["spacing_mm"], plain["labels"]) == (None, [{"value": 8, "name": "box", "voxels": 15}])
    assert measured["labels"][0]["area_mm2"] == pytest.approx(60)


def test_info_on_folders_and_saved_files(tmp_path, facts, organ_folder, organ_model):
    assert facts(organ_folder / "train")["cases"] == 5
    assert len(facts(organ_folder / "test" / "images")["scans"]) == 3
    assert {"kind": "model", "dimensions": 2, "cases": 5}.items() <= facts(organ_model).items()
    lean = np.array([50.0, 55, 60, 65])
    archive.save(Calibration.fit("abcd", lean, lean - 9, lean, "fixed", False), tmp_path / "line")
    assert facts(tmp_path / "line")["intercept"] == pytest.approx(-9)


def test_info_on_tilted_dicom(facts, public_data):
    found = facts(public_data / "dicom" / "philips_tilt")
    assert [found["tilt_degrees"], found["slice_distance_mm"]] == pytest.approx([18.5, 2.371], abs=1e-3)


def test_check_lists_errors_and_train_refuses_them(tmp_path, command, organ_folder):
    data = shutil.copytree(organ_folder / "train", tmp_path / "data")
    assert command("check", data).status == 0
    lost = sorted((data / "labels").iterdir())[:2]
    for path in lost:
        path.unlink()
    checked, trained = command("check", data, "--json"), command("train", data, "-o", tmp_path / "model")
    assert checked.status == trained.status == 2
    assert [finding["case"] + ".nii.gz" for finding in json.loads(checked.out)] == [
        path.name for path in lost
    ]
    assert all(path.name in trained.err for path in lost)
