"""The choices that training offers. A model keeps them, and segments by them."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from shapeprior.errors import InputError
from shapeprior.evidence.registry import evidence_kind
from shapeprior.fitting.restraint import LIMITS, PENALTIES, Restraint
from shapeprior.shapes.registry import shape_model
from shapeprior.storable import storable

REGIONS = ("band", "intelligent")
COUPLINGS = ("joint", "simultaneous", "sequential")


@storable("training-options")
@dataclass(frozen=True)
class TrainingOptions:
    """`band` is in the scans' unit of length, and `limit_sd` in standard deviations.

    `penalty_weight` multiplies the evidence's own. Each of `groups` lists labels that share one shape
    model where objects are coupled. None stands for the default that suits the other choices.
    """

    shape: str = "level-set"
    evidence: str = "learned"
    seed: int = 0
    region: str = "band"
    band: float | None = None
    limit: str = "box"
    limit_sd: float | None = None
    penalty: str = "model"
    penalty_weight: float | None = None
    reinitialise: bool = False
    coupling: str | None = None
    groups: tuple[tuple[int, ...], ...] = ()
    slicewise: bool = False
    straighten: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "groups", tuple(tuple(map(int, group)) for group in self.groups))
        # Looking these up refuses unknown names, and imports the classes that a saved model needs.
        shape_model(self.shape)
        compares_regions = evidence_kind(self.evidence).band is not None
        _choose("region", self.region, REGIONS)
        _choose("limit", self.limit, LIMITS)
        _choose("penalty", self.penalty, PENALTIES)
        _choose("coupling", self.coupling or "joint", COUPLINGS)
        if self.seed < 0:
            raise InputError(f"the seed is {self.seed}; give a whole number from 0")
        for name in ("band", "limit_sd", "penalty_weight"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise InputError(f"--{name.replace('_', '-')} is {value}; give a number above 0")
        if not compares_regions and (self.band is not None or self.region != "band"):
            raise InputError(
                f"'{self.evidence}' evidence judges each voxel by itself, so it has no region of interest; "
                "leave out --band and --region, or choose evidence such as chan-vese"
            )
        if self.penalty == "none" and self.penalty_weight is not None:
            raise InputError("there is no penalty to weigh; leave out --penalty none or --penalty-weight")
        if self.reinitialise and self.shape != "level-set":
            raise InputError(
                f"'{self.shape}' shapes have true distances already; leave out --reinitialise, "
                "which is for level sets"
            )
        grouped = [label for group in self.groups for label in group]
        if len(set(grouped)) < len(grouped) or not all(self.groups):
            raise InputError(f"the groups are {self.groups}; give each group labels that no other has")
        if self.groups and self.coupling == "joint":
            raise InputError("with --coupling joint all labels share one model already; leave out --group")

    def refuse_unsuited(self, values: Sequence[int], ndim: int) -> None:
        """Raise for choices that do not suit these labels and scans."""
        if ndim == 2 and (self.slicewise or self.straighten):
            name = "slicewise" if self.slicewise else "straighten"
            raise InputError(f"the scans are 2D, and --{name} is for volumes; leave it out")
        if ndim == 3 and self.region == "intelligent" and not self.slicewise:
            raise InputError(
                "the intelligent region is a path around a 2D outline, and the scans are 3D; "
                "add --slicewise, or use the band"
            )
        if unknown := sorted({label for group in self.groups for label in group}.difference(values)):
            raise InputError(f"no mask has the label {unknown[0]}; group labels among {list(values)}")
        several = len(values) - sum(len(group) - 1 for group in self.groups) > 1
        if not several and (self.groups or self.coupling not in (None, "joint")):
            raise InputError(
                "coupling needs several objects, and these labels make one; leave out --coupling and --group"
            )

    def settled(self, touching: Sequence[tuple[int, ...]]) -> TrainingOptions:
        """With the coupling chosen, given the sets of labels that touch each other.

        Labels that touch keep their common border best in one model. Learned evidence corrects a joint
        model's errors as it refines, at half the cost of coupling.
        """
        if self.coupling or self.groups:
            return replace(self, coupling=self.coupling or "simultaneous")
        if len(touching) == 1 or evidence_kind(self.evidence).needs_scans:
            return replace(self, coupling="joint")
        return replace(
            self, coupling="simultaneous", groups=tuple(each for each in touching if len(each) > 1)
        )

    @property
    def restraint(self) -> Restraint:
        return Restraint(self.limit, self.limit_sd, self.penalty, self.penalty_weight or 1.0)


def _choose(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"there is no {name} '{value}'; choose from {', '.join(choices)}")
