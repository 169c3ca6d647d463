"""Shapes as sparse blends of a few learned ones."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from shapeprior.api.shapes import landmarks as held
from shapeprior.api.sides import Patterns
from shapeprior.errors import InputError, naming
from shapeprior.io import archive
from shapeprior.io.atomic import PathLike
from shapeprior.io.tables import write_table
from shapeprior.progress import Progress, silent
from shapeprior.shapes import kendall_space as space
from shapeprior.shapes.sparse_coding import Dictionary, default_sizes
from shapeprior.shapes.specimens import Specimens
from shapeprior.storable import storable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ATOMS = 256


@storable("landmark-dictionary")
@dataclass(frozen=True, eq=False)
class LandmarkDictionary:
    dictionary: Dictionary
    landmarks: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class ShapeCodes:
    """A dictionary, and these specimens' codes in it."""

    specimens: Specimens
    model: Dictionary
    inputs: tuple[Path, ...] = ()

    @property
    def atoms(self) -> np.ndarray:
        """(atoms, points, ndim) preshapes."""
        return self.model.atoms

    @cached_property
    def codes(self) -> np.ndarray:
        """(specimens, atoms) weights. Each row sums to one, and most of it is zero."""
        return self.model.project(self.specimens.points)

    @cached_property
    def reconstructions(self) -> np.ndarray:
        """The codes' shapes, each in its specimen's own position and size."""
        return held.in_place(self.model.instance(self.codes), self.specimens.points)

    @property
    def errors(self) -> np.ndarray:
        """Each specimen's distance to its reconstruction, in radians."""
        return space.distance(self.specimens.preshapes, space.preshape(self.reconstructions))

    def save(self, folder: PathLike) -> None:
        """Write the atoms, codes, reconstructions, the dictionary itself and a page into a folder."""
        from shapeprior.report.shapes import write_dictionary_page

        names = "atoms.csv", "codes.csv", "reconstructions.csv", "report.html"
        atoms, codes, reconstructions, page = held.output_files(folder, names, self.inputs)
        weights = dict(zip(self._atom_names, self.codes.T, strict=True))
        held.write_shapes(atoms, self.specimens, self._atom_names, self.atoms)
        write_table(codes, held.specimen_rows(self.specimens, {"error": self.errors, **weights}), digits=12)
        held.write_shapes(reconstructions, self.specimens, self.specimens.names, self.reconstructions)
        archive.save(
            LandmarkDictionary(self.model, self.specimens.landmarks), Path(folder, "dictionary.model")
        )
        write_dictionary_page(page, self.specimens, self.model, self.codes, self.errors)

    def plot(self, atoms: int = 3) -> Figure:
        """Each specimen's error, and the first atoms beside the mean."""
        from shapeprior.report.shapes_plots import plot_changes

        mean = self.specimens.mean
        axes = {"distance to the mean": space.distance(mean, self.specimens.preshapes), "error": self.errors}
        changes = dict(zip(self._atom_names, space.log(mean, self.atoms[:atoms]), strict=False))
        return plot_changes(self.specimens, axes, mean, changes)

    @property
    def _atom_names(self) -> list[str]:
        return [f"atom{number + 1}" for number in range(len(self.atoms))]

    def __repr__(self) -> str:
        return (
            f"ShapeCodes({len(self.specimens)} specimens, {self.model}, mean error {self.errors.mean():.4f})"
        )


def shape_dictionary(
    landmarks: Any,
    atoms: int | None = None,
    active: int | None = None,
    *,
    model: PathLike | ShapeCodes | None = None,
    missing: str = "refuse",
    mirror: Patterns = None,
    progress: Progress = silent,
) -> ShapeCodes:
    """Learn `atoms` shapes, and code each specimen with at most `active` of them.

    With `model`, an earlier result or its `dictionary.model`, the specimens are coded in that one.
    """
    specimens = held.as_specimens(landmarks, missing, mirror, least=2 if model is None else 1)
    if model is None:
        atoms, active = default_sizes(len(specimens), atoms, active)
        if not 1 <= active <= atoms <= min(len(specimens), MOST_ATOMS):
            raise InputError(
                f"{active} active of {atoms} atoms cannot be learned from {len(specimens)} specimens; "
                f"ask for at most {min(len(specimens), MOST_ATOMS)} atoms, and no more active ones"
            )
        dictionary = Dictionary.fit(specimens.points, atoms, active, progress)
    elif atoms is not None or active is not None:
        raise InputError(
            "an existing dictionary has its own atoms; leave out --atoms and --active, or --model"
        )
    else:
        stored = (
            LandmarkDictionary(model.model, model.specimens.landmarks)
            if isinstance(model, ShapeCodes)
            else archive.load(model, LandmarkDictionary)
        )
        dictionary = stored.dictionary
        with naming(held.source_of(landmarks)):
            specimens = specimens.matching(stored.landmarks, dictionary.atoms.shape[2])
    return ShapeCodes(specimens, dictionary, held.input_files(landmarks))
