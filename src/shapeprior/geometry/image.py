"""Intensities and labels on a grid."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from shapeprior.errors import InputError
from shapeprior.geometry.grid import Grid


def nonzero_values(voxels: np.ndarray) -> np.ndarray:
    """The distinct ones, ascending. Masks are long runs, so only each run's start is sorted."""
    flat = voxels.ravel(order="K")
    run_starts = np.append(flat[0], flat[1:][flat[1:] != flat[:-1]])
    return np.unique(run_starts[run_starts != 0])


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


@dataclass(frozen=True, eq=False)
class Image:
    """A scan. `voxels` is (channels, *grid.shape); one channel may be given without that axis.

    Voxels keep the real number type and the memory order they came with, so that a large scan is
    never copied. NaN marks a voxel without a value.
    """

    grid: Grid
    voxels: np.ndarray

    def __post_init__(self) -> None:
        voxels = np.asarray(self.voxels)
        if voxels.shape == self.grid.shape:
            voxels = voxels[np.newaxis]
        if voxels.shape[1:] != self.grid.shape:
            raise InputError(f"voxels of shape {voxels.shape} do not fit {self.grid}; put channels first")
        if voxels.dtype.kind not in "buif":
            raise InputError(f"its voxels are {voxels.dtype}; save real numbers, such as the magnitude")
        object.__setattr__(self, "voxels", _read_only(voxels))

    @property
    def channels(self) -> int:
        return len(self.voxels)

    def __repr__(self) -> str:
        return f"Image({self.grid}, {self.channels} × {self.voxels.dtype})"


@dataclass(frozen=True, eq=False)
class LabelMap:
    """Whole numbers of shape `grid.shape`: 0 for background, and the user's own value for each label.

    Where only some slices were outlined, `known` is false on the others; it broadcasts to the grid.
    """

    grid: Grid
    voxels: np.ndarray
    names: Mapping[int, str] = field(default_factory=dict)
    known: np.ndarray | None = None

    def __post_init__(self) -> None:
        voxels = np.asarray(self.voxels)
        if voxels.dtype == bool:
            voxels = voxels.astype(np.uint8)
        if voxels.shape != self.grid.shape:
            raise InputError(f"labels of shape {voxels.shape} do not fit {self.grid}")
        if voxels.dtype.kind not in "ui":
            raise InputError(f"labels are {voxels.dtype}; convert them to whole numbers")
        object.__setattr__(self, "voxels", _read_only(voxels))

    @cached_property
    def values(self) -> tuple[int, ...]:
        """The labels that occur, ascending, without background."""
        return tuple(nonzero_values(self.voxels).tolist())

    def __repr__(self) -> str:
        return f"LabelMap({self.grid}, labels {list(self.values)})"
