"""Blocks of voxels, first axis fastest, moved between files and arrays without copies."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from isal import igzip

_CHUNK = 1 << 22


def read_block(stream: Any, shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
    """Fill a new array from a binary stream, in the machine's byte order."""
    voxels = np.empty(math.prod(shape), dtype)
    target, filled = memoryview(voxels.view(np.uint8).data), 0
    while filled < len(target):
        count = stream.readinto(target[filled : filled + _CHUNK])
        if not count:
            raise EOFError(f"it ends after {filled:,} of {len(target):,} bytes of voxels")
        filled += count
    stream.read(1)  # a compressed stream verifies its checksum on reaching its end
    if not dtype.isnative:
        voxels = voxels.byteswap(inplace=True).view(dtype.newbyteorder())
    return voxels.reshape(shape, order="F")


def block_bytes(voxels: np.ndarray) -> Iterator[bytes]:
    """An array's little-endian bytes, a few megabytes at a time."""
    if voxels.shape[-1] == 1 and voxels.ndim > 1:
        yield from block_bytes(voxels[..., 0])
        return
    step = max(1, _CHUNK * voxels.shape[-1] // voxels.nbytes)
    for start in range(0, voxels.shape[-1], step):
        part = voxels[..., start : start + step]
        yield part.astype(part.dtype.newbyteorder("<"), copy=False).tobytes(order="F")


def write_gzip(file: Any, *parts: bytes | np.ndarray) -> None:
    """Write bytes and blocks as one gzip stream that depends on nothing but them."""
    with igzip.IGzipFile("", "wb", 1, file, mtime=0) as stream:
        for part in parts:
            stream.writelines([part] if isinstance(part, bytes) else block_bytes(part))


def rescaled(voxels: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    """slope · voxels + intercept: in place as 16-bit integers where that is exact, as for most CT."""
    if slope == 1 and intercept == 0:
        return voxels
    if voxels.dtype.kind in "iu" and voxels.itemsize == 2 and slope == 1 and float(intercept).is_integer():
        reach = (intercept, int(voxels.min()) + intercept, int(voxels.max()) + intercept)
        if max(map(abs, reach)) < 2**15:
            voxels = voxels.view(np.int16)
            voxels += np.int16(intercept)
            return voxels
    voxels = voxels.astype(np.float64 if voxels.dtype == np.float64 else np.float32, copy=False)
    voxels *= slope
    voxels += intercept
    return voxels
