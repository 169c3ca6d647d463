"""The anatomy of a synthetic pork middle, in millimetres along the skin and below it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

MUSCLES = {1: "loin", 2: "iliocostalis", 3: "latissimus", 4: "spinalis", 5: "trapezius"}
RIB_RADIUS = 4.5
RIB_PITCH = 30.0
_SEAM = 1.8  # the fat between two muscles


def _oval(
    along: np.ndarray, across: np.ndarray, length: float, width: float | np.ndarray, power: float = 2.0
) -> np.ndarray:
    """Signed distance, right to first order, to a superellipse with these half axes."""
    if length == 0:
        return np.full_like(along, np.inf)
    u, v = np.abs(along) / length + 1e-6, np.abs(across) / width + 1e-6
    radius = (u**power + v**power) ** (1 / power)
    slope = np.hypot((u / radius) ** (power - 1) / length, (v / radius) ** (power - 1) / width)
    return (radius - 1) / slope


@dataclass(frozen=True)
class Pig:
    """What differs between pigs. `traits` are ten numbers in [-1, 1] that shape the muscles."""

    size: float
    fat: float
    sag: float
    rind: float
    traits: np.ndarray


class Section:
    """One cross-section: `place` runs from 0 at the neck end to 1, and `z` is in millimetres.

    Positions are (`along` the skin from the split line, `depth` below it). Shapes are signed distances.
    """

    def __init__(self, pig: Pig, place: float, z: float) -> None:
        self.pig, self.place, self.z = pig, place, z
        size, traits = pig.size, pig.traits
        self.fat = pig.fat * (1.1 - 0.2 * place)
        self.loin_end = size * (120 + 6 * traits[0] + (4 + 3 * traits[1]) * place)
        self.loin_depth = size * (55 + 5 * traits[2] + 5 * np.sin(np.pi * place * (0.7 + 0.2 * traits[3])))
        self.width = 370 * size
        self.rib_start, self.rib_end = 30 * size, size * (300 - 40 * place)
        # The skin is two arcs. Gravity flattens the second, except at the neck end.
        self.joint = 125 * size
        sagging = pig.sag * np.clip(2.2 * place - 0.1, 0, 1)
        self.curvatures = (1 / (235 * size), (1 - 0.98 * sagging) / (290 * size))

    def curvature(self, along: np.ndarray) -> np.ndarray:
        return np.where(along < self.joint, *self.curvatures)

    def to_plane(self, along: np.ndarray, depth: np.ndarray | float) -> np.ndarray:
        """Positions as x + iy, with the skin's lowest point at 0 and the meat above it."""
        radius = 1 / self.curvature(along)
        return 1j * (radius - (radius - depth) * np.exp(1j * (along - self.joint) / radius))

    def from_plane(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        radius = 1 / np.where(points.real < 0, *self.curvatures)
        spoke = radius + 1j * points
        return self.joint + radius * np.angle(spoke), radius - np.abs(spoke)

    def rib_depth(self, along: np.ndarray) -> np.ndarray:
        """The depth of the ribs' outer surface."""
        start = self.rib_start + 8
        fall = np.clip((along - start) / (self.loin_end + 22 - start), 0, 1)
        flank = 25 * self.pig.size
        return self.fat + flank + (self.loin_depth + 3 - flank) * (1 + np.cos(np.pi * fall)) / 2

    def muscles(self, along: np.ndarray, depth: np.ndarray) -> list[np.ndarray]:
        """The five muscles in the order of `MUSCLES`. The last two end along the way."""
        size, traits, place, fat = self.pig.size, self.pig.traits, self.place, self.fat
        floor = self.rib_depth(along) - 2.5
        start = 7 * size
        loin = _oval(
            along - (start + self.loin_end) / 2,
            depth - (fat + floor) / 2,
            (self.loin_end - start) / 2,
            (floor - fat) / 2,
            2.5 + 0.3 * traits[4],
        )
        half = size * (17 + 3 * traits[5] - 3 * place)
        iliocostalis = _oval(along - (self.loin_end + 4 + half), depth - (floor - 6 * size), half, 6.5 * size)
        first = self.loin_end + size * (14 + 5 * traits[6] + 16 * place)
        half = size * (70 + 8 * traits[7])
        latissimus = _oval(along - (first + half), depth - (fat + 2), half, size * (5.5 - 1.5 * place), 3.0)
        left = np.sqrt(max(1 - place / (0.95 + 0.1 * traits[8]), 0)) * size
        spinalis = _oval(along - 17 * size, depth - (fat + 9), 11 * left, 7.5 * left)
        left = np.sqrt(max(1 - place / (0.55 + 0.1 * traits[9]), 0)) * size
        thickness = min(3.0, (fat - self.pig.rind - 3) / 2) * left
        trapezius = _oval(along - 28 * size, depth - (fat - thickness), 22 * left, thickness)
        spinalis = np.maximum(spinalis, _SEAM - trapezius)
        loin = np.maximum(loin, _SEAM - np.minimum(spinalis, trapezius))
        return [loin, iliocostalis, np.maximum(latissimus, _SEAM - iliocostalis), spinalis, trapezius]

    def rib(self, along: np.ndarray, depth: np.ndarray, shift: float = 0.0) -> np.ndarray:
        """The ribs, which cross the slices obliquely, `shift` millimetres further along the scan."""
        aside = (self.z + shift + 0.16 * along) % RIB_PITCH - RIB_PITCH / 2
        tube = _oval(aside, depth - self.rib_depth(along) - RIB_RADIUS, 7.5, RIB_RADIUS)
        return np.maximum(tube, np.maximum(self.rib_start - along, along - self.rib_end))

    def intercostal(self, along: np.ndarray, depth: np.ndarray) -> np.ndarray:
        return np.abs(depth - self.rib_depth(along) - RIB_RADIUS - 0.5) - RIB_RADIUS + 1

    def vertebra(self, along: np.ndarray, depth: np.ndarray) -> np.ndarray:
        radius = 17 * self.pig.size
        return _oval(along - 3, depth - self.rib_depth(np.zeros(1)) - radius, 1.4 * radius, radius)

    def spinous_process(self, along: np.ndarray, depth: np.ndarray) -> np.ndarray:
        return np.maximum(along - 3, np.maximum(self.fat + 6 - depth, depth - self.rib_depth(along) - 4))

    def body(self, along: np.ndarray, depth: np.ndarray) -> np.ndarray:
        inner = np.minimum(depth - self.rib_depth(along) - 2 * RIB_RADIUS - 2, self.vertebra(along, depth))
        return np.maximum.reduce([inner, -depth, -along, along - self.width])

    def measures(self, length: float = 180.0) -> dict[str, float]:
        """The true measures of the back, by quadrature over the shapes themselves."""
        step = 0.5
        along, depth = np.meshgrid(
            np.arange(step / 2, length, step), np.arange(step / 2, self.rib_depth(np.zeros(1))[0] + 1, step)
        )

        def inside(distance: np.ndarray) -> np.ndarray:
            return np.clip(0.5 - distance / step, 0, 1)

        area = step**2 * (1 - self.curvature(along) * depth)
        back = area * inside(depth - self.rib_depth(along)) * inside(-self.spinous_process(along, depth))
        muscles = self.muscles(along, depth)
        meat = back * inside(np.minimum.reduce(muscles))
        start, mark = self.to_plane(np.array([self.loin_end, length]), 0.0)
        inward = self.to_plane(np.array(self.loin_end), 1.0) - start
        way = ((self.to_plane(along, depth) - start) / inward).imag / ((mark - start) / inward).imag
        part = np.clip(np.floor(3 * way), -1, 2)
        probe = np.arange(0, 80, 0.02)
        in_meat = np.minimum.reduce(self.muscles(np.full_like(probe, 60.0), probe)) < 0
        return {
            "back_area_mm2": back.sum(),
            "tail_area_mm2": back[part >= 0].sum(),
            "meat_area_mm2": meat.sum(),
            "fat_area_mm2": (back * inside(self.pig.rind - depth) - meat).sum(),
            "fat_thickness_mm": probe[in_meat.argmax()],
            **{
                f"tail{n + 1}_meat_pct": 100 * meat[part == n].sum() / back[part == n].sum() for n in range(3)
            },
            "loin_area_mm2": (area * inside(muscles[0])).sum(),
        }
