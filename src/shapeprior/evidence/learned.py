"""Evidence learned in the model frame: a network sees a voxel's surroundings and its place in the object."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from shapeprior.evidence.augmentation import GROUP, Variation
from shapeprior.evidence.descent import train_network
from shapeprior.evidence.evidence import Evidence, Example, Observation, Scene
from shapeprior.evidence.locator import Locator
from shapeprior.evidence.network import Network, softmax
from shapeprior.evidence.scan import Scan
from shapeprior.evidence.stencil import Stencil
from shapeprior.geometry.frame import Frame
from shapeprior.geometry.image import Image
from shapeprior.geometry.pose import Pose
from shapeprior.geometry.sampling import Field, resampled
from shapeprior.progress import Progress
from shapeprior.storable import storable

HIDDEN = (128, 96, 64)
ROUNDS = 50
ROUND_SAMPLES = 16_384
CASES_PER_ROUND = 8
VARIATION = Variation(
    turn=0.25, scale=0.12, stretch=0.12, gain=0.25, offset=0.25, curve=0.15, ramp=0.3, noise=0.15
)
SHIFT = 0.08
POOL = 100_000
BAND = 2.5
FLOOR = 0.03
INTERPOLATED = 2
NEIGHBOURS = (1, 3)
DARK = 0.75
BALANCE = 0.0
USE_COORD = 1.0
USE_DIST = 1.0
ROUGH = 0.3
TTA = 1
TT = 0.15
WARP = 0.1
FLIP = 0.0
ROUGH_SHIFT = 0.25
ZJ = 0.2
TAIL = 0.0


@storable("learned")
@dataclass(frozen=True, eq=False)
class LearnedEvidence(Evidence):
    frame: Frame
    mean_shape: Field
    stencil: Stencil
    network: Network
    locator: Locator | None

    shape_weight: ClassVar[float] = 0.001

    @classmethod
    def learn(
        cls,
        examples: Sequence[Example],
        frame: Frame,
        mean_shape: Field,
        rng: np.random.Generator,
        progress: Progress,
    ) -> Self:
        stencil = Stencil.of(frame, frame.voxel, frame.levels, INTERPOLATED, NEIGHBOURS)
        label_count = mean_shape.values.shape[-1]
        blank = cls(frame, mean_shape, stencil, Network(()), None)
        channels = examples[0].scene.image.channels
        width = blank.width(channels)
        pools = [_pool(example, frame, rng) for example in examples]
        levels = [blank.contrast(example.scene, example.pose) for example in examples]

        def draw(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
            rows = np.empty((CASES_PER_ROUND, ROUND_SAMPLES // CASES_PER_ROUND, width), np.float32)
            classes = np.empty(rows.shape[:2], np.intp)
            groups = rows.shape[1] // GROUP
            for part, case in enumerate(np.resize(rng.permutation(len(examples)), CASES_PER_ROUND)):
                scene, pose = examples[case].scene, examples[case].pose
                voxels = pools[case][rng.integers(len(pools[case]), size=rows.shape[1])]
                maps = VARIATION.maps(frame, groups, rng)
                rough = np.repeat(rng.random(groups) < ROUGH, GROUP)
                offsets = stencil.offsets @ (pose.linear @ maps).mT
                if WARP:
                    u = stencil.offsets / np.abs(stencil.offsets).max()
                    q = (u[:, :, None] * u[:, None, :]).reshape(len(u), -1) * np.abs(stencil.offsets).max()
                    offsets += (
                        q
                        @ (
                            rng.normal(0, WARP, (groups, q.shape[1], frame.ndim))
                            * (frame.spacing == frame.voxel)
                        )
                        @ pose.linear.T
                    )
                places = pose.to_model(scene.grid.to_world(voxels)).reshape(groups, GROUP, -1)
                places = places.reshape(-1, frame.ndim)
                doubt = (
                    np.where(rough, ROUGH_SHIFT, SHIFT)[:, None] * frame.radius
                    + (frame.spacing - frame.voxel) * ZJ
                )
                places += (
                    doubt
                    * rng.standard_normal(places.shape)
                    * np.exp(TAIL * rng.standard_normal((len(places), 1)))
                )
                rows[part, :, -1] = rough
                blank.fill(
                    rows[part],
                    scene,
                    voxels,
                    offsets,
                    places.reshape(-1, frame.ndim),
                    levels[case],
                    rng.random(groups) < DARK,
                )
                classes[part] = examples[case].labels.voxels[tuple(voxels.T)]
            flat = rows.reshape(-1, width)
            VARIATION.vary_contrast(flat, stencil, channels, rng)
            return flat, classes.ravel()

        first, second = rng.spawn(2)
        locator = Locator.learn(examples, frame, label_count, first)
        network = train_network(draw, (width, *HIDDEN, 1 + label_count), ROUNDS, second)
        return replace(blank, network=network, locator=locator)

    def survey(self, scan: Scan) -> Image:
        return self.locator.survey(scan)

    def observe(
        self, scene: Scene, pose: Pose, voxels: np.ndarray, occupancy: np.ndarray, rough: bool = False
    ) -> Observation:
        return _Opinion(self, scene, pose, voxels, rough)

    def width(self, channels: int) -> int:
        return channels * len(self.stencil) + self.frame.ndim + self.mean_shape.values.shape[-1] + 1

    def contrast(self, scene: Scene, pose: Pose) -> tuple[np.ndarray, np.ndarray]:
        """Each channel's mean and spread in and just around the object."""
        voxels = scene.grid.to_index(pose.to_world(self._vicinity)).round().astype(int)
        clipped = voxels.clip(0, np.array(scene.grid.shape) - 1)
        seen = (voxels == clipped).all(1)
        values = scene.image.voxels[(slice(None), *(clipped[seen] if seen.any() else clipped).T)]
        return values.mean(1), values.std(1) + np.float32(0.01)

    def fill(self, rows, scene, voxels, offsets, places, contrast, dark_outside) -> None:
        self.stencil.read(scene.pyramid, voxels, offsets, rows, dark_outside)
        points, ndim = len(self.stencil), self.frame.ndim
        for channel, (mean, spread) in enumerate(zip(*contrast, strict=True)):
            block = rows[:, channel * points : (channel + 1) * points]
            block -= mean
            block *= 1 / spread
            np.clip(block, -5, 5, out=block)
        first = scene.image.channels * points
        rows[:, first : first + ndim] = places * (1.5 * USE_COORD / self.frame.radius)
        rows[:, first + ndim : -1] = (
            np.tanh(self.mean_shape.at(places) * (2 / self.frame.reach)) * 2 * USE_DIST
        )

    @cached_property
    def _vicinity(self) -> np.ndarray:
        near = np.argwhere(self.mean_shape.values.min(-1) < self.frame.reach / 3)
        return self.mean_shape.grid.to_world(near[np.random.default_rng(0).integers(len(near), size=2000)])


def _pool(example: Example, frame: Frame, rng: np.random.Generator) -> np.ndarray:
    """Voxels to learn from, most of them near an outline."""
    distances = resampled(
        np.moveaxis(example.distances.values, -1, 0), example.distances.grid, example.labels.grid
    ) / np.float32(example.pose.scale)
    gap = np.abs(distances)
    near = np.exp(-gap / (BAND * frame.voxel))
    total = near.reshape(len(near), -1).sum(1)
    near *= np.expand_dims((total.mean() / (total + 1)) ** BALANCE, tuple(range(1, near.ndim)))
    weights = (near.max(0) + FLOOR * np.exp(-gap.min(0) / frame.reach)) * (
        distances.min(0) < 1.3 * frame.reach
    )
    if example.labels.known is not None:
        weights *= example.labels.known
    total = np.cumsum(weights, dtype=float)
    chosen = np.searchsorted(total, (np.arange(POOL) + 0.5) * (total[-1] / POOL))
    return np.column_stack(np.unravel_index(chosen, weights.shape)).astype(np.int32)


class _Opinion(Observation):
    """The network's probabilities in one frame.

    The energy is the expected share of wrong voxels. Log-likelihoods would shrink the shape, since a
    soft outline pays more for reaching into sure background than it gains inside a thin object.
    """

    def __init__(
        self, evidence: LearnedEvidence, scene: Scene, pose: Pose, voxels: np.ndarray, rough: bool
    ) -> None:
        self.rough = rough
        self.evidence, self.scene, self.pose, self.voxels = evidence, scene, pose, voxels
        self.contrast = evidence.contrast(scene, pose)

    def energy(self, occupancy: np.ndarray) -> tuple[float, np.ndarray]:
        return float(np.vdot(occupancy, self._costs)), self._costs

    def log_probabilities(self, voxels: np.ndarray) -> np.ndarray:
        evidence, scene = self.evidence, self.scene
        if TTA > 1:
            r = np.random.default_rng(0)
            M = replace(VARIATION, turn=TT, scale=TT / 3, stretch=TT / 2).maps(evidence.frame, TTA // 2, r)
            return np.log(softmax(np.mean([self._once(voxels, m) for m in [*M, *np.linalg.inv(M)]], 0)))
        return self._once(voxels, np.eye(evidence.frame.ndim))

    def _once(self, voxels, m):
        evidence, scene = self.evidence, self.scene
        offsets = (evidence.stencil.offsets @ (self.pose.linear @ m).T)[np.newaxis]
        places = self.pose.to_model(scene.grid.to_world(voxels))
        logits = np.empty((len(voxels), evidence.network.layers[-1].shape[1]), np.float32)
        for start in range(0, len(voxels), 1024):
            some = slice(start, start + 1024)
            rows = np.empty((len(voxels[some]), evidence.width(scene.image.channels)), np.float32)
            evidence.fill(rows, scene, voxels[some], offsets, places[some], self.contrast, np.ones(1, bool))
            rows[:, -1] = self.rough
            logits[some] = evidence.network.logits(rows)
        return np.log(softmax(logits))

    @cached_property
    def _costs(self) -> np.ndarray:
        return (1 - np.exp(self.log_probabilities(self.voxels), dtype=float)) / len(self.voxels)
