"""Whether shape differs between groups, or changes with a covariate."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from shapeprior.api.shapes import landmarks as held
from shapeprior.api.sides import Patterns
from shapeprior.errors import InputError, naming
from shapeprior.io.atomic import PathLike
from shapeprior.io.tables import write_table
from shapeprior.shapes.effects import SIZE, ShapeEffect, column_name, compare, regress
from shapeprior.shapes.specimens import Specimens

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Term = str | Sequence[Any] | np.ndarray
"""A column's name, "size" for the log of centroid size, or one value for each specimen."""
PERMUTATIONS = 9999
MOST_PERMUTATIONS = 10_000_000


@dataclass(frozen=True, eq=False, repr=False)
class ShapeTest(ShapeEffect):
    """The result of `compare_shapes` or `regress_shapes`."""

    inputs: tuple[Path, ...] = ()

    def landmark_rows(self) -> list[dict[str, Any]]:
        """Each change at each landmark, on a shape of centroid size one."""
        return [
            {"change": name, "landmark": landmark}
            | {f"d{axis}": value for axis, value in zip("xyz", step.tolist(), strict=False)}
            | {"length": float(np.linalg.norm(step)), "p_value": float(p_value)}
            for name, change in self.changes.items()
            for landmark, step, p_value in zip(
                self.specimens.landmarks, change.tangent, change.p_values, strict=True
            )
        ]

    def save(self, folder: PathLike) -> None:
        """Write the tests, the changes by landmark, the scores, the fitted shapes and a page."""
        from shapeprior.report.shapes import write_effect_page

        names = "tests.csv", "changes.csv", "scores.csv", "shapes.csv", "report.html"
        tests, changes, scores, shapes, page = held.output_files(folder, names, self.inputs)
        write_table(tests, self.tests)
        write_table(changes, self.landmark_rows())
        write_table(scores, held.specimen_rows(self.specimens, self.scores))
        held.write_shapes(shapes, self.specimens, list(self.shapes), np.array(list(self.shapes.values())))
        write_effect_page(page, self)

    def plot(self) -> Figure:
        """The specimens' scores, and where the shape changes."""
        from shapeprior.report.shapes_plots import plot_changes

        changes = {name: change.tangent for name, change in list(self.changes.items())[:3]}
        return plot_changes(self.specimens, self.scores, self.specimens.mean, changes, self.groups)

    def __repr__(self) -> str:
        return (
            f"ShapeTest({self.term}, {len(self.specimens)} specimens, "
            f"R² {self.r_squared:.3f}, p {self.p_value:.4g})"
        )


def compare_shapes(
    landmarks: Any,
    by: Term | None = None,
    *,
    table: PathLike | None = None,
    adjust: Sequence[str] | Mapping[str, Term] = (),
    permutations: int = PERMUTATIONS,
    seed: int = 0,
    missing: str = "refuse",
    mirror: Patterns = None,
) -> ShapeTest:
    """Test whether groups differ in mean shape, beyond what the terms in `adjust` explain.

    By default the groups are the column `group`, or else the files or folders that were given.
    `table` is a CSV file with further columns for each specimen.
    """
    specimens, term, others = _prepared(landmarks, by, "group", table, adjust, permutations, missing, mirror)
    if by is None and "group" not in specimens.traits and "source" in specimens.traits:
        term = "source"
    with naming(held.source_of(landmarks)):
        effect = compare(specimens, term, others, permutations, seed)
    return ShapeTest(**vars(effect), inputs=held.input_files(landmarks, table))


def regress_shapes(
    landmarks: Any,
    on: Term = SIZE,
    *,
    table: PathLike | None = None,
    adjust: Sequence[str] | Mapping[str, Term] = (),
    permutations: int = PERMUTATIONS,
    seed: int = 0,
    missing: str = "refuse",
    mirror: Patterns = None,
) -> ShapeTest:
    """Test whether shape changes linearly with size or another covariate; otherwise as `compare_shapes`."""
    specimens, term, others = _prepared(
        landmarks, on, "covariate", table, adjust, permutations, missing, mirror
    )
    with naming(held.source_of(landmarks)):
        effect = regress(specimens, term, others, permutations, seed)
    return ShapeTest(**vars(effect), inputs=held.input_files(landmarks, table))


def _prepared(
    landmarks: Any,
    tested: Term | None,
    default_name: str,
    table: PathLike | None,
    adjust: Sequence[str] | Mapping[str, Term],
    permutations: int,
    missing: str,
    mirror: Patterns,
) -> tuple[Specimens, str, list[str]]:
    """The specimens with every term as a trait, the tested term's name, and the other terms' names."""
    if not 1 <= permutations <= MOST_PERMUTATIONS:
        raise InputError(f"{permutations} permutations are not possible; ask for 1 to {MOST_PERMUTATIONS:,}")
    others = (
        adjust
        if isinstance(adjust, Mapping)
        else {a: a for a in ([adjust] if isinstance(adjust, str) else adjust)}
    )
    specimens, names = held.read_landmarks(landmarks), []
    for name, term in [(default_name, default_name if tested is None else tested), *others.items()]:
        names.append(column_name(term) if isinstance(term, str) else name)
        if not isinstance(term, str):
            values = [value if isinstance(value, str) else float(value) for value in term]
            if len(values) != len(specimens):
                raise InputError(
                    f"{name} has {len(values)} values for {len(specimens)} specimens; give one each"
                )
            own = tuple("" if value != value else value for value in values)
            specimens = replace(specimens, traits={**specimens.traits, name: own})
    with naming(held.source_of(landmarks)):
        return held.as_specimens(specimens, missing, mirror, table), names[0], names[1:]
