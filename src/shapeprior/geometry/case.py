"""One outlined scan."""

from dataclasses import dataclass

from shapeprior.errors import InputError
from shapeprior.geometry.image import Image, LabelMap


@dataclass(frozen=True, eq=False)
class Case:
    """Labels, and the scan on the same grid. Methods that learn from masks alone need no scan."""

    name: str
    image: Image | None
    labels: LabelMap

    def __post_init__(self) -> None:
        if self.image is not None and not self.image.grid.matches(self.labels.grid):
            raise InputError(
                f"{self.name}: the scan is on {self.image.grid} but its labels are on {self.labels.grid}; "
                "save the labels on the scan's grid"
            )
