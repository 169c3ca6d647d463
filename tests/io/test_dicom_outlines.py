import highdicom
import numpy as np
import pydicom
import pytest
from pydicom.sr.codedict import codes

from shapeprior.errors import InputError
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import LabelMap
from shapeprior.io.dicom.writing import write_segmentation
from shapeprior.io.labels import read_labels, read_outline
from shapeprior.io.scans import find_scan, find_scans, read_image
from shapeprior.io.training import read_cases

RING = np.zeros((12, 10, 8), np.uint8)
RING[2:9, 1:8, 2:5] = 1
RING[4:6, 3:6] = 0
RING[10, 8:, 6] = 2


def item(**attributes):
    dataset = pydicom.Dataset()
    dataset.update(attributes)
    return dataset


def rectangle(x0, x1, y0, y1, z):
    return [(x0, y0, z), (x1, y0, z), (x1, y1, z), (x0, y1, z)]


def structure_set(path, grid, regions):
    def contour(indices):
        points = grid.to_world(np.array(indices, float)).round(4).ravel().tolist()
        return item(
            ContourGeometricType="POINT" if len(indices) == 1 else "CLOSED_PLANAR", ContourData=points
        )

    dataset = item(
        SpecificCharacterSet="ISO_IR 100",
        SOPClassUID=pydicom.uid.RTStructureSetStorage,
        SOPInstanceUID="1.9",
        Modality="RTSTRUCT",
        StructureSetROISequence=[item(ROINumber=n, ROIName=name) for n, name in enumerate(regions, 1)],
        ROIContourSequence=[
            item(ReferencedROINumber=n, ContourSequence=list(map(contour, contours)))
            for n, contours in enumerate(regions.values(), 1)
        ][::-1],
    )
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.save_as(path, implicit_vr=True, enforce_file_format=True)
    return path


@pytest.mark.parametrize("style", ["nested", "keyhole", "centres"])
def test_contours_are_filled_by_name_and_keep_their_holes(tmp_path, oblique, style):
    ring = []
    for z in (2, 3, 4):
        outer, inner = rectangle(1.5, 8.5, 0.5, 7.5, z), rectangle(3.5, 5.5, 2.5, 5.5, z)
        if style == "centres":
            outer, inner = rectangle(2, 8, 1, 7, z), rectangle(3, 6, 2, 6, z)
        ring += [[*outer, outer[0], inner[0], *inner[::-1]]] if style == "keyhole" else [outer, inner]
    regions = {"Côte": ring, "tip": [rectangle(9.5, 10.5, 7.5, 14, 6)], "isocentre": [[(5, 5, 5)]]}
    labels = read_labels(structure_set(tmp_path / "a.dcm", oblique, regions), oblique)
    assert labels.names == {1: "Côte", 2: "tip"}
    assert np.array_equal(labels.voxels, RING)


def test_a_cut_structure_set_is_refused(tmp_path, oblique):
    path = structure_set(tmp_path / "a.dcm", oblique, {"box": [rectangle(1, 4, 1, 4, z) for z in range(4)]})
    whole = path.read_bytes()
    for length in range(0, len(whole), 3):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"a\.dcm"):
            read_labels(path, oblique)


def test_contours_of_another_scan_or_of_none_are_refused(tmp_path, oblique):
    path = structure_set(tmp_path / "a.dcm", oblique, {"far": [rectangle(1, 4, 1, 4, 50)]})
    for grid, message in (
        (oblique, "the scan covers"),
        (Grid.regular((9, 9, 9), 1), "not drawn in"),
        (None, "no grid"),
    ):
        with pytest.raises(InputError, match=message):
            read_labels(path, grid)


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_segmentations_written_by_highdicom_are_read_by_name(tmp_path, write_series, ramp, kind):
    blank = dict.fromkeys(
        ("PatientID", "PatientSex", "AccessionNumber", "StudyID", "StudyDate", "StudyTime"), ""
    )
    images = [pydicom.dcmread(path) for path in write_series(tmp_path, ramp, **blank)]
    layers = (
        np.stack([RING.T == 1, RING.T == 2], -1)
        if kind == "LABELMAP"
        else np.stack([RING.T > 0, RING.T == 2], -1)
    )
    tissue = codes.SCT.Tissue
    segments = [
        highdicom.seg.SegmentDescription(n, name, tissue, tissue, "MANUAL")
        for n, name in ((1, "ring"), (2, "tip"))
    ]
    pixels = layers * 0.8 if kind == "FRACTIONAL" else layers
    highdicom.seg.Segmentation(images, pixels, kind, segments, "1.7", 7, "1.8", 1, *"abcd").save_as(
        tmp_path / "seg"
    )
    grid = read_image(tmp_path).grid
    outline = read_outline(tmp_path / "seg", grid)
    assert outline.labels.names == {1: "ring", 2: "tip"}
    assert np.array_equal(outline.labels.voxels, RING)
    assert len(outline.notes) == (kind != "LABELMAP")
    alone = read_labels(tmp_path / "seg")
    assert alone.grid.matches(grid.cropped((slice(None), slice(None), slice(2, 7))))
    assert np.array_equal(alone.voxels, RING[..., 2:7])


@pytest.mark.parametrize("tilt", [0, 0.3])
def test_a_written_segmentation_refers_to_its_slices(tmp_path, write_series, ramp, tilt):
    paths = write_series(tmp_path / "ct", ramp, directions=(1, 0, 0, 0, np.cos(tilt), np.sin(tilt)))
    source = find_scan(tmp_path / "ct")
    grid = source.read().grid
    write_segmentation(tmp_path / "a.dcm", LabelMap(grid, RING * 8, {16: "Côte"}), source)
    written = highdicom.seg.segread(tmp_path / "a.dcm")
    slices = [pydicom.dcmread(path).SOPInstanceUID for path in paths]
    assert written.ReferencedSeriesSequence[0].SeriesInstanceUID == "1.2.3.4"
    assert np.array_equal(written.get_pixels_by_source_instance(slices, combine_segments=True).T, RING)
    assert read_labels(tmp_path / "a.dcm", grid).names == {1: "8", 2: "Côte"}
    assert [scan.name for scan in find_scans(tmp_path)] == ["ct"]


def test_outlines_of_an_uneven_series_fill_the_slices_between(tmp_path, write_series, ramp):
    write_series(tmp_path / "images" / "a", ramp, [0, 2, 4, 6, 10, 14, 18, 22])
    source = find_scan(tmp_path / "images")
    grid = source.read().grid
    labels = np.zeros(grid.shape, np.uint8)
    labels[2:6, 3:7, 1:] = 1
    write_segmentation(tmp_path / "labels" / "a.dcm", LabelMap(grid, labels), source)
    assert np.array_equal(read_cases(tmp_path)[0].labels.voxels, labels)


def test_a_segmentation_refers_to_the_frames_of_a_multi_frame_file(tmp_path, public_data):
    source = find_scan(public_data / "dicom" / "single_files" / "eCT_Supplemental.dcm")
    image = source.read()
    write_segmentation(tmp_path / "a.dcm", LabelMap(image.grid, image.voxels[0] > 20), source)
    assert np.array_equal(read_labels(tmp_path / "a.dcm", image.grid).voxels, image.voxels[0] > 20)
