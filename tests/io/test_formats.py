"""Each format against the libraries that other programs read and write it with."""

import gzip

import imagecodecs
import nibabel
import nrrd
import numpy as np
import PIL.Image
import pytest
import SimpleITK
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from shapeprior.errors import InputError
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.geometry.orientation import canonical
from shapeprior.geometry.pose import rotation_matrix
from shapeprior.io.labels import read_labels
from shapeprior.io.scans import find_scan, read_image
from shapeprior.io.writing import write_image, write_labels

FLIP = np.diag([-1.0, -1, 1, 1])
GREY = (np.arange(20 * 14).reshape(14, 20) * 7 % 251).astype(np.uint8)


def itk_image(voxels, grid):
    image = SimpleITK.GetImageFromArray(voxels.T)
    image.SetSpacing(grid.spacing.tolist())
    image.SetOrigin(grid.origin.tolist())
    image.SetDirection(grid.direction.ravel().tolist())
    return image


def assert_overlays(first, second):
    first, second = SimpleITK.ReadImage(first), SimpleITK.ReadImage(second)
    for fact in ("GetSize", "GetSpacing", "GetOrigin", "GetDirection"):
        assert getattr(first, fact)() == pytest.approx(getattr(second, fact)(), abs=1e-4)


def label_file(scan):
    source, image = find_scan(scan), read_image(scan)
    path = scan.parent / "labels" / (source.name + source.label_suffix)
    write_labels(path, LabelMap(image.grid, image.voxels[0] > 100), source)
    return path


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".hdr", ".nrrd", ".nhdr", ".mha", ".mhd"])
def test_volumes_agree_with_simpleitk_both_ways(tmp_path, oblique, ramp, suffix, compressed):
    path = tmp_path / f"scan{suffix}"
    SimpleITK.WriteImage(itk_image(ramp, oblique), path, compressed)
    image = read_image(path)
    assert image.grid.matches(oblique, 1e-3)
    assert image.voxels.dtype == np.int16
    assert np.array_equal(image.voxels[0], ramp)
    assert set(find_scan(path).files) == set(tmp_path.iterdir())
    labels = label_file(path)
    assert list(labels.parent.iterdir()) == [labels]
    assert_overlays(path, labels)
    assert np.array_equal(SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(labels)).T, ramp > 100)


@pytest.mark.parametrize("shape", [(12, 10), (12, 10, 1), (12, 1, 10), (1, 12, 10)])
@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_one_slice_is_a_2d_scan_whose_labels_go_back_into_its_plane(tmp_path, oblique, ramp, suffix, shape):
    grid = Grid(shape, oblique.affine) if len(shape) == 3 else Grid.regular(shape, (0.5, 2), (3, 4))
    path = tmp_path / f"scan{suffix}"
    SimpleITK.WriteImage(itk_image(ramp[..., 0].reshape(shape), grid), path)
    image = read_image(path)
    assert np.array_equal(image.voxels[0], ramp[..., 0])
    assert image.grid.spacing == pytest.approx(grid.spacing[np.array(shape) > 1])
    assert_overlays(path, label_file(path))


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    suffix=st.sampled_from([".nii", ".nii.gz", ".nrrd", ".mha"]),
    turn=st.tuples(*[st.sampled_from([0, np.pi, np.pi / 2]) | st.floats(-3, 3)] * 3),
    steps=st.tuples(*[st.floats(0.1, 9) | st.floats(-9, -0.1)] * 3),
    shear=st.sampled_from([0, 0.3]),
    dtype=st.sampled_from(["u1", "i1", "u2", ">i2", "u4", "i8", "f4", "f8"]),
    channels=st.integers(1, 6),
)
def test_any_volume_survives_a_round_trip(tmp_path_factory, suffix, turn, steps, shear, dtype, channels):
    affine = np.eye(4)
    affine[:3] = np.c_[
        rotation_matrix(np.array(turn)) @ [[1, 0, 0], [0, 1, shear], [0, 0, 1]] * steps, [5, -60, 7]
    ]
    image = Image(
        Grid((4, 3, 2), affine), (np.arange(24 * channels) % 120).reshape(-1, 4, 3, 2).astype(dtype)
    )
    path = tmp_path_factory.getbasetemp() / f"round{suffix}"
    write_image(path, image)
    back = read_image(path)
    assert back.grid.matches(image.grid, 1e-3)
    assert np.array_equal(back.voxels, image.voxels)
    if "nii" in suffix and not shear:
        assert nibabel.load(path).get_qform() == pytest.approx(FLIP @ affine, abs=0.01)


@pytest.mark.parametrize("size", [(12, 10, 8), (12, 10, 1)])
def test_storage_order_does_not_change_the_physical_scan(tmp_path, oblique, ramp, size):
    stored = nibabel.Nifti1Image(ramp[..., : size[2]], FLIP @ oblique.affine)
    nibabel.save(stored, tmp_path / "a.nii")
    nibabel.save(stored.as_reoriented(np.array([[2, -1], [0, 1], [1, -1]])), tmp_path / "b.nii")
    first, second = (canonical(read_image(tmp_path / name))[0] for name in ("a.nii", "b.nii"))
    assert first.grid.matches(second.grid, 1e-3)
    assert np.array_equal(first.voxels, second.voxels)


def test_cosines_rounded_to_three_digits_are_accepted(tmp_path, oblique, ramp):
    nibabel.save(nibabel.Nifti1Image(ramp, (FLIP @ oblique.affine).round(3)), tmp_path / "a.nii")
    assert read_image(tmp_path / "a.nii").grid.matches(oblique, 0.02)


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("codes", [(1, 2), (1, 1), (1, 0), (0, 4)])
def test_the_sform_wins_and_labels_keep_both_forms(tmp_path, oblique, ramp, kind, order, codes):
    stored = kind(ramp, None, kind.header_class(endianness=order))
    stored.set_qform(FLIP @ oblique.affine, codes[0])
    stored.set_sform(np.diag([2.0, 3, 4, 1]), codes[1])
    nibabel.save(stored, tmp_path / "a.nii.gz")
    image = read_image(tmp_path / "a.nii.gz")
    assert image.grid.affine == pytest.approx(
        np.diag([-2, -3, 4, 1]) if codes[1] else oblique.affine, abs=1e-5
    )
    assert np.array_equal(image.voxels[0], ramp)
    scan, labels = (
        nibabel.load(tmp_path / "a.nii.gz").header,
        nibabel.load(label_file(tmp_path / "a.nii.gz")).header,
    )
    assert (labels["qform_code"], labels["sform_code"]) == codes
    assert np.array_equal(labels.get_qform(), scan.get_qform())
    assert np.array_equal(labels.get_sform(), scan.get_sform())


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("pixdim", [0, 1, 2, 3, 0, 0, 0, 0]),
        ("pixdim", [1, -1, 2, 3, 1, 1, 1, 1]),
        ("quatern_d", 1.00001),
        ("xyzt_units", 255),
        ("bitpix", 0),
    ],
)
def test_a_careless_nifti_header_gives_the_same_scan(tmp_path, ramp, capfd, field, value):
    header = nibabel.Nifti1Image(ramp, None).header
    header.set_qform(FLIP @ np.diag([1, 2, 3, 1]), 1)
    header["vox_offset"] = 368
    header[field] = value
    empty_extension = b"\1" + bytes(19)
    (tmp_path / "unpacked.nii.gz").write_bytes(header.binaryblock + empty_extension + ramp.tobytes("F"))
    image = read_image(tmp_path / "unpacked.nii.gz")
    assert image.grid.affine == pytest.approx(np.diag([1, 2, 3, 1]))
    assert np.array_equal(image.voxels[0], ramp)
    assert read_labels(label_file(tmp_path / "unpacked.nii.gz")).grid.matches(image.grid)
    assert not capfd.readouterr().err


@pytest.mark.parametrize(
    ("slope", "intercept", "dtype"), [(1, -1024, "i2"), (0.5, 3, "f4"), (1, 32500, "f4")]
)
def test_nifti_scaling_keeps_small_integers_where_it_can(tmp_path, ramp, slope, intercept, dtype):
    stored = nibabel.Nifti1Image((ramp + 300).astype("u2"), np.eye(4))
    stored.header.set_slope_inter(slope, intercept)
    nibabel.save(stored, tmp_path / "a.nii")
    image = read_image(tmp_path / "a.nii")
    assert image.voxels.dtype == dtype
    assert np.array_equal(image.voxels[0], (ramp + 300.0) * slope + intercept)
    assert nibabel.load(label_file(tmp_path / "a.nii")).dataobj.inter == 0


@pytest.mark.parametrize("encoding", ["raw", "gzip", "bzip2", "ascii"])
@pytest.mark.parametrize("dtype", [">i2", "<u4", "i1", "f4", "u8"])
def test_every_nrrd_encoding_agrees_with_pynrrd(tmp_path, ramp, encoding, dtype):
    nrrd.write(str(tmp_path / "a.nrrd"), (ramp % 100).astype(dtype), {"encoding": encoding})
    assert np.array_equal(read_image(tmp_path / "a.nrrd").voxels[0], ramp % 100)


def test_units_become_millimetres(tmp_path, ramp):
    stored = nibabel.Nifti1Image(ramp, np.diag([500.0, 500, 2000, 1]))
    stored.header.set_xyzt_units("micron")
    nibabel.save(stored, tmp_path / "a.nii")
    fields = {"space": "RAS", "space directions": np.diag([0.05, 0.05, 0.2]), "space units": ["cm"] * 3}
    nrrd.write(str(tmp_path / "a.nrrd"), ramp, fields)
    for name in ("a.nii", "a.nrrd"):
        assert read_image(tmp_path / name).grid.axes == pytest.approx(np.diag([-0.5, -0.5, 2]))


def test_a_fourth_axis_is_nothing_or_contrasts_or_time(tmp_path, ramp):
    def saved(count, seconds=1.0):
        stored = nibabel.Nifti1Image(np.stack([ramp + n for n in range(count)], -1), np.eye(4))
        stored.header.set_xyzt_units("mm", "sec")
        stored.header["pixdim"][4] = seconds
        nibabel.save(stored, tmp_path / "a.nii.gz")
        return tmp_path / "a.nii.gz"

    assert read_image(saved(1, 2.5)).voxels.shape == (1, 12, 10, 8)
    assert np.array_equal(read_image(saved(4)).voxels[3], ramp + 3)
    assert nibabel.load(label_file(saved(2))).shape == ramp.shape
    assert read_image(saved(6), channels=6).channels == 6
    for count, seconds in ((3, 2.5), (20, 1)):
        with pytest.raises(InputError, match=f"a.nii.gz: it is a time series of {count}"):
            read_image(saved(count, seconds))


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "P"])
@pytest.mark.parametrize("suffix", [".png", ".TIF"])
def test_a_grey_picture_is_the_same_scan_however_it_is_saved(tmp_path, mode, suffix):
    PIL.Image.fromarray(GREY).convert(mode).save(
        tmp_path / f"a{suffix}", compression="tiff_lzw", dpi=(300, 300)
    )
    image = read_image(tmp_path / f"a{suffix}")
    assert np.array_equal(image.voxels, GREY.T[np.newaxis])
    assert not image.grid.calibrated


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_16_bit_and_colour_pictures_keep_their_values(tmp_path, suffix):
    for pixels in (GREY.astype(np.uint16) * 200, np.dstack([GREY, GREY[::-1], 255 - GREY])):
        PIL.Image.fromarray(pixels).save(tmp_path / f"a{suffix}")
        assert np.array_equal(read_image(tmp_path / f"a{suffix}").voxels, np.atleast_3d(pixels).T)


def test_16_bit_grey_saved_as_rgb_keeps_its_low_byte(tmp_path):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.dstack([GREY * np.uint16(3)] * 3)))
    assert np.array_equal(read_image(tmp_path / "a.png").voxels, [GREY.T * np.uint16(3)])


def test_a_jpeg_is_turned_as_viewers_show_it_and_gets_png_labels(tmp_path):
    exif = PIL.Image.Exif()
    exif[274] = 6
    PIL.Image.fromarray(GREY).convert("RGB").save(tmp_path / "a.jpg", quality=100, exif=exif)
    assert np.abs(read_image(tmp_path / "a.jpg").voxels - np.rot90(GREY, -1).T.astype(int)).max() <= 2
    with PIL.Image.open(label_file(tmp_path / "a.jpg")) as labels:
        assert (labels.format, labels.size) == ("PNG", (14, 20))


def test_a_spacing_is_supplied_only_where_the_file_has_none(tmp_path, ramp):
    PIL.Image.fromarray(GREY).save(tmp_path / "a.png")
    nrrd.write(str(tmp_path / "a.nrrd"), ramp)
    nibabel.save(nibabel.Nifti1Image(ramp, None), tmp_path / "a.nii")
    tifffile.imwrite(tmp_path / "a.tif", ramp.T)
    for path in list(tmp_path.iterdir()):
        assert read_image(path).grid.unit == "px"
        assert read_labels(label_file(path)).grid.unit == "px"
        assert read_image(path, 0.5).grid.spacing[:2].tolist() == [0.5, 0.5]
    nibabel.save(nibabel.Nifti1Image(ramp, np.eye(4)), tmp_path / "b.nii")
    with pytest.raises(InputError, match="states its own spacing"):
        read_image(tmp_path / "b.nii", 0.5)
    with pytest.raises(InputError, match="does not suit a 2D scan"):
        read_image(tmp_path / "a.png", (1, 1, 2))


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "resolution": (1 / 500, 1 / 250), "metadata": {"unit": "um", "spacing": 2000}},
        {"ome": True, "metadata": {"PhysicalSizeX": 500, "PhysicalSizeY": 250, "PhysicalSizeZ": 2000}},
    ],
)
def test_a_tiff_stack_has_its_stated_spacing(tmp_path, ramp, options):
    tifffile.imwrite(
        tmp_path / "a.tif", ramp.T, **options | {"metadata": options["metadata"] | {"axes": "ZYX"}}
    )
    image = read_image(tmp_path / "a.tif")
    assert np.array_equal(image.voxels[0], ramp)
    for grid in (image.grid, read_labels(label_file(tmp_path / "a.tif")).grid):
        assert grid.spacing == pytest.approx([0.5, 0.25, 2])


def test_tiff_pages_are_slices_however_they_were_added(tmp_path, ramp):
    pages = (ramp.T + 300).astype(np.uint16)
    first, *others = map(PIL.Image.fromarray, pages)
    first.save(tmp_path / "a.tif", save_all=True, append_images=others)
    for page in pages:
        tifffile.imwrite(tmp_path / "b.tif", page, append=True)
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(pages), tmp_path / "c.tif")
    for path in tmp_path.iterdir():
        assert np.array_equal(read_image(path).voxels, pages.T[np.newaxis])


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".seg.nrrd", ".mha", ".tif", ".png"])
def test_label_files_keep_values_and_names_and_are_reproducible(tmp_path, suffix):
    labels = LabelMap(
        Grid.regular((20, 14)),
        np.where(GREY.T > 99, 2035, GREY.T // 50 * 8.0).astype(int),
        {8: 'Lébér "a"', 2035: "b"},
    )
    for name in "ab":
        write_labels(tmp_path / f"{name}{suffix}", labels)
    back = read_labels(tmp_path / f"a{suffix}")
    assert np.array_equal(back.voxels, labels.voxels)
    assert back.names == labels.names
    assert (tmp_path / f"a{suffix}").read_bytes() == (tmp_path / f"b{suffix}").read_bytes()
    assert np.array_equal(
        SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(tmp_path / f"a{suffix}")).T, labels.voxels
    )


def test_writing_refuses_to_lose_anything(tmp_path):
    PIL.Image.fromarray(GREY).save(tmp_path / "a.png")
    image = read_image(tmp_path / "a.png")
    with pytest.raises(InputError, match="would overwrite"):
        write_image(tmp_path / "a.png", image, like=tmp_path / "a.png")
    with pytest.raises(InputError, match="cannot hold"):
        write_image(tmp_path / "b.png", Image(image.grid, image.voxels / 7))
    with pytest.raises(InputError, match="not in a format that can be written"):
        write_image(tmp_path / "b.jpg", image)
    assert [path.name for path in tmp_path.iterdir()] == ["a.png"]


def test_sizes_beyond_the_limit_are_refused_from_the_header(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((30000, 30000, 30000))
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(4)))
    (tmp_path / "a.nrrd").write_text(
        "NRRD0004\ntype: short\ndimension: 3\nsizes: 9000 9000 9000\nencoding: raw\n\n"
    )
    (tmp_path / "a.mha").write_text(
        "DimSize = 9000 9000 9000\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    )
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="beyond the limit"):
            read_image(path)
