"""A coarse classifier that needs no frame, for finding the object anywhere in a scan."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shapeprior.compiled import kernel
from shapeprior.evidence.augmentation import GROUP, Variation, mixed_draw
from shapeprior.evidence.descent import Samples, train_network
from shapeprior.evidence.evidence import Example
from shapeprior.evidence.network import Network, softmax
from shapeprior.evidence.pyramid import Pyramid
from shapeprior.evidence.scan import Scan
from shapeprior.evidence.stencil import Stencil
from shapeprior.geometry.frame import Frame
from shapeprior.geometry.image import Image
from shapeprior.storable import storable

HIDDEN = (96, 48)
ROUNDS = 30
VOXELS_PER_RADIUS = 5
LEVELS = 4
VARIATION = Variation(stretch=0.08, bend=0.05, gain=0.2, offset=0.08, curve=0.15, ramp=0.1, noise=0.03)
_POOL = 10_000
_DENSE_VOXELS = 300_000
_SLAB_VOXELS = 8_000_000
_WINDOW_VOXELS = 400_000
_FURTHER_WINDOWS = 24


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
        stencil = Stencil.of(frame, voxel * 2.0 ** np.arange(LEVELS), neighbour_levels=(1,), interpolated=0)
        untrained = cls(frame, voxel, stencil, Network(()))
        further = max(1, min(4, _FURTHER_WINDOWS // len(examples)))
        lessons = [list(untrained._lessons(example, further, rng)) for example in examples]
        variation = replace(VARIATION, turn=frame.turn_range / 2.5, scale=frame.scale_range / 2)
        channels = examples[0].scene.scan.image.channels
        drawing, learning = rng.spawn(2)

        def fill(case: int, rows: np.ndarray) -> np.ndarray:
            own = lessons[case]
            lesson = own[0 if drawing.random() < 0.5 else drawing.integers(len(own))]
            chosen = drawing.integers(len(lesson.classes), size=len(rows))
            offsets = variation.offsets(stencil, frame, len(rows) // GROUP, drawing) @ lesson.upright.T
            stencil.read(lesson.pyramid, lesson.voxels[chosen], offsets, rows)
            # A featureless place is background, however bright.
            classes = lesson.classes[chosen]
            rows[:GROUP], classes[:GROUP] = drawing.uniform(0, 1.2, (GROUP, 1)), 0
            variation.vary_contrast(rows, stencil, channels, drawing)
            _standardise(rows, channels, len(stencil))
            return classes

        def draw() -> Samples:
            return mixed_draw(fill, len(lessons), channels * (len(stencil) + 2), drawing)

        return replace(untrained, network=train_network(draw, HIDDEN, 1 + label_count, ROUNDS, learning))

    def survey(self, scan: Scan) -> Image:
        """Each label's probability on a coarse grid; in a large scan, at every other of its voxels."""
        coarse, slice_axis = self._coarse(scan), self.frame.slice_axis(scan.grid)
        grid, large = coarse.grid, coarse.voxels[0].size > _DENSE_VOXELS
        steps = [2 if large and axis != slice_axis else 1 for axis in range(grid.ndim)]
        offsets = (self.stencil.offsets @ self.frame.upright(scan.grid).T)[np.newaxis]
        margin, parts = 2**LEVELS, []
        thickness = 2 * max(margin, _SLAB_VOXELS // (2 * coarse.voxels[0, 0].size))
        for first in range(0, grid.shape[0], thickness):
            low, high = max(first - margin, 0), min(first + thickness, grid.shape[0])
            box = (slice(low, high + margin), *[slice(None)] * (grid.ndim - 1))
            slab = Image(grid.cropped(box), coarse.voxels[(slice(None), *box)])
            axes = [
                np.arange(first, high, steps[0]) - low,
                *map(np.arange, [0, 0], grid.shape[1:], steps[1:]),
            ]
            voxels = np.stack(np.meshgrid(*axes, indexing="ij"), -1, dtype=np.int32).reshape(-1, grid.ndim)
            parts.append(self._classified(Pyramid.of(slab, LEVELS, self.voxel, slice_axis), voxels, offsets))
        grid = grid.cropped(tuple(slice(None, None, step) for step in steps))
        return Image(grid, np.concatenate(parts).T.reshape(-1, *grid.shape))

    def _classified(self, pyramid: Pyramid, voxels: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        chances = np.zeros((len(voxels), self.network.layers[-1].shape[1] - 1), np.float32)
        # Where even the smoothest level is black there is only air or padding.
        around = pyramid.planes[-pyramid.channels :, :-1].max(0).reshape(pyramid.grid.shape)
        lit = np.flatnonzero(around[tuple(voxels.T)] > 0.02 * around.max())
        for some in np.array_split(lit, range(1024, len(lit), 1024)):
            rows = np.empty((len(some), pyramid.channels * (len(self.stencil) + 2)), np.float32)
            self.stencil.read(pyramid, voxels[some], offsets, rows)
            _standardise(rows, pyramid.channels, len(self.stencil))
            chances[some] = softmax(self.network.logits(rows))[:, 1:]
        return chances

    def _coarse(self, scan: Scan) -> Image:
        """The square root keeps bright fat, and the shading of MR coils, from drowning the rest."""
        coarse = scan.part(self.frame.reduction(scan.grid, self.voxel))
        roots = coarse.voxels + np.float32(0.02)
        return Image(
            coarse.grid, np.subtract(np.sqrt(roots, out=roots), np.sqrt(np.float32(0.02)), out=roots)
        )

    def _lessons(self, example: Example, further: int, rng: np.random.Generator) -> Iterator[_Lesson]:
        """The object's surroundings first. A large scan adds `further` windows from anywhere."""
        scan = example.scene.scan
        coarse, slice_axis, upright = (
            self._coarse(scan),
            self.frame.slice_axis(scan.grid),
            self.frame.upright(scan.grid),
        )
        shape = np.array(coarse.grid.shape)
        size = shape.copy()
        while size.prod() > _WINDOW_VOXELS:
            size[size.argmax()] *= 0.9
        centres = [
            coarse.grid.to_index(example.pose.translation),
            *(rng.random((further, len(shape))) * shape),
        ]
        for centre in centres[: 1 if (size == shape).all() else None]:
            low = np.clip(centre - size / 2, 0, shape - size).astype(int)
            box = tuple(map(slice, low, low + size))
            window = Image(coarse.grid.cropped(box), coarse.voxels[(slice(None), *box)])
            # Scans come in canvases, too: dark, grey, or with their edges drawn out.
            padding = np.outer(np.arange(len(shape)) != slice_axis, [int(1.5 * VOXELS_PER_RADIUS)] * 2)
            grey = {"constant_values": rng.uniform(*np.percentile(window.voxels, [20, 90]))}
            for fill in [{}, {"mode": "edge"}, grey][: 3 if centre is centres[0] else 1]:
                canvas = Image(window.grid.padded(padding), np.pad(window.voxels, [(0, 0), *padding], **fill))
                pyramid = Pyramid.of(canvas, LEVELS, self.voxel, slice_axis, dark_outside=not fill)
                yield _Lesson.of(example, pyramid, upright, rng)


@dataclass(frozen=True, eq=False)
class _Lesson:
    """Voxels of one window to learn from: half in and around the object, and half from anywhere."""

    pyramid: Pyramid
    upright: np.ndarray
    voxels: np.ndarray
    classes: np.ndarray

    @classmethod
    def of(cls, example: Example, pyramid: Pyramid, upright: np.ndarray, rng: np.random.Generator) -> _Lesson:
        labels, grid = example.labels, pyramid.grid
        inside = np.unravel_index(rng.choice(np.flatnonzero(labels.voxels), _POOL), labels.grid.shape)
        near = labels.grid.to_world(np.column_stack(inside))
        near += rng.normal(0, 0.7 * example.scene.frame.radius, near.shape) * rng.random((_POOL, 1))
        # Air is easily learned, so most background comes from where there is something to see.
        interest = np.cumsum(np.minimum(pyramid.planes[0, :-1], 0.3) + 0.08, dtype=float)
        anywhere = np.searchsorted(interest, (np.arange(_POOL) + 0.5) * interest[-1] / _POOL)
        points = np.concatenate(
            [near, grid.to_world(np.column_stack(np.unravel_index(anywhere, grid.shape)))]
        )
        voxels, fine = (each.to_index(points).round().astype(np.int32) for each in (grid, labels.grid))
        outlined, usable = labels.grid.contains(fine), grid.contains(voxels)
        classes = np.zeros(len(points), np.intp)
        classes[outlined] = labels.voxels[tuple(fine[outlined].T)]
        if labels.known is not None:
            usable[outlined] &= labels.known[tuple(fine[outlined].T)]
        return cls(pyramid, upright, voxels[usable], classes[usable])


@kernel
def _standardise(rows: np.ndarray, channels: int, points: int) -> None:
    """Give each row unit contrast, so that shading does not matter, and keep what was taken out."""
    for n in range(len(rows)):
        for channel in range(channels):
            first = np.uint64(channel * points)
            total = squares = np.float32(0)
            for point in range(np.uint64(points)):
                total += rows[n, first + point]
                squares += rows[n, first + point] * rows[n, first + point]
            mean = total / np.float32(points)
            variance = max(squares / np.float32(points) - mean * mean, np.float32(0))
            spread = np.sqrt(variance) + np.float32(0.03)
            for point in range(np.uint64(points)):
                rows[n, first + point] = (rows[n, first + point] - mean) / spread
            rows[n, channels * points + channel] = 2 * mean - 1
            rows[n, channels * (points + 1) + channel] = 4 * spread - 1
