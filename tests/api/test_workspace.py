import shutil

import numpy as np
import pytest

from shapeprior.api.workspace import Workspace
from shapeprior.errors import InputError
from shapeprior.geometry.image import LabelMap
from shapeprior.io.labels import read_labels
from shapeprior.io.training import read_cases
from shapeprior.io.writing import write_labels


@pytest.fixture
def data(organ_folder, tmp_path):
    return shutil.copytree(organ_folder / "train", tmp_path / "data")


def test_a_replaced_outline_is_kept_and_the_folder_still_trains(data):
    (data / "labels").rename(data / "labelsTr")
    theirs = (data / "labelsTr" / "organ_01.nii.gz").rename(data / "labelsTr" / "organ_01_mask.nii.gz")
    original = theirs.read_bytes()
    workspace = Workspace(data / "images", data)
    _, labels = workspace.read("organ_01")
    for times in (2, 3):
        workspace.save("organ_01", LabelMap(labels.grid, labels.voxels * times))
    assert (data / "earlier" / "1" / "labelsTr" / theirs.name).read_bytes() == original
    assert read_labels(data / "earlier" / "1" / "labelsTr" / "organ_01.nii.gz").values == (2, 4, 6)
    assert read_cases(data)[1].labels.values == (3, 6, 9)


def test_a_failed_save_leaves_the_outline_in_place(data):
    workspace, before = Workspace(data / "images", data), (data / "labels" / "organ_01.nii.gz").read_bytes()
    _, labels = workspace.read("organ_01")
    with pytest.raises(InputError, match="not the grid"):
        workspace.save(
            "organ_01", LabelMap(labels.grid.transposed((1, 0)).cropped(np.s_[:9, :9]), np.eye(9) > 0)
        )
    assert (data / "labels" / "organ_01.nii.gz").read_bytes() == before


def test_a_draft_is_shown_but_not_trained_on(data):
    (data / "labels" / "organ_04.nii.gz").unlink()
    workspace = Workspace(data / "images", data)
    image, _ = workspace.read("organ_04")
    workspace.keep_draft("organ_04", LabelMap(image.grid, image.voxels[0] > 900))
    assert workspace.entries()[0].state == "draft"
    assert workspace.read("organ_04")[1].values == (1,)
    assert workspace.outlined == ["organ_00", "organ_01", "organ_02", "organ_03"]


def test_structures_in_files_of_their_own_have_one_value_in_every_case(data):
    for case in read_cases(data):
        (data / "labels" / f"{case.name}.nii.gz").unlink()
        for value, name in enumerate(("a", "b", "c"), 1):
            if (case.name, name) != ("organ_02", "a"):
                mask = LabelMap(case.labels.grid, case.labels.voxels == value)
                write_labels(data / "labels" / case.name / f"{name}.nii.gz", mask)
    assert Workspace(data / "images", data).read("organ_02")[1].values == (2, 3)


def test_a_training_folder_keeps_the_names_in_its_description(data):
    for path in sorted(data.glob("*/organ_0[2-4].nii.gz")):
        path.unlink()
    (data / "dataset.json").write_text('{"labels": {"rim": 1, "middle": 2, "ignore": 3}}')
    assert Workspace(data / "images", data).train().labels == {1: "rim", 2: "middle"}
