import shutil

import numpy as np
import PIL.Image
import pydicom
import pytest
import SimpleITK
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid

from shapeprior.errors import InputError
from shapeprior.geometry.image import LabelMap
from shapeprior.geometry.pose import rotation_matrix
from shapeprior.io.dicom.headers import Frame
from shapeprior.io.dicom.stacking import stacked
from shapeprior.io.labels import read_labels
from shapeprior.io.scans import find_scans, read_image
from shapeprior.io.writing import write_labels


def rewrite(path, **attributes):
    dataset = pydicom.dcmread(path)
    dataset.update(attributes)
    dataset.save_as(path)


def test_a_series_is_placed_by_positions_as_simpleitk_places_it(tmp_path, write_series, ramp):
    paths = write_series(tmp_path / "ct", ramp, -2.0 * np.arange(8))
    (tmp_path / "ct" / "README").write_text("not a slice")
    PIL.Image.new("L", (4, 4)).save(tmp_path / "ct" / "preview.png")
    shutil.copy(paths[0], tmp_path / "ct" / "IM8 (copy)")
    (source,) = find_scans(tmp_path / "ct")
    image, peer = source.read(), SimpleITK.ReadImage(paths[::-1])
    assert (source.name, source.label_suffix, image.voxels.dtype) == ("ct", ".nii.gz", np.int16)
    assert np.array_equal(image.voxels[0], ramp[..., ::-1])
    assert image.grid.spacing.tolist() == list(peer.GetSpacing()) == [0.5, 0.75, 2]
    assert image.grid.origin.tolist() == list(peer.GetOrigin())


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.tuples(*[st.floats(-3, 3)] * 3), st.floats(-0.5, 0.5), st.floats(0.3, 8), st.permutations(range(6)))
def test_every_slice_keeps_its_place_in_any_order_and_tilt(turn, tilt, step, order):
    axes = rotation_matrix(np.array(turn))
    positions = np.round([100 + axes @ [0, tilt, 1] * step * index for index in order], 3)
    directions = tuple(axes[:, :2].T.ravel().round(6))
    stacking = stacked(
        (4, 4), [Frame(tuple(at), directions, (0.5, 0.7), None, 1, 0, None) for at in positions]
    )
    assert stacking.even
    assert stacking.grid.to_world(np.outer(stacking.levels, [0, 0, 1])) == pytest.approx(positions, abs=0.01)


def test_labels_of_a_tilted_series_keep_the_shear_and_open_in_itk(tmp_path, write_series, ramp):
    write_series(tmp_path / "ct", ramp, directions=(1, 0, 0, 0, np.cos(0.3), np.sin(0.3)))
    image = read_image(tmp_path / "ct")
    assert image.grid.voxel_volume == pytest.approx(0.5 * 0.75 * 2 * np.cos(0.3), rel=1e-5)
    write_labels(tmp_path / "a.nii.gz", LabelMap(image.grid, ramp > 0), tmp_path / "ct")
    assert read_labels(tmp_path / "a.nii.gz").grid.matches(image.grid, 1e-3)
    assert SimpleITK.ReadImage(tmp_path / "a.nii.gz").GetOrigin() == (-10, 20, 0)


@pytest.mark.parametrize(
    "heights", [[0, 2, 4, 6, 10, 14, 18], [0, 2, 4, 7, 9, 11], [0, 1.9, 4.2, 6, 8.4, 10]]
)
def test_uneven_steps_are_resampled(tmp_path, write_series, heights):
    write_series(tmp_path, np.broadcast_to(np.rint(100 * np.array(heights)), (3, 3, len(heights))), heights)
    image = read_image(tmp_path)
    places = image.grid.points()[: image.grid.shape[2], 2]
    assert places[[0, -1]] == pytest.approx([0, heights[-1]])
    assert image.grid.spacing[2] < 2.2
    assert image.voxels[0, 0, 0] == pytest.approx(100 * places, abs=0.51)


@pytest.mark.parametrize(
    ("heights", "message"),
    [
        ([0, 2, 4, 8, 10], "a slice is missing.*between z = 4.00 and 8.00 mm.*at 6.00"),
        ([0, 6, 8, 10, 14, 16], "3 slices are missing.*between z = 0.00 and 6.00"),
        ([0, 2, 2, 4], "same position, z = 2.00"),
    ],
)
def test_gaps_and_repeats_are_refused(tmp_path, write_series, ramp, heights, message):
    write_series(tmp_path, ramp, heights)
    with pytest.raises(InputError, match=message):
        read_image(tmp_path)


def test_each_series_is_a_case_named_after_its_folder(tmp_path, write_series, ramp):
    write_series(tmp_path / "both", ramp, SeriesInstanceUID="1.1")
    write_series(tmp_path / "both", ramp, prefix="X", SeriesInstanceUID="1.2", SeriesNumber=5)
    write_series(tmp_path / "both", ramp, [0], prefix="S", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    write_series(tmp_path / "deep" / "DICOM" / "SE1", ramp)
    write_series(tmp_path / "copy", ramp)
    write_series(tmp_path / "two" / "plain", ramp, SeriesInstanceUID="1.3")
    write_series(tmp_path / "two" / "contrast", ramp, SeriesInstanceUID="1.4")
    (tmp_path / "split" / "2").mkdir(parents=True)
    for path in write_series(tmp_path / "split" / "1", ramp, SeriesInstanceUID="1.5")[5:]:
        path.rename(tmp_path / "split" / "2" / path.name)
    scans = find_scans(tmp_path)
    assert [scan.name for scan in scans] == [
        "both_4",
        "both_5",
        "copy",
        "deep",
        "split",
        "two_contrast",
        "two_plain",
    ]
    assert all(np.array_equal(scan.read().voxels[0], ramp) for scan in scans)


def test_each_slice_has_its_own_rescaling(tmp_path, write_series, ramp):
    rewrite(write_series(tmp_path, ramp)[3], RescaleSlope=0.5, RescaleIntercept=1)
    assert np.array_equal(
        read_image(tmp_path).voxels[0, ..., 2:4].T, [ramp[..., 2].T, ramp[..., 3].T / 2 + 513]
    )


def test_a_changed_file_is_read_again(tmp_path, write_series, ramp):
    write_series(tmp_path, ramp)
    assert read_image(tmp_path).grid.spacing[2] == 2
    write_series(tmp_path, ramp, 3.25 * np.arange(8))
    assert read_image(tmp_path).grid.spacing[2] == 3.25


def test_old_files_without_a_preamble_are_read(tmp_path, write_series, ramp):
    for path in write_series(tmp_path, ramp):
        dataset = pydicom.Dataset(pydicom.dcmread(path))
        dataset.save_as(path, implicit_vr=True)
    assert np.array_equal(read_image(tmp_path).voxels[0], ramp)


def test_a_radiograph_is_a_positive_2d_scan(tmp_path, write_series, ramp):
    attributes = {"PhotometricInterpretation": "MONOCHROME1", "BitsStored": 12, "RescaleIntercept": 0}
    (path,) = write_series(tmp_path, ramp, [0], ImagePositionPatient=None, PixelSpacing=None, **attributes)
    image = read_image(path)
    assert np.array_equal(image.voxels[0], 4095 - (ramp[..., 0] + 1024))
    assert not image.grid.calibrated


def test_a_colour_jpeg_picture_has_its_colours(tmp_path, write_series, ramp):
    (path,) = write_series(tmp_path, ramp, [0], RescaleIntercept=0)
    PIL.Image.new("RGB", (12, 10), (200, 40, 90)).save(tmp_path / "a.jpg", quality=95)
    dataset = pydicom.dcmread(path)
    dataset.set_pixel_data(np.zeros((10, 12, 3), np.uint8), "YBR_FULL_422", 8)
    dataset.PixelData = pydicom.encaps.encapsulate([(tmp_path / "a.jpg").read_bytes()])
    dataset["PixelData"].is_undefined_length = True
    dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    dataset.save_as(path)
    assert read_image(path).voxels[:, 5, 5].tolist() == pytest.approx([200, 40, 90], abs=3)


@pytest.mark.parametrize("keep", [0, 140, 600, -20])
@pytest.mark.parametrize("index", [0, 3])
def test_a_cut_slice_never_gives_a_shorter_scan(tmp_path, write_series, ramp, keep, index):
    path = write_series(tmp_path / "ct", ramp)[index]
    path = path.rename(path.with_suffix(".dcm"))
    path.write_bytes(path.read_bytes()[:keep])
    (scan,) = find_scans(tmp_path)
    with pytest.raises(InputError, match=f"{path.name} is damaged"):
        scan.read()


@pytest.fixture
def public(public_data):
    return public_data / "dicom"


@pytest.mark.parametrize(
    ("folder", "shape", "pixel", "step"),
    [
        ("philips_tilt", (512, 512, 12), 0.482422, 2.371),
        ("philips_export", (512, 512, 10), 0.451172, 5),
        ("single_files/eCT_Supplemental.dcm", (512, 512, 2), 0.388672, 10),
        ("single_files/CT1_J2KR", (512, 512), 0.661468, 1),
    ],
)
def test_public_files_have_their_known_geometry(public, folder, shape, pixel, step):
    grid = read_image(public / folder).grid
    assert grid.shape == shape
    assert [*grid.spacing[:2], grid.voxel_volume / pixel**2] == pytest.approx([pixel, pixel, step], rel=1e-3)


def test_public_files_that_are_no_volume_are_refused(public):
    for folder, message in (("missing_slice", r"33\.11"), ("same_position", "same position")):
        with pytest.raises(InputError, match=message):
            read_image(public / folder)


def test_all_twelve_encodings_give_the_same_slice(public):
    plain, *others = sorted((public / "transfer_syntaxes").iterdir())
    expected = read_image(plain).voxels
    assert (expected[0, 256, 256], expected.min(), len(others)) == (67, -3024, 11)
    for path in others:
        lossy = path.stem.endswith((".50", ".51", ".81", ".91"))
        assert np.abs(read_image(path).voxels - expected).mean() <= (20 if lossy else 0)


def test_a_slice_stored_upside_down_says_so(public):
    assert np.diag(
        read_image(public / "single_files" / "explicit_VR-UN.dcm").grid.direction
    ) == pytest.approx([1, -1])


def test_labels_with_a_reversed_axis_land_on_the_ribs(public):
    image = read_image(public / "siemens_jpeg2000")
    labels = read_labels(public / "siemens_jpeg2000_labels.nii.gz", image.grid).voxels
    assert image.grid.spacing == pytest.approx([0.976563, 0.976563, 2], rel=1e-5)
    assert image.voxels[0][(labels >= 92) & (labels <= 115)].mean() > 150
