"""Decoding pixels with pydicom. This is also its plugin for imagecodecs, which reads every kind of JPEG."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.pixels import apply_color_lut, get_decoder

from shapeprior.errors import InputError
from shapeprior.io.damage import reading
from shapeprior.io.dicom.headers import KIND, Header

_PLUGIN = "shapeprior"
_CODECS = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg8_decode"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k_decode"),
}


def decode_frames(header: Header, receive: Callable[[int, np.ndarray], object]) -> None:
    """Hand over each frame's number and stored values, as (rows, columns) or as (rows, columns, RGB)."""
    with reading(header.path, KIND), header.path.open("rb") as file:
        try:
            decoder = get_decoder(header.syntax)
        except NotImplementedError:
            raise InputError(
                f"its encoding, {header.syntax.name}, is not supported; export it uncompressed"
            ) from None
        options: dict[str, Any] = header.pixels | {
            "decoding_plugin": _PLUGIN if header.syntax in _CODECS else ""
        }
        palette = options.get("photometric_interpretation") == "PALETTE COLOR"
        source: Any = file
        if palette or header.syntax.is_deflated:
            dataset = pydicom.dcmread(file, force=True)
            source = dataset[options["pixel_keyword"]].value
        file.seek(header.offset)
        frames = decoder.iter_array(source, **options)
        for number in range(len(header.frames)):
            frame, _ = next(frames, (None, None))
            if frame is None:
                raise EOFError(f"it has {number} of its {len(header.frames)} frames")
            receive(number, apply_color_lut(frame, dataset) if palette else frame)


def is_available(syntax: str) -> bool:
    return syntax in _CODECS


def decode_frame(encoded: bytes, runner: Any) -> bytes:
    import imagecodecs

    if b"\xff\xd9" not in encoded.rstrip(b"\0")[-16:]:
        raise EOFError("a compressed frame has no end")
    codec, options = _CODECS[runner.transfer_syntax], {}
    if runner.samples_per_pixel > 1:
        runner.set_option("planar_configuration", 0)
        if codec == "jpeg8_decode":
            # Colours stay as stored; pydicom converts them by the header.
            options = {"colorspace": "RGB", "outcolorspace": "RGB"}
    frame = getattr(imagecodecs, codec)(encoded, **options)
    return frame.astype(f"<{frame.dtype.kind}{-(-runner.bits_allocated // 8)}", copy=False).tobytes()


for _syntax in _CODECS:
    with suppress(NotImplementedError):
        get_decoder(_syntax).add_plugin(_PLUGIN, (__name__, "decode_frame"))
