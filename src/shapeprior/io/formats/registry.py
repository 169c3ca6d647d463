"""Which module reads and writes which extension. A new format is one module and one line here."""

import importlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from shapeprior.io.formats.stored import Codec


@dataclass(frozen=True)
class Format:
    """`suffixes` can be read and written. `read_only` ones are only read; results get the first suffix."""

    name: str
    module: str
    suffixes: tuple[str, ...]
    read_only: tuple[str, ...] = ()
    picture: bool = False

    @property
    def codec(self) -> Codec:
        """The module, imported on first use."""
        return cast(Codec, importlib.import_module(f"shapeprior.io.formats.{self.module}"))


FORMATS = (
    Format("NIfTI", "nifti", (".nii.gz", ".nii"), (".hdr",)),
    Format("NRRD", "nrrd", (".nrrd", ".seg.nrrd"), (".nhdr",)),
    Format("MetaImage", "metaimage", (".mha",), (".mhd",)),
    Format("TIFF", "tiff", (".tif", ".tiff"), picture=True),
    Format("PNG, JPEG or BMP", "pictures", (".png", ".bmp"), (".jpg", ".jpeg"), picture=True),
)

_BY_SUFFIX = {suffix: entry for entry in FORMATS for suffix in entry.suffixes + entry.read_only}
_DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
_SUFFIX = re.compile("|".join(rf"{re.escape(suffix)}\Z" for suffix in (*_BY_SUFFIX, *_DICOM_SUFFIXES)))


def suffix_of(path: Path) -> str:
    """A scan file's extension in lower case, or nothing."""
    found = _SUFFIX.search(path.name.lower(), 1)
    return found[0] if found else ""


def format_of(path: Path) -> Format | None:
    """None for DICOM, which is known by its content, and for anything else."""
    return _BY_SUFFIX.get(suffix_of(path))


def case_name(path: Path) -> str:
    """A file's name without its format's extension."""
    return path.name[: len(path.name) - len(suffix_of(path))]
