"""CT scans of synthetic pork middles whose measures are known."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from shapeprior.errors import InputError
from shapeprior.geometry.grid import Grid
from shapeprior.geometry.image import Image, LabelMap
from shapeprior.phantoms.middle_anatomy import MUSCLES, RIB_PITCH, Pig, Section

AIR, FAT, MEAT, BOARD, MARROW, RAIL, CORTEX = -1000.0, -65.0, 62.0, -85.0, 220.0, 300.0, 700.0
_BELOW_SKIN = 40.0  # millimetres of room for the board and rails


@dataclass(frozen=True, eq=False)
class MiddlePhantom:
    """A scan in Hounsfield units, and its five muscles."""

    image: Image
    muscles: LabelMap
    sections: tuple[Section, ...]

    @cached_property
    def slices(self) -> list[dict[str, float]]:
        """The true measures of the 180 mm back in each slice."""
        return [section.measures() for section in self.sections]

    @property
    def truth(self) -> dict[str, float]:
        """The true measures as means over slices, under the names that grading uses."""
        return {name: float(np.mean([row[name] for row in self.slices])) for name in self.slices[0]}

    def __repr__(self) -> str:
        return f"MiddlePhantom({self.image.grid})"


def make_middle(
    seed: int = 0,
    *,
    slices: int = 48,
    spacing: Sequence[float] = (0.9, 0.9, 5.0),
    matrix: Sequence[int] | None = None,
    size: float | None = None,
    fat: float | None = None,
    sag: float | None = None,
    noise: float | None = None,
    drift: float | None = None,
    board: bool = True,
) -> MiddlePhantom:
    """Make a middle that lies skin down. What is not given is drawn from the seed.

    `matrix` is a slice's size in voxels, by default enough to hold the middle. `size` scales the pig
    (about 1), `fat` is the fat's thickness in mm, and `sag` runs from 0 (none) to 1 (the belly lies flat).
    `noise` is a standard deviation and `drift` the change from first to last slice, both in HU.
    """
    random = np.random.default_rng(seed)
    drawn = random.uniform([0.9, 11, 0.4, 7, -20], [1.1, 23, 1, 15, -5])
    size, fat, sag, noise, drift = (
        float(default if given is None else given)
        for given, default in zip((size, fat, sag, noise, drift), drawn, strict=True)
    )
    limits = {"size": (size, 0.7, 1.25), "fat": (fat, 8, 40), "sag": (sag, 0, 1), "noise": (noise, 0, 200)}
    for name, (value, low, high) in limits.items():
        if not low <= value <= high:
            raise InputError(f"a phantom's {name} is {value:g}; give a value from {low} to {high}")
    if slices < 1 or len(spacing) != 3 or min(spacing) <= 0:
        raise InputError("a phantom needs at least one slice and three spacings above zero")
    pig = Pig(size, fat, sag, random.uniform(2.2, 2.8), random.uniform(-1, 1, 10))
    phase = random.uniform(0, RIB_PITCH)
    places = np.linspace(0, 1, slices)
    sections = tuple(Section(pig, place, phase + k * spacing[2]) for k, place in enumerate(places))

    extent = np.array([370 * size + 50, 125 * size + fat + 25 + _BELOW_SKIN])
    shape = tuple(np.ceil(extent / spacing[:2]).astype(int) if matrix is None else matrix)
    spare = (np.multiply(shape, spacing[:2]) - extent) / 2 + random.uniform(0, spacing[:2])
    x = np.arange(shape[0]) * spacing[0] - spare[0] - 125 * size - 18
    y = extent[1] - _BELOW_SKIN + spare[1] - np.arange(shape[1]) * spacing[1]
    points = (x + 1j * y[:, None]).astype(np.complex64)
    pixel = float(np.sqrt(spacing[0] * spacing[1]))
    empty = np.full(points.shape, AIR, np.float32)
    if board:
        empty += _support(x - x.mean(), y, extent[0] / 2 - 8, pixel)

    voxels = np.empty((slices, *points.shape), np.int16)
    muscles = np.zeros(voxels.shape, np.uint8)
    for k, section in enumerate(sections):
        shading = drift * (section.place - 0.5) + 3 * np.sin(2 * np.pi * section.z / RIB_PITCH)
        clean = empty + _paint(section, points, pixel, spacing[2], shading, muscles[k])
        grain = random.standard_normal(points.shape, np.float32)
        voxels[k] = np.rint(ndimage.gaussian_filter(clean, 0.5) + noise * grain)
    grid = Grid.regular((*shape, slices), spacing)
    return MiddlePhantom(Image(grid, voxels.T), LabelMap(grid, muscles.T, MUSCLES), sections)


def _cover(distance: np.ndarray, pixel: float) -> np.ndarray:
    return np.clip(0.5 - distance / pixel, 0, 1)


def _support(x: np.ndarray, y: np.ndarray, half_width: float, pixel: float) -> np.ndarray:
    """What a board under the skin and two rails add to the air."""
    board = np.outer(_cover(np.abs(y + 5.5) - 5.5, pixel), _cover(np.abs(x) - half_width, pixel))
    rails = np.outer(_cover(np.abs(y + 26) - 6, pixel), _cover(np.abs(np.abs(x) - 130) - 11, pixel))
    return board * (BOARD - AIR) + rails * (RAIL - AIR)


def _paint(
    section: Section, points: np.ndarray, pixel: float, thickness: float, shading: float, labels: np.ndarray
) -> np.ndarray:
    """What one section adds to the air. Its muscles are written into `labels`."""
    along, depth = section.from_plane(points)
    near = (along > -3) & (along < section.width + 3) & (depth > -3)
    near &= depth < section.rib_depth(along) + np.where(along < 45, 50, 16)
    along, depth = along[near], depth[near]
    muscles = np.array(section.muscles(along, depth))
    nearest = muscles.min(axis=0)
    labels[near] = np.where(nearest < 0, muscles.argmin(axis=0) + 1, 0)
    lean = np.minimum.reduce([nearest, depth - section.pig.rind, section.intercostal(along, depth)])
    values = FAT + shading + (MEAT - FAT) * _cover(lean, pixel)
    values += (MARROW - values) * _cover(section.vertebra(along, depth), pixel)
    values += (CORTEX - values) * _cover(section.spinous_process(along, depth), pixel)
    wall = np.abs(depth - section.rib_depth(along) - 5) < 8
    ribs = np.array([section.rib(along[wall], depth[wall], thickness * part / 3) for part in (-1, 0, 1)])
    bone = (CORTEX - values[wall]) * _cover(ribs, pixel) + (MARROW - CORTEX) * _cover(ribs + 2.5, pixel)
    values[wall] += bone.mean(axis=0)
    added = np.zeros(points.shape, np.float32)
    added[near] = (values - AIR) * _cover(section.body(along, depth), pixel)
    return added
