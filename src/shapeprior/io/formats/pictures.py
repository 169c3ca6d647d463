"""PNG, JPEG and BMP, through Pillow.

Their resolution describes a printer or a screen, so they have no spacing. A picture is turned as its
EXIF orientation says, which is how viewers show it.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, PngImagePlugin

from shapeprior.errors import InputError
from shapeprior.geometry.grid import Grid
from shapeprior.io.formats.stored import NAMES_KEY, Stored, names_as_text, names_from_text

_FORMATS = ("PNG", "JPEG", "BMP")


def read(path: Path) -> Stored:
    with _opened(path) as picture:
        # Pillow's own getexif decodes a whole PNG in search of the tag.
        turned = Image.Image.getexif(picture).get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
        grid = Grid.regular(picture.size[::-1] if turned else picture.size)
        channels = 3 if picture.mode == "CMYK" else len(picture.getbands())
        # Pillow keeps only the high byte of a 16-bit PNG with several channels.
        deep_colour = channels > 1 and picture.format == "PNG" and ";16" in str(picture.tile[0].args)
        palette = _palette(picture) if picture.mode == "P" else None
        names = names_from_text(picture.info.get(NAMES_KEY))

    def load() -> np.ndarray:
        if deep_colour:
            from imagecodecs import png_decode

            return png_decode(path.read_bytes()).T
        with _opened(path) as picture:
            if "exif" in picture.info:
                ImageOps.exif_transpose(picture, in_place=True)
            plain = {"CMYK": "RGB", "1": "L"}.get(picture.mode)
            bands = (picture.convert(plain) if plain else picture).split()
        return np.stack([np.asarray(band) for band in bands]).swapaxes(1, 2)

    return Stored(grid, load, channels, "colour", palette, names=names)


def write(path: Path, grid: Grid, voxels: np.ndarray, names: Mapping[int, str], header: Any) -> None:
    deep = voxels.dtype == np.uint16 and len(voxels) == 1 and path.suffix.lower() == ".png"
    if grid.ndim != 2 or not (deep or (voxels.dtype == np.uint8 and len(voxels) in (1, 3))):
        raise InputError(
            f"this format cannot hold {len(voxels)} × {voxels.dtype} on {grid}; use .tif or .nii.gz"
        )
    pixels = np.ascontiguousarray(voxels[0].T if len(voxels) == 1 else voxels.T)
    text = PngImagePlugin.PngInfo()
    if names:
        text.add_text(NAMES_KEY, names_as_text(names))
    Image.fromarray(pixels).save(path, compress_level=1, pnginfo=text)


def _opened(path: Path) -> ImageFile.ImageFile:
    try:
        return Image.open(path, formats=_FORMATS)
    except Image.DecompressionBombError:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0)
        raise InputError(
            f"it is beyond the limit of {limit:,} pixels for a picture; crop or downsample it"
        ) from None


def _palette(picture: Image.Image) -> np.ndarray:
    picture.apply_transparency()
    colours = np.reshape(picture.getpalette("RGBA") or [], (-1, 4))
    return np.pad(colours, ((0, 256 - len(colours)), (0, 0))).astype(np.uint8)
