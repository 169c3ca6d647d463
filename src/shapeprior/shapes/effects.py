"""Differences in shape between groups, and changes of shape with a covariate."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shapeprior.errors import InputError
from shapeprior.shapes import kendall_space as space
from shapeprior.shapes.permutation import Effect, holm, permutation_test
from shapeprior.shapes.specimens import Specimens, some
from shapeprior.shapes.tangent_pca import TangentPCA

SIZE = "size"
"""The log of centroid size, unless the specimens have a column of this name."""
MOST_GROUPS = 30


@dataclass(frozen=True, eq=False)
class Change:
    """A (points, ndim) tangent at the pooled mean, and each landmark's corrected p-value."""

    tangent: np.ndarray
    p_values: np.ndarray


@dataclass(frozen=True, eq=False)
class ShapeEffect:
    """`tests` are the whole term's, and then each pair's if there are more than two groups.

    `scores` are two columns to plot, and `shapes` are each group's mean, or the fitted shapes at the
    covariate's ends. `groups` is None for a covariate.
    """

    specimens: Specimens
    term: str
    tests: list[dict[str, Any]]
    changes: dict[str, Change]
    scores: dict[str, np.ndarray]
    shapes: dict[str, np.ndarray]
    groups: tuple[str, ...] | None

    @property
    def p_value(self) -> float:
        return self.tests[0]["p_value"]

    @property
    def r_squared(self) -> float:
        """The share of all variance in shape that the term explains."""
        return self.tests[0]["r_squared"]


def column_name(text: str) -> str:
    """As tables' headers are read."""
    return re.sub(r"[\s-]+", "_", text.strip().casefold())


def compare(
    specimens: Specimens, by: str, adjust: Sequence[str], permutations: int, seed: int
) -> ShapeEffect:
    """A pair's `distance` is between the groups' adjusted means, in the tangent space."""
    specimens = _with_values(specimens, [by, *adjust])
    groups = np.array(
        [value if isinstance(value, str) else f"{value:.15g}" for value in _values(specimens, by)]
    )
    levels = np.unique(groups).tolist()
    if not 2 <= len(levels) <= MOST_GROUPS:
        raise InputError(
            f"{by} has {len(levels)} values; compare 2 to {MOST_GROUPS} groups, or use shapes regress"
        )
    tangents, others = space.log(specimens.mean, specimens.preshapes), _design(specimens, adjust)

    def tested(among: Sequence[str]) -> Effect:
        own = np.isin(groups, among)
        design = (groups[own, np.newaxis] == among[1:]).astype(float)
        return permutation_test(tangents[own], design, others[own], permutations, seed)

    whole = tested(levels)
    tests, changes = [_row(by, len(groups), whole, adjust, permutations, seed)], {}
    for pair in itertools.combinations(levels, 2):
        count, name = int(np.isin(groups, pair).sum()), " to ".join(pair)
        try:
            effect = whole if len(levels) == 2 else tested(pair)
        except InputError as error:
            specimens = specimens.noting(f"The pair {name} was not tested: {error}.")
            continue
        changes[name] = Change(effect.slopes[0], effect.landmark_p_values)
        if effect is not whole:
            tests.append(_row(name, count, effect, adjust, permutations, seed))
        tests[-1]["distance"] = float(np.linalg.norm(effect.slopes[0]))
    for row, corrected in zip(tests[1:], holm(np.array([row["p_value"] for row in tests[1:]])), strict=True):
        row["p_holm"] = float(corrected)
    means = {level: space.frechet_mean(specimens.preshapes[groups == level]) for level in levels}
    means = {level: space.align(mean, specimens.mean) for level, mean in means.items()}
    return ShapeEffect(specimens, by, tests, changes, _first_scores(specimens), means, tuple(groups.tolist()))


def regress(
    specimens: Specimens, on: str, adjust: Sequence[str], permutations: int, seed: int
) -> ShapeEffect:
    """The `slope` is in radians for each unit of the covariate. Scores are along the fitted change."""
    specimens = _with_values(specimens, [on, *adjust])
    values = _values(specimens, on)
    if words := [(name, v) for name, v in zip(specimens.names, values, strict=True) if isinstance(v, str)]:
        name, word = next((pair for pair in words if not re.fullmatch(r"[-+\d.,]+", pair[1])), words[0])
        raise InputError(
            f"{on} is {word!r} for specimen {name}; give numbers, or use shapes compare for groups"
        )
    covariate, tangents = np.array(values, float), space.log(specimens.mean, specimens.preshapes)
    effect = permutation_test(
        tangents, covariate[:, np.newaxis], _design(specimens, adjust), permutations, seed
    )
    title, slope = on if on in specimens.traits else "log_centroid_size", effect.slopes[0]
    steepness, ends = float(np.linalg.norm(slope)), (covariate.min(), covariate.max())
    return ShapeEffect(
        specimens,
        title,
        [_row(title, len(values), effect, adjust, permutations, seed) | {"slope": steepness}],
        {
            f"{title} {ends[0]:.4g} to {ends[1]:.4g}": Change(
                slope * np.ptp(covariate), effect.landmark_p_values
            )
        },
        {title: covariate, "shape_score": np.tensordot(tangents, slope) / max(steepness, 1e-300)},
        {
            name: space.exp(specimens.mean, (end - covariate.mean()) * slope)
            for name, end in zip(("lowest", "highest"), ends, strict=True)
        },
        None,
    )


def _row(
    term: str, count: int, effect: Effect, adjust: Sequence[str], permutations: int, seed: int
) -> dict[str, Any]:
    figures = {"p_value": effect.p_value, "r_squared": effect.r_squared, "f": effect.f, "z": effect.z}
    settings = {"adjusted_for": " ".join(adjust), "permutations": permutations, "seed": seed}
    return {"term": term, "specimens": count, **figures, **settings}


def _values(specimens: Specimens, column: str) -> Sequence[str | float]:
    if column in specimens.traits:
        return specimens.traits[column]
    if column == SIZE:
        # Rounded, so that specimens scaled to one size count as equal.
        return np.log(space.centroid_size(specimens.points)).round(9).tolist()
    raise InputError(
        f"there is no column {column} with a value per specimen, only {some([*specimens.traits, SIZE])}; "
        "add it, or give a table of specimens with --table"
    )


def _with_values(specimens: Specimens, columns: Sequence[str]) -> Specimens:
    for column in columns:
        if (blank := np.array([value == "" for value in _values(specimens, column)])).all():
            raise InputError(f"the column {column} is empty; fill it in")
        if blank.any():
            note = f"Specimen {specimens.named(blank)} has no {column}, and was left out."
            specimens = specimens.select(~blank).noting(note)
    return specimens


def _design(specimens: Specimens, columns: Sequence[str]) -> np.ndarray:
    """Numbers as they are, and text as one indicator for each value."""
    parts = [np.array(_values(specimens, column))[:, np.newaxis] for column in columns]
    parts = [part if part.dtype.kind == "f" else part == np.unique(part) for part in parts]
    return np.hstack([np.zeros((len(specimens), 0)), *parts])


def _first_scores(specimens: Specimens) -> dict[str, np.ndarray]:
    # Plain principal components: those chosen to separate groups would show separation even by chance.
    return TangentPCA.about(specimens.mean, specimens.preshapes).first_scores(specimens.points)
