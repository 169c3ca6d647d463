"""Writing scans, maps and labels so that they overlay the scan they came from."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from shapeprior.errors import InputError, naming
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.io.atomic import PathLike, atomic_path, refuse_overwriting
from shapeprior.io.formats.planes import flattened
from shapeprior.io.formats.registry import FORMATS, Format, format_of, suffix_of
from shapeprior.io.masks.colours import as_colours, has_colours
from shapeprior.io.regridding import reordered
from shapeprior.io.scans import find_scan
from shapeprior.io.sources import ScanSource

Original = ScanSource | PathLike | None


def write_image(path: PathLike, image: Image, like: Original = None) -> None:
    """Write atomically, in the format of the extension.

    With `like`, the scan that the image's grid came from, the file gets that scan's own header geometry.
    """
    voxels = image.voxels
    plain = {"b1": np.uint8, "f2": np.float32}.get(voxels.dtype.str[1:], voxels.dtype)
    _write(Path(path), image.grid, voxels.astype(plain, copy=False), {}, like)


def write_labels(path: PathLike, labels: LabelMap, like: Original = None) -> None:
    """As `write_image`, in the smallest integer type that holds the values."""
    if output_format(path).picture and labels.grid.ndim == 2 and has_colours(labels.voxels):
        voxels = as_colours(labels.voxels)
    else:
        dtype = np.promote_types(*map(np.min_scalar_type, (labels.voxels.min(), labels.voxels.max())))
        voxels = labels.voxels.astype(dtype, copy=False)[np.newaxis]
    _write(Path(path), labels.grid, voxels, labels.names, like)


def output_format(path: PathLike) -> Format:
    """The format that a file of this name is written in. Call it early, to refuse before long work."""
    entry = format_of(Path(path))
    if entry is None or suffix_of(Path(path)) not in entry.suffixes:
        known = ", ".join(suffix for entry in FORMATS for suffix in entry.suffixes)
        raise InputError(f"{path} is not in a format that can be written; end its name in one of {known}")
    return entry


def _write(path: Path, grid: Grid, voxels: np.ndarray, names: Mapping[int, str], like: Original) -> None:
    entry, header = output_format(path), None
    if like is not None:
        source = like if isinstance(like, ScanSource) else find_scan(like)
        refuse_overwriting(path, source.paths)
        # A DICOM volume's grid says all there is to say, and its headers are slow to read again.
        if not (source.is_dicom and grid.ndim == 3):
            stored = source.open()
            ordered = reordered(voxels, grid, flattened(stored.grid))
            if ordered is None:
                raise InputError(
                    f"{path}: {grid} is not the grid of {source.location}; give the matching scan"
                )
            same_format = format_of(source.paths[0]) == entry
            if same_format or (stored.grid.calibrated and not entry.picture):
                grid, voxels = stored.grid, ordered.reshape(-1, *stored.grid.shape)
                header = stored.header if same_format else None
    with naming(path), atomic_path(path) as temporary:
        entry.codec.write(temporary, grid, voxels, names, header)
