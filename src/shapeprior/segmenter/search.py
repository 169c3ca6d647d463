"""Finding the object in a scan, and fitting the shape to it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from shapeprior.errors import InputError
from shapeprior.evidence.evidence import Evidence, Observation, Scene
from shapeprior.evidence.network import softmax
from shapeprior.evidence.scan import Scan
from shapeprior.fitting.contrast import ContrastTemplate
from shapeprior.fitting.fitter import Round, fit
from shapeprior.fitting.locating import Candidate, Template
from shapeprior.fitting.occupancy import occupancy
from shapeprior.fitting.placement import Placement, scene_around
from shapeprior.geometry.frame import Frame
from shapeprior.geometry.image import LabelMap
from shapeprior.geometry.pose import Pose
from shapeprior.geometry.sampling import Field
from shapeprior.segmenter.preparation import outline_of
from shapeprior.segmenter.schedule import Schedule
from shapeprior.shapes.alignment import pose_onto
from shapeprior.shapes.model import ShapeModel
from shapeprior.storable import storable

# A candidate with this share of the best one's score is worth a round of fitting.
CLOSE_RIVAL = 0.8


@dataclass(frozen=True, eq=False)
class Finding:
    """A fitted shape, and the evidence in its frame at some `voxels` that have this `occupancy`.

    `score` is the locator's, and `rival` the best share of that which any other place reached.
    """

    scene: Scene
    placement: Placement
    observation: Observation
    voxels: np.ndarray
    occupancy: np.ndarray
    score: float = np.nan
    rival: float = 0.0

    def support(self) -> np.ndarray:
        return self.observation.support(self.voxels, self.occupancy)

    def agreement(self) -> float:
        """The soft Dice of the shape with what the evidence alone says."""
        return _soft_dice(np.exp(self.observation.log_probabilities(self.voxels)), self.occupancy)

    def distinctness(self) -> float:
        """The same for all labels as one against the background."""
        logs = self.observation.log_probabilities(self.voxels)
        found = softmax(np.column_stack([logs[:, 0], logs[:, 1:].max(1)]))
        return _soft_dice(found, np.column_stack([self.occupancy[:, 0], 1 - self.occupancy[:, 0]]))


def _soft_dice(found: np.ndarray, claimed: np.ndarray) -> float:
    """The mean over the labels of two (voxels, 1 + labels) tables of shares."""
    return float(np.mean((2 * (found * claimed).sum(0) / (found.sum(0) + claimed.sum(0) + 1e-6))[1:]))


@storable("search")
@dataclass(frozen=True, eq=False)
class Search:
    """`size_factor` multiplies the scale of a located pose. `offsets` are added to the labels' logits."""

    shape: ShapeModel
    evidence: Evidence
    template: Template | ContrastTemplate
    schedule: Schedule
    size_factor: float = 1.0
    offsets: tuple[float, ...] = ()

    @property
    def frame(self) -> Frame:
        return self.template.frame

    def find(self, scan: Scan, start: Pose | None = None) -> Finding:
        candidates = self.candidates(scan, start)
        first, *later = self.schedule.rounds(self.shape)
        close = [each for each in candidates if not each.score < CLOSE_RIVAL * candidates[0].score]
        if not self.evidence.needs_scans:
            # Statistics taken from the shape's own place agree with it anywhere, so they cannot judge.
            close = close[:1]
        trials = [(candidate, *self._tried(scan, candidate.pose, first)) for candidate in close]
        best, scene, placement = (
            trials[0] if len(trials) == 1 else max(trials, key=lambda trial: self._merit(*trial))
        )
        *_, placement = placement, *fit(self.evidence, scene, placement, later)
        elsewhere = [
            each.score / max(best.score, 1e-9)
            for each in candidates
            if np.linalg.norm(each.pose.translation - best.pose.translation) > self.frame.radius
        ]
        return replace(self._finding(scene, placement), score=best.score, rival=max(elsewhere, default=0.0))

    def follow(self, scan: Scan, placement: Placement) -> Finding:
        """Fit from the placement in a neighbouring slice."""
        scene = self._scene(scan, placement)
        *_, placement = fit(self.evidence, scene, placement, self.schedule.following(self.shape))
        return self._finding(scene, placement)

    def carry_over(self, scan: Scan, finding: Finding) -> Finding:
        """The same shape, with the evidence of a neighbouring slice."""
        scene, pose = replace(finding.scene, scan=scan), finding.placement.pose
        observation = self.evidence.observe(scene, pose, finding.voxels, finding.occupancy, rough=False)
        return replace(finding, scene=scene, observation=observation)

    def pose_from(self, start: LabelMap, values: tuple[int, ...]) -> Pose:
        """The pose of a rough label map. With other labels than the model's, it outlines the whole object."""
        if not start.values:
            raise InputError("its start labels are empty; mark the object roughly, or leave out --start")
        mean = self.shape.mean()
        if (len(values) > 1 and len(start.values) == 1) or not set(start.values) <= set(values):
            start, values = LabelMap(start.grid, start.voxels != 0), (1,)
            mean = Field(mean.grid, mean.values.min(-1, keepdims=True))
        return pose_onto(outline_of(start, values, self.frame)[0], mean, self.frame)

    def candidates(self, scan: Scan, start: Pose | None = None) -> list[Candidate]:
        """Poses to start fitting from, best first."""
        if isinstance(self.template, ContrastTemplate):
            if start is not None:
                return [Candidate(self.template.nudged(scan, start), np.nan)]
            found = self.template.locate(scan)
        elif start is not None:
            return [Candidate(start, np.nan)]
        else:
            found = self.template.locate(self.evidence.survey(scan), self.frame.upright(scan.grid))
        return [replace(each, pose=self._adjusted(scan, each.pose)) for each in found]

    def _adjusted(self, scan: Scan, pose: Pose) -> Pose:
        """An object that runs through the scan matches anywhere along its length, but is centred halfway."""
        through = self.frame.open_sides.all(1)
        index = np.where(through, (np.array(scan.grid.shape) - 1) / 2, scan.grid.to_index(pose.translation))
        return Pose(pose.rotation, pose.scale * self.size_factor, scan.grid.to_world(index))

    def _tried(self, scan: Scan, pose: Pose, plan: Round) -> tuple[Scene, Placement]:
        placement = Placement.of_mean(self.shape, pose)
        scene = self._scene(scan, placement)
        return scene, next(fit(self.evidence, scene, placement, [plan]))

    def _scene(self, scan: Scan, placement: Placement) -> Scene:
        return scene_around(scan, self.frame, placement.corners(), placement.pose.scale, self.schedule.margin)

    def _finding(self, scene: Scene, placement: Placement, rough: bool = False) -> Finding:
        voxels = self.schedule.observed(self.shape).voxels(scene, placement)
        if not len(voxels):  # The shape has shrunk to nothing, or left the scan.
            voxels = np.zeros((1, scene.grid.ndim), int)
        shares = occupancy(placement.distances(scene.grid.to_world(voxels)), 1.5 * scene.voxel)[0]
        observation = self.evidence.observe(scene, placement.pose, voxels, shares, rough)
        return Finding(scene, placement, observation, voxels, shares)

    def _merit(self, candidate: Candidate, scene: Scene, placement: Placement) -> float:
        return candidate.score * self._finding(scene, placement, rough=True).agreement()
