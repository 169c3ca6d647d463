"""The few facts about a DICOM file that place and decode its pixels. Nothing about the patient is read."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydicom import Dataset, FileDataset
from pydicom.datadict import tag_for_keyword
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.filereader import read_partial
from pydicom.tag import BaseTag
from pydicom.uid import UID, DeflatedExplicitVRLittleEndian, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from shapeprior.io.damage import reading
from shapeprior.io.limits import check_size

KIND = "a DICOM file"
_PIXEL_OPTIONS = {
    "Rows": "rows",
    "Columns": "columns",
    "SamplesPerPixel": "samples_per_pixel",
    "PhotometricInterpretation": "photometric_interpretation",
    "PlanarConfiguration": "planar_configuration",
    "BitsAllocated": "bits_allocated",
    "BitsStored": "bits_stored",
    "PixelRepresentation": "pixel_representation",
}
_PIXEL_TAGS = {0x7FE00008: "FloatPixelData", 0x7FE00009: "DoubleFloatPixelData", 0x7FE00010: "PixelData"}
_UNDEFINED_LENGTH = 0xFFFFFFFF
_GROUPS = (
    "PlanePosition",
    "PlaneOrientation",
    "PixelMeasures",
    "PixelValueTransformation",
    "SegmentIdentification",
)
_IDENTITY = ("StudyInstanceUID", "SeriesInstanceUID", "SeriesNumber", "SOPInstanceUID", "InstanceNumber")
_KEYWORDS = (
    *_PIXEL_OPTIONS,
    *_IDENTITY,
    *("SOPClassUID", "Modality", "ImageType", "NumberOfFrames", "ReferencedSegmentNumber"),
    *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "ImagerPixelSpacing"),
    *("SpacingBetweenSlices", "RescaleSlope", "RescaleIntercept"),
    *("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"),
)
_TAGS = {keyword: BaseTag(tag_for_keyword(keyword) or 0) for keyword in _KEYWORDS}
_KEYWORD_OF = {int(tag): keyword for keyword, tag in _TAGS.items()}


class Frame(NamedTuple):
    """One picture. `directions` are those of its rows and columns; `spacing` has x first, unlike DICOM's."""

    position: tuple[float, ...] | None
    directions: tuple[float, ...] | None
    spacing: tuple[float, ...] | None
    slice_step: float | None
    slope: float
    intercept: float
    segment: int | None

    @property
    def axes(self) -> np.ndarray:
        """The world steps along a row and down a column, as (3, 2)."""
        return np.reshape(self.directions or (), (2, 3)).T * (self.spacing or 1.0)


@dataclass(frozen=True, eq=False)
class Header:
    """`pixels` are the options of pydicom's decoders, and `offset` is where the pixels start in the file.

    A file that is no image has no `frames`.
    """

    path: Path
    study: str
    series: str
    series_number: str
    instance: str
    instance_number: str
    sop_class: str
    modality: str
    image_type: frozenset[str]
    syntax: UID
    frames: tuple[Frame, ...]
    pixels: dict[str, Any]
    offset: int

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels["columns"], self.pixels["rows"]

    @property
    def is_placed(self) -> bool:
        return all(frame.position and frame.directions for frame in self.frames)


def read_header(path: Path) -> Header:
    with reading(path, KIND):
        status = path.stat()
        return _parsed(path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino))


@lru_cache(maxsize=4096)
def _parsed(path: Path, stamp: tuple[int, ...]) -> Header:
    """Cached while the file's `stamp` stays the same: finding a series and reading it both need this."""
    pixels: dict[str, Any] = {}
    offset = end = 0

    def at_pixels(tag: BaseTag, vr: str | None, length: int) -> bool:
        nonlocal offset, end
        if keyword := _PIXEL_TAGS.get(tag.real):
            pixels.update(pixel_keyword=keyword, pixel_vr=vr)
            offset = file.tell()
            end = offset + length * (length != _UNDEFINED_LENGTH)
        return bool(keyword)

    with path.open("rb") as file:
        dataset = read_partial(file, at_pixels, force=True, specific_tags=list(_TAGS.values()))
    values = _values(dataset)
    sop_class = UID(values.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID") or "")
    frames: tuple[Frame, ...] = ()
    if pixels:
        count = int(values.get("NumberOfFrames") or 1)
        pixels |= {"samples_per_pixel": 1, "number_of_frames": count}
        pixels |= {option: values[keyword] for keyword, option in _PIXEL_OPTIONS.items() if keyword in values}
        check_size((pixels["columns"], pixels["rows"], count))
        frames = _frames(values, count)
    elif "Image Storage" in sop_class.name or _is_cut(dataset) or not sop_class.is_valid:
        raise EOFError("it ends before its pixels")
    guessed = ImplicitVRLittleEndian if dataset.original_encoding[0] else ExplicitVRLittleEndian
    syntax = dataset.file_meta.get("TransferSyntaxUID") or guessed
    if end > path.stat().st_size and syntax != DeflatedExplicitVRLittleEndian:
        raise EOFError("it ends within its pixels")
    study, series, series_number, instance, number = (str(values.get(keyword, "")) for keyword in _IDENTITY)
    image_type = values.get("ImageType", ())
    return Header(
        *(path, study, series, series_number, instance, number, sop_class, values.get("Modality", "")),
        image_type=frozenset(
            part.strip() for part in ([image_type] if isinstance(image_type, str) else image_type)
        ),
        syntax=syntax,
        frames=frames,
        pixels=pixels,
        offset=offset,
    )


def _is_cut(dataset: FileDataset) -> bool:
    """Whether a file ends inside its opening group, where pydicom just stops."""
    return dataset.preamble is not None and "TransferSyntaxUID" not in dataset.file_meta


def _values(dataset: Dataset) -> dict[str, Any]:
    """The values that matter here by keyword, without empty ones."""
    values = {}
    for element in dataset.values():
        if keyword := _KEYWORD_OF.get(element.tag.real):
            if isinstance(element, RawDataElement) and not keyword.endswith("Sequence"):
                value = _converted(element._replace(value_tell=0))
            else:
                value = dataset[element.tag].value
            if value is not None and value != "":
                values[keyword] = value
    return values


@lru_cache(maxsize=256)
def _converted(element: RawDataElement) -> Any:
    """Most values repeat in every slice, and converting them costs more than parsing the file."""
    return convert_raw_data_element(element).value


def _frames(values: dict[str, Any], count: int) -> tuple[Frame, ...]:
    """Each frame's own functional groups override the shared ones, which override the file's attributes."""
    for groups in values.get("SharedFunctionalGroupsSequence", ()):
        values = values | _group_values(groups)
    own = values.get("PerFrameFunctionalGroupsSequence")
    if not own:
        frame = _frame(values if count == 1 else values | {"ImagePositionPatient": None})
        return (frame,) * min(count, 2**16)
    if len(own) != count:
        raise ValueError(f"{len(own)} of its {count} frames are described")
    return tuple(_frame(values | _group_values(groups)) for groups in own)


def _group_values(groups: Dataset) -> dict[str, Any]:
    items = (item for name in _GROUPS for item in groups.get(f"{name}Sequence") or ())
    return {keyword: value for item in items for keyword, value in _values(item).items()}


def _frame(values: dict[str, Any]) -> Frame:
    def numbers(keyword: str, count: int) -> tuple[float, ...] | None:
        if values.get(keyword) is None:
            return None
        found = tuple(map(float, values[keyword]))
        if len(found) != count or not np.isfinite(found).all():
            raise ValueError(f"its {keyword} is not {count} numbers")
        return found

    spacing = numbers("PixelSpacing", 2) or numbers("ImagerPixelSpacing", 2)
    return Frame(
        numbers("ImagePositionPatient", 3),
        numbers("ImageOrientationPatient", 6),
        spacing[::-1] if spacing and min(spacing) > 0 else None,
        abs(float(values.get("SpacingBetweenSlices", 0))) or None,
        float(values.get("RescaleSlope", 1)) or 1.0,
        float(values.get("RescaleIntercept", 0)),
        values.get("ReferencedSegmentNumber"),
    )
