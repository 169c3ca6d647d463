"""The rounds in which a shape is fitted."""

from __future__ import annotations

from dataclasses import dataclass

from shapeprior.fitting.fitter import Round
from shapeprior.fitting.region import Band, Region
from shapeprior.fitting.restraint import Restraint
from shapeprior.geometry.frame import Frame
from shapeprior.storable import storable

SAMPLES = 1500
STEPS = 6
REGION_SAMPLES = 2500
REGION_STEPS = 8
REGION_SOFT = (2.5, 1.5, 1.0)


@storable("schedule")
@dataclass(frozen=True, eq=False)
class Schedule:
    """`band` is the outer region's width in model units, for evidence that compares regions."""

    frame: Frame
    restraint: Restraint
    band: float | None = None
    intelligent: bool = False
    reinitialise: bool = False

    @property
    def region(self) -> Region:
        """Where the evidence is observed once the shape is fitted."""
        if self.band is None:
            return Band(0.5 * self.frame.reach, samples=SAMPLES // 2)
        return Band(self.band, samples=REGION_SAMPLES)

    def rounds(self) -> list[Round]:
        if self.band is None:
            wide, narrow = (
                Band(share * self.frame.reach, share * self.frame.reach, SAMPLES) for share in (0.7, 0.5)
            )
            plans = [(wide, STEPS, 2.0), (wide, STEPS, 2.0), (narrow, STEPS, 1.5)]
        else:
            plans = [(self.region, REGION_STEPS, softness) for softness in REGION_SOFT]
        return [
            Round(
                region,
                steps,
                softness,
                rough=(early := number < len(plans) - 1),
                restraint=self.restraint,
                reinitialise=self.reinitialise and early,
            )
            for number, (region, steps, softness) in enumerate(plans)
        ]
