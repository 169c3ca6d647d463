import nibabel
import numpy as np
import pytest
import SimpleITK

from shapeprior.api.inputs import as_image, as_labels, as_training_set, like_input
from shapeprior.errors import InputError
from shapeprior.geometry.image import LabelMap

VOLUME = np.arange(5 * 6 * 7, dtype=np.int16).reshape(5, 6, 7)


def labels_of(image):
    return LabelMap(image.grid, image.voxels[0] % 3 == 0)


def test_an_array_and_its_spacing_have_x_last_and_are_not_copied():
    image = as_image(VOLUME, (3, 2, 1))
    assert (image.grid.shape, image.grid.spacing.tolist()) == ((7, 6, 5), [1, 2, 3])
    assert np.shares_memory(image.voxels, VOLUME)
    assert np.array_equal(like_input(labels_of(image), VOLUME), VOLUME % 3 == 0)
    assert not as_image(VOLUME).grid.calibrated


@pytest.mark.parametrize(
    ("array", "options", "shape"),
    [
        (np.dstack([VOLUME[0].astype("u1")] * 4), {}, (1, 7, 6)),
        (VOLUME[..., :3].astype("u1") * np.uint8(9), {}, (3, 6, 5)),
        (VOLUME[..., :3], {}, (1, 3, 6, 5)),
        (VOLUME[..., :2], {"channels": 2}, (2, 6, 5)),
        (VOLUME[..., :2], {"spacing": (1, 1)}, (2, 6, 5)),
        (VOLUME[:1], {}, (1, 7, 6)),
        (np.stack([VOLUME, VOLUME], -1), {}, (2, 7, 6, 5)),
        ([VOLUME, VOLUME], {}, (2, 7, 6, 5)),
    ],
)
def test_channels_come_last(array, options, shape):
    image = as_image(array, **options)
    assert image.voxels.shape == shape
    assert like_input(labels_of(image), array).squeeze().shape == shape[:0:-1]


@pytest.mark.parametrize("size", [5, 1])
def test_library_images_equal_their_files_and_get_labels_of_their_kind(tmp_path, size):
    affine = np.array([[0, 2, 0, 5], [-1, 0, 0, 6], [0, 0, 3, 7], [0, 0, 0, 1.0]])
    nibabel.save(nibabel.Nifti1Image(VOLUME[:size], affine), tmp_path / "a.nii")
    expected = as_image(tmp_path / "a.nii")
    for held in (nibabel.load(tmp_path / "a.nii"), SimpleITK.ReadImage(tmp_path / "a.nii")):
        image = as_image(held)
        assert image.grid.matches(expected.grid, 1e-4)
        assert np.array_equal(image.voxels, expected.voxels)
        result = like_input(labels_of(image), held)
        assert type(result) is type(held)
        assert np.array_equal(as_labels(result, image.grid).voxels, labels_of(image).voxels)


def test_pairs_in_memory_are_checked_like_folders():
    mask = np.zeros(VOLUME.shape)
    mask[1:4, 2:4, 2:5] = 0.9882
    (case,) = as_training_set({"left": (VOLUME, mask)}, spacing=(3, 2, 1)).cases
    assert (case.name, case.labels.values, case.labels.grid.voxel_volume) == ("left", (1,), pytest.approx(6))
    assert as_training_set([(np.stack([VOLUME[0], VOLUME[1]], -1), mask[1])]).cases[0].image.channels == 2
    with pytest.raises(
        InputError, match=r"(?s)case_1: its mask is empty.*case_2: .*scan's grid.*case_3: .*\(image"
    ):
        as_training_set([(VOLUME, 0 * mask), (VOLUME, mask.T), VOLUME])


@pytest.mark.parametrize(
    "scan", [3, None, np.zeros(4), np.zeros((4, 4), complex), [[1, 2], [3]], [["a"] * 2] * 2]
)
def test_what_is_no_scan_is_refused(scan):
    with pytest.raises(InputError):
        as_image(scan)
