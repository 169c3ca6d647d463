"""From a soft voxel's HU to its shares of meat and fat (Hansen 2005, sections 2.1.2 and 3.2, chapter 8)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from shapeprior.carcass.levels import HOUNSFIELD, Levels
from shapeprior.carcass.stack import SOFT_RANGE
from shapeprior.errors import InputError
from shapeprior.storable import storable

METHODS = ("lda", "qda")


def check_method(method: str) -> None:
    if method not in METHODS:
        raise InputError(f"the method is {method!r}; choose lda or qda")


class Classifier(Protocol):
    adapts: ClassVar[bool]
    """Whether it follows the scan. The others see the voxels without any smoothing of ours."""

    @property
    def name(self) -> str: ...

    def shares(self, levels: Levels) -> tuple[np.ndarray, np.ndarray]:
        """Meat's and fat's share at each of `HOUNSFIELD`, for all slices or for each."""


@dataclass(frozen=True)
class Adaptive:
    """Partial volume between each slice's own fat and meat.

    The ramp is symmetric, so that blur moves no boundary. It spares the outer quarters, so that
    noise, which depends on the kernel, puts no fat into pure meat.
    """

    adapts: ClassVar[bool] = True
    name: ClassVar[str] = "adaptive"

    def shares(self, levels: Levels) -> tuple[np.ndarray, np.ndarray]:
        way = (HOUNSFIELD - levels.fat[:, None]) / (levels.meat - levels.fat)[:, None]
        meat = np.clip(2 * way - 0.5, 0, 1)
        return meat, 1 - meat


@dataclass(frozen=True)
class Thresholds:
    """Meat from `low` to `high` HU, and fat below. What is denser counts as bone."""

    low: float = 0.0
    high: float = 120.0
    adapts: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if not SOFT_RANGE[0] < self.low < self.high <= SOFT_RANGE[1]:
            raise InputError(
                f"the thresholds are {self.low:g} and {self.high:g}; give meat's lowest and highest HU, "
                f"in that order, between {SOFT_RANGE[0]} and {SOFT_RANGE[1]}"
            )

    @property
    def name(self) -> str:
        return f"thresholds {self.low:g} to {self.high:g}"

    def shares(self, levels: Levels) -> tuple[np.ndarray, np.ndarray]:
        return 1.0 * ((self.low <= HOUNSFIELD) & (self.high >= HOUNSFIELD)), 1.0 * (self.low > HOUNSFIELD)


@storable("tissue_discriminant")
@dataclass(frozen=True, eq=False)
class Discriminant:
    """Bayes' rule between two normal distributions of HU. Arrays hold fat's value, then meat's."""

    method: str
    means: np.ndarray
    variances: np.ndarray
    priors: np.ndarray
    adapts: ClassVar[bool] = False

    @classmethod
    def fit(cls, counts: np.ndarray, method: str) -> Discriminant:
        """From the (2, bins) histograms of fat and meat, so that millions of voxels cost nothing."""
        sizes = counts.sum(1)
        means = counts @ HOUNSFIELD / sizes
        squares = (counts * (HOUNSFIELD - means[:, None]) ** 2).sum(1)
        if means[1] <= means[0]:
            raise InputError(
                f"the outlined meat ({means[1]:.0f} HU) is no denser than the fat ({means[0]:.0f} HU); "
                "outline muscles, and name any label of fat with --fat-label"
            )
        variances = (
            squares / (sizes - 1) if method == "qda" else np.full(2, squares.sum() / (sizes.sum() - 2))
        )
        return cls(method, means, np.maximum(variances, 1.0), sizes / sizes.sum())

    @property
    def is_meat(self) -> np.ndarray:
        """At each of `HOUNSFIELD`. Beyond the two means the nearer class holds, whichever is wider."""
        squares = (np.clip(HOUNSFIELD, *self.means)[:, None] - self.means) ** 2 / self.variances
        return (2 * np.log(self.priors) - np.log(self.variances) - squares).argmax(1) == 1

    @property
    def name(self) -> str:
        return f"{self.method} from {HOUNSFIELD[self.is_meat.argmax()]}"

    def shares(self, levels: Levels) -> tuple[np.ndarray, np.ndarray]:
        return 1.0 * self.is_meat, 1.0 * ~self.is_meat

    def __repr__(self) -> str:
        return "Discriminant({}, fat {:.0f} HU, meat {:.0f} HU)".format(self.name, *self.means)


def leave_one_out(counts: Mapping[str, np.ndarray]) -> list[dict[str, object]]:
    """Table 8.1: each case's voxels by outline and by a rule trained on the others, as shares.

    `mf` is outlined as meat and classified as fat. One case has no others, and so no table.
    """
    total = sum(counts.values())
    rows: list[dict[str, object]] = []
    for method in METHODS if len(counts) > 1 else ():
        for case, own in counts.items():
            is_meat = Discriminant.fit(total - own, method).is_meat
            (fm, mm), (ff, mf) = (own[:, side].sum(1) / own.sum() for side in (is_meat, ~is_meat))
            rows.append(
                {"method": method, "case": case, "mm": mm, "ff": ff, "fm": fm, "mf": mf, "agreement": mm + ff}
            )
    return rows
