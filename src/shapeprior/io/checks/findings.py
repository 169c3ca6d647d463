"""A checked training set."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from shapeprior.errors import InputError
from shapeprior.geometry.case import Case
from shapeprior.geometry.mirroring import mirrored_case
from shapeprior.io.sources import ScanSource
from shapeprior.wording import counted


@dataclass(frozen=True)
class Finding:
    """An error stops training; a warning does not. `case` is empty for the set as a whole."""

    case: str
    severity: Literal["error", "warning"]
    message: str

    def __str__(self) -> str:
        return f"{self.case}: {self.message}" if self.case else self.message


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The cases that could be read, the files of their scans by case name, and all findings by case.

    `mirrored` names the cases that were declared to show the other side.
    """

    cases: tuple[Case, ...]
    findings: tuple[Finding, ...] = ()
    sources: Mapping[str, ScanSource] = field(default_factory=dict)
    mirrored: frozenset[str] = frozenset()

    @property
    def of_one_side(self) -> tuple[Case, ...]:
        """The cases as they are trained on."""
        return tuple(mirrored_case(case) if case.name in self.mirrored else case for case in self.cases)

    @property
    def errors(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity == "error")

    def with_findings(self, more: Iterable[Finding]) -> "TrainingSet":
        findings = sorted((*self.findings, *more), key=lambda finding: (finding.case, finding.severity))
        return replace(self, findings=tuple(findings))

    def raise_errors(self) -> None:
        """Refuse the set if it has errors, listing them all."""
        if len(self.errors) == 1:
            raise InputError(str(self.errors[0]))
        if self.errors:
            listed = "".join(f"\n  {error}" for error in self.errors)
            raise InputError(f"the training set has {len(self.errors)} errors:{listed}")

    @property
    def summary(self) -> str:
        counts = {"usable case": len(self.cases), "error": len(self.errors)}
        counts["warning"] = len(self.findings) - len(self.errors)
        return ", ".join(counted(count, word) for word, count in counts.items())

    def __repr__(self) -> str:
        lines = "".join(f"\n  {finding.severity}: {finding}" for finding in self.findings)
        return f"TrainingSet({self.summary}){lines}"
