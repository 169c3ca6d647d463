"""A damaged file gives one clear error, or else a scan: never another exception."""

import json

import numpy as np
import PIL.Image
import pydicom
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shapeprior.errors import InputError
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.io.dataset import read_description
from shapeprior.io.dicom.writing import write_segmentation
from shapeprior.io.labels import read_labels
from shapeprior.io.scans import find_scan, read_image
from shapeprior.io.tables import read_table
from shapeprior.io.writing import write_image

SUFFIXES = [
    ".nii",
    ".nii.gz",
    ".nrrd",
    ".mha",
    ".tif",
    ".pages.tif",
    ".png",
    ".jpg",
    ".dcm",
    ".rle.dcm",
    ".seg.dcm",
]


@pytest.fixture(params=SUFFIXES)
def sample(request, tmp_path, oblique, write_series):
    path = tmp_path / f"sample{request.param}"
    voxels = np.random.default_rng(0).integers(0, 4, oblique.shape, np.uint8)
    if request.param in (".png", ".jpg"):
        PIL.Image.fromarray(voxels.reshape(24, -1)).save(path)
    elif request.param == ".pages.tif":
        first, *others = map(PIL.Image.fromarray, voxels)
        first.save(path, save_all=True, append_images=others)
    elif request.param == ".seg.dcm":
        write_series(tmp_path / "ct", voxels.astype(int), [0, 2])
        source = find_scan(tmp_path / "ct")
        write_segmentation(path, LabelMap(source.read().grid, voxels[..., :2] == 1), source)
    elif request.param.endswith(".dcm"):
        dataset = pydicom.dcmread(write_series(tmp_path / "ct", voxels.astype(int), [0])[0])
        if "rle" in request.param:
            dataset.compress(pydicom.uid.RLELossless, generate_instance_uid=False)
        dataset.save_as(path)
    else:
        write_image(
            path, Image(Grid.regular(oblique.shape, 2) if "tif" in request.param else oblique, voxels)
        )
    return path


def test_a_cut_file_is_refused_or_complete(sample):
    read = read_labels if "seg" in sample.name else read_image
    whole, expected, refusals = sample.read_bytes(), read(sample).voxels, 0
    for length in range(0, len(whole), len(whole) // 40):
        sample.write_bytes(whole[:length])
        try:
            assert np.array_equal(read(sample).voxels, expected)
        except InputError as error:
            assert sample.name in str(error)
            refusals += 1
    assert refusals >= 35


@settings(
    derandomize=True,
    max_examples=30,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.tuples(st.integers(0, 4000), st.binary(min_size=1, max_size=4)), min_size=1, max_size=4))
def test_changed_bytes_raise_nothing_but_an_input_error(sample, changes):
    content, damaged = bytearray(sample.read_bytes()), sample.with_name(f"damaged_{sample.name}")
    for place, new in changes:
        at = place % len(content)
        content[at : at + len(new)] = new
    damaged.write_bytes(content)
    for read in (read_image, read_labels):
        try:
            assert read(damaged).grid.ndim in (2, 3)
        except InputError as error:
            assert damaged.name in str(error)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.text('x1,;."\n\r\t\0-e', max_size=30))
def test_any_text_is_a_table_or_an_input_error(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text(f"x,y\n{text}")
    try:
        assert all(isinstance(row.number("x"), float) for row in read_table(path, ["x"]))
    except InputError as error:
        assert "any.csv" in str(error)


JSON = st.recursive(
    st.none() | st.integers(-1, 3) | st.sampled_from(["1", "liver", "ignore"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["1", "liver"]), inner),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(JSON | st.fixed_dictionaries({"labels": JSON, "modality": JSON}))
def test_any_dataset_json_gives_names_or_an_input_error(tmp_path_factory, content):
    folder = tmp_path_factory.getbasetemp()
    (folder / "dataset.json").write_text(json.dumps(content))
    try:
        assert all(isinstance(name, str) for name in read_description(folder).names.values())
    except InputError as error:
        assert "dataset.json" in str(error)
    finally:
        (folder / "dataset.json").unlink()
