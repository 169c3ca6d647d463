"""The choices that training offers."""

from dataclasses import dataclass

from shapeprior.errors import InputError
from shapeprior.evidence.registry import evidence_kind
from shapeprior.shapes.registry import shape_model
from shapeprior.storable import storable


@storable("training-options")
@dataclass(frozen=True)
class TrainingOptions:
    shape: str = "level-set"
    evidence: str = "learned"
    seed: int = 0

    def __post_init__(self) -> None:
        # Looking these up refuses unknown names, and imports the classes that a saved model needs.
        shape_model(self.shape)
        evidence_kind(self.evidence)
        if self.seed < 0:
            raise InputError(f"the seed is {self.seed}; give a whole number from 0")
