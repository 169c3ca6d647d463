"""Evidence learned in the model frame: a network sees a voxel's surroundings and its place in the object."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar, Self

import numpy as np

from shapeprior.compiled import alongside
from shapeprior.evidence.augmentation import GROUP, Variation, mixed_draw
from shapeprior.evidence.descent import Samples, train_network
from shapeprior.evidence.evidence import Evidence, Example, Observation, Scene
from shapeprior.evidence.features import Features
from shapeprior.evidence.locator import Locator
from shapeprior.evidence.network import Network, softmax
from shapeprior.evidence.pyramid import Pyramid
from shapeprior.evidence.scan import Scan
from shapeprior.geometry.frame import Frame
from shapeprior.geometry.image import Image
from shapeprior.geometry.motion import pose_of
from shapeprior.geometry.pose import Pose
from shapeprior.geometry.sampling import Field, resampled
from shapeprior.progress import Progress
from shapeprior.storable import storable

HIDDEN = (128, 96, 64)
ROUNDS = 60
"""For ten cases and two labels. More of either are studied for longer."""
VARIATION = Variation(
    turn=0.25, scale=0.12, stretch=0.12, bend=0.1, gain=0.25, offset=0.25, curve=0.15, ramp=0.3, noise=0.15
)
SHIFT, ROUGH_SHIFT = 0.1, 0.25
"""How far a sample's place is moved, in radii, in a settled and in a rough frame."""
ROUGH_SHARE = 0.3
BAND = 2.5
"""Over how many voxels from an outline the chance of being sampled falls off."""
BALANCE = 0.5
"""From 0, where labels are sampled by the size of their outlines, to 1, where all get as many samples."""
SURE = 0.72
"""Below this sum of squared probabilities, a voxel is doubtful."""
LOOK = 0.35
"""The turn of a second look, in radians."""
_POOL = 100_000


@storable("learned")
@dataclass(frozen=True, eq=False)
class LearnedEvidence(Evidence):
    features: Features
    network: Network
    locator: Locator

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
        features = Features.of(frame, mean_shape, rng)
        drawing, learning, locating = rng.spawn(3)

        def network() -> Network:
            lessons = [
                _Lesson(example, features, edge_too=number % 3 == 0)
                for number, example in enumerate(examples)
            ]
            width = features.width(examples[0].scene.scan.image.channels)

            def draw() -> Samples:
                return mixed_draw(
                    lambda case, rows: lessons[case].fill(rows, drawing), len(lessons), width, drawing
                )

            work = np.clip(len(examples) / 10, 0.6, 6) ** 0.7 * min(features.label_count / 2, 4) ** 0.5
            rounds = round(ROUNDS * work)
            report = partial(progress, "Learning the evidence")
            return train_network(draw, HIDDEN, 1 + features.label_count, rounds, learning, report)

        locator = partial(Locator.learn, examples, frame, features.label_count, locating)
        return cls(features, *alongside(network, locator))

    def survey(self, scan: Scan) -> Image:
        return self.locator.survey(scan)

    def observe(
        self, scene: Scene, pose: Pose, voxels: np.ndarray, occupancy: np.ndarray, rough: bool
    ) -> Observation:
        return _Opinion(self, scene, pose, voxels, rough)


@dataclass(frozen=True, eq=False)
class _Lesson:
    """One case as a source of samples. With `edge_too`, its scan is also shown without darkness around it."""

    example: Example
    features: Features
    edge_too: bool

    def fill(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        scene, pose, frame = self.example.scene, self.example.pose, self.features.frame
        voxels = self._pool[rng.integers(_POOL, size=len(rows))]
        offsets = VARIATION.offsets(self.features.stencil, frame, len(rows) // GROUP, rng) @ pose.linear.T
        # The true pose is never known as well as in training, least of all across thick slices.
        rough = rng.random(len(rows)) < ROUGH_SHARE
        errors = np.where(rough, ROUGH_SHIFT, SHIFT)[:, np.newaxis] * frame.radius + 0.2 * (
            frame.spacing - frame.voxel
        )
        places = pose.to_model(scene.grid.to_world(voxels)) + errors * rng.standard_normal(errors.shape)
        pyramid = self._continued if self.edge_too and rng.random() < 0.6 else scene.pyramid
        self.features.fill(rows, pyramid, voxels, offsets, self._contrast, places, rough)
        VARIATION.vary_contrast(rows, self.features.stencil, pyramid.channels, rng)
        return self.example.labels.voxels[tuple(voxels.T)]

    @cached_property
    def _contrast(self) -> np.ndarray:
        return self.features.contrast(self.example.scene, self.example.pose)

    @cached_property
    def _continued(self) -> Pyramid:
        scene = self.example.scene
        return Pyramid.of(scene.image, scene.frame.levels, scene.voxel, scene.slice_axis, dark_outside=False)

    @cached_property
    def _pool(self) -> np.ndarray:
        """Voxels to learn from: most near an outline, and small labels more than their share."""
        labels, field, frame = self.example.labels, self.example.distances, self.features.frame
        distances = resampled(np.moveaxis(field.values, -1, 0), field.grid, labels.grid).reshape(
            self.features.label_count, -1
        )
        distances = distances / np.float32(self.example.pose.scale)
        gaps = np.abs(distances)
        near = np.exp(gaps * np.float32(-1 / (BAND * frame.voxel)))
        totals = near.sum(1, keepdims=True)
        near *= np.minimum(totals.mean() / totals, 20) ** BALANCE * (distances.min(1, keepdims=True) < 0)
        weights = near.max(0) + 0.03 * np.exp(gaps.min(0) * np.float32(-1 / frame.reach))
        weights *= distances.min(0) < 1.3 * frame.reach
        if labels.known is not None:
            weights *= labels.known.ravel()
        running = np.cumsum(weights, dtype=float)
        chosen = np.searchsorted(running, (np.arange(_POOL) + 0.5) * (running[-1] / _POOL))
        return np.column_stack(np.unravel_index(chosen, labels.grid.shape)).astype(np.int32)


@dataclass(frozen=True, eq=False)
class _Opinion(Observation):
    """The network's probabilities in one frame.

    The energy is the expected share of wrong voxels. Log-likelihoods would shrink the shape, since a
    soft outline pays more for reaching into sure background than it gains inside a thin object.
    """

    evidence: LearnedEvidence
    scene: Scene
    pose: Pose
    voxels: np.ndarray
    rough: bool

    def energy(self, occupancy: np.ndarray) -> tuple[float, np.ndarray]:
        return float(np.vdot(occupancy, self._costs)), self._costs

    def log_probabilities(self, voxels: np.ndarray) -> np.ndarray:
        """In a settled frame, doubtful voxels get two more looks, through turned and scaled stencils."""
        frame = self.scene.frame
        logits = self._logits(voxels, self.pose.linear)
        if not self.rough:
            doubtful = np.flatnonzero(softmax(logits) ** 2 @ np.ones(logits.shape[1]) < SURE)
            turn = frame.free_turns / frame.free_turns.sum() ** 0.5
            change = LOOK * np.concatenate([turn, [0.5], np.zeros(frame.ndim)])
            looks = [
                self._logits(voxels[doubtful], (self.pose @ pose_of(way * change)).linear) for way in (1, -1)
            ]
            logits[doubtful] = (logits[doubtful] + sum(looks)) / 3
        return np.log(softmax(logits))

    def _logits(self, voxels: np.ndarray, linear: np.ndarray) -> np.ndarray:
        features, pyramid = self.evidence.features, self.scene.pyramid
        offsets = (features.stencil.offsets @ linear.T)[np.newaxis]
        places = self.pose.to_model(pyramid.grid.to_world(voxels))
        logits = np.empty((len(voxels), 1 + features.label_count), np.float32)
        # In parts that stay in the processor's cache.
        for start in range(0, len(voxels), 768):
            some = slice(start, start + 768)
            rows = np.empty((len(voxels[some]), features.width(pyramid.channels)), np.float32)
            features.fill(rows, pyramid, voxels[some], offsets, self._contrast, places[some], self.rough)
            logits[some] = self.evidence.network.logits(rows)
        return logits

    @cached_property
    def _contrast(self) -> np.ndarray:
        return self.evidence.features.contrast(self.scene, self.pose)

    @cached_property
    def _costs(self) -> np.ndarray:
        return (1 - softmax(self._logits(self.voxels, self.pose.linear)).astype(float)) / len(self.voxels)
