"""The rounds in which a shape is fitted."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace

import numpy as np

from shapeprior.fitting.fitter import Round
from shapeprior.fitting.intelligent_region import IntelligentBand
from shapeprior.fitting.region import AroundParts, Band, Region
from shapeprior.geometry.frame import Frame
from shapeprior.segmenter.options import TrainingOptions
from shapeprior.shapes.coupled import CoupledModel
from shapeprior.shapes.model import ShapeModel
from shapeprior.storable import storable

# Dicts are by the number of dimensions.
SAMPLES = {2: 700, 3: 1500}
STEPS = {2: 5, 3: 6}
REPEATS = (1, 3, 1)
REGION_SAMPLES = {2: 600, 3: 1200}
REGION_STEPS = 6
REGION_REPEATS = {2: (1, 8, 3), 3: (1, 2, 1)}
REGION_SOFT = (2.5, 1.5, 1.0)
SOFT: tuple[float, ...] = (2.0, 1.5, 1.0)
PART_SAMPLES = 300
THIN = 7
"""A half-thickness, in voxels."""
FOLLOW_SOFT = 1.5
FOLLOW_STEPS = 4
TRIAL_STEP = 1.4
"""In standard deviations. The grid of trial places then reaches the thesis's ellipse of two."""


@storable("schedule")
@dataclass(frozen=True, eq=False)
class Schedule:
    """`thicknesses` holds the half-thickness of each coupled object, or else of all labels together.

    `band` is the evidence's own width of the outer region, in those units; None if it compares no regions.
    """

    options: TrainingOptions
    frame: Frame
    thicknesses: tuple[float, ...]
    band: float | None

    @property
    def margin(self) -> float:
        """How far beyond the outlines the regions of interest reach."""
        return self.options.band or (self.band or 0) * max(self.thicknesses)

    def observed(self, shape: ShapeModel) -> Region:
        """Where the evidence is observed, to judge and refine a fitted shape."""
        if self.band is None:
            return Band(0.5 * self.frame.reach, samples=SAMPLES[self.frame.ndim] // 2)
        return self._region(shape, rough=False)

    def rounds(self, shape: ShapeModel) -> list[Round]:
        """From coarse to fine. The first round alone is enough to judge a candidate."""
        softnesses, steps = SOFT, STEPS[self.frame.ndim]
        if self.band is not None:
            # An outline softer than the band is wide would leave no background to compare with.
            widest = (self.options.band or self.band * min(self.thicknesses)) / self.frame.voxel
            softnesses = tuple(min(softness, max(0.7 * widest, 0.5)) for softness in REGION_SOFT)
            steps = REGION_STEPS
        # Each object has only its share of the energy to set against its penalty.
        restraint = self.options.restraint
        restraint = replace(restraint, weight=restraint.weight / len(self.thicknesses))
        rounds = [
            Round(
                self._region(shape, rough := number < len(softnesses) - 1),
                steps,
                softness,
                rough=rough,
                restraint=restraint,
                reinitialise=self.options.reinitialise and rough,
                repeats=(REPEATS if self.band is None else REGION_REPEATS[self.frame.ndim])[number],
                # Statistics know no size, and a shape that grows can always explain more.
                scale_range=np.inf if self.band is None else self.frame.scale_range,
            )
            for number, softness in enumerate(softnesses)
        ]
        if isinstance(shape, CoupledModel) and self.options.coupling == "sequential":
            return [replace(rounds[0], deform=False), *self._in_turn(shape, rounds[1:])]
        return rounds

    def following(self, shape: ShapeModel) -> list[Round]:
        """Only the finest rounds, for a shape that is nearly in place."""
        return [
            replace(plan, softness=FOLLOW_SOFT, steps=FOLLOW_STEPS, repeats=1)
            for plan in self.rounds(shape)
            if not plan.rough
        ]

    def _in_turn(self, shape: CoupledModel, rounds: list[Round]) -> list[Round]:
        """Each object by itself, from the best place near the one that those before it predict (15).

        The objects already found stay as they are, and the later ones stand where they are expected.
        """
        ndim, result = self.frame.ndim, []
        places = TRIAL_STEP * np.array(list(itertools.product([-1, 0, 1], repeat=ndim)))
        places = places[places.any(1) & (np.linalg.norm(places, axis=1) <= 2)]
        for number in range(len(shape.parts)):
            own = shape.owners == number
            trials = places @ np.eye(len(own))[own][:ndim]
            for plan in rounds:
                assert isinstance(plan.region, AroundParts)
                region = AroundParts({number: plan.region.regions[number]})
                alone = replace(plan, region=region, move=False, deform=own, restraint=self.options.restraint)
                result.append(replace(alone, trials=tuple(trials)) if plan is rounds[0] else alone)
        return result

    def _region(self, shape: ShapeModel, rough: bool) -> Region:
        samples = (SAMPLES if self.band is None else REGION_SAMPLES)[self.frame.ndim]
        if not isinstance(shape, CoupledModel):
            if self.band is not None:
                # A thick object's region has few of its voxels near the outline, where the fit is decided.
                samples = round(samples * np.clip(self.thicknesses[0] / (THIN * self.frame.voxel), 1, 8))
            return self._band(self.frame.reach, self.thicknesses[0], samples, rough)
        samples = max(samples // len(shape.parts), PART_SAMPLES)
        pairs = zip(shape.parts, self.thicknesses, strict=True)
        return AroundParts(
            dict(
                enumerate(
                    self._band(part.frame.reach, thickness, samples, rough) for part, thickness in pairs
                )
            )
        )

    def _band(self, reach: float, thickness: float, samples: int, rough: bool) -> Region:
        if self.band is None:
            width = (0.7 if rough else 0.5) * reach
            if len(self.thicknesses) > 1:
                width = min(width, thickness + 2 * self.frame.voxel)
            return Band(width, width, samples)
        band = Band(self.options.band or self.band * thickness, samples=samples, reach=reach)
        return IntelligentBand(band) if self.options.region == "intelligent" else band
