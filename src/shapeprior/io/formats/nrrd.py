"""NRRD, its header through pynrrd, with the segments of 3D Slicer's `.seg.nrrd`."""

import bz2
import io
import itertools
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nrrd
import numpy as np
from isal import igzip

from shapeprior.errors import InputError
from shapeprior.geometry.grid import Grid
from shapeprior.io.formats.raw import read_block, write_gzip
from shapeprior.io.formats.stored import (
    MILLIMETRES,
    NAMES_KEY,
    Meaning,
    Segment,
    Stored,
    names_as_text,
    names_from_text,
)

_STREAMS: dict[str, Any] = {
    "raw": lambda file: file,
    "gzip": igzip.open,
    "gz": igzip.open,
    "bzip2": bz2.open,
    "bz2": bz2.open,
}
_NUMPY_NAMES = {"char": "byte", "uchar": "ubyte", "int": "intc", "uint": "uintc", "float": "single"}
_SPATIAL_KINDS = ("domain", "space", "???", "none")


def read(path: Path) -> Stored:
    with path.open("rb") as file:
        # Decoded here, because pynrrd drops the accents of segments' names.
        lines = itertools.takewhile(bytes.strip, iter(lambda: file.readline(1 << 20), b""))
        header = nrrd.read_header(line.decode(errors="replace") for line in lines)
        start = file.tell()
    sizes = [int(size) for size in header["sizes"]]
    spatial = _spatial_axes(header)
    others = [axis for axis in range(len(sizes)) if axis not in spatial]
    grid = _grid(header, spatial)
    detached = header.get("data file", header.get("datafile"))
    if detached and (detached.startswith("LIST") or "%" in detached):
        raise InputError("its voxels are spread over several files; save it as one .nrrd file")
    data, dtype = path.parent / detached if detached else path, _number_type(header)

    def load() -> np.ndarray:
        with data.open("rb") as file:
            file.seek(0 if detached else start)
            voxels = _block(file, header, sizes, dtype)
        return voxels.transpose(*others, *spatial).reshape(-1, *grid.shape)

    channels = math.prod(sizes[axis] for axis in others)
    kinds = " ".join(header.get("kinds", ["list"] * len(sizes))[axis].lower() for axis in others)
    segments = _segments(header)
    meaning: Meaning = "channels"
    if channels > 1 and not segments:
        timed = "time" in kinds or "MultiVolume.NumberOfFrames" in header
        colour = "color" in kinds or (
            grid.ndim == 2 and dtype == np.uint8 and channels in (3, 4) and kinds == "vector"
        )
        meaning = "time" if timed else "colour" if colour else "channels" if "vector" in kinds else "volumes"
    companions = (data,) if detached else ()
    names = names_from_text(header.get(NAMES_KEY))
    return Stored(grid, load, channels, meaning, segments=segments, names=names, companions=companions)


def write(path: Path, grid: Grid, voxels: np.ndarray, names: Mapping[int, str], header: Any) -> None:
    """Written here, as pynrrd stamps the time into the file and cannot write names with accents."""
    several = len(voxels) > 1
    fields = {
        "type": {"float32": "float", "float64": "double"}.get(voxels.dtype.name, voxels.dtype.name),
        "dimension": grid.ndim + several,
        "sizes": nrrd.format_number_list(np.array(voxels.shape[not several :])),
        "kinds": " ".join(["vector"] * several + ["domain"] * grid.ndim),
        "endian": "little",
        "encoding": "gzip",
    }
    if grid.calibrated:
        fields |= {"space": "left-posterior-superior"} if grid.ndim == 3 else {"space dimension": 2}
        fields["space directions"] = "none " * several + nrrd.format_matrix(grid.axes.T)
        fields["space origin"] = nrrd.format_vector(grid.origin)
    lines = ["NRRD0004", *(f"{field}: {value}" for field, value in fields.items())]
    if path.name.lower().endswith(".seg.nrrd"):
        for index, (value, name) in enumerate(names.items()):
            facts = {
                "ID": f"Segment_{value}",
                "Name": " ".join(name.split()),
                "LabelValue": value,
                "Layer": 0,
            }
            lines += [f"Segment{index}_{key}:={fact}" for key, fact in facts.items()]
    elif names:
        lines.append(f"{NAMES_KEY}:={names_as_text(names)}")
    with path.open("wb") as file:
        file.write("\n".join([*lines, "", ""]).encode())
        write_gzip(file, voxels)


def _number_type(header: Any) -> np.dtype:
    """NRRD allows most of C's spellings."""
    words = header["type"].removesuffix("_t").replace("long long", "longlong").split()
    name = next(word for word in words if word not in ("signed", "unsigned"))
    dtype = np.dtype("u" * ("unsigned" in words) + _NUMPY_NAMES.get(name, name))
    return dtype.newbyteorder(">" if header.get("endian") == "big" else "<")


def _block(file: Any, header: Any, sizes: list[int], dtype: np.dtype) -> np.ndarray:
    """Read here, as pynrrd takes three times as long, and holds compressed voxels several times over."""
    for _ in itertools.islice(file, header.get("line skip", header.get("lineskip", 0))):
        pass
    encoding, skip = header["encoding"].lower(), header.get("byte skip", header.get("byteskip", 0))
    if encoding in ("ascii", "text", "txt"):
        return np.array(file.read().split(), float).astype(dtype.newbyteorder("=")).reshape(sizes, order="F")
    if encoding not in _STREAMS:
        raise InputError(f"its encoding, {encoding}, is not supported; save it as raw or gzip")
    stream = _STREAMS[encoding](file)
    if skip == -1:
        stream.seek(-math.prod(sizes) * dtype.itemsize, io.SEEK_END)
    else:
        stream.read(skip)
    return read_block(stream, sizes, dtype)


def _spatial_axes(header: Any) -> list[int]:
    axes = range(len(header["sizes"]))
    if "space directions" in header:
        directions = header["space directions"]
        spatial = [a for a in axes if directions[a] is not None and np.isfinite(directions[a]).all()]
    else:
        spatial = [
            a for a in axes if header.get("kinds", ["domain"] * len(axes))[a].lower() in _SPATIAL_KINDS
        ]
    if len(spatial) < 2:
        raise InputError(f"it has {len(spatial)} axes in space; give a 2D or 3D scan")
    return spatial[:3]


def _grid(header: Any, spatial: list[int]) -> Grid:
    shape = [int(header["sizes"][axis]) for axis in spatial]
    if "space directions" not in header:
        steps = np.asarray(header.get("spacings", np.full(max(spatial) + 1, np.nan)))[spatial]
        if not np.isfinite(steps).all():
            return Grid.regular(shape)
        return Grid.regular(shape, steps * _scale(header.get("units", [""] * 4)[spatial[0]]))
    axes = np.array([header["space directions"][axis] for axis in spatial]).T[:3]
    ndim = len(axes)
    if ndim > len(shape):
        # A plane in 3D space: a volume of one slice.
        axes, shape = np.column_stack([axes, np.cross(*axes.T)]), [*shape, 1]
    affine = np.eye(ndim + 1)
    affine[:-1] = np.column_stack([axes, np.nan_to_num(header.get("space origin", np.zeros(ndim))[:ndim])])
    affine[:-1] *= _scale(header.get("space units", [""])[0])
    space = header.get("space", "").lower()
    if space.startswith(("right-anterior", "ras")):
        affine[:2] *= -1
    elif space.startswith(("left-anterior", "las")):
        affine[1] *= -1
    return Grid(tuple(shape), affine)


def _scale(unit: str) -> float:
    return MILLIMETRES.get(unit.strip('"'), 1.0)


def _segments(header: Any) -> tuple[Segment, ...]:
    """Before Slicer 4.11, each segment was the value 1 in a layer of its own."""
    indices = sorted(
        {int(match[1]) for key in header if (match := re.fullmatch(r"Segment(\d+)_(Name|ID)", key))}
    )
    return tuple(
        Segment(
            header.get(f"Segment{index}_Name") or header[f"Segment{index}_ID"],
            int(header.get(f"Segment{index}_Layer", index if len(header["sizes"]) > 3 else 0)),
            int(header.get(f"Segment{index}_LabelValue", 1)),
        )
        for index in indices
    )
