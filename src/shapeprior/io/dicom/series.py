"""The files of one DICOM series as a scan."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from shapeprior.compiled import in_threads
from shapeprior.errors import InputError
from shapeprior.io.damage import parsing
from shapeprior.io.dicom.headers import KIND, Frame, Header, read_header
from shapeprior.io.dicom.pixels import decode_frames
from shapeprior.io.dicom.stacking import Stacking, stacked
from shapeprior.io.formats.raw import rescaled
from shapeprior.io.formats.stored import Stored


def open_series(paths: Sequence[Path]) -> Stored:
    """The result's `header` is its `Stacking`, with frames in the order of `paths`."""
    headers = [read_header(path) for path in paths]
    first = headers[0]
    if not all(header.frames and header.size == first.size for header in headers):
        raise InputError("it holds no image of one size; give a scan's files")
    if "MOSAIC" in first.image_type:
        raise InputError("it is a Siemens mosaic of a time series; convert one volume to NIfTI with dcm2niix")
    stacking = stacked(first.size, [frame for header in headers for frame in header.frames])
    colour = first.pixels["samples_per_pixel"] == 3 or _photometric(first) == "PALETTE COLOR"
    channels = 3 if colour else 1

    def load() -> np.ndarray:
        with parsing(first.path.parent, KIND):
            slices = _values(headers, np.argsort(np.argsort(stacking.levels)), channels)
            return (slices if stacking.even else _resampled(slices, stacking)).T

    return Stored(stacking.grid, load, channels, "colour" if colour else "channels", header=stacking)


def _photometric(header: Header) -> str:
    return header.pixels.get("photometric_interpretation", "")


def _scaling(header: Header, frame: Frame) -> tuple[float, float]:
    """The modality's slope and intercept. A negative (MONOCHROME1) is turned into a positive."""
    if _photometric(header) == "MONOCHROME1" and (frame.slope, frame.intercept) == (1, 0):
        return -1, -1 if header.pixels["pixel_representation"] else 2 ** header.pixels["bits_stored"] - 1
    return frame.slope, frame.intercept


def _number_type(header: Header) -> np.dtype:
    pixels = header.pixels
    kind = "f" if pixels["pixel_keyword"] != "PixelData" else "i" if pixels["pixel_representation"] else "u"
    return np.dtype(
        f"{kind}{2 if _photometric(header) == 'PALETTE COLOR' else max(pixels['bits_allocated'] // 8, 1)}"
    )


def _values(headers: list[Header], ranks: np.ndarray, channels: int) -> np.ndarray:
    """(slices, rows, columns, channels) in the modality's units, such as HU."""
    scalings = [_scaling(header, frame) for header in headers for frame in header.frames]
    uniform = len(set(scalings)) == 1
    dtype = np.result_type(*set(map(_number_type, headers))) if uniform else np.float32
    slices = np.empty((len(ranks), *headers[0].size[::-1], channels), dtype)
    starts = np.cumsum([0, *(len(header.frames) for header in headers)])

    def fill(index: int) -> None:
        def store(number: int, frame: np.ndarray) -> None:
            slices[ranks[starts[index] + number]] = np.atleast_3d(frame)

        decode_frames(headers[index], store)

    # Only the decoders let go of the interpreter's lock.
    if headers[0].syntax.is_compressed:
        in_threads(fill, range(len(headers)))
    else:
        for index in range(len(headers)):
            fill(index)
    if uniform:
        return rescaled(slices, *scalings[0])
    for rank, scaling in zip(ranks, scalings, strict=True):
        slices[rank] = rescaled(slices[rank], *scaling)
    return slices


def _resampled(slices: np.ndarray, stacking: Stacking) -> np.ndarray:
    """Interpolate linearly between neighbouring slices. Integers of 16 bits or more stay integers."""
    count = stacking.grid.shape[2]
    places = np.interp(np.arange(count), np.sort(stacking.levels), np.arange(len(slices)))
    result = np.empty((count, *slices.shape[1:]), slices.dtype if slices.itemsize > 1 else np.float32)
    for level, place in enumerate(places):
        below = min(int(place), len(slices) - 2)
        weight = np.float32(place - below)
        mixed = (1 - weight) * slices[below] + weight * slices[below + 1]
        result[level] = mixed if result.dtype.kind == "f" else np.rint(mixed)
    return result
