"""NIfTI-1 and NIfTI-2, their headers through nibabel."""

from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

import nibabel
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

_QUATERNION = ("quatern_b", "quatern_c", "quatern_d")
_GEOMETRY = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code", *_QUATERNION),
    *("qoffset_x", "qoffset_y", "qoffset_z", "srow_x", "srow_y", "srow_z"),
)
_NAMES_COMMENT = f"{NAMES_KEY}=".encode()
# `xyzt_units` is taken apart here, as nibabel raises on the undefined codes that some programs write.
_SPACE_BITS, _TIME_BITS = 0x07, 0x38
_MILLIMETRES = {1: 1000.0, 3: 0.001}
_TIME_UNITS = (8, 16, 24)


def read(path: Path) -> Stored:
    header = _header(path)
    shape, dtype = header.get_data_shape(), header.get_data_dtype()
    if len(shape) < 2 or min(shape) < 1:
        raise InputError(f"its size is {list(shape)}; give a 2D or 3D scan")
    colours, dtype = (len(dtype), dtype[0]) if dtype.names else (1, dtype)
    if dtype.kind not in "uif":
        raise InputError(f"its voxels are {dtype}, not real numbers; save it as integers or floats")
    sizes = (*shape, 1, 1)
    grid, volumes = _grid(header, sizes[:3]), int(np.prod(sizes[3:], dtype=object))
    paired = path.suffix.lower() == ".hdr"
    data = path.with_suffix(".IMG" if path.suffix.isupper() else ".img") if paired else path

    def load() -> np.ndarray:
        with _opened(data) as stream:
            stream.seek(max(header.get_data_offset(), 0 if paired else header.single_vox_offset))
            block = read_block(stream, (colours, *grid.shape, volumes), dtype)
        voxels = np.moveaxis(block, -1, 0).reshape(-1, *grid.shape)
        slope, intercept = np.nan_to_num([header["scl_slope"], header["scl_inter"]], posinf=0, neginf=0)
        return rescaled(voxels, float(slope), float(intercept)) if slope and colours == 1 else voxels

    # Many programs write a step of 0 or 1 second whatever the fourth axis is.
    timed = int(header["xyzt_units"]) & _TIME_BITS in _TIME_UNITS and header["pixdim"][4] not in (0, 1)
    meaning: Meaning = (
        "colour" if colours > 1 else "channels" if sizes[3] == 1 else "time" if timed else "volumes"
    )
    names, companions = _names(header), (data,) * paired
    return Stored(grid, load, colours * volumes, meaning, names=names, companions=companions, header=header)


def write(path: Path, grid: Grid, voxels: np.ndarray, names: Mapping[int, str], header: Any) -> None:
    """Both of the original's transforms are kept, so that viewers agree whichever they prefer."""
    wide = max(grid.shape) >= 2**15 or isinstance(header, nibabel.Nifti2Header)
    new: Any = (nibabel.Nifti2Header if wide else nibabel.Nifti1Header)(endianness="<")
    new.set_data_dtype(voxels.dtype)
    if len(voxels) == 1:
        new.set_data_shape(grid.shape if header is None else header.get_data_shape()[:3])
    else:
        new.set_data_shape((*(*grid.shape, 1)[:3], 1, len(voxels)))
        new.set_intent("vector")
    if header is None:
        _set_geometry(new, grid)
    else:
        for field in _GEOMETRY:
            new[field] = header[field]
        new["pixdim"][4:] = 1
    if names:
        comment = _NAMES_COMMENT + names_as_text(names).encode()
        new.extensions.append(nibabel.nifti1.Nifti1Extension("comment", comment))
    start, block = BytesIO(), np.moveaxis(voxels, 0, -1)
    new.write_to(start)
    with path.open("wb") as file:
        if path.suffix.lower() == ".gz":
            write_gzip(file, start.getvalue(), block)
        else:
            file.write(start.getvalue())
            file.writelines(block_bytes(block))


def _opened(path: Path) -> Any:
    """Like ITK, by content: browsers and people rename these files without repacking them."""
    with path.open("rb") as file:
        compressed = path.suffix.lower() != ".img" and file.read(2) == b"\x1f\x8b"
    return igzip.open(path) if compressed else path.open("rb")


def _header(path: Path) -> Any:
    """Unchecked, as nibabel's repairs would hide that a file states no spacing."""
    with _opened(path) as stream:
        start = stream.read(1024)
        stream.seek(0)
        for kind in (nibabel.Nifti1Header, nibabel.Nifti2Header):
            if kind.may_contain_header(start):
                # Other programs' extensions are of no use here, and nibabel refuses malformed ones.
                source = stream if _NAMES_COMMENT in start else BytesIO(start[: kind.sizeof_hdr])
                return kind.from_fileobj(source, check=False)
    if nibabel.AnalyzeHeader.may_contain_header(start):
        raise InputError("it is in Analyze format, which has no orientation; convert it to NIfTI")
    raise ValueError("no NIfTI header")


def _names(header: Any) -> dict[int, str]:
    comments = (each.content for each in header.extensions if each.content.startswith(_NAMES_COMMENT))
    return names_from_text(next(comments, b"").removeprefix(_NAMES_COMMENT))


def _grid(header: Any, shape: tuple[int, ...]) -> Grid:
    """The sform if it is set and usable, else the qform, else the voxel size along LPS."""
    steps, unit = np.abs(header["pixdim"][1:4]).astype(float), int(header["xyzt_units"]) & _SPACE_BITS
    unstated = not steps[:2].any() or (set(steps) <= {0, 1} and not unit)
    steps[steps == 0] = 1
    affine = header.get_sform()
    if shape[2] == 1 and not affine[:3, 2].any():
        affine[:3, 2] = np.cross(affine[:3, 0], affine[:3, 1])
    if header["sform_code"] > 0 and np.isfinite(affine).all() and np.linalg.det(affine) != 0:
        affine = RAS_TO_LPS @ affine
    elif header["qform_code"] > 0:
        affine = RAS_TO_LPS @ _qform(header, steps)
    elif header["sform_code"] > 0:
        raise InputError("its spacing or orientation is zero or not a number; correct the header")
    elif unstated:
        return Grid.regular(shape)
    else:
        affine = np.diag([*steps, 1])
    affine[:3] *= _MILLIMETRES.get(unit, 1.0)
    return Grid(shape, affine)


def _qform(header: Any, steps: np.ndarray) -> np.ndarray:
    """nifti1.h allows a handedness of 0 and a quaternion rounded beyond length one; nibabel does not."""
    mended, length = header.copy(), np.linalg.norm([header[part] for part in _QUATERNION])
    mended["pixdim"][:4] = [-1 if header["pixdim"][0] < 0 else 1, *steps]
    for part in _QUATERNION:
        mended[part] /= max(length, 1)
    return mended.get_qform()


def _set_geometry(header: Any, grid: Grid) -> None:
    """The sform is exact. The qform cannot hold a gantry tilt; it keeps the first slice in place."""
    affine = np.eye(4)
    affine[: grid.ndim, [*range(grid.ndim), 3]] = grid.affine[:-1]
    if not grid.calibrated and np.array_equal(affine, np.eye(4)):
        return
    affine = RAS_TO_LPS @ affine
    header.set_sform(affine, "scanner")
    rotation, triangle = np.linalg.qr(affine[:3, :3])
    affine[:3, :3] = rotation * np.sign(np.diag(triangle)) * np.linalg.norm(affine[:3, :3], axis=0)
    header.set_qform(affine, "scanner")
    header.set_xyzt_units("mm")
