"""The choices that training offers."""

from dataclasses import dataclass

from shapeprior.storable import storable


@storable("training-options")
@dataclass(frozen=True)
class TrainingOptions:
    shape: str = "level-set"
    evidence: str = "learned"
    seed: int = 0
