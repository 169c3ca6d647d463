"""One scan on disk, known by name before it is read."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shapeprior.errors import InputError, naming
from shapeprior.geometry.image import Image
from shapeprior.io.channels import Spacing, intensities, with_spacing
from shapeprior.io.formats.planes import flattened
from shapeprior.io.formats.registry import format_of, suffix_of
from shapeprior.io.formats.stored import Stored
from shapeprior.io.opening import open_file
from shapeprior.io.regridding import extent, reordered


@dataclass(frozen=True)
class ScanSource:
    """`paths` are one file, one file per channel, or the files of a DICOM series.

    `channels` is how many are expected, if that is known. A scan that was found but cannot be used has a
    `problem`, which `read` raises, so that it fails alone.
    """

    name: str
    paths: tuple[Path, ...]
    is_dicom: bool = False
    channels: int | None = None
    problem: str | None = None

    @property
    def location(self) -> Path:
        """The file, or a series' folder."""
        return self.paths[0].parent if self.is_dicom and len(self.paths) > 1 else self.paths[0]

    @property
    def is_picture(self) -> bool:
        entry = format_of(self.paths[0])
        return entry is not None and entry.picture

    @property
    def label_suffix(self) -> str:
        """The extension of this scan's label file: its own, or the nearest that holds labels in one file."""
        entry, suffix = format_of(self.paths[0]), suffix_of(self.paths[0])
        if entry is None or self.is_dicom:
            return ".nii.gz"
        return suffix if suffix in entry.suffixes else entry.suffixes[0]

    @property
    def map_suffix(self) -> str:
        """The extension of a file of fractions on this scan's grid, such as probabilities."""
        return ".tif" if self.label_suffix in (".png", ".bmp") else self.label_suffix

    @property
    def files(self) -> tuple[Path, ...]:
        """Every file that is read, including voxels kept apart from their header."""
        entry = format_of(self.paths[0])
        if entry is not None and not entry.picture and suffix_of(self.paths[0]) in entry.read_only:
            with suppress(InputError):
                return (*self.paths, *(other for path in self.paths for other in open_file(path).companions))
        return self.paths

    def open(self) -> Stored:
        """The header of the series, or of the first channel's file."""
        if self.problem is not None:
            raise InputError(self.problem)
        if not self.is_dicom:
            return open_file(self.paths[0])
        from shapeprior.io.dicom.series import open_series

        with naming(self.location):
            return open_series(self.paths)

    def resampled_from(self) -> np.ndarray | None:
        """Where an uneven DICOM series' own slices lie along its grid's last axis. None for other scans."""
        stacking = self.open().header if self.is_dicom else None
        return None if stacking is None or stacking.even else stacking.levels

    def read(self, spacing: Spacing = None) -> Image:
        """`spacing`, in millimetres with x first, is for files that state none."""
        if self.is_dicom or len(self.paths) == 1 or self.problem is not None:
            image = _image(self.open(), self.location, self.channels)
        else:
            parts = [_image(open_file(path), path, 1) for path in self.paths]
            image = joined_channels(parts, self.paths)
        with naming(self.location):
            return Image(with_spacing(image.grid, spacing), image.voxels)


def stored_image(stored: Stored, channels: int | None) -> Image:
    grid = flattened(stored.grid)
    return Image(grid, intensities(stored, channels).reshape(-1, *grid.shape))


def _image(stored: Stored, path: Path, channels: int | None) -> Image:
    with naming(path):
        return stored_image(stored, channels)


def joined_channels(parts: Sequence[Image], names: Sequence[object]) -> Image:
    """Registered contrasts as one scan, on the first one's grid."""
    grid, channels = parts[0].grid, []
    for part, name in zip(parts, names, strict=True):
        voxels = reordered(part.voxels, part.grid, grid)
        if voxels is None:
            raise InputError(
                f"{name} is on another grid than {names[0]}, covering {extent(part.grid.corners())} in "
                f"{part.grid} against {extent(grid.corners())} in {grid}; "
                "register the contrasts onto one grid"
            )
        channels.append(voxels)
    return Image(grid, np.concatenate(channels))
