import numpy as np
import pydicom
import pytest
from pydicom import uid

from shapeprior.geometry.grid import Grid
from shapeprior.geometry.pose import rotation_matrix


@pytest.fixture
def oblique():
    affine = np.eye(4)
    affine[:3, :3] = rotation_matrix(np.array([0.3, -0.2, 0.5])) * [0.8, -1.1, 2.5]
    affine[:3, 3] = [-31.5, 12.25, 100]
    return Grid((12, 10, 8), affine)


@pytest.fixture
def ramp():
    """Every voxel different, so that any mix-up of axes shows."""
    return np.arange(960, dtype=np.int16).reshape(12, 10, 8) - 300


@pytest.fixture
def write_series():
    """Write (x, y, z) values as CT slices, with names that sort against their positions."""

    def write(folder, voxels, heights=None, directions=(1, 0, 0, 0, 1, 0), prefix="IM", **attributes):
        folder.mkdir(parents=True, exist_ok=True)
        heights = 2.0 * np.arange(voxels.shape[2]) if heights is None else heights
        paths = []
        for index, height in enumerate(heights):
            slice_ = pydicom.Dataset()
            slice_.file_meta = pydicom.dataset.FileMetaDataset()
            slice_.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
            slice_.set_pixel_data((voxels[:, :, index].T + 1024).astype(np.uint16), "MONOCHROME2", 16)
            slice_.update(
                {
                    "SOPClassUID": uid.CTImageStorage,
                    "SOPInstanceUID": uid.generate_uid(entropy_srcs=[folder.name, prefix, str(index)]),
                    "StudyInstanceUID": "1.2.3",
                    "SeriesInstanceUID": "1.2.3.4",
                    "FrameOfReferenceUID": "1.2.3.9",
                    "Modality": "CT",
                    "PatientName": "Hidden^Name",
                    "PatientBirthDate": "19551105",
                    "SeriesNumber": 4,
                    "InstanceNumber": index + 1,
                    "ImagePositionPatient": [-10, 20, round(float(height), 4)],
                    "ImageOrientationPatient": [round(float(part), 6) for part in directions],
                    "PixelSpacing": [0.75, 0.5],
                    "SliceThickness": 7,
                    "RescaleSlope": 1,
                    "RescaleIntercept": -1024,
                }
                | attributes
            )
            paths.append(folder / f"{prefix}{len(heights) - index}")
            slice_.save_as(paths[-1], enforce_file_format=True)
        return paths

    return write
