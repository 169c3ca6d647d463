"""What every format's module provides."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from shapeprior.geometry.grid import Grid
from shapeprior.io.limits import check_size

Meaning = Literal["channels", "colour", "volumes", "time"]

MILLIMETRES = {"m": 1000.0, "meter": 1000.0, "cm": 10.0, "centimeter": 10.0, "mm": 1.0, "millimeter": 1.0}
MILLIMETRES |= dict.fromkeys(("um", "µm", "μm", "\\u00b5m", "micron", "microns", "micrometer"), 0.001)
MILLIMETRES |= {"nm": 1e-6}
NAMES_KEY = "shapeprior_label_names"
RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


class Segment(NamedTuple):
    """A named structure: the voxels of channel `layer` that equal `value`."""

    name: str
    layer: int
    value: int


@dataclass(frozen=True, eq=False)
class Stored:
    """A file whose header has been read. `load()` reads its voxels, as (channels, *grid.shape).

    `meaning` says what the channels are: "colour" for grey or RGB with an optional alpha, "volumes" for a
    fourth axis that may be contrasts or time, and "time" where the file says so. `palette` is
    (indices, RGBA). `names` describe values, while `segments` are known by name whatever their values.
    `companions` are other files that hold the voxels. `header` is whatever the format
    needs to write another file that overlays this one.
    """

    grid: Grid
    load: Callable[[], np.ndarray]
    channels: int = 1
    meaning: Meaning = "channels"
    palette: np.ndarray | None = None
    segments: tuple[Segment, ...] = ()
    names: Mapping[int, str] = field(default_factory=dict)
    companions: tuple[Path, ...] = ()
    header: Any = field(default=None, repr=False)

    def __post_init__(self) -> None:
        check_size(self.grid.shape, self.channels)


class Codec(Protocol):
    """A format's module."""

    def read(self, path: Path) -> Stored:
        """Read the header. Any exception means a damaged file."""

    def write(
        self, path: Path, grid: Grid, voxels: np.ndarray, names: Mapping[int, str], header: Any
    ) -> None:
        """Write (channels, *grid.shape) voxels. `header` is None, or from a file of this format and grid."""


def names_as_text(names: Mapping[int, str]) -> str:
    """One line of ASCII, for the comment field that most formats have. `NAMES_KEY` is its key."""
    return json.dumps({str(value): name for value, name in names.items()})


def names_from_text(text: str | bytes | None) -> dict[int, str]:
    return {int(value): str(name) for value, name in json.loads(text or "{}").items()}
