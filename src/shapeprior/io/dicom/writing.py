"""Labels as a DICOM segmentation that refers to their scan's own slices."""

import hashlib
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import pydicom
from pydicom.uid import generate_uid

from shapeprior.errors import InputError
from shapeprior.geometry.image import LabelMap
from shapeprior.io.atomic import PathLike, atomic_path, refuse_overwriting
from shapeprior.io.formats.planes import flattened
from shapeprior.io.regridding import reordered
from shapeprior.io.sources import ScanSource

# What a segmentation copies from its scan, and anonymisers remove.
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID"),
    *("StudyDate", "StudyTime", "ReferringPhysicianName", "PositionReferenceIndicator"),
)
_SHARED_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")


def write_segmentation(path: PathLike, labels: LabelMap, source: ScanSource) -> None:
    """Write one binary segment per label, numbered from 1 and called by the label's name or value.

    Like any DICOM object it carries its scan's patient and study, so that an archive files it with them.
    Each slice of an uneven series gets the nearest slice of the labels.
    """
    if not source.is_dicom:
        raise InputError(f"{source.location} is not DICOM, so there is no series for a DICOM SEG to refer to")
    refuse_overwriting(path, source.paths)
    stored = source.open()
    voxels = reordered(labels.voxels, labels.grid, flattened(stored.grid))
    if voxels is None:
        raise InputError(
            f"{path}: {labels.grid} is not the grid of {source.location}; give the matching scan"
        )
    frames = voxels.reshape(stored.grid.shape).T[np.rint(stored.header.levels).astype(int)]
    values = sorted({*labels.values, *labels.names} - {0}) or [1]
    numbers = np.zeros(frames.shape, np.min_scalar_type(len(values)))
    numbers[frames != 0] = np.searchsorted(values, frames[frames != 0]) + 1
    # Its warnings about the scan's attributes would put patients' names in a log.
    with warnings.catch_warnings(action="ignore"):
        import highdicom

        images = _completed(
            [pydicom.dcmread(file, force=True, stop_before_pixels=True) for file in source.paths]
        )
        content = [images[0].SOPInstanceUID, hashlib.sha256(numbers.data).hexdigest(), repr(labels.names)]
        try:
            segmentation = highdicom.seg.Segmentation(
                source_images=images,
                pixel_array=numbers,
                segmentation_type="BINARY",
                segment_descriptions=[
                    _description(number, labels.names.get(value, str(value)))
                    for number, value in enumerate(values, 1)
                ],
                series_instance_uid=generate_uid(entropy_srcs=[*content, "series"]),
                series_number=1000,
                sop_instance_uid=generate_uid(entropy_srcs=content),
                instance_number=1,
                manufacturer="shapeprior",
                manufacturer_model_name="shapeprior",
                software_versions=version("shapeprior"),
                device_serial_number="none",
                series_description="shapeprior segmentation",
                specific_character_set="ISO_IR 192",
            )
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{source.location} lacks what a DICOM SEG must refer to ({type(error).__name__}); "
                "use the NIfTI labels, or export the series again"
            ) from error
        with atomic_path(path) as temporary:
            segmentation.save_as(temporary)


def _completed(images: Sequence[pydicom.Dataset]) -> Sequence[pydicom.Dataset]:
    """Supply what anonymising removed. A missing identifier is derived from the slice's place."""
    seed = str([image.get("ImagePositionPatient") for image in images])
    for index, image in enumerate(images):
        for keyword in _MAY_BE_EMPTY:
            image.setdefault(keyword, "")
        for keyword in (*_SHARED_UIDS, "SOPInstanceUID"):
            if not image.get(keyword):
                own = "" if keyword in _SHARED_UIDS else str(index)
                setattr(image, keyword, generate_uid(entropy_srcs=[seed, keyword, own]))
        if not image.get("SOPClassUID"):
            image.SOPClassUID = image.file_meta.get("MediaStorageSOPClassUID")
        if not image.get("SliceThickness") and "SharedFunctionalGroupsSequence" not in image:
            image.SliceThickness = 1
    return images


def _description(number: int, name: str) -> Any:
    import highdicom
    from highdicom.sr import CodedConcept

    structure = CodedConcept("91723000", "SCT", "Anatomical Structure")
    method = CodedConcept("123110", "DCM", "Artificial Intelligence")
    algorithm = highdicom.AlgorithmIdentificationSequence("shapeprior", method, version("shapeprior"))
    label = name.replace("\\", "/")[:64]
    return highdicom.seg.SegmentDescription(number, label, structure, structure, "AUTOMATIC", algorithm)
