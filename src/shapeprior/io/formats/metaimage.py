"""MetaImage (`.mha`, or `.mhd` beside its voxels), by ITK's description of MetaIO.

Read here, and tested against SimpleITK, which takes damaged compressed data for voxels.
"""

import io
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib

from shapeprior.errors import InputError
from shapeprior.geometry.grid import Grid
from shapeprior.io.formats.raw import block_bytes, read_block
from shapeprior.io.formats.stored import NAMES_KEY, Meaning, Stored, names_as_text, names_from_text

_SIGNED = {"CHAR": 1, "SHORT": 2, "LONG": 4, "INT": 4, "LONG_LONG": 8}
_TYPES = {
    **{f"MET_{name}": f"i{size}" for name, size in _SIGNED.items()},
    **{f"MET_U{name}": f"u{size}" for name, size in _SIGNED.items()},
    "MET_FLOAT": "f4",
    "MET_DOUBLE": "f8",
}
_SYNONYMS = {
    **dict.fromkeys(("Position", "Origin"), "Offset"),
    **dict.fromkeys(("Rotation", "Orientation"), "TransformMatrix"),
    "ElementByteOrderMSB": "BinaryDataByteOrderMSB",
}


def read(path: Path) -> Stored:
    header, start = _header(path)
    sizes = [int(size) for size in header["DimSize"].split()]
    components, volumes = int(header.get("ElementNumberOfChannels", 1)), math.prod(sizes[3:])
    order = ">" if _is_true(header.get("BinaryDataByteOrderMSB")) else "<"
    dtype = np.dtype(order + _TYPES[header["ElementType"].removesuffix("_ARRAY")])
    place = header["ElementDataFile"]
    if place.startswith("LIST") or "%" in place or not _is_true(header.get("BinaryData", "True")):
        raise InputError("its voxels are text, or spread over several files; save it as one .mha file")
    data = path if place.upper() == "LOCAL" else path.parent / place
    grid = _grid(header, sizes)
    shape = (components, *grid.shape, volumes)

    def load() -> np.ndarray:
        with data.open("rb") as file:
            skip = int(header.get("HeaderSize", 0))
            if skip == -1:
                file.seek(-math.prod(shape) * dtype.itemsize, io.SEEK_END)
            else:
                file.seek(skip or (start if data == path else 0))
            block = read_block(
                _Inflating(file) if _is_true(header.get("CompressedData")) else file, shape, dtype
            )
        return np.moveaxis(block, -1, 0).reshape(-1, *grid.shape)

    colour = components in (3, 4) and dtype == np.uint8 and grid.ndim == 2
    meaning: Meaning = "volumes" if volumes > 1 else "colour" if colour else "channels"
    names = names_from_text(header.get(NAMES_KEY))
    return Stored(grid, load, components * volumes, meaning, names=names, companions=(data,) * (data != path))


def write(path: Path, grid: Grid, voxels: np.ndarray, names: Mapping[int, str], header: Any) -> None:
    compressor = isal_zlib.compressobj(1)
    data = [*map(compressor.compress, block_bytes(voxels)), compressor.flush()]
    fields: dict[str, Any] = {"ObjectType": "Image", "NDims": grid.ndim, "BinaryData": True}
    fields |= {
        "BinaryDataByteOrderMSB": False,
        "CompressedData": True,
        "CompressedDataSize": sum(map(len, data)),
    }
    if grid.calibrated:
        fields |= {"TransformMatrix": grid.direction.T, "Offset": grid.origin, "ElementSpacing": grid.spacing}
    fields |= {"DimSize": grid.shape, "ElementNumberOfChannels": len(voxels)}
    fields["ElementType"] = {code: name for name, code in _TYPES.items()}[voxels.dtype.str[1:]]
    # ITK reads fields of up to 500 characters.
    if names and len(names_as_text(names)) < 500:
        fields[NAMES_KEY] = names_as_text(names)
    fields["ElementDataFile"] = "LOCAL"
    lines = (f"{key} = {' '.join(map(str, np.ravel(value)))}\n" for key, value in fields.items())
    with path.open("wb") as file:
        file.writelines(["".join(lines).encode(), *data])


class _Inflating:
    """A zlib stream for `read_block`, which never inflates more than is asked for."""

    def __init__(self, file: Any) -> None:
        self._file, self._inflater = file, isal_zlib.decompressobj()

    def read(self, size: int) -> bytes:
        while not self._inflater.eof:
            pending = self._inflater.unconsumed_tail or self._file.read(1 << 18)
            if inflated := self._inflater.decompress(pending, size):
                return inflated
            if not pending and not self._inflater.eof:
                raise EOFError("its compressed voxels end early")
        return b""

    def readinto(self, target: memoryview) -> int:
        inflated = self.read(len(target))
        target[: len(inflated)] = inflated
        return len(inflated)


def _is_true(value: str | None) -> bool:
    return (value or "")[:1] in ("T", "t", "1")


def _header(path: Path) -> tuple[dict[str, str], int]:
    """The fields, and the position after the last one, which is always ElementDataFile."""
    header = {}
    with path.open("rb") as file:
        while "ElementDataFile" not in header:
            line = file.readline(1 << 16)
            if not line or file.tell() > 1 << 22:
                raise ValueError("no MetaImage header")
            key, _, value = (part.strip() for part in line.decode("utf-8-sig", "replace").partition("="))
            header[_SYNONYMS.get(key, key)] = value
        return header, file.tell()


def _grid(header: dict[str, str], sizes: list[int]) -> Grid:
    """TransformMatrix has each axis's LPS direction as a row. Like ITK, ignore AnatomicalOrientation."""
    rank, ndim = len(sizes), min(len(sizes), 3)

    def numbers(key: str, default: np.ndarray) -> np.ndarray:
        return np.array(header[key].split(), float).reshape(default.shape) if key in header else default

    spacing = numbers("ElementSpacing", numbers("ElementSize", np.ones(rank)))
    affine = np.eye(ndim + 1)
    affine[:-1, :-1] = (numbers("TransformMatrix", np.eye(rank)).T * spacing)[:ndim, :ndim]
    affine[:-1, -1] = numbers("Offset", np.zeros(rank))[:ndim]
    return Grid(tuple(sizes[:ndim]), affine, calibrated="ElementSpacing" in header or "ElementSize" in header)
