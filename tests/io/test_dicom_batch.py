import highdicom
import numpy as np

import shapeprior
from shapeprior.io.labels import read_labels
from shapeprior.phantoms.organs import organ_cases


def test_a_batch_writes_dicom_seg_and_keeps_the_patient_out_of_all_else(tmp_path, write_series):
    (case,) = organ_cases(1)
    slices = write_series(tmp_path / "scans/first", case.image.voxels[0], PixelSpacing=[1.5, 1.5])
    out = tmp_path / "out"
    shapeprior.train([case], evidence="chan-vese").segment_all(
        tmp_path / "scans", out, dicom_seg=True, jobs=1
    )

    labels = read_labels(out / "labels/first.nii.gz")
    segmentation = highdicom.seg.segread(out / "dicom/first.dcm")
    sources = [highdicom.imread(path).SOPInstanceUID for path in slices]
    voxels = segmentation.get_pixels_by_source_instance(
        sources, combine_segments=True, assert_missing_frames_are_empty=True
    )
    assert labels.values and np.array_equal(voxels.T, labels.voxels)
    for path in out.rglob("*.*"):
        if path.is_file() and path.suffix != ".dcm":
            assert b"Hidden" not in path.read_bytes() and b"19551105" not in path.read_bytes()
