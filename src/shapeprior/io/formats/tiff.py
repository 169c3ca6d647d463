"""TIFF pictures and stacks, through tifffile.

A spacing is taken from ImageJ's or OME's metadata, or from a resolution in centimetres or finer units,
as scientific programs write it. Dots per inch describe a printer.
"""

import logging
import math
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from shapeprior.errors import InputError
from shapeprior.geometry.grid import Grid
from shapeprior.io.formats.stored import (
    MILLIMETRES,
    NAMES_KEY,
    Meaning,
    Stored,
    names_as_text,
    names_from_text,
)

_NAMES_TAG = 65000  # the first of those that any program may use
_PRINTERS_DPI = np.array([72, 96, 100, 120, 144, 150, 200, 300, 600, 1200])


def read(path: Path) -> Stored:
    with _opened(path) as file:
        series = file.series[0]
        page: Any = series.keyframe
        pages = len(file.series) if _is_stack_of_pictures(file) else 1
        axes, sizes = "Z" * (pages > 1) + series.axes, (pages,) * (pages > 1) + series.shape
        if (file.imagej_metadata or {}).get("images", 1) > math.prod(sizes) // math.prod(page.shape):
            raise EOFError("some of its slices are missing")
        # Programs call a plain stack of pages all sorts of things. Only ImageJ and OME mean it.
        described = file.is_imagej or file.is_ome
        depth = [axis for axis, name in enumerate(axes) if name in "ZQI" or (name == "T" and not described)]
        spatial = [axes.index("X"), axes.index("Y"), *depth[-1:]]
        others = [axis for axis in range(len(axes)) if axis not in spatial]
        grid = Grid.regular([sizes[axis] for axis in spatial], _spacing(file, page, len(spatial)))
        palette = _palette(page) if page.photometric == tifffile.PHOTOMETRIC.PALETTE else None
        negative = page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and series.dtype.kind == "u"
        names = names_from_text(page.tags.valueof(_NAMES_TAG) if page.software == NAMES_KEY else None)
        brightest = 2**page.bitspersample - 1

    def load() -> np.ndarray:
        with _opened(path) as file:
            last = file.pages[-1]
            if np.add(last.dataoffsets, last.databytecounts).max() > file.filehandle.size:
                raise EOFError("its last slice is cut short")
            parts = [part.asarray() for part in file.series[:pages]]
        block = np.stack(parts) if pages > 1 else parts[0]
        block = block.reshape(sizes).transpose(*others, *spatial).reshape(-1, *grid.shape)
        return brightest - block if negative else block

    meaning = _meaning(page, "".join(axes[axis] for axis in others))
    return Stored(grid, load, math.prod(sizes[axis] for axis in others), meaning, palette, names=names)


def write(path: Path, grid: Grid, voxels: np.ndarray, names: Mapping[int, str], header: Any) -> None:
    """In ImageJ's dialect where it allows the number type, as only that states a slice spacing."""
    colour = len(voxels) == 3 and voxels.dtype == np.uint8
    block = voxels.T if colour else voxels[0].T if len(voxels) == 1 else np.moveaxis(voxels.T, -1, -3)
    axes = "Z" * (grid.ndim == 3) + ("YXS" if colour else "YX" if len(voxels) == 1 else "CYX")
    imagej = voxels.dtype in (np.uint8, np.uint16, np.int16, np.float32)
    if grid.calibrated and grid.ndim == 3 and not imagej:
        raise InputError(f"a TIFF stack of {voxels.dtype} cannot state its spacing; use .nii.gz")
    metadata: dict[str, Any] = {"axes": axes}
    options: dict[str, Any] = {"photometric": "rgb" if colour else "minisblack", "compression": "zlib"}
    if grid.calibrated:
        metadata |= {"unit": "mm", "spacing": float(grid.spacing[-1])}
        options |= {
            "resolution": (1 if imagej else 10) / grid.spacing[:2],
            "resolutionunit": 1 if imagej else 3,
        }
    if names:
        options |= {"software": NAMES_KEY, "extratags": [(_NAMES_TAG, "s", 0, names_as_text(names), True)]}
    tifffile.imwrite(path, block, imagej=imagej, metadata=metadata, **options)


@contextmanager
def _opened(path: Path) -> Iterator[tifffile.TiffFile]:
    """tifffile only logs lost pages and strips, and goes on without them. Here they are errors."""
    thread, faults = threading.get_ident(), []

    def note(record: logging.LogRecord) -> bool:
        if record.thread == thread and record.levelno >= logging.ERROR:
            faults.append(record.getMessage())
        return record.thread != thread

    logger = logging.getLogger("tifffile")
    logger.addFilter(note)
    try:
        with tifffile.TiffFile(path) as file:
            yield file
    finally:
        logger.removeFilter(note)
    if faults:
        raise ValueError(faults[0])


def _is_stack_of_pictures(file: tifffile.TiffFile) -> bool:
    """Pages appended one by one are each a series of their own."""
    return all(series.shape == file.series[0].shape and len(series) == 1 for series in file.series)


def _meaning(page: Any, other_axes: str) -> Meaning:
    if "T" in other_axes:
        return "time"
    has_alpha = {tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA} & set(page.extrasamples)
    pictorial = page.photometric != tifffile.PHOTOMETRIC.MINISBLACK or has_alpha
    is_colour = other_axes == "S" and pictorial and page.samplesperpixel <= 4
    return "colour" if is_colour or not other_axes else "channels"


def _palette(page: Any) -> np.ndarray:
    colormap = page.colormap.reshape(3, 2**page.bitspersample)
    if page.dtype.kind != "u":
        raise ValueError("its palette's indices are not unsigned integers")
    colours = colormap.T >> 8 if colormap.max() > 255 else colormap.T
    return np.pad(colours, ((0, 0), (0, 1)), constant_values=255).astype(np.uint8)


def _spacing(file: tifffile.TiffFile, page: Any, ndim: int) -> list[float] | None:
    """None unless every axis has a step."""
    if file.is_ome:
        stated = dict(re.findall(r'PhysicalSize(\w+)="([^"]*)"', file.ome_metadata or ""))
        units = [MILLIMETRES.get(stated.get(f"{axis}Unit", "µm"), 0) for axis in "XYZ"]
        steps = [float(stated.get(axis, 0)) * unit for axis, unit in zip("XYZ", units, strict=True)]
    else:
        imagej = file.imagej_metadata or {}
        resolution = np.array(page.resolution, float)
        unit = MILLIMETRES.get(str(imagej.get("unit", tifffile.RESUNIT(page.resolutionunit).name)).lower(), 0)
        printed = not imagej and unit == 10 and np.abs(resolution[0] * 2.54 / _PRINTERS_DPI - 1).min() < 0.002
        if printed or "XResolution" not in page.tags or not resolution.all():
            return None
        steps = [*(unit / resolution), unit * abs(imagej.get("spacing", 1 if imagej else 0))]
    return steps[:ndim] if min(steps[:ndim]) > 0 else None
