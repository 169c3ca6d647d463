"""A coarse classifier that needs no frame, for finding the object anywhere in a scan."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapeprior.compiled import kernel
from shapeprior.evidence.augmentation import GROUP, Variation
from shapeprior.evidence.descent import train_network
from shapeprior.evidence.evidence import Example
from shapeprior.evidence.network import Network, softmax
from shapeprior.evidence.pyramid import Pyramid
from shapeprior.evidence.scan import Scan
from shapeprior.evidence.stencil import Stencil
from shapeprior.geometry.frame import Frame
from shapeprior.geometry.image import Image
from shapeprior.storable import storable

HIDDEN = (96, 48)
ROUNDS = 45
ROUND_SAMPLES = 16_384
CASES_PER_ROUND = 8
VOXELS_PER_RADIUS = 5
LEVELS = 4
VARIATION = Variation(
    turn=0.2, scale=0.12, stretch=0.06, gain=0.3, offset=0.1, curve=0.15, ramp=0.1, noise=0.03
)
POOL = 30_000
AIR = 0.05
NEG = 15000
ROOT = 0.5
MIRROR = 0.0
NB = (1,)


@storable("locator")
@dataclass(frozen=True, eq=False)
class Locator:
    frame: Frame
    voxel: float
    stencil: Stencil
    network: Network

    @classmethod
    def learn(
        cls, examples: Sequence[Example], frame: Frame, label_count: int, rng: np.random.Generator
    ) -> Locator:
        voxel = max(frame.voxel, frame.radius / VOXELS_PER_RADIUS)
        stencil = Stencil.of(frame, voxel, LEVELS, 0, NB)
        blank = cls(frame, voxel, stencil, Network(()))
        lessons = [
            _Lesson.of(example, blank._pyramid(example.scene.scan), frame, rng) for example in examples
        ]
        variation = replace(VARIATION, turn=frame.turn_range / 2.5, scale=frame.scale_range / 2)
        channels = examples[0].scene.image.channels
        width = channels * (len(stencil) + 2)

        def draw(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
            rows = np.empty((CASES_PER_ROUND, ROUND_SAMPLES // CASES_PER_ROUND, width), np.float32)
            classes = np.empty(rows.shape[:2], np.intp)
            groups = rows.shape[1] // GROUP
            for part, case in enumerate(np.resize(rng.permutation(len(lessons)), CASES_PER_ROUND)):
                lesson = lessons[case]
                chosen = rng.integers(len(lesson.classes), size=rows.shape[1])
                maps = lesson.upright @ variation.maps(frame, groups, rng)
                maps[rng.random(groups) < MIRROR, :, 0] *= -1
                stencil.read(
                    lesson.pyramid,
                    lesson.voxels[chosen],
                    stencil.offsets @ maps.mT,
                    rows[part],
                    rng.random(groups) < 0.7,
                )
                classes[part] = lesson.classes[chosen]
            flat = rows.reshape(-1, width)
            variation.vary_contrast(flat, stencil, channels, rng)
            _standardise(flat, channels, len(stencil))
            return flat, classes.ravel()

        return replace(blank, network=train_network(draw, (width, *HIDDEN, 1 + label_count), ROUNDS, rng))

    def survey(self, scan: Scan) -> Image:
        pyramid = self._pyramid(scan)
        grid, channels = pyramid.grid, pyramid.channels
        offsets = (self.stencil.offsets @ self.frame.upright(scan.grid).T)[np.newaxis]
        voxels = np.indices(grid.shape, np.int32).reshape(grid.ndim, -1).T
        parts = []
        for start in range(0, len(voxels), 2048):
            some = voxels[start : start + 2048]
            rows = np.empty((len(some), channels * (len(self.stencil) + 2)), np.float32)
            self.stencil.read(pyramid, some, offsets, rows, np.ones(1, bool))
            _standardise(rows, channels, len(self.stencil))
            parts.append(softmax(self.network.logits(rows))[:, 1:])
        return Image(grid, np.concatenate(parts).T.reshape(-1, *grid.shape))

    def _pyramid(self, scan: Scan) -> Pyramid:
        coarse = scan.part(self.frame.reduction(scan.grid, self.voxel))
        coarse = Image(coarse.grid, (coarse.voxels + 0.02) ** ROOT - 0.02**ROOT)
        return Pyramid.of(coarse, self.stencil.depth, self.voxel, self.frame.slice_axis(scan.grid))


@dataclass(frozen=True, eq=False)
class _Lesson:
    """One case's samples: a fifth inside the object, more around it, and the rest anywhere."""

    pyramid: Pyramid
    upright: np.ndarray
    voxels: np.ndarray
    classes: np.ndarray

    @classmethod
    def of(cls, example: Example, pyramid: Pyramid, frame: Frame, rng: np.random.Generator) -> _Lesson:
        labels, coarse = example.labels, pyramid.grid
        inside = np.argwhere(labels.voxels)
        centres = labels.grid.to_world(inside[rng.integers(len(inside), size=POOL // 2)])
        centres += rng.normal(0, 0.7 * frame.radius, centres.shape) * rng.random((len(centres), 1))
        # Air is easily learned, so most background comes from where there is something to see.
        interest = np.cumsum(np.minimum(pyramid.planes[0, :-1], 0.3) + AIR, dtype=float)
        anywhere = np.searchsorted(interest, (np.arange(NEG) + 0.5) * interest[-1] / NEG)
        anywhere = np.column_stack(np.unravel_index(anywhere, coarse.shape))
        places = np.concatenate([coarse.to_index(centres), anywhere])
        places = places[((places > -0.5) & (places < np.array(coarse.shape) - 0.5)).all(1)]
        fine = labels.grid.to_index(coarse.to_world(places)).round().astype(int)
        clipped = fine.clip(0, np.array(labels.grid.shape) - 1)
        classes = np.where((fine == clipped).all(1), labels.voxels[tuple(clipped.T)], 0)
        known = slice(None) if labels.known is None else labels.known[tuple(clipped.T)]
        upright = frame.upright(example.scene.scan.grid)
        return cls(pyramid, upright, places[known].round().astype(np.int32), classes[known])


@kernel
def _standardise(rows: np.ndarray, channels: int, points: int) -> None:
    """Give each row unit contrast, so that shading does not matter, and keep what was taken out."""
    for n in range(len(rows)):
        for channel in range(channels):
            first = np.uint64(channel * points)
            total = squares = np.float32(0)
            for point in range(np.uint64(points)):
                total += rows[n, first + point]
                squares += rows[n, first + point] ** 2
            mean = total / np.float32(points)
            spread = np.sqrt(max(squares / np.float32(points) - mean * mean, np.float32(0))) + np.float32(
                0.03
            )
            for point in range(np.uint64(points)):
                rows[n, first + point] = (rows[n, first + point] - mean) / spread
            rows[n, channels * points + channel] = 2 * mean - 1
            rows[n, channels * (points + 1) + channel] = 4 * spread - 1
