"""NIfTI-1 and NIfTI-2, by nifti1.h and nifti2.h.

The header is read here, and tested against nibabel and SimpleITK, because importing either takes
longer than reading a whole training set.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
from isal import igzip

from shapeprior.errors import InputError
from shapeprior.geometry.grid import Grid
from shapeprior.io.formats.raw import block_bytes, read_block, rescaled, write_gzip
from shapeprior.io.formats.stored import (
    NAMES_KEY,
    RAS_TO_LPS,
    Meaning,
    Stored,
    names_as_text,
    names_from_text,
)

# Each field's type and offset in NIfTI-1, then in NIfTI-2.
_FIELDS = {
    "sizeof_hdr": ("i4", 0, "i4", 0),
    "dim": ("8i2", 40, "8i8", 16),
    "intent_code": ("i2", 68, "i4", 504),
    "datatype": ("i2", 70, "i2", 12),
    "bitpix": ("i2", 72, "i2", 14),
    "pixdim": ("8f4", 76, "8f8", 104),
    "vox_offset": ("f4", 108, "i8", 168),
    "scl_slope": ("f4", 112, "f8", 176),
    "scl_inter": ("f4", 116, "f8", 184),
    "xyzt_units": ("u1", 123, "i4", 500),
    "qform_code": ("i2", 252, "i4", 344),
    "sform_code": ("i2", 254, "i4", 348),
    "quatern": ("3f4", 256, "3f8", 352),
    "qoffset": ("3f4", 268, "3f8", 376),
    "srow": ("(3,4)f4", 280, "(3,4)f8", 400),
    "magic": ("S4", 344, "S8", 4),
}
_LAYOUTS = {
    size: np.dtype(cast(Any, {name: field[part] for name, field in _FIELDS.items()}))
    for size, part in ((348, slice(0, 2)), (540, slice(2, 4)))
}
_GEOMETRY = ("pixdim", "xyzt_units", "qform_code", "sform_code", "quatern", "qoffset", "srow")
_TYPES = {
    2: "u1",
    4: "i2",
    8: "i4",
    16: "f4",
    64: "f8",
    256: "i1",
    512: "u2",
    768: "u4",
    1024: "i8",
    1280: "u8",
}
_COLOURS = {128: 3, 2304: 4}
_MILLIMETRES = {1: 1000.0, 3: 0.001}
_VECTOR_INTENT = 1007
_COMMENT_EXTENSION = 6


def read(path: Path) -> Stored:
    with _opened(path) as stream:
        start = stream.read(544)
        header, order = _header(start)
        names = _names(start, stream, header)
    rank, code = int(header["dim"][0]), int(header["datatype"])
    sizes = [int(size) for size in header["dim"][1 : rank + 1]] + [1] * (7 - rank)
    if not 2 <= rank <= 7 or min(sizes) < 1:
        raise InputError(f"its size is {sizes[: max(rank, 0)]}; give a 2D or 3D scan")
    if code not in _TYPES and code not in _COLOURS:
        raise InputError(f"its voxels (type {code}) are not real numbers; save it as integers or floats")
    colours, volumes = _COLOURS.get(code, 1), int(np.prod(sizes[3:], dtype=object))
    grid = _grid(header, sizes[:3])
    paired = path.suffix.lower() == ".hdr"
    data = path.with_suffix(".IMG" if path.suffix.isupper() else ".img") if paired else path

    def load() -> np.ndarray:
        with _opened(data) as stream:
            stream.seek(max(int(header["vox_offset"]), 0 if paired else int(header["sizeof_hdr"]) + 4))
            block = read_block(
                stream, (colours, *grid.shape, volumes), np.dtype(order + _TYPES.get(code, "u1"))
            )
        voxels = np.moveaxis(block, -1, 0).reshape(-1, *grid.shape)
        slope, intercept = np.nan_to_num([header["scl_slope"], header["scl_inter"]], posinf=0, neginf=0)
        return rescaled(voxels, float(slope), float(intercept)) if slope and colours == 1 else voxels

    # Many programs write a step of 0 or 1 second whatever the fourth axis is.
    timed = header["xyzt_units"] & 0x38 in (8, 16, 24) and header["pixdim"][4] not in (0, 1)
    meaning: Meaning = (
        "colour" if colours > 1 else "channels" if sizes[3] == 1 else "time" if timed else "volumes"
    )
    return Stored(
        grid, load, colours * volumes, meaning, names=names, companions=(data,) * paired, header=header
    )


def write(path: Path, grid: Grid, voxels: np.ndarray, names: Mapping[int, str], header: Any) -> None:
    """Both of the original's transforms are kept, so that viewers agree whichever they prefer."""
    size = 540 if max(grid.shape) >= 2**15 else 348 if header is None else int(header["sizeof_hdr"])
    buffer = bytearray(size) + _extension(names)
    new: Any = np.frombuffer(buffer, _LAYOUTS[size].newbyteorder("<"), 1)[0]
    if header is None:
        _set_geometry(new, grid)
    else:
        for field in _GEOMETRY:
            new[field] = header[field]
    rank = grid.ndim if header is None else min(header["dim"][0], 3)
    new["dim"] = [rank if len(voxels) == 1 else 5, *(*grid.shape, 1)[:3], 1, len(voxels), 1, 1]
    new["pixdim"][4:] = 1
    new["intent_code"] = 0 if len(voxels) == 1 else _VECTOR_INTENT
    new["datatype"] = {name: code for code, name in _TYPES.items()}[voxels.dtype.str[1:]]
    new["bitpix"], new["scl_slope"] = 8 * voxels.itemsize, 1
    new["sizeof_hdr"], new["vox_offset"] = size, len(buffer)
    new["magic"] = b"n+1" if size == 348 else b"n+2\0\r\n\x1a\n"
    block = np.moveaxis(voxels, 0, -1)
    with path.open("wb") as file:
        if path.suffix.lower() == ".gz":
            write_gzip(file, bytes(buffer), block)
        else:
            file.write(buffer)
            file.writelines(block_bytes(block))


def _opened(path: Path) -> Any:
    with path.open("rb") as file:
        compressed = path.suffix.lower() != ".img" and file.read(2) == b"\x1f\x8b"
    return igzip.open(path) if compressed else path.open("rb")


def _header(start: bytes) -> tuple[Any, str]:
    for size, layout in _LAYOUTS.items():
        for order, name in (("<", "little"), (">", "big")):
            if start[:4] == size.to_bytes(4, name):  # type: ignore[arg-type]
                header = np.frombuffer(start, layout.newbyteorder(order), 1)[0]
                if header["magic"][:2] not in (b"n+", b"ni"):
                    raise InputError("it is in Analyze format, which has no orientation; convert it to NIfTI")
                return header, order
    raise ValueError("no NIfTI header")


def _extension(names: Mapping[int, str]) -> bytes:
    if not names:
        return bytes(4)
    text = f"{NAMES_KEY}={names_as_text(names)}".encode()
    size = -(-(len(text) + 9) // 16) * 16
    return np.array([1, size, _COMMENT_EXTENSION], "<i4").tobytes() + text.ljust(size - 8, b"\0")


def _names(start: bytes, stream: Any, header: Any) -> dict[int, str]:
    """From the comment that `_extension` writes."""
    key, at = f"{NAMES_KEY}=".encode(), int(header["sizeof_hdr"]) + 12
    content = (start + stream.read(64))[at:]
    if not content.startswith(key):
        return {}
    size = int(header["vox_offset"]) - at
    content = (content + stream.read(max(min(size, 1 << 20) - len(content), 0)))[len(key) : size]
    return names_from_text(content.partition(b"\0")[0])


def _grid(header: Any, shape: list[int]) -> Grid:
    """The sform if it is set and usable, else the qform, else the voxel size along LPS."""
    steps = np.abs(header["pixdim"][1:4]).astype(float)
    unstated = np.isin(steps, (0, 1)).all() and header["xyzt_units"] & 7 == 0
    steps[steps == 0] = 1
    affine = np.eye(4)
    affine[:3] = header["srow"]
    if shape[2] == 1 and not affine[:3, 2].any():
        affine[:3, 2] = np.cross(affine[:3, 0], affine[:3, 1])
    if header["sform_code"] > 0 and np.isfinite(affine).all() and np.linalg.det(affine) != 0:
        affine = RAS_TO_LPS @ affine
    elif header["qform_code"] > 0:
        steps[2] *= -1 if header["pixdim"][0] < 0 else 1
        affine[:3, :3], affine[:3, 3] = _rotation(header["quatern"].astype(float)) * steps, header["qoffset"]
        affine = RAS_TO_LPS @ affine
    elif header["sform_code"] > 0:
        raise InputError("its spacing or orientation is zero or not a number; correct the header")
    elif unstated or not header["pixdim"][1:3].any():
        return Grid.regular(shape)
    else:
        affine = np.diag([*steps, 1])
    affine[:3] *= _MILLIMETRES.get(header["xyzt_units"] & 7, 1.0)
    return Grid(tuple(shape), affine)


def _rotation(vector: np.ndarray) -> np.ndarray:
    """The rotation of a unit quaternion, given without its first part."""
    remainder = 1 - vector @ vector
    scalar = np.sqrt(remainder) if remainder > 1e-7 else 0.0
    skew = np.cross(np.eye(3), vector)
    return np.eye(3) + 2 * (scalar * skew + skew @ skew) / (scalar**2 + vector @ vector)


def _quaternion(rotation: np.ndarray) -> np.ndarray:
    """The inverse of `_rotation`, as the leading eigenvector of Bar-Itzhack's matrix."""
    trace, twist = np.trace(rotation), (rotation - rotation.T)[[2, 0, 1], [1, 2, 0]]
    matrix = np.block([[rotation + rotation.T - trace * np.eye(3), twist[:, None]], [twist, trace]])
    quaternion = np.linalg.eigh(matrix)[1][:, -1]
    return quaternion[:3] * np.copysign(1, quaternion[3])


def _set_geometry(header: Any, grid: Grid) -> None:
    """The sform is exact. The qform cannot hold a gantry tilt; it keeps the first slice in place."""
    affine = np.eye(4)
    affine[: grid.ndim, [*range(grid.ndim), 3]] = grid.affine[:-1]
    header["pixdim"][:4] = [1, *np.linalg.norm(affine[:3, :3], axis=0)]
    if not grid.calibrated and np.array_equal(affine, np.eye(4)):
        return
    affine = RAS_TO_LPS @ affine
    rotation, triangle = np.linalg.qr(affine[:3, :3])
    rotation *= np.sign(np.diag(triangle))
    header["pixdim"][0] = np.sign(np.linalg.det(rotation))
    rotation[:, 2] *= header["pixdim"][0]
    header["quatern"], header["qoffset"], header["srow"] = _quaternion(rotation), affine[:3, 3], affine[:3]
    header["qform_code"], header["sform_code"], header["xyzt_units"] = 1, 1, 2
