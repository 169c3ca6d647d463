"""The checks that `check` lists and `train` runs first."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from shapeprior.geometry.case import Case
from shapeprior.geometry.image import Image
from shapeprior.io.checks.findings import Finding, TrainingSet
from shapeprior.io.masks.outline import Outline, agreed


@dataclass(frozen=True, eq=False)
class Draft:
    """A case as it was read. `origin` names its labels in messages; a `picture` may be grey or in colour."""

    name: str
    image: Image | None
    outline: Outline
    origin: str = "its mask"
    picture: bool = False


def inspected(
    drafts: Sequence[Draft], findings: Iterable[Finding] = (), names: Mapping[int, str] | None = None
) -> TrainingSet:
    outlines = agreed([draft.outline for draft in drafts], names)
    return TrainingSet(
        tuple(Case(d.name, d.image, o.labels) for d, o in zip(drafts, outlines)), tuple(findings)
    )
