"""From CT's figures to the lean percentage that dissection would give."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from shapeprior.errors import InputError
from shapeprior.storable import storable

EU_CLASSES = (("S", 60), ("E", 55), ("U", 50), ("R", 45), ("O", 40))
"""Each class's least lean percentage (Regulation 1234/2007, Annex V). Below them all is P."""

_MASS_ROOM = 1.5  # a cut that much lighter or heavier than any calibrated one is another kind of cut


def eu_class(lean: float) -> str:
    return next((name for name, least in EU_CLASSES if lean >= least), "P")


@storable("lean_calibration")
@dataclass(frozen=True, eq=False)
class Calibration:
    """Dissected lean percentage as `intercept + slope * lean_pct`, fitted to `cases`.

    `measured` and `dissected` are their percentages, and `masses` their CT masses in kg. `carcass` says
    that they were whole or half carcasses. The line holds only for the `classifier` of that name.
    """

    intercept: float
    slope: float
    cases: tuple[str, ...]
    measured: np.ndarray
    dissected: np.ndarray
    masses: np.ndarray
    classifier: str
    carcass: bool

    @classmethod
    def fit(
        cls,
        cases: Sequence[str],
        measured: np.ndarray,
        dissected: np.ndarray,
        masses: np.ndarray,
        classifier: str,
        carcass: bool,
    ) -> Calibration:
        if len(cases) < 4:
            raise InputError(
                f"only {len(cases)} cases are both graded and dissected; a calibration needs at least 4"
            )
        if min(np.ptp(np.delete(measured, n)) for n in range(len(cases))) < 0.01:
            raise InputError(
                "the cases' lean percentages from CT hardly differ; calibrate on lean and fat ones"
            )
        slope, intercept = np.polyfit(measured, dissected, 1)
        if slope <= 0:
            raise InputError(
                "dissected lean does not rise with lean from CT; check that the case names match"
            )
        return cls(
            float(intercept), float(slope), tuple(cases), measured, dissected, masses, classifier, carcass
        )

    @property
    def left_out(self) -> np.ndarray:
        """Each case's prediction by the line through the others, from its leverage."""
        centred = self.measured - self.measured.mean()
        leverage = 1 / len(centred) + centred**2 / (centred @ centred)
        return self.dissected - (self.dissected - self.intercept - self.slope * self.measured) / (
            1 - leverage
        )

    @property
    def rmse(self) -> float:
        """The leave-one-out root mean square error, in percentage points."""
        return float(np.sqrt(np.mean((self.left_out - self.dissected) ** 2)))

    @property
    def table(self) -> list[dict[str, object]]:
        """Each case's percentages: from CT, by dissection, and predicted from the other cases."""
        columns = ("case", "ct_lean_pct", "dissected_lean_pct", "left_out_lean_pct")
        rows = zip(self.cases, self.measured, self.dissected, self.left_out, strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def check_use(self, classifier: str, length: float | None) -> None:
        if classifier != self.classifier:
            raise InputError(
                f"the calibration was fitted with the classifier '{self.classifier}', not '{classifier}'; "
                "grade with that one, or calibrate again"
            )
        if self.carcass and length is not None:
            raise InputError(
                "the calibration is for carcasses, not for middles; grade carcasses with --whole"
            )

    def apply(self, figures: Mapping[str, float | str]) -> dict[str, float | str]:
        """The columns that it adds. Only a carcass, by the calibration and by its mass, gets a class."""
        lean = self.intercept + self.slope * float(figures["lean_pct"])
        grade = {"eu_class": eu_class(lean) if self._same_cut(figures) else ""} if self.carcass else {}
        return {"calibrated_lean_pct": lean, **grade}

    def doubts(self, figures: Mapping[str, float | str]) -> list[str]:
        low, high, doubts = self.measured.min(), self.measured.max(), []
        if not self._same_cut(figures):
            doubts.append(
                f"it weighs {figures['mass_kg']:.1f} kg, but the calibration is for cuts of "
                f"{self.masses.min():.1f} to {self.masses.max():.1f} kg"
            )
        if abs(float(figures["lean_pct"]) - (low + high) / 2) > high - low:
            doubts.append(f"its lean percentage lies far outside the calibration's {low:.1f} to {high:.1f}")
        return doubts

    def _same_cut(self, figures: Mapping[str, float | str]) -> bool:
        return bool(
            self.masses.min() / _MASS_ROOM <= float(figures["mass_kg"]) <= self.masses.max() * _MASS_ROOM
        )

    def __repr__(self) -> str:
        return (
            f"Calibration(lean = {self.intercept:.2f} + {self.slope:.4f} × lean_pct, {len(self.cases)} "
            f"{'carcasses' if self.carcass else 'cuts'}, leave-one-out RMSE {self.rmse:.2f} points)"
        )
